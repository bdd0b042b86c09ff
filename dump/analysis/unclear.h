/* What to say of a capture that the shim could not tell from a reboot. */
#pragma once

#include "dump/analysis/verdict.h"

/* Doubts a verdict that rests only on where the CPU stopped, as a reboot stops it anywhere. */
void weigh_unclear_reset(struct finding *chosen, const struct crash *crash);
