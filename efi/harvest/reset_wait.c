#include "efi/harvest/reset_wait.h"

#include "boot/x86/paging.h"
#include "efi/harvest/code_block.h"

#define BYTES_BEFORE_LOOP 32
#define CALLER_REACH KIB(512)
#define OPCODE_CALL 0xe8
#define OPCODE_JUMP 0xe9

bool wait_follows_request(const struct virtual_memory *space, uint64_t loop)
{
	for (uint64_t distance = 1; distance <= BYTES_BEFORE_LOOP; distance++) {
		struct block_effects block = read_block(space, loop - distance, loop);

		if (block.is_whole && block.writes_reset_port)
			return true;
	}
	return false;
}

/* The port and the value may be the arguments of a function that does the write. */
static bool names_reset_port(struct block_effects block)
{
	return block.writes_reset_port || block.has_reset_control_port ||
	       (block.has_keyboard_port && block.has_keyboard_reset);
}

/* Of the functions that write to any port, only one as plain as outb() counts. Others print. */
static bool function_may_request(const struct virtual_memory *space, uint64_t start)
{
	struct block_effects block = read_block(space, start, start + MAX_BLOCK_SIZE);

	if (block.unknown_port_writes && !block.has_passed_conditional)
		return true;
	while (!names_reset_port(block) && block.last == INSTRUCTION_DIRECT &&
	       block.next - start < MAX_BLOCK_SIZE)
		block = read_block(space, block.next, start + MAX_BLOCK_SIZE);
	return names_reset_port(block);
}

/* Whether the code from `start` runs on to `end`, and may ask for the reset on its way. */
static bool run_may_request(const struct virtual_memory *space, uint64_t start, uint64_t end)
{
	bool may_request = false;

	while (start < end) {
		struct block_effects block = read_block(space, start, end);
		bool calls = block.last == INSTRUCTION_DIRECT && block.next <= end;

		if (!block.is_whole && !calls)
			return false;
		may_request |= names_reset_port(block) || block.unknown_port_writes ||
			       (calls && function_may_request(space, block.target));
		start = block.next;
	}
	return may_request;
}

/* Instructions cannot be read backwards, so each start is tried. */
static bool may_follow_request(const struct virtual_memory *space, uint64_t address)
{
	for (uint64_t distance = 1; distance <= BYTES_BEFORE_LOOP; distance++)
		if (run_may_request(space, address - distance, address))
			return true;
	return false;
}

static bool caller_may_request(const struct virtual_memory *space, uint64_t page, uint64_t loop)
{
	uint8_t code[X86_PAGE_SIZE];
	uint64_t physical;

	if (!virtual_memory_read(space, page, code, sizeof(code), &physical))
		return false;
	for (size_t at = 0; at < sizeof(code); at++) {
		if (code[at] != OPCODE_CALL && code[at] != OPCODE_JUMP)
			continue;
		if (loop - instruction_at(space, page + at).operand <= BYTES_BEFORE_LOOP &&
		    may_follow_request(space, page + at))
			return true;
	}
	return false;
}

bool wait_may_follow_request(const struct virtual_memory *space, uint64_t loop)
{
	uint64_t first = align_down(loop - min_u64(loop, CALLER_REACH), X86_PAGE_SIZE);

	if (may_follow_request(space, loop))
		return true;
	for (uint64_t page = first; page - first <= 2 * CALLER_REACH; page += X86_PAGE_SIZE)
		if (caller_may_request(space, page, loop))
			return true;
	return false;
}
