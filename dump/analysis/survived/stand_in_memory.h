/*
 * The saved memory, with stand-ins for what the CPU's rules cannot do without: page tables where
 * none were found, and a stack for the values that the trace shows being pushed.
 */
#pragma once

#include "dump/analysis/survived/tracked_state.h"

/* This one maps the first 512 GiB one to one. It lies among the chipset's registers, not in RAM. */
#define STAND_IN_ROOT UINT64_C(0xfed10000)

struct stand_in_memory {
	const struct crash *crash;
	bool is_proven_only;   /* of pages that firmware cannot have cleared or built again */
	uint64_t hidden_start; /* the entries from here are not those that the CPU used */
	uint64_t hidden_size;
	/* The rest is for a stand-in stack. */
	const struct emu_state *emu;
	uint64_t stack_pointer, stack_entry;
	unsigned entry_size;
	bool is_user;
};

/*
 * Puts the stack on a page of its own, at that offset from a multiple of 16. False in rarer modes.
 */
bool stand_in_stack(struct stand_in_memory *memory, struct cpu_state *state,
		    const struct emu_state *emu, unsigned misalignment);

struct ram_reader stand_in_reader(const struct stand_in_memory *memory);
