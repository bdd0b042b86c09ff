#include "dump/flow/pt/walk.h"

#include "dump/flow/pt/callers.h"
#include "dump/flow/pt/next_block.h"

/* More than this without a packet is a loop that never ends. */
#define MOST_IDLE_BLOCKS 4096
/* Selectors of protected mode are small, and the segments of real mode seldom are. */
#define LOWEST_REAL_MODE_SEGMENT 0x100

/* NULL at the end. */
static const struct trace_event *next_event(const struct walker *walker)
{
	const struct events *events = &walker->events;

	return walker->at.event < events->all.count ? &events->all.items[walker->at.event] : NULL;
}

static void take_event(struct walker *walker)
{
	if (walker->events.all.items[walker->at.event++].kind == EVENT_SYNC)
		walker->at.branches_before_sync = walker->at.branch_count;
	walker->at.idle_blocks = 0;
}

static void record_branch(struct walker *walker, struct trace_branch branch)
{
	struct position *at = &walker->at;

	branch.recorded_type = branch.type;
	branch.from_bits = at->bits;
	branch.to_bits = branch.to_bits ? branch.to_bits : at->bits;
	branch.after_gap = at->gap != GAP_NONE;
	branch.gap = (uint8_t)at->gap;
	/* The gap before a batch's first branch is known only when the batches are put together. */
	if (branch.after_gap || !at->branch_count)
		branch.since_gap = (uint16_t)min_u64(branch.from - at->resumed_at, UINT16_MAX);
	at->gap = GAP_NONE;
	at->address = branch.to;
	at->bits = branch.to_bits;
	if (walker->is_trial) {
		walker->trial_branch = (struct branch_ends){ branch.from, branch.to };
		return;
	}
	walker->batch->branches.count = at->branch_count++;
	LIST_ADD(walker->batch->branches, branch);
}

static void add_branch(struct walker *walker, const struct block *block, uint64_t to, uint8_t bits)
{
	uint64_t next = block->last + block->length;

	if (is_call(block->branch_type) && to != next)
		push_caller(walker, next,
			    block->branch_type == BRANCH_CALL && is_local_target(next, to));
	record_branch(walker, (struct trace_branch){ .from = block->last,
						     .to = to,
						     .type = block->branch_type,
						     .to_bits = bits,
						     .length = block->length });
}

/* Of several gaps in a row, the most harmful kind is the one reported. */
static void stop_running(struct walker *walker, enum gap why)
{
	walk_log_gap(walker, why);
	walker->at.is_running = false;
	walker->at.result_count = 0;
	walker->at.gap = walker->at.gap > why ? walker->at.gap : why;
}

void walk_lose_track(struct walker *walker, enum gap why)
{
	stop_running(walker, why);
	if (why != GAP_NO_CODE)
		walker->at.caller = 0;
}

static void resume_at(struct walker *walker, uint64_t address)
{
	struct position *at = &walker->at;

	at->address = at->resumed_at = address + at->segment_base;
	at->is_running = true;
	if (!unwind_to(walker, at->address))
		at->caller = 0;
}

/* Handles an event while the address is unknown. An interrupt is left for take_positioned(). */
static enum progress seek(struct walker *walker, const struct trace_event *event)
{
	bool is_interrupt = event->kind == EVENT_INTERRUPT;

	if (event->kind == EVENT_OVERFLOW || event->kind == EVENT_DAMAGE)
		walk_lose_track(walker, event->kind == EVENT_OVERFLOW ? GAP_OVERFLOW : GAP_DAMAGE);
	if (is_interrupt || (event->kind == EVENT_STOP && event->has_at)) {
		resume_at(walker, event->at);
		return WALK_SURE;
	}
	take_event(walker);
	walker->at.bits = event->bits ? event->bits : walker->at.bits;
	walker->at.segment_base = walker->at.bits == 16 ? walker->at.segment_base : 0;
	if (event->kind == EVENT_TARGET || event->kind == EVENT_ENTER)
		resume_at(walker, event->to);
	else if (event->kind == EVENT_SYNC && event->has_at)
		resume_at(walker, event->at);
	return walker->at.is_running ? WALK_SURE : WALK_ON;
}

/* An interrupt, a stop or a sync point, at one of the block's instructions. */
static enum progress take_positioned(struct walker *walker, const struct trace_event *event)
{
	struct position *at = &walker->at;
	uint64_t address = event->at + at->segment_base;

	take_event(walker);
	if (event->kind == EVENT_SYNC) {
		at->address = address;
		return WALK_SURE;
	}
	if (event->has_to) {
		/* An abort undoes the transaction's calls and returns, and never comes back. */
		if (event->is_abort)
			at->caller = 0;
		else
			push_caller(walker, 0, false);
		at->segment_base = 0;
		record_branch(walker,
			      (struct trace_branch){ .from = address,
						     .to = event->to,
						     .type = event->is_abort ? BRANCH_TSX_ABORT
									     : BRANCH_INTERRUPT,
						     .to_bits = event->bits });
	}
	if (event->kind == EVENT_STOP)
		stop_running(walker, event->has_to ? GAP_FILTERED : GAP_PAUSED);
	return WALK_SURE;
}

static enum progress leave(struct walker *walker, const struct block *block,
			   const struct trace_event *event)
{
	take_event(walker);
	if (event->has_to)
		add_branch(walker, block, event->to, event->bits);
	stop_running(walker,
		     event->has_to || is_near(block->branch_type) ? GAP_FILTERED : GAP_OTHER_RING);
	return WALK_SURE;
}

static bool take_result(struct walker *walker, bool *is_taken)
{
	struct position *at = &walker->at;
	const struct trace_event *event = next_event(walker);

	if (!at->result_count) {
		if (!event || event->kind != EVENT_RESULTS)
			return false;
		at->results = event->results;
		at->result_count = event->count;
		take_event(walker);
	}
	at->idle_blocks = 0;
	*is_taken = at->results >> --at->result_count & 1;
	return true;
}

/* 16-bit code wraps round within its segment. */
static uint64_t direct_target(const struct walker *walker, const struct block *block)
{
	uint64_t base = walker->at.segment_base;

	return base ? base + (uint16_t)(block->target - base) : block->target;
}

static enum progress take_direct(struct walker *walker, const struct block *block,
				 const struct trace_event *event)
{
	uint64_t target = direct_target(walker, block);
	bool is_taken = true;

	/* A conditional branch out of the filter has no result, and may not name its target. */
	if (event && !walker->at.result_count && event->kind == EVENT_LEAVE &&
	    (event->has_to ? event->to == target : block->branch_type == BRANCH_CONDITIONAL))
		return leave(walker, block, &(struct trace_event){ .to = target, .has_to = true });
	if (block->branch_type == BRANCH_CONDITIONAL && !take_result(walker, &is_taken))
		return WALK_MISFIT;
	if (is_taken)
		add_branch(walker, block, target, 0);
	else
		walker->at.address = block->last + block->length;
	return WALK_ON;
}

static enum progress take_compressed_return(struct walker *walker, const struct block *block)
{
	const struct caller *caller = newest_caller(walker);
	bool is_taken;

	/* The call came before the decoding began, or in code that is missing. */
	if (!caller)
		return WALK_NO_CODE;
	if (!caller->return_address || !take_result(walker, &is_taken) || !is_taken)
		return WALK_MISFIT;
	walker->at.caller = caller->parent;
	add_branch(walker, block, caller->return_address, 0);
	return WALK_ON;
}

static uint64_t far_base(const struct walker *walker, const struct block *block,
			 const struct trace_event *event)
{
	unsigned bits = event->bits ? event->bits : walker->at.bits;

	return bits == 16 && !walker->data->has_linear_addresses &&
			       block->far_segment >= LOWEST_REAL_MODE_SEGMENT
		       ? (uint64_t)block->far_segment << 4
		       : 0;
}

static enum progress take_indirect(struct walker *walker, const struct block *block,
				   const struct trace_event *event)
{
	struct position *at = &walker->at;
	bool has_results = at->result_count || (event && event->kind == EVENT_RESULTS);

	if (block->branch_type == BRANCH_RETURN && has_results &&
	    walker->data->may_compress_returns)
		return take_compressed_return(walker, block);
	/* Deferred targets come after the packet that has the next results. */
	if (!at->result_count && has_results && walker->allows_deferral) {
		at->results = event->results;
		at->result_count = event->count;
		take_event(walker);
		return WALK_ON;
	}
	if (!event)
		return WALK_OUT;
	if (event->kind == EVENT_LEAVE && !has_results) {
		if (block->branch_type == BRANCH_RETURN)
			pop_caller(walker, event->to);
		return leave(walker, block, event);
	}
	if (event->kind != EVENT_TARGET || (at->result_count && !walker->allows_deferral))
		return WALK_MISFIT;
	if (block->branch_type == BRANCH_RETURN &&
	    !pop_caller(walker, event->to + at->segment_base))
		return WALK_ODD_RETURN;
	if (block->branch_type == BRANCH_IRET && event->to == block->last + block->length)
		walk_log_sign(walker, SIGN_SERIALIZES);
	else if (block->branch_type == BRANCH_IRET && !unwind_to(walker, 0))
		at->caller = 0;
	if (!is_near(block->branch_type))
		at->segment_base = far_base(walker, block, event);
	take_event(walker);
	add_branch(walker, block, event->to + at->segment_base, event->bits);
	return at->result_count ? WALK_ON : WALK_SURE;
}

uint32_t walk_unsettled_site(struct walker *walker)
{
	if (!walker->at.is_running)
		return 0;
	const struct block *block = code_block(walker->code, walker->at.address, walker->at.bits);

	return block->traits & BLOCK_STARTS_SITE && is_unsettled(walker->code, block->choice)
		       ? block->choice
		       : 0;
}

static enum progress take_unpositioned(struct walker *walker, const struct trace_event *event)
{
	take_event(walker);
	if (event->kind == EVENT_SYNC)
		return WALK_ON;
	walk_lose_track(walker, event->kind == EVENT_OVERFLOW ? GAP_OVERFLOW : GAP_DAMAGE);
	return WALK_SURE;
}

static enum progress cross(struct walker *walker, const struct block *block,
			   const struct trace_event *event)
{
	if (block->end == BLOCK_NO_CODE)
		return WALK_NO_CODE;
	if (block->end == BLOCK_TRAPS || ++walker->at.idle_blocks > MOST_IDLE_BLOCKS)
		return WALK_MISFIT;
	if (block->end == BLOCK_FALLS) {
		walker->at.address = block->last + block->length;
		return WALK_ON;
	}
	return block->branch_type == BRANCH_CONDITIONAL || block->branch_type == BRANCH_JUMP ||
			       block->branch_type == BRANCH_CALL
		       ? take_direct(walker, block, event)
		       : take_indirect(walker, block, event);
}

/* The commonest case by far, in which no other kind of event needs to be considered. */
static enum progress cross_with_results(struct walker *walker, const struct trace_event *event)
{
	const struct block *block = next_block(walker, event);
	bool is_taken = false;

	if (!block)
		return WALK_UNSETTLED;
	if (block->branch_type != BRANCH_CONDITIONAL || block->end != BLOCK_BRANCHES)
		return cross(walker, block, event);
	take_result(walker, &is_taken);
	if (is_taken)
		add_branch(walker, block, direct_target(walker, block), 0);
	else
		walker->at.address = block->last + block->length;
	return WALK_ON;
}

static enum progress walk_block(struct walker *walker)
{
	const struct trace_event *event = next_event(walker);

	if (walker->at.result_count ||
	    (event && event->kind == EVENT_RESULTS && walker->at.is_running))
		return cross_with_results(walker, event);
	if (!event)
		return WALK_OUT;
	/* A sync point may name a position while tracing is not yet on (erratum BDM70). */
	if (!walker->at.is_running || event->kind == EVENT_ENTER)
		return seek(walker, event);
	if (event->kind >= EVENT_OVERFLOW || (event->kind == EVENT_SYNC && !event->has_at))
		return take_unpositioned(walker, event);
	const struct block *block = next_block(walker, event);
	if (!block)
		return WALK_UNSETTLED;
	if (event->has_at && block_has_instruction_at(block, event->at + walker->at.segment_base))
		return take_positioned(walker, event);
	return cross(walker, block, event);
}

/* Flattened, as this loop is nearly all of the decoding's time. */
__attribute__((flatten)) enum progress walk_until(struct walker *walker, size_t event,
						  size_t *budget)
{
	enum progress progress = WALK_ON;
	size_t left = *budget;

	for (; progress <= WALK_SURE && walker->at.event < event && left > 0; left--) {
		progress = walk_block(walker);
		if (progress == WALK_SURE && !walker->is_trial)
			walker->sure = walker->at;
	}
	*budget = left;
	return progress;
}

enum progress walk_step(struct walker *walker, size_t *budget)
{
	size_t one = 1;

	--*budget;
	return walk_until(walker, SIZE_MAX, &one);
}

/* With no packets left, only a site whose final variant is known can be crossed. */
static bool is_in_doubt(const struct code_cache *code, const struct block *block)
{
	const struct patch_site *site =
		block->choice ? &code->choices.items[block->choice - 1].site : NULL;

	if ((block->doubts | block->page_doubts) & DOUBT_UNKNOWN_CODE)
		return true;
	return site && site->kind != LINUX_PATCH_FTRACE && (!site->is_known || block->variant);
}

uint64_t walk_to_dead_end(struct walker *walker)
{
	struct position start = walker->at;
	uint64_t dead_end = 0;

	walker->is_trial = true;
	for (unsigned i = 0; i < MOST_IDLE_BLOCKS && start.is_running && !dead_end; i++) {
		const struct block *block = next_block(walker, NULL);
		const struct caller *caller = newest_caller(walker);

		if (is_in_doubt(walker->code, block))
			break;
		if (block->end == BLOCK_TRAPS)
			dead_end = block->last;
		else if (block->branch_type == BRANCH_RETURN && caller && caller->return_address &&
			 !caller->is_local && pop_caller(walker, caller->return_address))
			walker->at.address = caller->return_address;
		else if (cross(walker, block, NULL) != WALK_ON)
			break;
	}
	walker->is_trial = false;
	walker->at = start;
	return dead_end;
}
