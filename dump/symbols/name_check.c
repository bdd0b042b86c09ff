#include "dump/symbols/name_check.h"

#include <stdlib.h>
#include <string.h>

#include "dump/base/sort.h"

/* A call this short fetches the instruction pointer, or belongs to a retpoline. */
#define LOCAL_CALL_REACH 32
/* Linux and Xen patch direct calls to skip an ENDBR. */
#define ENDBR_SIZE 4
/* Linux's call depth tracking enters a function through this much of the padding before it. */
#define SHORTEST_DEPTH_THUNK 9
#define LONGEST_DEPTH_THUNK 10
/* Two confirmed function starts that are farther apart do not confirm the names between them. */
#define WIDEST_BRACKET KIB(32)

static bool is_padding(const struct symbol *symbol)
{
	return strncmp(symbol->name, "__pfx_", strlen("__pfx_")) == 0;
}

uint64_t function_called(const struct symbol_table *symbols, uint64_t target)
{
	const struct symbol *symbol = symbol_table_at(symbols, target);
	uint64_t rest = symbol ? symbol->address + symbol->size - target : 0;
	bool is_thunk = rest >= SHORTEST_DEPTH_THUNK && rest <= LONGEST_DEPTH_THUNK &&
			(target + rest) % FUNCTION_ALIGNMENT == 0 && target != symbol->address;

	return is_thunk ? target + rest : target;
}

enum call_landing call_landing(const struct symbol_table *symbols, uint64_t from, uint64_t to,
			       bool is_direct)
{
	uint64_t entry = function_called(symbols, to);
	const struct symbol *target = symbol_table_at(symbols, entry);

	if (!target || target->is_in_module || to - from < LOCAL_CALL_REACH)
		return LANDS_INCONCLUSIVELY;
	uint64_t offset = entry - target->address;

	if (!offset && !is_padding(target))
		return LANDS_ON_START;
	if (offset == ENDBR_SIZE)
		return LANDS_INCONCLUSIVELY;
	/* nm has no names for the stubs of a PLT, which follow _init. */
	if (target->may_cover_statics || strcmp(target->name, "_init") == 0)
		return LANDS_ON_STATIC;
	/* Assembly code calls labels of its own. */
	if (target->is_code && in_range(from, target->address, target->size))
		return LANDS_INCONCLUSIVELY;
	return is_direct ? LANDS_IN_FUNCTION : LANDS_DOUBTFULLY;
}

void name_check_add(struct name_check *check, uint64_t address, enum call_landing landing)
{
	struct checkpoint point = { .address = address, .landing = landing, .reach = address };

	if (landing == LANDS_ON_STATIC)
		LIST_ADD(check->statics, point);
	else if (landing != LANDS_INCONCLUSIVELY)
		LIST_ADD(check->points, point);
}

void name_check_add_stretch(struct name_check *check, uint64_t first, uint64_t last)
{
	if (first < last)
		LIST_ADD(check->stretches, { first, last });
}

/* Of several points at one address, keeps the one that is least favourable to the file. */
static void merge_points(struct name_check *check)
{
	struct checkpoint *points = check->points.items;
	size_t kept = 0;

	FOR_EACH(point, check->points)
		if (!kept || points[kept - 1].address != point->address)
			points[kept++] = *point;
		else if (point->landing > points[kept - 1].landing)
			points[kept - 1] = *point;
	check->points.count = kept;
}

void name_check_free(struct name_check *check)
{
	free(check->points.items);
	free(check->statics.items);
	free(check->stretches.items);
	*check = (struct name_check){ 0 };
}

static size_t count_up_to(const struct checkpoint *points, size_t count, uint64_t address)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (points[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* An index out of range gives an empty point, so callers need not check for neighbours. */
static struct checkpoint point_at(const struct name_check *check, size_t index)
{
	return index < check->points.count ? check->points.items[index] : (struct checkpoint){ 0 };
}

static bool confirms(const struct name_check *check, size_t index)
{
	return point_at(check, index).landing == LANDS_ON_START;
}

static bool contradicts(const struct name_check *check, size_t index)
{
	return point_at(check, index).landing == LANDS_IN_FUNCTION;
}

static bool are_close(const struct name_check *check, size_t lower, size_t upper)
{
	return point_at(check, upper).address - point_at(check, lower).address <= WIDEST_BRACKET;
}

/* In a stretch that has moved, about one call in twenty hits some other function's start. */
static bool confirms_firmly(const struct name_check *check, size_t index)
{
	return confirms(check, index) && point_at(check, index - 1).landing <= LANDS_ON_START &&
	       point_at(check, index + 1).landing <= LANDS_ON_START &&
	       ((confirms(check, index - 1) && are_close(check, index - 1, index)) ||
		(confirms(check, index + 1) && are_close(check, index, index + 1)));
}

/* One call between nearby confirmed starts goes to a function that has no symbol. */
static bool is_stray_call(const struct name_check *check, size_t index)
{
	return confirms(check, index - 1) && confirms(check, index + 1) &&
	       are_close(check, index - 1, index + 1);
}

static bool starts_function(const struct symbol_table *symbols, uint64_t address)
{
	const struct symbol *symbol = symbol_table_at(symbols, address);

	return symbol && symbol->address == address && !is_padding(symbol);
}

/* Functions of one size can move by one place, and a lone call among them still hits a start. */
static bool is_alone_among_equals(const struct name_check *check, size_t index,
				  const struct symbol_table *symbols)
{
	uint64_t start = point_at(check, index).address,
		 stride = symbol_table_at(symbols, start)->size;
	const struct symbol *next = symbol_table_at(symbols, start + stride);

	if (next && is_padding(next))
		stride += next->size;
	if (point_at(check, index - 1).address == start - stride ||
	    point_at(check, index + 1).address == start + stride)
		return false;
	return starts_function(symbols, start - stride) ||
	       starts_function(symbols, start + 2 * stride);
}

void name_check_finish(struct name_check *check, const struct symbol_table *symbols)
{
	size_t next = 0;

	LIST_SORT(check->points);
	LIST_SORT(check->statics);
	LIST_SORT(check->stretches);
	merge_points(check);
	FOR_EACH(point, check->points) {
		if (point->landing != LANDS_ON_START)
			continue;
		uint64_t end = point->address + symbol_table_at(symbols, point->address)->size;

		point->is_ambiguous = is_alone_among_equals(
			check, (size_t)(point - check->points.items), symbols);
		for (; next < check->stretches.count; next++) {
			struct stretch stretch = check->stretches.items[next];

			if (stretch.first > point->reach || stretch.first >= end)
				break;
			if (stretch.first >= point->address)
				point->reach = max_u64(point->reach, stretch.last);
		}
	}
	for (size_t i = 0; i < check->points.count; i++)
		check->is_of_another_build |= contradicts(check, i) && !is_stray_call(check, i);
}

static bool discredits(const struct name_check *check, size_t index, const struct symbol *symbol)
{
	return contradicts(check, index) &&
	       (in_range(point_at(check, index).address, symbol->address, symbol->size) ||
		!is_stray_call(check, index));
}

static bool is_in_static(const struct name_check *check, const struct symbol *symbol,
			 uint64_t address)
{
	size_t count = count_up_to(check->statics.items, check->statics.count, address);

	return count && check->statics.items[count - 1].address > symbol->address;
}

static enum name_trust judge_by_neighbours(const struct name_check *check,
					   const struct symbol *symbol, uint64_t address)
{
	size_t upper = count_up_to(check->points.items, check->points.count, address);
	size_t lower = upper - 1;
	struct checkpoint start = point_at(check, lower);

	if (is_in_static(check, symbol, address))
		return NAME_CONTRADICTED;
	if (confirms(check, lower) && start.address == symbol->address && address <= start.reach) {
		/* Next to a stretch that has moved, the start may be that of another function. */
		if ((contradicts(check, lower - 1) && contradicts(check, upper)) ||
		    (discredits(check, lower - 1, symbol) && are_close(check, lower - 1, lower)) ||
		    (discredits(check, upper, symbol) && are_close(check, lower, upper)))
			return NAME_CONTRADICTED;
		return confirms_firmly(check, lower) && !start.is_ambiguous ? NAME_CONFIRMED
									    : NAME_UNCHECKED;
	}
	if (discredits(check, lower, symbol) || discredits(check, upper, symbol))
		return NAME_CONTRADICTED;
	return confirms_firmly(check, lower) && confirms_firmly(check, upper) &&
			       are_close(check, lower, upper) &&
			       (!symbol->may_cover_statics || address == symbol->address)
		       ? NAME_CONFIRMED
		       : NAME_UNCHECKED;
}

/*
 * Once code is known to have moved, any number of calls may hit other functions' starts by chance.
 */
enum name_trust name_check_at(const struct name_check *check, const struct symbol *symbol,
			      uint64_t address)
{
	enum name_trust trust = judge_by_neighbours(check, symbol, address);

	return trust == NAME_CONFIRMED && check->is_of_another_build ? NAME_UNCHECKED : trust;
}
