/*
 * Reads the records of the dead machine's state: registers, the monitor's catch and saved memory.
 */
#pragma once

#include "dump/capture/crash.h"

/* A real chain has at most six links, unless benign exceptions repeat. */
#define MAX_CHAIN_LENGTH 64
#define MAX_MEMORY_BLOCKS 262144
#define MAX_BLOCKS_IN_A_PAGE 2048

/* A record that is absent has the type 0. */
struct state_records {
	struct record registers, caught;
};

void machine_state_add_cpu(struct crash *crash, struct cpu *cpu,
			   const struct state_records *records);
void machine_state_add_memory(struct crash *crash, const struct record *record);

/* Call it after the last record. It fails if the capture is past one of the limits above. */
MUST_CHECK bool machine_state_finish(struct crash *crash, struct error *error);
