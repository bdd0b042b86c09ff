/* The captures on the ESP, and their rotation. These functions print their own errors. */
#pragma once

#include "boot/trace/capture.h"
#include "efi/volume.h"

#define CAPTURE_PATH_SIZE 56

/* Crashes and unclear captures share one series of numbers. The file's name tells them apart. */
struct capture_name {
	uint32_t number; /* 0 for none */
	bool is_unclear; /* and not a known crash */
};

struct store_request {
	struct capture_name name;
	uint32_t run_start; /* the oldest crash from this number up is never deleted */
	uint64_t limit;     /* for all captures together */
	bool is_published;  /* so that it is still in memory if it cannot be saved */
	bool saves_memory;  /* the private records too */
	/* An earlier boot left it in NVRAM, where it stays if it cannot be saved. */
	bool is_in_nvram;
};

/* The highest numbers among the saved captures, or 0. */
struct newest_captures {
	uint32_t crash, unclear;
};

struct newest_captures store_newest(const struct volume *volume);

/*
 * Deletes the oldest to make room, the unclear ones first, and cuts a capture that would not fit
 * even so. No crash is deleted for an unclear one. False if it is not saved.
 */
bool store_save_capture(const struct volume *volume, struct span capture,
			struct store_request request);

/* Writes the crash screen's text beside a saved crash. It is deleted together with the capture. */
void store_save_text(const struct volume *volume, struct capture_name name, struct span text);

void store_path(struct capture_name name, char path[CAPTURE_PATH_SIZE]);

/* As volume_read(). A capture too large for the buffer loses its oldest branches. */
MUST_CHECK bool store_load_capture(const struct volume *volume, struct capture_name name,
				   void *buffer, size_t *size);
