/* Which captures the whole shim keeps on the ESP, and how it makes room for them. */
#include "tests/unit/firmware/boots.h"

/* With the fallback in between, so that strikes never stop the tracing. */
static const struct result *crash(uint32_t branches)
{
	assert_true(BOOT(.branches = branches)->recorders);
	return BOOT();
}

static void assert_captures(const char *numbers)
{
	for (uint32_t number = 1; number < 10; number++)
		assert_int_equal(rig_capture(number) != NULL,
				 strchr(numbers, '0' + (int)number) != NULL);
}

static uint64_t space_of_captures(void)
{
	uint64_t total = 0;

	for (size_t i = 0; i < COUNT_OF(rig_esp->files); i++)
		if (strstr(rig_esp->files[i].path, "\\captures\\"))
			total += align_up(rig_esp->files[i].size, RIG_CLUSTER);
	return total;
}

TEST(rotation_keeps_the_first_crash_until_a_boot_ends_cleanly)
{
	rig_begin(LOADER FALLBACK SMALL "capture-limit 320K\n");
	rig_put("\\EFI\\lbrshim\\captures\\0000001.lbr", span_of_text("not ours"));
	for (int i = 0; i < 5; i++) {
		crash(4000);
		if (i == 2)
			rig_power_cycle();
	}
	assert_captures("145");
	BOOT();
	mark_in_ram();
	rig_capture(4)->is_read_only = true;
	for (int i = 0; i < 4; i++)
		crash(4000);
	assert_captures("4689");
	assert_non_null(rig_find("\\EFI\\lbrshim\\captures\\0000001.lbr"));
}

static void reboot(uint32_t branches)
{
	BOOT(.conduct = ASKS_FOR_RESET, .branches = branches);
	BOOT();
	rig_power_cycle();
}

TEST(unclear_captures_go_first_and_displace_no_crash)
{
	rig_begin(LOADER FALLBACK SMALL "capture-limit 320K\n");
	crash(4000);
	BOOT();
	mark_in_ram();
	crash(4000);
	for (int i = 0; i < 3; i++)
		reboot(4000);
	assert_captures("12");
	assert_true(unclear_capture(5) && !unclear_capture(4));
	assert_true(BOOT(.branches = 4000)->recorders);
	assert_int_equal(published().number, 2);
	BOOT();
	assert_captures("126");
	assert_null(unclear_capture(5));

	rig_begin(LOADER FALLBACK SMALL);
	for (int i = 0; i < 10; i++)
		reboot(10);
	assert_true(unclear_capture(10) && unclear_capture(3) && !unclear_capture(2));
}

static void assert_ends_with_branch(const struct rig_file *file, uint32_t count)
{
	struct capture_reader reader = capture_records(bytes_of(file));
	struct raw_branch newest = { 0 };
	struct record record;

	assert_true(capture_next_of(&reader, RECORD_BTS_CHUNK, &record));
	assert_true(
		span_read(record.tail, record.tail.size - sizeof(newest), &newest, sizeof(newest)));
	assert_int_equal(newest.from, 0xffffffff81000000 + count - 1);
	while (capture_next(&reader, &record))
		;
	assert_int_equal(reader.missing + reader.damaged, 0);
}

TEST(a_capture_over_the_limit_is_cut_and_leaves_room_for_the_next)
{
	rig_begin(LOADER FALLBACK "capture-limit 1M\n");
	for (uint32_t i = 0; i < 3; i++) {
		assert_says(crash(80000 + i), "by capture-limit");
		assert_ends_with_branch(rig_capture(i + 1), 80000 + i);
	}
	assert_captures("13");
	assert_in_range(space_of_captures(), KIB(1000), MIB(1));
}

TEST(room_for_a_kernel_update_stays_free)
{
	rig_begin(LOADER FALLBACK);
	rig_esp->filler = rig_esp->size - MIB(128 + 7);
	for (int i = 0; i < 5; i++) {
		crash(80000);
		assert_true(rig_free_space() >= MIB(128));
	}
	assert_captures("145");
}

TEST(on_a_tight_esp_old_captures_go_first_and_on_a_full_one_none)
{
	rig_begin(LOADER FALLBACK);
	crash(10);
	crash(40000);
	rig_esp->filler = rig_free_space();
	assert_says(crash(80000), "to leave room on the ESP");
	assert_captures("13");
	assert_ends_with_branch(rig_capture(3), 80000);

	rig_capture(3)->is_read_only = true;
	rig_esp->filler += rig_free_space();
	assert_says(crash(10), "in memory only; cannot write");
	assert_captures("13");
}

TEST(saving_can_be_switched_off)
{
	rig_begin(LOADER FALLBACK SMALL "save-captures no\n");
	const struct result *seen = crash(10);
	assert_says(seen, "in memory only, as save-captures is off");
	assert_true(seen->was_published && !seen->allocating_writes);
	BOOT(.conduct = ASKS_FOR_RESET);
	assert_says(BOOT(), "not kept, as save-captures is off");
	assert_int_equal(published().outcome, OUTCOME_CRASHED);
}

TEST(the_texts_count_towards_the_limit_unless_their_captures_are_gone)
{
	static const uint8_t orphan[KIB(200)];

	rig_begin(LOADER FALLBACK SMALL "capture-limit 256K\n");
	for (int i = 0; i < 12; i++) {
		crash(1000);
		assert_in_range(space_of_captures(), 1, KIB(256));
	}
	assert_true(space_of_captures() > KIB(200));
	rig_put("\\EFI\\lbrshim\\captures\\000002.txt", HEAD_OF(orphan));
	crash(1000);
	assert_true(rig_capture(11) && rig_capture(12) && rig_capture(13));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rotation_keeps_the_first_crash_until_a_boot_ends_cleanly),
		cmocka_unit_test(unclear_captures_go_first_and_displace_no_crash),
		cmocka_unit_test(a_capture_over_the_limit_is_cut_and_leaves_room_for_the_next),
		cmocka_unit_test(room_for_a_kernel_update_stays_free),
		cmocka_unit_test(on_a_tight_esp_old_captures_go_first_and_on_a_full_one_none),
		cmocka_unit_test(saving_can_be_switched_off),
		cmocka_unit_test(the_texts_count_towards_the_limit_unless_their_captures_are_gone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
