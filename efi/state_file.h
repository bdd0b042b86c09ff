/* The ESP's copy of what the next boot must know, for when RAM does not survive. */
#pragma once

#include "boot/trace/capture.h"
#include "efi/volume.h"

/* Empty if there is no file. The bytes are valid until the next read or write. */
struct span state_file_read(const struct volume *volume);

/* Whether the last boot may have failed to write the file, which is then old or missing. */
bool state_file_is_outdated(const struct volume *volume);

/* The tail of the state's record. */
struct state_notes {
	uint32_t run_start; /* the first capture since the last clean boot, or 0 */
	uint32_t reserved;
	uint64_t region_address;
};

/* If the file has no notes, run_start is 1 and region_address is 0. */
struct state_notes state_file_notes(struct span file);

/*
 * Also stores the journal's records of the boot and its loader. Only the first failure is printed.
 */
bool state_file_write(const struct volume *volume, struct boot_state state,
		      struct state_notes notes, struct span journal);
