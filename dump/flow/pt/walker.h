/* The state of one pass over the code, and the batch of branches that it fills. */
#pragma once

#include "dump/flow/pt/code.h"
#include "dump/flow/pt/doubts.h"
#include "dump/flow/pt/events.h"

/* A call that has not returned. Callers form a linked list, so a position is cheap to copy. */
struct caller {
	uint64_t return_address; /* 0 for an interrupt */
	uint32_t parent;         /* its index plus one, or 0 */
	bool is_local;           /* as in a retpoline, which never returns there */
};

/* The state that backtracking must restore. */
struct position {
	size_t event; /* the next to be taken */
	uint64_t results;
	uint8_t result_count;
	bool is_running; /* tracing is on, and the address is known */
	uint8_t bits;
	uint64_t address;
	uint64_t segment_base; /* of real mode, where the packets hold offsets */
	uint32_t caller;
	unsigned idle_blocks; /* since an event was last taken */
	size_t branch_count;
	size_t branches_before_sync; /* before the last sync point that was taken */
	enum gap gap;                /* that the next branch comes after */
	uint64_t resumed_at;
	bool calls_fentry;
};

#define REMEMBERED_FORKS 32

/* A site that was passed in one of several variants. */
struct fork {
	struct position before;
	uint32_t choice;
};

enum progress {
	WALK_ON,
	WALK_SURE,      /* an address in the packets has just confirmed the path */
	WALK_OUT,       /* no events are left */
	WALK_UNSETTLED, /* at a site whose other variants are to be examined first */
	WALK_NO_CODE,
	WALK_ODD_RETURN, /* a return that misses its caller; no event was consumed */
	WALK_MISFIT,     /* the packets contradict the code; no event was consumed */
};

struct branch_ends {
	uint64_t from, to;
};

/* What a batch shows of the time when Linux applies its alternatives. */
struct early_patching {
	bool is_patching_early, has_patched_early, applies_alternatives;
};

struct walker {
	const struct pt_data *data;
	struct code_cache *code;
	struct events events;
	struct position at;
	LIST(struct caller) callers;
	struct batch *batch;
	bool is_trial;        /* a trial run adds nothing to the batch */
	bool allows_deferral; /* a target may follow the results of later branches (SDM 36.4.2.3) */
	struct branch_ends trial_branch; /* the last one that a trial took */
	/* The rest is not updated in a trial run. */
	struct position sure; /* the newest position that a packet's address confirms */
	struct fork forks[REMEMBERED_FORKS];
	size_t fork_count;
	size_t first_examined; /* before this event, no patch site is examined */
	bool has_examined;     /* the current patch site has been examined */
	struct doubt_log doubts;
	struct early_patching early;
};
