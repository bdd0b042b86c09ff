/*
 * Tests code against the recorded branches: each must leave from an instruction that can take it.
 */
#pragma once

#include "dump/symbols/binary.h"
#include "dump/symbols/evidence.h"

/* One or two short jumps can match a wrong file by chance. */
#define LEAST_EXACT_FITS 3

enum fit {
	FIT_NO_CODE,
	FIT_MISFIT,
	/* Possible only as an interrupt or exception, which any instruction can take. */
	FIT_INTERRUPT,
	FIT_POSSIBLE, /* a return or an indirect branch, or a site that Linux patches */
	FIT_EXACT,    /* a direct branch with that very target */
};

enum fit fit_to_memory(const struct memory_copy *memory, const struct sample *sample);

/* Distinct branches, by their fit. */
struct tally {
	unsigned exact, possible, interrupts, misfits;
};

struct score {
	struct tally all, recent;
	bool lacks_code; /* the file has no code, so only calls can be checked */
	bool last_misfits;
	/* Each counts once: a table of jumps to one place is the same in every file. */
	unsigned exact_targets;
	unsigned exact_calls; /* from one function to another */
	/* Distinct targets that start a symbol or the program, or follow a call. */
	unsigned landings;
	unsigned crossings; /* from one symbol to another, where the file has no code to check */
	unsigned blind_targets, blind_landings; /* the same for PT targets without code */
	unsigned entries_from_nowhere; /* recent direct branches into it, from no known image */
	unsigned same_in_memory, different_in_memory;
	bool is_same_at_rip; /* the saved code around a recorded RIP is the file's */
	size_t same_bytes;   /* tells apart two builds that both resemble the saved code */
	size_t records, fitting_records; /* with their repeats */
};

/* Scores the branches at or above `lowest`, with the file's addresses moved by `bias`. */
struct score score_of(const struct evidence *evidence, const struct binary *binary, uint64_t bias,
		      uint64_t lowest);

/* Whether there are more misfits than the correct file would have. */
bool score_has_many_misfits(struct score score);

/* Whether the branches show that this is not the code that ran. */
bool score_refutes(struct score score);

/* Whether most of the saved bytes around the address are the file's. */
bool memory_resembles(const struct memory_copy *memory, const struct binary *binary, uint64_t bias,
		      uint64_t address);

/* A quick approximation of score_has_many_misfits(), which rejects most candidate biases. */
bool is_hopeless(const struct evidence *evidence, const struct binary *binary, uint64_t bias,
		 uint64_t lowest);
