/* What the code under the last branches shows of the reset. */
#include <Zydis/Zydis.h>

#include "efi/harvest/firmware_reset.h"
#include "efi/harvest/trace_ending.h"
#include "tests/unit/check.h"
#include "tests/unit/code_in_ram.h"

TEST(every_instruction_that_is_decoded_has_the_length_that_zydis_gives)
{
	static const struct span starts[] = { BYTES(""),         BYTES("\x66"), BYTES("\x48"),
					      BYTES("\x66\x41"), BYTES("\x0f"), BYTES("\xf3\x0f") };
	ZydisDecodedInstruction expected;
	ZydisDecoder decoder;
	unsigned compared = 0;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (size_t i = 0; i < COUNT_OF(starts); i++)
		for (uint32_t next = 0; next <= UINT16_MAX; next++) {
			uint8_t code[INSTRUCTION_MAX_SIZE];

			memset(code, 0x25, sizeof(code));
			memcpy(code, starts[i].data, starts[i].size);
			memcpy(code + starts[i].size, &next, sizeof(uint16_t));
			struct instruction found =
				instruction_decode(span_of(code, sizeof(code)), 0);

			/* A mov of a control or debug register is never assembled with a memory
			 * operand. */
			if (found.kind == INSTRUCTION_UNKNOWN ||
			    !ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code,
									sizeof(code), &expected)) ||
			    expected.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY ||
			    (expected.opcode_map == ZYDIS_OPCODE_MAP_0F &&
			     in_range(expected.opcode, 0x20, 4) && expected.raw.modrm.mod != 3) ||
			    (expected.attributes & ZYDIS_ATTRIB_HAS_ADDRESSSIZE))
				continue;
			assert_int_equal(found.size, expected.length);
			compared++;
		}
	assert_true(compared > 200000);
	assert_int_equal(instruction_decode(span_of("\xe8\0\0", 3), 0).kind, INSTRUCTION_UNKNOWN);
}

#define GATE_TO_CODE "\0\0\x08\0\0\x8e\x10\0"

static const struct reset_ways by_ports,
	in_memory = { .has_register_in_memory = true },
	of_linux = { .is_linux_or_xen = true, .reboot = REBOOT_IN_DOUBT };

static struct branch_list eight_times(struct branch branch)
{
	struct branch_list list = { 0 };

	while (list.count < 8)
		list.branches[list.count++] = branch;
	return list;
}

TEST(the_code_under_the_last_branches_shows_how_they_end)
{
	/*
	 * Each is entered by a return, and its last two bytes may be a loop that fills the trace.
	 */
	static const struct {
		struct span code;
		bool loops;
		enum trace_ending ending;
	} rows[] = {
		/* mov $0xcf9, %dx; mov $6, %al; out %al, %dx */
		{ BYTES("\x66\xba\xf9\x0c\xb0\x06\xee\xf4"), false, ENDING_REQUESTS_RESET },
		{ BYTES("\x66\xba\xf9\x0c\xb0\x06\xee\xeb\xfe"), true, ENDING_REQUESTS_RESET },
		{ BYTES("\x66\xba\xf9\x0c\xb0\x02\xee\xf4"), false, ENDING_IDLES },
		{ BYTES("\x66\xba\xf8\x03\xb0\x06\xee\x0f\x0b"), false, ENDING_STOPS },
		/* mov $0xcf9, %ebp; mov %ebp, %edx; out %al, %dx */
		{ BYTES("\xbd\xf9\x0c\0\0\x89\xea\xee\xee\xf4"), false, ENDING_REQUESTS_RESET },
		/* mov $0xfe, %al; out %al, $0x64 */
		{ BYTES("\xb0\xfe\xe6\x64\xf4"), false, ENDING_REQUESTS_RESET },
		{ BYTES("\xb0\xad\xe6\x64\xf4"), false, ENDING_IDLES },
		/* The same bytes as an immediate, and after a load of CR3 */
		{ BYTES("\xb9\xb0\xfe\xe6\x64\x0f\x0b"), false, ENDING_STOPS },
		{ BYTES("\x0f\x22\xd8\xb0\xfe\xe6\x64"), false, ENDING_STOPS },
		/* mov (%rdi), %edx; out %al, %dx */
		{ BYTES("\x8b\x17\xee\xf4"), false, ENDING_REQUESTS_RESET },
		{ BYTES("\x8b\x17\xee\xee\xf4"), false, ENDING_IDLES },
		{ BYTES("\x8b\x17\xee\x0f\x0b"), false, ENDING_STOPS },
		/* lidt (%rdi) */
		{ BYTES("\x0f\x01\x1f"), false, ENDING_AFTER_LIDT },
		{ BYTES("\x90\xcc"), false, ENDING_BREAKPOINT },
		{ BYTES("\xf3\x90\xeb\xfe"), true, ENDING_IDLES },
	};

	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		struct span code = rows[i].code;
		struct virtual_memory space = { .ram = { read_code, &code } };
		struct branch_list list = { { { .from = CODE - 1, .to = CODE } }, .count = 1 };
		uint64_t loop = CODE + code.size - 2;

		for (uint32_t round = 0; rows[i].loops && round < 32; list.count = ++round)
			list.branches[round] = (struct branch){ .from = loop, .to = loop };
		assert_int_equal(trace_ending_of(&list, &space, by_ports), rows[i].ending);
		for (uint32_t branch = 0; branch < list.count; branch++)
			list.branches[branch].from += MIB(1);
		assert_int_equal(trace_ending_of(&list, &space, by_ports), ENDING_UNKNOWN);
	}
}

TEST(a_port_write_in_a_page_of_linuxs_modules_is_no_request)
{
	static const uint64_t image = 0xffffffff81000000, module = 0xffffffffc0001000;
	struct span code = BYTES("\x8b\x17\xee\xf4"); /* mov (%rdi), %edx; out %al, %dx; hlt */

	for (int is_module = 0; is_module <= 1; is_module++) {
		uint64_t start = is_module ? module : image;
		struct virtual_memory space = { .ram = { read_code, &code },
						.kernel = { .range_size = MIB(2),
							    .virtual_offset = start - CODE } };
		struct branch_list list = { { { .from = start - 1, .to = start } }, .count = 1 };

		assert_int_equal(trace_ending_of(&list, &space, by_ports),
				 is_module ? ENDING_IDLES : ENDING_REQUESTS_RESET);
	}
}

TEST(a_loop_is_idle_only_if_it_pauses_or_cannot_fault)
{
	/* The last `size` bytes branch back to the first. */
	static const struct {
		struct span code;
		unsigned size;
		enum trace_ending ending;
	} rows[] = {
		{ BYTES("\x48\xff\xc8\x75\xfb"), 2, ENDING_IDLES },       /* dec %rax; jnz */
		{ BYTES("\x83\x3d\0\0\0\0\0\x74\xf7"), 2, ENDING_IDLES }, /* cmpl $0, 0(%rip); jz */
		{ BYTES("\xf3\x90\x83\x3f\0\x74\xf9"), 2,
		  ENDING_IDLES },                                   /* pause; cmpl $0, (%rdi); jz */
		{ BYTES("\x48\x8b\x00\xeb\xfb"), 2, ENDING_WAITS }, /* mov (%rax), %rax; jmp */
		{ BYTES("\x90\xe8\xfa\xff\xff\xff"), 5, ENDING_WAITS }, /* a recursion */
	};

	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		struct span code = rows[i].code;
		struct virtual_memory space = { .ram = { read_code, &code } };
		struct branch_list list = eight_times(
			(struct branch){ .from = CODE + code.size - rows[i].size, .to = CODE });

		assert_int_equal(trace_ending_of(&list, &space, by_ports), rows[i].ending);
	}
}

TEST(a_store_may_be_a_request_only_where_the_reset_register_is_in_memory)
{
	static const struct {
		struct span code;
		enum trace_ending by_ports, in_memory;
	} rows[] = {
		/* mov %dl, (%rsi), and then a return or a hlt */
		{ BYTES("\x88\x16"), ENDING_STOPS, ENDING_MAY_REQUEST_RESET },
		{ BYTES("\x88\x16\xf4"), ENDING_IDLES, ENDING_MAY_REQUEST_RESET },
		/* mov %edx, (%rsi) */
		{ BYTES("\x89\x16"), ENDING_STOPS, ENDING_STOPS },
		{ BYTES("\x0f\x0b"), ENDING_STOPS, ENDING_STOPS },
	};

	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		struct span code = rows[i].code;
		struct virtual_memory space = { .ram = { read_code, &code } };
		struct branch_list list = { { { .from = CODE - 1, .to = CODE } }, .count = 1 };

		assert_int_equal(trace_ending_of(&list, &space, by_ports), rows[i].by_ports);
		assert_int_equal(trace_ending_of(&list, &space, in_memory), rows[i].in_memory);
	}
}

TEST(any_delay_of_linux_may_wait_for_a_reset_unless_a_reboot_would_have_shown)
{
	/* The branch at `from` has gone to the first byte eight times. Then another may follow. */
	static const struct {
		struct span code;
		unsigned from;
		struct branch last;
		enum trace_ending in_doubt, otherwise;
	} rows[] = {
		{ BYTES("\xf3\x90\xeb\xfc"),
		  2,
		  { 0 },
		  ENDING_MAY_REQUEST_RESET,
		  ENDING_IDLES }, /* pause; jmp */
		/* monitorx; mwaitx; jmp */
		{ BYTES("\x0f\x01\xfa\x0f\x01\xfb\xeb\xf8"),
		  6,
		  { 0 },
		  ENDING_MAY_REQUEST_RESET,
		  ENDING_IDLES },
		/* rdtscp; cmp (%rdi), %eax; jb */
		{ BYTES("\x0f\x01\xf9\x3b\x07\x72\xf9"),
		  5,
		  { 0 },
		  ENDING_MAY_FOLLOW_REQUEST,
		  ENDING_IDLES },
		/* rdtsc; jb; jmp 1f; and then 1: mov (%rdi), %eax, or 1: int3 */
		{ BYTES("\x0f\x31\x72\xfc\xeb\x00\x8b\x07"),
		  2,
		  { .from = CODE + 4, .to = CODE + 6 },
		  ENDING_MAY_FOLLOW_REQUEST,
		  ENDING_STOPS },
		{ BYTES("\x0f\x31\x72\xfc\xeb\x00\xcc"),
		  2,
		  { .from = CODE + 4, .to = CODE + 6 },
		  ENDING_LAST_RESORT,
		  ENDING_BREAKPOINT },
		/* Xen has its lidt and int3 in one block. */
		{ BYTES("\x0f\x31\x72\xfc\xeb\x00\x0f\x01\x1f\xcc"),
		  2,
		  { .from = CODE + 4, .to = CODE + 6 },
		  ENDING_LAST_RESORT,
		  ENDING_AFTER_LIDT },
	};

	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		struct span code = rows[i].code;
		struct virtual_memory space = { .ram = { read_code, &code } };
		struct branch_list list =
			eight_times((struct branch){ .from = CODE + rows[i].from, .to = CODE });

		if (rows[i].last.from)
			list.branches[list.count++] = rows[i].last;
		assert_int_equal(trace_ending_of(&list, &space, of_linux), rows[i].in_doubt);
		assert_int_equal(trace_ending_of(&list, &space,
						 (struct reset_ways){ .is_linux_or_xen = true }),
				 rows[i].otherwise);
	}
}

TEST(a_delay_that_ended_long_before_the_reset_is_no_wait_for_it)
{
	/* 1: rdtsc; jb 1b; 2: mov (%rax), %rax; jmp 2b */
	struct span code = BYTES("\x0f\x31\x72\xfc\x48\x8b\x00\xeb\xfb");
	struct virtual_memory space = { .ram = { read_code, &code } };
	struct branch_list list = eight_times((struct branch){ .from = CODE + 2, .to = CODE });

	while (list.count < 32)
		list.branches[list.count++] = (struct branch){ .from = CODE + 7, .to = CODE + 4 };
	assert_int_equal(trace_ending_of(&list, &space, of_linux), ENDING_WAITS);
}

TEST(faults_in_a_row_need_no_code_where_the_lbr_has_their_type)
{
	static const struct {
		enum branch_type type;
		enum trace_ending ending;
	} rows[] = { { BRANCH_OTHER, ENDING_STOPS },
		     { BRANCH_JUMP, ENDING_UNKNOWN },
		     { BRANCH_UNKNOWN, ENDING_UNKNOWN } };
	struct span code = { 0 };
	struct virtual_memory space = { .ram = { read_code, &code } };

	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		struct branch_list list = eight_times(
			(struct branch){ .from = MIB(64), .to = MIB(64), rows[i].type });

		assert_int_equal(trace_ending_of(&list, &space, by_ports), rows[i].ending);
	}
}

TEST(what_a_healthy_cpu_does_too_shows_no_fault)
{
	/* A branch at `from` has gone to the first byte eight times. */
	static const struct {
		struct span code;
		unsigned from;
		bool shows_fault;
	} rows[] = {
		{ BYTES("\x48\x8b\x00\xeb\xfb"), 3, false }, /* mov (%rax), %rax; jmp */
		/* Exceptions at that mov, without and with a gate that leads to it. */
		{ BYTES("\x48\x8b\x00\xeb\xfb"), 0, false },
		{ BYTES("\x48\x8b\x00\xeb\xfb\0\0\0" GATE_TO_CODE), 0, true },
		{ BYTES("\x90\xe8\xfa\xff\xff\xff"), 1, false }, /* a recursion */
		{ BYTES("\x0f\x30\xeb\xfc"), 2, false },         /* wrmsr */
		{ BYTES("\x0f\x22\xd8\xeb\xfb"), 3, false },     /* mov %rax, %cr3 */
		{ BYTES("\x06\x48\xcf"), 1, false }, /* an iret to code that is not known */
		{ BYTES("\x74\x02\x0f\x0b\xeb\xfa"), 4, false }, /* ud2 on a condition */
		{ BYTES("\x0f\x0b\xeb\xfc"), 2, true },          /* ud2 */
	};

	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		struct span code = rows[i].code;
		struct virtual_memory space = { .ram = { read_code, &code } };
		struct branch_list list =
			eight_times((struct branch){ .from = CODE + rows[i].from, .to = CODE });

		assert_int_equal(trace_shows_fault(&list, &space), rows[i].shows_fault);
	}
}

TEST(reset_system_is_recognised_at_any_virtual_address)
{
	static const uint64_t offsets[] = { 0, 0xfffffffe00000000, 0x7000 };
	/* ResetSystem() jumps to a loop: jmp 1f; nop; nop; 1: pause; jmp 1b */
	struct span code = BYTES("\xeb\x02\x90\x90\xf3\x90\xeb\xfc");
	struct record_image image = { .base = CODE - KIB(4),
				      .size = KIB(8),
				      .role = IMAGE_FIRMWARE };
	struct virtual_memory space = { .ram = { read_code, &code } };
	uint8_t journal[256];
	struct capture_writer writer = capture_begin(journal, sizeof(journal));

	capture_add(&writer, (struct record){ .type = RECORD_IMAGE, .head = HEAD_OF(image) });
	for (size_t i = 0; i < COUNT_OF(offsets); i++) {
		uint64_t entry = CODE + offsets[i];
		struct branch_list in_loop = { { { .from = entry + 6, .to = entry + 4 } },
					       .count = 1 };
		struct branch_list calls_on = { { { .from = MIB(64), .to = entry },
						  { .from = entry, .to = entry + 4 },
						  { .from = entry + 8, .to = entry + MIB(8) } },
						.count = 3 };
		struct branch_list elsewhere = {
			{ { .from = entry + MIB(8) + 22, .to = entry + MIB(8) + 20 } }, .count = 1
		};

		assert_true(ends_in_reset_system(&in_loop, &space, capture_written(&writer), CODE));
		assert_true(
			ends_in_reset_system(&calls_on, &space, capture_written(&writer), CODE));
		assert_false(
			ends_in_reset_system(&elsewhere, &space, capture_written(&writer), CODE));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_instruction_that_is_decoded_has_the_length_that_zydis_gives),
		cmocka_unit_test(the_code_under_the_last_branches_shows_how_they_end),
		cmocka_unit_test(a_port_write_in_a_page_of_linuxs_modules_is_no_request),
		cmocka_unit_test(a_loop_is_idle_only_if_it_pauses_or_cannot_fault),
		cmocka_unit_test(
			a_store_may_be_a_request_only_where_the_reset_register_is_in_memory),
		cmocka_unit_test(
			any_delay_of_linux_may_wait_for_a_reset_unless_a_reboot_would_have_shown),
		cmocka_unit_test(a_delay_that_ended_long_before_the_reset_is_no_wait_for_it),
		cmocka_unit_test(faults_in_a_row_need_no_code_where_the_lbr_has_their_type),
		cmocka_unit_test(what_a_healthy_cpu_does_too_shows_no_fault),
		cmocka_unit_test(reset_system_is_recognised_at_any_virtual_address),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
