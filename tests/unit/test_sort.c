#include "boot/trace/basics.h"
#include "dump/base/sort.h"
#include "tests/unit/check.h"

struct item {
	uint64_t address, number;
};

static int by_address_and_number(const void *left, const void *right)
{
	const struct item *a = left, *b = right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return (a->number > b->number) - (a->number < b->number);
}

TEST(it_agrees_with_qsort_and_keeps_equals_in_order)
{
	static const uint64_t masks[] = { 0, 3, 0xff00, 0x8000000000010001, UINT64_MAX };
	static struct item ours[1000], theirs[COUNT_OF(ours)];

	for (size_t mask = 0; mask < COUNT_OF(masks); mask++)
		for (size_t count = 0; count <= COUNT_OF(ours); count += count / 2 + 1) {
			for (size_t i = 0; i < count; i++)
				ours[i] = theirs[i] =
					(struct item){ ~i * 0x9e3779b97f4a7c15 & masks[mask], i };
			sort_by_first_word(ours, count, sizeof(*ours));
			qsort(theirs, count, sizeof(*theirs), by_address_and_number);
			assert_memory_equal(ours, theirs, sizeof(ours));
		}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_agrees_with_qsort_and_keeps_equals_in_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
