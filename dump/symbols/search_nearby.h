/* Tries the files near a capture on the newest branches that still have no name. */
#pragma once

#include "dump/symbols/library.h"
#include "dump/symbols/placement.h"

/* Anything but Linux: ELF and PE files, compressed or not, and maps. */
void search_nearby_programs(struct library *library, const struct evidence *evidence,
			    struct placements *found, struct strings *warnings);

/*
 * For when no vmlinuz is to be had: a System.map, or a vmlinux of another name. False if none fits.
 */
bool search_nearby_linux(struct library *library, const struct evidence *evidence,
			 struct placements *found, struct strings *warnings);
