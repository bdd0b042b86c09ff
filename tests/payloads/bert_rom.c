/* Firmware that has an error record: it publishes the file \bert as the region of an ACPI BERT. */
#include "tests/payloads/lib/option_rom.h"

#define REGION_SIZE 0x4000

struct acpi_table_protocol {
	EFI_STATUS(EFIAPI *install)(void *self, void *table, UINTN size, UINTN *key);
};

static struct __attribute__((packed)) {
	uint32_t signature, size;
	uint8_t revision, header[27];
	uint32_t region_size;
	uint8_t *region;
} table = { .signature = 0x54524542, .size = sizeof(table), .revision = 1 };

static void publish(EFI_FILE *file)
{
	EFI_GUID guid = {
		0xffe06bdd, 0x6107, 0x46a6, { 0x7b, 0xb2, 0x5a, 0x9c, 0x7e, 0xc5, 0x27, 0x5c }
	};
	struct acpi_table_protocol *acpi;
	UINTN size = REGION_SIZE, key;
	void *region;

	if (EFI_ERROR(BS->LocateProtocol(&guid, NULL, (void **)&acpi)) ||
	    EFI_ERROR(BS->AllocatePool(EfiACPIMemoryNVS, size, &region)))
		return;
	ZeroMem(region, size);
	file->Read(file, &size, region);
	table.region = region;
	table.region_size = REGION_SIZE;
	acpi->install(acpi, &table, sizeof(table), &key);
}

static void publish_once(EFI_FILE *file)
{
	if (!table.region)
		publish(file);
	file->Close(file);
}

EFI_STATUS efi_main(EFI_HANDLE image, EFI_SYSTEM_TABLE *system_table)
{
	return open_when_ready_to_boot(image, system_table, u"bert", EFI_FILE_MODE_READ,
				       publish_once);
}
