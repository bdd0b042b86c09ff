/* What to say of a capture that the shim could not tell from a reboot. */
#pragma once

#include "dump/analysis/verdict.h"

/* Withdraws a verdict that rests only on where the CPU stopped, since a reboot stops it anywhere.
 */
void weigh_unclear_reset(struct finding *chosen, const struct crash *crash);
