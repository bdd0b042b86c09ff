/*
 * libdw does the reading, except for two fast paths: dwarf_functions.h and dwarf_lines.h. Units
 * that a fast path does not support go to libdw as well.
 */
#include "dump/symbols/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "dump/base/pair_map.h"
#include "dump/objfile/dwarf_functions.h"
#include "dump/objfile/dwarf_lines.h"
#include "dump/objfile/symbol_name.h"

#define MAX_NESTING 64
#define RELEASE_INTERVAL MIB(16)
#define LEAST_FOR_A_THREAD MIB(1)
#define LARGEST_FUNCTION MIB(1)

struct code_range {
	uint64_t start, end;
	Dwarf_Off entry; /* of a unit or a function, in .debug_info */
};

struct code_ranges {
	LIST(struct code_range) all; /* by start */
};

struct unit {
	Dwarf_Die root;
	struct code_ranges functions;
	struct dwarf_lines *lines; /* NULL where libdw has to read them */
};

struct debug_info {
	Dwarf *dwarf;
	struct span entries, abbreviations, lines, line_strings;
	uint64_t code_start;
	struct buffer unchanged; /* the file, if its pages may be released */
	pthread_t indexer;
	bool has_indexer;
	struct code_ranges unit_ranges;
	LIST(struct unit) units;      /* those opened so far */
	struct pair_map unit_numbers; /* root DIE offset -> index in `units` plus one */
};

/*
 * A function that the linker has discarded keeps its ranges, from 0 up, where they overlap others.
 */
static uint64_t start_of_code(const struct elf_file *file)
{
	uint64_t start = UINT64_MAX;

	FOR_EACH(section, file->sections)
		if (section->is_executable)
			start = min_u64(start, section->address);
	return file->type == ET_REL || start == UINT64_MAX ? 0 : start;
}

static void add_ranges_of(const struct debug_info *info, Dwarf_Die *entry,
			  struct code_ranges *ranges)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;)
		if (start >= info->code_start && start < end)
			LIST_ADD(ranges->all, { start, end, dwarf_dieoffset(entry) });
}

static int by_start(const void *left, const void *right)
{
	const struct code_range *a = left, *b = right;

	return a->start == b->start ? (a->entry > b->entry) - (a->entry < b->entry)
				    : (a->start > b->start) - (a->start < b->start);
}

static void sort_ranges(struct code_ranges *ranges)
{
	if (ranges->all.count)
		qsort(ranges->all.items, ranges->all.count, sizeof(struct code_range), by_start);
}

static int compare_with_range(const void *key, const void *item)
{
	const struct code_range *range = item;
	uint64_t address = *(const uint64_t *)key;

	return (address >= range->end) - (address < range->start);
}

static const struct code_range *range_at(const struct code_ranges *ranges, uint64_t address)
{
	return ranges->all.count ? bsearch(&address, ranges->all.items, ranges->all.count,
					   sizeof(struct code_range), compare_with_range)
				 : NULL;
}

static void add_listed_units(struct debug_info *info, struct pair_map *listed)
{
	Dwarf_Aranges *table;
	size_t count;

	if (dwarf_getaranges(info->dwarf, &table, &count) != 0)
		return;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Addr start;
		Dwarf_Word size;
		Dwarf_Off root;

		if (dwarf_getarangeinfo(dwarf_onearange(table, i), &start, &size, &root) != 0 ||
		    start < info->code_start || start >= start + size)
			continue;
		LIST_ADD(info->unit_ranges.all, { start, start + size, root });
		*pair_map_at(listed, root, 0) = true;
	}
}

/* The kernel reads released pages from the file again on the next access. */
static void release_pages(struct buffer buffer, struct span part)
{
	uint64_t offset = (uintptr_t)part.data - (uintptr_t)buffer.data;
	uint64_t start = align_up(offset, KIB(4)), end = align_down(offset + part.size, KIB(4));

	if (buffer.is_mapped && offset < buffer.size && start < end && end <= buffer.size)
		(void)madvise(buffer.data + start, end - start, MADV_DONTNEED);
}

/*
 * libdw reads every unit's header, and fault-around then maps nearly the whole section. Releasing
 * pages along the way keeps the resident size low.
 */
static void read_unit_headers(const struct debug_info *info)
{
	struct span held = info->entries;
	Dwarf_CU *unit = NULL;
	Dwarf_Die root;

	while (dwarf_get_units(info->dwarf, unit, &unit, NULL, NULL, &root, NULL) == 0) {
		size_t passed = (uintptr_t)root.addr - (uintptr_t)held.data;

		if (passed >= RELEASE_INTERVAL) {
			release_pages(info->unchanged, span_first(held, passed));
			held = span_from(held, passed);
		}
	}
}

/* .debug_aranges saves opening each unit, but clang does not write it. */
static void index_units(struct debug_info *info)
{
	struct pair_map listed = { 0 };
	Dwarf_CU *unit = NULL;
	Dwarf_Die root;
	uint8_t type;

	add_listed_units(info, &listed);
	while (dwarf_get_units(info->dwarf, unit, &unit, NULL, &type, &root, NULL) == 0)
		if (type == DW_UT_compile && !*pair_map_at(&listed, dwarf_dieoffset(&root), 0))
			add_ranges_of(info, &root, &info->unit_ranges);
	sort_ranges(&info->unit_ranges);
	pair_map_free(&listed);
}

/* Calls libelf for no part of this file, so that another thread may. */
static void *read_units(void *info)
{
	read_unit_headers(info);
	index_units(info);
	return NULL;
}

/* Through libelf, which has the inflated bytes once libdw has opened the file. */
static struct span section_bytes(const struct elf_file *file, const char *name)
{
	const struct elf_section *named = elf_section_named(file, name);
	/* The list leaves out section 0. */
	Elf_Scn *section =
		named ? elf_getscn(file->elf, (size_t)(named - file->sections.items) + 1) : NULL;
	GElf_Shdr header;
	Elf_Data *data = gelf_getshdr(section, &header) && !(header.sh_flags & SHF_COMPRESSED)
				 ? elf_getdata(section, NULL)
				 : NULL;

	return data && data->d_buf ? span_of(data->d_buf, data->d_size) : span_of(NULL, 0);
}

struct debug_info *debug_info_begin(const struct elf_file *file, struct buffer unchanged)
{
	Dwarf *dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);

	if (!dwarf)
		return NULL;
	struct debug_info *info = xcalloc(1, sizeof(*info));
	info->dwarf = dwarf;
	info->code_start = start_of_code(file);
	info->entries = section_bytes(file, ".debug_info");
	info->abbreviations = section_bytes(file, ".debug_abbrev");
	info->lines = section_bytes(file, ".debug_line");
	info->line_strings = section_bytes(file, ".debug_line_str");
	info->unchanged = unchanged;
	info->has_indexer = info->entries.size >= LEAST_FOR_A_THREAD &&
			    pthread_create(&info->indexer, NULL, read_units, info) == 0;
	return info;
}

struct debug_info *debug_info_finish(struct debug_info *info)
{
	if (!info)
		return NULL;
	if (info->has_indexer)
		pthread_join(info->indexer, NULL);
	else
		read_units(info);
	if (info->unit_ranges.all.count)
		return info;
	debug_info_close(info);
	return NULL;
}

struct debug_info *debug_info_open(const struct elf_file *file)
{
	return debug_info_finish(debug_info_begin(file, (struct buffer){ 0 }));
}

void debug_info_close(struct debug_info *info)
{
	if (!info)
		return;
	FOR_EACH(unit, info->units) {
		free(unit->functions.all.items);
		dwarf_lines_close(unit->lines);
	}
	free(info->units.items);
	pair_map_free(&info->unit_numbers);
	free(info->unit_ranges.all.items);
	dwarf_end(info->dwarf);
	free(info);
}

static bool index_functions_quickly(const struct debug_info *info, struct unit *unit)
{
	Dwarf_Off start = dwarf_dieoffset(&unit->root) - dwarf_cuoffset(&unit->root);
	Dwarf_Off end, abbreviations;
	struct dwarf_unit raw;
	struct dwarf_offsets found = { 0 };
	Dwarf_Half version;
	uint8_t offset_size;
	Dwarf_Die function;

	if (dwarf_next_unit(info->dwarf, start, &end, &raw.header_size, &version, &abbreviations,
			    &raw.address_size, &offset_size, NULL, NULL) != 0 ||
	    version < 3 || offset_size != sizeof(uint32_t))
		return false;
	raw.bytes = span_first(span_from(info->entries, start), end - start);
	raw.abbreviations = span_from(info->abbreviations, abbreviations);
	bool is_understood = dwarf_find_functions(&raw, &found);

	FOR_EACH(offset, found.all)
		if (is_understood && dwarf_offdie(info->dwarf, start + *offset, &function))
			add_ranges_of(info, &function, &unit->functions);
	free(found.all.items);
	return is_understood;
}

/* C++ and Rust define functions inside namespaces, types and other functions too. */
static bool nests_functions(Dwarf_Die *root)
{
	int language = dwarf_srclang(root);

	return language == DW_LANG_Rust || language == DW_LANG_C_plus_plus ||
	       language == DW_LANG_C_plus_plus_03 || language == DW_LANG_C_plus_plus_11 ||
	       language == DW_LANG_C_plus_plus_14;
}

/* Looks `levels` deep below the root. */
static void index_functions_by_libdw(const struct debug_info *info, struct unit *unit,
				     size_t levels)
{
	Dwarf_Die path[MAX_NESTING];
	size_t depth = dwarf_child(&unit->root, &path[0]) == 0;

	while (depth) {
		Dwarf_Die *entry = &path[depth - 1];

		if (dwarf_tag(entry) == DW_TAG_subprogram)
			add_ranges_of(info, entry, &unit->functions);
		if (depth < levels && dwarf_child(entry, &path[depth]) == 0)
			depth++;
		else
			while (depth && dwarf_siblingof(&path[depth - 1], &path[depth - 1]) != 0)
				depth--;
	}
}

static struct dwarf_lines *open_lines(const struct debug_info *info, Dwarf_Die *root)
{
	Dwarf_Attribute attribute;
	Dwarf_Word offset;

	if (dwarf_formudata(dwarf_attr(root, DW_AT_stmt_list, &attribute), &offset) != 0)
		return NULL;
	return dwarf_lines_open((struct dwarf_line_source){
		.table = span_from(info->lines, offset),
		.strings = info->line_strings,
		.code_start = info->code_start,
		.build_folder = dwarf_formstring(dwarf_attr(root, DW_AT_comp_dir, &attribute)) });
}

/* The pointer is valid until the next call. */
static struct unit *unit_at(struct debug_info *info, uint64_t address)
{
	const struct code_range *range = range_at(&info->unit_ranges, address);
	struct unit unit = { 0 };

	if (!range || !dwarf_offdie(info->dwarf, range->entry, &unit.root))
		return NULL;
	size_t *number = pair_map_at(&info->unit_numbers, range->entry, 0);

	if (*number)
		return &info->units.items[*number - 1];
	if (nests_functions(&unit.root))
		index_functions_by_libdw(info, &unit, MAX_NESTING);
	else if (!index_functions_quickly(info, &unit))
		index_functions_by_libdw(info, &unit, 1);
	sort_ranges(&unit.functions);
	unit.lines = open_lines(info, &unit.root);
	*number = info->units.count + 1;
	return LIST_ADD(info->units, unit);
}

static const char *file_numbered(struct unit *unit, Dwarf_Word number)
{
	Dwarf_Files *files;

	if (unit->lines)
		return dwarf_lines_file(unit->lines, number);
	return dwarf_getsrcfiles(&unit->root, &files, NULL) == 0
		       ? dwarf_filesrc(files, number, NULL, NULL)
		       : NULL;
}

/* libdw sorts the rows of discarded functions in among the others. */
static bool may_meet_discarded_rows(const struct debug_info *info, struct unit *unit,
				    uint64_t address)
{
	Dwarf_Lines *rows;
	Dwarf_Addr lowest;
	size_t count;

	return address < LARGEST_FUNCTION && dwarf_getsrclines(&unit->root, &rows, &count) == 0 &&
	       dwarf_lineaddr(dwarf_onesrcline(rows, 0), &lowest) == 0 && lowest < info->code_start;
}

static struct source_line line_at(const struct debug_info *info, struct unit *unit,
				  uint64_t address)
{
	if (unit->lines) {
		struct dwarf_row row = dwarf_lines_at(unit->lines, address);

		return (struct source_line){ .file = file_numbered(unit, row.file),
					     .line = row.line };
	}
	Dwarf_Line *line = dwarf_getsrc_die(&unit->root, address);
	int number;

	if (!line || dwarf_lineno(line, &number) != 0 || number <= 0 ||
	    may_meet_discarded_rows(info, unit, address))
		return (struct source_line){ 0 };
	return (struct source_line){ .file = dwarf_linesrc(line, NULL, NULL),
				     .line = (unsigned)number };
}

static bool enter_child_at(Dwarf_Die *scope, uint64_t address)
{
	Dwarf_Die child;

	for (int end = dwarf_child(scope, &child); end == 0;
	     end = dwarf_siblingof(&child, &child)) {
		int tag = dwarf_tag(&child);

		if ((tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine ||
		     tag == DW_TAG_lexical_block) &&
		    dwarf_haspc(&child, address) == 1) {
			*scope = child;
			return true;
		}
	}
	return false;
}

static Dwarf_Word number_attribute(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) == 0 ? value : 0;
}

static struct source_line call_site_of(struct unit *unit, Dwarf_Die *inlined)
{
	return (struct source_line){ .file = file_numbered(
					     unit, number_attribute(inlined, DW_AT_call_file)),
				     .line = (unsigned)number_attribute(inlined, DW_AT_call_line) };
}

/* DW_AT_name is only "new" or "get". The linkage name has the type and the scopes as well. */
static void name_frame(struct source_line *frame, Dwarf_Die *function)
{
	Dwarf_Attribute attribute;
	const char *symbol =
		dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
	const char *demangled = symbol_demangled(symbol);

	frame->function = demangled ? demangled : dwarf_diename(function);
	frame->symbol = demangled ? symbol : NULL;
}

static void add_functions(const struct debug_info *info, struct unit *unit, uint64_t address,
			  struct source_lines *lines)
{
	const struct code_range *outermost = range_at(&unit->functions, address);
	Dwarf_Die functions[MAX_NESTING], scope;
	size_t depth = 0;

	if (!outermost || !dwarf_offdie(info->dwarf, outermost->entry, &scope))
		return;
	functions[depth++] = scope;
	for (unsigned level = 1; level < MAX_NESTING && enter_child_at(&scope, address); level++)
		if (dwarf_tag(&scope) != DW_TAG_lexical_block)
			functions[depth++] = scope;
	while (depth-- > 0) {
		name_frame(&lines->frames[lines->count - 1], &functions[depth]);
		if (dwarf_tag(&functions[depth]) != DW_TAG_inlined_subroutine ||
		    lines->count == MAX_INLINE_DEPTH)
			return;
		lines->frames[lines->count++] = call_site_of(unit, &functions[depth]);
	}
}

struct source_lines debug_info_lines(struct debug_info *info, uint64_t address)
{
	struct source_lines lines = { 0 };
	struct unit *unit = unit_at(info, address);
	struct source_line innermost =
		unit ? line_at(info, unit, address) : (struct source_line){ 0 };

	if (!innermost.file || !innermost.line)
		return lines;
	lines.frames[lines.count++] = innermost;
	add_functions(info, unit, address, &lines);
	return lines;
}

Dwarf_CFI *debug_info_frames(struct debug_info *info)
{
	return dwarf_getcfi(info->dwarf);
}
