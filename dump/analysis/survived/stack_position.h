/* Finds the real stack pointer from where RAM holds the return addresses of the last calls. */
#pragma once

#include "dump/analysis/survived/window_states.h"

/*
 * The real stack pointer less the emulator's, as far as it is known. `machine` has the page tables.
 */
struct known_bits stack_base_in_ram(const struct window_states *states,
				    const struct tracked_state *state,
				    const struct x86_machine *machine);
