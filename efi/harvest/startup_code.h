/* Recognises the real-mode code with which a kernel starts other CPUs. */
#pragma once

#include "efi/harvest/own_kernel.h"

/* A start-up IPI enters a page at its first byte, and the way to protected mode is short. */
#define STARTUP_CODE_SIZE 512

bool holds_startup_code(struct ram_reader ram, uint64_t page);

/* In rising order of priority. */
enum cpu_starter {
	STARTER_UNKNOWN,   /* it has no such code, but its boot loader may */
	STARTER_NO_LOADER, /* nor does the boot protocol that it asks for start any */
	STARTER_FOUND,     /* it has such code, or asks its boot loader to start the CPUs */
};

enum cpu_starter cpu_starter_in(const struct own_kernel *kernel);

/* By itself or through its loaders. True also if a part of them is lost. */
bool kernel_can_start_cpus(const struct own_kernel *kernel);
