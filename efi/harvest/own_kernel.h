/*
 * The RAM that holds a kernel other than Linux. Only a program that the firmware loaded has known
 * bounds. For any other, the RAM around its code stands in, less what cannot be part of it.
 */
#pragma once

#include "boot/x86/descriptor.h"
#include "boot/x86/paging.h"
#include "efi/harvest/virtual_memory.h"

struct own_kernel {
	const struct virtual_memory *space;
	struct record_image image;
	bool has_known_bounds;
	bool lies_in_free_ram; /* so allocated pages around it are the firmware's */
};

/* `code` is a physical address in it. */
struct own_kernel own_kernel_at(const struct virtual_memory *space, uint64_t code);

/* Steps through the journal to the next program that the firmware loaded after the shim. */
MUST_CHECK bool own_kernel_next_program(const struct virtual_memory *space,
					struct capture_reader *reader, struct own_kernel *program);

/* Whether this boot has allocated a page of its code, so that a search may miss something. */
bool own_kernel_is_damaged(const struct own_kernel *kernel);

bool own_kernel_may_have_code_at(const struct own_kernel *kernel, uint64_t physical);

/* A present interrupt or trap gate. A 64-bit gate starts like a 32-bit one. */
static inline bool may_be_idt_gate(uint64_t word)
{
	unsigned attributes = word >> 40 & (SEGMENT_PRESENT | SEGMENT_TYPE);
	uint16_t selector = (uint16_t)(word >> 16);
	uint8_t stack_index = (uint8_t)(word >> 32);

	return (attributes == (SEGMENT_PRESENT | SYSTEM_INTERRUPT_GATE) ||
		attributes == (SEGMENT_PRESENT | SYSTEM_TRAP_GATE)) &&
	       selector && selector % 8 == 0 && selector < KIB(4) && stack_index < 8;
}

/* False for a page that is blank, or is not the kernel's. */
MUST_CHECK bool own_kernel_read_page(const struct own_kernel *kernel, uint64_t page,
				     uint8_t bytes[X86_PAGE_SIZE]);
