#include "efi/harvest/reset_code.h"

#include "boot/x86/reset_ports.h"
#include "efi/harvest/code_block.h"

/* An immediate starts at most this far into a mov: after a prefix, ModRM, SIB and displacement. */
#define MOST_BYTES_BEFORE_IMMEDIATE 8
#define MARGIN INSTRUCTION_MAX_SIZE
#define SYNC_DISTANCE 48
#define PIC_MASK_PORT 0x21
#define LONGEST_PORT_LOAD 5

/* The code that uses these cannot be found, since it reads the port from memory. */
static const struct {
	uint8_t bytes[5], size;
} reset_data[] = {
	{ "FACP", 4 },         /* the signature of the table with ACPI's reset register */
	{ "\xf9\x0c\x06", 3 }, /* port 0xcf9 beside the value for a warm or a cold reset */
	{ "\xf9\x0c\x0e", 3 }, { "\xf9\x0c\0\0\x06", 5 }, { "\xf9\x0c\0\0\x0e", 5 },
};

static bool is_reset_data(struct span bytes)
{
	for (size_t i = 0; i < COUNT_OF(reset_data); i++)
		if (span_has_at(bytes, 0, reset_data[i].bytes, reset_data[i].size))
			return true;
	return false;
}

/*
 * The tail of a jump or a displacement often reads as a mov. Decoding that starts some way back
 * falls into step with the real instructions, unless padding or data lies between.
 */
static bool is_instruction_start(const struct virtual_memory *space, uint64_t address)
{
	for (uint64_t start = 0; start < INSTRUCTION_MAX_SIZE; start++) {
		uint64_t at = start;

		while (at < SYNC_DISTANCE)
			at += max_u64(instruction_at(space, address - SYNC_DISTANCE + at).size, 1);
		if (at == SYNC_DISTANCE)
			return true;
	}
	return false;
}

/* The keyboard's reset command is also the mask that lets only the timer's interrupt through. */
static bool is_for_pic(const struct virtual_memory *space, uint64_t start, uint64_t end)
{
	for (unsigned size = 1; size <= LONGEST_PORT_LOAD; size++) {
		struct instruction before = instruction_at(space, start - size);

		if (before.loads_value && before.size == size && before.operand == PIC_MASK_PORT)
			return true;
	}
	return instruction_at(space, end).operand == PIC_MASK_PORT;
}

/*
 * A request starts by loading the port 0xcf9 or the keyboard's command. The command may pass
 * through functions, or a port object's method. Sign-extended, it is more often an error code.
 */
static bool starts_request(const struct virtual_memory *space, uint64_t address,
			   struct instruction load)
{
	bool is_command = load.operand == KEYBOARD_PULSE_RESET;

	if (load.operand == RESET_CONTROL_PORT)
		return is_instruction_start(space, address);
	if ((!is_command && load.operand != (uint32_t)(int8_t)KEYBOARD_PULSE_RESET) ||
	    is_for_pic(space, address, address + load.size) ||
	    !is_instruction_start(space, address))
		return false;
	struct code_reach reach = { 0 };

	code_reach_add(&reach, space, address);
	return reach.writes_port || (is_command && reach.has_indirect_branch);
}

/* `code` starts at `base`, and has the first byte of what may be an immediate at `offset`. */
static void follow_immediate(const struct virtual_memory *space, struct span code, uint64_t base,
			     size_t offset, struct code_reach *reach)
{
	for (size_t at = offset - MOST_BYTES_BEFORE_IMMEDIATE; at < offset; at++) {
		struct instruction load =
			instruction_decode(span_of(code.data + at, code.size - at), base + at);

		if (load.loads_value && at + load.size > offset &&
		    starts_request(space, base + at, load))
			code_reach_add(reach, space, base + at);
	}
}

static void read_margin(struct ram_reader ram, uint64_t address, uint8_t bytes[MARGIN])
{
	if (!ram.read(ram.context, address, bytes, MARGIN))
		__builtin_memset(bytes, 0, MARGIN);
}

static void search_page(const struct own_kernel *kernel, uint64_t page, struct code_reach *reach)
{
	uint8_t bytes[MARGIN + X86_PAGE_SIZE + MARGIN];
	struct virtual_memory physical = { .ram = kernel->space->ram };

	if (!own_kernel_read_page(kernel, page, bytes + MARGIN))
		return;
	read_margin(kernel->space->ram, page - MARGIN, bytes);
	read_margin(kernel->space->ram, page + X86_PAGE_SIZE, bytes + MARGIN + X86_PAGE_SIZE);
	for (size_t at = MARGIN; at < MARGIN + X86_PAGE_SIZE && !reach->is_open; at++) {
		bool may_be_port = bytes[at] == (uint8_t)RESET_CONTROL_PORT;

		if (may_be_port || bytes[at] == 'F')
			reach->is_open = is_reset_data(span_of(bytes + at, sizeof(bytes) - at));
		if (may_be_port || bytes[at] == KEYBOARD_PULSE_RESET)
			follow_immediate(&physical, HEAD_OF(bytes), page - MARGIN, at, reach);
	}
}

void reset_code_follow(const struct own_kernel *kernel, struct code_reach *reach)
{
	struct record_image image = kernel->image;

	*reach = (struct code_reach){ .is_open = own_kernel_is_damaged(kernel) };
	for (uint64_t page = align_down(image.base, X86_PAGE_SIZE);
	     page < image.base + image.size && !reach->is_open; page += X86_PAGE_SIZE)
		search_page(kernel, page, reach);
}
