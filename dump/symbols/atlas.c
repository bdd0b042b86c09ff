#include "dump/symbols/atlas.h"

#include <string.h>

const struct placement *atlas_placement_at(const struct atlas *atlas, uint64_t address)
{
	FOR_EACH(placement, atlas->placements.all)
		if (placement_range_at(placement, address))
			return placement;
	return NULL;
}

static bool in_captured_kernel(const struct crash *crash, uint64_t address)
{
	const struct record_kernel *kernel = &crash->kernel;

	return in_range(address - kernel->virtual_offset, kernel->range_base, kernel->range_size) ||
	       in_range(address, kernel->range_base, kernel->range_size);
}

static struct place place_by_image(const struct atlas *atlas, uint64_t address)
{
	const struct placement *placement = atlas_placement_at(atlas, address);
	const struct image *image = crash_image_at(atlas->crash, address);

	/* A kernel may take over the firmware's memory, so a file that fits there outranks it. */
	if (image &&
	    (!placement || image->base == placement_load_address(placement) ||
	     image->base == placement->bias || placement->binary->asked_as == BINARY_MODULE))
		return (struct place){ address, image->name, NULL, true, address - image->base };
	if (placement && placement->binary->asked_as == BINARY_MAP && placement->binary->is_linux)
		return (struct place){ .address = address, .image = "Linux" };
	if (placement)
		return (struct place){ address, path_file_name(placement->binary->path), NULL, true,
				       address - placement_load_address(placement) };
	return (struct place){ .address = address,
			       .image =
				       in_captured_kernel(atlas->crash, address) ? "Linux" : NULL };
}

struct place atlas_place(const struct atlas *atlas, uint64_t address)
{
	struct place place = place_by_image(atlas, address);

	FOR_EACH(placement, atlas->placements.all) {
		uint64_t linked = address - placement->bias;
		const struct symbol *symbol =
			placement_range_at(placement, address)
				? symbol_table_at(&placement->binary->symbols, linked)
				: NULL;

		if (symbol && !symbol->is_in_module)
			return (struct place){ address, place.image, symbol->name, true,
					       linked - symbol->address };
	}
	return place;
}

bool is_thunk_name(const char *name)
{
	if (!name)
		return false;
	return (strstr(name, "thunk") && (strstr(name, "return") || strstr(name, "indirect"))) ||
	       (strncmp(name, "srso_", strlen("srso_")) == 0 && strstr(name, "safe_ret"));
}

bool atlas_is_thunk(const struct atlas *atlas, uint64_t address)
{
	return is_thunk_name(atlas_place(atlas, address).symbol);
}

char *place_text(struct place place)
{
	const char *name = place.symbol ? place.symbol : place.image;

	if (!place.has_offset)
		return xformat("0x%lx", place.address);
	return place.offset ? xformat("%s+0x%lx", name, place.offset) : xstrdup(name);
}

struct source_lines atlas_lines(const struct atlas *atlas, uint64_t address)
{
	FOR_EACH(placement, atlas->placements.all)
		if (placement->binary->debug_info && placement_range_at(placement, address))
			return debug_info_lines(placement->binary->debug_info,
						address - placement->bias);
	return (struct source_lines){ 0 };
}

struct span atlas_file_bytes(const struct atlas *atlas, uint64_t address)
{
	FOR_EACH(placement, atlas->placements.all) {
		const struct binary_range *range = placement_range_at(placement, address);

		if (range && range->bytes.size)
			return span_from(range->bytes, address - placement->bias - range->address);
	}
	return (struct span){ 0 };
}

struct span atlas_trusted_bytes(const struct atlas *atlas, uint64_t address)
{
	const struct saved_page *page = memory_copy_page(&atlas->memory, address);
	uint64_t next_page = align_down(address, SAVED_PAGE_SIZE) + SAVED_PAGE_SIZE;

	if (!page || page->trust != PAGE_CONFIRMED)
		return (struct span){ 0 };
	struct span saved = memory_copy_code(&atlas->memory, address);
	/* An instruction may reach into the next page, which is then the extent's too. */
	return saved.size > next_page - address && page[1].trust == PAGE_REFUTED
		       ? span_first(saved, next_page - address)
		       : saved;
}

enum code_origin atlas_decode(const struct atlas *atlas, uint64_t address, unsigned bits,
			      struct insn *insn)
{
	const struct saved_page *page = memory_copy_page(&atlas->memory, address);
	enum page_trust trust = page ? page->trust : PAGE_REFUTED;
	struct span saved = memory_copy_code(&atlas->memory, address);

	if (insn_decode(atlas_trusted_bytes(atlas, address), address, bits, insn))
		return CODE_MEMORY;
	/* What a file has in its data says nothing of code that was put there later. */
	if (atlas_ground(atlas, address) == GROUND_CODE &&
	    insn_decode(atlas_file_bytes(atlas, address), address, bits, insn))
		return CODE_FILE;
	if (trust == PAGE_UNCHECKED && insn_decode(saved, address, bits, insn))
		return CODE_UNCHECKED_MEMORY;
	return CODE_NONE;
}

uint64_t atlas_call_before(const struct atlas *atlas, uint64_t address, unsigned bits)
{
	uint64_t indirect = 0;
	struct insn insn;

	for (uint64_t length = SHORTEST_CALL; length <= LONGEST_CALL; length++) {
		if (!atlas_decode(atlas, address - length, bits, &insn) || insn.length != length)
			continue;
		if (insn.flow == BRANCH_CALL)
			return insn.address;
		if (insn.flow == BRANCH_INDIRECT_CALL)
			indirect = insn.address;
	}
	return indirect;
}

const struct linux_patch *atlas_patch_at(const struct atlas *atlas, uint64_t address)
{
	const struct placement *placement = atlas_placement_at(atlas, address);

	return placement ? linux_patch_at(&placement->binary->patches, address - placement->bias)
			 : NULL;
}

enum ground atlas_ground(const struct atlas *atlas, uint64_t address)
{
	const struct placement *placement = atlas_placement_at(atlas, address);

	if (placement)
		return placement_range_at(placement, address)->is_code ? GROUND_CODE : GROUND_DATA;
	return crash_image_at(atlas->crash, address) || in_captured_kernel(atlas->crash, address)
		       ? GROUND_IMAGE
		       : GROUND_UNKNOWN;
}

bool atlas_is_bystander(const struct atlas *atlas, uint64_t address)
{
	const struct image *image = crash_image_at(atlas->crash, address);

	return image && image->role <= IMAGE_SHIM && !atlas_placement_at(atlas, address);
}

uint64_t atlas_load_address(const struct atlas *atlas, uint64_t address)
{
	struct place place = place_by_image(atlas, address);

	return place.has_offset ? address - place.offset : 0;
}

unsigned atlas_usual_bits(const struct atlas *atlas, uint64_t address)
{
	const struct placement *placement = atlas_placement_at(atlas, address);

	return placement ? placement->binary->bits : 64;
}
