/* Allocation that ends the program when memory runs out, and growable lists. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

/* Makes the heap cheaper to touch. Call it before the first thread starts. */
void heap_prepare(void);

/* Zeroed, and never NULL. */
__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xreallocarray(void *old, size_t count, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
__attribute__((returns_nonnull)) char *xstrndup(const char *text, size_t limit);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *xformat(const char *format, ...);
__attribute__((returns_nonnull, format(printf, 1, 0))) char *xvformat(const char *format,
								      va_list arguments);
__attribute__((returns_nonnull)) FILE *xopen_memstream(char **text, size_t *size);

/* A list is empty when zeroed, and is released with free(list.items). */
#define LIST(type)                                                                                 \
	struct {                                                                                   \
		__typeof__(type) *items;                                                           \
		size_t count;                                                                      \
	}

/* The slow half of list_grow(). */
__attribute__((returns_nonnull)) void *list_reserve(void *items, size_t count, size_t item_size);

/* Room for one more item. The capacity is implied: the next power of two above the count. */
__attribute__((returns_nonnull)) static inline void *list_grow(void *items, size_t count,
							       size_t item_size)
{
	if (items && (count & (count - 1)) != 0)
		return items;
	return list_reserve(items, count * 2, item_size);
}

/* Appends the value and yields its address, which is valid until the next append. */
#define LIST_ADD(list, ...)                                                                        \
	({                                                                                         \
		__auto_type list_ = &(list);                                                       \
		__typeof__(*list_->items) item_ = __VA_ARGS__;                                     \
		list_->items = list_grow(list_->items, list_->count, sizeof(__typeof__(item_)));   \
		list_->items[list_->count] = item_;                                                \
		&list_->items[list_->count++];                                                     \
	})

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name being declared */
#define FOR_EACH(item, list)                                                                       \
	for (__typeof__(&*(list).items) item = (list).items;                                       \
	     item && item < (list).items + (list).count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */
