/*
 * Finds the callers on a saved stack: by ORC, by DWARF CFI, by frame pointers, or else by a scan.
 */
#pragma once

#include "dump/flow/stack_frame.h"
#include "dump/symbols/address_space.h"

#define MAX_UNWOUND_FRAMES 4096

struct unwound_stack {
	LIST(struct stack_frame) frames; /* newest first */
	bool is_whole;                   /* a table says that the oldest has no caller */
};

/* Empty unless the CPU's RIP, its RSP and some of its stack are known. */
struct unwound_stack unwind_stack(const struct address_space *space, const struct cpu *cpu);
