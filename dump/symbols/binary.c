#include "dump/symbols/binary.h"

#include <stdlib.h>

#include "dump/linux/data_section.h"
#include "dump/objfile/map_file.h"
#include "dump/objfile/pe.h"
#include "dump/symbols/built_in_symbols.h"
#include "dump/symbols/elf_symbols.h"

#define PAGE_SIZE KIB(4)
/* A program linked below this address is relocatable, as those of gnu-efi and edk2 are. */
#define LOWEST_FIXED_ADDRESS KIB(28)
#define LONGEST_PADDING 64 /* between two functions */

/* Linux links its per-CPU data at 0, where it would give NULL a name. */
static void add_range(struct binary *binary, struct binary_range range)
{
	if (range.size && (!binary->is_linux || range.address >= KERNEL_SPACE))
		LIST_ADD(binary->ranges, range);
}

/* Prefers sections to segments, because a segment often holds data beside its code. */
static void describe_elf(struct binary *binary)
{
	const struct elf_file *elf = &binary->file.elf;

	binary->bits = elf->machine == EM_386 ? 32 : 64;
	binary->entry = elf->entry;
	FOR_EACH(section, elf->sections)
		if (section->is_allocated)
			add_range(binary, (struct binary_range){
						  section->address, section->size, section->bytes,
						  binary->is_linux ? linux_section_is_code(section)
								   : section->is_executable });
	bool has_sections = binary->ranges.count;
	FOR_EACH(segment, elf->segments) {
		if (!has_sections)
			add_range(binary,
				  (struct binary_range){ segment->address, segment->memory_size,
							 segment->bytes, segment->is_executable });
		if (segment->is_executable && segment->physical_address != segment->address)
			LIST_ADD(binary->physical_biases,
				 segment->physical_address - segment->address);
	}
	if (elf->segments.count)
		binary->base = align_down(elf->segments.items[0].address, PAGE_SIZE);
	/* Keep Linux's labels inside functions, because its own backtraces name them. */
	elf_read_symbols(elf, binary->is_linux, &binary->symbols);
}

static void move_to_virtual_addresses(struct binary *binary, uint64_t offset)
{
	FOR_EACH(range, binary->ranges)
		range->address += offset;
	FOR_EACH(symbol, binary->symbols.symbols)
		symbol->address += offset;
	binary->base += offset;
	binary->entry += offset;
	binary->bits = 64;
	LIST_ADD(binary->physical_biases, -offset);
}

static void read_built_in_symbols(struct binary *binary)
{
	if (binary->symbols.symbols.count)
		return;
	symbol_table_free(&binary->symbols);
	FOR_EACH(range, binary->ranges) {
		if (!built_in_symbols_read(range->bytes, binary->ranges.items[0].address,
					   &binary->symbols))
			continue;
		uint64_t offset = built_in_virtual_offset(range->bytes, &binary->symbols);

		binary->has_built_in_symbols = true;
		if (offset)
			move_to_virtual_addresses(binary, offset);
		return;
	}
}

static void describe_kernel(struct binary *binary)
{
	const struct elf_section *text = elf_section_named(&binary->file.elf, ".text");
	struct debug_info *begun = debug_info_begin(&binary->file.elf, binary->file.contents);
	struct error problem;

	binary->is_linux = true;
	binary->banner_address = binary->file.banner_address;
	describe_elf(binary);
	binary->text_address = text ? text->address : binary->base;
	if (!binary->symbols.symbols.count) {
		symbol_table_free(&binary->symbols);
		if (!kernel_file_kallsyms(&binary->file, &binary->symbols, &problem))
			binary->symbols_problem = xstrdup(problem.text);
	}
	linux_mark_data_symbols(&binary->symbols);
	linux_patches_load(&binary->file.elf, &binary->symbols, &binary->patches);
	binary->debug_info = debug_info_finish(begun);
}

static bool open_pe(struct binary *binary, struct error *error)
{
	struct pe_file pe;
	struct error problem;

	if (!pe_open(buffer_span(binary->file.contents), &pe, error))
		return false;
	bool is_x86 = pe.machine == PE_MACHINE_I386 || pe.machine == PE_MACHINE_X86_64;
	binary->bits = pe.machine == PE_MACHINE_I386 ? 32 : 64;
	binary->base = pe.image_base;
	binary->entry = pe.image_base + pe.entry_rva;
	FOR_EACH(section, pe.sections)
		add_range(binary, (struct binary_range){ pe.image_base + section->rva,
							 section->virtual_size, section->bytes,
							 section->is_executable });
	if (!pe_symbols(&pe, &binary->symbols, &problem))
		binary->symbols_problem = xstrdup(problem.text);
	pe_close(&pe);
	read_built_in_symbols(binary);
	return is_x86 || fail(error, "not a program for x86");
}

static bool open_elf(struct binary *binary, struct error *error)
{
	struct elf_file *elf = &binary->file.elf;
	struct kernel_file kernel;
	struct error not_linux;

	if (!elf_file_open(buffer_span(binary->file.contents), elf, error))
		return false;
	if (elf->machine != EM_386 && elf->machine != EM_X86_64)
		return fail(error, "not a program for x86");
	if (elf->type != ET_EXEC && elf->type != ET_DYN)
		return fail(error, "not a linked program: an object file has no addresses yet");
	if (elf_section_named(elf, ".altinstructions") &&
	    kernel_file_open(binary->path, &kernel, &not_linux)) {
		kernel_file_close(&binary->file);
		binary->file = kernel;
		describe_kernel(binary);
	} else {
		struct debug_info *begun = debug_info_begin(elf, binary->file.contents);

		describe_elf(binary);
		read_built_in_symbols(binary);
		binary->debug_info = debug_info_finish(begun);
	}
	return true;
}

static bool open_image(struct binary *binary, struct error *error)
{
	if (!user_file_read(binary->path, PROGRAM_LIMITS, &binary->file.contents, error))
		return false;
	struct span bytes = buffer_span(binary->file.contents);
	if (!refuse_pdb(bytes, error))
		return fail_about(error, binary->path);
	if (!elf_has_magic(bytes) && !pe_has_magic(bytes))
		return fail(error, "%s: neither an ELF nor a PE file", binary->path);
	return (elf_has_magic(bytes) ? open_elf(binary, error) : open_pe(binary, error)) ||
	       fail_about(error, binary->path);
}

static uint64_t address_named(const struct binary *binary, const char *name)
{
	const struct symbol *symbol = symbol_table_named(&binary->symbols, name);

	return symbol ? symbol->address : 0;
}

/* A map has no sections, so each stretch of code or of data symbols stands for one. */
static bool open_map(struct binary *binary, struct error *error)
{
	struct map_layout layout;

	if (!map_file_read(binary->path, &binary->symbols, &layout, error))
		return false;
	binary->bits = layout.is_32_bit ? 32 : 64;
	binary->is_map_of_movable =
		layout.is_of_pe || binary->symbols.symbols.items[0].address < LOWEST_FIXED_ADDRESS;
	if (layout.physical_bias)
		LIST_ADD(binary->physical_biases, layout.physical_bias);
	binary->text_address = address_named(binary, "_stext");
	binary->banner_address = address_named(binary, "linux_banner");
	binary->base =
		binary->text_address >= KERNEL_SPACE ? binary->text_address : layout.image_base;
	binary->is_linux =
		binary->text_address >= KERNEL_SPACE && address_named(binary, "start_kernel");
	if (binary->is_linux)
		linux_mark_data_symbols(&binary->symbols);
	FOR_EACH(symbol, binary->symbols.symbols) {
		struct binary_range *last =
			binary->ranges.count ? &binary->ranges.items[binary->ranges.count - 1]
					     : NULL;

		if (symbol->is_in_module)
			continue;
		if (last && last->is_code == symbol->is_code &&
		    symbol->address <= last->address + last->size + LONGEST_PADDING)
			last->size =
				max_u64(last->size, symbol->address + symbol->size - last->address);
		else
			add_range(binary, (struct binary_range){ .address = symbol->address,
								 .size = symbol->size,
								 .is_code = symbol->is_code });
	}
	return true;
}

static bool open_kernel(struct binary *binary, struct error *error)
{
	if (!(binary->uses_cache ? kernel_file_open_cached
				 : kernel_file_open)(binary->path, &binary->file, error))
		return false;
	describe_kernel(binary);
	return true;
}

static struct binary *open_as(const char *path, enum binary_kind kind, bool uses_cache,
			      struct error *error)
{
	static bool (*const openers[])(struct binary *, struct error *) = {
		[BINARY_IMAGE] = open_image,
		[BINARY_KERNEL] = open_kernel,
		[BINARY_MAP] = open_map,
	};
	struct binary *binary = xcalloc(1, sizeof(*binary));

	binary->path = xstrdup(path);
	binary->asked_as = kind;
	binary->uses_cache = uses_cache;
	if (openers[kind](binary, error))
		return binary;
	binary_close(binary);
	return NULL;
}

struct binary *binary_open(const char *path, enum binary_kind kind, struct error *error)
{
	return open_as(path, kind, false, error);
}

struct binary *binary_open_cached(const char *path, enum binary_kind kind, struct error *error)
{
	return open_as(path, kind, true, error);
}

static void drop_debug_file(struct binary *binary)
{
	elf_file_close(&binary->debug_elf);
	buffer_free(&binary->debug_contents);
}

bool binary_attach_debug_file(struct binary *binary, const char *path)
{
	struct symbol_table symbols = { 0 };
	struct error ignored;

	if (!file_read(path, KERNEL_FILE_LIMIT, &binary->debug_contents, &ignored) ||
	    !elf_file_open(buffer_span(binary->debug_contents), &binary->debug_elf, &ignored) ||
	    !span_equal(binary->debug_elf.build_id, binary->file.elf.build_id)) {
		drop_debug_file(binary);
		return false;
	}
	binary->debug_path = xstrdup(path);
	struct debug_info *begun = debug_info_begin(&binary->debug_elf, binary->debug_contents);

	elf_read_symbols(&binary->debug_elf, binary->is_linux, &symbols);
	binary->debug_info = debug_info_finish(begun);
	if (binary->is_linux)
		linux_mark_data_symbols(&symbols);
	if (symbols.symbols.count > binary->symbols.symbols.count) {
		symbol_table_free(&binary->symbols);
		binary->symbols = symbols;
	} else {
		symbol_table_free(&symbols);
	}
	return true;
}

void binary_close(struct binary *binary)
{
	dwarf_cfi_end(binary->eh_frame);
	debug_info_close(binary->debug_info);
	drop_debug_file(binary);
	kernel_file_close(&binary->file);
	linux_patches_free(&binary->patches);
	symbol_table_free(&binary->symbols);
	free(binary->ranges.items);
	free(binary->physical_biases.items);
	free(binary->symbols_problem);
	free(binary->debug_path);
	free(binary->path);
	free(binary);
}

Dwarf_CFI *binary_eh_frame(struct binary *binary)
{
	if (!binary->eh_frame && binary->file.elf.elf)
		binary->eh_frame = dwarf_getcfi_elf(binary->file.elf.elf);
	return binary->eh_frame;
}

bool binary_has_code(const struct binary *binary)
{
	if (binary->asked_as == BINARY_MAP)
		return false;
	FOR_EACH(range, binary->ranges)
		if (range->is_code)
			return range->bytes.size;
	return true;
}

const struct binary_range *binary_range_at(const struct binary *binary, uint64_t address)
{
	FOR_EACH(range, binary->ranges)
		if (in_range(address, range->address, range->size))
			return range;
	return NULL;
}

struct span binary_bytes_at(const struct binary *binary, uint64_t address)
{
	const struct binary_range *range = binary_range_at(binary, address);

	return range ? span_from(range->bytes, address - range->address) : (struct span){ 0 };
}
