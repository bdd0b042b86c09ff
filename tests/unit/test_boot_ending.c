/* How a boot ended, by all its CPUs and by the code that its kernel has elsewhere. */
#include "boot/trace/recorders.h"
#include "efi/harvest/boot_ending.h"
#include "tests/unit/check.h"
#include "tests/unit/code_in_ram.h"
#include "tests/unit/fake_cpu.h"

#define PAGE KIB(4)
#define WALK CODE             /* 1: mov (%rax), %rax; jmp 1b */
#define SWITCH (CODE + 0x10)  /* jmp 1f; 1: mov %rax, %cr3 */
#define TRAP (CODE + 0x20)    /* jmp 1f; 1: ud2 */
#define RECURSE (CODE + 0x30) /* 1: push %rax; call 1b */
#define OTHER_CODE (CODE + PAGE + 0x100)

#define HALT "\xf4\xeb\xfd"
#define ASK_BY_CF9 "\x66\xba\xf9\x0c\xb0\x06\xee" /* mov $0xcf9, %dx; mov $6, %al; out */
#define GATE "\0\0\x08\0\0\x8e\x10\0"
#define STARTUP_CODE "\x0f\x01\x16\x40\x70\x0f\x22\xc0"

static struct machine {
	uint8_t ram[4 * PAGE], journal_bytes[256];
	struct capture_writer journal;
	struct cpu_reading cpus[2];
	struct region_header *region;
	uint64_t allocated_page, reads;
	bool has_lbrhook;
} machine;

static bool read_ram(void *context, uint64_t physical, void *bytes, size_t size)
{
	machine.reads++;
	assert_true(physical % PAGE + size <= PAGE);
	return span_read(span_of(context, sizeof(machine.ram)), physical - CODE, bytes, size);
}

static bool read_free_ram(void *context, uint64_t physical, void *bytes, size_t size)
{
	return align_down(physical, PAGE) != machine.allocated_page &&
	       read_ram(context, physical, bytes, size);
}

static void put(uint64_t address, struct span code)
{
	memcpy(machine.ram + (address - CODE), code.data, code.size);
}

static void take_branch(uint32_t cpu, uint64_t from, uint64_t to, unsigned times)
{
	struct lbr_snapshot *lbr = &machine.cpus[cpu].lbr;

	for (unsigned i = 0; i < times; i++)
		lbr->entries[i] = (struct raw_branch){ from, to, 0 };
	lbr->state.top = times - 1;
}

/* The first CPU walks through memory, and the second has no records. */
static void boot(void)
{
	struct recorders recorders;

	free(machine.region);
	machine = (struct machine){ .region = fake_region(2) };
	machine.journal = capture_begin(machine.journal_bytes, sizeof(machine.journal_bytes));
	fake_cpu_power_on(&fake_skylake);
	for (fake_cpu.apic_id = 0; fake_cpu.apic_id <= 2; fake_cpu.apic_id += 2) {
		struct cpu_reading *reading = &machine.cpus[fake_cpu.apic_id / 2];

		assert_int_equal(recorders_prepare(&recorders, machine.region,
						   (struct trace_plan){ RECORDER_LBR, 0 }),
				 TRACE_OK);
		cpu_identify(&reading->identity);
		lbr_stop_and_read(&recorders.caps.lbr, &reading->lbr);
		reading->answered = true;
	}
	machine.region->state = (struct boot_state){ .sequence = 1, .outcome = OUTCOME_UNKNOWN };
	put(WALK, (struct span)BYTES("\x48\x8b\x00\xeb\xfb"));
	put(SWITCH, (struct span)BYTES("\xeb\x00\x0f\x22\xd8"));
	put(TRAP, (struct span)BYTES("\xeb\x00\x0f\x0b"));
	put(RECURSE, (struct span)BYTES("\x50\xe8\xfa\xff\xff\xff"));
	take_branch(0, WALK + 3, WALK, 8);
}

static void note_image(uint64_t base, uint64_t size, enum image_role role)
{
	struct record_image image = { .base = base, .size = size, .role = role };

	capture_add(&machine.journal,
		    (struct record){ .type = RECORD_IMAGE, .head = HEAD_OF(image) });
}

static enum trace_ending ending_with(enum other_cpus other_cpus)
{
	struct last_boot last =
		last_boot_judge((struct remains){ machine.cpus, 2, .region = machine.region });
	struct virtual_memory space = { .last = &last,
					.ram = { read_ram, machine.ram },
					.free_ram = { read_free_ram, machine.ram } };
	enum reboot_evidence reboot = machine.has_lbrhook ? REBOOT_RULED_OUT : REBOOT_IN_DOUBT;

	last.journal = capture_written(&machine.journal);
	return last_boot_ending(
		&space, (struct ending_context){ .ways.reboot = reboot, .other_cpus = other_cpus });
}

static enum trace_ending ending(void)
{
	return ending_with(OTHER_CPUS_RULED_OUT);
}

static const struct {
	struct span code;
	bool may_lead_there;
} other_code[] = {
	{ BYTES(""), false },
	{ BYTES(ASK_BY_CF9 HALT), false },
	{ BYTES(ASK_BY_CF9 "\xe9\xf4\xee\xff\xff"), true },          /* jmp WALK */
	{ BYTES(ASK_BY_CF9 "\x0f\x84\xf3\xee\xff\xff" HALT), true }, /* jz WALK */
	{ BYTES(ASK_BY_CF9 "\xc3"), true },                          /* to any caller */
	{ BYTES(ASK_BY_CF9 "\xff\xd0" HALT), true },                 /* call *%rax */
	/* A call of a function that returns, and of one that does not. */
	{ BYTES(ASK_BY_CF9 "\xe8\x03\0\0\0" HALT "\xc3"), false },
	{ BYTES(ASK_BY_CF9 "\xe8\x01\0\0\0\xc3\xc3"), true },
	{ BYTES(ASK_BY_CF9 "\xe8\x01\0\0\0\xc3" HALT), false },
	{ BYTES(ASK_BY_CF9 "\xe8\xfb\xff\xff\xff"), true }, /* a recursion without end */
	/* The port as an argument: in a register, pushed, and stored on the stack. */
	{ BYTES("\xbf\xf9\x0c\0\0\xc3"), true },
	{ BYTES("\x68\xf9\x0c\0\0\xc3"), true },
	{ BYTES("\x66\xc7\x44\x24\x08\xf9\x0c\xc3"), true },
	/* mov $-2, %eax; and then out %al, $0x64, or nothing, or out %al, $0x21 */
	{ BYTES("\xb8\xfe\xff\xff\xff\xe6\x64\xc3"), true },
	{ BYTES("\xb8\xfe\xff\xff\xff\xc3"), false },
	{ BYTES("\xb8\xfe\xff\xff\xff\xe6\x21\xc3"), false },
	/* mov $0xfe, %esi; for outb(), for outb() with the PIC's port, and for a method */
	{ BYTES("\xbe\xfe\0\0\0\xe8\x01\0\0\0\xc3\xee\xc3"), true },
	{ BYTES("\xbf\x21\0\0\0\xbe\xfe\0\0\0\xe8\x01\0\0\0\xc3\xee\xc3"), false },
	{ BYTES("\xbe\xfe\0\0\0\xff\xd0"), true },
	/* movzwl %si, %edi, whose tail reads as mov $0xfe, %bh */
	{ BYTES("\x0f\xb7\xfe\xee\xc3"), false },
	{ BYTES("\x68\xfe\0\0\0\xeb\0\xff\xd0"), false }, /* the stub of vector 254 */
	{ BYTES("\xb3\xfe\xff\xe0"), false },             /* an offset in a jump table */
	{ BYTES("\xbb\xfe\xff\xff\xff\xee\xc3"), false }, /* an error code, and a message */
	/* out %al, $0x92; that port as outb()'s argument; and the number as another's */
	{ BYTES("\xe6\x92\xc3"), true },
	{ BYTES("\xbf\x92\0\0\0\xe8\x01\0\0\0\xc3\xee\xc3"), true },
	{ BYTES("\xbf\x92\0\0\0\xe8\x02\0\0\0\xee\xc3\xc3"), false },
	/* In 32-bit code, mov 0x100000, %eax comes before a jump, and before a request. */
	{ BYTES(ASK_BY_CF9 "\xa1\0\0\x10\0\xe9\xef\xee\xff\xff" HALT), true },
	{ BYTES("\xa1\0\0\x10\0" ASK_BY_CF9 "\xc3"), true },
	/* An interrupt gate, with and without a request. */
	{ BYTES(GATE ASK_BY_CF9 HALT), true },
	{ BYTES(GATE), false },
	/* cmpb $'F', (%rax); jne; cmpb $'A', 1(%rax); and so on */
	{ BYTES("\x80\x38"
		"F\x75\x40\x80\x78\x01"
		"A\x75\x40\x80\x78\x02"
		"C\x75\x40\x80\x78\x03"
		"P\x74\x40"),
	  true },
	{ BYTES("\x64\0\xfe"), true },
	{ BYTES("FACP"), true },
	{ BYTES("\xf9\x0c\x0e"), true },
};

TEST(a_loop_is_unclear_only_if_a_request_for_the_reset_can_lead_to_it)
{
	for (size_t i = 0; i < COUNT_OF(other_code); i++) {
		boot();
		memset(machine.ram + PAGE, 0x90, OTHER_CODE % PAGE);
		put(OTHER_CODE, other_code[i].code);
		assert_int_equal(ending(), other_code[i].may_lead_there ? ENDING_MAY_FOLLOW_REQUEST
									: ENDING_WAITS);
	}
}

TEST(a_request_is_found_across_two_pages_and_after_any_padding)
{
	for (uint64_t back = 0; back < sizeof(ASK_BY_CF9); back++) {
		boot();
		put(CODE + 2 * PAGE - back, (struct span)BYTES(ASK_BY_CF9 "\xc3"));
		assert_int_equal(ending(), ENDING_MAY_FOLLOW_REQUEST);
	}
}

TEST(a_system_instruction_or_a_recursion_is_no_wait_for_the_reset)
{
	boot();
	put(OTHER_CODE, (struct span)BYTES("FACP"));
	take_branch(0, SWITCH, SWITCH + 2, 1);
	assert_int_equal(ending(), ENDING_STOPS);
	take_branch(0, RECURSE + 1, RECURSE, 8);
	assert_int_equal(ending(), ENDING_WAITS);
}

TEST(a_wait_in_the_firmware_may_follow_a_request_of_its_caller)
{
	boot();
	note_image(CODE, PAGE, IMAGE_FIRMWARE);
	note_image(CODE + PAGE, PAGE, IMAGE_LOADER);
	assert_int_equal(ending(), ENDING_WAITS);
	put(OTHER_CODE, (struct span)BYTES(ASK_BY_CF9 "\xff\xd0"));
	assert_int_equal(ending(), ENDING_MAY_FOLLOW_REQUEST);
}

TEST(data_that_is_full_of_possible_requests_ends_the_search)
{
	boot();
	for (uint64_t at = PAGE; at < sizeof(machine.ram); at += 2)
		put(CODE + at, (struct span)BYTES("\xb0\xfe"));
	assert_int_equal(ending(), ENDING_MAY_FOLLOW_REQUEST);
	assert_in_range(machine.reads, 1, 2000000);
}

TEST(one_cpus_fault_overrules_anothers_possible_wait)
{
	for (uint32_t cpu = 0; cpu < 2; cpu++) {
		boot();
		put(OTHER_CODE, (struct span)BYTES("FACP"));
		take_branch(1, WALK + 3, WALK, 8);
		assert_int_equal(ending(), ENDING_MAY_FOLLOW_REQUEST);
		memset(machine.cpus[cpu].lbr.entries, 0, sizeof(machine.cpus[cpu].lbr.entries));
		take_branch(cpu, TRAP, TRAP + 2, 1);
		assert_int_equal(ending(), ENDING_STOPS);
	}
}

TEST(a_cpu_whose_code_is_lost_may_have_rebooted_unless_lbrhook_traced_it)
{
	boot();
	take_branch(1, MIB(64), MIB(64) + 9, 1);
	assert_int_equal(ending_with(OTHER_CPUS_POSSIBLE), ENDING_MAY_REQUEST_RESET);
	machine.has_lbrhook = true;
	assert_int_equal(ending_with(OTHER_CPUS_POSSIBLE), ENDING_WAITS);
}

TEST(what_lies_around_a_kernel_counts_only_if_it_can_be_the_kernels)
{
	uint64_t page = align_down(OTHER_CODE, PAGE), noise = 1;

	boot();
	put(OTHER_CODE, (struct span)BYTES("FACP" STARTUP_CODE));
	machine.allocated_page = page;
	assert_int_equal(ending_with(OTHER_CPUS_BY_IMAGE), ENDING_WAITS);
	machine.allocated_page = 0;
	note_image(page, PAGE, IMAGE_LOADER);
	assert_int_equal(ending(), ENDING_WAITS);

	boot();
	for (size_t i = 0; i < PAGE; i++) {
		noise = noise * 6364136223846793005 + 1442695040888963407;
		machine.ram[PAGE + i] = (uint8_t)(noise >> 56);
	}
	put(OTHER_CODE, (struct span)BYTES("FACP"));
	assert_int_equal(ending(), ENDING_WAITS);
}

TEST(a_program_with_a_reused_page_may_have_had_any_code)
{
	boot();
	note_image(CODE, sizeof(machine.ram), IMAGE_LOADER);
	assert_int_equal(ending_with(OTHER_CPUS_BY_IMAGE), ENDING_WAITS);
	machine.allocated_page = CODE + 2 * PAGE;
	assert_int_equal(ending(), ENDING_MAY_FOLLOW_REQUEST);
	memset(machine.cpus[0].lbr.entries, 0, sizeof(machine.cpus[0].lbr.entries));
	take_branch(0, SWITCH, SWITCH + 2, 1);
	assert_int_equal(ending_with(OTHER_CPUS_BY_IMAGE), ENDING_MAY_REQUEST_RESET);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_loop_is_unclear_only_if_a_request_for_the_reset_can_lead_to_it),
		cmocka_unit_test(a_request_is_found_across_two_pages_and_after_any_padding),
		cmocka_unit_test(a_system_instruction_or_a_recursion_is_no_wait_for_the_reset),
		cmocka_unit_test(a_wait_in_the_firmware_may_follow_a_request_of_its_caller),
		cmocka_unit_test(data_that_is_full_of_possible_requests_ends_the_search),
		cmocka_unit_test(one_cpus_fault_overrules_anothers_possible_wait),
		cmocka_unit_test(
			a_cpu_whose_code_is_lost_may_have_rebooted_unless_lbrhook_traced_it),
		cmocka_unit_test(what_lies_around_a_kernel_counts_only_if_it_can_be_the_kernels),
		cmocka_unit_test(a_program_with_a_reused_page_may_have_had_any_code),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
