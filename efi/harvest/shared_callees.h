/* Tells a page of a kernel's code from other bytes, by the functions that it calls. */
#pragma once

#include "efi/harvest/virtual_memory.h"

/*
 * Whether the page at `address` calls a function outside itself that the page at `known` calls too.
 * Calls are relative, so code that was linked apart seldom does.
 */
bool pages_share_callee(const struct virtual_memory *space, uint64_t address, uint64_t known);
