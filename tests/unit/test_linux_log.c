/* Whether the dead kernel's log can show that no reboot was asked for. */
#include "efi/harvest/linux_log.h"
#include "tests/unit/build_dead_system.h"
#include "tests/unit/check.h"

#define RINGS_SIZE 80
#define TEXT_FIELD 56
#define HEAD_FIELD 64
#define TAIL_FIELD 72
#define RING_SIZE KIB(4)
#define SECOND_RINGS (DEAD_LINUX_RINGS + 0x100)
#define VIRTUAL_OFFSET (0xffffffff81000000 - DEAD_LINUX)
#define DIRECT_MAP 0xffff888000000000
#define DIRECT_MAP_PDPT MIB(6)
#define SECOND_TEXT MIB(7)

static bool read_ram(void *context, uint64_t physical, void *bytes, size_t size)
{
	(void)context;
	return span_read(HEAD_OF(dead_ram), physical, bytes, size);
}

/* No trampoline leads to the kernel. */
static struct linux_log read_log(void)
{
	struct record_kernel kernel = { .range_base = DEAD_LINUX,
					.range_size = MIB(4),
					.virtual_offset = VIRTUAL_OFFSET };

	return linux_log_read((struct ram_reader){ read_ram, NULL }, kernel, 0);
}

static void log_a_boot(void)
{
	dead_ram_fill();
	for (int i = 0; i < 8; i++)
		dead_ram_log(0, "an ordinary line from the middle of the boot");
}

/* The second ring's messages are the first one's, and then that line. */
static void move_log(uint64_t text_address, const char *line)
{
	uint8_t first[RINGS_SIZE];

	memcpy(first, dead_ram + DEAD_LINUX_RINGS, sizeof(first));
	dead_ram_log(0, line);
	memcpy(dead_ram + SECOND_RINGS, dead_ram + DEAD_LINUX_RINGS, RINGS_SIZE);
	memcpy(dead_ram + SECOND_TEXT, dead_ram + DEAD_LINUX_TEXT, RING_SIZE);
	memcpy(dead_ram + DEAD_LINUX_RINGS, first, sizeof(first));
	dead_ram_put(SECOND_RINGS + TEXT_FIELD, text_address);
}

static void map_all_ram(void)
{
	dead_ram_put(DEAD_LINUX_ROOT + (DIRECT_MAP >> 39) % 512 * 8, DIRECT_MAP_PDPT | 0x23);
	dead_ram_put(DIRECT_MAP_PDPT, 0xa3);
}

TEST(a_log_that_has_moved_is_read_through_the_kernels_own_table)
{
	log_a_boot();
	move_log(DIRECT_MAP + SECOND_TEXT, "sysrq: Resetting");
	map_all_ram();
	assert_true(read_log().has_restart);
	assert_int_equal(read_log().state, LOG_END_INTACT);
}

TEST(the_ring_that_was_left_behind_says_nothing_of_the_end)
{
	log_a_boot();
	assert_int_equal(read_log().state, LOG_END_INTACT);
	move_log(DIRECT_MAP + SECOND_TEXT, "sysrq: Resetting");
	assert_int_equal(read_log().state, LOG_END_LOST);
	map_all_ram();
	memset(dead_ram + SECOND_TEXT, 0, RING_SIZE);
	assert_int_equal(read_log().state, LOG_END_LOST);
}

TEST(a_kernel_that_has_logged_nothing_has_asked_for_nothing)
{
	dead_ram_fill();
	dead_ram_put(DEAD_LINUX_RINGS + HEAD_FIELD, -RING_SIZE);
	dead_ram_put(DEAD_LINUX_RINGS + TAIL_FIELD, -RING_SIZE);
	assert_int_equal(read_log().state, LOG_END_INTACT);
}

TEST(a_ring_of_a_kernel_at_another_address_is_ignored)
{
	log_a_boot();
	dead_ram_put(DEAD_LINUX_RINGS + TEXT_FIELD, DEAD_LINUX_TEXT + VIRTUAL_OFFSET + MIB(64));
	assert_int_equal(read_log().state, LOG_NOT_FOUND);
}

TEST(a_kernel_that_handed_over_by_kexec_says_nothing_of_the_end)
{
	struct linux_log both = { 0 };

	log_a_boot();
	move_log(DIRECT_MAP + SECOND_TEXT, "kexec_core: Starting new kernel");
	map_all_ram();
	linux_log_merge(&both, read_log());
	assert_int_equal(both.state, LOG_NOT_FOUND);
	log_a_boot();
	linux_log_merge(&both, read_log());
	assert_int_equal(both.state, LOG_END_INTACT);
}

TEST(the_command_line_shows_kdump_and_a_reboot_by_triple_fault)
{
	static const struct {
		const char *line;
		bool is_of_kdump, restarts_by_triple_fault;
	} rows[] = {
		{ "Kernel command line: elfcorehdr=0x2f000000 quiet", true, false },
		{ "Kernel command line: noelfcorehdr=1 reboot=warm x=t", false, false },
		{ "Kernel command line: reboot=warm reboot=cold,triple", false, true },
		{ "Kernel command line: reboot=t", false, true },
	};

	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		log_a_boot();
		dead_ram_log(0, rows[i].line);
		assert_int_equal(read_log().is_of_kdump, rows[i].is_of_kdump);
		assert_int_equal(read_log().restarts_by_triple_fault,
				 rows[i].restarts_by_triple_fault);
	}
}

TEST(the_log_shows_when_the_early_boot_is_over)
{
	static const char *const lines[] = { "smp: Bringing up secondary CPUs ...",
					     "Run /init as init process" };

	for (size_t i = 0; i < COUNT_OF(lines); i++) {
		log_a_boot();
		assert_false(read_log().is_past_early_boot);
		dead_ram_log(0, lines[i]);
		assert_true(read_log().is_past_early_boot);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_log_that_has_moved_is_read_through_the_kernels_own_table),
		cmocka_unit_test(the_ring_that_was_left_behind_says_nothing_of_the_end),
		cmocka_unit_test(a_kernel_that_has_logged_nothing_has_asked_for_nothing),
		cmocka_unit_test(a_ring_of_a_kernel_at_another_address_is_ignored),
		cmocka_unit_test(a_kernel_that_handed_over_by_kexec_says_nothing_of_the_end),
		cmocka_unit_test(the_command_line_shows_kdump_and_a_reboot_by_triple_fault),
		cmocka_unit_test(the_log_shows_when_the_early_boot_is_over),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
