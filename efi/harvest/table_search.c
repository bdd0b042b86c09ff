#include "efi/harvest/table_search.h"

#include "boot/x86/descriptor.h"
#include "efi/harvest/dead_kernel.h"
#include "efi/harvest/linux_tables.h"
#include "efi/harvest/table_scan.h"

#define PT_BYTES_READ KIB(16)

/* PT's last packets are lost in a reset, but a target near the end tells where the code is. */
static void take_last_branches(struct found_tables *found, const struct last_boot *last)
{
	struct branch_list *list = &found->branches;

	for (uint32_t cpu = 0; cpu < last->remains.cpu_count && !list->count; cpu++)
		last_branches_of(last, cpu, found->space, list);
	if (list->count)
		return;
	uint64_t target = last_branch_target(last);

	list->branches[0] = (struct branch){ .from = target, .to = target };
	list->count = target != 0;
}

/* The newest branch from code that is not the firmware's, and that RAM holds if any is. */
static void find_own_code(struct found_tables *found, const struct last_boot *last)
{
	const struct branch_list *list = &found->branches;

	for (uint32_t i = list->count; i-- > 0;) {
		uint64_t linear = list->branches[i].from, physical;
		bool is_read = virtual_memory_locate(found->space, linear, &physical);
		struct record_image image = last_boot_image(last, &physical);

		if ((image.size && image.role < IMAGE_LOADER) || (found->code.linear && !is_read))
			continue;
		found->code = (struct code_location){ linear, physical };
		found->image = image.base;
		found->image_size = image.size;
		if (is_read && linear >= X86_PAGE_SIZE)
			return;
	}
}

/* After an INIT the trace runs on, and its newest CR3 is the firmware's. */
static uint64_t newest_cr3(const struct pt_finding *pt)
{
	uint64_t size = pt_stream_size(pt->stream), cr3 = 0;
	struct pt_scanner scanner = { .stream = pt->stream,
				      .offset = size - min_u64(size, PT_BYTES_READ) };

	if (!pt->was_armed || (pt->head.found.control & PT_ENABLE))
		return 0;
	while (pt_scan_sync(&scanner))
		while (pt_scan_next(&scanner))
			if (scanner.kind == PT_PACKET_PAGE_TABLE)
				cr3 = scanner.value;
	return cr3 & PTE_ADDRESS;
}

static void add_traced_roots(struct found_tables *found, const struct last_boot *last)
{
	unsigned usual = found->count && found->tables[0].head.levels == 5 ? 5 : 4;

	for (uint32_t cpu = 0; cpu < last->remains.cpu_count && found->count < MAX_TABLES * 3 / 4;
	     cpu++) {
		uint64_t cr3 = newest_cr3(last_boot_pt(last, cpu));

		if (!cr3)
			continue;
		struct found_table root = root_of_unknown_depth(found, cr3, usual, TABLE_FROM_PT);

		root.cpu = cpu;
		add_table(found, root);
	}
}

static void add_tss(struct found_tables *found, const struct found_table *gdt, uint64_t linear)
{
	struct found_table tss = { .head = { .physical = physical_of(found, linear),
					     .linear = linear,
					     .size = TSS_SIZE,
					     .kind = TABLE_TSS,
					     .source = TABLE_FROM_POINTER,
					     .flags = TABLE_HAS_BASE },
				   .cpu = gdt->cpu };
	uint64_t words[TSS_SIZE / 8];

	for (size_t i = 0; i < COUNT_OF(words); i++)
		words[i] = physical_word(found, tss.head.physical + i * 8, 8);
	tss.entry_size = is_legacy_tss((const uint8_t *)words) ? 4
			 : is_long_tss((const uint8_t *)words) ? 8
							       : 0;
	tss.head.flags |= (tss.entry_size ? 0 : TABLE_HAS_OTHER_DATA) |
			  (unused_page(found, tss.head.physical).size ? 0 : TABLE_IS_REUSED);
	add_table(found, tss);
}

static void add_each_tss(struct found_tables *found, const struct found_table *gdt)
{
	if (gdt->head.kind != TABLE_GDT || (gdt->head.flags & TABLE_HAS_OTHER_DATA))
		return;
	for (uint64_t at = 8; at < min_u64(gdt->head.size, LARGEST_GDT); at += 8) {
		uint64_t low = physical_word(found, gdt->head.physical + at, 8);
		uint64_t high = physical_word(found, gdt->head.physical + at + 8, 8);

		if (is_tss_descriptor(low))
			add_tss(found, gdt,
				segment_of_descriptor(0, low, high >> 32 ? 0 : high).base);
	}
}

static void lend_root(const struct found_tables *found, struct virtual_memory *space)
{
	for (const struct found_table *each = found->tables;
	     each < found->tables + found->count && !space->page_table_count; each++)
		if ((each->head.flags & TABLE_MAPS_CODE) && each->head.levels >= 4 &&
		    found->code.linear > UINT32_MAX && !space->image.size)
			space->page_tables[space->page_table_count++] = each->head.physical;
}

const struct found_tables *find_tables(const struct last_boot *last,
				       const struct search_setup *setup,
				       struct virtual_memory *space)
{
	static struct found_tables found;
	struct record_kernel journals;

	found = (struct found_tables){ .unused = setup->unused, .space = space };
	take_last_branches(&found, last);
	find_own_code(&found, last);
	capture_find_head(last->journal, RECORD_KERNEL, &journals, sizeof(journals));
	if (space->kernel.range_size) {
		/* The last branch may be a user program's, which tells nothing of these tables. */
		if (found.code.linear < KERNEL_SPACE)
			found.code = (struct code_location){ space->kernel.range_base +
								     space->kernel.virtual_offset,
							     space->kernel.range_base };
		find_linux_tables(&found, last,
				  journals.virtual_offset == space->kernel.virtual_offset);
	}
	add_traced_roots(&found, last);
	if (!space->kernel.range_size && found.code.linear) {
		scan_for_tables(&found, last_boot_image(last, NULL));
		lend_root(&found, space);
	}
	for (unsigned i = 0; i < found.count; i++)
		add_each_tss(&found, &found.tables[i]);
	return &found;
}
