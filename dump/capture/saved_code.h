/* Gives virtual addresses to the code that was saved by physical address. */
#pragma once

#include "dump/capture/crash.h"

/*
 * Adds to `crash->code` what each CPU's page tables map at its RIP, branches and return addresses.
 */
void map_saved_code(struct crash *crash);
