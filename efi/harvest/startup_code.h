/* Recognises the real-mode code that a kernel leaves in low memory to start other CPUs. */
#pragma once

#include "boot/x86/ram_reader.h"

/* A start-up IPI enters a page at its first byte, and the way to protected mode is short. */
#define STARTUP_CODE_SIZE 512

bool holds_startup_code(struct ram_reader ram, uint64_t page);
