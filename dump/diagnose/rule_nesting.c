/* Frames that pile up until the stack ends: recursion, and handlers that fault. */
#include "dump/base/pair_map.h"
#include "dump/diagnose/rules.h"

#define TOP_FRAMES 8
#define LEAST_ROUNDS 3
/* A Linux stack of 16 KiB holds this many large frames. */
#define TELLING_ROUNDS 16
/* A recursion that took less than this did not use up a stack by itself. */
#define SMALLEST_STACK KIB(2)
#define LONGEST_SHOWN_CYCLE 16
#define MOVES_IN_A_HANDLER 64

static size_t count_frames_from(const struct trail *trail, uint64_t site)
{
	size_t count = 0;

	for (size_t frame = 0; frame < trail->frames.count; frame++)
		count += trail_frame(trail, frame)->from == site &&
			 is_call(trail_frame(trail, frame)->type);
	return count;
}

/* The newest frame of the call that is open most often, among the top ones. */
static size_t find_recursive_frame(const struct trail *trail, size_t *rounds)
{
	size_t best = 0;

	*rounds = 0;
	for (size_t frame = trail->frames.count;
	     frame-- > 0 && trail->frames.count - frame <= TOP_FRAMES;) {
		size_t count = count_frames_from(trail, trail_frame(trail, frame)->from);

		if (count > *rounds + (*rounds > 0)) {
			*rounds = count;
			best = frame;
		}
	}
	return best;
}

/* The oldest frame whose call recurs. In a deep stack, a call can be open twice by chance. */
static size_t find_start(const struct trail *trail, size_t rounds)
{
	struct pair_map counts = { 0 };
	size_t start = trail->frames.count;

	for (size_t frame = trail->frames.count; frame-- > 0;) {
		const struct move *call = trail_frame(trail, frame);

		if (++*pair_map_at(&counts, call->from, call->to) >
		    (rounds < TELLING_ROUNDS ? 1 : 2))
			start = frame;
	}
	pair_map_free(&counts);
	return start;
}

/* Whether that call has been made from deeper down since the recursion began. */
static bool is_unwinding(const struct trail *trail, size_t start, size_t newest)
{
	size_t deepest = 0;

	for (const struct move *move = trail_frame(trail, start); move <= trail_last(trail); move++)
		if (move->from == trail_frame(trail, newest)->from)
			deepest = max_u64(deepest, move->depth);
	return deepest > trail->frames.count + TOP_FRAMES / 2;
}

static size_t frames_in_a_round(const struct trail *trail, size_t newest)
{
	size_t previous = newest - 1;

	while (trail_frame(trail, previous)->from != trail_frame(trail, newest)->from)
		previous--;
	return newest - previous;
}

/* From where the replay put the return addresses. 0 if it lost track of the stack pointer. */
static uint64_t size_of_round(const struct scene *scene, size_t newest)
{
	const struct cells *cells = &scene->machine.cells;
	size_t above = scene->trail->frames.count - 1 - newest;
	size_t length = frames_in_a_round(scene->trail, newest);

	if (cells->return_count <= above + length)
		return 0;
	const struct return_slot *slot = &cells->returns[cells->return_count - 1 - above];
	uint64_t size = (slot - length)->position - slot->position;
	return size < MIB(16) ? size : 0;
}

static bool is_deep(const struct recursion *recursion)
{
	return recursion->round_size ? recursion->round_size * recursion->count >= SMALLEST_STACK
				     : recursion->count >= TELLING_ROUNDS;
}

/* Recursion is everyday code. It is blamed where it is deep, or where only the stack can fault. */
static bool explains_the_end(const struct scene *scene, const struct recursion *recursion)
{
	const struct lines *lines = &scene->window.lines;
	bool is_handled = open_exception(scene->trail);

	if (top_score_before(scene, NULL) >= SCORE_STRONG ||
	    (scene->loop.fold.count > TELLING_ROUNDS && !scene->loop.counts && !is_handled))
		return false;
	if (lines->all.count && !first_line_with(lines, TRAIT_LOADS | TRAIT_STORES | TRAIT_HALTS))
		return true;
	/* Code that no round has run before is where the recursion was meant to end. */
	if (lines->all.count && !is_handled && !ran_before(scene, lines->all.items))
		return false;
	return !recursion->is_whole || is_deep(recursion);
}

static void describe_cycle(struct finding *finding, size_t newest)
{
	const struct trail *trail = &finding->trail;
	size_t length = frames_in_a_round(trail, newest);

	for (size_t i = 0; i < min_u64(length, LONGEST_SHOWN_CYCLE); i++) {
		const struct move *call = trail_frame(trail, newest - length + i);

		LIST_ADD(finding->recursion.sites, call->from);
		suspect_move(finding, call, 100, "recurses");
	}
}

bool rule_stack_overflow(struct finding *finding)
{
	const struct scene *scene = &finding->scene;
	const struct trail *trail = &finding->trail;
	size_t rounds, newest = find_recursive_frame(trail, &rounds);

	if (rounds < LEAST_ROUNDS)
		return false;
	size_t start = min_u64(find_start(trail, rounds), newest);
	if (is_unwinding(trail, start, newest))
		return false;
	struct recursion recursion = { .count = rounds,
				       .is_whole = start > 0,
				       .round_size = size_of_round(scene, newest) };
	if (!explains_the_end(scene, &recursion))
		return false;
	finding->recursion = recursion;
	finding->is_guess = !is_deep(&recursion) && rounds < TELLING_ROUNDS;
	describe_cycle(finding, newest);
	if (recursion.is_whole)
		LIST_ADD(finding->landmarks, { "began", "The recursion began with the call at",
					       trail_frame(trail, start - 1)->from });
	else
		strings_format(
			&finding->unknowns,
			"what began the recursion, and its full depth (the trace is too short)");
	if (!recursion.is_whole && first_line_with(&scene->window.lines, TRAIT_FOLLOWS_POINTER))
		strings_format(&finding->alternatives, "the recursion met a bad pointer first");
	return conclude(
		finding, VERDICT_STACK_OVERFLOW,
		"%s ran out of stack after %s%zu rounds%s in a recursion through %s",
		recursion.is_whole && !finding->is_guess ? "most likely" : "probably",
		recursion.is_whole && !trail->trace->pt.has_tail_gap &&
				!trail->trace->pt.lacks_calls && !has_lost_its_tail(trail->trace)
			? ""
			: "at least ",
		rounds,
		recursion.round_size
			? strings_format(&finding->strings, " of %lu bytes", recursion.round_size)
			: "",
		name_of(finding, trail_frame(trail, newest)->to));
}

/* The faults at the end of the trace, each of which struck while the one before was in hand. */
struct cascade {
	const struct move *first, *last;
	size_t count;
	bool repeats;
};

static bool is_open(const struct trail *trail, size_t *frame, const struct move *move)
{
	while (*frame > 0 && trail_frame(trail, *frame - 1) > move)
		(*frame)--;
	return *frame > 0 && trail_frame(trail, *frame - 1) == move;
}

/* A handler that returns to the instruction without mending anything makes it fault again. */
static bool is_retried(const struct scene *scene, const struct move *move, const struct move *next)
{
	return next && next->from == move->from && next[-1].type == BRANCH_IRET &&
	       next[-1].to == next->from &&
	       line_at(scene->atlas, move->from, 64).flow == BRANCH_UNKNOWN;
}

static struct cascade find_cascade(const struct scene *scene)
{
	const struct trail *trail = scene->trail;
	const struct move *newer = trail_last(trail);
	struct cascade cascade = { 0 };
	size_t frame = trail->frames.count;
	/* A handler may be long, if it takes the same way each time. */
	ptrdiff_t reach = (ptrdiff_t)max_u64(MOVES_IN_A_HANDLER, 2 * scene->loop.fold.period);

	for (size_t i = trail->moves.count; i-- > 0 && newer - &trail->moves.items[i] <= reach;) {
		const struct move *move = &trail->moves.items[i];

		if (move->type != BRANCH_INTERRUPT)
			continue;
		bool is_returning_now = !cascade.count && trail_last(trail)->type == BRANCH_IRET &&
					trail_last(trail)->to == move->from;
		if (!is_open(trail, &frame, move) && !is_retried(scene, move, cascade.first) &&
		    !is_returning_now)
			break;
		cascade.repeats |= cascade.first && cascade.first->from == move->from;
		cascade.last = cascade.last ? cascade.last : move;
		cascade.first = newer = move;
		cascade.count++;
	}
	return cascade;
}

bool rule_exception_loop(struct finding *finding)
{
	const struct scene *scene = &finding->scene;
	struct cascade cascade = find_cascade(scene);

	if (!cascade.repeats && cascade.count < LEAST_ROUNDS)
		return false;
	bool has_first = cascade.first->from != cascade.last->from ||
			 cascade.first - finding->trail.moves.items >
				 (cascade.last - cascade.first) / (ptrdiff_t)(cascade.count - 1);
	if (has_first) {
		suspect_move(finding, cascade.first, 100, "raised the first exception");
		LIST_ADD(finding->cited, { .key = "first_fault", .address = cascade.first->from });
	} else {
		strings_format(&finding->unknowns,
			       "the first fault (the trace does not reach back to it)");
	}
	suspect_move(finding, cascade.last, 99,
		     cascade.repeats ? "faults again each time" : "raised the last exception");
	LIST_ADD(finding->cited, { .key = "last_fault", .address = cascade.last->from });
	suspect_window(finding, &scene->window);
	return conclude(finding, VERDICT_EXCEPTION_LOOP,
			"took %s%zu exceptions in a row, %s%s%sthe last at %s",
			has_first ? "" : "at least ", cascade.count,
			has_first ? "the first at " : "",
			has_first ? name_of(finding, cascade.first->from) : "",
			has_first ? " and " : "", name_of(finding, cascade.last->from));
}
