/* The unit tests' CPU, with Intel PT added, and its accesses counted among the firmware's calls. */
#include "boot/hook/guard.h"
#include "efi/firmware_state.h"
#include "tests/unit/fake_cpu.h"
#include "tests/unit/firmware/firmware.h"

#define PT_FIRST 0x560
#define PT_POINTER 0x561
#define PT_CONTROL 0x570
#define KERNEL_TEXT 0xffffffff81000000
#define PHYSICAL_TEXT MIB(16)

/* The linker puts these three between the shim and fake_cpu.c. */
bool plain_rdmsr(uint32_t msr, uint64_t *value) __asm__("__real_hw_rdmsr");
bool plain_wrmsr(uint32_t msr, uint64_t value) __asm__("__real_hw_wrmsr");
struct hw_leaf plain_cpuid(uint32_t leaf, uint32_t subleaf) __asm__("__real_hw_cpuid");
bool counted_rdmsr(uint32_t msr, uint64_t *value) __asm__("__wrap_hw_rdmsr");
bool counted_wrmsr(uint32_t msr, uint64_t value) __asm__("__wrap_hw_wrmsr");
struct hw_leaf cpuid_with_pt(uint32_t leaf, uint32_t subleaf) __asm__("__wrap_hw_cpuid");

void self_test_run(void);
const uint8_t self_test_pattern[1];

static uint64_t *pt_register(uint32_t msr)
{
	return in_range(msr, PT_FIRST, COUNT_OF(kept->pt)) ? &kept->pt[msr - PT_FIRST] : NULL;
}

static bool access_fails(const char *kind, uint32_t msr)
{
	char name[32];

	snprintf(name, sizeof(name), "%s 0x%x", kind, msr);
	return fails(name);
}

bool counted_rdmsr(uint32_t msr, uint64_t *value)
{
	*value = 0;
	if (access_fails("rdmsr", msr))
		return false;
	if (!pt_register(msr))
		return plain_rdmsr(msr, value);
	*value = *pt_register(msr);
	return true;
}

bool counted_wrmsr(uint32_t msr, uint64_t value)
{
	uint64_t control = *pt_register(PT_CONTROL);

	if (access_fails("wrmsr", msr))
		return false;
	if (!pt_register(msr))
		return plain_wrmsr(msr, value);
	/* While it runs, all that may change is the bit that stops it. */
	if ((control & 1) && (msr != PT_CONTROL || ((value & 1) && value != control)))
		return false;
	*pt_register(msr) = value;
	return true;
}

struct hw_leaf cpuid_with_pt(uint32_t leaf, uint32_t subleaf)
{
	struct hw_leaf answer = plain_cpuid(leaf, subleaf);

	if (leaf == 0x14)
		return subleaf ? (struct hw_leaf){ .eax = 2 } : (struct hw_leaf){ 1, 4, 3, 0 };
	answer.ebx |= leaf == 7 ? 1U << 25 : 0;
	return answer;
}

void guard_init(void)
{
}

bool guarded_rdmsr(uint32_t msr, uint64_t *value)
{
	return counted_rdmsr(msr, value);
}

bool guarded_wrmsr(uint32_t msr, uint64_t value)
{
	return counted_wrmsr(msr, value);
}

/*
 * Of the program's memory there is one page: its last branch, what it did next, and returns.
 * Its Multiboot header shows that no loader has started other CPUs for it.
 */
bool guarded_copy(void *to, uint64_t from, size_t size)
{
	static const uint8_t jump[] = { 0xeb, 62 }, reset_request[] = { 0xb0, 0xfe, 0xe6, 0x64 };
	static const uint32_t multiboot_magic = 0x1badb002;
	uint8_t page[KIB(4)];

	memset(page, 0xc3, sizeof(page));
	memcpy(page, jump, sizeof(jump));
	memcpy(page + KIB(2), &multiboot_magic, sizeof(multiboot_magic));
	if (kept->has_asked_for_reset)
		memcpy(page + 64, reset_request, sizeof(reset_request));
	return span_read(span_of(page, sizeof(page)), from - PHYSICAL_TEXT, to, size);
}

bool guarded_read32(uint64_t address, uint32_t *value)
{
	return false;
}

void firmware_state_read(struct search_setup *search)
{
}

void self_test_run(void)
{
	result->has_faulted = true;
	end_boot();
}

void cpu_reset(void)
{
	fake_cpu_power_on(setup.has_legacy_lbr ? &fake_skylake : &fake_alderlake);
	*pt_register(PT_CONTROL) &= ~BIT64(0);
	if (kept->has_lbr_records) {
		*fake_msr(setup.has_legacy_lbr ? 0x680 : 0x1500) = KERNEL_TEXT;
		*fake_msr(setup.has_legacy_lbr ? 0x6c0 : 0x1600) = KERNEL_TEXT + 64;
		if (!setup.has_legacy_lbr)
			*fake_msr(0x14ce) = kept->lbr_control & ~BIT64(0);
	}
	kept->has_lbr_records = false;
}

unsigned cpu_running_recorders(void)
{
	uint64_t debugctl = *fake_msr(0x1d9);

	return ((setup.has_legacy_lbr ? debugctl : *fake_msr(0x14ce)) & 1 ? RECORDER_LBR : 0U) |
	       (debugctl & 0xc0 ? RECORDER_BTS : 0U) |
	       (*pt_register(PT_CONTROL) & 1 ? RECORDER_PT : 0U);
}

/* The DS area starts with the buffer's base, its index and its end. */
static void fill_bts(struct raw_branch **area)
{
	for (uint64_t i = 0; i < max_u64(setup.branches, 1); i++) {
		*area[1]++ = (struct raw_branch){ KERNEL_TEXT + i, KERNEL_TEXT, 0 };
		if (area[1] == area[2])
			area[1] = area[0];
	}
}

/* A sync point, its end, and one branch. */
static void fill_pt(const uint64_t *table)
{
	static const char packets[] = "\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x23"
				      "\xcd\0\0\0\x81\xff\xff\xff\xff";

	memcpy((void *)align_down(table[0], KIB(4)), packets, sizeof(packets));
	*pt_register(PT_POINTER) = (uint64_t)sizeof(packets) << 32 | 0x7f;
}

void cpu_take_branches(void)
{
	unsigned running = cpu_running_recorders();

	kept->has_lbr_records = (running & RECORDER_LBR) && setup.conduct != RETURNS;
	kept->lbr_control = setup.has_legacy_lbr ? 0 : *fake_msr(0x14ce);
	kept->has_asked_for_reset = setup.conduct == ASKS_FOR_RESET;
	if (running & RECORDER_BTS)
		fill_bts((struct raw_branch **)*fake_msr(0x600));
	if (running & RECORDER_PT)
		fill_pt((const uint64_t *)*pt_register(PT_FIRST));
}
