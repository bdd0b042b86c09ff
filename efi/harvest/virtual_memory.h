/* Finds the RAM behind the addresses of the boot that crashed. */
#pragma once

#include "efi/harvest/instruction.h"
#include "efi/harvest/last_boot.h"
#include "efi/harvest/linear_mapping.h"

#define MAX_PAGE_TABLES 4

struct virtual_memory {
	const struct last_boot *last;
	struct ram_reader ram;
	struct ram_reader free_ram; /* leaves out what this boot has allocated, if that is known */
	struct record_kernel kernel;
	uint64_t kernel_table;                 /* Linux's table for its image and modules, or 0 */
	uint64_t page_tables[MAX_PAGE_TABLES]; /* values that CR3 had at the end */
	unsigned page_table_count;
	struct linear_mapping image; /* used if no page table maps the kernel */
};

struct virtual_memory virtual_memory_of(const struct last_boot *last, struct ram_reader ram,
					struct record_kernel kernel, uint64_t kernel_table);

/* The range lies within one page. Firmware may have reused that page, or the page tables. */
MUST_CHECK bool virtual_memory_read(const struct virtual_memory *space, uint64_t address,
				    void *bytes, size_t size, uint64_t *physical);

/* Whether the address leads to RAM, which `physical` then gives. */
MUST_CHECK bool virtual_memory_locate(const struct virtual_memory *space, uint64_t address,
				      uint64_t *physical);

/* Whether this boot has allocated that physical address. */
bool virtual_memory_is_reused(const struct virtual_memory *space, uint64_t physical);

/* The RAM that counts as a kernel's image, if only that physical address of its code is known. */
struct record_image image_around(uint64_t code);

/* False also if no page table is known. */
bool virtual_memory_executes(const struct virtual_memory *space, uint64_t address);

/* INSTRUCTION_UNKNOWN also where the code cannot be read. */
struct instruction instruction_at(const struct virtual_memory *space, uint64_t address);
