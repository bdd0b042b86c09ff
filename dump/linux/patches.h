/* The places where x86-64 Linux rewrites its own text, from the tables in the kernel file. */
#pragma once

#include "dump/objfile/elf_file.h"
#include "dump/objfile/symbol_table.h"

/* Ordered by how much they can change the code, most first. */
enum __attribute__((packed)) linux_patch_kind {
	LINUX_PATCH_ALTERNATIVE,
	LINUX_PATCH_PARAVIRT,
	LINUX_PATCH_TRAMPOLINE, /* of a static call */
	LINUX_PATCH_STATIC_CALL,
	LINUX_PATCH_FTRACE,
	LINUX_PATCH_RETPOLINE,
	LINUX_PATCH_RETURN,
	LINUX_PATCH_STATIC_KEY,
	LINUX_PATCH_CALL,
	LINUX_PATCH_ENDBR,
	LINUX_PATCH_SMP_LOCK,
	LINUX_PATCH_KIND_COUNT,
};

/* Addresses are those of link time. */
struct linux_patch {
	uint64_t address;
	/*
	 * A static key: where it jumps when it does. An alternative: its replacement code.
	 * A site that is a direct call or jump in the file: where that goes. Otherwise 0.
	 */
	uint64_t target;
	uint32_t size;
	enum linux_patch_kind kind;
	uint8_t replacement_size; /* of an alternative */
	/* What decides on the patch: a static key's address, or an alternative's CPU feature */
	uint64_t condition;
};

struct linux_patches {
	LIST(struct linux_patch) sites; /* by address; they can overlap */
	uint32_t unreadable_kinds;      /* a bit for each kind whose table fits no known layout */
};

/*
 * `symbols` is the kernel's kallsyms or System.map, and may be empty. A table that is absent adds
 * no sites. Neither does one that cannot be read, which is noted in unreadable_kinds.
 */
void linux_patches_load(const struct elf_file *kernel, const struct symbol_table *symbols,
			struct linux_patches *patches);
void linux_patches_free(struct linux_patches *patches);

/* The site that covers the address, or NULL. Of several, the one whose kind comes first. */
const struct linux_patch *linux_patch_at(const struct linux_patches *patches, uint64_t address);

const char *linux_patch_kind_name(enum linux_patch_kind kind);
