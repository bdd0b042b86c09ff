#include "dump/diagnose/frozen.h"

#include "dump/diagnose/rules.h"

#define LONGEST_RUN KIB(4)
#define FAULT_IS_FETCH BIT64(4)
#define FAULT_IS_WRITE BIT64(1)

static const struct oops *oops_of(const struct crash *crash, const struct cpu *cpu)
{
	const struct oops *oops = fatal_oops(&crash->linux_notes);

	return oops && !crash_is_live(crash) && crash_cpu_with(crash, oops->record.apic_id) == cpu
		       ? oops
		       : NULL;
}

/* How many steps came before the fault, or up to the call. 0 if the trace does not show it. */
static size_t steps_before(const struct trace *trace, const struct oops *oops)
{
	for (size_t i = trace->steps.count; i-- > trace->first_listed;) {
		const struct step *step = &trace->steps.items[i];

		if (oops->record.cause == CAUSE_OOPS && step->from == oops->record.ip)
			return i;
		if (oops->record.cause != CAUSE_OOPS &&
		    could_return_to(step->from, oops->record.ip))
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
					? steps_before(trace, oops)
					: 0;

			if (!count)
				continue;
			trace->steps.count = count;
			trace->pt.final_gap = GAP_NONE;
			trace->pt.dead_end = 0;
			trace->is_cut_at_oops = true;
		}
	}
}

/* Of those that end at the oops, an unfiltered one, and then the longest. */
static const struct trace *best_frozen_trace(const struct cpu *cpu)
{
	const struct trace *best = NULL;

	FOR_EACH(trace, cpu->traces)
		if (trace->ended == END_FROZEN && trace->steps.count &&
		    (trace->source == RECORDER_LBR || trace->is_cut_at_oops) &&
		    (!best ||
		     (!trace->filter == !best->filter ? trace->steps.count > best->steps.count
						      : !trace->filter)))
			best = trace;
	return best;
}

/* The newest that does not start in a thunk. In a filtered trace, the trail has not folded them. */
static const struct move *last_own_move(const struct finding *finding)
{
	const struct move *move = trail_last(&finding->trail);

	while (move > finding->trail.moves.items &&
	       atlas_is_thunk(finding->scene.atlas, move->from))
		move--;
	return move;
}

static bool is_no_code(const struct atlas *atlas, const struct oops *oops)
{
	return oops->record.flags & OOPS_IS_PAGE_FAULT
		       ? oops->record.error_code & FAULT_IS_FETCH
		       : oops->record.ip < KERNEL_SPACE &&
				 atlas_ground(atlas, oops->record.ip) != GROUND_CODE;
}

/* Words for where it went wrong, and the suspect to go with them. */
static const char *blame_fault(struct finding *finding, const struct oops *oops)
{
	const struct atlas *atlas = finding->scene.atlas;
	uint64_t ip = oops->record.ip;
	const struct move *move = finding->trail.moves.count ? last_own_move(finding) : NULL;
	uint64_t end = move ? trail_last(&finding->trail)->to : 0;

	if (move && is_no_code(atlas, oops) && ip - end < LONGEST_RUN) {
		suspect_move(finding, move, 100, "led to where there is no code");
		return strings_format(&finding->strings, "%s %s %s", name_of(finding, move->from),
				      branch_verb(move->type), name_of(finding, end));
	}
	if (move && atlas_is_thunk(atlas, end)) {
		suspect_move(finding, move, 100, "went through a thunk, whose way out faulted");
		return strings_format(&finding->strings, "the branch at %s had a bad target",
				      name_of(finding, move->from));
	}
	suspect(finding, line_at(atlas, ip, 64), 100, "is where the fault struck");
	if (!move)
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
	const struct move *move = finding->trail.moves.count ? trail_last(&finding->trail) : NULL;
	uint64_t ip = oops->record.ip;
	uint64_t call = move && could_return_to(move->from, ip)
				? move->from
				: atlas_call_before(finding->scene.atlas, ip, 64);

	/* Within the caller at least, which `ip` is not after a call that never returns. */
	call = call ? call : ip - 1;
	suspect(finding, line_at(finding->scene.atlas, call, 64), 100, reason);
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

/* Only the mark in the LBR has outlived the reset. */
static void conclude_unnoted(struct finding *finding)
{
	const struct move *move = last_own_move(finding);

	suspect_move(finding, move, SCORE_NOTABLE, "is the last branch before the freeze");
	strings_format(&finding->unknowns, "what the kernel said (its note was lost with RAM)");
	conclude(finding, VERDICT_OOPS, "oopsed or panicked after %s %s %s",
		 name_of(finding, move->from), branch_verb(move->type),
		 name_of(finding, trail_last(&finding->trail)->to));
}

bool examine_frozen(struct finding *finding, const struct atlas *atlas)
{
	const struct crash *crash = atlas->crash;
	const struct oops *oops = oops_of(crash, finding->cpu);
	const struct trace *trace = best_frozen_trace(finding->cpu);

	if (oops ? oops->record.cause == CAUSE_EMERGENCY_RESTART : !trace || crash_is_live(crash))
		return false;
	if (trace)
		trail_build(&finding->trail, atlas, trace);
	/* No window: where it stopped is known, or it did not stop there. */
	finding->scene = (struct scene){ .atlas = atlas, .trail = &finding->trail };
	finding->scene.window.start = oops && (oops->record.cause == CAUSE_OOPS || !trace)
					      ? oops->record.ip
					      : trail_last(&finding->trail)->to;
	if (oops)
		conclude_noted(finding, oops);
	else
		conclude_unnoted(finding);
	return true;
}

void note_emergency_restart(struct finding *finding, const struct atlas *atlas)
{
	const struct oops *oops = oops_of(atlas->crash, finding->cpu);

	if (!oops)
		return;
	if (finding->kind == VERDICT_NO_EVIDENCE)
		finding->scene = (struct scene){ .atlas = atlas,
						 .trail = &finding->trail,
						 .window.start = oops->record.ip };
	finding->is_noted = true;
	finding->is_guess = false;
	finding->suspects.count = finding->landmarks.count = finding->cited.count = 0;
	strings_free(&finding->alternatives);
	strings_free(&finding->unknowns);
	conclude(finding, VERDICT_REBOOT,
		 "rebooted on purpose, with no shutdown, at %s in the task %s",
		 name_of(finding, blame_call(finding, oops, "calls emergency_restart")),
		 oops->task);
}
