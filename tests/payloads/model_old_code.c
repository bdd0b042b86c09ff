/*
 * Runs many small functions in a page and resets. The next boot has its stack in the rest of that
 * page while the firmware's timer interrupts it, as happens to pages that Linux has run code in.
 */
#include "tests/payloads/lib/payload.h"
#include "tests/payloads/lib/restart.h"

#define AREA_ADDRESS 0x10000000
#define RAN_BEFORE 0x65646f63646c6fULL
#define LAPS 200000000U
#define RET 0xc3
#define IOPL_SHIFT 12
#define HIGHEST_IOPL 3ULL

struct area {
	uint64_t mark;
	uint8_t stack[8 * EFI_PAGE_SIZE - EFI_PAGE_SIZE / 4 - sizeof(uint64_t)];
	uint8_t functions[EFI_PAGE_SIZE / 4];
};

/* QEMU translates each function anew for each I/O privilege level. */
static void run_functions(struct area *area)
{
	uint64_t flags = __builtin_ia32_readeflags_u64() & ~(HIGHEST_IOPL << IOPL_SHIFT);

	SetMem(area->functions, sizeof(area->functions), RET);
	for (uint64_t level = 0; level <= HIGHEST_IOPL; level++) {
		__builtin_ia32_writeeflags_u64(flags | level << IOPL_SHIFT);
		for (UINTN i = 0; i < sizeof(area->functions); i++)
			((void (*)(void))(uintptr_t)&area->functions[i])();
	}
}

static void spin_on_stack(uintptr_t top)
{
	uint32_t laps = LAPS;

	__asm__ volatile("xchg %1, %%rsp; 1: dec %0; jnz 1b; xchg %1, %%rsp"
			 : "+r"(laps), "+r"(top)::"memory");
}

EFI_STATUS efi_main(EFI_HANDLE image, EFI_SYSTEM_TABLE *system_table)
{
	EFI_PHYSICAL_ADDRESS address = AREA_ADDRESS;
	struct area *area = (struct area *)AREA_ADDRESS;

	InitializeLib(image, system_table);
	if (EFI_ERROR(BS->AllocatePages(AllocateAddress, EfiLoaderCode,
					sizeof(*area) / EFI_PAGE_SIZE, &address)))
		power_off();
	if (area->mark != RAN_BEFORE) {
		area->mark = RAN_BEFORE;
		run_functions(area);
		restart_by_triple_fault();
	}
	spin_on_stack((uintptr_t)area->functions);
	Print(u"old_code: got through\n");
	power_off();
}
