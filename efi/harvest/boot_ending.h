/* How the last boot ended, by the traces of all its CPUs and by what its kernel is able to do. */
#pragma once

#include "efi/harvest/trace_ending.h"

/* Whether an untraced CPU may have asked for the reset. */
enum other_cpus {
	OTHER_CPUS_RULED_OUT,
	OTHER_CPUS_POSSIBLE,
	OTHER_CPUS_BY_IMAGE, /* if the kernel's image shows that it can start them */
};

struct ending_context {
	struct reset_ways ways;
	uint64_t reset_system; /* the address of the firmware's ResetSystem() */
	enum other_cpus other_cpus;
};

enum trace_ending last_boot_ending(const struct virtual_memory *space,
				   struct ending_context context);
