/*
 * The shim knows neither the registers nor the first exception. So it looks only for one mistake in
 * the IDT that stops #GP, #PF and #DF alike, in long mode.
 */
#include "efi/harvest/screen_tables.h"

#include "boot/x86/capture_state.h"
#include "boot/x86/capture_tables.h"
#include "boot/x86/delivery.h"
#include "boot/x86/describe.h"
#include "efi/harvest/screen_memory.h"

static bool read_saved(void *context, uint64_t physical, void *bytes, size_t size)
{
	return screen_read_memory(*(const struct span *)context, 0, physical, bytes, size);
}

static bool next_table(struct capture_reader *reader, enum table_kind kind,
		       struct record_table *table)
{
	struct record record;

	while (capture_next_of(reader, RECORD_TABLE, &record)) {
		record_read_head(&record, table, sizeof(*table));
		if (table->kind == kind)
			return true;
	}
	return false;
}

static bool assume_long_mode(struct span capture, struct cpu_state *state)
{
	struct capture_reader reader = capture_records(capture);
	struct record_table root;

	while (next_table(&reader, TABLE_PAGING, &root))
		if (root.flags & TABLE_MAPS_CODE) {
			cpu_state_set_long_paging(state, root.physical, root.levels);
			return root.levels >= 4;
		}
	return false;
}

/* An empty IDT proves nothing: many kernels keep one to reboot with, or have yet to fill theirs. */
static bool assume_only_idt(struct span capture, struct segment_register *idtr)
{
	struct capture_reader reader = capture_records(capture);
	struct record_table idt;

	while (next_table(&reader, TABLE_IDT, &idt)) {
		if (idt.source == TABLE_FROM_FIRMWARE ||
		    (idt.flags & (TABLE_IS_EMPTY | TABLE_IS_REUSED | TABLE_HAS_OTHER_DATA)))
			continue;
		if (!(idt.flags & TABLE_HAS_BASE) ||
		    (idtr->known && (idtr->base != idt.linear || idtr->limit != idt.size - 1)))
			return false;
		idtr->base = idt.linear;
		idtr->limit = idt.size - 1;
		idtr->known |= SEGMENT_BASE | (idt.flags & TABLE_HAS_LIMIT ? SEGMENT_LIMIT : 0U);
	}
	return idtr->known;
}

/* Other page tables than the assumed ones may have been in use, so those get no blame. */
static bool has_one_obstacle(const struct x86_machine *machine, uint8_t vector,
			     struct x86_check *obstacle)
{
	static struct delivery delivery;

	if (delivery_replay(machine, &(struct x86_event){ .vector = vector }, &delivery) !=
	    DELIVERY_SHUTDOWN)
		return false;
	delivery_merge_steps(&delivery);
	*obstacle = delivery.steps[0];
	return delivery.step_count == 1 && obstacle->rule != RULE_PAGING;
}

void screen_add_guessed_cause(struct screen_text *text, struct span capture)
{
	struct cpu_state state = { 0 };
	struct x86_machine machine = { &state, { read_saved, &capture } };
	struct x86_check of_page_fault, of_protection_fault;
	char sentence[X86_SENTENCE_SIZE];

	if (!assume_long_mode(capture, &state) ||
	    !assume_only_idt(capture, &state.segments[X86_IDTR]) ||
	    !has_one_obstacle(&machine, VECTOR_PF, &of_page_fault) ||
	    !has_one_obstacle(&machine, VECTOR_GP, &of_protection_fault))
		return;
	x86_describe(&of_page_fault, sentence, sizeof(sentence));
	screen_add(text, "Cause (guessed): %s", sentence);
	screen_add(text, "Not known: whether the IDT that was found in RAM was in use.");
}
