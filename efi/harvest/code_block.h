/* Reads straight-line code in the last boot's RAM, for what bears on how that boot ended. */
#pragma once

#include "efi/harvest/virtual_memory.h"

#define MAX_BLOCK_SIZE 256
#define NOT_KNOWN UINT64_MAX

/* What straight-line code does, up to a given address or until it must branch or stop. */
struct block_effects {
	bool is_whole; /* it ends at that address */
	bool writes_reset_port;
	bool has_reset_control_port; /* as any instruction's immediate */
	unsigned unknown_port_writes;
	bool has_passed_conditional, loads_idt, pauses, reads_tsc, uses_pointer, stores_byte,
		ends_in_ud2;
	bool has_rare_opcode; /* it ends in a system instruction with a two-byte opcode */
	enum instruction_kind last;
};

/* With an `end` of NOT_KNOWN, it also stops at an instruction that may well have been fatal. */
struct block_effects read_block(const struct virtual_memory *space, uint64_t start, uint64_t end);
