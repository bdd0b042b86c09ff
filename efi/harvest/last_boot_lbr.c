/* Whether a CPU's LBR belongs to the last boot and reaches its end. */
#include "boot/trace/decode.h"
#include "boot/trace/linux_layout.h"
#include "efi/harvest/last_boot_private.h"

/* The start of the EFI runtime services mapping, which lies just below Linux's image. */
#define LINUX_LOWEST_CODE 0xffffffef00000000
/* Libraries and position-independent programs lie between this and twice this. */
#define LINUX_USER_SPACE BIT64(46)
/* Other programs are linked at this address. Below it lie NULL and the real-mode trampolines. */
#define LINUX_LOWEST_PROGRAM MIB(4)

/* The next oops, panic or emergency restart that the kernel did not outlive. */
static bool next_fatal_oops(struct capture_reader *reader, struct record *record,
			    struct record_oops *oops)
{
	while (capture_next_of(reader, RECORD_OOPS, record)) {
		record_read_head(record, oops, sizeof(*oops));
		if (!(oops->flags & OOPS_SURVIVED))
			return true;
	}
	return false;
}

static bool read_frozen_lbr(const struct last_boot *last, uint32_t cpu, struct lbr_snapshot *frozen)
{
	struct capture_reader reader = capture_records(last->journal);
	struct record_oops oops;
	struct record record;

	if (stops_on(last, cpu).lbr != REASON_FROZEN)
		return false;
	while (next_fatal_oops(&reader, &record, &oops))
		if (oops.apic_id == last->remains.cpus[cpu].identity.apic_id &&
		    oops.lbr.depth <= LBR_MAX_DEPTH &&
		    span_read(record.tail, 0, frozen->entries, sizeof(frozen->entries))) {
			frozen->state = oops.lbr;
			return true;
		}
	return false;
}

static bool read_caught_lbr(const struct last_boot *last, uint32_t cpu, struct lbr_snapshot *lbr,
			    struct trace_summary *summary)
{
	const struct record *record = &last->remains.cpus[cpu].caught_lbr;
	struct record_lbr head;

	record_read_head(record, &head, sizeof(head));
	if (!head.state.depth || head.state.depth > LBR_MAX_DEPTH ||
	    !span_read(record->tail, 0, lbr->entries, head.state.depth * sizeof(*lbr->entries)))
		return false;
	lbr->state = head.state;
	*summary = head.summary;
	return true;
}

struct lbr_snapshot last_boot_snapshot(const struct last_boot *last, uint32_t cpu)
{
	struct trace_summary summary;
	struct lbr_snapshot lbr;

	if (!read_frozen_lbr(last, cpu, &lbr) && !read_caught_lbr(last, cpu, &lbr, &summary))
		lbr = last->remains.cpus[cpu].lbr;
	if (armed_on(last, cpu).lbr_filter)
		lbr.state.flags |= LBR_TOS_IS_VALID;
	return lbr;
}

static bool in_known_code(const struct last_boot *last, uint64_t address)
{
	struct capture_reader reader = capture_records(last->journal);
	struct record record;
	struct record_image image;

	while (capture_next_of(&reader, RECORD_IMAGE, &record)) {
		record_read_head(&record, &image, sizeof(image));
		if (image.role != IMAGE_FIRMWARE && in_range(address, image.base, image.size))
			return true;
	}
	return address >= KERNEL_SPACE;
}

/*
 * Some CPUs power up with junk in their LBRs, which a non-canonical source address reveals. If the
 * vendor leaves the LBR undefined after a reset, the records are believed only if RAM survived or
 * one of them is in known code.
 */
static bool is_credible(const struct last_boot *last, struct lbr_layout layout,
			const struct branch_list *list)
{
	bool is_confirmed = !(layout.traits & LBR_UNDEFINED_AFTER_RESET) || last->remains.region;

	for (uint32_t i = 0; i < list->count; i++) {
		uint64_t from = list->branches[i].from;
		bool is_foreign = last->boot.loader_kind == LOADER_LINUX && !last->remains.region &&
				  from >= UPPER_HALF && from < LINUX_LOWEST_CODE;

		/* A bad source is allowed if the previous branch went there and then faulted. */
		if ((!is_canonical(from, layout.address_bits) || is_foreign) &&
		    !(i && from - list->branches[i - 1].to < KIB(4)))
			return false;
		is_confirmed = is_confirmed || in_known_code(last, from);
	}
	return is_confirmed;
}

static enum reason why_lbr_is_empty(const struct last_boot *last, struct lbr_layout layout,
				    uint32_t cpu)
{
	bool linux_stops_it = layout.kind == LBR_LEGACY && last->ran_linux;

	if (layout.traits & LBR_LOST_AT_RESET)
		return REASON_LBR_LOST_AT_RESET;
	if (!last->remains.region)
		return linux_stops_it && may_have_asked_for_wipe(last) ? REASON_COLD_OR_LINUX
								       : REASON_COLD_RESET;
	if (last->slept_untraced)
		return REASON_SLEPT;
	if (armed_on(last, cpu).lbr_filter & FILTER_NO_KERNEL)
		return REASON_NOTHING_RECORDED;
	if (cpu_caps_of(&last->remains.cpus[cpu].identity).under_hypervisor)
		return REASON_HYPERVISOR;
	if (layout.traits & LBR_UNDEFINED_AFTER_RESET)
		return REASON_LBR_NOT_PROMISED;
	return linux_stops_it ? REASON_LINUX_STOPPED_LBR : REASON_LBR_CLEARED;
}

static enum reason judge_lbr(const struct last_boot *last, uint32_t cpu, bool armed)
{
	const struct cpu_reading *reading = &last->remains.cpus[cpu];
	const struct lbr_state *state = &reading->lbr.state;
	struct branch_list list;

	if (!reading->answered)
		return REASON_CPU_SILENT;
	if (state->flags & LBR_READ_FAULTED)
		return REASON_MSR_FAULT;
	if (state->flags & LBR_WAS_RUNNING)
		return REASON_INIT;
	lbr_decode(state, reading->lbr.entries, &list);
	/* The last boot cleared every LBR that can be cleared, so any records in one are newer. */
	if (!armed && (!list.count || state->layout.kind == LBR_AMD_PAIR))
		return REASON_CPU_NOT_ARMED;
	if (!list.count)
		return list.firmware_count ? REASON_FIRMWARE_RECORDS
					   : why_lbr_is_empty(last, state->layout, cpu);
	return is_credible(last, state->layout, &list) ? REASON_NONE : REASON_STALE_RECORDS;
}

/*
 * Whether the branches end in a user program. A low address could also be the decompressor, the
 * target of a wild branch, or another kernel's program. So it counts only if Linux is known to have
 * run, and left the kernel by a far branch.
 */
static bool ends_in_a_program(const struct branch_list *list, bool is_surely_linux)
{
	uint64_t end = list->count ? list->branches[list->count - 1].to : 0;

	if (end < LINUX_LOWEST_PROGRAM || end >= 2 * LINUX_USER_SPACE)
		return false;
	for (uint32_t i = list->count; i-- > 0;) {
		const struct branch *branch = &list->branches[i];

		if (branch->from >= UPPER_HALF && branch->type != BRANCH_UNKNOWN)
			return branch->type == BRANCH_OTHER &&
			       (is_surely_linux || end >= LINUX_USER_SPACE);
	}
	return end >= LINUX_USER_SPACE;
}

/*
 * perf and a debugger's #DB both leave the LBR stopped, and its records then date from long before
 * the reset. Such records usually end in a user program, which few crashes do.
 */
static bool may_have_stopped_early(const struct last_boot *last, uint32_t cpu,
				   struct trace_settings armed)
{
	struct lbr_snapshot lbr = last_boot_snapshot(last, cpu);
	bool keeps_settings = lbr.state.layout.kind == LBR_ARCHITECTURAL;
	struct branch_list list;
	struct record_linux of_module;
	struct record_kernel kernel;

	if (last->state.reason == REASON_STATE_OUTDATED)
		return true;
	if (!last->ran_linux)
		return false;
	if (!(armed.recorders & RECORDER_LBR) ||
	    (keeps_settings && lbr.state.control != armed.lbr_control))
		return true;
	/* lbrhook.ko restarts the LBR in both cases, or records that it did not. */
	if (capture_find_head(last->journal, RECORD_LINUX, &of_module, sizeof(of_module)))
		return false;
	lbr_decode(&lbr.state, lbr.entries, &list);
	return ends_in_a_program(&list, last->boot.loader_kind == LOADER_LINUX ||
						last->left_new_kernel ||
						capture_find_head(last->journal, RECORD_KERNEL,
								  &kernel, sizeof(kernel)));
}

/* False unless the slot, or a freeze marker in the registers, shows that lbrhook.ko stopped it. */
static bool judge_stopped_lbr(const struct last_boot *last, uint32_t cpu,
			      struct trace_summary *summary)
{
	struct lbr_snapshot lbr = last_boot_snapshot(last, cpu);
	enum reason stopped = stops_on(last, cpu).lbr;
	struct branch_list list;
	struct branch branch;

	lbr_decode(&lbr.state, lbr.entries, &list);
	if (leaves_no_evidence(stopped) || !list.is_frozen) {
		summary->reason = stopped;
		return stopped != REASON_NONE;
	}
	summary->ended = END_FROZEN;
	if (!list.count && !lbr_decode_last_exception(&lbr.state, &branch))
		summary->reason = REASON_USED_UP;
	return true;
}

bool last_boot_lbr(const struct last_boot *last, uint32_t cpu, struct trace_summary *summary)
{
	const struct cpu_reading *reading = &last->remains.cpus[cpu];
	struct lbr_snapshot caught;

	*summary = (struct trace_summary){ .armed = armed_on(last, cpu) };
	bool armed = summary->armed.recorders & RECORDER_LBR;
	if (!was_traced_to_its_end(last) ||
	    (reading->answered && reading->lbr.state.layout.kind == LBR_NONE))
		return false;
	if (judge_stopped_lbr(last, cpu, summary))
		return armed || summary->ended == END_FROZEN;
	if (read_caught_lbr(last, cpu, &caught, summary))
		return true;
	summary->reason = judge_lbr(last, cpu, armed);
	if (summary->reason == REASON_INIT || summary->reason == REASON_FIRMWARE_RECORDS)
		summary->ended = END_OVERWRITTEN;
	else if (summary->reason == REASON_NONE &&
		 !may_have_stopped_early(last, cpu, summary->armed))
		summary->ended = END_RESET;
	return armed || summary->reason == REASON_NONE ||
	       (last->boot.armed.recorders & RECORDER_LBR);
}
