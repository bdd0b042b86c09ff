#include "efi/harvest/trace_ending.h"

#include "boot/trace/linux_layout.h"
#include "efi/harvest/code_block.h"
#include "efi/harvest/code_survival.h"

/* The most branches that returning from a write to ACPI's reset register takes. */
#define BRANCHES_AFTER_WRITE 2
/* The most branches that returning from an lidt takes, including return thunks. */
#define BRANCHES_AFTER_LIDT 12
/* The most branches from one call of udelay() to the next, including return thunks. */
#define BRANCHES_BETWEEN_DELAYS 16
#define LOOP_ROUNDS 3
#define BYTES_BEFORE_LOOP 32

/* Hobby and research kernels mostly use one of these virtual-to-physical offsets. */
static const uint64_t usual_offsets[] = { KERNEL_SPACE, 0xffff800000000000, 0xc0000000 };

static uint32_t times_taken(const struct branch_list *list, uint32_t index)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i <= index; i++)
		count += list->branches[i].from == list->branches[index].from;
	return count;
}

/*
 * No later branch confirms this code. Firmware often reuses the pages of Linux's modules, and Linux
 * asks for no reset from a module, so a port write that seems to be there is not believed.
 */
static struct block_effects read_final_block(const struct virtual_memory *space, uint64_t start)
{
	struct block_effects block = read_block(space, start, NOT_KNOWN);

	if (space->kernel.range_size && start >= KERNEL_SPACE + KERNEL_IMAGE_SPACE) {
		block.writes_reset_port = false;
		block.unknown_port_writes = 0;
	}
	return block;
}

static bool stops_at_system_instruction(struct block_effects final)
{
	return final.last == INSTRUCTION_SYSTEM && !final.has_passed_conditional;
}

static bool may_have_faulted(struct block_effects final)
{
	return final.last == INSTRUCTION_UNKNOWN || stops_at_system_instruction(final);
}

/*
 * Each fetch of an unmapped handler enters that handler again. No code is there to read, but an
 * architectural LBR tells these records from those of a jump to itself.
 */
static bool ends_in_fault_loop(const struct branch_list *list)
{
	const struct branch *newest = &list->branches[list->count - 1];

	return newest->type == BRANCH_OTHER && newest->from == newest->to &&
	       times_taken(list, list->count - 1) >= LOOP_ROUNDS;
}

/* Instructions cannot be read backwards, so each start is tried. */
static bool loop_follows_request(const struct virtual_memory *space, uint64_t loop)
{
	for (uint64_t distance = 1; distance <= BYTES_BEFORE_LOOP; distance++) {
		struct block_effects block = read_block(space, loop - distance, loop);

		if (block.is_whole && block.writes_reset_port)
			return true;
	}
	return false;
}

static enum trace_ending ending_by_ports(const struct branch_list *list,
					 const struct virtual_memory *space,
					 bool reboot_is_in_doubt)
{
	if (list->count && ends_in_fault_loop(list))
		return ENDING_STOPS;
	struct code_survival code = code_survival_of(list, space, reboot_is_in_doubt);

	if (!code.has_final_code)
		return ENDING_UNKNOWN;
	uint32_t newest = list->count - 1, after_write = 0;
	struct block_effects final = read_final_block(space, list->branches[newest].to);
	unsigned unknown_port_writes = final.unknown_port_writes;
	bool has_port = final.has_reset_control_port, loads_idt = final.loads_idt;
	bool is_in_loop = times_taken(list, newest) >= LOOP_ROUNDS;
	bool waits = is_in_loop || final.last == INSTRUCTION_HALT;

	for (uint32_t i = 0; i < newest; i++) {
		struct block_effects block =
			read_block(space, list->branches[i].to, list->branches[i + 1].from);

		if (block.is_whole && block.writes_reset_port)
			return ENDING_REQUESTS_RESET;
		loads_idt |= block.is_whole && block.loads_idt && newest - i <= BRANCHES_AFTER_LIDT;
		has_port |= block.is_whole && block.has_reset_control_port;
		if (block.is_whole && block.unknown_port_writes) {
			unknown_port_writes += block.unknown_port_writes;
			after_write = newest - i;
		}
	}
	if (final.writes_reset_port || (has_port && unknown_port_writes) ||
	    (is_in_loop && loop_follows_request(space, list->branches[newest].to)))
		return ENDING_REQUESTS_RESET;
	if (final.last == INSTRUCTION_BREAKPOINT && !final.has_passed_conditional)
		return ENDING_BREAKPOINT;
	/* ACPI's reset register comes from a table, and is written once. Serial output repeats. */
	if (unknown_port_writes == 1 && !may_have_faulted(final) &&
	    (waits || after_write <= BRANCHES_AFTER_WRITE))
		return ENDING_REQUESTS_RESET;
	/* Code that is lost may have held such a write. */
	if (code.newest_lost && (waits || (code.newest_lost <= BRANCHES_AFTER_WRITE &&
					   !stops_at_system_instruction(final) && !loads_idt)))
		return ENDING_UNKNOWN;
	return waits ? ENDING_WAITS : loads_idt ? ENDING_AFTER_LIDT : ENDING_STOPS;
}

/* What ran after the branch at `index`, up to the next one. */
static struct block_effects block_after(const struct branch_list *list, uint32_t index,
					const struct virtual_memory *space)
{
	uint64_t start = list->branches[index].to;

	return index + 1 == list->count ? read_final_block(space, start)
					: read_block(space, start, list->branches[index + 1].from);
}

/* A recursion or a walk through memory is a loop too, but it neither pauses nor stays in place. */
static bool only_waits(const struct branch_list *list, const struct virtual_memory *space)
{
	uint32_t newest = list->count - 1;
	bool pauses = false, may_fault = false;

	if (block_after(list, newest, space).last == INSTRUCTION_HALT)
		return true;
	for (uint32_t i = newest; i-- > 0;) {
		struct block_effects block = block_after(list, i, space);
		struct instruction branch = instruction_at(space, list->branches[i + 1].from);

		pauses |= block.pauses || block.reads_tsc;
		may_fault |= !block.is_whole || block.uses_pointer || branch.uses_pointer ||
			     !instruction_branches_to(branch, list->branches[i + 1].to);
		if (list->branches[i].from == list->branches[newest].from)
			break;
	}
	return pauses || !may_fault;
}

/* The reset register is one byte wide. Its address comes from a table, and so is not known. */
static bool ends_after_byte_store(const struct branch_list *list,
				  const struct virtual_memory *space)
{
	struct block_effects final = block_after(list, list->count - 1, space);

	if (final.stores_byte)
		return true;
	for (uint32_t age = 1; age <= BRANCHES_AFTER_WRITE && age < list->count; age++)
		if (block_after(list, list->count - 1 - age, space).stores_byte)
			return !may_have_faulted(final);
	return false;
}

/* After a request, Linux and Xen only call udelay(), which pushes the request out of the trace. */
static bool has_timed_delay(const struct branch_list *list, const struct virtual_memory *space,
			    uint32_t most_age)
{
	for (uint32_t i = list->count - (uint32_t)min_u64(list->count, most_age); i < list->count;
	     i++)
		if (times_taken(list, i) >= LOOP_ROUNDS && block_after(list, i, space).reads_tsc)
			return true;
	return false;
}

/* If the reset is later than their delay, they triple-fault on purpose. */
static enum trace_ending allow_for_udelay(const struct branch_list *list,
					  const struct virtual_memory *space,
					  enum trace_ending ending, enum reboot_evidence reboot)
{
	uint32_t newest = list->count - 1;

	if (ending >= ENDING_AFTER_LIDT && reboot != REBOOT_RULED_OUT)
		return has_timed_delay(list, space, list->count) ? ENDING_LAST_RESORT : ending;
	if (reboot != REBOOT_IN_DOUBT || ending == ENDING_UNKNOWN || ending > ENDING_STOPS ||
	    stops_at_system_instruction(block_after(list, newest, space)))
		return ending;
	if (has_timed_delay(list, space, BRANCHES_BETWEEN_DELAYS))
		return ENDING_MAY_FOLLOW_REQUEST;
	/* Without a TSC the delay only counts, and AMD's single record shows too little of it. */
	return ending == ENDING_IDLES &&
			       (list->count == 1 || times_taken(list, newest) >= LOOP_ROUNDS)
		       ? ENDING_MAY_REQUEST_RESET
		       : ending;
}

enum trace_ending trace_ending_of(const struct branch_list *list,
				  const struct virtual_memory *space, struct reset_ways ways)
{
	enum trace_ending ending = ending_by_ports(list, space, ways.reboot == REBOOT_IN_DOUBT);

	if (ways.has_register_in_memory &&
	    (ending == ENDING_WAITS ||
	     (ending == ENDING_STOPS && ends_after_byte_store(list, space))))
		return ENDING_MAY_REQUEST_RESET;
	if (ending == ENDING_WAITS && only_waits(list, space))
		ending = ENDING_IDLES;
	return ways.is_linux_or_xen ? allow_for_udelay(list, space, ending, ways.reboot) : ending;
}

/* One exception again and again, with no iret or other indirect branch between them. */
static bool keeps_faulting(const struct branch_list *list, const struct virtual_memory *space)
{
	for (uint32_t i = 0; i < list->count; i++)
		if (instruction_at(space, list->branches[i].from).kind == INSTRUCTION_INDIRECT)
			return false;
	return times_taken(list, list->count - 1) >= LOOP_ROUNDS && ends_in_exception(list, space);
}

bool trace_shows_fault(const struct branch_list *list, const struct virtual_memory *space)
{
	struct block_effects final = block_after(list, list->count - 1, space);

	return (final.ends_in_ud2 && !final.has_passed_conditional) || ends_in_fault_loop(list) ||
	       keeps_faulting(list, space);
}

/* `space` stays as it is if the branches fit at none of those offsets. */
static bool try_usual_offsets(const struct branch_list *list, struct virtual_memory *space)
{
	for (size_t i = 0; i < COUNT_OF(usual_offsets); i++) {
		struct virtual_memory guess = *space;
		uint32_t fitting = 0;

		guess.image = (struct linear_mapping){ .first = usual_offsets[i],
						       .size = MIB(1024),
						       .offset = usual_offsets[i] };
		for (const struct branch *each = list->branches;
		     each < list->branches + list->count; each++)
			fitting += in_range(each->from, guess.image.first, guess.image.size) &&
				   instruction_may_branch_to(instruction_at(&guess, each->from),
							     each->to);
		if (fitting > list->count / 2) {
			*space = guess;
			return true;
		}
	}
	return false;
}

enum trace_ending trace_ending_search(const struct branch_list *list, struct virtual_memory *space,
				      struct reset_ways ways)
{
	enum trace_ending ending = trace_ending_of(list, space, ways);

	return ending == ENDING_UNKNOWN && try_usual_offsets(list, space)
		       ? trace_ending_of(list, space, ways)
		       : ending;
}

/* One call again and again, with no return between. */
static bool only_recurses(const struct branch_list *list, const struct virtual_memory *space)
{
	bool recurses = false;

	for (uint32_t i = 0; i < list->count; i++) {
		struct instruction branch = instruction_at(space, list->branches[i].from);

		if (branch.kind != INSTRUCTION_CONDITIONAL && branch.kind != INSTRUCTION_DIRECT)
			return false;
		recurses |= branch.is_call && times_taken(list, i) >= LOOP_ROUNDS;
	}
	return recurses;
}

bool trace_ends_in_ordinary_code(const struct branch_list *list, const struct virtual_memory *space,
				 uint64_t *physical)
{
	uint32_t newest = list->count - 1;
	struct block_effects final = block_after(list, newest, space);

	return virtual_memory_locate(space, list->branches[newest].to, physical) &&
	       !only_recurses(list, space) &&
	       (times_taken(list, newest) >= LOOP_ROUNDS || !final.has_rare_opcode ||
		final.has_passed_conditional);
}
