/*
 * The walk through a crashed kernel's page tables, laid out as Intel's SDM has them (vol. 3, 4.5).
 */
#include "efi/harvest/virtual_memory.h"
#include "tests/unit/check.h"

#define PRESENT BIT64(0)
#define LARGE BIT64(7)
#define NO_EXECUTE BIT64(63)

#define MODULE_CODE 0xffffffffc0123456
#define ROOT 0x2000

static uint64_t ram[16][512];

static bool read_ram(void *context, uint64_t physical, void *bytes, size_t size)
{
	(void)context;
	if (physical < sizeof(ram))
		memcpy(bytes, (uint8_t *)ram + physical, size);
	else
		memset(bytes, 0xcc, size);
	return physical < BIT64(40);
}

/* Level 1 is the page table. The tables lie two pages apart, from the root down. */
static uint64_t *entry_for_code(unsigned levels, unsigned level)
{
	return &ram[ROOT / KIB(4) + 2UL * (levels - level)][(MODULE_CODE >> (3 + 9 * level)) % 512];
}

static struct virtual_memory map_code(unsigned levels, unsigned last_level, uint64_t last_entry)
{
	memset(ram, 0, sizeof(ram));
	for (unsigned level = levels; level > last_level; level--)
		*entry_for_code(levels, level) = (ROOT + (levels - level + 1) * KIB(8)) | PRESENT;
	*entry_for_code(levels, last_level) = last_entry;
	return (struct virtual_memory){ .ram.read = read_ram,
					.page_tables = { ROOT },
					.page_table_count = 1 };
}

/* Zero if it cannot be read. */
static uint64_t physical_of(const struct virtual_memory *space, uint64_t address)
{
	uint64_t physical;
	uint8_t byte;

	return virtual_memory_read(space, address, &byte, 1, &physical) ? physical : 0;
}

TEST(pages_of_each_size_are_found_under_four_and_five_levels)
{
	for (unsigned levels = 4; levels <= 5; levels++) {
		struct virtual_memory space = map_code(levels, 1, 0x7654000 | PRESENT);
		assert_int_equal(physical_of(&space, MODULE_CODE), 0x7654456);
		/* In a large page's entry, bit 12 is the PAT bit. */
		space = map_code(levels, 2, 0x7601000 | LARGE | PRESENT);
		assert_int_equal(physical_of(&space, MODULE_CODE), 0x7723456);
		space = map_code(levels, 3, 0x140000000 | LARGE | PRESENT);
		assert_int_equal(physical_of(&space, MODULE_CODE), 0x140123456);
	}
}

TEST(a_page_of_data_or_an_absent_one_is_not_read)
{
	for (unsigned level = 1; level <= 4; level++) {
		struct virtual_memory space = map_code(4, 1, 0x7654000 | PRESENT);

		assert_true(virtual_memory_executes(&space, MODULE_CODE));
		*entry_for_code(4, level) ^= NO_EXECUTE;
		assert_int_equal(physical_of(&space, MODULE_CODE), 0);
		*entry_for_code(4, level) ^= NO_EXECUTE | PRESENT;
		assert_int_equal(physical_of(&space, MODULE_CODE), 0);
		assert_false(virtual_memory_executes(&space, MODULE_CODE));
	}
}

TEST(only_linux_keeps_its_kernel_table_below_the_users)
{
	struct virtual_memory space = map_code(4, 1, 0x7654000 | PRESENT);

	space.page_tables[0] = ROOT + KIB(4);
	assert_int_equal(physical_of(&space, MODULE_CODE), 0);
	space.kernel = (struct record_kernel){ .range_base = MIB(16), .range_size = MIB(32) };
	assert_int_equal(physical_of(&space, MODULE_CODE), 0x7654456);
}

TEST(the_kernels_image_and_low_addresses_need_no_table)
{
	struct virtual_memory space = { .ram.read = read_ram,
					.kernel = { .virtual_offset = 0xffffffff80000000,
						    .range_base = MIB(16),
						    .range_size = MIB(32) } };

	assert_int_equal(physical_of(&space, 0xffffffff81000010), MIB(16) + 0x10);
	assert_int_equal(physical_of(&space, 0xffffffff83000000), 0);
	assert_int_equal(physical_of(&space, 0x9a000), 0x9a000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pages_of_each_size_are_found_under_four_and_five_levels),
		cmocka_unit_test(a_page_of_data_or_an_absent_one_is_not_read),
		cmocka_unit_test(only_linux_keeps_its_kernel_table_below_the_users),
		cmocka_unit_test(the_kernels_image_and_low_addresses_need_no_table),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
