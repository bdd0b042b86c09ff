#include "dump/analysis/frozen.h"

#include "dump/analysis/rules.h"
#include "dump/flow/targets.h"

#define LONGEST_BASIC_BLOCK KIB(4)
#define FAULT_IS_FETCH BIT64(4)
#define FAULT_IS_WRITE BIT64(1)

static const struct oops *oops_of(const struct crash *crash, const struct cpu *cpu)
{
	const struct oops *oops = fatal_oops(&crash->linux_notes);

	return oops && !crash_is_live(crash) && crash_cpu_with(crash, oops->record.apic_id) == cpu
		       ? oops
		       : NULL;
}

/*
 * Counts the branches before the fault, or through the call to panic. 0 if the trace has neither.
 */
static size_t branches_before(const struct trace *trace, const struct oops *oops)
{
	for (size_t i = trace->branches.count; i-- > trace->first_listed;) {
		const struct trace_branch *branch = &trace->branches.items[i];

		if (oops->record.cause == CAUSE_OOPS && branch->from == oops->record.ip)
			return i;
		if (oops->record.cause != CAUSE_OOPS &&
		    could_return_to(branch->from, oops->record.ip))
			return i + 1;
	}
	return 0;
}

void cut_frozen_traces(struct crash *crash)
{
	FOR_EACH(cpu, crash->cpus) {
		const struct oops *oops = oops_of(crash, cpu);

		FOR_EACH(trace, cpu->traces) {
			size_t count =
				oops && trace->source != RECORDER_LBR && trace->ended == END_FROZEN
					? branches_before(trace, oops)
					: 0;

			if (!count)
				continue;
			trace->branches.count = count;
			trace->pt.final_gap = GAP_NONE;
			trace->pt.dead_end = 0;
			trace->is_cut_at_oops = true;
		}
	}
}

/* Of the traces that end at the oops, prefers an unfiltered one, and then the longest. */
static const struct trace *best_frozen_trace(const struct cpu *cpu)
{
	const struct trace *best = NULL;

	FOR_EACH(trace, cpu->traces)
		if (trace->ended == END_FROZEN && trace->branches.count &&
		    (trace->source == RECORDER_LBR || trace->is_cut_at_oops) &&
		    (!best ||
		     (!trace->filter == !best->filter ? trace->branches.count > best->branches.count
						      : !trace->filter)))
			best = trace;
	return best;
}

/* The newest branch that does not start in a thunk, as one can after a filter or an interrupt. */
static const struct folded_branch *last_own_branch(const struct finding *finding)
{
	const struct folded_branch *folded = flow_last(&finding->flow);

	while (folded > finding->flow.branches.items && folded->starts_in_thunk)
		folded--;
	return folded;
}

static bool is_no_code(const struct address_space *space, const struct oops *oops)
{
	return oops->record.flags & OOPS_IS_PAGE_FAULT
		       ? oops->record.error_code & FAULT_IS_FETCH
		       : oops->record.ip < KERNEL_SPACE &&
				 address_space_section_kind(space, oops->record.ip) != SECTION_CODE;
}

/* Adds the suspect, and returns words for where it went wrong. */
static const char *blame_fault(struct finding *finding, const struct oops *oops)
{
	const struct address_space *space = finding->replay.space;
	uint64_t ip = oops->record.ip;
	const struct folded_branch *folded =
		finding->flow.branches.count ? last_own_branch(finding) : NULL;
	uint64_t end = folded ? flow_last(&finding->flow)->to : 0;

	if (folded && is_no_code(space, oops) && ip - end < LONGEST_BASIC_BLOCK) {
		suspect_branch(finding, folded, 100, "led to where there is no code");
		return strings_format(&finding->strings, "%s %s %s", name_of(finding, folded->from),
				      branch_verb(folded->type), name_of(finding, end));
	}
	if (folded && is_in_thunk(space, end)) {
		suspect_branch(finding, folded, 100, "went through a thunk, whose way out faulted");
		return strings_format(&finding->strings, "the branch at %s had a bad target",
				      name_of(finding, folded->from));
	}
	suspect(finding, insn_info_at(space, ip, 64), 100, "is where the fault struck");
	if (!folded)
		strings_format(&finding->unknowns, "how it got there (no trace ends at the oops)");
	return strings_format(&finding->strings, "it was at %s", name_of(finding, ip));
}

static const char *describe_fault(struct finding *finding, const struct oops *oops)
{
	uint64_t code = oops->record.error_code;

	if (!(oops->record.flags & OOPS_IS_PAGE_FAULT))
		return oops->message[0] ? oops->message : "it did not get as far as saying why";
	return strings_format(&finding->strings, "a page fault on %s 0x%lx",
			      code & FAULT_IS_FETCH   ? "running"
			      : code & FAULT_IS_WRITE ? "writing to"
						      : "reading",
			      oops->record.address);
}

static uint64_t blame_call(struct finding *finding, const struct oops *oops, const char *reason)
{
	const struct folded_branch *folded =
		finding->flow.branches.count ? flow_last(&finding->flow) : NULL;
	uint64_t ip = oops->record.ip;
	uint64_t call = folded && could_return_to(folded->from, ip)
				? folded->from
				: address_space_call_before(finding->replay.space, ip, 64);

	/*
	 * After a call that never returns, `ip` may be in the next function, but `ip - 1` is not.
	 */
	call = call ? call : ip - 1;
	suspect(finding, insn_info_at(finding->replay.space, call, 64), 100, reason);
	return call;
}

static void conclude_noted(struct finding *finding, const struct oops *oops)
{
	finding->is_noted = true;
	if (oops->record.cause == CAUSE_PANIC) {
		conclude(finding, VERDICT_OOPS, "panicked at %s, in the task %s: %s",
			 name_of(finding, blame_call(finding, oops, "calls panic")), oops->task,
			 oops->message);
		return;
	}
	const char *blame = blame_fault(finding, oops);
	conclude(finding, VERDICT_OOPS, "oopsed in the task %s (%s)%s: %s", oops->task,
		 describe_fault(finding, oops),
		 oops->record.flags & OOPS_LED_TO_PANIC ? " and panicked" : "", blame);
}

/* The module's record was lost with RAM, and only its mark in the LBR survived the reset. */
static void conclude_unnoted(struct finding *finding)
{
	const struct folded_branch *folded = last_own_branch(finding);

	suspect_branch(finding, folded, SCORE_NOTABLE, "is the last branch before the freeze");
	strings_format(&finding->unknowns, "what the kernel said (its note was lost with RAM)");
	conclude(finding, VERDICT_OOPS, "oopsed or panicked after %s %s %s",
		 name_of(finding, folded->from), branch_verb(folded->type),
		 name_of(finding, flow_last(&finding->flow)->to));
}

bool examine_frozen(struct finding *finding, const struct address_space *space)
{
	const struct crash *crash = space->crash;
	const struct oops *oops = oops_of(crash, finding->cpu);
	const struct trace *trace = best_frozen_trace(finding->cpu);

	if (oops ? oops->record.cause == CAUSE_EMERGENCY_RESTART : !trace || crash_is_live(crash))
		return false;
	if (trace)
		flow_build(&finding->flow, space, trace);
	/* There is no window: the fault is recorded, or the CPU ran on after the freeze. */
	finding->replay = (struct replay){ .space = space, .flow = &finding->flow };
	finding->replay.window.start = oops && (oops->record.cause == CAUSE_OOPS || !trace)
					       ? oops->record.ip
					       : flow_last(&finding->flow)->to;
	if (oops)
		conclude_noted(finding, oops);
	else
		conclude_unnoted(finding);
	return true;
}

void note_emergency_restart(struct finding *finding, const struct address_space *space)
{
	const struct oops *oops = oops_of(space->crash, finding->cpu);

	if (!oops)
		return;
	if (finding->kind == VERDICT_NO_EVIDENCE)
		finding->replay = (struct replay){ .space = space,
						   .flow = &finding->flow,
						   .window.start = oops->record.ip };
	finding->is_noted = true;
	finding->is_guess = false;
	finding->suspects.count = finding->labelled_places.count = finding->cited_places.count = 0;
	strings_free(&finding->alternatives);
	strings_free(&finding->unknowns);
	conclude(finding, VERDICT_REBOOT,
		 "rebooted on purpose, with no shutdown, at %s in the task %s",
		 name_of(finding, blame_call(finding, oops, "calls emergency_restart")),
		 oops->task);
}
