/* A trace as a programmer thinks of it: without thunks, and with the calls that are still open. */
#pragma once

#include "dump/symbols/atlas.h"

/* One branch, with any thunk that it went through. */
struct move {
	uint64_t from, to;
	enum branch_type type;
	size_t first_step, last_step;
	bool after_gap;
	bool returned_home; /* a return to just after its call */
	bool ends_in_thunk; /* the trace stops before the thunk's way out */
	uint64_t expected;  /* for a return that went elsewhere: where home was, or 0 */
	size_t depth;       /* open frames after it */
};

struct trail {
	const struct trace *trace;
	LIST(struct move) moves; /* oldest first */
	/* The calls and interrupts that have not returned, as moves; oldest first */
	LIST(size_t) frames;
	bool has_all_frames; /* the oldest is the first since the kernel was entered */
};

/* The trace's steps are classified. */
void trail_build(struct trail *trail, const struct atlas *atlas, const struct trace *trace);
void trail_free(struct trail *trail);

/* The trail is not empty. */
static inline const struct move *trail_last(const struct trail *trail)
{
	return &trail->moves.items[trail->moves.count - 1];
}

static inline const struct move *trail_frame(const struct trail *trail, size_t frame)
{
	return &trail->moves.items[trail->frames.items[frame]];
}
