/* A reboot does not pass for a crash because the firmware has overwritten its code. */
#include "efi/harvest/trace_ending.h"
#include "tests/unit/check.h"
#include "tests/unit/code_in_ram.h"

#define PAGE KIB(4)
#define CALLER CODE
#define CALLEE (CODE + PAGE)
#define TRIALS 4000

static uint8_t ram[2 * PAGE];
static uint64_t allocated_page;
static const struct last_boot no_images;

static bool read_ram(void *context, uint64_t physical, void *bytes, size_t size)
{
	return span_read(span_of(context, sizeof(ram)), physical - CODE, bytes, size);
}

static bool read_free_ram(void *context, uint64_t physical, void *bytes, size_t size)
{
	return align_down(physical, PAGE) != allocated_page &&
	       read_ram(context, physical, bytes, size);
}

static enum trace_ending ending_of(const struct branch_list *list)
{
	struct virtual_memory space = { .last = &no_images,
					.ram = { read_ram, ram },
					.free_ram = { read_free_ram, ram } };

	return trace_ending_search(list, &space, (struct reset_ways){ .reboot = REBOOT_IN_DOUBT });
}

static void put(uint64_t address, struct span code)
{
	memcpy(ram + (address - CODE), code.data, code.size);
}

static void load_kernel(void)
{
	memset(ram, 0, sizeof(ram));
	allocated_page = 0;
	/* 1: dec %ecx; jnz 1b; call outb; 2: hlt; jmp 2b */
	put(CALLER, (struct span)BYTES("\xff\xc9\x75\xfc\xe8\xf7\x0f\0\0\xf4\xeb\xfd"));
	/* outb: mov %edi, %edx; mov %esi, %eax; out %al, %dx; ret */
	put(CALLEE, (struct span)BYTES("\x89\xfa\x89\xf0\xee\xc3"));
	/* Other functions in both pages call CODE + 0x9000. */
	put(CALLER + 0x100, (struct span)BYTES("\xe8\xfb\x8e\0\0"));
	put(CALLEE + 0x100, (struct span)BYTES("\xe8\xfb\x7e\0\0"));
	/* mov $0xfe, %al; out %al, $0x64; jmp . */
	put(CALLEE + 0x40, (struct span)BYTES("\xb0\xfe\xe6\x64\xeb\xfe"));
}

/* A round of a loop, repeated so as to fill the trace up to the branches that follow. */
static struct branch_list trace_of(struct branch round, const struct branch *after, uint32_t count)
{
	struct branch_list list = { .count = 32 };

	for (uint32_t i = 0; i < list.count; i++)
		list.branches[i] = i < list.count - count ? round : after[i + count - list.count];
	return list;
}

static struct branch_list reboot_through_outb(void)
{
	static const struct branch call[] = { { .from = CALLER + 4, .to = CALLEE },
					      { .from = CALLEE + 5, .to = CALLER + 9 } };

	return trace_of((struct branch){ .from = CALLER + 2, .to = CALLER }, call, COUNT_OF(call));
}

static struct branch_list call_that_ends_the_trace(void)
{
	static const struct branch call = { .from = CALLER + 4, .to = CALLEE };

	return trace_of((struct branch){ .from = CALLER + 2, .to = CALLER }, &call, 1);
}

static struct branch_list reboot_and_wait(void)
{
	return trace_of((struct branch){ .from = CALLEE + 0x44, .to = CALLEE + 0x44 }, NULL, 0);
}

/* The first 256 seeds fill the range with one byte, and the others with random ones. */
static void overwrite(uint64_t address, size_t size, uint64_t seed)
{
	uint64_t state = seed;

	for (size_t i = 0; i < size; i++) {
		state = state * 6364136223846793005 + 1442695040888963407;
		ram[address - CODE + i] = (uint8_t)(seed <= UINT8_MAX ? seed : state >> 56);
	}
}

static bool passes_for_crash(const struct branch_list *list)
{
	enum trace_ending ending = ending_of(list);

	return ending != ENDING_UNKNOWN && ending != ENDING_REQUESTS_RESET;
}

TEST(bytes_that_overwrite_a_reboots_code_make_it_no_crash)
{
	const struct {
		struct branch_list list;
		uint64_t start, size;
		unsigned most_crashes;
	} rows[] = {
		{ reboot_and_wait(), CODE, sizeof(ram), 0 },
		{ reboot_through_outb(), CODE, sizeof(ram), 0 },
		{ reboot_through_outb(), CALLER, PAGE, 0 },
		{ reboot_through_outb(), CALLEE, PAGE, 0 },
		/* Random bytes may start with a system instruction: five opcodes in 65,536. */
		{ call_that_ends_the_trace(), CALLEE, PAGE, TRIALS / 1000 },
	};

	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		load_kernel();
		assert_int_equal(ending_of(&rows[i].list), ENDING_REQUESTS_RESET);
		unsigned crashes = 0;

		for (uint64_t seed = 0; seed < TRIALS; seed++) {
			overwrite(rows[i].start, rows[i].size, seed);
			crashes += passes_for_crash(&rows[i].list);
		}
		assert_in_range(crashes, 0, rows[i].most_crashes);
	}
}

TEST(a_page_with_no_record_of_its_own_needs_other_proof)
{
#define LOAD "\x48\x8b\x00\xc3" /* mov (%rax), %rax; ret */
	static const struct {
		struct span code;
		bool is_allocated;
		enum trace_ending ending;
	} rows[] = {
		{ BYTES(LOAD), false, ENDING_UNKNOWN },
		/* A call of a function that the caller's page calls too. */
		{ BYTES(LOAD "\xe8\xf7\x7f\0\0"), false, ENDING_STOPS },
		{ BYTES(LOAD "\xe8\xf7\x7f\0\0"), true, ENDING_UNKNOWN },
		/* A call of another function, and of one in its own page. */
		{ BYTES(LOAD "\xe8\xf7\x6f\0\0"), false, ENDING_UNKNOWN },
		{ BYTES(LOAD "\xe8\xf7\xff\xff\xff"), false, ENDING_UNKNOWN },
		{ BYTES("\x0f\x22\xd8"), false, ENDING_STOPS }, /* mov %rax, %cr3 */
	};
#undef LOAD
	struct branch_list list = call_that_ends_the_trace();
	struct virtual_memory space = { .ram = { read_ram, ram } };

	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		load_kernel();
		allocated_page = rows[i].is_allocated ? CALLEE : 0;
		overwrite(CALLEE, PAGE, 0);
		put(CALLEE, rows[i].code);
		assert_int_equal(ending_of(&list), rows[i].ending);
		/* Where no reboot is in question, the page is believed. */
		assert_int_equal(trace_ending_of(&list, &space, (struct reset_ways){ 0 }),
				 ENDING_STOPS);
	}
}

TEST(an_exception_is_known_by_its_type_or_by_its_gate)
{
	static const struct {
		enum branch_type type;
		bool has_gate;
		enum trace_ending ending;
	} rows[] = { { BRANCH_OTHER, false, ENDING_IDLES },
		     { BRANCH_UNKNOWN, true, ENDING_IDLES },
		     { BRANCH_UNKNOWN, false, ENDING_UNKNOWN },
		     { BRANCH_RETURN, true, ENDING_UNKNOWN } };

	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		const struct branch fault[] = {
			{ .from = CALLER + 4, .to = CALLEE },
			{ .from = CALLEE, .to = CALLER + 9, rows[i].type }
		};
		struct branch_list list =
			trace_of((struct branch){ .from = CALLER + 2, .to = CALLER }, fault,
				 COUNT_OF(fault));

		load_kernel();
		if (rows[i].has_gate)
			put(CALLEE + 0x800, (struct span)BYTES("\x09\0\x08\0\0\x8e\x10\0"));
		assert_int_equal(ending_of(&list), rows[i].ending);
	}
}

TEST(the_far_jump_of_a_mode_switch_fits_its_record)
{
	static const struct branch jumps[] = { { .from = CALLER + 4, .to = CALLEE },
					       { .from = CALLEE + 3, .to = CALLEE + 10 } };
	struct branch_list list = trace_of((struct branch){ .from = CALLER + 2, .to = CALLER },
					   jumps, COUNT_OF(jumps));

	load_kernel();
	/* mov %eax, %cr0; ljmp $8, $1f; 1: mov %eax, %ds */
	put(CALLEE, (struct span)BYTES("\x0f\x22\xc0\xea\x0a\x10\x10\0\x08\0\x8e\xd8"));
	assert_int_equal(ending_of(&list), ENDING_STOPS);
}

TEST(a_kernel_in_the_higher_half_is_not_taken_for_linux)
{
	static const uint64_t loop = 0xffffffff80000000 + CALLER + 0x800;
	struct branch_list list = trace_of((struct branch){ .from = loop, .to = loop }, NULL, 0);

	load_kernel();
	put(CALLER + 0x800, (struct span)BYTES("\xeb\xfe"));
	assert_int_equal(ending_of(&list), ENDING_IDLES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bytes_that_overwrite_a_reboots_code_make_it_no_crash),
		cmocka_unit_test(a_page_with_no_record_of_its_own_needs_other_proof),
		cmocka_unit_test(an_exception_is_known_by_its_type_or_by_its_gate),
		cmocka_unit_test(the_far_jump_of_a_mode_switch_fits_its_record),
		cmocka_unit_test(a_kernel_in_the_higher_half_is_not_taken_for_linux),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
