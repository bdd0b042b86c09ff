/* Reads the physical memory that a capture holds, for the crash screen's replay of the CPU. */
#pragma once

#include "boot/trace/capture.h"

/* Only blocks that have all the `required` flags count. The range lies within one block. */
MUST_CHECK bool screen_read_memory(struct span capture, uint32_t required, uint64_t physical,
				   void *bytes, size_t size);
