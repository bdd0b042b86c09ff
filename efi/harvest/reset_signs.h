/* Recognises the instructions and the data with which a kernel asks for a reset. */
#pragma once

#include "boot/x86/reset_ports.h"
#include "efi/harvest/virtual_memory.h"

/* Whether the bytes start with data that only code which cannot be found would use for a reset. */
bool is_reset_data(struct span bytes);

/* The first byte of all such data. */
static inline bool may_start_reset_data(uint8_t byte)
{
	return byte == 'F' || byte == (uint8_t)RESET_CONTROL_PORT || byte == KEYBOARD_COMMAND_PORT;
}

/* The low byte of every operand that may_start_request() accepts. */
static inline bool is_request_byte(uint8_t byte)
{
	return byte == (uint8_t)RESET_CONTROL_PORT || byte == KEYBOARD_PULSE_RESET ||
	       byte == FAST_RESET_PORT;
}

/* A quick test, by the instruction alone. */
bool may_start_request(struct instruction first);

/* The slow test of such an instruction, by the code around it. */
bool starts_request(const struct virtual_memory *space, uint64_t address);
