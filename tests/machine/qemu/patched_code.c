/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * QEMU drops the translations of some bytes just before a store changes them, and so misses one
 * that another CPU publishes a moment later. Linux then trips over an INT3 that it has removed.
 * Here each side looks again when it is done, and whichever comes last sees the other's work.
 * Of a block that crosses into a second page, the translator checks only the first.
 */
#include "qemu/osdep.h"

#include "tests/machine/qemu/patched_code.h"

#define NO_PAGE ((tb_page_addr_t)-1)

static uint64_t blocks_published;
static __thread uint8_t code_before[TARGET_PAGE_SIZE];

static size_t rest_of_page(tb_page_addr_t address)
{
	return TARGET_PAGE_SIZE - address % TARGET_PAGE_SIZE;
}

void patched_code_before_translation(const void *code, tb_page_addr_t address)
{
	if (address != NO_PAGE)
		memcpy(code_before, code, rest_of_page(address));
}

void patched_code_after_translation(const void *code, TranslationBlock *block)
{
	size_t size = rest_of_page(tb_page_addr0(block));

	qatomic_inc(&blocks_published);
	/* It still runs once, which a real CPU may do too until it serializes. */
	if (memcmp(code_before, code, block->size < size ? block->size : size) != 0)
		tb_phys_invalidate(block, NO_PAGE);
}

uint64_t patched_code_before_store(void)
{
	return qatomic_load_acquire(&blocks_published);
}

void patched_code_after_store(uint64_t mark, ram_addr_t address, size_t size)
{
	smp_mb();
	if (qatomic_read(&blocks_published) != mark)
		tb_invalidate_phys_range(address, address + size);
}
