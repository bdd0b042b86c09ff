/*
 * The entries of --calls: calls, tail calls, interrupts, and returns to callers that are unknown.
 */
#pragma once

#include "dump/flow/call_stack.h"
#include "dump/flow/entry.h"

/* It points into itself, so it cannot be moved. */
struct call_history {
	struct call_stack stack;
	entry_taker *take;
	void *context;
	size_t unlisted_count; /* of the oldest branches, which only open frames */
	struct entry held;     /* until it is known not to repeat; none if its count is 0 */
	bool is_after_gap;     /* since the last entry */
	enum gap gap;
	/* The indices of frames whose calls were interrupted in a thunk, and are not yet listed. */
	LIST(size_t) unfinished;
};

void call_history_init(struct call_history *history, const struct address_space *space,
		       const struct trace *trace, entry_taker *take, void *context);

/* Fits `struct branch_sink`, with the history as its context. */
void call_history_add(void *context, const struct trace_branch *branch, bool is_listed);

/* Passes on the last entries, and frees the history. */
void call_history_finish(struct call_history *history);
