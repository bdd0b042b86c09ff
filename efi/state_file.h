/* The ESP's copy of what the next boot must know, for when RAM does not survive. */
#pragma once

#include "boot/trace/capture.h"
#include "efi/volume.h"

/* Empty if there is none. The bytes hold until the file is next read or written. */
struct span state_file_read(const struct volume *volume);

/* The tail of the state's record. */
struct state_notes {
	uint32_t run_start; /* the first capture since the last clean boot, or 0 */
	uint32_t reserved;
	uint64_t region_address;
};

/* Where they are missing, no clean boot and no region are known of: run_start is 1. */
struct state_notes state_file_notes(struct span file);

/* Adds what the journal says of the boot and its loader. Says so if it fails, once. */
bool state_file_write(const struct volume *volume, struct boot_state state,
		      struct state_notes notes, struct span journal);
