#include "efi/harvest/reset_signs.h"

#include "efi/harvest/code_reach.h"

#define FADT_SIGNATURE "FACP"
#define MOST_BYTES_BETWEEN_TESTS 32
#define SYNC_DISTANCE 48
#define PIC_MASK_PORT 0x21
#define LONGEST_PORT_LOAD 5
#define LONGEST_BYTE_LOAD 3
#define SIGN_EXTENDED_PULSE ((uint32_t)(int8_t)KEYBOARD_PULSE_RESET)

/* The signature of the table with ACPI's reset register, and each port beside its value. */
static const struct {
	uint8_t bytes[6], size;
} reset_data[] = {
	{ FADT_SIGNATURE, 4 },   { "\xf9\x0c\x06", 3 },     { "\xf9\x0c\x0e", 3 },
	{ "\x64\0\xfe", 3 },     { "\xf9\x0c\0\0\x06", 5 }, { "\xf9\x0c\0\0\x0e", 5 },
	{ "\x64\0\0\0\xfe", 5 },
};

/* Whether the bytes are the letter that ends a compare, and a je or a jne. */
static bool tests_letter(struct span bytes, size_t offset, char letter)
{
	if (!span_has_at(bytes, offset, &letter, 1))
		return false;
	struct span after = span_from(bytes, offset + 1);

	return span_has_at(after, 0, "\x74", 1) || span_has_at(after, 0, "\x75", 1) ||
	       span_has_at(after, 0, "\x0f\x84", 2) || span_has_at(after, 0, "\x0f\x85", 2);
}

static bool tests_signature_by_letter(struct span bytes)
{
	const char *letter = FADT_SIGNATURE;

	for (size_t at = 0, end = 1; at < end && *letter; at++)
		if (tests_letter(bytes, at, *letter)) {
			letter++;
			end = at + MOST_BYTES_BETWEEN_TESTS;
		}
	return !*letter;
}

bool is_reset_data(struct span bytes)
{
	for (size_t i = 0; i < COUNT_OF(reset_data); i++)
		if (span_has_at(bytes, 0, reset_data[i].bytes, reset_data[i].size))
			return true;
	return tests_signature_by_letter(bytes);
}

bool may_start_request(struct instruction first)
{
	uint64_t value = first.operand;

	if (first.kind == INSTRUCTION_OUT_TO_PORT)
		return value == FAST_RESET_PORT;
	return first.loads_value && (value == RESET_CONTROL_PORT || value == FAST_RESET_PORT ||
				     value == KEYBOARD_PULSE_RESET || value == SIGN_EXTENDED_PULSE);
}

/*
 * The tail of a jump or a displacement often reads as a mov. Decoding that starts some way back
 * falls into step with the real instructions, unless padding or data lies between. Every other
 * try takes the code for 32-bit code.
 */
static bool is_instruction_start(const struct virtual_memory *space, uint64_t address)
{
	for (uint64_t start = 0; start < INSTRUCTION_MAX_SIZE; start++) {
		uint64_t at = start;

		while (at < SYNC_DISTANCE) {
			struct instruction next =
				instruction_at(space, address - SYNC_DISTANCE + at);

			at += max_u64(start % 2 ? next.size_in_32_bit_code : next.size, 1);
		}
		if (at == SYNC_DISTANCE)
			return true;
	}
	return false;
}

/* The instruction before or after the load of a value often names its port. */
static bool is_beside_port(const struct virtual_memory *space, uint64_t start, uint64_t end,
			   uint64_t port)
{
	for (unsigned size = 1; size <= LONGEST_PORT_LOAD; size++) {
		struct instruction before = instruction_at(space, start - size);

		if (before.loads_value && before.size == size && before.operand == port)
			return true;
	}
	return instruction_at(space, end).operand == port;
}

/* A small number's upper bytes start no instruction that follows the load of a byte. */
static bool is_number_in_table(const struct virtual_memory *space, uint64_t address,
			       struct instruction first)
{
	uint64_t physical;
	uint8_t after;

	return first.size <= LONGEST_BYTE_LOAD &&
	       virtual_memory_read(space, address + first.size, &after, 1, &physical) &&
	       (after == 0 || after >= 0xfe);
}

/* 0xfe is also the PIC's mask for the timer alone, and a vector that an interrupt's stub pushes. */
static bool has_other_use(const struct virtual_memory *space, uint64_t address,
			  struct instruction load)
{
	uint64_t end = address + load.size;
	struct instruction next = instruction_at(space, end);

	return is_beside_port(space, address, end, PIC_MASK_PORT) ||
	       (load.is_push && next.kind == INSTRUCTION_DIRECT && !next.is_call);
}

/* The command may be the argument of a function or a method. As -2 it is mostly an error code. */
static bool leads_to_keyboard(const struct virtual_memory *space, uint64_t address,
			      struct instruction load, const struct code_reach *reach)
{
	if (has_other_use(space, address, load))
		return false;
	if (load.operand == KEYBOARD_PULSE_RESET)
		return reach->writes_port || reach->has_indirect_branch;
	return reach->writes_port &&
	       (reach->has_keyboard_port ||
		is_beside_port(space, address, address + load.size, KEYBOARD_COMMAND_PORT));
}

bool starts_request(const struct virtual_memory *space, uint64_t address)
{
	struct instruction first = instruction_at(space, address);
	struct code_reach reach = { 0 };

	/* Two bytes seldom match by chance. */
	if (first.operand == RESET_CONTROL_PORT)
		return true;
	if (!is_instruction_start(space, address) || is_number_in_table(space, address, first))
		return false;
	code_reach_add(&reach, space, address);
	/* 0x92 is also the type of a data segment, so the write must come by the first callee. */
	return first.operand == FAST_RESET_PORT ? reach.writes_port && reach.first_write <= 1
						: leads_to_keyboard(space, address, first, &reach);
}
