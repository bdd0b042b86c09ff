/*
 * Places a file where a board's record gives the CPUs' RIPs, and there is no branch or saved code.
 */
#pragma once

#include "dump/symbols/binary.h"
#include "dump/symbols/evidence.h"

bool evidence_is_rips_alone(const struct evidence *evidence);

/* Fails, and says what each would mean, if KASLR leaves several places open. */
MUST_CHECK bool place_by_rip(const struct evidence *evidence, const struct binary *binary,
			     uint64_t *bias, struct error *error);
