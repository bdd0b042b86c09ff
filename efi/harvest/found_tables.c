#include "efi/harvest/found_tables.h"

#define BRANCHES_TESTED 8
#define LARGEST_IDT KIB(4)
#define IMAGE_REACH MIB(64)

struct span unused_page(const struct found_tables *found, uint64_t physical)
{
	struct span page = found->unused.view(found->unused.context,
					      align_down(physical, X86_PAGE_SIZE), X86_PAGE_SIZE);

	return page.size == X86_PAGE_SIZE ? page : (struct span){ 0 };
}

uint64_t physical_word(const struct found_tables *found, uint64_t physical, unsigned size)
{
	struct ram_reader ram = found->space->ram;
	size_t first = min_u64(size, X86_PAGE_SIZE - physical % X86_PAGE_SIZE);
	uint64_t word = 0;

	if (!ram.read(ram.context, physical, &word, first) ||
	    (first < size &&
	     !ram.read(ram.context, physical + first, (uint8_t *)&word + first, size - first)))
		return 0;
	return word;
}

static bool read_unused(void *context, uint64_t physical, void *bytes, size_t size)
{
	return span_read(unused_page(context, physical), physical % X86_PAGE_SIZE, bytes, size);
}

bool walk_from(const struct found_tables *found, const struct record_table *root, uint64_t linear,
	       struct page_walk *walk)
{
	struct cpu_state state = { 0 };

	cpu_state_set_long_paging(&state, root->physical, root->levels);
	if (root->levels < 4) {
		cpu_state_set(&state, X86_EFER, EFER_NXE);
		cpu_state_set(&state, X86_CR4, root->levels == 3 ? CR4_PAE : CR4_PSE);
	}
	page_walk(&(struct x86_machine){ &state, { read_unused, (void *)found } }, linear,
		  ACCESS_SUPERVISOR, walk);
	return walk->is_mapped && (root->levels >= 4 || linear <= UINT32_MAX);
}

static bool code_fits(const struct found_tables *found, struct branch branch, uint64_t physical)
{
	struct span code = span_from(unused_page(found, physical), physical % X86_PAGE_SIZE);
	struct instruction instruction =
		instruction_decode(span_first(code, INSTRUCTION_MAX_SIZE), branch.from);

	return instruction_may_branch_to(instruction, branch.to);
}

bool root_maps_code(const struct found_tables *found, const struct record_table *root)
{
	const struct branch_list *list = &found->branches;
	unsigned tested = (unsigned)min_u64(list->count, BRANCHES_TESTED), fits = 0;
	struct page_walk walk;

	if (!tested || !walk_from(found, root, found->code.linear, &walk))
		return false;
	/* A trace of nothing but exceptions has no branch instruction to compare. */
	if (walk.physical == found->code.physical)
		return true;
	for (uint32_t i = list->count - tested; i < list->count; i++)
		fits += walk_from(found, root, list->branches[i].from, &walk) &&
			code_fits(found, list->branches[i], walk.physical);
	return 2 * fits > tested;
}

uint64_t physical_of(const struct found_tables *found, uint64_t linear)
{
	struct page_walk walk;

	for (const struct found_table *each = found->tables; each < found->tables + found->count;
	     each++)
		if ((each->head.flags & TABLE_MAPS_CODE) &&
		    walk_from(found, &each->head, linear, &walk))
			return walk.physical;
	if (in_range(linear, found->code.linear - IMAGE_REACH, 2 * IMAGE_REACH))
		return linear - found->code.linear + found->code.physical;
	return linear;
}

static uint8_t flags_of_place(const struct found_tables *found, uint64_t physical)
{
	return (unused_page(found, physical).size ? 0 : TABLE_IS_REUSED) |
	       (in_range(physical, found->image, found->image_size) ? TABLE_IS_IN_IMAGE : 0);
}

struct found_table root_at(const struct found_tables *found, uint64_t physical, unsigned levels,
			   enum table_source source)
{
	struct record_table root = { .physical = physical,
				     .size = X86_PAGE_SIZE,
				     .kind = TABLE_PAGING,
				     .source = (uint8_t)source,
				     .flags = TABLE_HAS_BASE | flags_of_place(found, physical),
				     .levels = (uint8_t)levels };

	if (root.flags & TABLE_IS_REUSED)
		return (struct found_table){ .head = root };
	enum entry_shape shape =
		shape_of_page_table(unused_page(found, physical), page_entry_size(levels));

	root.flags |= shape == ENTRY_EMPTY           ? TABLE_IS_EMPTY
		      : shape == ENTRY_OTHER_DATA    ? TABLE_HAS_OTHER_DATA
		      : root_maps_code(found, &root) ? TABLE_MAPS_CODE
						     : 0;
	return (struct found_table){ .head = root };
}

struct found_table root_of_unknown_depth(const struct found_tables *found, uint64_t physical,
					 unsigned usual_levels, enum table_source source)
{
	static const uint8_t depths[] = { 3, 4, 5, 2 };
	struct found_table root;

	for (size_t i = 0; i < COUNT_OF(depths); i++) {
		root = root_at(found, physical, depths[i], source);
		if (root.head.flags & TABLE_MAPS_CODE)
			return root;
	}
	struct found_table usual = root_at(found, physical, usual_levels, source);

	return usual.head.flags & ~root.head.flags & TABLE_HAS_OTHER_DATA ? root : usual;
}

enum entry_shape shape_of_slot(const struct found_tables *found, const struct found_table *table,
			       uint64_t physical)
{
	uint64_t word = physical_word(found, physical, 8);

	if (table->head.kind == TABLE_GDT)
		return shape_of_descriptor(word, physical_word(found, physical - 8, 8));
	return shape_of_gate(word,
			     table->entry_size == 16 ? physical_word(found, physical + 8, 8) : 0,
			     found->code);
}

struct slot_counts {
	unsigned of_shape[ENTRY_OTHER_DATA + 1];
	uint32_t size;
};

static struct slot_counts count_slots(const struct found_tables *found,
				      const struct found_table *table)
{
	bool has_limit = table->head.flags & TABLE_HAS_LIMIT;
	uint64_t end =
		table->head.kind == TABLE_GDT ? LARGEST_GDT : 256 * (uint64_t)table->entry_size;
	struct slot_counts counts = { 0 };

	for (; counts.size < min_u64(end, has_limit ? table->head.size : LARGEST_IDT);
	     counts.size += table->entry_size) {
		enum entry_shape shape =
			shape_of_slot(found, table, table->head.physical + counts.size);

		if (shape == ENTRY_OTHER_DATA && !has_limit)
			break;
		counts.of_shape[shape]++;
	}
	return counts;
}

static unsigned entries_in(const struct slot_counts *counts)
{
	return counts->of_shape[ENTRY_SOUND] + counts->of_shape[ENTRY_DAMAGED];
}

unsigned measure_descriptors(const struct found_tables *found, struct found_table *table)
{
	struct found_table wide = *table;

	table->entry_size = 8;
	wide.entry_size = 16;
	struct slot_counts counts = count_slots(found, table);

	/* The CPU's mode is not known here, so the size of a gate is the one that fits better. */
	if (table->head.kind == TABLE_IDT) {
		struct slot_counts of_wide = count_slots(found, &wide);

		if (entries_in(&of_wide) >= counts.of_shape[ENTRY_SOUND]) {
			counts = of_wide;
			*table = wide;
		}
	}
	if (!(table->head.flags & TABLE_HAS_LIMIT))
		table->head.size = counts.size;
	table->head.flags |= flags_of_place(found, table->head.physical);
	/* Among much other data, the few entries that pass do so by chance. */
	if (counts.of_shape[ENTRY_OTHER_DATA] > 2 * counts.of_shape[ENTRY_SOUND] + 1 ||
	    (counts.of_shape[ENTRY_OTHER_DATA] && !entries_in(&counts)) ||
	    (!counts.size && !(table->head.flags & TABLE_HAS_LIMIT))) {
		table->head.flags |= TABLE_HAS_OTHER_DATA;
		return 0;
	}
	table->head.flags |= entries_in(&counts) ? 0 : TABLE_IS_EMPTY;
	return entries_in(&counts);
}

void add_table(struct found_tables *found, struct found_table table)
{
	for (const struct found_table *old = found->tables; old < found->tables + found->count;
	     old++)
		if (old->head.kind == table.head.kind && old->cpu == table.cpu &&
		    old->head.physical == table.head.physical &&
		    old->head.size == table.head.size && old->head.source == table.head.source &&
		    old->head.pointer == table.head.pointer)
			return;
	if (found->count < MAX_TABLES)
		found->tables[found->count++] = table;
}

bool has_table_at(const struct found_tables *found, enum table_kind kind, uint64_t physical)
{
	for (const struct found_table *each = found->tables; each < found->tables + found->count;
	     each++)
		if (each->head.kind == kind &&
		    in_range(physical, each->head.physical, each->head.size))
			return true;
	return false;
}
