/* No crash: it restarts the machine on purpose. */
#include "tests/payloads/lib/restart.h"
#include "tests/payloads/lib/small_kernel.h"

#define LOW_PAGE 0x8000UL

static void restart_by_firmware(void)
{
	RT->ResetSystem(EfiResetCold, EFI_SUCCESS, 0, NULL);
}

/* A count fills the LBR, and then it pulses the reset line. Firmware may reuse that page. */
static void restart_from_low_memory(void)
{
	/* mov $100, %ecx; 1: dec %ecx; jnz 1b; mov $0xfe, %al; out %al, $0x64; hlt */
	static const char code[] = "\xb9\x64\0\0\0\xff\xc9\x75\xfc\xb0\xfe\xe6\x64\xf4";

	CopyMem((void *)LOW_PAGE, code, sizeof(code));
	((void (*)(void))LOW_PAGE)();
}

KERNEL_VARIANTS({ u"low", restart_from_low_memory }, { u"firmware", restart_by_firmware },
		{ u"acpi", restart_by_acpi }, { u"cf9", restart_by_port_cf9 },
		{ u"keyboard", restart_by_keyboard }, { u"triple", restart_by_triple_fault })
