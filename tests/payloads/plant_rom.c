/*
 * A faulty option ROM: at ExitBootServices it writes over a function of the unpacked kernel.
 * The file \plant says where and what. It is deleted when read, so that only one boot dies.
 */
#include "tests/payloads/lib/option_rom.h"

#define KERNEL_ALIGNMENT 0x200000U
#define BANNER "Linux version "

static struct {
	uint64_t victim, banner; /* offsets from the start of the kernel */
	uint8_t code[32];
} plant;
static UINTN code_size;

static void EFIAPI strike(EFI_EVENT event, void *context)
{
	struct firmware_map map = read_firmware_map();

	(void)event, (void)context;
	for (UINTN at = 0; at < map.size; at += map.stride) {
		const EFI_MEMORY_DESCRIPTOR *range = (const void *)(map.entries + at);
		uint64_t end = range->PhysicalStart + range->NumberOfPages * EFI_PAGE_SIZE;
		uint64_t base =
			(range->PhysicalStart + KERNEL_ALIGNMENT - 1) & -(uint64_t)KERNEL_ALIGNMENT;

		for (; range->Type == EfiLoaderCode && base + plant.victim < end;
		     base += KERNEL_ALIGNMENT)
			if (base + plant.banner < end &&
			    CompareMem((void *)(base + plant.banner), BANNER, sizeof(BANNER) - 1) ==
				    0)
				CopyMem((void *)(base + plant.victim), plant.code, code_size);
	}
}

static void take_orders(EFI_FILE *file)
{
	UINTN size = sizeof(plant);
	EFI_EVENT event;

	file->Read(file, &size, &plant);
	file->Delete(file);
	code_size = size - (sizeof(plant) - sizeof(plant.code));
	if (code_size <= sizeof(plant.code))
		BS->CreateEvent(EVT_SIGNAL_EXIT_BOOT_SERVICES, TPL_CALLBACK, strike, NULL, &event);
}

EFI_STATUS efi_main(EFI_HANDLE image, EFI_SYSTEM_TABLE *system_table)
{
	return open_when_ready_to_boot(image, system_table, u"plant",
				       EFI_FILE_MODE_READ | EFI_FILE_MODE_WRITE, take_orders);
}
