#include "dump/flow/pt/patch_site.h"

#include <string.h>

#define LONGEST_REWRITE 32
#define LSM_KEY_PREFIX "security_hook_active_"

struct variant_builder {
	struct precedents *precedents;
	struct placed_patch placed;
	struct patch_site site;
};

/* Returns the variant's index. */
static uint8_t add_variant(struct variant_builder *builder, const uint8_t *bytes)
{
	struct patch_site *site = &builder->site;
	uint8_t variant = 0;

	while (variant < site->variant_count &&
	       memcmp(site_variant(site, variant).data, bytes, site->size) != 0)
		variant++;
	if (variant == MAX_VARIANTS)
		return 0;
	if (variant == site->variant_count)
		memcpy(site->variants + (size_t)site->variant_count++ * site->size, bytes,
		       site->size);
	return variant;
}

static void add_made(struct variant_builder *builder, struct site_code variant)
{
	add_variant(builder, variant.bytes);
}

static void add_instruction(struct variant_builder *builder, const char *bytes)
{
	add_made(builder, site_moved(span_of(bytes, strlen(bytes)), 0, 0));
}

/* The function that the kernel's file has in that slot of pv_ops. */
static void add_native_call(struct variant_builder *builder)
{
	const struct address_space *space = builder->precedents->space;
	uint64_t slot = site_paravirt_slot(builder->placed), function;
	const struct placement *kernel = slot ? address_space_placement_at(space, slot) : NULL;

	if (!kernel ||
	    !span_read(address_space_file_bytes(space, slot), 0, &function, sizeof(function)))
		return;
	add_made(builder, site_branching(builder->placed, OPCODE_CALL, function + kernel->bias));
	add_made(builder, site_of_nops()); /* for a function that does nothing */
}

/* A call in the replacement of a paravirt site stands for the function that pv_ops has. */
static void add_replacement(struct variant_builder *builder, struct placed_patch alternative)
{
	struct site_code variant = site_replacement(alternative);

	if (variant.bytes[0] == OPCODE_CALL && site_paravirt_slot(alternative))
		add_native_call(builder);
	else
		add_made(builder, variant);
}

/*
 * Of several replacements for one site, the last that applies wins. Returns whether the saved sites
 * show which one that is, or that none applies.
 */
static bool add_replacements(struct variant_builder *builder, bool applied_only)
{
	const struct linux_patch *first = first_patch_of_site(builder->placed);
	bool is_known = true, has_applied = false;

	for (size_t i = (size_t)(last_patch_of_site(builder->placed) - first) + 1; i-- > 0;) {
		struct placed_patch alternative = { builder->placed.placement, first + i };

		if (first[i].kind != LINUX_PATCH_ALTERNATIVE)
			continue;
		enum switch_state state =
			applied_only ? precedents_switch(builder->precedents, alternative)
				     : SWITCH_CHANGED;
		is_known &= has_applied || state != SWITCH_UNKNOWN;
		has_applied |= state == SWITCH_CHANGED;
		if (state == SWITCH_CHANGED)
			add_replacement(builder, alternative);
	}
	return is_known;
}

/* A static call goes straight to where its trampoline would lead. */
static void add_static_call(struct variant_builder *builder, struct span file)
{
	struct insn jump;

	if (file.size == NEAR_BRANCH_SIZE &&
	    address_space_decode(builder->precedents->space, patch_target(builder->placed), 64,
				 &jump) &&
	    jump.branch_type == BRANCH_JUMP)
		add_made(builder, site_branching(builder->placed, file.data[0], jump.target));
}

static void add_possible_variants(struct variant_builder *builder, struct span file)
{
	struct placed_patch placed = builder->placed;

	switch (placed.patch->kind) {
	case LINUX_PATCH_STATIC_KEY:
		/* A saved site is one of the two already, whichever nop it has. */
		if (builder->site.variant_count < 2 ||
		    starts_with_jump(site_variant(&builder->site, 0)) == starts_with_jump(file))
			add_made(builder, starts_with_jump(file)
						  ? site_of_nops()
						  : site_branching(placed, OPCODE_JUMP,
								   patch_target(placed)));
		break;
	case LINUX_PATCH_STATIC_CALL:
		add_static_call(builder, file);
		add_made(builder, site_of_nops());
		break;
	case LINUX_PATCH_RETPOLINE:
		/* Which register it goes through makes no difference to the packets. */
		if (file.data[0] == OPCODE_CALL || file.data[0] == OPCODE_JUMP)
			add_instruction(builder,
					file.data[0] == OPCODE_CALL ? "\xff\xd0" : "\xff\xe0");
		break;
	case LINUX_PATCH_ALTERNATIVE:
	case LINUX_PATCH_PARAVIRT:
		add_native_call(builder);
		add_replacements(builder, false);
		break;
	case LINUX_PATCH_FTRACE:
		add_made(builder, site_of_nops());
		break;
	default:
		break;
	}
}

/* Whether a return or a thunk's call lies in the site, which Linux patches on its own as well. */
static bool has_inner_site(struct placed_patch placed)
{
	const struct linux_patches *patches = &placed.placement->binary->patches;

	for (const struct linux_patch *other = first_patch_of_site(placed);
	     other < patches->sites.items + patches->sites.count &&
	     in_range(other->address, placed.patch->address, placed.patch->size);
	     other++)
		if (other->kind > LINUX_PATCH_PARAVIRT && other->kind <= LINUX_PATCH_STATIC_KEY)
			return true;
	return false;
}

/* For a site whose page did not survive, infers variants from the sites that did. */
static void add_likely_variants(struct variant_builder *builder, struct span file)
{
	struct placed_patch placed = builder->placed;
	struct patch_site *site = &builder->site;
	const struct twin *twin = precedents_twin(builder->precedents, placed);
	bool is_listed = site->kind == LINUX_PATCH_STATIC_KEY;

	if (twin)
		add_made(builder, site_moved(site_in_memory(builder->precedents->space, twin->site),
					     patch_address(twin->site), site->address));
	if (site->kind == LINUX_PATCH_ALTERNATIVE) {
		site->is_known = add_replacements(builder, true);
		is_listed = !site_paravirt_slot(placed) && !has_inner_site(placed);
	} else {
		enum switch_state state = precedents_switch(builder->precedents, placed);

		site->is_known = state != SWITCH_UNKNOWN;
		if (state == SWITCH_CHANGED)
			add_possible_variants(builder, file);
	}
	/* A call through pv_ops is made direct whatever the CPU is. */
	if (!site->variant_count && builder->precedents->has_direct_paravirt)
		add_native_call(builder);
	site->is_known = twin ? !twin->is_disputed : site->is_known && is_listed;
	site->is_open = !site->is_known && !is_listed;
}

static uint64_t key_of(struct placed_patch placed)
{
	uint64_t key = placed.patch->condition + placed.placement->bias;

	return placed.patch->kind == LINUX_PATCH_STATIC_KEY && !is_unresolved(placed, key)
		       ? key
		       : patch_address(placed);
}

/*
 * From Linux 6.12 on, each security hook has a row of keys. Those in use are switched on once, at
 * boot. The spare ones make no packet either way, so nothing else could rule their jumps out.
 */
static bool is_spare_lsm_key(const struct variant_builder *builder, struct span file)
{
	struct placed_patch placed = builder->placed;

	if (placed.patch->kind != LINUX_PATCH_STATIC_KEY || !builder->site.is_known ||
	    starts_with_jump(site_variant(&builder->site, 0)) != starts_with_jump(file))
		return false;
	const struct symbol *key =
		symbol_table_at(&placed.placement->binary->symbols, placed.patch->condition);

	return key && strncmp(key->name, LSM_KEY_PREFIX, strlen(LSM_KEY_PREFIX)) == 0;
}

struct patch_site patch_site_make(struct precedents *precedents, struct placed_patch placed)
{
	struct span saved = site_in_memory(precedents->space, placed), file = site_in_file(placed);
	struct variant_builder builder = {
		precedents,
		placed,
		{ .address = patch_address(placed),
		  .key = key_of(placed),
		  .size = (uint8_t)placed.patch->size,
		  .kind = placed.patch->kind,
		  .is_known = saved.size,
		  .variants = xcalloc(MAX_VARIANTS, placed.patch->size) },
	};

	if (saved.size)
		add_variant(&builder, saved.data);
	if (file.size < placed.patch->size)
		return builder.site;
	/* The packets alone tell the form of an ftrace site. */
	if (!saved.size && placed.patch->kind != LINUX_PATCH_FTRACE)
		add_likely_variants(&builder, file);
	builder.site.file_variant = add_variant(&builder, file.data);
	if (!is_spare_lsm_key(&builder, file))
		add_possible_variants(&builder, file);
	return builder.site;
}

/*
 * The length up to the first instruction boundary that both versions share. 0 if their first
 * instructions branch alike, or if there is no such boundary.
 */
static size_t size_of_rewrite(const struct span code[2], uint64_t address, unsigned bits)
{
	struct insn insns[2];

	if (!insn_decode(code[0], address, bits, &insns[0]) ||
	    !insn_decode(code[1], address, bits, &insns[1]) ||
	    (insns[0].branch_type == insns[1].branch_type &&
	     (!insns[0].is_direct || insns[0].target == insns[1].target)))
		return 0;
	size_t ends[2] = { insns[0].length, insns[1].length };
	while (ends[0] != ends[1]) {
		size_t behind = ends[1] < ends[0];

		if (!insn_decode(span_from(code[behind], ends[behind]), address, bits, &insns[0]))
			return 0;
		ends[behind] += insns[0].length;
	}
	return ends[0];
}

struct patch_site patch_site_of_rewrite(const struct address_space *space, uint64_t address,
					unsigned bits)
{
	const struct placement *placement = address_space_placement_at(space, address);
	const struct span code[2] = {
		span_first(address_space_trusted_bytes(space, address), LONGEST_REWRITE),
		span_first(address_space_file_bytes(space, address), LONGEST_REWRITE),
	};
	size_t size = placement ? size_of_rewrite(code, address, bits) : 0;

	/* If little matches the file, another program has replaced it. */
	if (!size || !memory_resembles(&space->memory, placement->binary, placement->bias, address))
		return (struct patch_site){ 0 };
	struct variant_builder builder = {
		.site = { .address = address,
			  .key = address,
			  .size = (uint8_t)size,
			  .kind = LINUX_PATCH_STATIC_KEY,
			  .is_known = true,
			  .changes_unseen = !binary_is_of_linux(placement->binary),
			  .variants = xcalloc(MAX_VARIANTS, size) },
	};
	add_variant(&builder, code[0].data);
	builder.site.file_variant = add_variant(&builder, code[1].data);
	return builder.site;
}
