/* Names for addresses, whichever kind of file they came from. */
#pragma once

#include "boot/trace/span.h"
#include "dump/base/memory.h"

/* A bound for symbol_table_finish() that is well above the largest function of a kernel. */
#define SYMBOL_SIZE_BOUND KIB(256)
#define NAMES_PREFETCHED 16
#define MAP_COUNT_LIMIT (4U << 20)

struct symbol {
	uint64_t address, size;
	const char *name;
	bool is_code;
	bool is_weak, is_local;
	bool may_cover_statics; /* its file lists no static functions, and some may follow it */
	bool is_in_module;      /* from /proc/kallsyms: the address holds for that one boot only */
	uint8_t name_hash;      /* set by the table, to speed up searches by name */
	uint32_t order;         /* set by the table: the last tie-break among aliases */
};

/* Empty when zeroed. Once finished it is sorted by address, and the best alias comes first. */
struct symbol_table {
	LIST(struct symbol) symbols;
	LIST(char *) name_blocks;
	size_t block_used, block_size;
};

/* A symbol with the flags that one of nm's type letters stands for. */
static inline struct symbol symbol_of_nm_type(char type)
{
	bool is_weak_code = type == 'w' || type == 'W';

	return (struct symbol){
		.is_code = type == 't' || type == 'T' || type == 'i' || is_weak_code,
		.is_weak = type == 'v' || type == 'V' || is_weak_code,
		.is_local = type == 't' || type == 'd' || type == 'r' || type == 'b',
	};
}

/* Xen's tables spell a static symbol "FILE#NAME", where its ELF and PE files have NAME. */
struct span without_file_prefix(struct span name);

/* Copies the name. A size of 0 means "up to the next symbol". */
void symbol_table_add(struct symbol_table *table, struct symbol symbol);

/* The same, for a name that has no terminator. `symbol.name` is ignored. */
void symbol_table_add_named(struct symbol_table *table, struct symbol symbol, struct span name);

/* An address, such as the end of a section, at which a symbol of unknown size has to stop. */
void symbol_table_add_boundary(struct symbol_table *table, uint64_t address);

/*
 * Call after the last add and before any lookup. A symbol of unknown size gets at most
 * `size_bound` bytes, the last one too. Markers such as _etext and _end keep a size of 0.
 */
void symbol_table_finish(struct symbol_table *table, uint64_t size_bound);

/* The symbol that covers the address, or NULL. */
const struct symbol *symbol_table_at(const struct symbol_table *table, uint64_t address);

/* The lowest symbol of that name, or NULL. Takes time in proportion to the table. */
const struct symbol *symbol_table_named(const struct symbol_table *table, const char *name);

/* For a loop that reads every name. Once the table is sorted, each would be a cache miss. */
static inline void symbol_table_prefetch(const struct symbol_table *table, size_t index)
{
	if (index + NAMES_PREFETCHED < table->symbols.count)
		__builtin_prefetch(table->symbols.items[index + NAMES_PREFETCHED].name);
}

void symbol_table_free(struct symbol_table *table);
