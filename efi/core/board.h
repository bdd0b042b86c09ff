/* Reads the self-test's report, for the shim and for lbrdump alike. */
#pragma once

#include "boot/trace/span.h"

/* What the self-test saw a triple fault do. */
enum board {
	BOARD_UNTESTED, /* or the test could not tell */
	BOARD_RESETS_WARM,
	BOARD_ANSWERS_WITH_INIT,
};

/* By its lines about the CPU and the firmware. Another machine's report counts for nothing. */
bool report_is_of(struct span report, const char *cpu_line, const char *firmware_line);

enum board board_from_report(struct span report);
