/*
 * One CPU keeps patching a function that another keeps calling, as Linux does with its static keys.
 * A CPU that has seen a patch announced and then run CPUID must not run the older code.
 */
#include <cpuid.h>

#include "tests/payloads/lib/payload.h"

#define PATCHES_TO_SEE 3000U
#define LONGEST_PAUSE_TICKS 100000U
#define MOV_TO_EAX 0xb8
#define RET 0xc3

/* The start of EFI_MP_SERVICES_PROTOCOL. */
struct mp_services {
	void *count, *info;
	EFI_STATUS(EFIAPI *run_on_others)
	(struct mp_services *self, void(EFIAPI *procedure)(void *argument), BOOLEAN one_by_one,
	 EFI_EVENT event, UINTN timeout, void *argument, UINTN **failed);
};

/* The operand is aligned, so that one store patches it. */
struct code_page {
	uint8_t only_returns[3];
	uint8_t move;
	volatile uint32_t version;
	uint8_t end;
};

static struct code_page *code;
static volatile uint32_t announced, patches_seen, stale_runs;
static volatile bool is_calling;

static uint32_t call(const uint8_t *function)
{
	return ((uint32_t(*)(void))(uintptr_t)function)();
}

static void EFIAPI keep_calling(void *argument)
{
	uint32_t last = 0, eax, ebx, ecx, edx;

	(void)argument;
	/* As in a kernel, the page holds other code that has run. */
	call(code->only_returns);
	is_calling = true;
	while (patches_seen < PATCHES_TO_SEE) {
		uint32_t expected = announced;

		__cpuid(0, eax, ebx, ecx, edx);
		stale_runs += call(&code->move) < expected;
		patches_seen += expected != last;
		last = expected;
	}
	is_calling = false;
}

/* The pauses vary, so that patches land at every stage of the emulator's translating. */
static void keep_patching(void)
{
	while (!is_calling)
		continue;
	for (uint32_t version = 1; is_calling; version++) {
		code->version = version;
		announced = version;
		uint64_t end = __builtin_ia32_rdtsc() + version * 7919U % LONGEST_PAUSE_TICKS;
		while (__builtin_ia32_rdtsc() < end)
			continue;
	}
}

EFI_STATUS efi_main(EFI_HANDLE image, EFI_SYSTEM_TABLE *system_table)
{
	static EFI_GUID guid = {
		0x3fdda605, 0xa76e, 0x4f46, { 0xad, 0x29, 0x12, 0xf4, 0x53, 0x1b, 0x3d, 0x08 }
	};
	struct mp_services *services;
	EFI_PHYSICAL_ADDRESS page;
	EFI_EVENT done;

	InitializeLib(image, system_table);
	if (EFI_ERROR(BS->LocateProtocol(&guid, NULL, (void **)&services)) ||
	    EFI_ERROR(BS->AllocatePages(AllocateAnyPages, EfiLoaderCode, 1, &page)) ||
	    EFI_ERROR(BS->CreateEvent(0, 0, NULL, NULL, &done)))
		power_off();
	code = (struct code_page *)page;
	*code = (struct code_page){ { RET }, MOV_TO_EAX, 0, RET };
	if (EFI_ERROR(services->run_on_others(services, keep_calling, FALSE, done, 0, NULL, NULL)))
		power_off();
	keep_patching();
	Print(u"cross_patch: %d patches seen, %d stale runs\n", patches_seen, stale_runs);
	power_off();
}
