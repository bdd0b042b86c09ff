#include "dump/flow/entry_code.h"

#include <stdlib.h>

#include "dump/objfile/multiboot.h"

#define MAX_INSTRUCTIONS 16384
#define MAX_CALL_DEPTH 16

/* The second key of the map. */
enum mark {
	IS_REACHED,
	RETURNS, /* of a function's first instruction */
};

struct explorer {
	const struct address_space *space;
	struct entry_code *code;
	size_t count;
};

/* False if it has been here before, or cannot go on. */
static bool visit(struct explorer *explorer, uint64_t address, struct insn *insn)
{
	struct entry_code *code = explorer->code;

	if (explorer->count == MAX_INSTRUCTIONS || entry_code_has(code, address) ||
	    !address_space_decode(explorer->space, address, 32, insn))
		return false;
	*pair_map_at(&code->instructions, address, IS_REACHED) = true;
	code->first = min_u64(code->first, address);
	code->last = max_u64(code->last, address);
	explorer->count++;
	return true;
}

/*
 * Returns whether the function can return. What follows a call that cannot, or follows a hlt, may
 * well be the kernel's 64-bit code.
 */
static bool explore(struct explorer *explorer, uint64_t function, /* NOLINT(misc-no-recursion) */
		    unsigned depth)
{
	bool returns = *pair_map_at(&explorer->code->instructions, function, RETURNS);
	LIST(uint64_t) pending = { 0 };
	struct insn insn;

	LIST_ADD(pending, function);
	while (pending.count) {
		if (!visit(explorer, pending.items[--pending.count], &insn))
			continue;
		uint64_t next = insn.address + insn.length;

		returns |= insn.branch_type == BRANCH_RETURN;
		if (insn.branch_type == BRANCH_JUMP || insn.branch_type == BRANCH_CONDITIONAL)
			LIST_ADD(pending, insn.target);
		if (insn.branch_type == BRANCH_CALL
			    ? insn.target == next || (depth < MAX_CALL_DEPTH &&
						      explore(explorer, insn.target, depth + 1))
			    : !insn_ends_block(&insn) && !insn_is(&insn, ZYDIS_MNEMONIC_HLT))
			LIST_ADD(pending, next);
	}
	free(pending.items);
	*pair_map_at(&explorer->code->instructions, function, RETURNS) = returns;
	return returns;
}

struct entry_code entry_code_find(const struct address_space *space)
{
	struct entry_code code = { .first = UINT64_MAX };
	struct explorer explorer = { space, &code, 0 };

	FOR_EACH(placement, space->placements.all) {
		const struct binary *binary = placement->binary;
		uint64_t entry = binary->entry;

		if (!binary->file.elf.elf ||
		    !multiboot_entry_32(
			    span_of(binary->file.contents.data, binary->file.contents.size),
			    &entry))
			continue;
		/*
		 * A higher-half kernel gives its entry by the link address or by the load address.
		 */
		if (placement_range_at(placement, entry + placement->bias))
			entry += placement->bias;
		if (entry <= UINT32_MAX && placement_range_at(placement, entry))
			explore(&explorer, entry, 0);
	}
	return code;
}

bool entry_code_has(struct entry_code *code, uint64_t address)
{
	return address >= code->first && address <= code->last &&
	       *pair_map_at(&code->instructions, address, IS_REACHED);
}

void entry_code_free(struct entry_code *code)
{
	pair_map_free(&code->instructions);
}
