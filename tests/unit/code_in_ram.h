/* Two pages of RAM, with a few bytes of code at CODE, a call before them, and `ret` elsewhere. */
#pragma once

#include "boot/trace/span.h"

#define CODE 0x100000
#define BYTES(text)                                                                                \
	{                                                                                          \
		(const uint8_t *)(text), sizeof(text) - 1                                          \
	}

/* The context is a struct span with that code. */
static inline bool read_code(void *context, uint64_t physical, void *bytes, size_t size)
{
	const struct span *code = context;

	for (size_t i = 0; i < size; i++)
		((uint8_t *)bytes)[i] = in_range(physical + i, CODE, code->size)
						? code->data[physical + i - CODE]
					: physical + i == CODE - 5 ? 0xe8
								   : 0xc3;
	return in_range(physical, CODE - KIB(4), KIB(8));
}
