/* Reads the code under the last branches, to see whether it asked for the reset. */
#pragma once

#include "efi/harvest/last_branches.h"

/* In rising order of priority: the highest value among the CPUs is the machine's. */
enum trace_ending {
	ENDING_UNKNOWN,            /* no trace reaches the reset, or its code is not in RAM */
	ENDING_IDLES,              /* at a hlt, or in a loop that only waits */
	ENDING_WAITS,              /* in any other loop */
	ENDING_STOPS,              /* in the middle of its work */
	ENDING_MAY_REQUEST_RESET,  /* in a way that no trace would show */
	ENDING_MAY_FOLLOW_REQUEST, /* which has left the trace since */
	ENDING_REQUESTS_RESET,
	ENDING_LAST_RESORT, /* one of the next two just after a delay, as if a reset was late */
	ENDING_AFTER_LIDT,  /* it stops just after loading an IDT, by a trap or by an interrupt */
	ENDING_BREAKPOINT,  /* an int3, which is how a kernel triple-faults on purpose */
};

/* What is known of a reboot without the trace. */
enum reboot_evidence {
	REBOOT_RULED_OUT, /* Linux logged a halt, or lbrhook.ko would have left a mark */
	REBOOT_IN_DOUBT,
	REBOOT_LOGGED,
};

/* What is known of the last boot's ways to reset the machine, beside the usual ports. */
struct reset_ways {
	bool has_register_in_memory; /* the FADT's reset register is no I/O port */
	bool is_linux_or_xen;
	enum reboot_evidence reboot;
};

enum trace_ending trace_ending_of(const struct branch_list *list,
				  const struct virtual_memory *space, struct reset_ways ways);

/* The same, but code that is not found is sought at the usual offsets, and added to `space`. */
enum trace_ending trace_ending_search(const struct branch_list *list, struct virtual_memory *space,
				      struct reset_ways ways);

/*
 * Whether this CPU, which has a branch, faulted whatever the others did. Their reset can stop a
 * healthy CPU anywhere: at a system instruction, in an interrupt, or in code that is not in RAM.
 */
bool trace_shows_fault(const struct branch_list *list, const struct virtual_memory *space);

/*
 * Whether it ends where a kernel that waits for a reset could be: not at a wild address, in a
 * recursion, or at a rare system instruction outside a loop. `physical` gets the last branch's
 * target.
 */
bool trace_ends_in_ordinary_code(const struct branch_list *list, const struct virtual_memory *space,
				 uint64_t *physical);
