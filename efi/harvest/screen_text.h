/* The lines of the crash screen, for a console of 80 by 25. */
#pragma once

#include "boot/trace/basics.h"

/* A character in the last column would make the console start a new line. */
#define SCREEN_WIDTH 79
/* This leaves two lines for prompts, and one for the cursor. */
#define SCREEN_PAGE_LINES 22
#define SCREEN_MOST_LINES (5 * SCREEN_PAGE_LINES)
/* As a file, in which each line ends in CR and LF. */
#define SCREEN_FILE_SIZE ((uint64_t)SCREEN_MOST_LINES * (SCREEN_WIDTH + 2))
#define SCREEN_SENTENCE_SIZE 400

struct screen_text {
	char lines[SCREEN_MOST_LINES][SCREEN_WIDTH + 1];
	unsigned count;
	unsigned first_page_end;
	unsigned public_end; /* the rest is Linux's log, which is saved only with save-memory */
};

/* Wraps the text at spaces, and indents what wraps. Lines past the last are dropped. */
__attribute__((format(printf, 2, 3))) void screen_add(struct screen_text *text, const char *pattern,
						      ...);
