#include "efi/harvest/own_kernel.h"

#include "boot/config/loaded_pe.h"

/* In a page of random bytes each value occurs about 16 times, and none as often as this. */
#define COMMON_BYTE_COUNT 64

struct own_kernel own_kernel_at(const struct virtual_memory *space, uint64_t code)
{
	struct record_image image = last_boot_image(space->last, &code);

	return image.size ? (struct own_kernel){ space, image, .has_known_bounds = true }
			  : (struct own_kernel){ space, image_around(code),
						 .lies_in_free_ram =
							 !virtual_memory_is_reused(space, code) };
}

bool own_kernel_next_program(const struct virtual_memory *space, struct capture_reader *reader,
			     struct own_kernel *program)
{
	struct record record;

	*program = (struct own_kernel){ space, .has_known_bounds = true };
	while (program->image.role < IMAGE_LOADER && capture_next_of(reader, RECORD_IMAGE, &record))
		record_read_head(&record, &program->image, sizeof(program->image));
	return program->image.role >= IMAGE_LOADER;
}

/* Where the headers of a program are lost, any of it may be code. */
bool own_kernel_may_have_code_at(const struct own_kernel *kernel, uint64_t physical)
{
	uint64_t offset = physical - kernel->image.base;
	uint8_t headers[X86_PAGE_SIZE];

	if (offset >= kernel->image.size)
		return false;
	return !kernel->has_known_bounds ||
	       !ram_read_across_pages(kernel->space->ram, kernel->image.base, headers,
				      sizeof(headers)) ||
	       !loaded_pe_has_code_in(HEAD_OF(headers), 0, UINT64_MAX) ||
	       loaded_pe_has_code_in(HEAD_OF(headers), offset, offset);
}

/* The firmware's images and the shim's are allocated in every boot, and have the same bytes. */
bool own_kernel_is_damaged(const struct own_kernel *kernel)
{
	struct record_image image = kernel->image;

	if (!kernel->has_known_bounds || image.role < IMAGE_LOADER)
		return false;
	for (uint64_t page = image.base; page < image.base + image.size; page += X86_PAGE_SIZE)
		if (virtual_memory_is_reused(kernel->space, page) &&
		    own_kernel_may_have_code_at(kernel, page))
			return true;
	return false;
}

static bool is_blank(const uint8_t bytes[X86_PAGE_SIZE])
{
	uint64_t word = 0;

	for (size_t at = 0; at < X86_PAGE_SIZE && !word; at += sizeof(word))
		__builtin_memcpy(&word, bytes + at, sizeof(word));
	return !word;
}

/* Any short pattern occurs in compressed data, and in RAM that is unwritten since power-on. */
static bool is_noise(const uint8_t bytes[X86_PAGE_SIZE])
{
	uint8_t counts[UINT8_MAX + 1] = { 0 };

	for (size_t at = 0; at < X86_PAGE_SIZE; at++)
		if (++counts[bytes[at]] == COMMON_BYTE_COUNT)
			return false;
	return true;
}

bool own_kernel_read_page(const struct own_kernel *kernel, uint64_t page,
			  uint8_t bytes[X86_PAGE_SIZE])
{
	struct ram_reader ram =
		kernel->lies_in_free_ram ? kernel->space->free_ram : kernel->space->ram;

	return ram.read(ram.context, page, bytes, X86_PAGE_SIZE) && !is_blank(bytes) &&
	       !is_noise(bytes) &&
	       (kernel->has_known_bounds || !last_boot_image(kernel->space->last, &page).size);
}
