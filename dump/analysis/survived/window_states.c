#include "dump/analysis/survived/window_states.h"

#include <stdlib.h>

#include "boot/x86/descriptor.h"
#include "dump/capture/saved_memory.h"

/* Older code is followed only just before each change of state, for that instruction's operands. */
#define NEWEST_BRANCHES 256
#define BRANCHES_BEFORE_A_CHANGE 16
#define MAX_STEPS 256
#define GATES_OF_EXCEPTIONS 20

struct follower {
	struct window_states *states;
	struct tracked_state proven, assumed;
	struct basic_block block;
};

static bool read_gate(const struct crash *crash, uint64_t physical, unsigned bits,
		      struct x86_gate *gate)
{
	struct ram_reader ram = saved_memory_reader(crash);
	uint64_t words[2] = { 0 };

	if (!ram.read(ram.context, physical, words, bits == 64 ? 16 : 8))
		return false;
	*gate = gate_of_descriptor(words[0], words[1], bits == 64);
	return true;
}

/*
 * A run of gates is that of the exceptions. A few alone give the start only in a page of its own.
 */
bool idt_start(const struct crash *crash, const struct record_table *idt, unsigned bits,
	       uint64_t *physical)
{
	uint64_t size = bits == 64 ? 16 : 8;
	unsigned count = 0;
	struct x86_gate gate;

	*physical = idt->physical;
	if (idt->flags & TABLE_HAS_BASE)
		return true;
	for (unsigned i = 0; i < GATES_OF_EXCEPTIONS; i++)
		count += read_gate(crash, idt->physical + i * size, bits, &gate) && gate.attributes;
	if (count > GATES_OF_EXCEPTIONS / 2 &&
	    (idt->physical % X86_PAGE_SIZE > EXCEPTION_VECTOR_COUNT * size ||
	     !read_gate(crash, align_down(idt->physical, X86_PAGE_SIZE), bits, &gate) ||
	     !gate.attributes))
		return true;
	*physical = align_down(idt->physical, X86_PAGE_SIZE);
	return read_gate(crash, *physical, bits, &gate);
}

int vector_of_handler(const struct crash *crash, const struct record_table *idt, uint64_t handler,
		      unsigned bits, int first)
{
	uint64_t start, size = bits == 64 ? 16 : 8;
	struct x86_gate gate;

	if (!idt_start(crash, idt, bits, &start))
		return -1;
	for (int vector = first; vector < 256; vector++)
		if (read_gate(crash, start + (uint64_t)vector * size, bits, &gate) &&
		    gate.attributes && gate.offset == handler)
			return vector;
	return -1;
}

static void take_interrupt(struct follower *follower, const struct trace_branch *branch)
{
	int vector = -1;

	FOR_EACH(table, follower->states->tables->all)
		if (table->head.kind == TABLE_IDT && vector < 0)
			vector = vector_of_handler(follower->states->replay->space->crash,
						   &table->head, branch->to, branch->to_bits, 0);
	tracked_interrupt(&follower->proven, branch, -1);
	tracked_interrupt(&follower->assumed, branch, vector);
}

/* A call in the middle of a block is in the file only: the running kernel had patched it out. */
static bool has_run(const struct basic_block *block, size_t index)
{
	return index + 1 == block->count || !is_call(block->insns[index].branch_type);
}

static void execute(struct follower *follower, size_t index, size_t branch)
{
	const struct insn *insn = &follower->block.insns[index];

	if (!has_run(&follower->block, index))
		return;
	tracked_execute(&follower->proven, insn, branch, NULL);
	tracked_execute(&follower->assumed, insn, branch, follower->states->tables);
}

static void skip(struct follower *follower)
{
	tracked_skip(&follower->proven);
	tracked_skip(&follower->assumed);
}

static void follow_branch(struct follower *follower, size_t index)
{
	const struct replay *replay = follower->states->replay;
	const struct trace *trace = replay->flow->trace;
	const struct trace_branch *branch = &trace->branches.items[index];

	if (index && !address_space_is_firmware(replay->space, branch->from) &&
	    basic_block_before(&follower->block, replay->space, trace, index)) {
		for (size_t i = 0; i < follower->block.count; i++)
			execute(follower, i, index);
	} else if (!index && branch->type != BRANCH_INTERRUPT) {
		/*
		 * No record shows what ran before the oldest branch, but it does show the branch.
		 */
		struct insn insn;

		if (address_space_decode(replay->space, branch->from, branch->from_bits, &insn))
			tracked_execute(&follower->assumed, &insn, 0, follower->states->tables);
	} else {
		follower->states->last_gap = index;
		skip(follower);
	}
	if (branch->type == BRANCH_INTERRUPT)
		take_interrupt(follower, branch);
}

static void follow_trace(struct follower *follower)
{
	const struct replay *replay = follower->states->replay;
	size_t count = replay->flow->trace->branches.count, next = 0;
	size_t newest = count - min_u64(count, NEWEST_BRANCHES);

	FOR_EACH(change, replay->changes.all) {
		size_t first = change->branch - min_u64(change->branch, BRANCHES_BEFORE_A_CHANGE);

		if (!change->is_recorded || change->branch >= newest)
			continue;
		if (first > next)
			skip(follower);
		for (next = max_u64(next, first); next <= change->branch; next++)
			follow_branch(follower, next);
	}
	if (newest > next)
		skip(follower);
	for (size_t i = max_u64(next, newest); i < count; i++)
		follow_branch(follower, i);
}

/* The straight-line code before a loop that fills the trace probably ran too. */
static void follow_lead_in(struct follower *follower)
{
	const struct replay *replay = follower->states->replay;

	if (!replay_lead_in_block(replay, &follower->block))
		return;
	for (size_t i = 0; i < follower->block.count; i++)
		if (has_run(&follower->block, i))
			tracked_execute(&follower->assumed, &follower->block.insns[i], 0,
					follower->states->tables);
	emu_forget_values(&follower->assumed.emu);
}

static void find_gaps_and_interrupts(struct window_states *states)
{
	const struct trace *trace = states->replay->flow->trace;

	for (size_t i = 0; i < trace->branches.count; i++) {
		if (trace->branches.items[i].after_gap)
			states->last_gap = max_u64(states->last_gap, i);
		if (trace->branches.items[i].type == BRANCH_INTERRUPT)
			states->last_interrupt = i + 1;
	}
}

static void add_steps(struct follower *follower)
{
	struct window_states *states = follower->states;
	const struct window *window = &states->replay->window;
	const struct trace *trace = states->replay->flow->trace;
	const struct trace_branch *last = &trace->branches.items[trace->branches.count - 1];
	uint64_t tried_page = is_near(last->type) ? last->from / X86_PAGE_SIZE : UINT64_MAX;

	follower->block.count = 0;
	if (window->insns.all.count)
		basic_block_from(&follower->block, states->replay->space, window->start,
				 window->bits);
	size_t count = min_u64(min_u64(follower->block.count, window->insns.all.count), MAX_STEPS);

	for (size_t i = 0; i < max_u64(count, 1); i++) {
		struct window_step *step = LIST_ADD(
			states->steps, { window->start, window->bits, .proven = follower->proven,
					 .assumed = follower->assumed });

		if (count) {
			step->insn = follower->block.insns[i];
			step->info = &window->insns.all.items[i];
			step->address = step->insn.address;
		}
		step->is_page_tried = step->address / X86_PAGE_SIZE == tried_page ||
				      (!count && has_lost_its_tail(trace));
		if (!count || (step->info->hazard.traits & TRAIT_HALTS))
			return;
		execute(follower, i, trace->branches.count);
		tried_page = may_change_translations(&step->insn) ? UINT64_MAX
			     : step->is_page_tried                ? tried_page
								  : step->address / X86_PAGE_SIZE;
	}
}

void window_states_build(struct window_states *states, const struct replay *replay, uint32_t cpu)
{
	struct follower follower = { .states = states };

	*states = (struct window_states){ .replay = replay,
					  .tables = &replay->space->crash->tables,
					  .cpu = cpu };
	follow_lead_in(&follower);
	follow_trace(&follower);
	find_gaps_and_interrupts(states);
	add_steps(&follower);
	basic_block_free(&follower.block);
}

void window_states_free(struct window_states *states)
{
	free(states->steps.items);
}
