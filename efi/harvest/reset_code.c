#include "efi/harvest/reset_code.h"

#include "efi/harvest/reset_signs.h"

/* An immediate starts at most this far into a mov: after a prefix, ModRM, SIB and displacement. */
#define MOST_BYTES_BEFORE_IMMEDIATE 8
/* Of the pages on both sides, for signs that cross into them. */
#define MARGIN 128
/* Several times what 16 MiB of code needs. Only odd data uses it up, and is taken for a request. */
#define BUDGET (1 << 18)
#define COST_OF_SLOW_TEST 1024

struct request_search {
	struct code_reach *reach;
	struct virtual_memory physical;
	int64_t budget;
	bool has_gate;
};

/* `code` starts at `base`, and has the first byte of what may be an immediate at `offset`. */
static void follow_immediate(struct request_search *search, struct span code, uint64_t base,
			     size_t offset)
{
	for (size_t at = offset - MOST_BYTES_BEFORE_IMMEDIATE; at < offset; at++) {
		struct instruction first = instruction_decode(span_from(code, at), base + at);

		if (at + first.size <= offset || !may_start_request(first))
			continue;
		search->budget -= COST_OF_SLOW_TEST;
		if (starts_request(&search->physical, base + at))
			code_reach_add(search->reach, &search->physical, base + at);
	}
	search->reach->is_open |= --search->budget < 0;
}

static void read_margin(struct ram_reader ram, uint64_t address, uint8_t bytes[MARGIN])
{
	if (!ram.read(ram.context, address, bytes, MARGIN))
		__builtin_memset(bytes, 0, MARGIN);
}

static void search_page(struct request_search *search, const struct own_kernel *kernel,
			uint64_t page)
{
	uint8_t bytes[MARGIN + X86_PAGE_SIZE + MARGIN];
	uint64_t word;

	if (!own_kernel_read_page(kernel, page, bytes + MARGIN))
		return;
	read_margin(search->physical.ram, page - MARGIN, bytes);
	read_margin(search->physical.ram, page + X86_PAGE_SIZE, bytes + MARGIN + X86_PAGE_SIZE);
	for (size_t at = MARGIN; at < MARGIN + X86_PAGE_SIZE && !search->reach->is_open; at++) {
		if (may_start_reset_data(bytes[at]))
			search->reach->is_open = is_reset_data(span_from(HEAD_OF(bytes), at));
		if (is_request_byte(bytes[at]))
			follow_immediate(search, HEAD_OF(bytes), page - MARGIN, at);
	}
	for (size_t at = MARGIN; at < MARGIN + X86_PAGE_SIZE; at += sizeof(word)) {
		__builtin_memcpy(&word, bytes + at, sizeof(word));
		search->has_gate |= may_be_idt_gate(word);
	}
}

static void search_image(const struct own_kernel *kernel, struct code_reach *reach)
{
	struct request_search search = { reach, .physical.ram = kernel->space->ram,
					 .budget = BUDGET };
	struct record_image image = kernel->image;

	reach->is_open |= own_kernel_is_damaged(kernel);
	for (uint64_t page = align_down(image.base, X86_PAGE_SIZE);
	     page < image.base + image.size && !reach->is_open; page += X86_PAGE_SIZE)
		search_page(&search, kernel, page);
	/* An interrupt during the wait can lead to any handler, and from there to any task. */
	reach->is_open |= reach->count && search.has_gate;
}

/* The firmware and the shim work for whichever program called them. */
void reset_code_follow(const struct own_kernel *kernel, struct code_reach *reach)
{
	struct capture_reader reader = capture_records(kernel->space->last->journal);
	struct own_kernel program;

	*reach = (struct code_reach){ 0 };
	if (!kernel->has_known_bounds || kernel->image.role >= IMAGE_LOADER)
		search_image(kernel, reach);
	else
		while (own_kernel_next_program(kernel->space, &reader, &program))
			search_image(&program, reach);
}
