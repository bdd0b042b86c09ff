#include "boot/trace/recorders.h"
#include "efi/harvest/dead_kernel.h"
#include "tests/unit/build_ram.h"
#include "tests/unit/check.h"
#include "tests/unit/fake_cpu.h"

#define MODULE 0xffffffffc0201000

static const struct built_kernel first = { MIB(20), 0xffffffff8a000000, 'a', BOOTED };
static const struct built_kernel second = { MIB(40), 0xffffffff9c000000, 'b', BOOTED };

static struct region_header *region;
static struct cpu_reading cpu;
static struct capture_writer journal;
static struct kernel_survey survey;
static volatile bool is_time_up;

static void search(uint64_t last_target)
{
	survey = (struct kernel_survey){ .memory.view = ram_view,
					 .last_journal = capture_written(&journal),
					 .last_target = last_target };
	kernel_survey_range(&survey, 0, BUILT_RAM_SIZE, &is_time_up);
}

/* As the shim does: it lists what RAM holds, and arms the LBR. */
static void boot(void)
{
	struct record_boot traced = { .sequence = 1, .loader_kind = LOADER_BOOT_MANAGER };
	struct recorders recorders;

	search(0);
	free(region);
	region = fake_region(1);
	fake_cpu_power_on(&fake_skylake);
	assert_int_equal(
		recorders_prepare(&recorders, region, (struct trace_plan){ RECORDER_LBR, 0 }),
		TRACE_OK);
	cpu = (struct cpu_reading){ .answered = true };
	cpu_identify(&cpu.identity);
	lbr_stop_and_read(&recorders.caps.lbr, &cpu.lbr);
	region->state = (struct boot_state){ .sequence = 1, .outcome = OUTCOME_UNKNOWN };
	journal = capture_begin(region_at(region, region->journal), region->journal.size);
	kernel_survey_note(&survey, &journal);
	capture_add(&journal, (struct record){ .type = RECORD_BOOT, .head = HEAD_OF(traced) });
}

static void power_on(void)
{
	ram_power_on();
	journal = (struct capture_writer){ 0 };
	is_time_up = false;
	boot();
}

static struct dead_kernel die_after(uint64_t from, uint64_t to)
{
	cpu.lbr.entries[0] = (struct raw_branch){ from, to, 0 };
	struct last_boot last =
		last_boot_judge((struct remains){ .cpus = &cpu, .cpu_count = 1, .region = region });

	search(last_branch_target(&last));
	return dead_kernel_of(&last, &survey);
}

static struct dead_kernel die_in(struct built_kernel kernel)
{
	return die_after(kernel.virtual + BUILT_CALL, kernel.virtual + BUILT_CALLEE);
}

static void check_is(struct dead_kernel dead, struct built_kernel kernel)
{
	assert_true(dead.overrules_journal);
	assert_int_equal(dead.place.range_base, kernel.physical);
	assert_int_equal(dead.place.virtual_offset, kernel.virtual - kernel.physical);
	assert_int_equal(dead.identity.build_id.data[0], kernel.build);
	assert_int_equal(dead.identity.banner.data[strlen("Linux version 9.")], kernel.build);
}

static bool hook_sees(struct built_kernel kernel)
{
	return kernel_scan(ram_view(NULL, kernel.physical, BUILT_KERNEL_SIZE), kernel.physical,
			   &journal);
}

static void start_under_the_hook(struct built_kernel kernel)
{
	struct built_kernel unpacked = kernel;

	unpacked.progress = NEVER_STARTED;
	ram_put_kernel(unpacked);
	assert_true(hook_sees(unpacked));
	ram_put_kernel(kernel);
}

TEST(a_kernel_is_found_however_far_it_got)
{
	struct built_kernel kernel = first;

	for (kernel.progress = DIED_EARLY; kernel.progress <= BOOTED; kernel.progress++) {
		power_on();
		ram_put_kernel(kernel);
		check_is(die_in(kernel), kernel);
		assert_int_equal(die_in(kernel).place.range_size, BUILT_KERNEL_SIZE);
	}
	power_on();
	kernel.progress = NEVER_STARTED;
	ram_put_kernel(kernel);
	check_is(die_after(MIB(70), kernel.physical), kernel);
}

TEST(an_earlier_boots_kernel_is_named_only_if_the_branches_fit_it)
{
	power_on();
	ram_put_kernel(first);
	boot();
	assert_false(hook_sees(first));
	assert_int_equal(die_after(MODULE, MODULE + 9).place.range_size, 0);
	assert_int_equal(die_after(first.physical + 9, first.physical + 99).place.range_size, 0);
	assert_int_equal(die_after(first.virtual + BUILT_CALLEE, MODULE).place.range_size, 0);
	/* As without KASLR, where each boot unpacks it to the same place */
	check_is(die_in(first), first);
	assert_false(kernel_survey_has_new(&survey));
	ram_put_kernel(second);
	check_is(die_after(MODULE, MODULE + 9), second);
	assert_true(kernel_survey_has_new(&survey));
}

TEST(a_similar_build_at_the_same_virtual_address_is_not_taken_for_it)
{
	struct built_kernel rebuilt = { second.physical, first.virtual, 'b', BOOTED };

	power_on();
	ram_put_kernel(first);
	boot();
	ram_put_kernel(rebuilt);
	check_is(die_in(rebuilt), rebuilt);

	power_on();
	start_under_the_hook(first);
	ram_put_kernel(rebuilt);
	assert_true(die_in(rebuilt).overrules_journal);
	assert_int_equal(die_in(rebuilt).place.range_size, 0);
}

TEST(after_kexec_the_branches_decide)
{
	power_on();
	start_under_the_hook(first);
	assert_false(die_after(MODULE, MODULE + 9).overrules_journal);
	ram_put_kernel(second);
	check_is(die_in(second), second);
	check_is(die_after(second.virtual + BUILT_CALLEE, MODULE), second);
	assert_false(die_in(first).overrules_journal);
	assert_int_equal(die_after(MODULE, MODULE + 9).place.range_size, 0);
}

TEST(branches_outside_the_hooks_kernel_show_that_another_may_have_replaced_it)
{
	power_on();
	start_under_the_hook(first);
	assert_false(die_in(first).may_be_replaced);
	assert_true(die_in(second).may_be_replaced);
}

TEST(a_kernel_that_was_only_loaded_and_a_guests_are_passed_over)
{
	power_on();
	ram_put_kernel((struct built_kernel){ MIB(60), first.virtual, 'k', NEVER_STARTED });
	ram_put_kernel(second);
	memcpy(built_ram + MIB(80), built_ram + second.physical, BUILT_KERNEL_SIZE);
	memset(built_ram + second.physical, 0, BUILT_KERNEL_SIZE);
	ram_put_kernel(first);
	check_is(die_after(MIB(2), MIB(100)), first);
	check_is(die_in(first), first);
}

TEST(a_file_in_the_pages_that_it_gave_away_lends_it_no_identity)
{
	power_on();
	ram_put_kernel(first);
	ram_put_identity(first.physical + BUILT_GAP, 'x');
	check_is(die_in(first), first);
}

TEST(a_search_that_ran_out_of_time_makes_no_kernel_new)
{
	power_on();
	ram_put_kernel(first);
	is_time_up = true;
	built_ram_bytes_read = 0;
	boot();
	assert_true(survey.is_incomplete && !built_ram_bytes_read);
	is_time_up = false;
	assert_int_equal(die_after(MODULE, MODULE + 9).place.range_size, 0);
	check_is(die_in(first), first);
}

TEST(a_thousandth_of_ram_is_read)
{
	ram_power_on();
	journal = (struct capture_writer){ 0 };
	built_ram_bytes_read = 0;
	search(0);
	assert_in_range(built_ram_bytes_read, 1, BUILT_RAM_SIZE / 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_kernel_is_found_however_far_it_got),
		cmocka_unit_test(an_earlier_boots_kernel_is_named_only_if_the_branches_fit_it),
		cmocka_unit_test(a_similar_build_at_the_same_virtual_address_is_not_taken_for_it),
		cmocka_unit_test(after_kexec_the_branches_decide),
		cmocka_unit_test(
			branches_outside_the_hooks_kernel_show_that_another_may_have_replaced_it),
		cmocka_unit_test(a_kernel_that_was_only_loaded_and_a_guests_are_passed_over),
		cmocka_unit_test(a_file_in_the_pages_that_it_gave_away_lends_it_no_identity),
		cmocka_unit_test(a_search_that_ran_out_of_time_makes_no_kernel_new),
		cmocka_unit_test(a_thousandth_of_ram_is_read),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
