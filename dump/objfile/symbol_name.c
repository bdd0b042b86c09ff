#include "dump/objfile/symbol_name.h"

#include <ctype.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "dump/objfile/demangle.h"

#define ELLIPSIS "..."
#define ELIDED_ARGUMENTS "<" ELLIPSIS ">"
#define OPERATOR "operator"

/* From the longest to the shortest. */
enum spelling {
	SPELLING_FULL,         /* void os::List<int>::add<char>(char) */
	SPELLING_NO_PARAMS,    /* os::List<int>::add<char> */
	SPELLING_OUTLINE,      /* os::List<...>::add<...> */
	SPELLING_NO_ARGUMENTS, /* os::List::add */
	SPELLING_COUNT,
};

struct cached_name {
	char *symbol;
	char *spellings[SPELLING_COUNT]; /* all NULL if it cannot be demangled */
	char *verbose;                   /* NULL until a search needs it */
};

/* The length of `operator<<` or the like at `at`, whose brackets open and close nothing. Or 0. */
static size_t operator_length(const char *name, const char *at)
{
	size_t length = strlen(OPERATOR);

	if (strncmp(at, OPERATOR, length) != 0 ||
	    (at > name && (isalnum((unsigned char)at[-1]) || at[-1] == '_')))
		return 0;
	return at[length] == '<' ? length + strspn(at + length, "<=") +
					   (strncmp(at + length, "<=>", strlen("<=>")) == 0)
				 : length + strspn(at + length, "->=");
}

/* Just past the '>' that closes the '<' at `open`, or the end of the name. */
static const char *skip_arguments(const char *name, const char *open)
{
	const char *at = open;

	for (size_t depth = 0; *at;) {
		size_t length = operator_length(name, at);

		depth += *at == '<';
		if (*at == '>' && at[-1] != '-' && --depth == 0)
			return at + 1;
		at += length ? length : 1;
	}
	return at;
}

/* Writes `elision` for each list of template arguments, and Rust's `<T as Trait>::f` as `T::f`. */
static char *without_arguments(const char *name, const char *elision)
{
	char *outline = xcalloc(strlen(name) + 1, strlen(elision) + 1), *end = outline;
	const char *type_end = name[0] == '<' ? skip_arguments(name, name) : NULL;

	for (const char *at = name + (type_end != NULL); *at;) {
		size_t length = max_u64(operator_length(name, at), 1);

		if (type_end && (at + 1 >= type_end || strncmp(at, " as ", strlen(" as ")) == 0)) {
			at = at > type_end ? at : type_end;
			type_end = NULL;
		} else if (*at == '<') {
			/* Rust writes `f::<T>`. */
			if (end - outline >= 2 && strncmp(end - 2, "::", 2) == 0)
				end -= 2;
			end = stpcpy(end, elision);
			at = skip_arguments(name, at);
		} else {
			end = mempcpy(end, at, length);
			at += length;
		}
	}
	return outline;
}

static void spell(struct cached_name *names)
{
	char *full = demangle(names->symbol, DEMANGLE_FULL);

	if (!full)
		return;
	char *name = demangle(names->symbol, DEMANGLE_NAME);
	/* An offset into f.cold is not an offset into f, so a clone keeps its suffix. */
	const char *clone = strstr(full, " [clone .") ? strchrnul(names->symbol, '.') : "";
	char *no_params = name ? xformat("%s%s", name, clone) : xstrdup(full);

	names->spellings[SPELLING_FULL] = full;
	names->spellings[SPELLING_NO_PARAMS] = no_params;
	names->spellings[SPELLING_OUTLINE] = without_arguments(no_params, ELIDED_ARGUMENTS);
	names->spellings[SPELLING_NO_ARGUMENTS] = without_arguments(no_params, "");
	free(name);
}

static int by_symbol(const void *left, const void *right)
{
	const struct cached_name *a = left, *b = right;

	return strcmp(a->symbol, b->symbol);
}

/* NULL unless it can be demangled. */
static struct cached_name *names_of(const char *symbol)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static void *cache;

	if (!looks_mangled(symbol))
		return NULL;
	pthread_mutex_lock(&lock);
	struct cached_name **cached =
		tfind(&(struct cached_name){ .symbol = (char *)symbol }, &cache, by_symbol);
	struct cached_name *names = cached ? *cached : xcalloc(1, sizeof(*names));

	if (!cached) {
		names->symbol = xstrdup(symbol);
		spell(names);
		tsearch(names, &cache, by_symbol);
	}
	pthread_mutex_unlock(&lock);
	return names->spellings[SPELLING_FULL] ? names : NULL;
}

const char *symbol_demangled(const char *symbol)
{
	const struct cached_name *names = names_of(symbol);

	return names ? names->spellings[SPELLING_FULL] : NULL;
}

const char *symbol_full_name(const char *symbol)
{
	const char *demangled = symbol_demangled(symbol);

	return demangled ? demangled : symbol;
}

const char *symbol_base_name(const char *symbol)
{
	const struct cached_name *names = names_of(symbol);

	if (!names)
		return symbol;
	const char *name = names->spellings[SPELLING_NO_ARGUMENTS], *colon = strrchr(name, ':');

	return colon ? colon + 1 : name;
}

/* Keeps the name's end, which says most. It cuts at a scope if it can, never in a character. */
static char *end_of(const char *name, size_t width)
{
	const char *start = name + strlen(name) - (width - min_u64(width, strlen(ELLIPSIS)));
	const char *scope = strstr(start, "::");

	while ((*start & 0xc0) == 0x80)
		start++;
	return xformat(ELLIPSIS "%s", scope ? scope : start);
}

char *symbol_name_within(const char *symbol, size_t width)
{
	const struct cached_name *names = names_of(symbol);

	if (!names)
		return strlen(symbol) > LONGEST_SHOWN_NAME && strlen(symbol) > width
			       ? end_of(symbol, width)
			       : xstrdup(symbol);
	for (size_t i = 0; i < SPELLING_COUNT; i++)
		if (strlen(names->spellings[i]) <= width)
			return xstrdup(names->spellings[i]);
	return end_of(names->spellings[SPELLING_NO_ARGUMENTS], width);
}

static bool is_shown_as(const char *spelling, const char *name)
{
	if (strncmp(name, ELLIPSIS, strlen(ELLIPSIS)) != 0)
		return strcmp(spelling, name) == 0;
	const char *end = name + strlen(ELLIPSIS);

	return *end && strlen(spelling) >= strlen(end) &&
	       strcmp(spelling + strlen(spelling) - strlen(end), end) == 0;
}

bool symbol_has_name(const char *symbol, const char *name)
{
	if (is_shown_as(symbol, name))
		return true;
	struct cached_name *names = looks_mangled(name) ? NULL : names_of(symbol);

	if (!names)
		return false;
	for (size_t i = 0; i < SPELLING_COUNT; i++)
		if (is_shown_as(names->spellings[i], name))
			return true;
	if (!names->verbose) {
		char *verbose = demangle(symbol, DEMANGLE_VERBOSE);

		names->verbose = verbose ? verbose : names->spellings[SPELLING_FULL];
	}
	return strcmp(names->verbose, name) == 0;
}

const struct symbol *symbol_table_find(const struct symbol_table *table, const char *name)
{
	const struct symbol *exact = symbol_table_named(table, name);

	if (exact)
		return exact;
	FOR_EACH(symbol, table->symbols)
		if (symbol_has_name(symbol->name, name))
			return symbol;
	return NULL;
}
