#include "dump/symbols/nearby_files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dump/base/pair_map.h"
#include "dump/base/unpack.h"
#include "dump/host/esp.h"
#include "dump/objfile/pe.h"

#define ESP_DEPTH 4
#define MAX_ENTRIES_IN_A_TREE 8192
#define HEAD_SIZE KIB(4)
/* A compressed file has to be unpacked to be told from an archive or an initrd. */
#define LARGEST_PACKED_FILE MIB(32)

static const char *const map_names[] = { "*.map",  "*.map.*",     "*.sym",
					 "*.syms", "System.map*", "*kallsyms*" };
static const char *const packed_non_programs[] = { "initr*", "*.img", "*.cpio*",
						   "*.tar*", "*.tgz", "*.lbr*" };

struct lister {
	struct library *library;
	struct nearby_files files;
	struct pair_map seen; /* by device and inode, as one ESP can be reached in several ways */
};

const char *nearby_esp(struct library *library, const struct crash *crash, size_t number)
{
	if (crash->source->esp && number-- == 0)
		return crash->source->esp;
	return esp_mount_points[number] ? strings_format(&library->strings, "%s%s", library->root,
							 esp_mount_points[number])
					: NULL;
}

static bool matches_any(const char *name, const char *const *patterns, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0)
			return true;
	return false;
}

static bool may_be_program(const FTSENT *entry)
{
	uint8_t bytes[HEAD_SIZE];
	int descriptor = open(entry->fts_path, O_RDONLY | O_CLOEXEC);

	if (descriptor < 0)
		return false;
	ssize_t size = read(descriptor, bytes, sizeof(bytes));
	struct span head = span_of(bytes, size < 0 ? 0 : (size_t)size);

	close(descriptor);
	return elf_has_magic(head) || pe_has_magic(head) ||
	       (is_packed(head) && (uint64_t)entry->fts_statp->st_size <= LARGEST_PACKED_FILE &&
		!matches_any(entry->fts_name, packed_non_programs, COUNT_OF(packed_non_programs)));
}

static void consider(struct lister *lister, const FTSENT *entry)
{
	struct kernel_summary summary;
	struct error ignored;
	enum binary_kind kind;

	if ((*pair_map_at(&lister->seen, entry->fts_statp->st_dev, entry->fts_statp->st_ino))++)
		return;
	if (matches_any(entry->fts_name, map_names, COUNT_OF(map_names)))
		kind = BINARY_MAP;
	else if (kernel_file_peek(entry->fts_path, &summary, &ignored))
		kind = BINARY_KERNEL;
	else if (may_be_program(entry))
		kind = fnmatch("vmlinu[xz]*", entry->fts_name, 0) == 0 ? BINARY_KERNEL
								       : BINARY_IMAGE;
	else
		return;
	/* A ".sym" file is often an ELF file without its code. */
	if (kind == BINARY_MAP && !fnmatch("*.sym*", entry->fts_name, 0) && may_be_program(entry))
		kind = BINARY_IMAGE;
	LIST_ADD(lister->files.all,
		 { strings_format(&lister->library->strings, "%s", entry->fts_path), kind });
}

/*
 * The files of /proc claim to be empty. Reading one can block, and /proc/kmsg loses what is read.
 */
static bool is_stored_file(const struct stat *status)
{
	return S_ISREG(status->st_mode) && status->st_size;
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void list_tree(struct lister *lister, const char *folder, int depth)
{
	char *const roots[] = { (char *)folder, NULL };
	FTS *tree = fts_open(roots, FTS_LOGICAL | FTS_NOCHDIR, by_name);
	size_t count = 0;

	for (FTSENT *entry; tree && count++ < MAX_ENTRIES_IN_A_TREE && (entry = fts_read(tree));) {
		if (entry->fts_info == FTS_D && entry->fts_level >= depth)
			fts_set(tree, entry, FTS_SKIP);
		else if (entry->fts_info == FTS_F && is_stored_file(entry->fts_statp))
			consider(lister, entry);
	}
	if (tree)
		fts_close(tree);
}

/* A pipe, standard input, /proc/lbrhook and the machine's own memory lie in no folder. */
static void list_capture_folder(struct lister *lister, const struct source *source)
{
	struct stat status;

	if (!source->name || source->origin == ORIGIN_REGION || source->origin == ORIGIN_ACPI ||
	    lstat(source->name, &status) != 0)
		return;
	char *path = S_ISLNK(status.st_mode) ? realpath(source->name, NULL) : xstrdup(source->name);

	if (path && stat(path, &status) == 0 && is_stored_file(&status))
		list_tree(lister, dirname(path), 1);
	free(path);
}

struct nearby_files nearby_files(struct library *library, const struct crash *crash)
{
	struct lister lister = { .library = library };
	const char *esp;

	list_capture_folder(&lister, crash->source);
	for (size_t i = 0; (esp = nearby_esp(library, crash, i)); i++)
		list_tree(&lister, esp, ESP_DEPTH);
	list_tree(&lister,
		  strings_format(&library->strings, "%s/usr/lib/debug/boot", library->root), 1);
	pair_map_free(&lister.seen);
	return lister.files;
}
