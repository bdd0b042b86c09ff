/* The code that can run after a given instruction, found by following its direct branches. */
#pragma once

#include "efi/harvest/virtual_memory.h"

#define MAX_CODE_RUNS 128
#define NO_CALLER UINT32_MAX

/* Instructions in a row, up to the first that cannot fall through. */
struct code_run {
	uint64_t start, end;
	uint32_t caller; /* the run that ends in the call of this function */
};

struct code_reach {
	struct code_run runs[MAX_CODE_RUNS]; /* the nearest first */
	uint32_t count;
	/* It goes on in code that is not known: through a pointer, to a caller, or too far. */
	bool is_open;
	bool has_indirect_branch; /* which a return is not */
	bool has_keyboard_port;   /* as any instruction's immediate */
	bool writes_port;
	uint32_t first_write; /* the nearest run that does */
};

/* Adds what follows `start`. */
void code_reach_add(struct code_reach *reach, const struct virtual_memory *space, uint64_t start);

bool code_reach_may_include(const struct code_reach *reach, uint64_t address);
