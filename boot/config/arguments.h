/* The shim's own command line: [WORD]... [LOADER [ARGUMENT]...], as docs/boot-chains.md has it. */
#pragma once

#include "boot/config/config.h"

struct arguments {
	bool self_test;
	bool harvest_only;
	bool catches;
	bool has_next_boot;
	uint16_t next_boot;
	char loader[PATH_CAPACITY]; /* as it was typed; empty if there is none */
	char options[OPTIONS_CAPACITY];
};

struct argument_context {
	const char *own_path; /* a shell puts the program's name first, and others do not */
	bool (*is_file)(const char *name, void *context);
	void *context;
	void (*complain)(const char *message);
};

/* `text` is UTF-16. Firmware also passes binary data there, which is ignored in silence. */
void arguments_parse(struct span text, const struct argument_context *context,
		     struct arguments *arguments);
