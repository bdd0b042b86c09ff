/*
 * Segment descriptors, gates and the TSS, and the checks on a selector (SDM vol. 3A, ch. 3 and 5).
 */
#pragma once

#include "boot/x86/check.h"

#define SELECTOR_RPL 3U
#define SELECTOR_IN_LDT 4U

/* An error code that names a selector has these in place of the RPL. */
#define ERROR_CODE_EXTERNAL 1U
#define ERROR_CODE_IDT 2U

/* The bits of segment_register.attributes. */
#define SEGMENT_ACCESSED (1U << 0)
#define SEGMENT_WRITABLE (1U << 1)    /* for code, readable; for a TSS, busy */
#define SEGMENT_EXPAND_DOWN (1U << 2) /* for code, conforming */
#define SEGMENT_CODE (1U << 3)
#define SEGMENT_NOT_SYSTEM (1U << 4)
#define SEGMENT_TYPE 0x1fU
#define SEGMENT_PRESENT (1U << 7)
#define SEGMENT_LONG (1U << 13)
#define SEGMENT_32_BIT (1U << 14)
#define SEGMENT_IN_PAGES (1U << 15)

/* In long mode, the 32-bit types are the 64-bit ones, and the others do not exist. */
enum system_type {
	SYSTEM_TSS_16 = 1,
	SYSTEM_LDT = 2,
	SYSTEM_CALL_GATE_16 = 4,
	SYSTEM_TASK_GATE = 5,
	SYSTEM_INTERRUPT_GATE_16 = 6,
	SYSTEM_TRAP_GATE_16 = 7,
	SYSTEM_TSS = 9,
	SYSTEM_CALL_GATE = 12,
	SYSTEM_INTERRUPT_GATE = 14,
	SYSTEM_TRAP_GATE = 15,
};

#define TSS_MINIMUM_LIMIT 0x67
#define TSS_RSP(ring) (4 + 8 * (ring))
#define TSS_IST(index) (28 + 8 * (index))

enum descriptor_need {
	NEED_CODE,
	NEED_READABLE,
	NEED_STACK,
	NEED_TSS,
	NEED_LDT,
};

struct x86_gate {
	uint64_t offset;
	uint16_t selector;
	uint8_t attributes; /* as the low byte of a segment's */
	uint8_t ist;
};

static inline unsigned attributes_dpl(unsigned attributes)
{
	return attributes >> 5 & 3;
}

static inline bool attributes_are_code(unsigned attributes)
{
	return (attributes & SEGMENT_NOT_SYSTEM) && (attributes & SEGMENT_CODE);
}

static inline bool attributes_conform(unsigned attributes)
{
	return attributes_are_code(attributes) && (attributes & SEGMENT_EXPAND_DOWN);
}

static inline bool selector_is_null(uint16_t selector)
{
	return selector <= SELECTOR_RPL;
}

/* Whether the TSS that a check has read cannot be the one that was meant. */
static inline bool tss_is_missing(const struct segment_register *tss)
{
	return segment_knows(tss, SEGMENT_SELECTOR) && selector_is_null(tss->selector);
}

static inline bool tss_is_misplaced(const struct segment_register *tss)
{
	return tss_is_missing(tss) || (segment_knows(tss, SEGMENT_BASE) && !tss->base);
}

/* `high` is the second half of a 16-byte descriptor or gate, or else 0. */
struct segment_register segment_of_descriptor(uint16_t selector, uint64_t low, uint64_t high);
struct x86_gate gate_of_descriptor(uint64_t low, uint64_t high, bool is_long);

/* Without any check but the IDT's limit, if that is known. Not in real mode. */
MUST_CHECK bool gate_read(const struct x86_machine *machine, uint8_t vector, struct x86_gate *gate);

/* Whether the CPU runs 64-bit code. In long mode, an unknown CS is taken to be 64-bit. */
bool x86_runs_64_bit_code(const struct cpu_state *state);

/*
 * The functions below return false if a check fails, or if their result is not known. They raise
 * `vector`, which is #GP or #TS, unless the manuals name another exception.
 */

/* Leaves the first 8 bytes in `check->value`. A null selector fails. */
MUST_CHECK bool descriptor_fetch(const struct x86_machine *machine, uint16_t selector,
				 uint8_t vector, struct segment_register *segment,
				 struct x86_check *check);
/* Fails the descriptor that was fetched last. */
bool descriptor_refuse(struct x86_check *check, enum x86_rule rule, uint8_t vector, uint64_t bound);
/* Checks that the CPU can set that descriptor's accessed bit, if it has to. */
bool descriptor_mark_accessed(const struct x86_machine *machine,
			      const struct segment_register *segment, struct x86_check *check);

/* Loads SS, a data segment, LDTR or TR at privilege level `cpl`, outside real mode. */
MUST_CHECK bool segment_load(const struct x86_machine *machine, enum x86_segment which,
			     uint16_t selector, unsigned cpl, uint8_t vector,
			     struct segment_register *segment, struct x86_check *check);

/* Checks `size` bytes against a segment's limit, outside 64-bit mode. False only if it fails. */
bool segment_check_limit(const struct segment_register *segment, enum x86_segment which,
			 uint64_t offset, uint32_t size, struct x86_check *check);
