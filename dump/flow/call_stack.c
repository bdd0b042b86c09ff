#include "dump/flow/call_stack.h"

#include <stdlib.h>
#include <string.h>

#include "dump/flow/basic_block.h"

/* How far down the stack a return's caller is looked for. */
#define FRAMES_SEARCHED 64
/* A stack of 1 MiB holds no more. */
#define FRAME_LIMIT KIB(128)
#define LONGEST_IRET 2
#define TASK_START "ret_from_fork"

/* What the code says of a branch whose type alone does not tell what it does to the stack. */
enum landing {
	LANDING_UNEXAMINED,
	LANDING_PLAIN,      /* nothing tells what it is */
	LANDING_PUSHED,     /* the code pushed the target and returned to it, which is a jump */
	LANDING_AFTER_CALL, /* it goes to just after a call, and so resumes some caller */
	LANDING_TASK_START,
	LANDING_PAST_TRAP, /* it is a call that only skips a speculation trap */
};

static const struct address_space *space_of(const struct call_stack *stack)
{
	return stack->targets.space;
}

static size_t lowest_searched(const struct call_stack *stack)
{
	return stack->frames.count - min_u64(stack->frames.count, FRAMES_SEARCHED);
}

static void drop_frames(struct call_stack *stack, bool is_new_stack)
{
	stack->frames.count = 0;
	stack->has_all_frames = is_new_stack;
}

/* Any interrupt will do for an iret, since a handler may change where it returns to. */
static bool returns_from(const struct trace_branch *call, enum branch_type type, uint64_t to)
{
	if (call->type == BRANCH_INTERRUPT)
		return type == BRANCH_IRET || (type == BRANCH_OTHER && to == call->from);
	return type != BRANCH_IRET &&
	       (call->length ? to == call->from + call->length : could_return_to(call->from, to));
}

/* Drops the frames down to the newest that such a branch returns from. False if there is none. */
static bool unwind(struct call_stack *stack, enum branch_type type, uint64_t to)
{
	for (size_t frame = stack->frames.count, lowest = lowest_searched(stack); frame-- > lowest;)
		if (returns_from(&stack->frames.items[frame].call, type, to)) {
			stack->frames.count = frame;
			return true;
		}
	return false;
}

static bool in_one_function(const struct address_space *space, uint64_t a, uint64_t b)
{
	const char *symbol = address_space_place(space, a).symbol;

	return symbol && symbol == address_space_place(space, b).symbol;
}

/* The few branches that were lost may have returned from some frames. */
static void unwind_to_function(struct call_stack *stack, uint64_t address)
{
	for (size_t count = stack->frames.count; count > lowest_searched(stack); count--) {
		const struct trace_branch *call = &stack->frames.items[count - 1].call;
		bool is_callee = in_one_function(space_of(stack), call->to, address);

		if (is_callee || in_one_function(space_of(stack), call->from, address)) {
			stack->frames.count = is_callee ? count : count - 1;
			return;
		}
	}
}

static void cross_gap(struct call_stack *stack, const struct trace_branch *branch)
{
	if (gap_ends_calls(branch))
		drop_frames(stack, branch->gap == GAP_OTHER_RING);
	else if (branch->gap == GAP_TAIL)
		unwind_to_function(stack, branch->from);
	else if (branch->gap != GAP_SKIPPED)
		unwind(stack, BRANCH_OTHER, branch->from - branch->since_gap);
}

static bool follows_push(const struct address_space *space, uint64_t address, unsigned bits)
{
	struct basic_block block = { 0 };

	basic_block_leading_to(&block, space, address, bits);
	bool is_push = block.count && insn_is(&block.insns[block.count - 1], ZYDIS_MNEMONIC_PUSH);

	basic_block_free(&block);
	return is_push;
}

static enum landing examine_return(const struct address_space *space,
				   const struct folded_branch *folded, unsigned bits)
{
	const char *name = address_space_place(space, folded->to).symbol;

	if (name && strncmp(name, TASK_START, strlen(TASK_START)) == 0)
		return LANDING_TASK_START;
	if (follows_push(space, folded->from, bits))
		return LANDING_PUSHED;
	return address_space_call_before(space, folded->to, bits) ? LANDING_AFTER_CALL
								  : LANDING_PLAIN;
}

/* A case of a switch can follow a call too, so a longjmp must go to another function. */
static enum landing examine_jump(const struct address_space *space,
				 const struct folded_branch *folded, unsigned bits)
{
	struct place from = address_space_place(space, folded->from),
		     to = address_space_place(space, folded->to);

	if (!from.symbol || !to.symbol || !to.offset || folded->starts_in_thunk)
		return LANDING_PLAIN;
	/* GCC splits a function into NAME and NAME.cold. */
	size_t length = strcspn(to.symbol, ".");
	bool is_local =
		length == strcspn(from.symbol, ".") && strncmp(from.symbol, to.symbol, length) == 0;

	return !is_local && address_space_call_before(space, folded->to, bits) ? LANDING_AFTER_CALL
									       : LANDING_PLAIN;
}

static enum landing landing_of(struct call_stack *stack, const struct folded_branch *folded,
			       unsigned bits)
{
	size_t *landing = pair_map_at(&stack->landings, folded->from, folded->to);

	if (*landing == LANDING_UNEXAMINED)
		*landing = folded->type == BRANCH_RETURN
				   ? examine_return(space_of(stack), folded, bits)
				   : examine_jump(space_of(stack), folded, bits);
	return (enum landing)(*landing);
}

static enum stack_effect switch_stack(struct call_stack *stack, bool is_new_stack)
{
	drop_frames(stack, is_new_stack);
	return STACK_SWITCHED;
}

static enum stack_effect follow_return(struct call_stack *stack, struct folded_branch *folded,
				       unsigned bits)
{
	folded->returned_to_caller = unwind(stack, BRANCH_RETURN, folded->to);
	/* Every Linux task sleeps in the same call, so a switch returns to the expected place. */
	if (folded->returned_to_caller)
		return stack->frames.items[stack->frames.count].switches_task
			       ? switch_stack(stack, false)
			       : STACK_POPPED;
	const struct trace_branch *call =
		stack->frames.count ? &stack->frames.items[stack->frames.count - 1].call : NULL;
	/* With no frame at stake, most returns are not worth examining. */
	enum landing landing = call || target_at(&stack->targets, folded->to)->starts_symbol
				       ? landing_of(stack, folded, bits)
				       : LANDING_PLAIN;

	if (call && is_call(call->type) && call->length)
		folded->expected_return = call->from + call->length;
	if (landing == LANDING_TASK_START || (call && landing == LANDING_AFTER_CALL))
		return switch_stack(stack, landing == LANDING_TASK_START);
	if (call || landing == LANDING_PUSHED)
		return STACK_UNCHANGED;
	stack->has_all_frames = false;
	return STACK_LEFT;
}

static enum stack_effect follow_indirect_jump(struct call_stack *stack,
					      const struct folded_branch *folded, unsigned bits)
{
	if (!stack->frames.count || landing_of(stack, folded, bits) != LANDING_AFTER_CALL)
		return STACK_UNCHANGED;
	return unwind(stack, BRANCH_RETURN, folded->to) ? STACK_POPPED : switch_stack(stack, false);
}

static enum stack_effect follow_iret(struct call_stack *stack, const struct folded_branch *folded)
{
	/* An iret to the next instruction only serializes, as in Linux's sync_core(). */
	if (in_range(folded->to, folded->from + 1, LONGEST_IRET))
		return STACK_UNCHANGED;
	if (unwind(stack, BRANCH_IRET, folded->to))
		return STACK_POPPED;
	return stack->frames.count ? STACK_UNCHANGED : STACK_LEFT;
}

/*
 * An abort undoes the calls and returns of its transaction, and it is not known which those were.
 */
static enum stack_effect follow_abort(struct call_stack *stack, const struct folded_branch *folded)
{
	const char *function = address_space_place(space_of(stack), folded->from).symbol;

	return function && function == address_space_place(space_of(stack), folded->to).symbol
		       ? STACK_UNCHANGED
		       : switch_stack(stack, false);
}

static enum landing examine_local_call(struct call_stack *stack, const struct trace_branch *call)
{
	struct insn next;

	if (target_at(&stack->targets, call->to)->starts_symbol ||
	    !address_space_decode(space_of(stack), call->from + call->length, call->from_bits,
				  &next))
		return LANDING_PLAIN;
	return insn_is(&next, ZYDIS_MNEMONIC_INT3) || insn_is(&next, ZYDIS_MNEMONIC_PAUSE)
		       ? LANDING_PAST_TRAP
		       : LANDING_PLAIN;
}

/*
 * A call to the next instruction only fetches the instruction pointer, and a call over a trap only
 * fills the return predictor. Neither ever returns.
 */
static bool enters_function(struct call_stack *stack, const struct trace_branch *call)
{
	uint64_t next = call->from + call->length;

	if (!call->length || !is_local_target(next, call->to))
		return true;
	size_t *landing = pair_map_at(&stack->landings, call->from, call->to);

	if (*landing == LANDING_UNEXAMINED)
		*landing = examine_local_call(stack, call);
	return call->to != next && *landing != LANDING_PAST_TRAP;
}

/* Keeps the oldest frames, which say how it began, and the newest, which say where it is. */
static void thin_out(struct call_stack *stack)
{
	size_t quarter = stack->frames.count / 4;

	memmove(stack->frames.items + quarter, stack->frames.items + stack->frames.count - quarter,
		quarter * sizeof(*stack->frames.items));
	stack->frames.count = 2 * quarter;
	stack->is_thinned = true;
}

static enum stack_effect push_frame(struct call_stack *stack, const struct folded_branch *folded,
				    const struct trace_branch *first)
{
	if (stack->frames.count == stack->frame_limit)
		thin_out(stack);
	bool switches_task =
		first->type == BRANCH_CALL && target_at(&stack->targets, folded->to)->switches_task;
	struct frame *frame =
		LIST_ADD(stack->frames, { *first, stack->folded_count, switches_task });

	frame->call.to = folded->to;
	frame->call.type = folded->type;
	frame->call.doubts = folded->doubts;
	return STACK_PUSHED;
}

static enum stack_effect follow(struct call_stack *stack, struct folded_branch *folded,
				const struct trace_branch *first)
{
	switch (folded->type) {
	case BRANCH_CALL:
	case BRANCH_INDIRECT_CALL:
		return !folded->starts_in_thunk && enters_function(stack, first)
			       ? push_frame(stack, folded, first)
			       : STACK_UNCHANGED;
	case BRANCH_INTERRUPT:
		return push_frame(stack, folded, first);
	case BRANCH_RETURN:
		return follow_return(stack, folded, first->from_bits);
	case BRANCH_INDIRECT_JUMP:
		return follow_indirect_jump(stack, folded, first->from_bits);
	case BRANCH_IRET:
		return follow_iret(stack, folded);
	case BRANCH_OTHER:
	case BRANCH_UNKNOWN:
		return unwind(stack, folded->type, folded->to) ? STACK_POPPED : STACK_UNCHANGED;
	case BRANCH_TSX_ABORT:
		return follow_abort(stack, folded);
	case BRANCH_SYSCALL:
	case BRANCH_SYSRET:
		return switch_stack(stack, folded->type == BRANCH_SYSCALL);
	default:
		return STACK_UNCHANGED;
	}
}

static void take_folded(void *context, struct folded_branch *folded,
			const struct trace_branch *first)
{
	struct call_stack *stack = context;

	if (first->after_gap) {
		cross_gap(stack, first);
		folded->after_lost_frames = gap_ends_calls(first);
	}
	folded->effect = follow(stack, folded, first);
	folded->depth = stack->frames.count;
	stack->folded_count++;
	if (stack->take)
		stack->take(stack->context, folded, first);
}

void call_stack_init(struct call_stack *stack, const struct address_space *space,
		     const struct trace *trace, folded_branch_taker *take, void *context)
{
	*stack = (struct call_stack){ .frame_limit = FRAME_LIMIT,
				      .targets.space = space,
				      .folder = { .targets = &stack->targets,
						  .is_filtered = trace->filter,
						  .take = take_folded,
						  .context = stack },
				      .take = take,
				      .context = context };
}

void call_stack_free(struct call_stack *stack)
{
	free(stack->frames.items);
	targets_free(&stack->targets);
	pair_map_free(&stack->landings);
}
