#include "dump/symbols/address_space.h"

#include <stdlib.h>
#include <string.h>

const struct placement *address_space_placement_at(const struct address_space *space,
						   uint64_t address)
{
	FOR_EACH(placement, space->placements.all)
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

static struct place place_by_image(const struct address_space *space, uint64_t address)
{
	const struct placement *placement = address_space_placement_at(space, address);
	const struct image *image = crash_image_at(space->crash, address);

	/* A kernel may take over the firmware's memory, so a file that fits there outranks it. */
	if (image &&
	    (!placement || image->base == placement_load_address(placement) ||
	     image->base == placement->bias || placement->binary->asked_as == BINARY_MODULE))
		return (struct place){ address, image->name,           NULL,
				       true,    address - image->base, false };
	if (placement && placement->binary->asked_as == BINARY_MAP && placement->binary->is_linux)
		return (struct place){ .address = address, .image = "Linux" };
	/* Most maps do not say where their image starts. */
	if (placement && placement->binary->asked_as == BINARY_MAP)
		return (struct place){ .address = address,
				       .image = path_file_name(placement->binary->path) };
	if (placement)
		return (struct place){
			address, path_file_name(placement->binary->path),     NULL,
			true,    address - placement_load_address(placement), false
		};
	return (struct place){ .address = address,
			       .image =
				       in_captured_kernel(space->crash, address) ? "Linux" : NULL };
}

/* Takes the symbol from the first file that has a confirmed one, else from the first with any. */
struct place address_space_place(const struct address_space *space, uint64_t address)
{
	struct place place = place_by_image(space, address);

	FOR_EACH(placement, space->placements.all) {
		const struct symbol *symbol = placement_symbol_at(placement, address);
		bool is_unchecked = placement_name_trust(placement, address) == NAME_UNCHECKED;

		if (!symbol || symbol->is_in_module || (is_unchecked && place.symbol))
			continue;
		place.symbol = symbol->name;
		place.has_offset = true;
		place.offset = address - placement->bias - symbol->address;
		place.is_unchecked = is_unchecked;
		if (!is_unchecked)
			break;
	}
	return place;
}

char *place_name_within(struct place place, size_t width)
{
	char *name = symbol_name_within(place.symbol, width - place.is_unchecked);

	if (!place.is_unchecked)
		return name;
	char *marked = xformat("%s" UNCHECKED_MARK, name);

	free(name);
	return marked;
}

char *place_text_within(struct place place, size_t name_width)
{
	if (!place.has_offset)
		return xformat("0x%lx", place.address);
	char *name = place.symbol ? place_name_within(place, name_width) : xstrdup(place.image);

	if (!place.offset)
		return name;
	char *text = xformat("%s+0x%lx", name, place.offset);

	free(name);
	return text;
}

char *place_text(struct place place)
{
	return place_text_within(place, LONGEST_SHOWN_NAME);
}

char *place_full_text(struct place place)
{
	return place_text_within(place, SIZE_MAX);
}

struct source_lines address_space_lines(const struct address_space *space, uint64_t address)
{
	FOR_EACH(placement, space->placements.all)
		if (placement->binary->debug_info && placement_range_at(placement, address) &&
		    placement_name_trust(placement, address) != NAME_CONTRADICTED)
			return debug_info_lines(placement->binary->debug_info,
						address - placement->bias);
	return (struct source_lines){ 0 };
}

struct span address_space_file_bytes(const struct address_space *space, uint64_t address)
{
	FOR_EACH(placement, space->placements.all) {
		const struct binary_range *range = placement_range_at(placement, address);

		if (range && range->bytes.size)
			return span_from(range->bytes, address - placement->bias - range->address);
	}
	return (struct span){ 0 };
}

struct span address_space_trusted_bytes(const struct address_space *space, uint64_t address)
{
	const struct saved_page *page = memory_copy_page(&space->memory, address);
	uint64_t next_page = align_down(address, SAVED_PAGE_SIZE) + SAVED_PAGE_SIZE;

	if (!page || page->trust != PAGE_CONFIRMED)
		return (struct span){ 0 };
	struct span saved = memory_copy_code(&space->memory, address);
	/* An instruction may cross into the next page, so stop short of a refuted page. */
	return saved.size > next_page - address && page[1].trust == PAGE_REFUTED
		       ? span_first(saved, next_page - address)
		       : saved;
}

enum code_origin address_space_decode(const struct address_space *space, uint64_t address,
				      unsigned bits, struct insn *insn)
{
	if (insn_decode(address_space_trusted_bytes(space, address), address, bits, insn))
		return CODE_MEMORY;
	/* What a file has in its data says nothing of code that was put there later. */
	if (address_space_section_kind(space, address) == SECTION_CODE &&
	    insn_decode(address_space_file_bytes(space, address), address, bits, insn)) {
		insn->is_from_module_file =
			address_space_placement_at(space, address)->binary->asked_as ==
			BINARY_MODULE;
		return CODE_FILE;
	}
	const struct saved_page *page = memory_copy_page(&space->memory, address);

	if (page && page->trust == PAGE_UNCHECKED &&
	    insn_decode(memory_copy_code(&space->memory, address), address, bits, insn))
		return CODE_UNCHECKED_MEMORY;
	return CODE_NONE;
}

uint64_t address_space_call_before(const struct address_space *space, uint64_t address,
				   unsigned bits)
{
	uint64_t indirect = 0;
	struct insn insn;

	for (uint64_t length = SHORTEST_CALL; length <= LONGEST_CALL; length++) {
		if (!address_space_decode(space, address - length, bits, &insn) ||
		    insn.length != length)
			continue;
		if (insn.branch_type == BRANCH_CALL)
			return insn.address;
		if (insn.branch_type == BRANCH_INDIRECT_CALL)
			indirect = insn.address;
	}
	return indirect;
}

const struct linux_patch *address_space_patch_at(const struct address_space *space,
						 uint64_t address)
{
	const struct placement *placement = address_space_placement_at(space, address);

	return placement ? linux_patch_at(&placement->binary->patches, address - placement->bias)
			 : NULL;
}

enum section_kind address_space_section_kind(const struct address_space *space, uint64_t address)
{
	const struct placement *placement = address_space_placement_at(space, address);

	if (placement && placement_name_trust(placement, address) == NAME_CONTRADICTED)
		return SECTION_OF_IMAGE;
	if (placement)
		return placement_range_at(placement, address)->is_code ? SECTION_CODE
								       : SECTION_DATA;
	return crash_image_at(space->crash, address) || in_captured_kernel(space->crash, address)
		       ? SECTION_OF_IMAGE
		       : SECTION_UNKNOWN;
}

bool address_space_is_firmware(const struct address_space *space, uint64_t address)
{
	const struct image *image = crash_image_at(space->crash, address);

	return image && image->role <= IMAGE_SHIM && !address_space_placement_at(space, address);
}

uint64_t address_space_load_address(const struct address_space *space, uint64_t address)
{
	struct place place = place_by_image(space, address);

	return place.has_offset ? address - place.offset : 0;
}

unsigned address_space_usual_bits(const struct address_space *space, uint64_t address)
{
	const struct placement *placement = address_space_placement_at(space, address);

	return placement ? placement->binary->bits : 64;
}
