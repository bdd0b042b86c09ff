/*
 * Tables lie in a kernel's image, in pages that the firmware gave it, which are near its loader, or
 * in pages from its own allocator, which mostly starts at the bottom of RAM. Those parts are probed
 * page by page. The image, and the surroundings of each page table, are then read whole.
 */
#include "efi/harvest/table_scan.h"

#include "boot/trace/linux_layout.h"
#include "efi/harvest/root_search.h"
#include "efi/harvest/table_operands.h"

#define PROBE_REACH MIB(64)
#define NEIGHBOURHOOD KIB(512)
#define MAX_RANGES 16
/* Each examination of a place that may hold a table or its address costs far more than a page. */
#define MAX_PLACES_EXAMINED 512
#define MAX_LOADS_EXAMINED 64
#define MAX_POINTERS_FOLLOWED 1024
/* A map of all RAM starts at a multiple of this, so its addresses end in the physical ones. */
#define DIRECT_MAP_SIZE BIT64(39)
#define RETURNS_WANTED 4
#define RETURNS_IN_A_PAGE 16
#define POINTER_REACH MIB(64)
/* In long mode, with an error code. */
#define FAULT_FRAME_SIZE 48

struct page_range {
	uint64_t start, size;
};

struct table_scan {
	struct found_tables *found;
	struct root_search roots;
	struct page_range ranges[MAX_RANGES]; /* those that the current pass has been through */
	unsigned range_count, places_examined, loads_examined, pointers_followed;
	uint64_t returns[RETURNS_WANTED];
	unsigned return_count;
};

typedef void page_visitor(struct table_scan *scan, uint64_t physical, struct span page);

static struct page_range around(uint64_t address, uint64_t before, uint64_t after)
{
	uint64_t start = align_down(address - min_u64(address, before), X86_PAGE_SIZE);

	return (struct page_range){ start, address - start + after };
}

static bool was_visited(const struct table_scan *scan, uint64_t physical)
{
	for (unsigned i = 0; i < scan->range_count; i++)
		if (in_range(physical, scan->ranges[i].start, scan->ranges[i].size))
			return true;
	return false;
}

static void visit(struct table_scan *scan, struct page_range range, page_visitor *visitor,
		  uint32_t *count, uint32_t limit)
{
	if (scan->range_count == MAX_RANGES)
		return;
	for (uint64_t at = 0; at < range.size && *count < limit; at += X86_PAGE_SIZE) {
		if (was_visited(scan, range.start + at))
			continue;
		struct span page = unused_page(scan->found, range.start + at);

		++*count;
		if (page.size)
			visitor(scan, range.start + at, page);
	}
	scan->ranges[scan->range_count++] = range;
}

static void add_by_shape(struct table_scan *scan, enum table_kind kind, uint64_t physical)
{
	struct found_table table = { .head = { .physical = physical,
					       .linear = linear_in_image(scan->found, physical),
					       .kind = (uint8_t)kind,
					       .source = TABLE_FROM_SHAPE } };

	if (scan->places_examined == MAX_PLACES_EXAMINED ||
	    has_table_at(scan->found, kind, physical))
		return;
	scan->places_examined++;
	if (measure_descriptors(scan->found, &table) && table.head.size)
		add_table(scan->found, table);
}

static enum entry_shape shape_of_gate_at(const struct table_scan *scan, struct span page, size_t at)
{
	return shape_of_gate(word_in(page, at, 8), word_in(page, at + 8, 8), scan->found->code);
}

/* One sound gate is enough, and so are three in a row that have the same wrong field. */
static bool starts_gates(const struct table_scan *scan, struct span page, size_t at)
{
	uint64_t word = word_in(page, at, 8);

	if (!in_range((uint16_t)(word >> 16), 8, 0x100) || !(uint8_t)(word >> 40))
		return false;
	if ((word >> 47 & 1) && (shape_of_gate_at(scan, page, at) == ENTRY_SOUND ||
				 shape_of_gate(word, 0, scan->found->code) == ENTRY_SOUND))
		return true;
	for (size_t gate = at; gate < at + 48; gate += 16)
		if ((uint32_t)(word_in(page, gate, 8) >> 16) != (uint32_t)(word >> 16) ||
		    !in_range(shape_of_gate_at(scan, page, gate), ENTRY_SOUND, 2))
			return false;
	return true;
}

/* A sound code or data segment, at most one other descriptor after the null one. */
static bool finds_null_descriptor(struct span page, size_t *at)
{
	uint64_t word = word_in(page, *at, 8), previous = word_in(page, *at - 8, 8);

	if ((word >> 40 & 0x70) != 0x10 || !(word >> 53 & 3) || *at < 8 ||
	    shape_of_descriptor(word, 0) != ENTRY_SOUND)
		return false;
	*at -= previous ? 16 : 8;
	return *at < page.size && !word_in(page, *at, 8) &&
	       shape_of_descriptor(previous, 0) != ENTRY_OTHER_DATA;
}

static void look_for_table(struct table_scan *scan, uint64_t physical, struct span page, size_t at)
{
	if (starts_gates(scan, page, at))
		add_by_shape(scan, TABLE_IDT, physical + at);
	else if (finds_null_descriptor(page, &at))
		add_by_shape(scan, TABLE_GDT, physical + at);
}

static void probe_for_roots(struct table_scan *scan, uint64_t physical, struct span page)
{
	root_search_probe(&scan->roots, scan->found, physical, page);
}

/* A table in a page of its own starts with it. */
static void probe_for_descriptors(struct table_scan *scan, uint64_t physical, struct span page)
{
	look_for_table(scan, physical, page, 0);
	look_for_table(scan, physical, page, 8);
}

/* A kernel keeps its top-level table's address in a variable, which finds it anywhere in RAM. */
static void follow_page_pointer(struct table_scan *scan, uint64_t variable, uint64_t value)
{
	struct found_tables *found = scan->found;
	uint64_t physical =
		value >= KERNEL_SPACE ? physical_of(found, value) : value % DIRECT_MAP_SIZE;
	struct span page = unused_page(found, physical);

	scan->pointers_followed++;
	if (!page.size)
		return;
	root_search_probe(&scan->roots, found, physical, page);
	root_search_consider(&scan->roots, found, physical, page);
	root_search_note_pointer(&scan->roots, physical, linear_in_image(found, variable));
}

static void read_for_roots(struct table_scan *scan, uint64_t physical, struct span page)
{
	root_search_consider(&scan->roots, scan->found, physical, page);
	for (size_t at = 0; at < page.size && scan->pointers_followed < MAX_POINTERS_FOLLOWED;
	     at += 8) {
		uint64_t word = word_in(page, at, 8);

		if (word && word % X86_PAGE_SIZE == 0)
			follow_page_pointer(scan, physical + at, word);
	}
}

static void look_for_pointer(struct table_scan *scan, uint64_t physical, struct span page,
			     size_t at)
{
	const struct code_location *code = &scan->found->code;
	uint32_t limit = (uint16_t)word_in(page, at, 4), base = (uint32_t)word_in(page, at + 2, 4);

	if (!in_range(limit, 15, X86_PAGE_SIZE - 14) || (limit + 1) % 8 > 1 || base % 4 ||
	    base < X86_PAGE_SIZE || scan->places_examined >= MAX_PLACES_EXAMINED / 2 ||
	    (base - (uint32_t)(code->linear - POINTER_REACH) >= 2 * POINTER_REACH &&
	     !in_range(base, code->physical - POINTER_REACH, 2 * POINTER_REACH)))
		return;
	scan->places_examined++;
	find_by_pseudo_descriptor(scan->found, physical + at);
}

static void read_for_operands(struct table_scan *scan, uint64_t physical, struct span page)
{
	for (size_t word = 0; word < page.size; word += 8) {
		if (!word_in(page, word, 8))
			continue;
		for (size_t at = word; at < word + 8; at++) {
			uint64_t code = page.data[at] == 0x0f ? word_in(page, at, 4) : 0;

			if ((code & 0x30ffff) == 0x10010f && (code >> 22 & 3) != 3 &&
			    scan->loads_examined < MAX_LOADS_EXAMINED) {
				scan->loads_examined++;
				find_descriptor_operand(scan->found, physical + at);
			}
			if (at % 2 == 0)
				look_for_pointer(scan, physical, page, at);
		}
	}
}

static bool note_return(struct table_scan *scan, uint64_t physical, struct span page, size_t at)
{
	struct found_tables *found = scan->found;
	uint32_t low = (uint32_t)word_in(page, at, 4);

	for (unsigned i = 0; i < scan->return_count && found->return_count < MAX_RETURN_SLOTS; i++)
		if (low == (uint32_t)scan->returns[i] &&
		    (low == scan->returns[i] || word_in(page, at, 8) == scan->returns[i])) {
			found->returns[found->return_count++] =
				(struct stored_return){ physical + at, scan->returns[i] };
			return true;
		}
	return false;
}

/*
 * A handler that cannot be fetched fills the trace and the stack with the same exception. The frame
 * above the last such one tells where the first exception struck.
 */
static void look_for_first_frame(struct table_scan *scan, uint64_t physical, struct span page,
				 size_t at)
{
	struct found_tables *found = scan->found;
	uint64_t repeated = word_in(page, at, 8), first = word_in(page, at + FAULT_FRAME_SIZE, 8);
	uint64_t selector = word_in(page, at + 8, 8);

	if (repeated == found->branches.branches[found->branches.count - 1].from &&
	    first != repeated && in_range(selector, 8, 0x100) &&
	    in_range(word_in(page, at + FAULT_FRAME_SIZE + 8, 8), 8, 0x100) &&
	    in_range(first, found->code.linear - POINTER_REACH, 2 * POINTER_REACH) &&
	    found->return_count < MAX_RETURN_SLOTS)
		found->returns[found->return_count++] =
			(struct stored_return){ physical + at + FAULT_FRAME_SIZE, first };
}

/* A stack grows down, so the lowest return addresses of a page are the newest. */
static void read_for_shapes(struct table_scan *scan, uint64_t physical, struct span page)
{
	unsigned returns = 0;

	for (size_t at = 0; at < page.size; at += 8) {
		if (!word_in(page, at, 8))
			continue;
		look_for_table(scan, physical, page, at);
		look_for_first_frame(scan, physical, page, at);
		for (size_t half = at; half < at + 8 && returns < RETURNS_IN_A_PAGE; half += 4)
			returns += note_return(scan, physical, page, half);
	}
}

/* What the branch pushed: the address after a call, or where an interrupt struck. Else 0. */
static uint64_t return_address_of(const struct found_tables *found, struct branch branch)
{
	struct instruction source = instruction_at(found->space, branch.from);
	uint64_t code = physical_word(found, physical_of(found, branch.from), 4);

	code >>= (code & 0xf0) == 0x40 ? 8 : 0;
	if (!instruction_may_branch_to(source, branch.to))
		return branch.from;
	return (uint8_t)code == 0xe8 || (code & 0x38ff) == 0x10ff ? branch.from + source.size : 0;
}

static void choose_returns(struct table_scan *scan)
{
	const struct branch_list *list = &scan->found->branches;

	for (uint32_t i = list->count; i-- > 0 && scan->return_count < RETURNS_WANTED;) {
		uint64_t address = return_address_of(scan->found, list->branches[i]);
		bool is_new = (uint32_t)address != 0;

		for (unsigned old = 0; old < scan->return_count; old++)
			is_new &= scan->returns[old] != address;
		if (is_new)
			scan->returns[scan->return_count++] = address;
	}
}

static struct page_range image_range(const struct found_tables *found)
{
	struct record_image assumed = image_around(found->code.physical);

	return found->image_size ? around(found->image, 0, found->image_size)
				 : around(assumed.base, 0, assumed.size);
}

static void probe(struct table_scan *scan, uint64_t loader, page_visitor *visitor)
{
	struct found_tables *found = scan->found;
	const struct page_range ranges[] = { image_range(found),
					     around(found->code.physical, PROBE_REACH, PROBE_REACH),
					     around(0, 0, 2 * PROBE_REACH),
					     around(loader, PROBE_REACH, PROBE_REACH) };

	scan->range_count = found->pages_probed = 0;
	for (size_t i = 0; i < COUNT_OF(ranges); i++)
		visit(scan, ranges[i], visitor, &found->pages_probed, MAX_PAGES_PROBED);
}

/* Each pass reads the same pages, so they are counted once. */
static void read_whole(struct table_scan *scan, page_visitor *visitor)
{
	struct found_tables *found = scan->found;

	scan->range_count = found->pages_read = 0;
	visit(scan, image_range(found), visitor, &found->pages_read, MAX_PAGES_READ);
	for (unsigned i = 0; i < scan->roots.count; i++) {
		const struct record_table *root = &scan->roots.candidates[i].head;

		if (!was_visited(scan, root->physical))
			visit(scan, around(root->physical, NEIGHBOURHOOD, NEIGHBOURHOOD), visitor,
			      &found->pages_read, MAX_PAGES_READ);
	}
}

/* After a jump into nowhere, the loader's image is the likeliest place of the kernel. */
static bool falls_back_on_loader(struct table_scan *scan, struct record_image loader)
{
	struct found_tables *found = scan->found;

	if (scan->roots.count || found->image_size || !loader.size ||
	    unused_page(found, found->code.physical).size)
		return false;
	found->code = (struct code_location){ loader.base, loader.base };
	found->image = loader.base;
	found->image_size = loader.size;
	return true;
}

/* Page tables come first, as they translate the other tables' addresses. */
void scan_for_tables(struct found_tables *found, struct record_image loader)
{
	static struct table_scan scan;

	scan = (struct table_scan){ .found = found };
	probe(&scan, loader.base, probe_for_roots);
	if (falls_back_on_loader(&scan, loader))
		probe(&scan, loader.base, probe_for_roots);
	read_whole(&scan, read_for_roots);
	root_search_finish(&scan.roots, found);
	found->code.physical = physical_of(found, found->code.linear);
	find_traced_operands(found);
	choose_returns(&scan);
	read_whole(&scan, read_for_operands);
	read_whole(&scan, read_for_shapes);
	probe(&scan, loader.base, probe_for_descriptors);
}
