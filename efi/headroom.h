/*
 * Keeps the loader out of the free memory that the next boot will use before the shim can read it.
 * Firmware allocates from the top down, and much the same in every boot: it reads the shim's file
 * into a buffer above the shim and frees that again, and a small kernel would be loaded there.
 */
#pragma once

#include "boot/hook/memory_map.h"

/*
 * Takes a few MiB at most, which the OS gets back with the firmware's own. A failure is harmless.
 */
void headroom_reserve(struct memory_map *map);
void headroom_release(void);
