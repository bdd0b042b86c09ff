/* Checks that a handler's `iret` finds the frame that the CPU pushed. */
#pragma once

#include "dump/analysis/finding.h"
#include "dump/analysis/survived/assumed_machine.h"

/* Adds a cause if each gate that leads to the window's `iret` leaves the stack out of balance. */
void blame_unbalanced_handler(struct finding *finding, const struct x86_machine *machine,
			      const struct window_step *iret);
