#include "dump/base/cache_folder.h"

#include <fcntl.h>
#include <lzma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "dump/base/memory.h"
#include "dump/base/sort.h"

/* Only files with these endings are ever removed, whichever folder the user has named. */
#define WHOLE_ENDING ".lbrdump"
#define PARTIAL_ENDING ".lbrdump-partial"
#define SIZE_LIMIT MIB(512)
#define BLOCK_SIZE KIB(64)
#define FREE_SPACE_PER_BYTE 10
#define LEAST_ROOM MIB(128)

static char *folder_path(void)
{
	const char *named = getenv("LBRDUMP_CACHE"), *caches = getenv("XDG_CACHE_HOME");
	const char *home = getenv("HOME");

	if (named)
		return named[0] ? xstrdup(named) : NULL;
	if (caches && caches[0] == '/')
		return xformat("%s/lbrdump", caches);
	/* An initramfs has "/" for a home, and its files take RAM. */
	return home && home[0] == '/' && home[1] && access(home, F_OK) == 0
		       ? xformat("%s/.cache/lbrdump", home)
		       : NULL;
}

static bool is_ours_or_roots(const struct stat *status)
{
	return status->st_uid == geteuid() || status->st_uid == 0;
}

static bool is_ours_alone(const struct stat *status)
{
	return status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

/* sudo can leave another user's HOME in place. Root then neither trusts it nor litters it. */
static bool make_folders(char *path)
{
	for (char *end = path; *end;) {
		struct stat link, target;

		end = strchrnul(end + 1, '/');
		char kept = *end;

		*end = '\0';
		(void)mkdir(path, S_IRWXU);
		bool is_trusted = lstat(path, &link) == 0 && is_ours_or_roots(&link) &&
				  stat(path, &target) == 0 && is_ours_or_roots(&target);
		*end = kept;
		if (!is_trusted)
			return false;
	}
	return true;
}

DIR *cache_folder_open(void)
{
	char *path = folder_path();
	DIR *folder = path && make_folders(path) ? opendir(path) : NULL;
	struct stat status;

	free(path);
	if (!folder || (fstat(dirfd(folder), &status) == 0 && is_ours_alone(&status)))
		return folder;
	closedir(folder);
	return NULL;
}

static bool ends_with(const char *name, const char *ending)
{
	const char *dot = strrchr(name, '.');

	return dot && strcmp(dot, ending) == 0;
}

int cache_folder_next(DIR *folder)
{
	for (const struct dirent *entry; (entry = readdir(folder));) {
		struct stat status;
		int descriptor = ends_with(entry->d_name, WHOLE_ENDING)
					 ? openat(dirfd(folder), entry->d_name,
						  O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)
					 : -1;

		if (descriptor < 0)
			continue;
		if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
		    is_ours_alone(&status))
			return descriptor;
		close(descriptor);
	}
	return -1;
}

static bool is_zero(struct span block)
{
	return block.data[0] == 0 && memcmp(block.data, block.data + 1, block.size - 1) == 0;
}

uint64_t cache_file_checksum(int descriptor, struct span bytes)
{
	uint64_t checksum = 0;

	for (size_t at = 0; at < bytes.size; at += BLOCK_SIZE) {
		struct span block = span_first(span_from(bytes, at), BLOCK_SIZE);
		bool is_hole = lseek(descriptor, (off_t)at, SEEK_DATA) >= (off_t)(at + block.size);

		if (!is_hole && !is_zero(block))
			checksum = lzma_crc64(block.data, block.size, checksum + at);
	}
	return checksum;
}

void cache_file_mark_used(int descriptor)
{
	(void)futimens(descriptor, NULL);
}

struct old_file {
	uint64_t used_at, size;
	char *name;
};

/* What a killed run left half written ages like the rest. */
static void remove_oldest(DIR *folder)
{
	LIST(struct old_file) files = { 0 };
	uint64_t total = 0;
	struct stat status;

	rewinddir(folder);
	for (const struct dirent *entry; (entry = readdir(folder));) {
		const char *name = entry->d_name;

		if ((!ends_with(name, WHOLE_ENDING) && !ends_with(name, PARTIAL_ENDING)) ||
		    fstatat(dirfd(folder), name, &status, AT_SYMLINK_NOFOLLOW) != 0)
			continue;
		LIST_ADD(files,
			 { (uint64_t)status.st_mtime, (uint64_t)status.st_size, xstrdup(name) });
		total += (uint64_t)status.st_size;
	}
	LIST_SORT(files);
	FOR_EACH(file, files) {
		if (total > SIZE_LIMIT)
			(void)unlinkat(dirfd(folder), file->name, 0);
		total -= file->size;
		free(file->name);
	}
	free(files.items);
}

/* Going past RLIMIT_FSIZE would end the program. */
static uint64_t room_in(DIR *folder)
{
	struct statvfs disk;
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || fstatvfs(dirfd(folder), &disk) != 0)
		return 0;
	return min_u64(min_u64(SIZE_LIMIT, limit.rlim_cur),
		       disk.f_bavail * disk.f_frsize / FREE_SPACE_PER_BYTE);
}

bool cache_draft_begin(struct cache_draft *draft, DIR *folder)
{
	*draft = (struct cache_draft){ .folder = folder, .room = room_in(folder) };
	if (draft->room < LEAST_ROOM)
		return false;
	draft->name = xformat("%d-%lx" PARTIAL_ENDING, getpid(), time(NULL));
	draft->descriptor = openat(dirfd(folder), draft->name,
				   O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
	if (draft->descriptor < 0)
		free(draft->name);
	return draft->descriptor >= 0;
}

/* Half of an unpacked kernel is zeros, and becomes holes. */
void cache_draft_append(struct cache_draft *draft, struct span bytes)
{
	draft->has_failed |= bytes.size > draft->room - draft->size;
	while (bytes.size && !draft->has_failed) {
		struct span block = span_first(bytes, BLOCK_SIZE);

		draft->has_failed =
			!is_zero(block) && pwrite(draft->descriptor, block.data, block.size,
						  (off_t)draft->size) != (ssize_t)block.size;
		draft->size += block.size;
		bytes = span_from(bytes, block.size);
	}
	if (!draft->has_failed)
		draft->has_failed = ftruncate(draft->descriptor, (off_t)draft->size) != 0;
}

void cache_draft_end(struct cache_draft *draft, const char *stem)
{
	int folder = dirfd(draft->folder);
	char *name = stem ? xformat("%s" WHOLE_ENDING, stem) : NULL;

	if (close(draft->descriptor) != 0 || draft->has_failed || !name ||
	    renameat(folder, draft->name, folder, name) != 0)
		(void)unlinkat(folder, draft->name, 0);
	remove_oldest(draft->folder);
	free(draft->name);
	free(name);
}
