/* Which of the board's records belong to the last reset. */
#include "boot/x86/error_status_block.h"
#include "efi/harvest/board_records.h"
#include "efi/harvest/crash_screen.h"
#include "tests/unit/check.h"

#define AMD_NOTHING 0x800
#define AMD_THERMAL 0xa00
#define AMD_WATCHDOG 0x2000800
#define AMD_CF9 0x80800

static struct {
	struct error_status_block block;
	uint8_t entries[100], unused[400];
} region = { { .status = 1, .entries_size = sizeof(region.entries) }, { 7 }, { 0 } };

static struct last_boot boot_with(struct record_history *history, struct span bert, uint32_t amd)
{
	struct last_boot last = { .outcome = OUTCOME_UNKNOWN };

	board_records_weigh(&last, history, bert, amd);
	return last;
}

TEST(a_record_counts_once_even_after_linux_cleared_its_status)
{
	struct record_history history = { 0 };

	boot_with(&history, (struct span){ 0 }, 0);
	struct last_boot last = boot_with(&history, HEAD_OF(region), 0);

	assert_int_equal(last.outcome, OUTCOME_UNCLEAR);
	assert_int_equal(last.bert.size, sizeof(region.block) + sizeof(region.entries));
	region.block.status = 0;
	last = boot_with(&history, HEAD_OF(region), 0);
	assert_int_equal(last.outcome, OUTCOME_UNKNOWN);
	assert_int_equal(last.bert.size, 0);
	region.entries[99]++;
	assert_int_equal(boot_with(&history, HEAD_OF(region), 0).outcome, OUTCOME_UNCLEAR);
}

TEST(a_record_of_unknown_age_makes_no_capture)
{
	struct last_boot last = boot_with(&(struct record_history){ 0 }, HEAD_OF(region), 0);

	assert_int_equal(last.outcome, OUTCOME_UNKNOWN);
	assert_true(last.bert.size && last.bert_may_be_old);
}

TEST(a_record_does_not_make_a_clean_reboot_a_crash)
{
	struct last_boot last = { .outcome = OUTCOME_CLEAN };

	board_records_weigh(&last, &(struct record_history){ .bert_checksum = 1 }, HEAD_OF(region),
			    AMD_WATCHDOG);
	assert_int_equal(last.outcome, OUTCOME_CLEAN);
}

TEST(amds_lasting_bits_count_only_when_they_are_new)
{
	static const struct {
		uint32_t status;
		enum outcome outcome;
	} boots[] = {
		{ AMD_THERMAL, OUTCOME_UNKNOWN },  { AMD_NOTHING, OUTCOME_UNKNOWN },
		{ AMD_THERMAL, OUTCOME_UNCLEAR },  { AMD_THERMAL, OUTCOME_UNKNOWN },
		{ AMD_WATCHDOG, OUTCOME_UNCLEAR }, { AMD_WATCHDOG, OUTCOME_UNCLEAR },
		{ AMD_CF9, OUTCOME_UNKNOWN },
	};
	struct record_history history = { 0 };

	for (size_t i = 0; i < COUNT_OF(boots); i++)
		assert_int_equal(boot_with(&history, (struct span){ 0 }, boots[i].status).outcome,
				 boots[i].outcome);
}

TEST(the_screen_puts_the_hardwares_cause_before_a_shutdown_and_names_a_record)
{
	static struct screen_text text;
	uint8_t buffer[KIB(1)];
	struct capture_writer capture = capture_begin(buffer, sizeof(buffer));
	struct record_harvest harvest = { .amd_reset_status = 1U << 23 | 1U << 27 };
	struct record_bert bert = { 0 };

	capture_add(&capture, (struct record){ .type = RECORD_HARVEST, .head = HEAD_OF(harvest) });
	capture_add(&capture, (struct record){ .type = RECORD_BERT, .head = HEAD_OF(bert) });
	crash_screen_build(&text, &(struct screen_sources){ .capture = capture_written(&capture) });
	assert_non_null(strstr(text.lines[0], "ended in a sync flood"));
	assert_non_null(strstr(text.lines[1], "The board has an error record"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_record_counts_once_even_after_linux_cleared_its_status),
		cmocka_unit_test(a_record_of_unknown_age_makes_no_capture),
		cmocka_unit_test(a_record_does_not_make_a_clean_reboot_a_crash),
		cmocka_unit_test(amds_lasting_bits_count_only_when_they_are_new),
		cmocka_unit_test(
			the_screen_puts_the_hardwares_cause_before_a_shutdown_and_names_a_record),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
