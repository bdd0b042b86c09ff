#include "dump/flow/pt/code.h"

#include <stdlib.h>

#include "dump/linux/module_file.h"

#define LONGEST_BLOCK 64

/* Linux rewrites these once, all at about the same time. */
static bool depends_on_generation(enum linux_patch_kind kind)
{
	return kind == LINUX_PATCH_ALTERNATIVE || kind == LINUX_PATCH_PARAVIRT ||
	       kind == LINUX_PATCH_RETPOLINE || kind == LINUX_PATCH_RETURN;
}

static bool is_static_call(enum linux_patch_kind kind)
{
	return kind == LINUX_PATCH_STATIC_CALL || kind == LINUX_PATCH_TRAMPOLINE;
}

unsigned code_rivals(const struct code_cache *code, uint32_t number)
{
	const struct patch_choice *choice = &code->choices.items[number - 1];
	const struct patch_site *site = &choice->site;
	unsigned possible = (1U << site->variant_count) - 1;

	/* The blocks of an open site and of a static call carry their own doubts. */
	if (site->is_open || (site->kind == LINUX_PATCH_FTRACE && !site_is_hooked(site)))
		possible = 0;
	else if (is_static_call(site->kind))
		possible = 1;
	else if (choice->depends_on_generation && site->is_known)
		possible = code->watched_traits & BLOCK_STARTS_SITE ? 1U | 1U << site->file_variant
								    : 0;
	return possible & ~(1U << code_variant(code, choice));
}

/* The number plus one of the site that covers the address, or 0. */
static uint32_t choice_at(struct code_cache *code, uint64_t address)
{
	const struct placement *placement = address_space_placement_at(code->space, address);
	const struct linux_patch *patch = address_space_patch_at(code->space, address);

	/* The other kinds of patch change no branch. */
	if (!patch || patch->kind > LINUX_PATCH_STATIC_KEY)
		return code->rewrites.count ? (uint32_t)*pair_map_at(&code->rewrites, address, 0)
					    : 0;
	size_t *number =
		pair_map_at(&code->choice_numbers, patch->address + placement->bias, patch->size);
	if (!*number) {
		LIST_ADD(code->choices,
			 { .site = patch_site_make(&code->precedents,
						   (struct placed_patch){ placement, patch }),
			   .depends_on_generation = depends_on_generation(patch->kind) });
		*number = code->choices.count;
	}
	return code->choices.items[*number - 1].site.variant_count ? (uint32_t)*number : 0;
}

static bool decode(const struct code_cache *code, struct block *block, uint64_t address,
		   struct insn *insn)
{
	if (!block->choice) {
		enum code_origin origin =
			address_space_decode(code->space, address, block->bits, insn);

		if (origin == CODE_UNCHECKED_MEMORY)
			block->page_doubts |= DOUBT_UNKNOWN_CODE;
		return origin != CODE_NONE;
	}
	const struct patch_choice *choice = &code->choices.items[block->choice - 1];
	struct span variant = site_variant(&choice->site, block->variant);

	return insn_decode(span_from(variant, address - choice->site.address), address, block->bits,
			   insn);
}

static void end_with(struct block *block, const struct insn *insn)
{
	const ZydisDecodedOperand *first = &insn->operands[0];

	block->length = insn->length;
	block->branch_type = insn->branch_type;
	block->target = insn->target;
	if (insn->is_direct && first->type == ZYDIS_OPERAND_TYPE_POINTER)
		block->far_segment = first->ptr.segment;
	/* To PT, entering a guest is a far branch. */
	if (insn_is(insn, ZYDIS_MNEMONIC_VMLAUNCH) || insn_is(insn, ZYDIS_MNEMONIC_VMRESUME))
		block->branch_type = BRANCH_FAR;
	block->end = block->branch_type != BRANCH_UNKNOWN ? BLOCK_BRANCHES
		     : insn_is_trap(insn)                 ? BLOCK_TRAPS
							  : BLOCK_FALLS;
}

static bool loads_table(const struct insn *insn)
{
	const ZydisDecodedOperand *first = &insn->operands[0];

	return insn_is(insn, ZYDIS_MNEMONIC_LIDT) || insn_is(insn, ZYDIS_MNEMONIC_LGDT) ||
	       insn_is(insn, ZYDIS_MNEMONIC_LTR) ||
	       (insn_is(insn, ZYDIS_MNEMONIC_MOV) && first->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		ZydisRegisterGetClass(first->reg.value) == ZYDIS_REGCLASS_CONTROL);
}

static void find_end(struct code_cache *code, struct block *block)
{
	struct insn insn;

	for (uint64_t at = block->start;; at += insn.length) {
		block->last = at;
		block->boundaries |= BIT64(at - block->start);
		if (!decode(code, block, at, &insn) || insn.status == INSN_UNKNOWN) {
			block->end = BLOCK_NO_CODE;
			return;
		}
		end_with(block, &insn);
		code->table_load_count += loads_table(&insn);
		if (insn_is(&insn, ZYDIS_MNEMONIC_SERIALIZE))
			block->sign = SIGN_SERIALIZES;
		if (block->end != BLOCK_FALLS || at + insn.length - block->start >= LONGEST_BLOCK ||
		    choice_at(code, at + insn.length) != block->choice)
			return;
	}
}

/* Makes a patch site of the first instruction that branches differently from the file's. */
static bool find_rewrite(struct code_cache *code, const struct block *block)
{
	size_t size = block->last + block->length - block->start;
	struct span saved =
		span_first(address_space_trusted_bytes(code->space, block->start), size);
	struct span file =
		saved.size ? span_first(address_space_file_bytes(code->space, block->start), size)
			   : saved;

	if (!file.size || file.size != saved.size || span_equal(saved, file))
		return false;
	for (size_t at = 0, start = 0; at < saved.size; at++) {
		start = block_has_instruction_at(block, block->start + at) ? at : start;
		if (saved.data[at] == file.data[at])
			continue;
		struct patch_site site =
			patch_site_of_rewrite(code->space, block->start + start, block->bits);
		if (site.variant_count) {
			LIST_ADD(code->choices, { .site = site });
			for (size_t i = 0; i < site.size; i++)
				*pair_map_at(&code->rewrites, site.address + i, 0) =
					code->choices.count;
			return true;
		}
		while (at + 1 < saved.size &&
		       !block_has_instruction_at(block, block->start + at + 1))
			at++;
	}
	return false;
}

static void add_traits_of_site(struct block *block, const struct patch_site *site)
{
	/* A return makes the same packet through a thunk as without one. */
	if (site->address == block->start && site->variant_count > 1)
		block->traits |= site->kind == LINUX_PATCH_RETURN ? BLOCK_STARTS_SITE
								  : BLOCK_STARTS_SITE | BLOCK_FORKS;
	if (block->traits & BLOCK_STARTS_SITE && site->kind == LINUX_PATCH_FTRACE &&
	    !site_is_hooked(site))
		block->traits |= BLOCK_IS_FENTRY;
	if (block->end != BLOCK_BRANCHES)
		return;
	/* A static call can have led to any function. */
	if (site->is_open || (is_static_call(site->kind) && block->variant))
		block->doubts |= DOUBT_UNKNOWN_CODE;
	else if (is_static_call(site->kind))
		block->doubts |= DOUBT_STATIC_CALL;
}

/* Linux's table of static keys is found by its symbols. */
static bool has_patch_tables(const struct binary *binary, uint64_t linked)
{
	return binary_bytes_at(binary, linked).size && !binary->patches.unreadable_kinds &&
	       (!binary->is_linux || binary->symbols.symbols.count);
}

static void add_traits_of_kernel(struct block *block, const struct address_space *space)
{
	const struct placement *placement = address_space_placement_at(space, block->start);
	bool is_in_module = placement && placement->binary->asked_as == BINARY_MODULE;

	if (!placement || !has_patch_tables(placement->binary, block->start - placement->bias))
		block->doubts |= DOUBT_NO_PATCH_TABLE;
	if (!placement || is_in_module)
		block->page_doubts |= DOUBT_MODULE_FREED;
	else if (!block->sign)
		block->sign = patch_sign_at(placement, block->start);
	/* A module's file does not say where a call to another module leads. */
	if (is_in_module && block->end == BLOCK_BRANCHES && module_address_is_parked(block->target))
		block->end = BLOCK_NO_CODE;
}

/* A block lies wholly inside one site, or outside all. */
static struct block measure(struct code_cache *code, uint64_t start, unsigned bits)
{
	struct block block = { .start = start,
			       .choice = choice_at(code, start),
			       .bits = (uint8_t)bits };

	if (block.choice)
		block.variant = (uint8_t)code_variant(code, &code->choices.items[block.choice - 1]);
	find_end(code, &block);
	return block;
}

static struct block build(struct code_cache *code, uint64_t start, unsigned bits)
{
	struct block block = measure(code, start, bits);

	if (!block.choice && find_rewrite(code, &block))
		block = measure(code, start, bits);
	if (block.choice)
		add_traits_of_site(&block, &code->choices.items[block.choice - 1].site);
	if (start >= KERNEL_SPACE)
		add_traits_of_kernel(&block, code->space);
	if (block.doubts || block.page_doubts || block.sign)
		block.traits |= BLOCK_IS_LOGGED;
	return block;
}

static uint32_t cached(struct code_cache *code, uint64_t address, unsigned bits, unsigned variant)
{
	size_t *number = pair_map_at(&code->block_numbers, address, variant << 8 | bits);

	if (!*number) {
		code->previous = NULL; /* the list may move */
		LIST_ADD(code->blocks, build(code, address, bits));
		*number = code->blocks.count;
	}
	return (uint32_t)*number;
}

static uint32_t search(struct code_cache *code, uint64_t address, unsigned bits)
{
	uint32_t number = cached(code, address, bits, MAX_VARIANTS);
	const struct block *first = &code->blocks.items[number - 1];
	unsigned variant =
		first->choice ? code_variant(code, &code->choices.items[first->choice - 1]) : 0;

	return variant == first->variant ? number : cached(code, address, bits, variant);
}

struct block *code_look_up(struct code_cache *code, uint64_t address, unsigned bits)
{
	uint32_t stale = *code_link(code, address);
	bool is_variant = stale && code->blocks.items[stale - 1].start == address;
	uint32_t number = is_variant ? code->blocks.items[stale - 1].other_variant : 0;

	if (!code_if_current(code, number, address, bits))
		number = search(code, address, bits);
	if (is_variant)
		code->blocks.items[stale - 1].other_variant = number;
	*code_link(code, address) = number;
	return &code->blocks.items[number - 1];
}

void code_free(struct code_cache *code)
{
	FOR_EACH(choice, code->choices)
		free(choice->site.variants);
	free(code->choices.items);
	free(code->blocks.items);
	pair_map_free(&code->block_numbers);
	pair_map_free(&code->choice_numbers);
	pair_map_free(&code->rewrites);
	precedents_free(&code->precedents);
}
