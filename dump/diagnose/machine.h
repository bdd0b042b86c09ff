/* The little that can be known of the CPU's state from the instructions that it ran. */
#pragma once

#include "dump/diagnose/cells.h"
#include "dump/diagnose/extensions.h"
#include "dump/diagnose/operands.h"

#define REGISTER_COUNT 16

enum interrupt_flag {
	INTERRUPTS_UNKNOWN,
	INTERRUPTS_ON,
	INTERRUPTS_OFF,
};

enum segment_base {
	BASE_UNKNOWN,
	BASE_SET,   /* but not used since, or not under these page tables */
	BASE_WORKS, /* used since anything could change that */
};

/* Knows nothing when zeroed. */
struct machine {
	struct value registers[REGISTER_COUNT]; /* but for the stack pointer */
	uint64_t stack_pointer, newest_stack_origin;
	struct cells cells;
	enum interrupt_flag interrupts;
	enum segment_base gs, fs;
	enum vector_unit working_vectors; /* the widest that has been seen to */
};

extern const struct machine nothing_known;

void machine_step(struct machine *machine, const struct insn *insn);

/* After code that could not be followed. */
void machine_forget_values(struct machine *machine);

/* False unless every bit of the operand or register is known. */
bool machine_operand(const struct machine *machine, const struct insn *insn, size_t index,
		     uint64_t *value);
bool machine_register(const struct machine *machine, ZydisRegister reg, uint64_t *value);

/* Where a memory operand points. */
struct value machine_address(const struct machine *machine, const struct insn *insn,
			     const ZydisDecodedOperand *memory);

struct value machine_stack_top(const struct machine *machine);

/* Where an indirect branch or a near return goes. False if that is not known. */
bool machine_target(const struct machine *machine, const struct insn *insn, uint64_t *target);

/* What the replay saw stored there, even outside the stack, where others may have changed it. */
bool machine_stored(const struct machine *machine, struct value address, uint64_t size,
		    uint64_t *value);
