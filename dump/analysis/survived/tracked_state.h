/* Follows the system registers and the real stack pointer through executed instructions. */
#pragma once

#include "boot/x86/machine.h"
#include "dump/capture/crash.h"
#include "dump/x86/emulator.h"

#define PUSHED_RETURN_COUNT 4

/* The newest instruction that loaded a register. */
struct register_load {
	uint64_t address; /* 0 if none was seen */
	size_t branch;    /* the one that ends its block; the number of branches for the window */
};

struct pushed_return {
	uint64_t address;
	uint64_t position; /* as the emulator counts the stack */
};

/* Nothing is known when it is zeroed. */
struct tracked_state {
	struct cpu_state system; /* without the general registers */
	struct emu_state emu;
	struct known_bits stack_base; /* the real stack pointer less the emulator's */
	uint16_t tried_pointers; /* a bit for each register whose value an access has used as its
				    base */
	struct register_load cr3, idt, gdt, stack;
	struct pushed_return returns[PUSHED_RETURN_COUNT]; /* on the current stack, newest first */
};

/*
 * With `tables`, it also assumes that variables held what they held at the end, and that control
 * bits are as the firmware left them. Without, it follows only what the trace proves.
 */
void tracked_execute(struct tracked_state *state, const struct insn *insn, size_t branch,
		     const struct surviving_tables *tables);

/* `vector` is negative if it is not known. Interrupts go off, as nearly every gate has it. */
void tracked_interrupt(struct tracked_state *state, const struct trace_branch *branch, int vector);

/* For code that was not followed. It may have changed any control bit, but loaded no table. */
void tracked_skip(struct tracked_state *state);

/* With the general registers, for a stack whose real pointer is the emulator's plus `base`. */
struct cpu_state tracked_registers(const struct tracked_state *state, struct known_bits base);

/* Whether each address that the instruction takes from a register has worked before. */
bool has_tried_pointers(const struct tracked_state *state, const struct insn *insn);

/* Whether translations that worked before the instruction may fail after it. */
bool may_change_translations(const struct insn *insn);

/* Sets those of the bits that are not known yet. */
void assume_bits(struct cpu_state *state, enum x86_register which, uint64_t bits, uint64_t value);

/* For two of the emulator's stack pointers. */
static inline bool is_same_stack(uint64_t a, uint64_t b)
{
	return in_range(a, b - STACK_SPACING / 2, STACK_SPACING);
}
