/* Reads and writes the RAM that the last boot left, by physical address. */
#pragma once

#include "boot/x86/ram_reader.h"
#include "efi/harvest/last_boot.h"
#include "efi/shim.h"

/*
 * The shim is often loaded over the last boot's copy of itself, at a slightly different address.
 * Reads of the old copy are therefore redirected to the new one.
 */
struct old_ram {
	const struct memory_map *map;
	struct record_image shim; /* last boot's shim image; zero if its size differs */
	uint64_t shim_shift;
};

struct old_ram old_ram_of(const struct shim *shim, const struct last_boot *last);

/* `ram` must outlive the reader. */
struct ram_reader old_ram_reader(struct old_ram *ram);

/* Reads only the pages that this boot has not allocated. */
struct ram_reader free_ram_reader(const struct memory_map *map);

/* Flushes the bytes too, so that they outlive the next reset. */
void old_ram_write(uint64_t physical, struct span bytes);
