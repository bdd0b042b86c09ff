#include "efi/state_file.h"

#include "boot/trace/crc32.h"
#include "boot/trace/region_format.h"
#include "efi/console.h"

#define STATE_FILE SHIM_FOLDER "\\state"
#define STATE_FILE_SIZE 4096

static uint8_t state_file[STATE_FILE_SIZE];

/*
 * If the file cannot be replaced, this variable gets its checksum. Otherwise, after a reset that
 * loses RAM, the next boot would take the file for this boot's.
 */
static CHAR16 variable_name[] = u"LbrshimOutdatedState";
static EFI_GUID variable_guid = REGION_TABLE_GUID;
/* The checksums of the file on the ESP and in the variable. Each is 0 if there is none. */
static uint32_t on_esp, in_variable;

struct span state_file_read(const struct volume *volume)
{
	size_t size = sizeof(state_file);
	UINTN variable_size = sizeof(in_variable);

	volume_read(volume, STATE_FILE, state_file, &size);
	on_esp = size ? crc32_of(state_file, size) : 0;
	if (EFI_ERROR(RT->GetVariable(variable_name, &variable_guid, NULL, &variable_size,
				      &in_variable)))
		in_variable = 0;
	return span_of(state_file, size);
}

bool state_file_is_outdated(const struct volume *volume)
{
	struct volume_room room;

	if (on_esp)
		return on_esp == in_variable;
	/*
	 * No boot can have left a file on a read-only or full ESP, so its absence proves nothing.
	 */
	return EFI_ERROR(volume_measure(volume, &room)) || room.free < STATE_FILE_SIZE;
}

/* NVRAM wears, so it is written only when the ESP first fails and when it works again. */
static void note_outdated(uint32_t checksum)
{
	if (checksum != in_variable &&
	    !EFI_ERROR(RT->SetVariable(variable_name, &variable_guid,
				       EFI_VARIABLE_NON_VOLATILE | EFI_VARIABLE_BOOTSERVICE_ACCESS,
				       checksum ? sizeof(checksum) : 0, &checksum)))
		in_variable = checksum;
}

struct state_notes state_file_notes(struct span file)
{
	struct capture_reader reader = capture_records(file);
	struct state_notes notes = { 0 };
	struct record record;

	if (!capture_next_of(&reader, RECORD_STATE, &record) ||
	    record.tail.size < sizeof(notes.run_start) ||
	    !span_read(record.tail, 0, &notes, min_u64(record.tail.size, sizeof(notes))))
		notes.run_start = 1;
	return notes;
}

static bool outlives_ram(const struct record *record)
{
	struct record_image image;

	if (record->type != RECORD_IMAGE)
		return record->type == RECORD_BOOT || record->type == RECORD_SELF_TEST ||
		       record->type == RECORD_HISTORY;
	record_read_head(record, &image, sizeof(image));
	return image.role == IMAGE_SHIM || image.role == IMAGE_LOADER;
}

bool state_file_write(const struct volume *volume, struct boot_state state,
		      struct state_notes notes, struct span journal)
{
	static bool has_complained;
	struct capture_reader reader = capture_records(journal);
	struct record record;

	SetMem(state_file, sizeof(state_file), 0);
	struct capture_writer writer = capture_begin(state_file, sizeof(state_file));
	capture_add(&writer, (struct record){ RECORD_STATE, 0, HEAD_OF(state), HEAD_OF(notes) });
	while (capture_next(&reader, &record))
		if (outlives_ram(&record))
			capture_add(&writer, record);

	/* Always the same size, and in place: a hibernated system may have the ESP mounted. */
	EFI_STATUS status = volume_write(volume, STATE_FILE, HEAD_OF(state_file));
	if (EFI_ERROR(status) && volume->root && !has_complained)
		say_status(status, "a crash will be counted only if RAM survives; cannot write %s",
			   STATE_FILE);
	has_complained |= EFI_ERROR(status);
	if (!EFI_ERROR(status)) {
		on_esp = crc32_of(state_file, sizeof(state_file));
		note_outdated(0);
	} else if (on_esp) {
		note_outdated(on_esp);
	}
	return !EFI_ERROR(status);
}
