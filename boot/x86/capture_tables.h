/*
 * The capture's records of the tables that a crash left in RAM, as docs/formats.md specifies them.
 */
#pragma once

#include "boot/trace/basics.h"

/* How the search went, and the state in which this firmware starts a loader. */
struct record_table_search {
	uint32_t pages_probed, pages_read;
	uint32_t physical_address_bits;
	uint32_t code_selector;
	uint64_t cr0, cr4, efer;
};
_Static_assert(sizeof(struct record_table_search) == 40, "stored size");

enum table_kind {
	TABLE_PAGING = 1, /* a top-level page table */
	TABLE_IDT = 2,
	TABLE_GDT = 3,
	TABLE_TSS = 4,
};

/* The first two give a table of the CPU that the record names. */
enum table_source {
	TABLE_FROM_PT = 1,
	TABLE_FROM_MODULE = 2,
	TABLE_FROM_LINUX = 3,
	TABLE_FROM_OPERAND = 4, /* the code at an lidt, an lgdt or a load of CR3 names it */
	TABLE_FROM_POINTER = 5, /* a variable, a pseudo-descriptor or a descriptor names it */
	TABLE_FROM_SHAPE = 6,
	TABLE_FROM_FIRMWARE = 7, /* the firmware's own, as it built them again after the reset */
};

enum table_flag {
	TABLE_HAS_BASE = 1 << 0,  /* otherwise it may begin before `physical` */
	TABLE_HAS_LIMIT = 1 << 1, /* otherwise `size` is as much as has its shape */
	TABLE_IS_REUSED = 1 << 2, /* the firmware has allocated that memory since */
	TABLE_IS_EMPTY = 1 << 3,
	TABLE_HAS_OTHER_DATA = 1 << 4, /* and that was not saved */
	TABLE_IS_IN_IMAGE = 1 << 5,    /* so it is not left from an earlier boot */
	TABLE_MAPS_CODE = 1 << 6,      /* it leads to code that fits the last branches */
};

/* A table that may have been in use. Its bytes are in RECORD_MEMORY. */
struct record_table {
	uint64_t physical;
	uint64_t linear;  /* of a descriptor table */
	uint64_t pointer; /* the linear address of a variable that holds its address, or 0 */
	uint32_t size;
	uint8_t kind;   /* enum table_kind */
	uint8_t source; /* enum table_source */
	uint8_t flags;  /* enum table_flag */
	uint8_t levels; /* of page tables: 2 to 5 */
};
_Static_assert(sizeof(struct record_table) == 32, "stored size");

/* RECORD_RETURN_SLOTS has no head. Its tail lists where RAM holds a recorded return address. */
struct stored_return {
	uint64_t physical, address;
};
