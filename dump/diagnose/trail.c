#include "dump/diagnose/trail.h"

#include <stdlib.h>
#include <string.h>

#include "dump/diagnose/operands.h"
#include "dump/pt/calls.h"

#define LONGEST_THUNK 6
#define THUNK_SIZE 32

/* Whether the step goes on from the very place that the one before it led to, or nearly. */
static bool continues(const struct trace *trace, size_t index, uint64_t reach)
{
	const struct step *step = trace->steps.items + index;

	return index < trace->steps.count && !step->after_gap && step->type != BRANCH_INTERRUPT &&
	       step->from - step[-1].to <= reach;
}

/* A retpoline calls over a trap, overwrites or drops its own return address, and returns. */
static bool enters_retpoline(const struct trace *trace, size_t first)
{
	const struct step *hop = trace->steps.items + first + 1;

	return continues(trace, first + 1, 0) && hop->type == BRANCH_CALL &&
	       hop->to - hop->from <= THUNK_SIZE;
}

/* Which of the two it does there tells what it stands for. Unknown if it does neither. */
static enum branch_type retpoline_type(const struct atlas *atlas, const struct step *hop)
{
	struct insn insn;
	const ZydisDecodedOperand *target = &insn.operands[0];

	if (!atlas_decode(atlas, hop->to, hop->to_bits, &insn))
		return BRANCH_UNKNOWN;
	if (insn_is(&insn, ZYDIS_MNEMONIC_MOV) && target->type == ZYDIS_OPERAND_TYPE_MEMORY &&
	    register_number(target->mem.base) == STACK_POINTER && !target->mem.disp.value)
		return BRANCH_INDIRECT_JUMP;
	bool moves_stack = insn_is(&insn, ZYDIS_MNEMONIC_LEA) || insn_is(&insn, ZYDIS_MNEMONIC_ADD);
	return moves_stack && operand_register(target) == STACK_POINTER ? BRANCH_RETURN
									: BRANCH_UNKNOWN;
}

static size_t end_of_retpoline(const struct atlas *atlas, const struct trace *trace, size_t first)
{
	const struct step *steps = trace->steps.items;
	size_t last = first + 2;

	if (!enters_retpoline(trace, first))
		return first;
	if (last == trace->steps.count)
		return retpoline_type(atlas, &steps[first + 1]) ? first + 1 : first;
	if (!continues(trace, last, LONGEST_CALL) || steps[last].from == steps[last - 1].to)
		return first;
	if (steps[last].type == BRANCH_JUMP && continues(trace, last + 1, 0))
		last++;
	/* A short function that is really called returns to just after the call. */
	return steps[last].type == BRANCH_RETURN &&
			       (retpoline_type(atlas, &steps[first + 1]) ||
				steps[last].to - steps[first + 1].from > THUNK_SIZE)
		       ? last
		       : first;
}

/* The step that leaves the thunk which `first` enters, or `first` if it enters none. */
static size_t end_of_thunk(const struct atlas *atlas, const struct trace *trace, size_t first)
{
	const struct step *steps = trace->steps.items;
	size_t last = end_of_retpoline(atlas, trace, first);

	if (last != first || !continues(trace, first + 1, THUNK_SIZE))
		return last;
	const char *name = atlas_place(atlas, steps[first].to).symbol;
	if (!name) {
		/* Without a name, only a far-off `ret` or indirect jump with nothing before it. */
		bool is_bare = continues(trace, first + 1, 0) &&
			       steps[first].to - steps[first].from + KIB(4) > KIB(8) &&
			       (steps[first + 1].type == BRANCH_INDIRECT_JUMP ||
				(steps[first + 1].type == BRANCH_RETURN &&
				 steps[first].type != BRANCH_CALL));
		return is_bare && steps[first].to >= KERNEL_SPACE ? first + 1 : first;
	}
	for (; is_thunk_name(name) && last - first < LONGEST_THUNK &&
	       continues(trace, last + 1, THUNK_SIZE);
	     last++)
		name = atlas_place(atlas, steps[last + 1].to).symbol;
	return last;
}

static enum branch_type type_through_thunk(const struct atlas *atlas, const struct step *first,
					   const struct step *last)
{
	const char *name = atlas_place(atlas, first->to).symbol;

	if (first->type == BRANCH_CALL)
		return BRANCH_INDIRECT_CALL;
	if (is_thunk_name(name))
		return strstr(name, "indirect") ? BRANCH_INDIRECT_JUMP : BRANCH_RETURN;
	if (first[1].type != BRANCH_CALL)
		return last->type;
	return retpoline_type(atlas, first + 1) == BRANCH_RETURN ? BRANCH_RETURN
								 : BRANCH_INDIRECT_JUMP;
}

static struct move move_from(const struct atlas *atlas, const struct trace *trace, size_t first)
{
	const struct step *step = &trace->steps.items[first];
	bool is_direct = step->type == BRANCH_CALL || step->type == BRANCH_JUMP ||
			 step->type == BRANCH_CONDITIONAL;
	size_t last = is_direct && !trace->filter ? end_of_thunk(atlas, trace, first) : first;
	const struct step *end = &trace->steps.items[last];
	bool is_newest = is_direct && last + 1 == trace->steps.count;
	bool ends_in_thunk = is_newest && (atlas_is_thunk(atlas, end->to) ||
					   (last > first && end->type == BRANCH_CALL));

	return (struct move){
		.from = step->from,
		.to = end->to,
		.type = last == first || ends_in_thunk ? step->type
						       : type_through_thunk(atlas, step, end),
		.first_step = first,
		.last_step = last,
		.after_gap = step->after_gap,
		.ends_in_thunk = ends_in_thunk,
	};
}

static bool returns_to(const struct trail *trail, const struct move *call, uint64_t address)
{
	return is_call(call->type) &&
	       step_returns_to(&trail->trace->steps.items[call->first_step], address);
}

/* Drops the frames down to the newest one that the move leaves. False if it leaves none. */
static bool unwind(struct trail *trail, const struct move *move)
{
	size_t lowest = trail->frames.count - min_u64(trail->frames.count, FRAMES_SEARCHED);

	for (size_t frame = trail->frames.count; frame-- > lowest;) {
		const struct move *open = trail_frame(trail, frame);

		if (open->type == BRANCH_INTERRUPT
			    ? move->type == BRANCH_IRET ||
				      (move->type == BRANCH_OTHER && move->to == open->from)
			    : move->type != BRANCH_IRET && returns_to(trail, open, move->to)) {
			trail->frames.count = frame;
			return true;
		}
	}
	return false;
}

static void drop_frames(struct trail *trail, bool is_new_stack)
{
	trail->frames.count = 0;
	trail->has_all_frames = is_new_stack;
}

static void follow_return(struct trail *trail, const struct atlas *atlas, struct move *move)
{
	move->returned_home = unwind(trail, move);
	trail->has_all_frames &= move->returned_home || trail->frames.count;
	if (move->returned_home || !trail->frames.count)
		return;
	const struct move *open = trail_frame(trail, trail->frames.count - 1);
	const struct step *call = &trail->trace->steps.items[open->first_step];
	if (is_call(open->type) && call->length)
		move->expected = open->from + call->length;
	/* A return into some other caller means another stack, as after a task switch. */
	const char *name = atlas_place(atlas, move->to).symbol;
	bool starts_task = name && strncmp(name, "ret_from_fork", strlen("ret_from_fork")) == 0;
	if (starts_task || atlas_call_before(atlas, move->to, call->from_bits))
		drop_frames(trail, starts_task);
}

static bool in_one_function(const struct atlas *atlas, uint64_t a, uint64_t b)
{
	const char *symbol = atlas_place(atlas, a).symbol;

	return symbol && symbol == atlas_place(atlas, b).symbol;
}

/* The few branches that are lost may have returned from some frames. */
static void unwind_to_function(struct trail *trail, const struct atlas *atlas, uint64_t address)
{
	size_t lowest = trail->frames.count - min_u64(trail->frames.count, FRAMES_SEARCHED);

	for (size_t count = trail->frames.count; count > lowest; count--) {
		bool is_callee = in_one_function(atlas, trail_frame(trail, count - 1)->to, address);

		if (is_callee ||
		    in_one_function(atlas, trail_frame(trail, count - 1)->from, address)) {
			trail->frames.count = is_callee ? count : count - 1;
			return;
		}
	}
}

static void cross_gap(struct trail *trail, const struct atlas *atlas, const struct step *step)
{
	struct move comeback = { .to = step->from - step->since_gap, .type = BRANCH_OTHER };

	if (gap_ends_calls(step))
		drop_frames(trail, step->gap == GAP_OTHER_RING);
	else if (step->gap == GAP_TAIL)
		unwind_to_function(trail, atlas, step->from);
	else if (step->gap != GAP_SKIPPED)
		unwind(trail, &comeback);
}

static void follow(struct trail *trail, const struct atlas *atlas, size_t index)
{
	struct move *move = &trail->moves.items[index];
	const struct step *step = &trail->trace->steps.items[move->first_step];

	if (move->after_gap)
		cross_gap(trail, atlas, step);
	if (opens_frame(move->type, step, move->to))
		LIST_ADD(trail->frames, index);
	else if (move->type == BRANCH_RETURN)
		follow_return(trail, atlas, move);
	else if (move->type == BRANCH_IRET || move->type == BRANCH_OTHER ||
		 move->type == BRANCH_UNKNOWN)
		unwind(trail, move);
	else if (move->type == BRANCH_SYSCALL || move->type == BRANCH_SYSRET)
		drop_frames(trail, move->type == BRANCH_SYSCALL);
	move->depth = trail->frames.count;
}

void trail_build(struct trail *trail, const struct atlas *atlas, const struct trace *trace)
{
	*trail = (struct trail){ .trace = trace };
	for (size_t step = 0; step < trace->steps.count;) {
		step = LIST_ADD(trail->moves, move_from(atlas, trace, step))->last_step + 1;
		follow(trail, atlas, trail->moves.count - 1);
	}
}

void trail_free(struct trail *trail)
{
	free(trail->moves.items);
	free(trail->frames.items);
	*trail = (struct trail){ 0 };
}
