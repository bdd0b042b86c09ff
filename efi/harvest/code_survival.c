#include "efi/harvest/code_survival.h"

#include "boot/x86/descriptor.h"
#include "efi/harvest/code_block.h"
#include "efi/harvest/linux_memory.h"
#include "efi/harvest/own_kernel.h"
#include "efi/harvest/shared_callees.h"

/* A healthy CPU's last branches may include an interrupt and its return. */
#define LEAST_EXCEPTIONS 3

/* How a record compares with the instruction at its source. */
enum record_fit {
	FIT_NONE,
	FIT_EXCEPTION, /* which any instruction can raise */
	FIT_INDIRECT,
	FIT_RETURN, /* to the instruction after a call */
	FIT_EXACT,
};

struct record_fits {
	const struct branch_list *list;
	const struct virtual_memory *space;
	bool wants_proof;
	enum record_fit of[LBR_MAX_DEPTH];
};

static bool follows_call(const struct virtual_memory *space, uint64_t address)
{
	struct instruction before = instruction_at(space, address - CALL_SIZE);

	return before.kind == INSTRUCTION_DIRECT && before.size == CALL_SIZE;
}

/* Every switch of mode ends in one, and 64-bit mode has no such instruction. */
static bool is_direct_far_jump(const struct virtual_memory *space, struct branch branch)
{
	uint8_t code[4];
	uint64_t physical;

	for (size_t i = 0; i < sizeof(code); i++)
		if (!virtual_memory_read(space, branch.from + i, &code[i], 1, &physical))
			return false;
	const uint8_t *jump = code + (code[0] == OPERAND_SIZE_PREFIX);

	return jump[0] == OPCODE_FAR_JUMP && (jump[1] | jump[2] << 8) == (uint16_t)branch.to;
}

/* One place in fifty is an indirect branch by chance, so the code before it must agree too. */
static bool is_reached(const struct branch_list *list, uint32_t index,
		       const struct virtual_memory *space)
{
	uint64_t source = list->branches[index].from;
	uint64_t start = index ? list->branches[index - 1].to : source;

	return source - start >= MAX_BLOCK_SIZE || read_block(space, start, source).is_whole;
}

static enum record_fit fit_of(const struct branch_list *list, uint32_t index,
			      const struct virtual_memory *space)
{
	struct branch branch = list->branches[index];
	struct instruction found = instruction_at(space, branch.from);

	if (instruction_branches_to(found, branch.to) || is_direct_far_jump(space, branch))
		return FIT_EXACT;
	if (branch.type == BRANCH_OTHER)
		return found.kind == INSTRUCTION_INDIRECT ? FIT_INDIRECT : FIT_EXCEPTION;
	if (found.kind != INSTRUCTION_INDIRECT || !is_reached(list, index, space))
		return FIT_NONE;
	return follows_call(space, branch.to) ? FIT_RETURN : FIT_INDIRECT;
}

static struct record_fits fits_of(const struct branch_list *list,
				  const struct virtual_memory *space)
{
	struct record_fits fits = { .list = list, .space = space };

	for (uint32_t i = 0; i < list->count; i++)
		fits.of[i] = fit_of(list, i, space);
	return fits;
}

static bool may_be_exception(const struct record_fits *fits, uint32_t index)
{
	return fits->of[index] == FIT_NONE && fits->list->branches[index].type == BRANCH_UNKNOWN;
}

static void note_gate(struct record_fits *fits, uint64_t descriptor)
{
	if (!may_be_idt_gate(descriptor))
		return;
	uint64_t handler = gate_of_descriptor(descriptor, 0, false).offset;

	for (uint32_t i = 0; i < fits->list->count; i++)
		if (may_be_exception(fits, i) && (uint32_t)fits->list->branches[i].to == handler)
			fits->of[i] = FIT_EXCEPTION;
}

/* Whether a record is left that may be an exception's. `handler` gets the newest one's target. */
static bool wants_gate(const struct record_fits *fits, uint64_t *handler)
{
	for (uint32_t i = fits->list->count; i-- > 0;)
		if (may_be_exception(fits, i) &&
		    virtual_memory_locate(fits->space, fits->list->branches[i].to, handler))
			return true;
	return false;
}

/*
 * Where the LBR has no types, an exception looks just like a branch whose code is overwritten. But
 * a gate leads to its target. Linux has too many CPUs to search for each, and its log tells more.
 */
static void find_exceptions(struct record_fits *fits)
{
	struct ram_reader ram = fits->space->ram;
	uint64_t handler, words[PAGE_WORDS];

	if (fits->space->kernel.range_size || !wants_gate(fits, &handler))
		return;
	struct record_image image = image_around(handler);

	for (uint64_t at = 0; at < image.size && wants_gate(fits, &handler); at += X86_PAGE_SIZE)
		if (ram.read(ram.context, image.base + at, words, sizeof(words)))
			for (size_t i = 0; i < PAGE_WORDS; i++)
				note_gate(fits, words[i]);
}

/* Linux asks for no reset from a module or from user mode, so their pages do not matter. */
static bool may_hold_request(const struct virtual_memory *space, uint64_t address)
{
	return !space->kernel.range_size || linux_image_holds(&space->kernel, address);
}

static bool is_same_page(uint64_t one, uint64_t other)
{
	return one / X86_PAGE_SIZE == other / X86_PAGE_SIZE;
}

/* A repeated record is no further evidence. */
static bool is_repeated(const struct branch_list *list, uint32_t index)
{
	for (uint32_t i = 0; i < index; i++)
		if (list->branches[i].from == list->branches[index].from &&
		    list->branches[i].to == list->branches[index].to)
			return true;
	return false;
}

/* Code that patches itself has a misfit here and there, so the page's records are counted. */
static int support_of_page(const struct record_fits *fits, uint64_t address)
{
	int support = 0;

	for (uint32_t i = 0; i < fits->list->count; i++)
		if (is_same_page(fits->list->branches[i].from, address) &&
		    !is_repeated(fits->list, i))
			support += (fits->of[i] == FIT_EXACT) - (fits->of[i] == FIT_NONE);
	return support;
}

static bool is_first_from_page(const struct branch_list *list, uint32_t index)
{
	for (uint32_t i = 0; i < index; i++)
		if (is_same_page(list->branches[i].from, list->branches[index].from))
			return false;
	return true;
}

static bool belongs_with_matching_page(const struct record_fits *fits, uint64_t address)
{
	uint64_t physical;

	if (!virtual_memory_locate(fits->space, address, &physical) ||
	    virtual_memory_is_reused(fits->space, physical))
		return false;
	for (uint32_t i = 0; i < fits->list->count; i++) {
		uint64_t source = fits->list->branches[i].from;

		if (is_first_from_page(fits->list, i) && support_of_page(fits, source) > 0 &&
		    pages_share_callee(fits->space, address, source))
			return true;
	}
	return false;
}

/* An indirect branch fits any target, so a page with no other record needs other proof. */
static bool is_page_lost(const struct record_fits *fits, uint64_t address, bool needs_proof)
{
	if (!may_hold_request(fits->space, address))
		return false;
	int support = support_of_page(fits, address);

	return support < 0 ||
	       (!support && needs_proof && !belongs_with_matching_page(fits, address));
}

/* Reset code lies among the kernel's other code, or below 1 MiB so as to enter real mode. */
static bool is_wild(const struct virtual_memory *space, struct branch branch)
{
	uint64_t source, target;

	if (!virtual_memory_locate(space, branch.to, &target) || target < X86_PAGE_SIZE)
		return true;
	if (target < MIB(1) || !virtual_memory_locate(space, branch.from, &source))
		return false;
	struct own_kernel kernel = own_kernel_at(space, source);

	return !own_kernel_may_have_code_at(&kernel, target);
}

/* Other bytes hardly ever lead straight to a system instruction that has a two-byte opcode. */
static bool is_final_code_lost(const struct record_fits *fits)
{
	uint32_t newest = fits->list->count - 1;
	struct branch branch = fits->list->branches[newest];
	enum record_fit fit = fits->of[newest];
	bool needs_proof = fits->wants_proof && fit != FIT_EXCEPTION &&
			   (fit == FIT_EXACT || !is_wild(fits->space, branch));

	return is_page_lost(fits, branch.to,
			    needs_proof &&
				    !read_block(fits->space, branch.to, NOT_KNOWN).has_rare_opcode);
}

/* Whether any record fits too well for chance. A trace may consist only of exceptions. */
static bool is_confirmed(const struct record_fits *fits)
{
	uint32_t exceptions = 0;

	for (uint32_t i = 0; i < fits->list->count; i++) {
		if (fits->of[i] >= FIT_RETURN)
			return true;
		exceptions += fits->of[i] == FIT_EXCEPTION;
	}
	return exceptions >= LEAST_EXCEPTIONS;
}

static struct code_survival survival_by(const struct record_fits *fits)
{
	uint32_t count = fits->list->count;
	struct code_survival survival = { .has_final_code =
						  is_confirmed(fits) && !is_final_code_lost(fits) };

	for (uint32_t i = count; i-- > 0 && !survival.newest_lost;)
		if (is_page_lost(fits, fits->list->branches[i].from,
				 fits->wants_proof && fits->of[i] != FIT_EXCEPTION))
			survival.newest_lost = count - i;
	return survival;
}

struct code_survival code_survival_of(const struct branch_list *list,
				      const struct virtual_memory *space, bool wants_proof)
{
	if (!list->count)
		return (struct code_survival){ 0 };
	struct record_fits fits = fits_of(list, space);

	fits.wants_proof = wants_proof;
	struct code_survival survival = survival_by(&fits);

	if (survival.has_final_code && !survival.newest_lost)
		return survival;
	find_exceptions(&fits);
	return survival_by(&fits);
}

bool ends_in_exception(const struct branch_list *list, const struct virtual_memory *space)
{
	struct record_fits fits = fits_of(list, space);

	if (may_be_exception(&fits, list->count - 1))
		find_exceptions(&fits);
	return fits.of[list->count - 1] == FIT_EXCEPTION;
}
