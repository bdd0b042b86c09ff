#include "dump/base/memory.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "boot/trace/basics.h"
#include "dump/base/status.h"

#define FIRST_HEAP_SIZE MIB(128)
#define LATER_HEAP_STEP MIB(1)
#define LARGEST_IN_HEAP MIB(16)

/*
 * Page faults were a fifth of a short run. So all threads share one heap, which keeps what is
 * freed, and whose first part is reserved at once so that it can have huge pages.
 */
void heap_prepare(void)
{
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, LARGEST_IN_HEAP);
	mallopt(M_TRIM_THRESHOLD, 2 * FIRST_HEAP_SIZE);
	mallopt(M_TOP_PAD, FIRST_HEAP_SIZE);
	char *start = sbrk(0);
	void *volatile growth = malloc(LATER_HEAP_STEP);

	(void)madvise(start, (size_t)((char *)sbrk(0) - start), MADV_HUGEPAGE);
	free(growth);
	mallopt(M_TOP_PAD, LATER_HEAP_STEP);
}

static void *or_exit(void *allocation)
{
	if (allocation)
		return allocation;
	fputs("lbrdump: out of memory\n", stderr);
	exit(STATUS_UNREADABLE);
}

void *xcalloc(size_t count, size_t size)
{
	return or_exit(calloc(count ? count : 1, size));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
	return or_exit(reallocarray(old, count ? count : 1, size));
}

/* A list that was longer before keeps its room, or a stack would move at nearly every push. */
void *list_reserve(void *items, size_t count, size_t item_size)
{
	if (items && malloc_usable_size(items) / item_size >= max_u64(count, 1))
		return items;
	return xreallocarray(items, count, item_size);
}

char *xstrdup(const char *text)
{
	return or_exit(strdup(text));
}

char *xstrndup(const char *text, size_t limit)
{
	return or_exit(strndup(text, limit));
}

char *xvformat(const char *format, va_list arguments)
{
	char *text = NULL;

	return or_exit(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *xformat(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	char *text = xvformat(format, arguments);
	va_end(arguments);
	return text;
}

FILE *xopen_memstream(char **text, size_t *size)
{
	return or_exit(open_memstream(text, size));
}
