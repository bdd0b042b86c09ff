#include "tests/unit/build_blob.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void blob_assert_mentions(struct error error, const char *part, const char *file, int line)
{
	if (!strstr(error.text, part))
		_assert_string_equal(error.text, part, file, line);
}

void blob_pad_to(struct buffer *blob, size_t size)
{
	assert_true(size >= blob->size);
	blob->data = xreallocarray(blob->data, size, 1);
	memset(blob->data + blob->size, 0, size - blob->size);
	blob->size = size;
}

void blob_add(struct buffer *blob, struct span bytes)
{
	blob_pad_to(blob, blob->size + bytes.size);
	if (bytes.size)
		memcpy(blob->data + blob->size - bytes.size, bytes.data, bytes.size);
}

void blob_add_string(struct buffer *blob, const char *text)
{
	blob_add(blob, span_of(text, strlen(text) + 1));
}

void blob_add_number(struct buffer *blob, uint64_t value, size_t size)
{
	blob_add(blob, span_of(&value, size));
}

void blob_align(struct buffer *blob, size_t alignment)
{
	blob_pad_to(blob, align_up(blob->size, alignment));
}

void blob_set(struct buffer *blob, size_t offset, uint64_t value, size_t size)
{
	assert_true(offset + size <= blob->size);
	memcpy(blob->data + offset, &value, size);
}

struct buffer blob_copy(struct span bytes)
{
	struct buffer copy = { 0 };

	blob_add(&copy, bytes);
	return copy;
}

char *blob_save(struct span bytes)
{
	const char *folder = getenv("TMPDIR");
	char *path = xformat("%s/lbrdump-test-XXXXXX", folder ? folder : P_tmpdir);
	int descriptor = mkstemp(path);

	assert_true(descriptor >= 0);
	assert_int_equal(write(descriptor, bytes.data, bytes.size), bytes.size);
	close(descriptor);
	return path;
}

void blob_remove(char *path)
{
	unlink(path);
	free(path);
}

struct buffer blob_from_tool(const char *command, struct span input)
{
	char *in = blob_save(input), *out = blob_save(span_of_text(""));
	char *line = xformat("IN='%s'; (%s) <\"$IN\" >'%s'", in, command, out);
	struct buffer output;
	struct error error;

	assert_int_equal(system(line), 0);
	assert_true(file_read(out, MIB(256), &output, &error));
	free(line);
	blob_remove(in);
	blob_remove(out);
	return output;
}

char *blob_debian_kernel(const char *series)
{
	const char *cache = getenv("XDG_CACHE_HOME");
	bool is_set = cache && *cache;
	char *path = xformat("%s%s/lbrshim/kernels/%s/vmlinuz", is_set ? cache : getenv("HOME"),
			     is_set ? "" : "/.cache", series);

	if (access(path, R_OK) == 0)
		return path;
	print_message("%s is absent; `make deps` fetches it\n", path);
	free(path);
	skip();
	return NULL;
}

size_t blob_try_every_cut(struct span bytes, bool (*accepts)(struct span))
{
	size_t accepted = 0;

	for (size_t size = 0; size < bytes.size; size++) {
		struct buffer copy = blob_copy(span_first(bytes, size));

		accepted += accepts(buffer_span(copy));
		buffer_free(&copy);
	}
	return accepted;
}

size_t blob_try_every_flip(struct span bytes, bool (*accepts)(struct span))
{
	struct buffer copy = blob_copy(bytes);
	size_t accepted = 0;

	for (size_t bit = 0; bit < bytes.size * 8; bit++) {
		copy.data[bit / 8] ^= (uint8_t)BIT64(bit % 8);
		accepted += accepts(buffer_span(copy));
		copy.data[bit / 8] = bytes.data[bit / 8];
	}
	buffer_free(&copy);
	return accepted;
}
