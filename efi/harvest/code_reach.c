#include "efi/harvest/code_reach.h"

#include "boot/x86/reset_ports.h"
#include "efi/harvest/code_block.h"

static void add_run(struct code_reach *reach, uint64_t start, uint32_t caller)
{
	for (uint32_t i = 0; i < reach->count; i++)
		if (reach->runs[i].start == start && reach->runs[i].caller == caller)
			return;
	if (reach->count == MAX_CODE_RUNS)
		reach->is_open = true;
	else
		reach->runs[reach->count++] = (struct code_run){ start, start, caller };
}

/* The code after a call is reached only through a return, since the function may have none. */
static bool falls_through(struct code_reach *reach, uint32_t index, struct instruction next)
{
	uint32_t caller = reach->runs[index].caller;

	switch (next.kind) {
	case INSTRUCTION_CONDITIONAL:
	case INSTRUCTION_DIRECT:
		add_run(reach, next.operand, next.is_call ? index : caller);
		return next.kind == INSTRUCTION_CONDITIONAL;
	case INSTRUCTION_INDIRECT:
	case INSTRUCTION_UNKNOWN:
		reach->has_indirect_branch |= next.kind == INSTRUCTION_INDIRECT && !next.is_return;
		if (next.is_return && caller != NO_CALLER)
			add_run(reach, reach->runs[caller].end, reach->runs[caller].caller);
		else
			reach->is_open = true;
		return false;
	case INSTRUCTION_OUT_TO_PORT:
	case INSTRUCTION_OUT_TO_DX:
		reach->first_write = reach->writes_port ? reach->first_write : index;
		reach->writes_port = true;
		return true;
	default:
		return next.kind != INSTRUCTION_BREAKPOINT && !next.is_ud2;
	}
}

static void follow_run(struct code_reach *reach, const struct virtual_memory *space, uint32_t index)
{
	struct code_run *run = &reach->runs[index];

	while (run->end - run->start < MAX_BLOCK_SIZE) {
		struct instruction next = instruction_at(space, run->end);

		/* The CPU's mode is not known, so both readings are followed. */
		if (next.size_in_32_bit_code != next.size)
			add_run(reach, run->end + next.size_in_32_bit_code, run->caller);
		reach->has_keyboard_port |= next.operand == KEYBOARD_COMMAND_PORT;
		run->end += next.size;
		if (!falls_through(reach, index, next))
			return;
	}
	add_run(reach, run->end, run->caller);
}

void code_reach_add(struct code_reach *reach, const struct virtual_memory *space, uint64_t start)
{
	uint32_t first = reach->count;

	add_run(reach, start, NO_CALLER);
	for (uint32_t i = first; i < reach->count; i++)
		follow_run(reach, space, i);
}

bool code_reach_may_include(const struct code_reach *reach, uint64_t address)
{
	for (const struct code_run *run = reach->runs; run < reach->runs + reach->count; run++)
		if (in_range(address, run->start, run->end - run->start))
			return true;
	return reach->is_open;
}
