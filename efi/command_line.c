#include "efi/command_line.h"

#include "efi/console.h"

/* The start of EFI_SHELL_PROTOCOL (UEFI Shell specification 2.2), which gnu-efi lacks. */
struct shell {
	void *unused[8];
	EFI_DEVICE_PATH *(EFIAPI *device_path_of)(const CHAR16 *path);
};

static void complain(const char *message)
{
	say("%s", message);
}

/* Resolves a name as the UEFI shell does: by a mapping such as fs1:, or from its current folder. */
static EFI_DEVICE_PATH *ask_shell(const char *name)
{
	static EFI_GUID guid = {
		0x6302d008, 0x7f9b, 0x4f30, { 0x87, 0xac, 0x60, 0xc9, 0xfe, 0xf5, 0xda, 0x4e }
	};
	struct shell *shell;
	CHAR16 units[PATH_CAPACITY];

	if (EFI_ERROR(BS->LocateProtocol(&guid, NULL, (void **)&shell)))
		return NULL;
	for (size_t i = to_utf16(name, units, COUNT_OF(units)); i-- > 0;)
		units[i] = units[i] == '/' ? '\\' : units[i];
	return shell->device_path_of(units);
}

static bool holds_file(EFI_HANDLE device, const char *path)
{
	struct volume volume;
	uint64_t size;

	volume_open(&volume, device);
	EFI_STATUS status = volume_file_size(&volume, path, &size);
	volume_close(&volume);
	return !EFI_ERROR(status);
}

static bool find_through_shell(const char *name, EFI_HANDLE *device, char path[PATH_CAPACITY])
{
	EFI_DEVICE_PATH *whole = ask_shell(name), *rest = whole;

	if (!whole)
		return false;
	bool has_volume = !EFI_ERROR(BS->LocateDevicePath(&FileSystemProtocol, &rest, device));
	image_path_text(rest, path);
	FreePool(whole);
	return has_volume && holds_file(*device, path);
}

/* Sets `device` and `path` even if the file is missing, so that the error can name it. */
static bool find_file(const struct shim *shim, const char *name, EFI_HANDLE *device,
		      char path[PATH_CAPACITY])
{
	if (find_through_shell(name, device, path))
		return true;
	*device = shim->volume.device;
	return path_from_text(span_of_text(name), path) && holds_file(*device, path);
}

static bool is_file(const char *name, void *shim)
{
	char path[PATH_CAPACITY];
	EFI_HANDLE device;

	return find_file(shim, name, &device, path);
}

bool command_line_loader(const struct shim *shim, struct boot_entry *entry, struct volume *volume)
{
	if (!shim->arguments.loader[0])
		return false;
	find_file(shim, shim->arguments.loader, &volume->device, entry->path);
	__builtin_memcpy(entry->options, shim->arguments.options, sizeof(entry->options));
	return true;
}

void command_line_read(struct shim *shim)
{
	struct argument_context context = { shim->path, is_file, shim, complain };
	EFI_LOADED_IMAGE *image;
	EFI_STATUS status = BS->HandleProtocol(shim->handle, &LoadedImageProtocol, (void **)&image);

	if (EFI_ERROR(status))
		say_status(status, "cannot read the shim's own arguments");
	else if (image->LoadOptions)
		arguments_parse(span_of(image->LoadOptions, image->LoadOptionsSize), &context,
				&shim->arguments);
}

static bool read_current_boot(UINT16 *number)
{
	UINTN size = sizeof(*number);

	return !EFI_ERROR(RT->GetVariable(u"BootCurrent", &EfiGlobalVariable, NULL, &size, number));
}

static EFI_STATUS set_next_boot(UINT16 number)
{
	return RT->SetVariable(u"BootNext", &EfiGlobalVariable,
			       EFI_VARIABLE_NON_VOLATILE | EFI_VARIABLE_BOOTSERVICE_ACCESS |
				       EFI_VARIABLE_RUNTIME_ACCESS,
			       sizeof(number), &number);
}

void command_line_queue_next_boot(const struct shim *shim)
{
	UINT16 next = shim->arguments.next_boot, current;

	if (!shim->arguments.has_next_boot)
		return;
	if (read_current_boot(&current) && current == next) {
		say("then=%04x is ignored: that is this entry, which would then boot for ever",
		    next);
		return;
	}
	EFI_STATUS status = set_next_boot(next);

	if (EFI_ERROR(status))
		say_status(status, "then=%04x has no effect; cannot set BootNext", next);
}

void command_line_harvest_again(const struct shim *shim)
{
	UINT16 current;

	if (!shim->arguments.harvest_only || shim->arguments.has_next_boot)
		return;
	if (!read_current_boot(&current) || EFI_ERROR(set_next_boot(current)))
		say("cannot set BootNext; after the crash, start lbrshim again yourself");
}
