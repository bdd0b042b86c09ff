#include "tests/payloads/lib/option_rom.h"

static struct {
	CHAR16 *name;
	UINT64 mode;
	void (*use)(EFI_FILE *file);
} request;

static void EFIAPI search_volumes(EFI_EVENT event, void *context)
{
	EFI_HANDLE *volumes = NULL;
	UINTN count = 0;

	(void)event, (void)context;
	LibLocateHandle(ByProtocol, &FileSystemProtocol, NULL, &count, &volumes);
	for (UINTN i = 0; i < count; i++) {
		EFI_FILE *root = LibOpenRoot(volumes[i]), *file;

		if (!root)
			continue;
		if (!EFI_ERROR(root->Open(root, &file, request.name, request.mode, 0)))
			request.use(file);
		root->Close(root);
	}
}

EFI_STATUS open_when_ready_to_boot(EFI_HANDLE image, EFI_SYSTEM_TABLE *system_table, CHAR16 *name,
				   UINT64 mode, void (*use)(EFI_FILE *file))
{
	static EFI_GUID ready_to_boot = {
		0x7ce88fb3, 0x4bd7, 0x4679, { 0x87, 0xa8, 0xa8, 0xd8, 0xde, 0xe5, 0x0d, 0x2b }
	};
	EFI_EVENT event;

	InitializeLib(image, system_table);
	request.name = name;
	request.mode = mode;
	request.use = use;
	return BS->CreateEventEx(EVT_NOTIFY_SIGNAL, TPL_CALLBACK, search_volumes, NULL,
				 &ready_to_boot, &event);
}
