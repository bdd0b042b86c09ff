#include "efi/harvest/virtual_memory.h"

#include "boot/trace/linux_layout.h"
#include "boot/x86/paging.h"

/* Under page-table isolation, the table with the kernel in it lies a page below the user's. */
#define ISOLATED_TABLE_BIT BIT64(12)
#define NEWEST_PART KIB(16)
/* Data mostly follows code. */
#define IMAGE_BEFORE_CODE MIB(4)
#define IMAGE_AFTER_CODE MIB(12)

/*
 * The last CR3 under which a branch above 4 GiB ran. After an INIT, a filtered trace also has the
 * firmware's CR3 values, but none of its branches.
 */
static uint64_t last_page_table_in_use(struct pt_stream stream)
{
	uint64_t size = pt_stream_size(stream), newest = 0, in_use = 0;
	struct pt_scanner scanner = { .stream = stream,
				      .offset = size - min_u64(size, NEWEST_PART) };

	while (pt_scan_sync(&scanner))
		while (pt_scan_next(&scanner))
			if (scanner.kind == PT_PACKET_PAGE_TABLE)
				newest = scanner.value;
			else if (scanner.kind == PT_PACKET_TARGET && scanner.value > UINT32_MAX)
				in_use = newest;
	return in_use & PTE_ADDRESS;
}

/* Uses the first CPU whose last branch came from an address that cannot be read otherwise. */
static struct linear_mapping find_image(const struct last_boot *last,
					const struct virtual_memory *space)
{
	for (uint32_t cpu = 0; cpu < last->remains.cpu_count; cpu++) {
		struct lbr_snapshot lbr = last_boot_snapshot(last, cpu);
		struct trace_summary summary;
		struct branch_list list;
		uint64_t physical;

		if (!last_boot_lbr(last, cpu, &summary) || summary.reason != REASON_NONE)
			continue;
		lbr_decode(&lbr.state, lbr.entries, &list);
		if (list.count &&
		    !virtual_memory_locate(space, list.branches[list.count - 1].from, &physical))
			return linear_mapping_find(space->ram, &list);
	}
	return (struct linear_mapping){ 0 };
}

struct virtual_memory virtual_memory_of(const struct last_boot *last, struct ram_reader ram,
					struct record_kernel kernel, uint64_t kernel_table)
{
	struct virtual_memory space = { .last = last,
					.ram = ram,
					.free_ram = ram,
					.kernel = kernel,
					.kernel_table = kernel_table };
	struct record_kernel journals;
	struct record_linux noted;

	capture_find_head(last->journal, RECORD_KERNEL, &journals, sizeof(journals));
	capture_find_head(last->journal, RECORD_LINUX, &noted, sizeof(noted));
	/* After kexec, that root may be of the kernel before. */
	if (noted.page_table && journals.virtual_offset == kernel.virtual_offset)
		space.page_tables[space.page_table_count++] = noted.page_table;
	for (uint32_t cpu = 0;
	     cpu < last->remains.cpu_count && space.page_table_count < MAX_PAGE_TABLES; cpu++) {
		uint64_t table = last_page_table_in_use(last_boot_pt(last, cpu)->stream);

		if (table)
			space.page_tables[space.page_table_count++] = table;
	}
	if (!kernel.range_size)
		space.image = find_image(last, &space);
	return space;
}

/* Only for executable pages, so that no data is saved by mistake. */
static bool walk(struct ram_reader ram, uint64_t table, unsigned levels, uint64_t address,
		 uint64_t *physical)
{
	struct cpu_state state = { 0 };
	struct page_walk result;

	cpu_state_set_long_paging(&state, table, levels);
	page_walk(&(struct x86_machine){ &state, ram }, address, ACCESS_FETCH | ACCESS_SUPERVISOR,
		  &result);
	*physical = result.physical;
	return result.is_mapped && result.problem != PAGE_NO_EXECUTE;
}

/* Gives page 0 as a top-level table that leads to Linux's table for its image. */
static bool read_under_kernel_table(void *context, uint64_t physical, void *bytes, size_t size)
{
	const struct virtual_memory *space = context;
	uint64_t entry = space->kernel_table | PTE_PRESENT;

	return physical < X86_PAGE_SIZE
		       ? span_read(HEAD_OF(entry), 0, bytes, size)
		       : space->ram.read(space->ram.context, physical, bytes, size);
}

/* CR4 is not recorded, so both depths are tried. */
static bool translate(const struct virtual_memory *space, uint64_t address, uint64_t *physical)
{
	if (space->kernel_table && address >= KERNEL_SPACE &&
	    walk((struct ram_reader){ read_under_kernel_table, (void *)space }, 0, 4, address,
		 physical))
		return true;
	for (unsigned levels = 4; levels <= 5; levels++)
		for (unsigned i = 0; i < space->page_table_count; i++)
			if (walk(space->ram, space->page_tables[i], levels, address, physical) ||
			    (space->kernel.range_size &&
			     walk(space->ram, space->page_tables[i] & ~ISOLATED_TABLE_BIT, levels,
				  address, physical)))
				return true;
	return false;
}

/* Addresses below 4 GiB ignore the last CR3: they ran under the firmware's tables, or unpaged. */
bool virtual_memory_read(const struct virtual_memory *space, uint64_t address, void *bytes,
			 size_t size, uint64_t *physical)
{
	*physical = address - space->kernel.virtual_offset;
	if (!in_range(*physical, space->kernel.range_base, space->kernel.range_size) &&
	    (address <= UINT32_MAX || !translate(space, address, physical)))
		*physical = in_range(address, space->image.first, space->image.size)
				    ? address - space->image.offset
				    : address;
	return space->ram.read(space->ram.context, *physical, bytes, size);
}

bool virtual_memory_locate(const struct virtual_memory *space, uint64_t address, uint64_t *physical)
{
	uint8_t byte;

	return virtual_memory_read(space, address, &byte, sizeof(byte), physical);
}

bool virtual_memory_is_reused(const struct virtual_memory *space, uint64_t physical)
{
	uint8_t byte;

	return !space->free_ram.read(space->free_ram.context, physical, &byte, sizeof(byte));
}

struct record_image image_around(uint64_t code)
{
	uint64_t base = align_down(code - min_u64(code, IMAGE_BEFORE_CODE), X86_PAGE_SIZE);

	return (struct record_image){ .base = base, .size = code - base + IMAGE_AFTER_CODE };
}

bool virtual_memory_executes(const struct virtual_memory *space, uint64_t address)
{
	uint64_t physical;

	return translate(space, address, &physical);
}

struct instruction instruction_at(const struct virtual_memory *space, uint64_t address)
{
	uint8_t code[INSTRUCTION_MAX_SIZE];
	size_t size = min_u64(sizeof(code), KIB(4) - address % KIB(4));
	uint64_t physical;

	if (!virtual_memory_read(space, address, code, size, &physical))
		size = 0;
	else if (size < sizeof(code) && virtual_memory_read(space, address + size, code + size,
							    sizeof(code) - size, &physical))
		size = sizeof(code);
	return instruction_decode(span_of(code, size), address);
}
