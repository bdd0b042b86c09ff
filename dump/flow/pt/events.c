#include "dump/flow/pt/events.h"

#include <intel-pt.h>

#include "boot/trace/pt_packets.h"

#define RESET_VECTOR 0xfffffff0U
#define LONGEST_SYNC_GROUP 512
/* Counted in events: enough for a memcpy(), and far too few for a task to run. */
#define LONGEST_BORROWING 48
/* With page-table isolation, every entry into Linux and every exit flips this bit of CR3. */
#define USER_HALF BIT64(12)

struct packet_reader {
	struct events *events;
	uint64_t last_address;
	struct trace_event next; /* what the packets so far say of the event to come */
	bool in_sync, skips_position, in_guest, has_left_guest;
	uint64_t page_table, previous_page_table;
	size_t switched_at; /* the index of the first event after the CR3 load */
};

/* Events are filled in place: copying one whose fields were just written stalls the CPU. */
static struct trace_event *add_event(struct events *events, enum event_kind kind)
{
	struct trace_event *event = LIST_ADD(events->all, { 0 });

	event->kind = kind;
	return event;
}

static void emit(struct packet_reader *reader, enum event_kind kind)
{
	if (!reader->in_guest || kind >= EVENT_SYNC) {
		struct trace_event *event = add_event(reader->events, kind);

		event->at = reader->next.at;
		event->has_at = reader->next.has_at && !reader->in_guest;
		event->to = reader->next.to;
		event->has_to = reader->next.has_to;
		event->bits = reader->next.bits;
		event->is_abort = reader->next.is_abort;
	}
	reader->next = (struct trace_event){ 0 };
}

static bool take_address(struct packet_reader *reader, struct pt_packet_ip packet,
			 uint64_t *address)
{
	static const uint64_t kept_bits[] = {
		[pt_ipc_update_16] = UINT64_MAX << 16,
		[pt_ipc_update_32] = UINT64_MAX << 32,
		[pt_ipc_sext_48] = UINT64_MAX << 48,
		[pt_ipc_update_48] = UINT64_MAX << 48,
		[pt_ipc_full] = 0,
	};
	uint64_t high =
		packet.ipc == pt_ipc_sext_48 ? -(packet.ip >> 47 & 1) : reader->last_address;

	if (packet.ipc == pt_ipc_suppressed)
		return false;
	*address = reader->last_address = (high & kept_bits[packet.ipc]) | packet.ip;
	return true;
}

static void take_position(struct packet_reader *reader, struct pt_packet_ip packet)
{
	const struct events *events = reader->events;
	bool follows_overflow = events->all.count &&
				events->all.items[events->all.count - 1].kind == EVENT_OVERFLOW;

	reader->next.has_at =
		take_address(reader, packet, &reader->next.at) && !reader->skips_position;
	reader->skips_position = false;
	if (follows_overflow && !reader->in_sync)
		emit(reader, EVENT_SYNC);
}

/* A CPU whose packets hold offsets shows only the low half of the address. */
static bool is_reset_vector(const struct trace_event *event)
{
	return event->has_to && (event->to == RESET_VECTOR ||
				 (event->to == (uint16_t)RESET_VECTOR && event->has_at &&
				  (event->bits == 16 || event->kind == EVENT_STOP)));
}

/* After a FUP, the packet stands for an asynchronous event and not for an instruction. */
static void take_target(struct packet_reader *reader, struct pt_packet_ip packet,
			enum event_kind alone, enum event_kind after_position)
{
	struct trace_event *event = &reader->next;

	event->has_to = take_address(reader, packet, &event->to);
	event->kind = event->has_at ? after_position : alone;
	if (reader->has_left_guest && event->has_to)
		event->kind = EVENT_ENTER;
	reader->has_left_guest = false;
	if (is_reset_vector(event) && !reader->in_guest) {
		reader->events->ends_at_init = true;
		event->has_to = false;
		if (event->has_at)
			emit(reader, EVENT_STOP);
	} else {
		emit(reader, event->has_to || alone == EVENT_LEAVE ? event->kind : EVENT_DAMAGE);
	}
}

/* Looks for a CR3 switch and its reversal, with no interrupt or user mode in between. */
static void note_switch(struct packet_reader *reader, uint64_t page_table)
{
	struct events *events = reader->events;
	bool is_borrowed = page_table == reader->previous_page_table &&
			   events->all.count - reader->switched_at <= LONGEST_BORROWING;

	if (page_table == reader->page_table)
		return;
	for (size_t i = reader->switched_at; is_borrowed && i < events->all.count; i++)
		is_borrowed = events->all.items[i].kind <= EVENT_TARGET;
	events->borrows_page_tables |= is_borrowed;
	reader->previous_page_table = reader->page_table;
	reader->page_table = page_table;
	reader->switched_at = events->all.count;
}

/* A virtual machine has other code at the same addresses, so it counts as not traced. */
static void take_page_table(struct packet_reader *reader, bool is_guest)
{
	if (is_guest && !reader->in_guest && !reader->in_sync) {
		reader->next = (struct trace_event){ 0 };
		emit(reader, EVENT_LEAVE);
	}
	reader->has_left_guest |= reader->in_guest && !is_guest;
	reader->in_guest = is_guest;
}

static void take_mode(struct packet_reader *reader, const struct pt_packet_mode *mode)
{
	if (mode->leaf == pt_mol_exec) {
		reader->next.bits = mode->bits.exec.csl ? 64 : mode->bits.exec.csd ? 32 : 16;
	} else if (!reader->in_sync) {
		/* Of a transaction, only the abort changes the flow. */
		reader->next.is_abort = mode->bits.tsx.abrt;
		reader->skips_position = !mode->bits.tsx.abrt;
	}
}

static void take_results(struct packet_reader *reader, struct pt_packet_tnt packet)
{
	reader->next.has_at = false;
	if (!packet.bit_size || reader->in_guest)
		return;
	struct trace_event *event = add_event(reader->events, EVENT_RESULTS);

	event->results = packet.payload;
	event->count = packet.bit_size;
}

static void take_packet(struct packet_reader *reader, const struct pt_packet *packet)
{
	switch (packet->type) {
	case ppt_tnt_8:
	case ppt_tnt_64:
		take_results(reader, packet->payload.tnt);
		break;
	case ppt_tip:
		take_target(reader, packet->payload.ip, EVENT_TARGET, EVENT_INTERRUPT);
		break;
	case ppt_tip_pge:
		take_target(reader, packet->payload.ip, EVENT_ENTER, EVENT_ENTER);
		break;
	case ppt_tip_pgd:
		take_target(reader, packet->payload.ip, EVENT_LEAVE, EVENT_STOP);
		break;
	case ppt_fup:
		take_position(reader, packet->payload.ip);
		break;
	case ppt_pip:
		take_page_table(reader, packet->payload.pip.nr);
		if (!reader->in_guest)
			note_switch(reader, packet->payload.pip.cr3 & ~USER_HALF);
		break;
	case ppt_mode:
		take_mode(reader, &packet->payload.mode);
		break;
	case ppt_psb:
		*reader = (struct packet_reader){ .events = reader->events, .in_sync = true };
		break;
	case ppt_psbend:
		reader->in_sync = false;
		emit(reader, EVENT_SYNC);
		break;
	case ppt_ovf:
		*reader = (struct packet_reader){ .events = reader->events,
						  .in_guest = reader->in_guest };
		emit(reader, EVENT_OVERFLOW);
		break;
	case ppt_exstop:
	case ppt_ptw:
		reader->skips_position = packet->type == ppt_ptw ? packet->payload.ptw.ip
								 : packet->payload.exstop.ip;
		break;
	default: /* time and power */
		break;
	}
}

/* The bytes start with a sync point, and none of them is lost. */
static void read_piece(struct events *events, struct span bytes, size_t end)
{
	struct pt_config config = { .size = sizeof(config),
				    .begin = (uint8_t *)bytes.data,
				    .end = (uint8_t *)bytes.data + bytes.size };
	struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
	struct packet_reader reader = { .events = events };
	struct pt_packet packet;
	uint64_t offset = 0;

	for (int status = pt_pkt_sync_set(decoder, 0); status >= 0 && !events->ends_at_init;) {
		status = pt_pkt_next(decoder, &packet, sizeof(packet));
		if (status >= 0) {
			take_packet(&reader, &packet);
			offset += packet.size;
			if (offset > end && !reader.in_sync)
				break;
		} else if (status != -pte_eos) {
			struct pt_scanner scanner = { .stream.newer = bytes, .offset = offset + 1 };

			LIST_ADD(events->all, { .kind = EVENT_DAMAGE });
			offset = pt_scan_sync(&scanner) ? scanner.offset : bytes.size;
			status = offset < end ? pt_pkt_sync_set(decoder, offset) : -pte_eos;
		}
	}
	pt_pkt_free_decoder(decoder);
}

void events_read(struct events *events, const struct pt_bytes *stream, size_t start, size_t end)
{
	events->all.count = 0;
	events->ends_at_init = events->borrows_page_tables = false;
	while (start < end && !events->ends_at_init) {
		size_t hole = pt_hole_after(stream, start);

		read_piece(events,
			   pt_bytes_read(stream, start,
					 min_u64(hole, end + LONGEST_SYNC_GROUP) - start,
					 &events->scratch),
			   end - start);
		if (hole > end || hole == stream->size)
			break;
		LIST_ADD(events->all, { .kind = EVENT_DAMAGE });
		start = pt_sync_from(stream, hole);
	}
}
