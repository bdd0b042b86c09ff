#include "dump/objfile/symbol_table.h"

#include <stdlib.h>
#include <string.h>

#include "dump/base/bytes.h"
#include "dump/base/sort.h"

#define NAME_BLOCK_SIZE KIB(64)
/* How far back a lookup goes for a function that encloses the symbols just before an address. */
#define ENCLOSING_SEARCH_LIMIT 64

/* Symbols that linker scripts define. A real function can match too, so these only rank aliases. */
static const struct {
	const char *start, *end; /* with no end, the start is the whole name */
} markers[] = {
	{ "__start_", "" },     { "__stop_", "" },  { "__end_", "" },     { "__", "_start" },
	{ "__", "_end" },       { "__", "_begin" }, { "_text", NULL },    { "_stext", NULL },
	{ "_sinittext", NULL }, { "_sdata", NULL }, { "__", "_start__" }, { "__", "_end__" },
	{ "__", "_LIST__" },
};

/* What follows one of these is padding or another section, and has no name. */
static const char *const end_markers[] = { "_etext", "_einittext", "_edata", "_end",
					   "__brk_limit" };

static const char *keep_name(struct symbol_table *table, struct span name)
{
	if (name.size >= table->block_size - table->block_used) {
		table->block_size = max_u64(NAME_BLOCK_SIZE, name.size + 1);
		table->block_used = 0;
		LIST_ADD(table->name_blocks, xcalloc(table->block_size, 1));
	}
	char *copy = table->name_blocks.items[table->name_blocks.count - 1] + table->block_used;

	if (name.size)
		memcpy(copy, name.data, name.size);
	table->block_used += name.size + 1;
	return copy;
}

struct span without_file_prefix(struct span name)
{
	struct span file = bytes_before(name, '#');
	/* A demangled lambda has one too: "{lambda()#1}". */
	bool is_prefix = file.size + 1 < name.size && !bytes_contain(file, "{");

	return is_prefix ? span_from(name, file.size + 1) : name;
}

static uint8_t hash_of(struct span name)
{
	return (uint8_t)(name.size ? name.size * 17 + name.data[name.size - 1] : 0);
}

void symbol_table_add_named(struct symbol_table *table, struct symbol symbol, struct span name)
{
	symbol.name = keep_name(table, name);
	symbol.name_hash = hash_of(name);
	symbol.order = (uint32_t)table->symbols.count;
	LIST_ADD(table->symbols, symbol);
}

void symbol_table_add(struct symbol_table *table, struct symbol symbol)
{
	symbol_table_add_named(table, symbol, span_of(symbol.name, strlen(symbol.name)));
}

/* Until the table is finished, a boundary is a symbol with no name. */
void symbol_table_add_boundary(struct symbol_table *table, uint64_t address)
{
	LIST_ADD(table->symbols, (struct symbol){ .address = address });
}

static bool is_end_marker(const char *name)
{
	for (size_t i = 0; name[0] == '_' && i < COUNT_OF(end_markers); i++)
		if (strcmp(name, end_markers[i]) == 0)
			return true;
	return false;
}

static bool is_between(const char *name, const char *start, const char *end)
{
	for (; *start; start++)
		if (*name++ != *start)
			return false;
	if (!end)
		return !*name;
	return strlen(name) >= strlen(end) && strcmp(name + strlen(name) - strlen(end), end) == 0;
}

static bool is_marker(const char *name)
{
	for (size_t i = 0; name[0] == '_' && i < COUNT_OF(markers); i++)
		if (is_between(name, markers[i].start, markers[i].end))
			return true;
	return is_end_marker(name);
}

/* Linux's position-independent startup code reaches the rest through aliases with this prefix. */
static bool is_startup_alias(const char *name)
{
	return strncmp(name, "__pi_", strlen("__pi_")) == 0;
}

/* Lower is better: a real name, a global one, a strong one, and few leading underscores. */
static uint64_t alias_rank(const struct symbol *symbol)
{
	if (!symbol->name)
		return UINT64_MAX;
	return (uint64_t)is_marker(symbol->name) << 35 | (uint64_t)!symbol->is_code << 34 |
	       (uint64_t)symbol->is_local << 33 | (uint64_t)symbol->is_weak << 32 |
	       (is_startup_alias(symbol->name) ? UINT32_MAX
					       : min_u64(strspn(symbol->name, "_"), UINT32_MAX));
}

/* Done after the sort, so that each name is ranked only once. */
static void put_best_first(struct symbol *aliases, size_t count)
{
	uint64_t best_rank = UINT64_MAX;
	size_t best = 0;

	if (count == 1)
		return;
	for (size_t i = 0; i < count; i++) {
		uint64_t rank = alias_rank(&aliases[i]);

		if (rank < best_rank) {
			best_rank = rank;
			best = i;
		}
	}
	struct symbol winner = aliases[best];

	memmove(aliases + 1, aliases, best * sizeof(*aliases));
	aliases[0] = winner;
}

/* An alias of unknown size takes the size of another alias, or else `room`. */
static void size_aliases(struct symbol *aliases, size_t count, uint64_t room)
{
	uint64_t known = 0;

	for (size_t i = 0; i < count; i++)
		known = max_u64(known, aliases[i].size);
	for (struct symbol *alias = aliases; alias < aliases + count; alias++)
		if (alias->name && !alias->size && !is_end_marker(alias->name))
			alias->size = known ? known : room;
}

static void drop_boundaries(struct symbol_table *table)
{
	size_t kept = 0;

	FOR_EACH(symbol, table->symbols)
		if (symbol->name)
			table->symbols.items[kept++] = *symbol;
	table->symbols.count = kept;
}

void symbol_table_finish(struct symbol_table *table, uint64_t size_bound)
{
	struct symbol *symbols = table->symbols.items;
	size_t count = table->symbols.count;

	if (count == 0)
		return;
	LIST_SORT(table->symbols);
	for (size_t first = 0, next = 0; first < count; first = next) {
		while (next < count && symbols[next].address == symbols[first].address)
			symbol_table_prefetch(table, next++);
		uint64_t end = next < count ? symbols[next].address : UINT64_MAX;

		put_best_first(&symbols[first], next - first);
		size_aliases(&symbols[first], next - first,
			     min_u64(end - symbols[first].address, size_bound));
	}
	drop_boundaries(table);
}

static size_t count_up_to(const struct symbol_table *table, uint64_t address)
{
	size_t low = 0, high = table->symbols.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (table->symbols.items[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct symbol *symbol_table_at(const struct symbol_table *table, uint64_t address)
{
	const struct symbol *best = NULL;
	size_t end = count_up_to(table, address);

	for (size_t i = end; i > 0; i--) {
		const struct symbol *symbol = &table->symbols.items[i - 1];

		if (best ? symbol->address != best->address : end - i >= ENCLOSING_SEARCH_LIMIT)
			break;
		if (in_range(address, symbol->address, symbol->size))
			best = symbol;
	}
	return best;
}

const struct symbol *symbol_table_named(const struct symbol_table *table, const char *name)
{
	uint8_t hash = hash_of(span_of(name, strlen(name)));

	FOR_EACH(symbol, table->symbols)
		if (symbol->name_hash == hash && strcmp(symbol->name, name) == 0)
			return symbol;
	return NULL;
}

void symbol_table_free(struct symbol_table *table)
{
	FOR_EACH(block, table->name_blocks)
		free(*block);
	free(table->name_blocks.items);
	free(table->symbols.items);
	*table = (struct symbol_table){ 0 };
}
