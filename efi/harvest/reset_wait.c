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

/* In rising order of certainty. */
enum request_sign {
	SIGN_NONE,
	SIGN_UNKNOWN_PORT,
	SIGN_RESET_PORT,
};

static enum request_sign stronger(enum request_sign one, enum request_sign other)
{
	return one > other ? one : other;
}

/* The port and the value may be the arguments of a function that does the write. */
static enum request_sign sign_in_block(struct block_effects block)
{
	if (block.writes_reset_port || block.has_reset_control_port ||
	    (block.has_keyboard_port && block.has_keyboard_reset))
		return SIGN_RESET_PORT;
	return block.unknown_port_writes ? SIGN_UNKNOWN_PORT : SIGN_NONE;
}

/* Of the functions that write to any port, only one as plain as outb() counts. Others print. */
static enum request_sign sign_in_function(const struct virtual_memory *space, uint64_t start)
{
	struct block_effects first = read_block(space, start, start + MAX_BLOCK_SIZE),
			     block = first;

	while (sign_in_block(block) != SIGN_RESET_PORT) {
		if (block.last != INSTRUCTION_DIRECT || block.next - start >= MAX_BLOCK_SIZE)
			return first.has_passed_conditional ? SIGN_NONE : sign_in_block(first);
		block = read_block(space, block.next, start + MAX_BLOCK_SIZE);
	}
	return SIGN_RESET_PORT;
}

/* None unless the code from `start` runs on to `end`. */
static enum request_sign sign_in_run(const struct virtual_memory *space, uint64_t start,
				     uint64_t end)
{
	enum request_sign sign = SIGN_NONE;

	while (start < end) {
		struct block_effects block = read_block(space, start, end);

		if (block.last == INSTRUCTION_DIRECT && block.next <= end)
			sign = stronger(sign, sign_in_function(space, block.target));
		else if (!block.is_whole)
			return SIGN_NONE;
		sign = stronger(sign, sign_in_block(block));
		start = block.next;
	}
	return sign;
}

/* Instructions cannot be read backwards, so each start is tried. */
static enum request_sign sign_before(const struct virtual_memory *space, uint64_t address)
{
	enum request_sign sign = SIGN_NONE;

	for (uint64_t distance = 1; distance <= BYTES_BEFORE_LOOP; distance++)
		sign = stronger(sign, sign_in_run(space, address - distance, address));
	return sign;
}

static enum request_sign sign_before_callers(const struct virtual_memory *space, uint64_t page,
					     uint64_t loop)
{
	enum request_sign sign = SIGN_NONE;
	uint8_t code[X86_PAGE_SIZE];
	uint64_t physical;

	if (!virtual_memory_read(space, page, code, sizeof(code), &physical))
		return sign;
	for (size_t at = 0; at < sizeof(code); at++)
		if ((code[at] == OPCODE_CALL || code[at] == OPCODE_JUMP) &&
		    loop - instruction_at(space, page + at).operand <= BYTES_BEFORE_LOOP)
			sign = stronger(sign, sign_before(space, page + at));
	return sign;
}

bool wait_may_follow_request(const struct virtual_memory *space, uint64_t loop, bool is_idle)
{
	uint64_t first = align_down(loop - min_u64(loop, CALLER_REACH), X86_PAGE_SIZE);
	enum request_sign sign = sign_before(space, loop);

	for (uint64_t page = first; page - first <= 2 * CALLER_REACH; page += X86_PAGE_SIZE)
		sign = stronger(sign, sign_before_callers(space, page, loop));
	return sign >= (is_idle ? SIGN_UNKNOWN_PORT : SIGN_RESET_PORT);
}
