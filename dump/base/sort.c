/* A radix sort of the items' numbers, from the lowest digit up. */
#include "dump/base/sort.h"

#include <stdlib.h>
#include <string.h>

#include "boot/trace/basics.h"
#include "dump/base/memory.h"

#define DIGIT_BITS 11
#define DIGIT_VALUES (1U << DIGIT_BITS)

struct sort_key {
	uint64_t word;
	size_t number;
};

static uint64_t word_of(const void *items, size_t number, size_t item_size)
{
	return *(const uint64_t *)((const char *)items + number * item_size);
}

static bool is_sorted(const void *items, size_t count, size_t item_size)
{
	for (size_t i = 1; i < count; i++)
		if (word_of(items, i - 1, item_size) > word_of(items, i, item_size))
			return false;
	return true;
}

static size_t digit_of(struct sort_key key, unsigned shift)
{
	return key.word >> shift & (DIGIT_VALUES - 1);
}

static bool is_sorted_by_digit(const struct sort_key *keys, size_t count, unsigned shift)
{
	for (size_t i = 1; i < count; i++)
		if (digit_of(keys[i - 1], shift) > digit_of(keys[i], shift))
			return false;
	return true;
}

static void sort_by_digit(const struct sort_key *from, struct sort_key *to, size_t count,
			  unsigned shift)
{
	size_t starts[DIGIT_VALUES + 1] = { 0 };

	for (size_t i = 0; i < count; i++)
		starts[digit_of(from[i], shift) + 1]++;
	for (size_t digit = 1; digit < DIGIT_VALUES; digit++)
		starts[digit] += starts[digit - 1];
	for (size_t i = 0; i < count; i++)
		to[starts[digit_of(from[i], shift)]++] = from[i];
}

static void arrange(void *items, size_t count, size_t item_size, const struct sort_key *keys)
{
	char *sorted = xreallocarray(NULL, count, item_size);

	for (size_t i = 0; i < count; i++)
		memcpy(sorted + i * item_size, (char *)items + keys[i].number * item_size,
		       item_size);
	memcpy(items, sorted, count * item_size);
	free(sorted);
}

void sort_by_first_word(void *items, size_t count, size_t item_size)
{
	if (is_sorted(items, count, item_size))
		return;
	struct sort_key *both = xreallocarray(NULL, count, 2 * sizeof(*both));
	struct sort_key *keys = both, *spare = both + count;

	for (size_t i = 0; i < count; i++)
		keys[i] = (struct sort_key){ word_of(items, i, item_size), i };
	for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
		struct sort_key *unsorted = keys;

		if (is_sorted_by_digit(keys, count, shift))
			continue;
		sort_by_digit(unsorted, spare, count, shift);
		keys = spare;
		spare = unsorted;
	}
	arrange(items, count, item_size, keys);
	free(both);
}
