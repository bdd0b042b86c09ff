#include "dump/analysis/waiting.h"

#include <string.h>

#include "dump/analysis/entry_kind.h"
#include "dump/analysis/reset_status.h"
#include "dump/analysis/rules.h"

#define LEAST_PAUSES 8

/* A CPU that Linux had taken offline ran nothing. */
static bool may_have_crashed(struct finding *finding)
{
	const char *offline = reason_text(&finding->strings, REASON_CPU_OFFLINE);

	FOR_EACH(trace, finding->cpu->traces)
		if (trace->reason && strcmp(trace->reason, offline) == 0)
			return false;
	return finding->kind == VERDICT_NO_EVIDENCE;
}

static bool block_pauses(const struct basic_block *block)
{
	for (size_t i = 0; i < block->count; i++)
		if (hazard_of(&block->insns[i], &nothing_known).traits & TRAIT_PAUSES)
			return true;
	return false;
}

/* A reset can also find a waiting CPU between two rounds of its wait, or on the way into one. */
static bool is_between_waits(const struct finding *finding)
{
	const struct replay *replay = &finding->replay;
	struct basic_block block = { 0 };
	size_t pauses = 0;

	if (finding->kind != VERDICT_FAULT_IN_WINDOW || finding->is_recorded ||
	    finding->chain.count || top_score_before(replay, NULL) >= SCORE_STRONG)
		return false;
	FOR_EACH(cause, finding->causes)
		if (cause->has_setter)
			return false;
	if (first_insn_with(&replay->window.insns, TRAIT_PAUSES))
		return true;
	size_t count = finding->flow.trace->branches.count;

	for (size_t i = count; i-- > 1 && count - i <= LBR_MAX_DEPTH;)
		pauses += basic_block_before(&block, replay->space, finding->flow.trace, i) &&
			  block_pauses(&block);
	basic_block_free(&block);
	return pauses >= LEAST_PAUSES && replay->window.insns.all.count &&
	       !untried_pointer(replay, NULL, NULL);
}

static const char *how_to_trace(const struct address_space *space)
{
	const struct crash *crash = space->crash;

	if (crash->linux_notes.apic_ids.size)
		return "lbrhook.ko was loaded, so see below why that CPU has no trace (--all gives "
		       "every CPU's reason)";
	if (crash->boot.flags & BOOT_WANTS_CATCH)
		return crash->has_kernel
			       ? "load lbrhook.ko, which traces every CPU, and repeat the crash"
			       : "boot with one CPU, and repeat the crash";
	return crash->has_kernel
		       ? "load lbrhook.ko, which traces every CPU, or run 'lbrdump install --once "
			 "--catch', which catches a triple fault on any CPU, and repeat the crash"
		       : "run 'lbrdump install --once --catch', which catches a triple fault on "
			 "any "
			 "CPU, and repeat the crash. Or boot with one CPU";
}

static void point_to_untraced(struct finding *untraced, size_t count, struct finding *waiting)
{
	const struct address_space *space = waiting->replay.space;
	uint32_t index = waiting->cpu->index;

	if (waiting->kind != VERDICT_HANG) {
		waiting->causes.count = 0;
		conclude(waiting, VERDICT_HANG, "was between two rounds of a wait, at %s",
			 name_of(waiting, waiting->wait_place));
	}
	untraced->summary = strings_format(
		&untraced->strings,
		"the crash was probably on an untraced CPU (%s). CPU %u was only waiting, at %s "
		"(--cpu %u shows its trace)%s",
		count == 1 ? strings_format(&untraced->strings, "CPU %u", untraced->cpu->index)
			   : strings_format(&untraced->strings, "one of %zu", count),
		index, name_of(waiting, waiting->wait_place), index,
		space->crash->harvest.outcome == OUTCOME_UNCLEAR
			? ". Whether there was a crash at all is not known, because a reboot "
			  "leaves the same records"
			: "");
	untraced->next_step = how_to_trace(space);
	strings_format(&untraced->alternatives,
		       "CPU %u took an interrupt that it could not deliver", index);
	if (!board_shows_triple_fault(space->crash))
		strings_format(&untraced->alternatives,
			       "no CPU crashed, and CPU %u hung until the reset button or a "
			       "watchdog ended it",
			       index);
}

static void conclude_on_shutdown(struct finding *finding, size_t cpu_count)
{
	const struct folded_branch *fault = open_fault(&finding->replay);

	finding->is_guess = true;
	strings_free(&finding->alternatives);
	strings_format(&finding->alternatives,
		       "it stopped waiting, and the code after that faulted");
	if (cpu_count > 1)
		strings_format(&finding->alternatives, "that happened to another CPU");
	conclude(finding, VERDICT_FAULT_IN_WINDOW,
		 "was waiting at %s%s%s. The board reports a triple fault, so it probably took an "
		 "interrupt or an NMI that it could not deliver",
		 name_of(finding, finding->wait_place), fault ? ", in a handler entered from " : "",
		 fault ? name_of(finding, fault->from) : "");
}

/* An interrupt that cannot be delivered leaves no record, and the reset erases IDTR. */
static void conclude_undecided(struct finding *finding)
{
	conclude(finding, VERDICT_HANG_OR_FAULT,
		 "%s. Whether it hung or triple-faulted is not known, because an interrupt that it "
		 "could not deliver would leave the same trace. It hung only if the reset button "
		 "or a watchdog ended it",
		 finding->wait);
}

void weigh_waiting(struct verdict *verdict, const struct address_space *space)
{
	const struct crash *crash = space->crash;
	struct finding *chosen = verdict->chosen, *untraced = NULL;
	size_t count = 0;

	if (board_names_another_reset(crash) || crash_caught_cpu(crash))
		return;
	if (is_between_waits(chosen))
		chosen->wait_place = chosen->replay.window.start;
	else if (chosen->kind != VERDICT_HANG)
		return;
	FOR_EACH(finding, verdict->findings)
		if (may_have_crashed(finding) && !count++)
			untraced = finding;
	/* The monitor would have caught a triple fault on any CPU. */
	if (untraced && !(crash->boot.flags & BOOT_IS_MONITORED) && !has_given_up(chosen)) {
		point_to_untraced(untraced, count, chosen);
		verdict->chosen = untraced;
	} else if (chosen->kind == VERDICT_HANG && board_shows_triple_fault(crash)) {
		conclude_on_shutdown(chosen, verdict->findings.count);
	} else if (chosen->kind == VERDICT_HANG && chosen->may_have_met_bad_idt &&
		   !has_given_up(chosen)) {
		conclude_undecided(chosen);
	}
}
