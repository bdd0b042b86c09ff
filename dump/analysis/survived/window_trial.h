/* Runs the window under one hypothesis, to find its first exception or interrupt. */
#pragma once

#include "boot/x86/delivery.h"
#include "dump/analysis/finding.h"
#include "dump/analysis/survived/assumed_machine.h"

enum first_event {
	FIRST_NONE,
	FIRST_FAULT,      /* the rules make the step's instruction, or its fetch, fault */
	FIRST_MISALIGNED, /* it faults if the stack is misaligned, which it is or may be */
	FIRST_POSSIBLE,   /* the rules cannot clear it, and it is the likeliest of those */
	FIRST_INTERRUPT,
	FIRST_LOST_MAPPING, /* the tables no longer map code that has just run */
};

struct derivation {
	struct hypothesis hypothesis;
	enum first_event first;
	const struct window_step *step;
	const struct window_step *earlier_access; /* one that may have faulted before it, or NULL */
	struct x86_event event;
	bool is_on_stack; /* the access that faults is to the stack */
	enum delivery_end end;
	struct known_bits stack_base;
	bool needs_stand_in_stack;
};

static inline bool ends_in_reset(const struct derivation *derivation)
{
	return derivation->first &&
	       (derivation->end == DELIVERY_SHUTDOWN || derivation->end == DELIVERY_REPEATS);
}

/* `finding` has what the rules on the branches alone conclude. */
struct derivation try_hypothesis(const struct window_states *states, const struct finding *finding,
				 struct hypothesis hypothesis);

/* The machine on which the derivation's first event strikes. */
void explained_machine(struct assumed_machine *result, const struct window_states *states,
		       const struct derivation *derivation);

/* Whether the same chain follows from what the trace proves, with no hypothesis. */
bool is_proven(const struct window_states *states, const struct finding *finding,
	       const struct derivation *derivation);
