/* The rules that tell a crash from a reboot. */
#include "efi/harvest/history.h"
#include "efi/harvest/reset_cause.h"
#include "tests/unit/check.h"

#define AMD_SHUTDOWN (1U << 23)
#define AMD_BUTTON (1U << 16)
#define AMD_CF9 (1U << 19)

#define RESTARTED .log = { .state = LOG_END_INTACT, .has_restart = true }
#define REBOOTED .log = { .state = LOG_END_INTACT, .has_restart = true, .ends_on_boot_cpu = true }
#define BOOTED .log = { .state = LOG_END_INTACT, .is_past_early_boot = true }

static const struct {
	struct reset_evidence evidence;
	enum outcome unmarked, marked;
} outcomes[] = {
	/* RAM is lost. */
	{ { .ending = ENDING_UNKNOWN }, OUTCOME_UNCLEAR, OUTCOME_UNCLEAR },
	{ { .amd_reset_status = AMD_CF9 }, OUTCOME_UNCLEAR, OUTCOME_UNCLEAR },
	{ { .amd_reset_status = AMD_SHUTDOWN | AMD_CF9 }, OUTCOME_CRASHED, OUTCOME_UNCLEAR },
	/* Any kernel. */
	{ { .ending = ENDING_STOPS }, OUTCOME_CRASHED, OUTCOME_CRASHED },
	{ { .ending = ENDING_WAITS }, OUTCOME_CRASHED, OUTCOME_UNCLEAR },
	{ { .ending = ENDING_IDLES }, OUTCOME_CRASHED, OUTCOME_UNCLEAR },
	{ { .ending = ENDING_MAY_REQUEST_RESET }, OUTCOME_UNCLEAR, OUTCOME_UNCLEAR },
	{ { .ending = ENDING_MAY_REQUEST_RESET, .amd_reset_status = AMD_SHUTDOWN },
	  OUTCOME_CRASHED,
	  OUTCOME_CRASHED },
	/* Linux, whose log is overwritten and may have held a panic. */
	{ { .ending = ENDING_BREAKPOINT }, OUTCOME_CRASHED, OUTCOME_UNCLEAR },
	{ { .ending = ENDING_REQUESTS_RESET }, OUTCOME_UNCLEAR, OUTCOME_UNCLEAR },
	/* Another kernel. */
	{ { .is_other_kernel = true, .ending = ENDING_BREAKPOINT },
	  OUTCOME_CRASHED,
	  OUTCOME_CLEAN },
	{ { .is_other_kernel = true, .ending = ENDING_REQUESTS_RESET },
	  OUTCOME_UNCLEAR,
	  OUTCOME_CLEAN },
	/* Linux asked for the reset, whatever its last branches were. */
	{ { RESTARTED }, OUTCOME_CLEAN, OUTCOME_CLEAN },
	{ { RESTARTED, .ending = ENDING_WAITS }, OUTCOME_CLEAN, OUTCOME_CLEAN },
	{ { RESTARTED, .ending = ENDING_STOPS }, OUTCOME_CLEAN, OUTCOME_CLEAN },
	{ { .log = { .has_restart = true, .has_panic = true } }, OUTCOME_CRASHED, OUTCOME_CRASHED },
	{ { RESTARTED, .ending = ENDING_BREAKPOINT }, OUTCOME_CRASHED, OUTCOME_CLEAN },
	{ { RESTARTED, .ending = ENDING_BREAKPOINT, .amd_reset_status = AMD_SHUTDOWN },
	  OUTCOME_CRASHED,
	  OUTCOME_CLEAN },
	/* It triple-faulted because the reset was slow to come. */
	{ { RESTARTED, .ending = ENDING_LAST_RESORT }, OUTCOME_CLEAN, OUTCOME_CLEAN },
	{ { RESTARTED, .ending = ENDING_LAST_RESORT, .amd_reset_status = AMD_SHUTDOWN },
	  OUTCOME_CLEAN,
	  OUTCOME_CLEAN },
	{ { RESTARTED, .ending = ENDING_BREAKPOINT, .amd_reset_status = AMD_SHUTDOWN | AMD_CF9 },
	  OUTCOME_CLEAN,
	  OUTCOME_CLEAN },
	{ { .ending = ENDING_LAST_RESORT }, OUTCOME_UNCLEAR, OUTCOME_UNCLEAR },
	{ { .ending = ENDING_LAST_RESORT, .amd_reset_status = AMD_SHUTDOWN },
	  OUTCOME_CRASHED,
	  OUTCOME_UNCLEAR },
	/* The reboot system call may fail after it has logged its line. */
	{ { REBOOTED, .ending = ENDING_REQUESTS_RESET }, OUTCOME_CLEAN, OUTCOME_CLEAN },
	{ { REBOOTED, .ending = ENDING_STOPS }, OUTCOME_UNCLEAR, OUTCOME_UNCLEAR },
	{ { REBOOTED, .ending = ENDING_STOPS, .amd_reset_status = AMD_CF9 },
	  OUTCOME_CLEAN,
	  OUTCOME_CLEAN },
	{ { REBOOTED, .ending = ENDING_WAITS, .amd_reset_status = AMD_BUTTON },
	  OUTCOME_UNCLEAR,
	  OUTCOME_UNCLEAR },
	/* The reset may have dropped that line from the caches. */
	{ { BOOTED }, OUTCOME_UNCLEAR, OUTCOME_UNCLEAR },
	{ { BOOTED, .keeps_newest_stores = true }, OUTCOME_CRASHED, OUTCOME_CRASHED },
	{ { BOOTED, .keeps_newest_stores = true, .ending = ENDING_MAY_FOLLOW_REQUEST },
	  OUTCOME_UNCLEAR,
	  OUTCOME_UNCLEAR },
	{ { BOOTED, .amd_reset_status = AMD_BUTTON }, OUTCOME_CRASHED, OUTCOME_CRASHED },
	/* SysRq-B leaves interrupts on, and one may come before the int3. */
	{ { RESTARTED, .ending = ENDING_AFTER_LIDT }, OUTCOME_CRASHED, OUTCOME_CLEAN },
	{ { .ending = ENDING_AFTER_LIDT }, OUTCOME_CRASHED, OUTCOME_CRASHED },
	/* Its log has no such request. */
	{ { .log.state = LOG_END_INTACT }, OUTCOME_CRASHED, OUTCOME_CRASHED },
	{ { .log.state = LOG_END_INTACT, .ending = ENDING_WAITS },
	  OUTCOME_CRASHED,
	  OUTCOME_CRASHED },
	{ { .log.state = LOG_END_INTACT, .ending = ENDING_REQUESTS_RESET },
	  OUTCOME_UNCLEAR,
	  OUTCOME_UNCLEAR },
	{ { .log.state = LOG_END_INTACT, .ending = ENDING_MAY_REQUEST_RESET },
	  OUTCOME_CRASHED,
	  OUTCOME_CRASHED },
	{ { .log.has_halt = true, .ending = ENDING_WAITS }, OUTCOME_CLEAN, OUTCOME_CLEAN },
};

TEST(each_kind_of_evidence_gives_its_outcome)
{
	for (size_t i = 0; i < 2 * COUNT_OF(outcomes); i++) {
		struct last_boot last = { .state.outcome = OUTCOME_UNKNOWN,
					  .outcome = OUTCOME_CRASHED,
					  .is_marked = i % 2 };

		reset_cause_weigh(&last, &outcomes[i / 2].evidence);
		if (last.outcome != (i % 2 ? outcomes[i / 2].marked : outcomes[i / 2].unmarked))
			fail_msg("row %zu, marked %zu: outcome %d", i / 2, i % 2, last.outcome);
	}
}

TEST(a_delay_speaks_against_the_board_only_if_it_may_be_a_reboots)
{
	struct reset_evidence evidence = { BOOTED, .ending = ENDING_MAY_FOLLOW_REQUEST };

	assert_true(reset_may_have_dropped_stores(&evidence));
	evidence.log.is_past_early_boot = false;
	assert_false(reset_may_have_dropped_stores(&evidence));
}

TEST(only_short_boots_add_up_to_a_reset_loop)
{
	struct last_boot last = { .outcome = OUTCOME_UNCLEAR,
				  .boot.time = { 2030, 1, 31, 23, 58, 0, 0 } };
	struct capture_time soon = { 2030, 2, 1, 0, 3, 0, 0 }, late = { 2030, 2, 1, 0, 30, 0, 0 };
	struct record_history history = { .short_boots = 2 };

	history_update(&history, &last, soon);
	assert_true(history_is_reset_loop(&history, &last));
	history_update(&history, &last, late);
	assert_false(history_is_reset_loop(&history, &last));
}

TEST(a_shutdown_that_did_not_finish_is_no_part_of_a_reset_loop)
{
	struct last_boot last = { .outcome = OUTCOME_UNCLEAR,
				  .reason = REASON_SHUTDOWN_UNFINISHED };
	struct record_history history = { .short_boots = 2 };

	history_update(&history, &last, (struct capture_time){ 0 });
	assert_int_equal(history.short_boots, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_kind_of_evidence_gives_its_outcome),
		cmocka_unit_test(a_delay_speaks_against_the_board_only_if_it_may_be_a_reboots),
		cmocka_unit_test(only_short_boots_add_up_to_a_reset_loop),
		cmocka_unit_test(a_shutdown_that_did_not_finish_is_no_part_of_a_reset_loop),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
