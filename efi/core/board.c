#include "efi/core/board.h"

#include "efi/core/lines.h"

static const struct {
	const char *line_start;
	enum board board;
} resets[] = {
	{ "reset: warm", BOARD_RESETS_WARM },
	{ "reset: upgraded", BOARD_RESETS_WARM },
	{ "reset: init", BOARD_ANSWERS_WITH_INIT },
};

enum board board_from_report(struct span report, const char *cpu_line)
{
	struct line_reader reader;
	enum board board = BOARD_UNTESTED;
	bool is_this_cpu = false;

	lines_open(&reader, report);
	while (lines_next(&reader)) {
		struct span line = span_of(reader.text, reader.length);

		is_this_cpu |= span_equal(line, span_of_text(cpu_line));
		for (size_t i = 0; i < COUNT_OF(resets); i++) {
			struct span start = span_of_text(resets[i].line_start);

			if (span_has_at(line, 0, start.data, start.size))
				board = resets[i].board;
		}
	}
	return is_this_cpu ? board : BOARD_UNTESTED;
}
