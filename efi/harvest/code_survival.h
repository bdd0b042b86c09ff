/*
 * Whether RAM still holds the code that took the last branches. The firmware may have put anything
 * there since, and nearly any bytes decode as instructions.
 */
#pragma once

#include "boot/trace/decode.h"
#include "efi/harvest/virtual_memory.h"

struct code_survival {
	bool has_final_code; /* which follows the last branch */
	/* The age of the newest branch from a lost page, counted from 1, or else 0. */
	uint32_t newest_lost;
};

/* With `wants_proof`, a page that nothing speaks for or against counts as lost. */
struct code_survival code_survival_of(const struct branch_list *list,
				      const struct virtual_memory *space, bool wants_proof);

/* Whether the newest record is known to be an exception's or an interrupt's. There must be one. */
bool ends_in_exception(const struct branch_list *list, const struct virtual_memory *space);
