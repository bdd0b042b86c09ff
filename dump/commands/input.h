/* From the operands to a report. */
#pragma once

#include "dump/commands/commands.h"

/* A report, and the files that it draws on. */
struct input {
	struct library library;
	struct report report;
};

/*
 * `name` is a file, a capture's number, "live", or NULL for what the options say. That there is no
 * capture is a report too. False, with nothing to free, if the input is unreadable.
 */
MUST_CHECK bool input_read(struct input *input, const char *name, const struct options *options,
			   struct error *error);
void input_free(struct input *input);

/* The parts of that, for commands whose reports share one library */

/* A number names a capture on the ESP, unless there is a file of that name. */
MUST_CHECK bool open_capture_named(const struct options *options, const char *name,
				   struct source *source, struct error *error);
void print_warnings(const struct report *report);
