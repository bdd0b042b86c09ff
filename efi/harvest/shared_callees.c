#include "efi/harvest/shared_callees.h"

#include "boot/x86/paging.h"

#define MOST_CALLEES 256

struct callees {
	uint32_t count;
	uint64_t targets[MOST_CALLEES];
};

/* Instructions cannot be found in a page by itself, so any byte may start a call or a tail call. */
static void list_callees(const struct virtual_memory *space, uint64_t page, struct callees *callees)
{
	uint8_t code[X86_PAGE_SIZE];
	uint64_t physical;
	int32_t distance;

	callees->count = 0;
	if (!virtual_memory_read(space, page, code, sizeof(code), &physical))
		return;
	for (size_t at = 0; at + CALL_SIZE <= sizeof(code) && callees->count < MOST_CALLEES; at++)
		if (code[at] == OPCODE_CALL || code[at] == OPCODE_JUMP) {
			__builtin_memcpy(&distance, code + at + 1, sizeof(distance));
			callees->targets[callees->count++] =
				page + at + CALL_SIZE + (uint64_t)distance;
		}
}

static bool is_listed(const struct callees *callees, uint64_t target)
{
	for (uint32_t i = 0; i < callees->count; i++)
		if (callees->targets[i] == target)
			return true;
	return false;
}

bool pages_share_callee(const struct virtual_memory *space, uint64_t address, uint64_t known)
{
	uint64_t page = align_down(address, X86_PAGE_SIZE);
	struct callees own, others;

	list_callees(space, page, &own);
	list_callees(space, align_down(known, X86_PAGE_SIZE), &others);
	for (const uint64_t *target = own.targets; target < own.targets + own.count; target++)
		if (!in_range(*target, page, X86_PAGE_SIZE) && is_listed(&others, *target))
			return true;
	return false;
}
