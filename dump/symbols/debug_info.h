/* Source lines and inlined callers from DWARF, through libdw. */
#pragma once

#include <elfutils/libdw.h>

#include "dump/base/file.h"
#include "dump/objfile/elf_file.h"

#define MAX_INLINE_DEPTH 16

/* The strings belong to the debug_info. */
struct source_line {
	const char *function; /* demangled; NULL if not known */
	const char *file;
	unsigned line;
	const char *symbol; /* of a C++ or Rust function, else NULL */
};

/* The first is where the instruction comes from; each later one inlined the one before. */
struct source_lines {
	struct source_line frames[MAX_INLINE_DEPTH];
	size_t count;
};

struct debug_info;

/* NULL if the file has no DWARF. The file must outlive the result. */
struct debug_info *debug_info_open(const struct elf_file *file);
/*
 * The same in two halves, between which the caller can read the rest of the file. It saves memory
 * by releasing pages of the file's buffer, which must be unmodified.
 */
struct debug_info *debug_info_begin(const struct elf_file *file, struct buffer unchanged);
struct debug_info *debug_info_finish(struct debug_info *info);
void debug_info_close(struct debug_info *info);

struct source_lines debug_info_lines(struct debug_info *info, uint64_t address);

/* The file's .debug_frame, or NULL. */
Dwarf_CFI *debug_info_frames(struct debug_info *info);
