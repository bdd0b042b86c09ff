/* What the option ROMs share. */
#pragma once

#include "tests/payloads/lib/payload.h"

/*
 * Calls InitializeLib. No disk is connected yet when a ROM runs, so `use` is called once the
 * firmware is ready to boot, for each volume that has the file. It must close or delete the file.
 */
EFI_STATUS open_when_ready_to_boot(EFI_HANDLE image, EFI_SYSTEM_TABLE *system_table, CHAR16 *name,
				   UINT64 mode, void (*use)(EFI_FILE *file));
