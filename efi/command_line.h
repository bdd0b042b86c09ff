/* Acts on the shim's load options, which come from a boot entry, a boot manager or a shell. */
#pragma once

#include "efi/shim.h"

/* Fills in `shim->arguments`. Call it after the configuration has been read. */
void command_line_read(struct shim *shim);

/* The loader that the arguments name, and the volume that it is on. False if they name none. */
bool command_line_loader(const struct shim *shim, struct boot_entry *entry, struct volume *volume);

/* Sets BootNext, if `then=` asks for that. */
void command_line_queue_next_boot(const struct shim *shim);

/* An entry that only harvests is outside BootOrder. If it traces after all, it must boot again. */
void command_line_harvest_again(const struct shim *shim);
