/* The CPU was waiting, so something else ended it: the reset button, or an interrupt. */
#include "dump/analysis/entry_kind.h"
#include "dump/analysis/known_functions.h"
#include "dump/analysis/reset_status.h"
#include "dump/analysis/rules.h"

#define LEAST_ROUNDS_OF_POLLING 4
#define LEAST_ROUNDS_OF_DELAY 16

/* The highest score among the window's instructions that lie past the loop's backward branch. */
static unsigned top_score_after_loop(const struct replay *replay)
{
	uint64_t back_edge = flow_last(replay->flow)->from;
	unsigned top = 0;

	FOR_EACH(info, replay->window.insns.all)
		if (info->address > back_edge || back_edge < replay->window.start)
			top = (unsigned)max_u64(top,
						score_in_window(replay, &replay->window, info));
	return top;
}

/* The loop's own accesses have all run before, so an untried one must lie after the loop. */
static bool follows_pointer_after_loop(const struct replay *replay)
{
	return replay->loop.has_exit && untried_pointer(replay, NULL, NULL);
}

/* Code often ends in a halt that it is not meant to reach. A halt after `sti` is meant. */
static bool reaches_halt(const struct replay *replay, const struct insn_info *halt)
{
	if (!halt || top_score_before(replay, halt) >= SCORE_STRONG)
		return false;
	if (halt->interrupts == INTERRUPTS_ON || open_exception(replay->flow))
		return true;
	for (const struct insn_info *info = replay->window.insns.all.items; info < halt; info++)
		if (!(info->hazard.traits & TRAIT_CHANGES_STATE) &&
		    score_in_window(replay, &replay->window, info) >= SCORE_NOTABLE)
			return false;
	return !untried_pointer(replay, NULL, halt);
}

/* A long count after which nothing can fault. Linux's panic() spends its time in one. */
static bool is_long_delay(const struct replay *replay)
{
	const struct insn_list *insns = &replay->window.insns;

	return replay->loop.repetition.count >= LEAST_ROUNDS_OF_DELAY && insns->all.count &&
	       replay->window.end == BASIC_BLOCK_ENDED && !top_score_before(replay, NULL) &&
	       !(replay->loop.traits & (TRAIT_LOADS | TRAIT_STORES)) &&
	       !first_insn_with(insns, TRAIT_LOADS | TRAIT_STORES | TRAIT_SETS_RETURN) &&
	       (!is_indirect(insns->all.items[insns->all.count - 1].branch_type) ||
		is_in_linux_delay(replay));
}

/* A loop that does work ends by itself, and what follows it is the likelier cause. */
bool loop_waits(const struct replay *replay)
{
	const struct loop *loop = &replay->loop;
	const struct folded_branch *last = flow_last(replay->flow);

	if (!loop->repetition.count || loop->walks_memory)
		return false;
	if (!loop->is_understood)
		return loop->repetition.period == 1 &&
		       (last->type == BRANCH_JUMP || last->from == last->to);
	if (!loop->has_exit || (loop->traits & TRAIT_HALTS))
		return true;
	/* A trace of a single record cannot show more rounds. */
	if (loop->repetition.count < LEAST_ROUNDS_OF_POLLING && loop->repetition.first > 0)
		return false;
	bool pauses = loop->traits & TRAIT_PAUSES;
	if ((pauses && !loop->counts) || is_long_delay(replay))
		return true;
	/* A delay, or a wait with a time limit, ends too. */
	if (loop->counts && (!pauses || follows_pointer_after_loop(replay)))
		return false;
	return top_score_after_loop(replay) < SCORE_STRONG;
}

static const struct insn_info *newest_with(const struct replay *replay, const struct insn_info *end,
					   unsigned trait)
{
	for (const struct insn_info *info = end; info && info > replay->window.insns.all.items;
	     info--)
		if (info[-1].hazard.traits & trait)
			return info - 1;
	return last_insn_with(&replay->changes, trait);
}

/* Whether an interrupt has been delivered through the IDT that is in force. */
static bool idt_has_worked(const struct replay *replay, const struct insn_info *lidt)
{
	const struct trace *trace = replay->flow->trace;

	if (lidt && !lidt->is_recorded)
		return false;
	for (size_t i = lidt ? lidt->branch : 0; i < trace->branches.count; i++)
		if (trace->branches.items[i].type == BRANCH_INTERRUPT &&
		    (lidt || trace->branches.count - i < LBR_MAX_DEPTH))
			return true;
	return false;
}

bool has_given_up(const struct finding *finding)
{
	const struct replay *replay = &finding->replay;
	const struct folded_branch *fault = open_fault(replay);

	return fault && !address_space_is_firmware(replay->space, fault->from) &&
	       (!replay->loop.has_exit || entry_kind_of(replay, fault) == ENTRY_EXCEPTION);
}

static void conclude_hang(struct finding *finding, const struct insn_info *halt, const char *what)
{
	const struct replay *replay = &finding->replay;
	const struct insn_info *sti = newest_with(replay, halt, TRAIT_ENABLES_INTERRUPTS);
	const struct insn_info *lidt = newest_with(replay, halt, TRAIT_LOADS_IDT);
	enum interrupt_flag interrupts = halt ? halt->interrupts : replay->emu.interrupts;
	const struct crash *crash = replay->space->crash;
	/* The monitor would have caught a triple fault. */
	bool is_no_fault =
		board_names_another_reset(crash) || (crash->boot.flags & BOOT_IS_MONITORED);
	/* The last-exception registers can show a trap, whose handler then ran. */
	bool took_trap = finding->suspects.count &&
			 (finding->suspects.items[0].info.hazard.traits & TRAIT_TRAPS);

	finding->wait = interrupts == INTERRUPTS_ON
				? strings_format(&finding->strings, "%s with interrupts on", what)
				: what;
	finding->may_have_met_bad_idt = !is_no_fault && !took_trap &&
					interrupts != INTERRUPTS_OFF &&
					!idt_has_worked(replay, lidt);
	if (finding->may_have_met_bad_idt && interrupts == INTERRUPTS_ON) {
		if (sti)
			suspect(finding, *sti, 70, "enabled interrupts");
		if (lidt)
			suspect(finding, *lidt, 69, "loaded an IDT that has delivered nothing");
	}
	if (interrupts == INTERRUPTS_OFF && !is_no_fault)
		strings_format(&finding->alternatives,
			       "interrupts were off, but an NMI or a machine check with no valid "
			       "IDT would look the same");
	conclude(finding, VERDICT_HANG,
		 "%s, probably until the reset button or a watchdog ended it", finding->wait);
}

bool rule_hang(struct finding *finding)
{
	const struct replay *replay = &finding->replay;
	const struct insn_info *halt = first_insn_with(&replay->window.insns, TRAIT_HALTS);
	bool spins = loop_waits(replay);

	if (!spins && !reaches_halt(replay, halt))
		return false;
	/* A halt that follows the loop may never have been reached. */
	if (spins && halt && !(replay->loop.traits & TRAIT_HALTS))
		halt = NULL;
	uint64_t place = halt ? halt->address : replay->loop.head;
	const struct folded_branch *exception = open_fault(replay);

	finding->kind = VERDICT_HANG;
	finding->wait_place = place;
	note_earlier_exception(finding);
	conclude_hang(finding, halt,
		      strings_format(&finding->strings, "was %s %s%s%s",
				     halt ? "halted at" : "spinning in the loop at",
				     name_of(finding, place),
				     exception ? strings_format(&finding->strings, " after %s at ",
								entry_kind_text(entry_kind_of(
									replay, exception)))
					       : "",
				     exception ? name_of(finding, exception->from) : ""));
	suspect(finding, insn_info_at(replay->space, place, replay->window.bits), SCORE_STRONG,
		halt ? "is where it waited" : "starts the loop that it waited in");
	if (!address_space_place(replay->space, place).symbol)
		strings_format(&finding->unknowns,
			       "why it waited (it takes symbols to recognise a panic)");
	else if (!exception && !finding->flow.has_all_frames)
		strings_format(&finding->unknowns,
			       "why it waited (a panic may lie before the trace begins)");
	size_t before = finding->suspects.count;
	if (!spins || (replay->loop.has_exit && top_score_after_loop(replay) >= SCORE_NOTABLE))
		suspect_window(finding, &replay->window);
	if (finding->suspects.count > before)
		strings_format(&finding->alternatives, "another suspect in the window faulted");
	else if (spins && follows_pointer_after_loop(replay))
		strings_format(&finding->alternatives,
			       "the loop ended, and a memory access after it faulted");
	return true;
}
