#include "efi/store.h"

#include "boot/config/format.h"
#include "efi/console.h"
#include "efi/harvest/cut.h"
#include "efi/harvest/quota.h"
#include "efi/harvest/screen_text.h"

#define CAPTURE_FOLDER SHIM_FOLDER "\\captures"
/* A capture gets its own name only when it is whole, as the power may fail meanwhile. */
#define PARTIAL_PATH CAPTURE_FOLDER "\\partial.tmp"
#define MOST_UNCLEAR_CAPTURES 8U
/* Of those that follow a mark. On some boards, every ordinary reboot leaves one. */
#define MOST_SHUTDOWN_CAPTURES 3

struct saved {
	uint32_t number; /* 0 for none */
	uint64_t size;
};

/* Crashes, or unclear captures. Every field but `newest` counts only files that may be deleted. */
struct class_survey {
	uint32_t newest, count;
	struct saved oldest;
	uint64_t total;
};

/* What one pass over the folder finds. */
struct survey {
	uint32_t from; /* the oldest crash is the oldest from this number up */
	struct class_survey crashes, unclear;
};

struct rotation {
	const struct volume *volume;
	bool is_for_unclear, is_for_shutdown, has_failed;
	uint32_t first; /* the crash that stays */
	uint64_t total, cluster;
	uint32_t next, unclear_count, deleted;
};

void store_path(struct capture_name name, char path[CAPTURE_PATH_SIZE])
{
	format(path, CAPTURE_PATH_SIZE, CAPTURE_FOLDER "\\%06u%s", name.number,
	       name.is_unclear ? UNCLEAR_CAPTURE_SUFFIX : CAPTURE_SUFFIX);
}

static void text_path(uint32_t number, char path[CAPTURE_PATH_SIZE])
{
	format(path, CAPTURE_PATH_SIZE, CAPTURE_FOLDER "\\%06u.txt", number);
}

static bool is_suffix(const CHAR16 *text, const char *suffix)
{
	for (; *suffix; text++, suffix++)
		if ((*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text) != *suffix)
			return false;
	return !*text;
}

/* Its number is 0 for any name that store_path() would not give. */
static struct capture_name name_of(const CHAR16 *text)
{
	uint32_t number = 0;
	unsigned digits = 0;

	for (; digits < 9 && text[digits] >= '0' && text[digits] <= '9'; digits++)
		number = number * 10 + (text[digits] - (unsigned)'0');
	bool is_unclear = is_suffix(text + digits, UNCLEAR_CAPTURE_SUFFIX);
	bool is_ours = (digits == 6 || (digits > 6 && text[0] != '0')) &&
		       (is_unclear || is_suffix(text + digits, CAPTURE_SUFFIX));

	return (struct capture_name){ is_ours ? number : 0, is_unclear };
}

static bool may_be_deleted(const EFI_FILE_INFO *file)
{
	return name_of(file->FileName).number &&
	       !(file->Attribute & (EFI_FILE_READ_ONLY | EFI_FILE_DIRECTORY));
}

static void note_file(const EFI_FILE_INFO *file, void *context)
{
	struct survey *survey = context;
	struct capture_name name = name_of(file->FileName);
	struct class_survey *class = name.is_unclear ? &survey->unclear : &survey->crashes;
	struct saved saved = { name.number, max_u64(file->FileSize, file->PhysicalSize) };

	class->newest = (uint32_t)max_u64(class->newest, saved.number);
	if (!may_be_deleted(file))
		return;
	class->total += saved.size;
	class->count++;
	if ((name.is_unclear || saved.number >= survey->from) &&
	    (!class->oldest.number || saved.number < class->oldest.number))
		class->oldest = saved;
}

static EFI_STATUS survey_from(const struct volume *volume, uint32_t from, struct survey *survey)
{
	*survey = (struct survey){ .from = from };
	return volume_list(volume, CAPTURE_FOLDER, note_file, survey);
}

struct newest_captures store_newest(const struct volume *volume)
{
	struct survey survey;

	survey_from(volume, 0, &survey);
	return (struct newest_captures){ survey.crashes.newest, survey.unclear.newest };
}

static uint64_t in_clusters(const struct rotation *rotation, uint64_t size)
{
	return (size + rotation->cluster - 1) / rotation->cluster * rotation->cluster;
}

/* What the text beside that crash takes on the disk. */
static uint64_t text_size(const struct rotation *rotation, uint32_t number)
{
	char path[CAPTURE_PATH_SIZE];
	uint64_t size;

	text_path(number, path);
	if (!number || EFI_ERROR(volume_file_size(rotation->volume, path, &size)))
		return 0;
	return in_clusters(rotation, size);
}

/* False if no capture is left that may be deleted. */
static bool delete_oldest(struct rotation *rotation)
{
	char path[CAPTURE_PATH_SIZE];
	struct survey survey;

	if (rotation->has_failed ||
	    EFI_ERROR(survey_from(rotation->volume, rotation->next, &survey)))
		return false;
	/* The unclear capture that has just been written is not among these. */
	bool is_unclear = rotation->unclear_count > 0;
	struct saved oldest = is_unclear ? survey.unclear.oldest : survey.crashes.oldest;

	if (!oldest.number || (rotation->is_for_unclear && !is_unclear))
		return false;
	if (!is_unclear)
		rotation->next = oldest.number + 1;
	if (!is_unclear && oldest.number == rotation->first)
		return true;
	store_path((struct capture_name){ oldest.number, is_unclear }, path);
	EFI_STATUS status = volume_delete(rotation->volume, path);
	/* Stop at a failure, so that a newer capture is not deleted instead. */
	rotation->has_failed = EFI_ERROR(status);
	if (rotation->has_failed) {
		say_status(status, "cannot delete %s", path);
		return false;
	}
	if (!is_unclear) {
		oldest.size += text_size(rotation, oldest.number);
		text_path(oldest.number, path);
		volume_delete(rotation->volume, path);
	}
	rotation->total -= min_u64(rotation->total, oldest.size);
	rotation->unclear_count -= is_unclear;
	rotation->deleted++;
	return true;
}

static void delete_down_to(struct rotation *rotation, uint64_t target, uint32_t most_unclear)
{
	while ((rotation->total > target || rotation->unclear_count > most_unclear) &&
	       delete_oldest(rotation))
		;
}

static bool is_of_shutdown(struct span capture)
{
	struct record_harvest harvest;

	return capture_find_head(capture, RECORD_HARVEST, &harvest, sizeof(harvest)) &&
	       harvest.reason == REASON_SHUTDOWN_UNFINISHED;
}

struct shutdown_survey {
	const struct volume *volume;
	uint32_t count, oldest;
};

static void note_shutdown(const EFI_FILE_INFO *file, void *context)
{
	struct shutdown_survey *survey = context;
	struct capture_name name = name_of(file->FileName);
	char path[CAPTURE_PATH_SIZE];
	uint8_t start[256]; /* the harvest record comes first */
	size_t size = sizeof(start);

	if (!name.number || !name.is_unclear || (file->Attribute & EFI_FILE_READ_ONLY))
		return;
	store_path(name, path);
	volume_read(survey->volume, path, start, &size);
	if (is_of_shutdown(span_of(start, size)) &&
	    (!survey->count++ || name.number < survey->oldest))
		survey->oldest = name.number;
}

/* Ordinary reboots replace each other's captures, and not those that are likelier to be crashes. */
static void delete_oldest_shutdown(const struct volume *volume)
{
	struct shutdown_survey survey = { .volume = volume };
	char path[CAPTURE_PATH_SIZE];

	volume_list(volume, CAPTURE_FOLDER, note_shutdown, &survey);
	store_path((struct capture_name){ survey.oldest, true }, path);
	if (survey.count >= MOST_SHUTDOWN_CAPTURES)
		volume_delete(volume, path);
}

static struct span next_piece(void *cut)
{
	return cut_next(cut);
}

static EFI_STATUS write_whole(const struct volume *volume, const char *path, struct cut cut)
{
	struct cut first_try = cut;
	uint64_t size;
	EFI_STATUS status = volume_write_pieces(volume, PARTIAL_PATH, next_piece, &first_try);

	if (EFI_ERROR(status) ||
	    !EFI_ERROR(volume_rename(volume, PARTIAL_PATH, path + sizeof(CAPTURE_FOLDER))))
		return status;
	/* Some firmware cannot rename, so write the file directly, unless its name is taken. */
	volume_delete(volume, PARTIAL_PATH);
	if (volume_file_size(volume, path, &size) != EFI_NOT_FOUND)
		return EFI_ACCESS_DENIED;
	return volume_write_pieces(volume, path, next_piece, &cut);
}

/* Only deleting its capture deletes a text, so no other text counts. */
static void count_text(const EFI_FILE_INFO *file, void *context)
{
	struct capture_name name = name_of(file->FileName);
	struct rotation *rotation = context;

	if (may_be_deleted(file) && !name.is_unclear)
		rotation->total += text_size(rotation, name.number);
}

static EFI_STATUS measure_esp(struct rotation *rotation, uint32_t run_start, struct esp_use *use)
{
	struct volume_room room;
	struct survey survey;

	volume_delete(rotation->volume, PARTIAL_PATH);
	EFI_STATUS status = survey_from(rotation->volume, run_start, &survey);
	if (EFI_ERROR(status))
		return status;
	status = volume_measure(rotation->volume, &room);
	if (status == EFI_WRITE_PROTECTED)
		return status;
	/* If the volume's size is unknown, only capture-limit applies. */
	if (EFI_ERROR(status) || !room.cluster)
		room = (struct volume_room){ BIT64(62), BIT64(62), KIB(4) };
	rotation->first = survey.crashes.oldest.number;
	rotation->total = survey.crashes.total + survey.unclear.total;
	rotation->unclear_count = survey.unclear.count;
	rotation->cluster = room.cluster;
	volume_list(rotation->volume, CAPTURE_FOLDER, count_text, rotation);
	*use = (struct esp_use){ room.size, room.free, room.cluster, .captures = rotation->total };
	if (rotation->is_for_unclear) {
		use->kept = rotation->total - survey.unclear.total;
	} else {
		use->kept = survey.crashes.oldest.size + text_size(rotation, rotation->first);
		use->text = in_clusters(rotation, SCREEN_FILE_SIZE);
	}
	return EFI_SUCCESS;
}

/* Deletes only what it must before writing, so that a failed write loses as little as possible. */
static EFI_STATUS save_within(struct rotation *rotation, const char *path, struct cut cut,
			      struct quota quota, uint64_t text)
{
	uint64_t size = in_clusters(rotation, cut.header.size) + text;

	delete_down_to(rotation, quota.physical - size, UINT32_MAX);
	EFI_STATUS status = write_whole(rotation->volume, path, cut);
	if (!EFI_ERROR(status))
		delete_down_to(rotation, quota.total - size,
			       rotation->is_for_shutdown
				       ? UINT32_MAX
				       : MOST_UNCLEAR_CAPTURES - rotation->is_for_unclear);
	if (rotation->deleted)
		say("deleted %u old capture%s to make room", rotation->deleted,
		    rotation->deleted == 1 ? "" : "s");
	return status;
}

bool store_save_capture(const struct volume *volume, struct span capture,
			struct store_request request)
{
	struct rotation rotation = { .volume = volume,
				     .is_for_unclear = request.name.is_unclear,
				     .is_for_shutdown = is_of_shutdown(capture) };
	char path[CAPTURE_PATH_SIZE];
	struct esp_use use;

	if (rotation.is_for_shutdown)
		delete_oldest_shutdown(volume);
	store_path(request.name, path);
	const char *fate = request.is_in_nvram    ? "of an earlier catch stays in NVRAM"
			   : request.is_published ? "is in memory only"
						  : "is not kept";
	EFI_STATUS status = measure_esp(&rotation, request.run_start, &use);
	if (EFI_ERROR(status)) {
		say_status(status, "the capture %s; cannot write %s", fate, path);
		return false;
	}
	struct quota quota = quota_for(use, request.limit);
	if (!quota.newest && quota.is_by_limit) {
		say("the capture %s: %s capture-limit", fate,
		    request.name.is_unclear ? "the saved crashes fill"
					    : "the first crash of this run fills");
		return false;
	}
	struct cut cut = cut_to_fit(capture, max_u64(quota.newest, sizeof(cut.header)),
				    request.saves_memory);
	status =
		quota.newest ? save_within(&rotation, path, cut, quota, use.text) : EFI_VOLUME_FULL;
	if (EFI_ERROR(status))
		say_status(status, "the capture %s; cannot write %s", fate, path);
	else if (cut.header.size < cut.whole_size)
		say("saved as %s, cut to the newest %u of %lu KiB %s", path, cut.header.size >> 10,
		    cut.whole_size >> 10,
		    quota.is_by_limit ? "by capture-limit" : "to leave room on the ESP");
	else
		say("saved as %s", path);
	return !EFI_ERROR(status);
}

/* A file of that name is an older text, whose capture someone has deleted. */
void store_save_text(const struct volume *volume, struct capture_name name, struct span text)
{
	char path[CAPTURE_PATH_SIZE];

	text_path(name.number, path);
	volume_delete(volume, path);
	EFI_STATUS status = volume_write(volume, path, text);

	if (EFI_ERROR(status))
		say_status(status, "cannot write %s", path);
}

bool store_load_capture(const struct volume *volume, struct capture_name name, void *buffer,
			size_t *size)
{
	char path[CAPTURE_PATH_SIZE];

	store_path(name, path);
	EFI_STATUS status = volume_read(volume, path, buffer, size);
	if (EFI_ERROR(status))
		say_status(status, "cannot read %s", path);
	return !EFI_ERROR(status);
}
