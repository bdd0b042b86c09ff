#include "dump/linux/patches.h"

#include <stdlib.h>

#include "dump/base/bytes.h"
#include "dump/base/sort.h"

#define RECORD_LIMIT (2U << 20) /* in one table */
#define TEXT_SECTION_LIMIT 64
#define SITE_SIZE_LIMIT UINT8_MAX
/* A wrong layout fails on most records. The right one may fail on a few unfamiliar sites. */
#define RECORDS_PER_MISFIT 64
#define CS_PREFIX "\x2e" /* pads a call to a thunk, to leave room for its replacement */
#define TRAMPOLINE_PREFIX "__SCT__"
#define TRAMPOLINE_SIZE 5
#define PREFETCH_DISTANCE 16 /* in records */
#define CONDITION_AT 8
#define KEY_FLAGS UINT64_C(3)

enum shape_set {
	CALL = 1 << 0,
	JUMP = 1 << 1,
	NOP = 1 << 2,
	ENDBR = 1 << 3,
	LOCK = 1 << 4,
};

/* The instructions that stand at a site whose table does not give its size. */
static const struct shape {
	const char *start;
	enum shape_set set;
	uint8_t free_bits; /* in the last byte of `start` */
	uint8_t size, displacement_size;
} shapes[] = {
	{ "\xe8", CALL, 0, 5, 4 },
	{ "\xe9", JUMP, 0, 5, 4 },
	{ "\xeb", JUMP, 0, 2, 1 },
	{ "\x0f\x80", JUMP, 0x0f, 6, 4 },
	{ "\x0f\x1f\x44", NOP, 0, 5, 0 },
	{ "\x66\x90", NOP, 0, 2, 0 },
	{ "\xf3\x0f\x1e\xfa", ENDBR, 0, 4, 0 },
	{ "\xf0", LOCK, 0, 1, 0 },
};

/* A record starts with its site: a pointer, or else 32 bits counted from the field itself. */
struct record_layout {
	uint8_t size;
	bool is_pointer;
	uint8_t target_at, length_at; /* 0 if there is no such field */
};

static const struct table {
	const char *name;
	const char *section, *start_symbol, *stop_symbol;
	enum shape_set shapes;
	struct record_layout layouts[3];
} tables[LINUX_PATCH_KIND_COUNT] = {
	[LINUX_PATCH_ALTERNATIVE] = {
		"alternative", .section = ".altinstructions",
		.layouts = {
			{ 14, .target_at = 4, .length_at = 12 }, /* from 6.3 */
			{ 12, .target_at = 4, .length_at = 10 }, /* from 5.13 */
			{ 13, .target_at = 4, .length_at = 10 },
		},
	},
	[LINUX_PATCH_PARAVIRT] = {
		"paravirt site", .section = ".parainstructions",
		.layouts = { { 16, .is_pointer = true, .length_at = 9 } },
	},
	[LINUX_PATCH_TRAMPOLINE] = { .name = "static call trampoline" },
	[LINUX_PATCH_STATIC_CALL] = {
		"static call",
		.start_symbol = "__start_static_call_sites",
		.stop_symbol = "__stop_static_call_sites",
		.shapes = CALL | JUMP, .layouts = { { .size = 8 } },
	},
	[LINUX_PATCH_FTRACE] = {
		"ftrace site",
		.start_symbol = "__start_mcount_loc", .stop_symbol = "__stop_mcount_loc",
		.shapes = CALL | NOP, .layouts = { { 8, .is_pointer = true } },
	},
	[LINUX_PATCH_RETPOLINE] = {
		"retpoline site", .section = ".retpoline_sites",
		.shapes = CALL | JUMP, .layouts = { { .size = 4 } },
	},
	[LINUX_PATCH_RETURN] = {
		"return site", .section = ".return_sites", .shapes = JUMP, .layouts = { { .size = 4 } },
	},
	[LINUX_PATCH_STATIC_KEY] = {
		"static key",
		.start_symbol = "__start___jump_table", .stop_symbol = "__stop___jump_table",
		.shapes = JUMP | NOP, .layouts = { { 16, .target_at = 4 } },
	},
	[LINUX_PATCH_CALL] = {
		"call site", .section = ".call_sites",
		.shapes = CALL | JUMP | NOP, .layouts = { { .size = 4 } },
	},
	[LINUX_PATCH_ENDBR] = {
		"sealed ENDBR", .section = ".ibt_endbr_seal", .shapes = ENDBR, .layouts = { { .size = 4 } },
	},
	[LINUX_PATCH_SMP_LOCK] = {
		"SMP lock", .section = ".smp_locks", .shapes = LOCK, .layouts = { { .size = 4 } },
	},
};

/* The calls inside ftrace's own entry code, which no table lists. */
static const char *const ftrace_call_symbols[] = { "ftrace_call", "ftrace_regs_call" };

struct patch_loader {
	const struct elf_file *kernel;
	const struct symbol_table *symbols;
	struct linux_patches *patches;
	const struct elf_section *text[TEXT_SECTION_LIMIT];
	size_t text_count;
};

struct placed_bytes {
	uint64_t address;
	struct span bytes;
};

/* Looks by section, because the executable segment holds the read-only data as well. */
static struct span code_at(const struct patch_loader *loader, uint64_t address)
{
	for (size_t i = 0; i < loader->text_count; i++)
		if (in_range(address, loader->text[i]->address, loader->text[i]->bytes.size))
			return span_from(loader->text[i]->bytes,
					 address - loader->text[i]->address);
	return span_of(NULL, 0);
}

/* The caller has checked the bounds. */
static inline uint64_t signed_at(struct span bytes, size_t offset, size_t size)
{
	uint64_t value = 0, sign = BIT64(size * 8 - 1);

	return span_read(bytes, offset, &value, size) ? (value ^ sign) - sign : 0;
}

static bool has_shape(struct span code, const struct shape *shape)
{
	if (code.size < shape->size)
		return false;
	for (size_t i = 0; shape->start[i]; i++)
		if ((code.data[i] & ~(shape->start[i + 1] ? 0 : shape->free_bits)) !=
		    (uint8_t)shape->start[i])
			return false;
	return true;
}

static bool measure_instruction(struct span code, enum shape_set allowed, struct linux_patch *site)
{
	uint32_t prefix_size = bytes_take(&code, CS_PREFIX);

	for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
		if (!(shape->set & allowed) || !has_shape(code, shape))
			continue;
		site->size = prefix_size + shape->size;
		if (shape->displacement_size)
			site->target = site->address + site->size +
				       (shape->displacement_size == 1
						? signed_at(code, shape->size - 1U, 1)
						: signed_at(code, shape->size - 4U, 4));
		return true;
	}
	return false;
}

/* An empty replacement can lie just past the end of its section. */
static bool is_in_text(const struct patch_loader *loader, uint64_t address)
{
	return code_at(loader, address).size || code_at(loader, address - 1).size;
}

static void read_condition(const struct record_layout *layout, struct placed_bytes record,
			   struct linux_patch *site)
{
	if (site->kind == LINUX_PATCH_STATIC_KEY) {
		site->condition = (record.address + CONDITION_AT +
				   signed_at(record.bytes, CONDITION_AT, sizeof(uint64_t))) &
				  ~KEY_FLAGS;
		return;
	}
	/* Bit 32 keeps the condition nonzero, since the first feature is numbered 0. */
	site->condition = BIT64(32) | (uint32_t)signed_at(record.bytes, CONDITION_AT,
							  layout->length_at - (size_t)CONDITION_AT);
	site->replacement_size = record.bytes.data[layout->length_at + 1];
}

static uint64_t site_address(const struct record_layout *layout, struct placed_bytes record)
{
	return layout->is_pointer ? signed_at(record.bytes, 0, sizeof(uint64_t))
				  : record.address + signed_at(record.bytes, 0, sizeof(int32_t));
}

static bool read_site(const struct patch_loader *loader, const struct record_layout *layout,
		      struct placed_bytes record, struct linux_patch *site)
{
	site->address = site_address(layout, record);
	struct span code = code_at(loader, site->address);

	if (layout->length_at) {
		site->size = record.bytes.data[layout->length_at];
		if (code.size == 0 || site->size > code.size)
			return false;
	} else if (!measure_instruction(code, tables[site->kind].shapes, site)) {
		return false;
	}
	if (!layout->target_at)
		return true;
	site->target = record.address + layout->target_at +
		       signed_at(record.bytes, layout->target_at, sizeof(int32_t));
	read_condition(layout, record, site);
	return is_in_text(loader, site->target);
}

static bool is_padding(struct span record)
{
	return (record.size < sizeof(uint64_t) ? signed_at(record, 0, sizeof(uint32_t))
					       : signed_at(record, 0, sizeof(uint64_t))) == 0;
}

static struct placed_bytes record_at(struct placed_bytes table, const struct record_layout *layout,
				     size_t index)
{
	size_t at = index * layout->size;

	return (struct placed_bytes){ table.address + at,
				      span_first(span_from(table.bytes, at), layout->size) };
}

/* Adds nothing unless the layout fits. */
static bool add_sites(const struct patch_loader *loader, enum linux_patch_kind kind,
		      const struct record_layout *layout, struct placed_bytes table)
{
	struct linux_patches *patches = loader->patches;
	size_t count = table.bytes.size / layout->size, before = patches->sites.count, misfits = 0;

	if (table.bytes.size % layout->size != 0 || count > RECORD_LIMIT)
		return false;
	for (size_t i = 0; i < count; i++) {
		struct placed_bytes record = record_at(table, layout, i);
		struct placed_bytes ahead = record_at(table, layout, i + PREFETCH_DISTANCE);
		struct linux_patch site = { .kind = kind };

		/* The sites lie all over the text, so each would be a cache miss. */
		__builtin_prefetch(code_at(loader, site_address(layout, ahead)).data);
		if (is_padding(record.bytes))
			continue;
		if (!read_site(loader, layout, record, &site))
			misfits++;
		else if (site.size)
			LIST_ADD(patches->sites, site);
	}
	if (misfits <= (patches->sites.count - before) / RECORDS_PER_MISFIT)
		return true;
	patches->sites.count = before;
	return false;
}

/* A table that the kernel does not have comes out empty. */
static bool locate(const struct patch_loader *loader, const struct table *table,
		   struct placed_bytes *found)
{
	*found = (struct placed_bytes){ 0 };
	if (table->section) {
		const struct elf_section *section =
			elf_section_named(loader->kernel, table->section);

		if (section)
			*found = (struct placed_bytes){ section->address, section->bytes };
	} else if (table->start_symbol) {
		const struct symbol *start =
			symbol_table_named(loader->symbols, table->start_symbol);
		const struct symbol *stop = symbol_table_named(loader->symbols, table->stop_symbol);

		if (!start || !stop)
			return !start && !stop;
		found->address = start->address;
		return span_slice(elf_bytes_at(loader->kernel, start->address), 0,
				  stop->address - start->address, &found->bytes);
	}
	return true;
}

static bool load_table(const struct patch_loader *loader, enum linux_patch_kind kind)
{
	const struct table *table = &tables[kind];
	struct placed_bytes found;

	if (!locate(loader, table, &found))
		return false;
	for (size_t i = 0; i < COUNT_OF(table->layouts) && table->layouts[i].size; i++)
		if (add_sites(loader, kind, &table->layouts[i], found))
			return true;
	return found.bytes.size == 0;
}

static void add_ftrace_call(const struct patch_loader *loader, const struct symbol *symbol)
{
	struct linux_patch site = { .address = symbol->address, .kind = LINUX_PATCH_FTRACE };

	if (measure_instruction(code_at(loader, site.address), CALL, &site))
		LIST_ADD(loader->patches->sites, site);
}

static void add_trampoline(const struct patch_loader *loader, const struct symbol *symbol)
{
	struct linux_patch site = { .address = symbol->address, .kind = LINUX_PATCH_TRAMPOLINE };
	struct span code = code_at(loader, site.address);

	/* A trampoline that has no function yet is a padded return. */
	if (!measure_instruction(code, JUMP, &site))
		site.size = TRAMPOLINE_SIZE;
	if (code.size >= site.size)
		LIST_ADD(loader->patches->sites, site);
}

static void add_named_sites(const struct patch_loader *loader)
{
	for (size_t i = 0; i < COUNT_OF(ftrace_call_symbols); i++) {
		const struct symbol *call =
			symbol_table_named(loader->symbols, ftrace_call_symbols[i]);

		if (call)
			add_ftrace_call(loader, call);
	}
	for (size_t i = 0; i < loader->symbols->symbols.count; i++) {
		const struct symbol *symbol = &loader->symbols->symbols.items[i];

		symbol_table_prefetch(loader->symbols, i);
		if (symbol->name[0] == TRAMPOLINE_PREFIX[0] &&
		    strncmp(symbol->name, TRAMPOLINE_PREFIX, strlen(TRAMPOLINE_PREFIX)) == 0)
			add_trampoline(loader, symbol);
	}
}

static int compare_at_same_address(const void *left, const void *right)
{
	const struct linux_patch *a = left, *b = right;

	if (a->kind != b->kind)
		return (int)a->kind - (int)b->kind;
	/* The replacements for one site lie in the order in which they are applied. */
	return (a->target > b->target) - (a->target < b->target);
}

static void sort_sites(struct linux_patches *patches)
{
	struct linux_patch *sites = patches->sites.items;

	LIST_SORT(patches->sites);
	for (size_t first = 0, next = 0; first < patches->sites.count; first = next) {
		while (next < patches->sites.count && sites[next].address == sites[first].address)
			next++;
		if (next - first > 1)
			qsort(&sites[first], next - first, sizeof(*sites), compare_at_same_address);
	}
}

void linux_patches_load(const struct elf_file *kernel, const struct symbol_table *symbols,
			struct linux_patches *patches)
{
	struct patch_loader loader = { .kernel = kernel, .symbols = symbols, .patches = patches };

	*patches = (struct linux_patches){ 0 };
	for (size_t i = 0; i < kernel->sections.count && loader.text_count < TEXT_SECTION_LIMIT;
	     i++)
		if (kernel->sections.items[i].is_executable)
			loader.text[loader.text_count++] = &kernel->sections.items[i];
	for (unsigned kind = 0; kind < LINUX_PATCH_KIND_COUNT; kind++)
		if (!load_table(&loader, (enum linux_patch_kind)kind))
			patches->unreadable_kinds |= 1U << kind;
	add_named_sites(&loader);
	sort_sites(patches);
}

void linux_patches_free(struct linux_patches *patches)
{
	free(patches->sites.items);
	*patches = (struct linux_patches){ 0 };
}

const struct linux_patch *linux_patch_at(const struct linux_patches *patches, uint64_t address)
{
	const struct linux_patch *sites = patches->sites.items, *best = NULL;
	size_t low = 0, high = patches->sites.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (sites[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low > 0 && address - sites[low - 1].address < SITE_SIZE_LIMIT; low--) {
		const struct linux_patch *site = &sites[low - 1];

		if (in_range(address, site->address, site->size) &&
		    (!best || site->kind < best->kind))
			best = site;
	}
	return best;
}

const char *linux_patch_kind_name(enum linux_patch_kind kind)
{
	return tables[kind].name;
}
