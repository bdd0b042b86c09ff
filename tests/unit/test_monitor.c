/* The parts of the monitor's core that need no CPU. */
#include <Zydis/Zydis.h>
#include <stdlib.h>

#include "boot/monitor/chain.h"
#include "boot/monitor/local_apic.h"
#include "boot/monitor/recording.h"
#include "boot/monitor/store.h"
#include "boot/trace/msr.h"
#include "boot/x86/descriptor.h"
#include "boot/x86/paging.h"
#include "tests/unit/build_blob.h"
#include "tests/unit/fake_cpu.h"

struct monitor monitor;

static const struct x86_event tick = { .vector = 8, .kind = X86_EVENT_INTERRUPT };
static struct monitor_cpu cpu;

static struct x86_event exception(uint8_t vector, uint64_t address)
{
	return (struct x86_event){ .vector = vector,
				   .flags = X86_EVENT_HAS_ERROR_CODE,
				   .fault_address = address };
}

/* Does what the exit switch does, and returns the vector that is injected, or -1. */
static int strike(uint64_t rip, const struct x86_event *delivering, struct x86_event raised)
{
	cpu.vcpu.registers[X86_RIP] = rip;
	cpu.vcpu.exit = (struct guest_exit){ .was_delivering = delivering, .exception = raised };
	if (delivering)
		cpu.vcpu.exit.delivering = *delivering;
	const struct x86_event *injected = chain_follow(&cpu);

	cpu.has_injected = true;
	return injected ? injected->vector : -1;
}

/* The expected vectors are those of the SDM's table of the conditions for a double fault. */
TEST(the_double_fault_rules_lead_to_the_shutdown)
{
	struct x86_event gp = exception(VECTOR_GP, 0), pf = exception(VECTOR_PF, 0x1000);
	struct x86_event df = exception(VECTOR_DF, 0);

	assert_int_equal(strike(0x10, &tick, gp), VECTOR_GP);
	assert_int_equal(strike(0x10, &gp, pf), VECTOR_PF);
	assert_int_equal(strike(0x10, &pf, exception(VECTOR_PF, 0x2000)), VECTOR_DF);
	assert_int_equal(strike(0x10, &df, gp), -1);
	assert_int_equal(cpu.chain_length, 6);
	assert_int_equal(cpu.chain[0].kind, X86_EVENT_INTERRUPT);
	assert_int_equal(cpu.chain[2].fault_address, 0x1000);
	assert_int_equal(cpu.chain[3].fault_address, 0x2000);
}

TEST(an_exception_that_was_delivered_is_no_part_of_a_later_chain)
{
	struct x86_event pf = exception(VECTOR_PF, 0x3000);

	strike(0x10, NULL, exception(VECTOR_PF, 0x1000));
	strike(0x10, NULL, exception(VECTOR_PF, 0x2000));
	assert_int_equal(cpu.chain_length, 1);
	assert_int_equal(strike(0x20, &pf, exception(VECTOR_SS, 0)), VECTOR_DF);
	assert_int_equal(cpu.chain_length, 3);
	assert_int_equal(cpu.chain[0].fault_address, 0x3000);

	chain_close(&cpu);
	assert_int_equal(cpu.chain_length, 3);
	cpu.vcpu.registers[X86_RIP] = 0x30;
	chain_close(&cpu);
	assert_int_equal(cpu.chain_length, 0);
}

TEST(a_shutdown_that_loses_the_state_keeps_no_chain_on_the_word_of_a_stale_rip)
{
	strike(0x10, NULL, exception(VECTOR_GP, 0));
	cpu.vcpu.exit.has_lost_state = true;
	chain_close(&cpu);
	assert_int_equal(cpu.chain_length, 0);
}

/* Changes the guest's DEBUGCTL as an OS does, and returns whether the LBR then records. */
static bool update_debugctl(uint64_t rip, uint64_t clear, uint64_t set)
{
	uint64_t *real = fake_msr(MSR_DEBUGCTL);
	uint64_t value = (recording_debugctl_read(&cpu, *real) & ~clear) | set;

	cpu.vcpu.registers[X86_RIP] = rip;
	*real = recording_debugctl_written(&cpu, value);
	assert_int_equal(recording_debugctl_read(&cpu, *real), value);
	return *real & DEBUGCTL_LBR;
}

TEST(on_skylake_only_the_hook_and_code_that_started_the_lbr_can_stop_it)
{
	const uint64_t hook = 0x1000, kernel = 0x2000;

	fake_cpu_power_on(&fake_skylake);
	struct region_header *region = fake_region(1);

	monitor.setup = (struct monitor_setup){ .region = { (uintptr_t)region, region->size },
						.shim_image = { hook, 0x100 },
						.plan = { RECORDER_LBR | RECORDER_BTS, 0 } };
	region_format(region, (uintptr_t)region, region->size);
	region_assign_slots(region, &fake_cpu.apic_id, 1);
	recording_arm(&cpu);
	assert_int_equal(region_find_slot(region, fake_cpu.apic_id)->armed.recorders, RECORDER_LBR);
	assert_false(update_debugctl(hook, DEBUGCTL_LBR, 0));
	assert_true(update_debugctl(hook, 0, DEBUGCTL_LBR));

	/* What perf does as a CPU starts. */
	assert_true(update_debugctl(kernel, 0, BIT64(2)));
	assert_true(update_debugctl(kernel, DEBUGCTL_LBR, 0));
	assert_true(update_debugctl(kernel, DEBUGCTL_FREEZE_IN_SMM, 0));

	/* What lbrhook.ko does as it is loaded, and then at an oops. */
	assert_true(update_debugctl(kernel, DEBUGCTL_LBR, 0));
	assert_true(update_debugctl(kernel, 0, DEBUGCTL_LBR));
	assert_false(update_debugctl(kernel, DEBUGCTL_LBR, 0));

	recording_arm(&cpu);
	assert_true(update_debugctl(kernel, DEBUGCTL_LBR, 0));
	free(region);
}

static struct cpu_state state_with_bits(unsigned bits)
{
	struct cpu_state machine = { 0 };

	for (enum x86_register i = X86_RAX; i <= X86_R15; i++)
		cpu_state_set(&machine, i, 0x100 + i);
	cpu_state_set(&machine, X86_CR0, CR0_PE | CR0_PG);
	cpu_state_set(&machine, X86_EFER, bits == 64 ? EFER_LMA : 0);
	machine.segments[X86_CS] =
		(struct segment_register){ .attributes = (uint16_t)(bits == 64   ? SEGMENT_LONG
								    : bits == 32 ? SEGMENT_32_BIT
										 : 0),
					   .known = SEGMENT_WHOLE };
	return machine;
}

static void compare_with_zydis(const ZydisDecoder *decoder, const struct cpu_state *machine,
			       struct span code)
{
	static const ZydisMnemonic mnemonics[] = { [STORE_MOVE] = ZYDIS_MNEMONIC_MOV,
						   [STORE_EXCHANGE] = ZYDIS_MNEMONIC_XCHG,
						   [STORE_OR] = ZYDIS_MNEMONIC_OR,
						   [STORE_AND] = ZYDIS_MNEMONIC_AND };
	ZydisDecodedInstruction theirs;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	struct device_store ours;
	bool is_store = false;

	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(decoder, code.data, code.size, &theirs, operands)))
		return;
	for (size_t i = 0; i < COUNT_OF(mnemonics); i++)
		is_store |= theirs.mnemonic == mnemonics[i] && operands[0].size == 32 &&
			    operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY;
	assert_int_equal(store_decode(code, machine, &ours), is_store);
	if (!is_store)
		return;
	assert_int_equal(mnemonics[ours.kind], theirs.mnemonic);
	assert_int_equal(ours.length, theirs.length);
	assert_int_equal(ours.operand,
			 operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE
				 ? (uint32_t)operands[1].imm.value.u
				 : 0x100U + (uint32_t)ZydisRegisterGetId(operands[1].reg.value));
	assert_false(store_decode(span_of(code.data, theirs.length - 1U), machine, &ours));
}

TEST(stores_are_decoded_as_zydis_decodes_them)
{
	static const uint8_t prefixes[] = { 0x3e, 0x65, 0x66, 0x67, 0x44, 0x48 };
	static const uint8_t opcodes[] = {
		0x89, 0xc7, 0x87, 0x09, 0x21, 0x81, 0x83, 0xa3, 0x88, 1
	};
	static const ZydisMachineMode modes[] = { ZYDIS_MACHINE_MODE_LEGACY_16,
						  ZYDIS_MACHINE_MODE_LEGACY_32,
						  ZYDIS_MACHINE_MODE_LONG_64 };

	for (unsigned mode = 0; mode < COUNT_OF(modes); mode++) {
		struct cpu_state machine = state_with_bits(16U << mode);
		ZydisDecoder decoder;

		ZydisDecoderInit(&decoder, modes[mode], ZYDIS_STACK_WIDTH_16 + mode);
		for (size_t n = 0; n / 512 / sizeof(prefixes) < sizeof(opcodes); n++) {
			uint8_t code[15] = { prefixes[n / 512 % sizeof(prefixes)],
					     opcodes[n / 512 / sizeof(prefixes)],
					     (uint8_t)n,
					     n & 256 ? 0x25 : 0x88,
					     0x91,
					     0x92,
					     0x93,
					     0x94,
					     0x95,
					     0x96,
					     0x97,
					     0x98 };

			compare_with_zydis(&decoder, &machine, span_of(code, sizeof(code)));
		}
	}
}

static bool read_host_memory(void *context, uint64_t physical, void *bytes, size_t size)
{
	(void)context;
	memcpy(bytes, (const void *)physical, size);
	return true;
}

static uint64_t translate(const struct identity_map *map, uint64_t address)
{
	struct cpu_state paging = { .physical_address_bits = 52 };
	struct page_walk walk;

	cpu_state_set_long_paging(&paging, (uintptr_t)map->root, map->levels);
	page_walk(&(struct x86_machine){ &paging, { read_host_memory, NULL } }, address,
		  ACCESS_SUPERVISOR | ACCESS_WRITE, &walk);
	return walk.is_mapped ? walk.physical : UINT64_MAX;
}

TEST(every_kind_of_identity_map_covers_all_addresses_and_can_lose_one_page)
{
	for (unsigned kind = 0; kind < 4; kind++) {
		struct page_pool pool;
		struct identity_map map = { &host_map_format, &pool, 4 + kind % 2, 40,
					    kind / 2,         NULL };
		size_t size = (identity_map_pages(&map) + 4) * MONITOR_PAGE_SIZE;
		void *memory = memset(aligned_alloc(MONITOR_PAGE_SIZE, size), 0, size);

		pool = (struct page_pool){ (uintptr_t)memory, (uintptr_t)memory + size };
		assert_true(identity_map_build(&map));
		*identity_map_entry(&map, 0xfee00000) = 0;
		assert_int_equal(translate(&map, 0xfee00300), UINT64_MAX);
		assert_int_equal(translate(&map, 0xfee01300), 0xfee01300);
		assert_int_equal(translate(&map, 0x1234), 0x1234);
		assert_int_equal(translate(&map, BIT64(40) - 1), BIT64(40) - 1);
		assert_int_equal(translate(&map, BIT64(40)), UINT64_MAX);
		pool.end = pool.next;
		assert_null(identity_map_entry(&map, BIT64(39)));
		free(memory);
	}
}

TEST(init_leaves_the_local_apic_as_the_sdm_lists_it)
{
	static const uint32_t expected[][2] = {
		{ 0x80, 0 },        { 0xb0, 0 },        { 0xd0, 0 },        { 0xe0, UINT32_MAX },
		{ 0xf0, 0xff },     { 0x320, 0x10000 }, { 0x330, 0x10000 }, { 0x340, 0x10000 },
		{ 0x350, 0x10000 }, { 0x360, 0x10000 }, { 0x370, 0x10000 }, { 0x380, 0 },
		{ 0x3e0, 0 }
	};
	static _Alignas(MONITOR_PAGE_SIZE) uint32_t apic[MONITOR_PAGE_SIZE / 4];

	for (uint32_t last_entry = 5; last_entry <= 6; last_entry++) {
		memset(apic, 0x55, sizeof(apic));
		apic[0x30 / 4] = last_entry << 16 | 0x15;
		local_apic_reset((uintptr_t)apic | APIC_BASE_ENABLED);
		for (size_t i = 0; i < COUNT_OF(expected); i++)
			assert_int_equal(apic[expected[i][0] / 4], expected[i][1]);
		assert_int_equal(apic[0x2f0 / 4], last_entry == 6 ? 0x10000 : 0x55555555);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_double_fault_rules_lead_to_the_shutdown),
		cmocka_unit_test(
			a_shutdown_that_loses_the_state_keeps_no_chain_on_the_word_of_a_stale_rip),
		cmocka_unit_test(an_exception_that_was_delivered_is_no_part_of_a_later_chain),
		cmocka_unit_test(
			on_skylake_only_the_hook_and_code_that_started_the_lbr_can_stop_it),
		cmocka_unit_test(stores_are_decoded_as_zydis_decodes_them),
		cmocka_unit_test(
			every_kind_of_identity_map_covers_all_addresses_and_can_lose_one_page),
		cmocka_unit_test(init_leaves_the_local_apic_as_the_sdm_lists_it),
	};

	return cmocka_run_group_tests_name("monitor", tests, NULL, NULL);
}
