/* Every firmware call and every MSR access of a whole boot fails in turn. */
#include <stdio.h>

#include "boot/trace/capture.h"
#include "tests/unit/check.h"
#include "tests/unit/firmware/rig.h"

#define BASE "loader loader.efi\noptions a=b\ninitrd initrd\nregion-size 1M\ntimeout 1\n"
#define FALLBACK "fallback fallback.efi\n"
#define EVERYTHING "trace lbr bts pt\npt-filter kernel\nkeep-ram yes\n"
#define MOST_NEW_LINES 3

static struct result usual;
static struct rig_file earlier;
static bool usually_saves;

#define CHECK(condition)                                                                           \
	if (!(condition))                                                                          \
	fail_msg("%s, when call %u (%s) fails in way %u; left: %s\n%s", #condition,                \
		 setup.failing_call, seen->failed, setup.failure, seen->leftovers, seen->console)

static bool is_one_of(const char *name, const char *list)
{
	const char *found = name[0] ? strstr(list, name) : NULL;

	return found && found[strlen(name)] == ' ';
}

/* The shim's own lines that the boot without a failure does not have, findings aside. */
static unsigned new_lines(const struct result *seen)
{
	unsigned count = 0;

	for (const char *line = seen->console; (line = strstr(line, "lbrshim: ")); line++)
		count += !memmem(usual.console, strlen(usual.console), line, strcspn(line, "\n")) &&
			 strncmp(line, "lbrshim: self-test ", 19) != 0;
	return count;
}

static bool is_whole(const struct rig_file *file)
{
	struct capture_reader reader;
	struct record record;

	if (capture_open(&reader, span_of(file->bytes, file->size)) != CAPTURE_OPENED)
		return false;
	while (capture_next(&reader, &record))
		;
	return !reader.missing && !reader.damaged;
}

static void check_captures(struct setup setup, const struct result *seen)
{
	const struct rig_file *first = rig_capture(1);

	CHECK(!earlier.size || (first && first->size == earlier.size &&
				memcmp(first->bytes, earlier.bytes, earlier.size) == 0));
	for (uint32_t number = 1; number < 5; number++)
		CHECK(!rig_capture(number) || is_whole(rig_capture(number)));
}

static bool cannot_start(struct setup setup, const struct result *seen)
{
	return !seen->had_config || is_one_of(seen->failed, "StartImage ") ||
	       (setup.failure == FAILS_FOR_GOOD &&
		is_one_of(seen->failed, "AllocatePool HandleProtocol LoadImage "));
}

/* What will not go is left alone, with the memory that it needs. */
static bool has_only_excused_leftovers(struct setup setup, const struct result *seen)
{
	if (is_one_of(seen->failed, "InstallConfigurationTable UninstallAcpiTable "))
		return !seen->leftovers[0] || strcmp(seen->leftovers, "region table ") == 0;
	if (setup.failure == FAILS_FOR_GOOD && strstr(seen->failed, "wrmsr"))
		return strstr("region recorder ", seen->leftovers);
	return !seen->leftovers[0];
}

static void check_boot(struct setup setup, const struct result *seen)
{
	bool is_stuck =
		setup.failure == FAILS_FOR_GOOD &&
		(strstr(seen->failed, "msr") || is_one_of(seen->failed, "ExitBootServices "));
	bool is_as_usual =
		strcmp(seen->started, usual.started) == 0 &&
		strcmp(seen->options, usual.options) == 0 &&
		seen->initrd_size == usual.initrd_size && seen->recorders == usual.recorders &&
		seen->was_published == usual.was_published && seen->next_boot == usual.next_boot &&
		(rig_capture(3) != NULL) == usually_saves;

	CHECK(seen->started[0] || seen->has_faulted ||
	      (seen->has_returned && (setup.is_driver || cannot_start(setup, seen))));
	CHECK(has_only_excused_leftovers(setup, seen));
	CHECK(is_stuck || seen->was_hooked == (seen->recorders != 0));
	CHECK(is_stuck || !(seen->recorders_in_os & RECORDER_BTS));
	CHECK(is_as_usual || new_lines(seen) > 0 || setup.is_before_boot_options ||
	      is_one_of(seen->failed, "StartImage "));
	/*
	 * Without the region or the memory map, a crash is unclear, and another program starts.
	 */
	CHECK(new_lines(seen) <= MOST_NEW_LINES || setup.failure == FAILS_FOR_GOOD ||
	      !seen->had_config ||
	      (is_one_of(seen->failed, "AllocatePages AllocatePool GetMemoryMap ") &&
	       strstr(seen->console, "cannot tell")));
}

/* Returns the name of the call. */
static const char *fail_one_call(struct setup setup, enum failure failure)
{
	setup.failure = failure;
	rig_recall();
	const struct result *seen = rig_boot(setup);

	CHECK(seen->failed[0]);
	check_captures(setup, seen);
	check_boot(setup, seen);
	return seen->failed;
}

/* There are hundreds, and the first fault ends each pass over them, so once is as for good. */
static bool is_lbr_entry(const char *call)
{
	unsigned long msr = strstr(call, "msr") ? strtoul(strchr(call, ' '), NULL, 16) : 0;

	return msr >= 0x680 && msr != 0x14ce && msr != 0x14cf;
}

static void fail_each_call(struct setup setup)
{
	earlier.size = 0;
	if (rig_capture(1))
		earlier = *rig_capture(1);
	rig_remember();
	usual = *rig_boot(setup);
	usually_saves = rig_capture(3);
	assert_string_equal(usual.leftovers, "");
	assert_in_range(usual.calls, 100, 2000);
	while (++setup.failing_call <= usual.calls)
		if (!is_lbr_entry(fail_one_call(setup, FAILS_ONCE)))
			fail_one_call(setup, FAILS_FOR_GOOD);
	print_message("%u calls\n", usual.calls);
}

/* Two captures are saved, and a third crash is still to be harvested. */
static void crash_three_times(const char *config, struct setup setup)
{
	rig_begin(config);
	setup.conduct = CRASHES;
	for (unsigned boots = 0, crashes = 0; crashes < 3; boots++) {
		assert_true(boots < 5);
		crashes += rig_boot(setup)->recorders != 0;
	}
	assert_true(rig_capture(2) && !rig_capture(3));
}

TEST(with_every_recorder_and_a_loader_that_returns)
{
	rig_begin(BASE FALLBACK EVERYTHING);
	fail_each_call((struct setup){ .conduct = RETURNS, .arguments = "then=0001" });
	assert_int_equal(usual.recorders, RECORDER_LBR | RECORDER_BTS | RECORDER_PT);
	assert_true(usual.has_returned && usual.initrd_size == 8 && usual.next_boot == 1);
}

TEST(through_exit_boot_services_with_the_newest_crash_read_from_the_esp)
{
	crash_three_times(BASE FALLBACK EVERYTHING, (struct setup){ 0 });
	rig_power_cycle();
	fail_each_call((struct setup){ 0 });
	assert_int_equal(usual.recorders_in_os, RECORDER_LBR | RECORDER_PT);
}

TEST(after_a_crash_with_rotation_and_a_fallback)
{
	struct setup setup = { .conduct = RETURNS, .branches = 4000, .key = ' ' };

	crash_three_times(BASE FALLBACK "trace lbr bts\ncapture-limit 256K\n", setup);
	fail_each_call(setup);
	assert_non_null(strstr(usual.console, "deleted 1 old capture"));
	assert_string_equal(usual.started, "\\fallback.efi");
}

TEST(with_legacy_lbr_and_a_boot_manager_on_the_command_line)
{
	rig_begin(BASE);
	fail_each_call((struct setup){
		.has_legacy_lbr = true, .conduct = RETURNS, .arguments = "grubx64.efi x" });
	assert_string_equal(usual.options, "x");
}

TEST(as_a_driver_after_a_crash)
{
	struct setup setup = { .is_driver = true, .is_before_boot_options = true, .key = 't' };

	crash_three_times(BASE EVERYTHING, setup);
	fail_each_call(setup);
	assert_non_null(strstr(usual.console, "saved as"));
	assert_int_equal(usual.recorders_in_os, RECORDER_LBR | RECORDER_PT);
}

TEST(on_the_way_into_the_self_test_and_out_of_it)
{
	rig_begin(BASE FALLBACK "selftest yes\n");
	fail_each_call((struct setup){ 0 });
	assert_true(usual.has_faulted);
	rig_recall();
	rig_boot((struct setup){ 0 });
	fail_each_call((struct setup){ 0 });
	assert_string_equal(usual.started, "\\loader.efi");
}

TEST(the_power_fails_at_any_point_of_a_harvest)
{
	struct setup setup = { .branches = 4000 };

	crash_three_times(BASE FALLBACK "trace lbr bts\ncapture-limit 256K\n", setup);
	earlier = *rig_capture(1);
	rig_remember();
	unsigned calls = rig_boot(setup)->calls;
	for (setup.failure = POWER_FAILS; ++setup.failing_call <= calls;) {
		rig_recall();
		const struct result *seen = rig_boot(setup);

		check_captures(setup, seen);
		CHECK(rig_capture(2) || rig_capture(3));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(with_every_recorder_and_a_loader_that_returns),
		cmocka_unit_test(
			through_exit_boot_services_with_the_newest_crash_read_from_the_esp),
		cmocka_unit_test(after_a_crash_with_rotation_and_a_fallback),
		cmocka_unit_test(with_legacy_lbr_and_a_boot_manager_on_the_command_line),
		cmocka_unit_test(as_a_driver_after_a_crash),
		cmocka_unit_test(on_the_way_into_the_self_test_and_out_of_it),
		cmocka_unit_test(the_power_fails_at_any_point_of_a_harvest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
