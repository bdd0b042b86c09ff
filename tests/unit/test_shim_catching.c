/* What the boots around a catch do, with the monitor's real record and a fake CPU. */
#include "boot/x86/capture_state.h"
#include "tests/unit/firmware/boots.h"

#define CATCHING LOADER SMALL "catch yes\n"
#define WORKS .monitor = MONITOR_WORKS

static bool holds_secret(struct span bytes)
{
	return memmem(bytes.data, bytes.size, RIG_SECRET, sizeof(RIG_SECRET));
}

static struct span variable(void)
{
	return span_of(rig_esp->catch_variable, rig_esp->catch_size);
}

/* The guest's CPUs must all be there, each at its own instruction. */
static void assert_is_the_catch(const struct rig_file *file)
{
	struct capture_reader reader = capture_records(bytes_of(file));
	struct record_catch head;
	struct cpu_state state;
	struct record record;
	unsigned count = 0;

	assert_true(capture_find_head(bytes_of(file), RECORD_CATCH, &head, sizeof(head)));
	for (; capture_next_of(&reader, RECORD_CPU_STATE, &record); count++) {
		record_read_head(&record, &state, sizeof(state));
		assert_int_equal(state.value[X86_RIP], RIG_GUEST_CODE + count);
	}
	assert_int_equal(count, 2);
}

TEST(a_catch_is_a_crash_whatever_the_reset_keeps)
{
	for (unsigned i = 0; i < 4; i++) {
		rig_begin(i & 1 ? CATCHING FALLBACK "trace off" : CATCHING FALLBACK);
		assert_says(BOOT(WORKS), "KVM, Xen and Hyper-V cannot");
		assert_in_range(rig_esp->catch_size, 1, KIB(8));
		if (i & 2)
			rig_power_cycle();
		const struct result *seen = BOOT(WORKS, .conduct = ASKS_FOR_RESET);

		assert_is_the_catch(rig_capture(1));
		assert_string_equal(seen->started, "\\fallback.efi");
		assert_false(seen->was_monitored || rig_esp->catch_size);
		assert_int_equal(published().strikes, 1);
		assert_int_equal(BOOT(WORKS, .conduct = RESETS_FROM_ITS_MENU)->variable_writes, 0);
		assert_null(rig_capture(2));
	}
}

TEST(three_catches_on_a_cold_board_end_the_tracing)
{
	rig_begin(CATCHING);
	for (unsigned i = 0; i < 3; i++) {
		assert_true(BOOT(WORKS)->was_monitored);
		rig_power_cycle();
	}
	const struct result *seen = BOOT(WORKS);

	assert_says(seen, "3 crashes in a row");
	assert_false(seen->was_monitored);
}

TEST(the_stack_leaves_ram_only_with_save_memory_and_without_secure_boot)
{
	for (unsigned i = 0; i < 4; i++) {
		bool is_allowed = i == 1;

		rig_begin(i & 1 ? CATCHING "save-memory yes" : CATCHING);
		rig_put("\\loader.efi", span_of_text("signed"));
		const struct result *seen = BOOT(WORKS, .is_secure = i & 2);

		assert_int_equal(strstr(seen->console, "save-memory is refused") != NULL, i == 3);
		assert_int_equal(holds_secret(variable()), is_allowed);
		BOOT(.is_secure = i & 2);
		assert_int_equal(holds_secret(bytes_of(rig_capture(1))), is_allowed);
		assert_true(holds_secret(
			capture_records(region_span(RIG_REGION, RIG_REGION->capture)).bytes));
	}
}

TEST(without_save_captures_the_variable_says_only_that_the_boot_crashed)
{
	struct cpu_state registers;

	rig_begin(CATCHING FALLBACK "save-captures no");
	BOOT(WORKS);
	assert_false(
		capture_find_head(variable(), RECORD_CPU_STATE, &registers, sizeof(registers)));
	rig_power_cycle();
	assert_string_equal(BOOT(WORKS)->started, "\\fallback.efi");
}

TEST(a_refusal_names_the_fix_and_the_boot_is_traced_as_usual)
{
	rig_begin(CATCHING);
	const struct result *seen = BOOT(.monitor = MONITOR_IS_LOCKED_OFF, .conduct = RETURNS);

	assert_says(seen, "locked VMX off; turn on Intel Virtualization Technology");
	assert_true(seen->recorders & RECORDER_LBR);
	assert_says(BOOT(.monitor = MONITOR_CANNOT_ENTER, .conduct = RETURNS), "the CPU refused");
	assert_true(seen->recorders & RECORDER_LBR);
	assert_string_equal(seen->leftovers, "");
}

TEST(the_boot_after_a_death_in_the_monitor_goes_without_it)
{
	static const enum monitor_conduct deaths[] = { MONITOR_HANGS_AS_IT_STARTS, MONITOR_FAULTS,
						       MONITOR_HANGS_LATER };

	for (unsigned i = 0; i < 5; i++) {
		rig_begin(i < 4 ? CATCHING FALLBACK : CATCHING);
		BOOT(.monitor = deaths[i / 2]);
		if (i & 1)
			rig_power_cycle();
		const struct result *seen = BOOT(WORKS, .conduct = RETURNS);

		assert_says(seen, "this boot runs without the monitor, because");
		assert_string_equal(seen->started, "\\loader.efi");
		assert_true(seen->recorders && !seen->was_monitored);
		assert_true(BOOT(WORKS)->was_monitored);
	}
}

TEST(a_monitor_that_keeps_hanging_on_a_cold_board_is_left_out)
{
	rig_begin(CATCHING);
	for (unsigned i = 0; i < 3; i++) {
		assert_true(BOOT(.monitor = MONITOR_HANGS_LATER)->was_monitored);
		rig_power_cycle();
	}
	const struct result *seen = BOOT(WORKS);

	assert_true(seen->recorders && !seen->was_monitored);
}

TEST(a_triple_fault_after_the_mark_is_a_crash_unless_it_is_linuxs_way_to_reboot)
{
	for (unsigned i = 0; i < 2; i++) {
		rig_begin(CATCHING FALLBACK);
		BOOT(WORKS, .conduct = i ? REBOOTS_BY_TRIPLE_FAULT : CRASHES);
		mark_on_esp();
		rig_power_cycle();
		assert_string_equal(BOOT(.conduct = RETURNS)->started,
				    i ? "\\loader.efi" : "\\fallback.efi");
		assert_int_equal(rig_esp->catch_size, 0);
	}
}

TEST(a_catch_is_saved_though_the_esp_missed_its_boot)
{
	rig_begin(CATCHING FALLBACK);
	BOOT(.conduct = RETURNS);
	BOOT(WORKS, .is_read_only = true);
	rig_power_cycle();
	assert_string_equal(BOOT(WORKS)->started, "\\fallback.efi");
	assert_is_the_catch(rig_capture(1));
}

TEST(the_variable_stands_in_for_a_damaged_record_and_is_deleted_if_damaged_itself)
{
	rig_begin(CATCHING);
	BOOT(WORKS);
	rig_remember();
	((uint8_t *)region_at(RIG_REGION, RIG_REGION->capture))[400] ^= 1;
	BOOT(.conduct = RETURNS);
	assert_is_the_catch(rig_capture(1));
	rig_recall();
	rig_esp->catch_variable[0] ^= 1;
	assert_says(BOOT(.conduct = RETURNS), "LbrshimCatch is damaged");
	assert_is_the_catch(rig_capture(1));
	assert_int_equal(rig_esp->catch_size, 0);
}

TEST(no_failing_call_costs_the_boot_after_a_catch)
{
	rig_begin(CATCHING);
	BOOT(WORKS);
	rig_remember();
	for (unsigned call = BOOT(WORKS)->calls; call; call--) {
		rig_recall();
		const struct result *seen = BOOT(WORKS, .failing_call = call);

		/* Without its configuration, or without the loader, there is nothing to start. */
		if (!seen->started[0] && !strstr(seen->console, "nothing could be started") &&
		    strcmp(seen->failed, "StartImage") != 0)
			fail_msg("after %s:\n%s", seen->failed, seen->console);
		assert_null(strstr(seen->console, "without the monitor"));
	}
}

TEST(a_self_test_that_dies_in_the_monitor_is_repeated_without_it)
{
	rig_begin(LOADER SMALL);
	BOOT(.monitor = MONITOR_HANGS_AS_IT_STARTS, .arguments = "selftest");
	const struct result *seen = BOOT(WORKS);

	assert_true(seen->has_faulted && !seen->was_monitored);
	assert_says(BOOT(WORKS), "self-test monitor: fails");
	assert_string_equal(seen->started, "\\loader.efi");
}

TEST(nvram_is_left_alone_while_another_cpu_runs)
{
	rig_begin(CATCHING);
	BOOT(.monitor = MONITOR_MISSES_A_CPU);
	assert_int_equal(rig_esp->catch_size, 0);
	BOOT(.conduct = RETURNS);
	assert_is_the_catch(rig_capture(1));
}

TEST(a_catch_that_the_esp_refuses_waits_in_nvram_and_counts_once)
{
	for (unsigned i = 0; i < 4; i++) {
		bool keeps_ram = i & 1;

		rig_begin(CATCHING FALLBACK);
		BOOT(.conduct = RETURNS);
		BOOT(WORKS, .is_read_only = i & 2);
		for (unsigned boot = 0; boot < 3; boot++) {
			assert_int_not_equal(rig_esp->catch_size, 0);
			assert_false(holds_secret(variable()));
			if (!keeps_ram)
				rig_power_cycle();
			const struct result *seen =
				BOOT(.conduct = RETURNS, .is_read_only = boot < 2);

			assert_int_equal(strstr(seen->console, "ended in a triple fault") != NULL,
					 boot == 0);
			assert_string_equal(seen->started,
					    boot ? "\\loader.efi" : "\\fallback.efi");
		}
		assert_is_the_catch(rig_capture(1));
		assert_false(holds_secret(bytes_of(rig_capture(1))));
		assert_int_equal(published().number, 1);
		assert_int_equal(!!(published().flags & HARVEST_RAM_SURVIVED), keeps_ram);
		assert_int_equal(rig_esp->catch_size, 0);
	}
}

TEST(the_argument_catches_one_boot_and_yields_to_a_suspicion_too)
{
	rig_begin(LOADER SMALL);
	assert_true(BOOT(WORKS, .arguments = "catch then=0002")->was_monitored);
	const struct result *seen = BOOT(WORKS, .conduct = RETURNS);

	assert_is_the_catch(rig_capture(1));
	assert_true(seen->recorders && !seen->was_monitored);
	BOOT(.monitor = MONITOR_HANGS_AS_IT_STARTS, .arguments = "catch");
	assert_says(BOOT(WORKS, .arguments = "catch"), "runs without the monitor, because");
	assert_false(seen->was_monitored);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_catch_is_a_crash_whatever_the_reset_keeps),
		cmocka_unit_test(three_catches_on_a_cold_board_end_the_tracing),
		cmocka_unit_test(
			the_stack_leaves_ram_only_with_save_memory_and_without_secure_boot),
		cmocka_unit_test(
			without_save_captures_the_variable_says_only_that_the_boot_crashed),
		cmocka_unit_test(a_refusal_names_the_fix_and_the_boot_is_traced_as_usual),
		cmocka_unit_test(the_boot_after_a_death_in_the_monitor_goes_without_it),
		cmocka_unit_test(a_monitor_that_keeps_hanging_on_a_cold_board_is_left_out),
		cmocka_unit_test(
			a_triple_fault_after_the_mark_is_a_crash_unless_it_is_linuxs_way_to_reboot),
		cmocka_unit_test(a_catch_is_saved_though_the_esp_missed_its_boot),
		cmocka_unit_test(
			the_variable_stands_in_for_a_damaged_record_and_is_deleted_if_damaged_itself),
		cmocka_unit_test(no_failing_call_costs_the_boot_after_a_catch),
		cmocka_unit_test(a_self_test_that_dies_in_the_monitor_is_repeated_without_it),
		cmocka_unit_test(nvram_is_left_alone_while_another_cpu_runs),
		cmocka_unit_test(a_catch_that_the_esp_refuses_waits_in_nvram_and_counts_once),
		cmocka_unit_test(the_argument_catches_one_boot_and_yields_to_a_suspicion_too),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
