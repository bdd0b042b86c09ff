/* A guess at the cause of a crash that was not caught, from the tables that survived in RAM. */
#pragma once

#include "boot/trace/capture.h"
#include "efi/harvest/screen_text.h"

/* Adds nothing unless RAM holds just one IDT with gates, and that can deliver no fault. */
void screen_add_guessed_cause(struct screen_text *text, struct span capture);
