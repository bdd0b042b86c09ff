#include "tests/unit/build_kallsyms.h"

#include <stdio.h>

#define LONG_NAME_INDEX 7
#define PREFIX "function_"
#define PREFIX_TOKEN 0x90

struct built_symbol build_kallsyms_symbol(const struct built_kallsyms_layout *layout, size_t index)
{
	struct built_symbol symbol = { BUILT_TEXT_ADDRESS + (index - 1) * 0x30, 't', "" };

	if (index == 0 && layout->has_absolute_per_cpu)
		return (struct built_symbol){ 0x6000, 'A', "irq_stack" };
	if (index == 0)
		return (struct built_symbol){ BUILT_TEXT_ADDRESS, 'T', "startup_64" };
	if (index == 1)
		return (struct built_symbol){ BUILT_TEXT_ADDRESS, 'T', "_stext" };
	if (index == BUILT_SYMBOL_COUNT - 1)
		return (struct built_symbol){ BUILT_RODATA_ADDRESS + MIB(8), 'D', "jiffies" };
	/* The long one needs two bytes for its length. */
	snprintf(symbol.name, sizeof(symbol.name), PREFIX "%0*zu",
		 index == LONG_NAME_INDEX ? 200 : 1, index);
	return symbol;
}

static void start_array(struct buffer *out, const struct built_kallsyms_layout *layout)
{
	blob_align(out, layout->is_self_relative ? 4 : 8);
}

static void add_addresses(struct buffer *out, const struct built_kallsyms_layout *layout)
{
	start_array(out, layout);
	for (size_t i = 0; i < BUILT_SYMBOL_COUNT; i++) {
		struct built_symbol symbol = build_kallsyms_symbol(layout, i);
		uint64_t value = symbol.address - BUILT_TEXT_ADDRESS;

		if (layout->is_self_relative)
			value = symbol.address - (BUILT_RODATA_ADDRESS + out->size);
		if (layout->has_absolute_per_cpu)
			value = symbol.type == 'A' ? symbol.address : ~value;
		blob_add_number(out, value, 4);
	}
	start_array(out, layout);
	if (!layout->is_self_relative)
		blob_add_number(out, BUILT_TEXT_ADDRESS, 8);
}

static void add_name(struct buffer *out, const struct built_symbol *symbol)
{
	struct span rest = span_of_text(symbol->name);
	bool has_prefix = bytes_take(&rest, PREFIX);
	size_t length = 1 + has_prefix + rest.size;

	if (length < 0x80)
		blob_add_number(out, length, 1);
	else
		blob_add_number(out, (length & 0x7f) | 0x80 | length >> 7 << 8, 2);
	blob_add_number(out, (uint8_t)symbol->type, 1);
	if (has_prefix)
		blob_add_number(out, PREFIX_TOKEN, 1);
	blob_add(out, rest);
}

static void add_names(struct buffer *out, const struct built_kallsyms_layout *layout)
{
	struct buffer markers = { 0 };

	start_array(out, layout);
	blob_add_number(out, BUILT_SYMBOL_COUNT, 4);
	start_array(out, layout);
	size_t start = out->size;

	for (size_t i = 0; i < BUILT_SYMBOL_COUNT; i++) {
		struct built_symbol symbol = build_kallsyms_symbol(layout, i);

		if (i % 256 == 0)
			blob_add_number(&markers, out->size - start, 4);
		add_name(out, &symbol);
	}
	start_array(out, layout);
	blob_add(out, buffer_span(markers));
	buffer_free(&markers);
}

/* The reader only steps over this array, so it is not really sorted. */
static void add_order_by_name(struct buffer *out, const struct built_kallsyms_layout *layout)
{
	start_array(out, layout);
	for (uint32_t i = 0; layout->has_order_by_name && i < BUILT_SYMBOL_COUNT; i++)
		blob_add_number(out, __builtin_bswap32(i) >> 8, 3);
}

static void add_tokens(struct buffer *out, const struct built_kallsyms_layout *layout)
{
	uint16_t index[256];

	start_array(out, layout);
	size_t start = out->size;

	for (size_t i = 0; i < COUNT_OF(index); i++) {
		char itself[2] = { (char)(i > ' ' && i <= '~' ? i : 0) };

		index[i] = (uint16_t)(out->size - start);
		blob_add_string(out, i == PREFIX_TOKEN ? PREFIX : itself);
	}
	start_array(out, layout);
	blob_add(out, span_of(index, sizeof(index)));
}

void build_kallsyms(struct buffer *rodata, const struct built_kallsyms_layout *layout)
{
	if (layout->has_addresses_first) {
		add_addresses(rodata, layout);
		add_names(rodata, layout);
		add_order_by_name(rodata, layout);
		add_tokens(rodata, layout);
	} else {
		add_names(rodata, layout);
		add_tokens(rodata, layout);
		add_addresses(rodata, layout);
		add_order_by_name(rodata, layout);
	}
}
