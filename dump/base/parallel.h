/* Runs independent jobs on the host's cores. */
#pragma once

#include <stddef.h>

/* Calls `job` once with each index below `count`, in any order, and returns when all are done. */
void parallel_for(size_t count, void (*job)(void *context, size_t index), void *context);
