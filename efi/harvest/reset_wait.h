/*
 * A reset takes a moment, in which the loop that waits for it can fill the trace. Only the code
 * that leads to the loop then tells that wait from a hang.
 */
#pragma once

#include "efi/harvest/virtual_memory.h"

/* Whether the code just before the loop writes to a reset port. */
bool wait_follows_request(const struct virtual_memory *space, uint64_t loop);

/*
 * Whether a request may come before the loop, or before any call of the function that it starts.
 * A write to an unknown port is a single byte, which other instructions often end in. So it counts
 * only before a loop that `is_idle`, and not before a recursion or a walk through memory.
 */
bool wait_may_follow_request(const struct virtual_memory *space, uint64_t loop, bool is_idle);
