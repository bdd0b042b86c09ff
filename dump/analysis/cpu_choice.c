#include "dump/analysis/cpu_choice.h"

#include "dump/analysis/known_functions.h"
#include "dump/analysis/rules.h"

#define WEIGHT_OF_A_KIND 1000
/* More than any score of an instruction that only can fault, and less than a derived fault's. */
#define WEIGHT_OF_A_SURE_FAULT 100

/* Kernels check for bugs with a conditional branch around a trap, and healthy CPUs pass those. */
static bool is_avoidable_trap(const struct finding *finding, const struct suspect *suspect)
{
	if (!(suspect->info.hazard.traits & TRAIT_TRAPS))
		return false;
	FOR_EACH(info, finding->replay.window.insns.all)
		if (info->address < suspect->info.address &&
		    info->branch_type == BRANCH_CONDITIONAL)
			return true;
	return false;
}

bool has_strong_suspect(const struct finding *finding)
{
	return finding->kind == VERDICT_FAULT_IN_WINDOW && !finding->is_guess &&
	       finding->suspects.count && finding->suspects.items[0].score >= SCORE_STRONG;
}

/* A healthy CPU is often caught at an instruction that can fault, and seldom at one that must. */
static bool had_to_fault(const struct finding *finding)
{
	if (!has_strong_suspect(finding) || finding->replay.window.origin == CODE_UNCHECKED_MEMORY)
		return false;
	FOR_EACH(suspect, finding->suspects)
		if (suspect->score >= SCORE_STRONG && (suspect->info.hazard.traits & TRAIT_TRAPS) &&
		    !is_avoidable_trap(finding, suspect))
			return true;
	return false;
}

/* A healthy CPU that the reset stopped in mid-run has no such instruction in its trace. */
static bool has_traced_cause(const struct finding *finding)
{
	FOR_EACH(cause, finding->causes)
		if (cause->has_setter)
			return true;
	return false;
}

/* A healthy Linux halts with interrupts on only in its idle loop. Other kernels do so anywhere. */
static bool halted_outside_idle_loop(const struct finding *finding, struct place place)
{
	const struct insn_info *halt = first_insn_with(&finding->replay.window.insns, TRAIT_HALTS);

	return finding->replay.space->crash->has_kernel && place.symbol && halt &&
	       halt->address == finding->wait_place && halt->interrupts == INTERRUPTS_ON;
}

/* Of the CPUs that waited, one tells more if it was neither idle nor waiting for another. */
static unsigned weight_of_wait(const struct finding *finding)
{
	struct place place = address_space_place(finding->replay.space, finding->wait_place);
	unsigned of_hang = VERDICT_HANG * WEIGHT_OF_A_KIND;

	if (has_given_up(finding))
		return of_hang + 3;
	if (is_idle(place))
		return of_hang;
	if (!finding->may_have_met_bad_idt || is_wait_for_another_cpu(place))
		return of_hang + 1;
	return halted_outside_idle_loop(finding, place)
		       ? VERDICT_FAULT_IN_WINDOW * WEIGHT_OF_A_KIND + WEIGHT_OF_A_SURE_FAULT
		       : of_hang + 2;
}

/*
 * The kinds are declared in the order of how much they explain. A reset stops every CPU somewhere,
 * so a guess about one counts for less than a strong suspect on another.
 */
static unsigned weight_of(const struct finding *finding)
{
	/* What the kernel or the CPU recorded outweighs whatever is inferred from a trace. */
	if (finding->is_noted)
		return (VERDICT_MONITOR_FAULT + 2) * WEIGHT_OF_A_KIND;
	if (finding->is_recorded || finding->cpu->caught.kind)
		return (VERDICT_MONITOR_FAULT + 1) * WEIGHT_OF_A_KIND;
	if (finding->is_guess)
		return VERDICT_FAULT_IN_WINDOW * WEIGHT_OF_A_KIND +
		       (has_traced_cause(finding) ? SCORE_STRONG - 1 : SCORE_NOTABLE);
	if (finding->kind == VERDICT_HANG)
		return weight_of_wait(finding);
	return finding->kind * WEIGHT_OF_A_KIND +
	       (had_to_fault(finding) ? WEIGHT_OF_A_SURE_FAULT : 0) +
	       (finding->suspects.count ? finding->suspects.items[0].score : 0);
}

struct finding *choose_cpu(const finding_list *findings)
{
	struct finding *chosen = findings->items;

	FOR_EACH(finding, *findings)
		if (weight_of(finding) > weight_of(chosen))
			chosen = finding;
	return chosen;
}

static void note_rival(struct finding *chosen, struct finding *rival)
{
	const struct suspect *theirs = rival->suspects.items;

	strings_format(&chosen->alternatives,
		       "CPU %u was not waiting%s, and a reset stops every CPU wherever it is%s",
		       rival->cpu->index, chosen->kind == VERDICT_HANG ? "" : " either",
		       has_strong_suspect(rival)
			       ? strings_format(&chosen->strings, "; it had '%s' at %s ahead of it",
						theirs->info.text,
						name_of(rival, theirs->info.address))
			       : "");
	if (has_strong_suspect(rival) && has_strong_suspect(chosen) &&
	    had_to_fault(rival) == had_to_fault(chosen))
		conclude_on_first_suspect(chosen, false);
}

/*
 * Whether the reset of another CPU's fault would often stop a healthy CPU at such a place. Linux
 * loads CR3, writes MSRs and returns from interrupts all the time.
 */
static bool may_be_healthy(const struct finding *finding, bool has_other_candidate)
{
	const struct suspect *first = finding->suspects.items;

	if (finding->kind != VERDICT_FAULT_IN_WINDOW || finding->is_recorded || finding->wait ||
	    !finding->suspects.count || !first->info.text[0])
		return false;
	bool is_routine = has_other_candidate && finding->replay.space->crash->has_kernel &&
			  first->info.address >= UPPER_HALF && !had_to_fault(finding);

	FOR_EACH(cause, finding->causes)
		if (!cause->is_guess ||
		    (cause->has_setter && !(is_routine && cause->set_by == first->info.address)))
			return false;
	return is_routine || !has_strong_suspect(finding) || is_avoidable_trap(finding, first);
}

/* An interrupt that cannot be delivered leaves no record, so a CPU that waited may have died. */
static void note_other_deaths(struct finding *chosen, const finding_list *findings,
			      bool has_other_candidate)
{
	const struct finding *waiting = NULL;

	if (!may_be_healthy(chosen, has_other_candidate))
		return;
	FOR_EACH(other, *findings)
		if (other->kind == VERDICT_HANG && other->may_have_met_bad_idt &&
		    (!waiting || weight_of(other) > weight_of(waiting)))
			waiting = other;
	if (waiting)
		strings_format(
			&chosen->alternatives,
			"CPU %u, which was waiting, took an interrupt that it could not deliver",
			waiting->cpu->index);
	if (waiting || has_other_candidate)
		conclude_on_first_suspect(chosen, false);
}

void compare_cpus(struct finding *chosen, const finding_list *findings, const struct crash *crash)
{
	struct finding *rival = NULL;
	size_t untraced = 0;

	FOR_EACH(other, *findings) {
		untraced += other->kind == VERDICT_NO_EVIDENCE;
		if (other != chosen && other->kind > VERDICT_HANG &&
		    (!rival || weight_of(other) > weight_of(rival)))
			rival = other;
	}
	bool is_doubtful = chosen->kind <= VERDICT_FAULT_IN_WINDOW || chosen->is_guess;
	if (rival && is_doubtful)
		note_rival(chosen, rival);
	/* Other kernels often leave the untraced CPUs as the firmware parked them. */
	bool has_other_candidate = rival || (untraced && crash->has_kernel);

	if (untraced && is_doubtful &&
	    (!has_strong_suspect(chosen) || may_be_healthy(chosen, has_other_candidate)))
		strings_format(&chosen->alternatives, "%s no trace, and may have caused the reset",
			       untraced == 1 ? "another CPU has"
					     : strings_format(&chosen->strings,
							      "%zu other CPUs have", untraced));
	note_other_deaths(chosen, findings, has_other_candidate);
}
