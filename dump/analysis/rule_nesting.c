/*
 * Frames that pile up until the stack ends: recursion, nested interrupts, and handlers that fault.
 */
#include "dump/analysis/entry_kind.h"
#include "dump/analysis/rules.h"
#include "dump/base/pair_map.h"

#define TOP_FRAMES 8
#define LEAST_ROUNDS 3
/* So many large frames fill a Linux stack of 16 KiB. */
#define DEEP_ROUNDS 16
/* A recursion that took less than this did not use up a stack by itself. */
#define SMALLEST_STACK KIB(2)
#define LONGEST_SHOWN_CYCLE 16
#define BRANCHES_IN_A_HANDLER 64

static size_t count_frames_from(const struct flow *flow, uint64_t address)
{
	size_t count = 0;

	for (size_t frame = 0; frame < flow->frames.count; frame++)
		count += flow_frame(flow, frame)->from == address &&
			 is_call(flow_frame(flow, frame)->type);
	return count;
}

/*
 * Of the calls in the newest frames, finds the one that is open most often, and its newest frame.
 */
static size_t find_recursive_frame(const struct flow *flow, size_t *rounds)
{
	size_t best = 0;

	*rounds = 0;
	for (size_t frame = flow->frames.count;
	     frame-- > 0 && flow->frames.count - frame <= TOP_FRAMES;) {
		size_t count = count_frames_from(flow, flow_frame(flow, frame)->from);

		if (count > *rounds + (*rounds > 0)) {
			*rounds = count;
			best = frame;
		}
	}
	return best;
}

/* The oldest frame whose call recurs. In a deep stack, a call can be open twice by chance. */
static size_t find_start(const struct flow *flow, size_t rounds)
{
	struct pair_map counts = { 0 };
	size_t start = flow->frames.count;

	for (size_t frame = flow->frames.count; frame-- > 0;) {
		const struct folded_branch *call = flow_frame(flow, frame);

		if (++*pair_map_at(&counts, call->from, call->to) > (rounds < DEEP_ROUNDS ? 1 : 2))
			start = frame;
	}
	pair_map_free(&counts);
	return start;
}

/* Whether the recursion has been deeper than it is now, which shows that the stack had room. */
static bool is_unwinding(const struct flow *flow, size_t start, size_t newest)
{
	size_t deepest = 0;

	for (const struct folded_branch *folded = flow_frame(flow, start);
	     folded <= flow_last(flow); folded++)
		if (folded->from == flow_frame(flow, newest)->from)
			deepest = max_u64(deepest, folded->depth);
	return deepest > flow->frames.count + TOP_FRAMES / 2;
}

static size_t frames_in_a_round(const struct flow *flow, size_t newest)
{
	size_t previous = newest - 1;

	while (flow_frame(flow, previous)->from != flow_frame(flow, newest)->from)
		previous--;
	return newest - previous;
}

/*
 * The distance between return addresses in the replay, or 0 if it lost track of the stack pointer.
 */
static uint64_t size_of_round(const struct replay *replay, size_t newest)
{
	const struct shadow_memory *shadow = &replay->emu.shadow;
	size_t above = replay->flow->frames.count - 1 - newest;
	size_t length = frames_in_a_round(replay->flow, newest);

	if (shadow->return_count <= above + length)
		return 0;
	const struct return_slot *slot = &shadow->returns[shadow->return_count - 1 - above];
	uint64_t size = (slot - length)->position - slot->position;
	return size < MIB(16) ? size : 0;
}

static bool is_deep(const struct recursion *recursion)
{
	return recursion->round_size ? recursion->round_size * recursion->count >= SMALLEST_STACK
				     : recursion->count >= DEEP_ROUNDS;
}

/* Recursion is everyday code. It is blamed where it is deep, or where only the stack can fault. */
static bool explains_the_end(const struct replay *replay, const struct recursion *recursion)
{
	const struct insn_list *insns = &replay->window.insns;
	bool is_handled = open_exception(replay->flow);

	if (top_score_before(replay, NULL) >= SCORE_STRONG ||
	    (replay->loop.repetition.count > DEEP_ROUNDS && !replay->loop.counts && !is_handled))
		return false;
	if (insns->all.count && !first_insn_with(insns, TRAIT_LOADS | TRAIT_STORES | TRAIT_HALTS))
		return true;
	/* If no earlier round ran this code, the recursion has reached its base case. */
	if (insns->all.count && !is_handled && !ran_before(replay, insns->all.items))
		return false;
	return !recursion->is_whole || is_deep(recursion);
}

static void describe_cycle(struct finding *finding, size_t newest)
{
	const struct flow *flow = &finding->flow;
	size_t length = frames_in_a_round(flow, newest);

	for (size_t i = 0; i < min_u64(length, LONGEST_SHOWN_CYCLE); i++) {
		const struct folded_branch *call = flow_frame(flow, newest - length + i);

		LIST_ADD(finding->recursion.calls, call->from);
		suspect_branch(finding, call, 100, "recurses");
	}
}

bool rule_stack_overflow(struct finding *finding)
{
	const struct replay *replay = &finding->replay;
	const struct flow *flow = &finding->flow;
	size_t rounds, newest = find_recursive_frame(flow, &rounds);

	if (rounds < LEAST_ROUNDS)
		return false;
	size_t start = min_u64(find_start(flow, rounds), newest);
	if (is_unwinding(flow, start, newest))
		return false;
	struct recursion recursion = { .count = rounds,
				       .is_whole = start > 0,
				       .round_size = size_of_round(replay, newest) };
	if (!explains_the_end(replay, &recursion))
		return false;
	finding->recursion = recursion;
	finding->is_guess = !is_deep(&recursion) && rounds < DEEP_ROUNDS;
	describe_cycle(finding, newest);
	if (recursion.is_whole)
		LIST_ADD(finding->labelled_places,
			 { "began", "The recursion began with the call at",
			   flow_frame(flow, start - 1)->from });
	else
		strings_format(
			&finding->unknowns,
			"what began the recursion, and its full depth (the trace is too short)");
	if (!recursion.is_whole && first_insn_with(&replay->window.insns, TRAIT_FOLLOWS_POINTER))
		strings_format(&finding->alternatives, "the recursion met a bad pointer first");
	return conclude(
		finding, VERDICT_STACK_OVERFLOW,
		"%s ran out of stack after %s%zu rounds%s in a recursion through %s",
		recursion.is_whole && !finding->is_guess ? "most likely" : "probably",
		recursion.is_whole && !flow->trace->pt.has_tail_gap &&
				!flow->trace->pt.lacks_calls && !has_lost_its_tail(flow->trace)
			? ""
			: "at least ",
		rounds,
		recursion.round_size
			? strings_format(&finding->strings, " of %lu bytes", recursion.round_size)
			: "",
		name_of(finding, flow_frame(flow, newest)->to));
}

/* A cascade can have thousands of entries at few places, so `known` keeps each kind, plus one. */
static bool is_interrupt(struct pair_map *known, const struct replay *replay,
			 const struct folded_branch *folded)
{
	if (folded->type != BRANCH_INTERRUPT)
		return false;
	size_t *kind = pair_map_at(known, folded->from, folded->to);

	if (!*kind)
		*kind = 1 + entry_kind_of(replay, folded);
	return *kind == 1 + ENTRY_INTERRUPT;
}

/* The open interrupts that entered the same handler as the newest one did. */
struct nest {
	const struct folded_branch *first, *last;
	size_t count;
};

static struct nest find_nest(const struct replay *replay)
{
	struct pair_map known = { 0 };
	struct nest nest = { 0 };

	for (size_t frame = replay->flow->frames.count; frame-- > 0;) {
		const struct folded_branch *folded = flow_frame(replay->flow, frame);

		if ((nest.last && folded->to != nest.last->to) ||
		    !is_interrupt(&known, replay, folded))
			continue;
		nest.last = nest.last ? nest.last : folded;
		nest.first = folded;
		nest.count++;
	}
	pair_map_free(&known);
	return nest;
}

bool rule_nested_interrupts(struct finding *finding)
{
	const struct replay *replay = &finding->replay;
	struct nest nest = find_nest(replay);

	if (nest.count < 2)
		return false;
	bool is_whole = nest.first - finding->flow.branches.items >
			(nest.last - nest.first) / (ptrdiff_t)(nest.count - 1);
	bool is_deep = nest.count >= DEEP_ROUNDS;

	/* Linux runs softirqs with interrupts on, so two ticks at different places are routine. */
	if (nest.count < LEAST_ROUNDS && (is_whole || nest.first->from != nest.last->from))
		return false;
	if (!is_deep && is_whole &&
	    (top_score_before(replay, NULL) >= SCORE_STRONG ||
	     untried_pointer(replay, NULL, NULL) || open_fault(replay) || loop_waits(replay)))
		return false;
	const struct insn_info *sti = last_insn_with(&replay->changes, TRAIT_ENABLES_INTERRUPTS);

	finding->is_guess = !is_deep && is_whole;
	if (sti && sti->branch > nest.first->last_branch)
		suspect(finding, *sti, 100,
			"lets the next interrupt in before the handler returns");
	LIST_ADD(finding->labelled_places,
		 { "interrupted", "The last interrupt struck at", nest.last->from });
	return conclude(finding, VERDICT_STACK_OVERFLOW,
			"%s ran out of stack after %s%zu nested interrupts, which entered %s",
			is_deep ? "most likely" : "probably", is_whole ? "" : "at least ",
			nest.count, name_of(finding, nest.last->to));
}

/* The last faults of the trace, each of which struck while the one before was being handled. */
struct cascade {
	const struct folded_branch *first, *last;
	size_t count;
	bool repeats;
};

static bool is_open(const struct flow *flow, size_t *frame, const struct folded_branch *folded)
{
	while (*frame > 0 && flow_frame(flow, *frame - 1) > folded)
		(*frame)--;
	return *frame > 0 && flow_frame(flow, *frame - 1) == folded;
}

/* A handler that returns to the instruction without fixing anything makes it fault again. */
static bool is_retried(const struct replay *replay, const struct folded_branch *folded,
		       const struct folded_branch *next)
{
	return next && next->from == folded->from && next[-1].type == BRANCH_IRET &&
	       next[-1].to == next->from &&
	       insn_info_at(replay->space, folded->from, 64).branch_type == BRANCH_UNKNOWN;
}

static struct cascade find_cascade(const struct replay *replay)
{
	const struct flow *flow = replay->flow;
	const struct folded_branch *newer = flow_last(flow);
	struct cascade cascade = { 0 };
	struct pair_map known = { 0 };
	size_t frame = flow->frames.count;
	/* A long handler counts too, if it takes the same path each time. */
	ptrdiff_t reach =
		(ptrdiff_t)max_u64(BRANCHES_IN_A_HANDLER, 2 * replay->loop.repetition.period);

	for (size_t i = flow->branches.count;
	     i-- > 0 && newer - &flow->branches.items[i] <= reach;) {
		const struct folded_branch *folded = &flow->branches.items[i];

		if (folded->type != BRANCH_INTERRUPT)
			continue;
		if (is_interrupt(&known, replay, folded))
			break;
		bool is_returning_now = !cascade.count && flow_last(flow)->type == BRANCH_IRET &&
					flow_last(flow)->to == folded->from;
		if (!is_open(flow, &frame, folded) && !is_retried(replay, folded, cascade.first) &&
		    !is_returning_now)
			break;
		cascade.repeats |= cascade.first && cascade.first->from == folded->from;
		cascade.last = cascade.last ? cascade.last : folded;
		cascade.first = newer = folded;
		cascade.count++;
	}
	pair_map_free(&known);
	return cascade;
}

bool rule_exception_loop(struct finding *finding)
{
	const struct replay *replay = &finding->replay;
	struct cascade cascade = find_cascade(replay);

	if (!cascade.repeats && cascade.count < LEAST_ROUNDS)
		return false;
	bool has_first = cascade.first->from != cascade.last->from ||
			 cascade.first - finding->flow.branches.items >
				 (cascade.last - cascade.first) / (ptrdiff_t)(cascade.count - 1);
	if (has_first) {
		suspect_branch(finding, cascade.first, 100, "raised the first exception");
		LIST_ADD(finding->cited_places,
			 { .key = "first_fault", .address = cascade.first->from });
	} else {
		strings_format(&finding->unknowns,
			       "the first fault (the trace does not reach back to it)");
	}
	suspect_branch(finding, cascade.last, 99,
		       cascade.repeats ? "faults again each time" : "raised the last exception");
	LIST_ADD(finding->cited_places, { .key = "last_fault", .address = cascade.last->from });
	suspect_window(finding, &replay->window);
	return conclude(finding, VERDICT_EXCEPTION_LOOP,
			"took %s%zu exceptions in a row, %s%s%sthe last at %s",
			has_first ? "" : "at least ", cascade.count,
			has_first ? "the first at " : "",
			has_first ? name_of(finding, cascade.first->from) : "",
			has_first ? " and " : "", name_of(finding, cascade.last->from));
}
