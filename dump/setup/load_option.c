#include "dump/setup/load_option.h"

#include <efivar/efiboot.h>
#include <stdlib.h>

#include "boot/trace/utf.h"
#include "dump/host/esp.h"

#define LOAD_OPTION_ACTIVE 1U
#define OPTION_HEADER_SIZE 6
#define DEVICE_PATH_CAPACITY 1024

static const char *text_of_utf16(struct span units, struct strings *strings)
{
	size_t capacity = units.size / 2 * 3 + 1, length = 0;
	char *text = xcalloc(capacity, 1);

	utf8_append_utf16(text, capacity, &length, units);
	return strings_adopt(strings, text);
}

/* Binary data, and 8-bit text, give themselves away by a first character outside ASCII. */
static const char *read_arguments(struct span data, struct strings *strings)
{
	const char *text = text_of_utf16(data, strings);

	for (struct span rest = span_of_text(text); rest.size;) {
		uint32_t character = utf8_take(&rest);

		if (character == UTF_REPLACEMENT ||
		    (utf_is_control(character) && character != '\t' && character != '\n' &&
		     character != '\r'))
			return NULL;
	}
	return (uint8_t)text[0] < 0x80 ? text : NULL;
}

static void read_node(efidp_header header, struct span node, struct strings *strings,
		      struct load_option *option)
{
	struct span body = span_from(node, sizeof(header));

	if (header.type == EFIDP_MESSAGE_TYPE)
		option->is_off_disk |= header.subtype == EFIDP_MSG_MAC_ADDR;
	if (header.type != EFIDP_MEDIA_TYPE)
		return;
	if (header.subtype == EFIDP_MEDIA_HD)
		option->is_off_disk |= !span_read(node, 0, &option->drive, sizeof(option->drive));
	else if (header.subtype == EFIDP_MEDIA_FILE) /* several are the parts of one path */
		option->path = strings_format(strings, "%s\\%s", option->path,
					      text_of_utf16(body, strings));
	else
		option->is_off_disk = true;
}

/* Avoids efidp_next_node(), which does not know where the path's bytes end. */
static bool read_device_path(struct span path, struct strings *strings, struct load_option *option)
{
	efidp_header header;
	struct span node;

	while (span_read(path, 0, &header, sizeof(header)) && header.length >= sizeof(header) &&
	       span_slice(path, 0, header.length, &node)) {
		if (header.type == EFIDP_END_TYPE) {
			if (option->path[0])
				option->path = strings_adopt(strings, esp_tidy_path(option->path));
			return true;
		}
		read_node(header, node, strings, option);
		path = span_from(path, node.size);
	}
	return false;
}

bool load_option_parse(struct span bytes, struct strings *strings, struct load_option *option)
{
	/*
	 * libefiboot reads a description up to its terminator, even past the size that it is given.
	 */
	efi_load_option *padded = xcalloc(bytes.size + 2 * sizeof(uint16_t), 1);
	unsigned char *data;
	size_t data_size;

	*option = (struct load_option){ .description = "", .path = "" };
	bool is_sound = span_read(bytes, 0, padded, bytes.size) &&
			efi_loadopt_optional_data(padded, bytes.size, &data, &data_size) == 0;
	if (is_sound) {
		const char *description =
			(const char *)efi_loadopt_desc(padded, (ssize_t)bytes.size);
		size_t path_size = efi_loadopt_pathlen(padded, (ssize_t)bytes.size);

		option->is_active = efi_loadopt_attrs(padded) & LOAD_OPTION_ACTIVE;
		option->description = strings_format(strings, "%s", description ? description : "");
		option->arguments = read_arguments(span_of(data, data_size), strings);
		is_sound = read_device_path(span_of(data - path_size, path_size), strings, option);
	}
	free(padded);
	return is_sound;
}

/* 0 if it does not fit. */
static ssize_t make_device_path(const struct load_option *option,
				uint8_t path[DEVICE_PATH_CAPACITY])
{
	ssize_t size = sizeof(option->drive);

	memcpy(path, &option->drive, sizeof(option->drive));
	ssize_t file =
		efidp_make_file(path + size, DEVICE_PATH_CAPACITY - size, (char *)option->path);
	if (file < 0)
		return 0;
	size += file;
	ssize_t end = efidp_make_end_entire(path + size, DEVICE_PATH_CAPACITY - size);
	return end < 0 ? 0 : size + end;
}

bool load_option_make(const struct load_option *option, struct buffer *bytes, struct error *error)
{
	uint8_t path[DEVICE_PATH_CAPACITY] = { 0 };
	ssize_t path_size = make_device_path(option, path);
	size_t length = strlen(option->arguments);
	size_t data_size = length ? (length + 1) * sizeof(uint16_t) : 0;
	size_t capacity = OPTION_HEADER_SIZE + 2 * (strlen(option->description) + 1) +
			  sizeof(path) + data_size;
	uint16_t *data = xcalloc(length + 1, sizeof(*data));

	for (size_t i = 0; i < length; i++)
		data[i] = (uint8_t)option->arguments[i];
	*bytes = (struct buffer){ .data = xcalloc(capacity, 1) };
	ssize_t size = !path_size ? -1
				  : efi_loadopt_create(bytes->data, (ssize_t)capacity,
						       LOAD_OPTION_ACTIVE, (efidp)path, path_size,
						       (unsigned char *)option->description,
						       (uint8_t *)data, data_size);
	free(data);
	if (size < 0) {
		buffer_free(bytes);
		return fail(error, "libefiboot cannot make a boot entry for %s", option->path);
	}
	bytes->size = (size_t)size;
	return true;
}

/* Ignores start and size, as firmware does, since they change when a partition is moved. */
bool drive_node_same(const struct drive_node *a, const struct drive_node *b)
{
	size_t size = a->signature_type == EFIDP_HD_SIGNATURE_MBR ? 4 : sizeof(a->signature);

	return a->length && b->length && a->signature_type == b->signature_type &&
	       memcmp(a->signature, b->signature, size) == 0 &&
	       (a->signature_type == EFIDP_HD_SIGNATURE_GUID || a->partition == b->partition);
}
