/* Finds where a 64-bit instruction ends, and recognises the few that tell how a boot ended. */
#pragma once

#include "boot/trace/span.h"

#define INSTRUCTION_MAX_SIZE 15
#define OPERAND_SIZE_PREFIX 0x66
#define OPCODE_CALL 0xe8
#define OPCODE_JUMP 0xe9
#define OPCODE_FAR_JUMP 0xea
#define CALL_SIZE 5

enum instruction_kind {
	INSTRUCTION_UNKNOWN, /* cut off, invalid, or of an extension that no reset path uses */
	INSTRUCTION_PLAIN,
	INSTRUCTION_CONDITIONAL,
	INSTRUCTION_DIRECT,   /* a jump or a call */
	INSTRUCTION_INDIRECT, /* the same through a register or memory, or a return */
	INSTRUCTION_HALT,
	INSTRUCTION_BREAKPOINT,
	INSTRUCTION_SYSTEM,      /* traps, or loads a control register, a descriptor or an MSR */
	INSTRUCTION_OUT_TO_PORT, /* writes AL to the port in `operand` */
	INSTRUCTION_OUT_TO_DX,
	INSTRUCTION_SET_AL, /* or a wider part of RAX, to `operand` */
	INSTRUCTION_SET_DX,
};

struct instruction {
	enum instruction_kind kind;
	unsigned size;
	unsigned size_in_32_bit_code; /* which differs for a mov with an absolute address */
	uint64_t operand;             /* the immediate, or a direct branch's target */
	bool may_change_dx, loads_idt, is_ud2, is_return, is_push, has_two_byte_opcode;
	bool is_call; /* a direct one */
	bool pauses, reads_tsc;
	bool loads_value;  /* a mov or a push of `operand` */
	bool uses_pointer; /* it reads or writes memory through a register, the stack included */
	bool stores_byte;  /* with a mov */
};

struct instruction instruction_decode(struct span code, uint64_t address);

/* Whether it is a direct jump, call or conditional branch with that target. */
static inline bool instruction_branches_to(struct instruction instruction, uint64_t target)
{
	return (instruction.kind == INSTRUCTION_DIRECT ||
		instruction.kind == INSTRUCTION_CONDITIONAL) &&
	       instruction.operand == target;
}

/* The same, or an indirect branch, which can have any target. */
static inline bool instruction_may_branch_to(struct instruction instruction, uint64_t target)
{
	return instruction.kind == INSTRUCTION_INDIRECT ||
	       instruction_branches_to(instruction, target);
}
