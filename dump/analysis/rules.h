/* The rules behind the verdict. Each returns true, with the finding filled in, if it applies. */
#pragma once

#include "dump/analysis/entry_kind.h"
#include "dump/analysis/finding.h"

bool rule_oops(struct finding *finding);
bool rule_waiting_panic(struct finding *finding);
bool rule_reboot(struct finding *finding);
bool rule_wild_branch(struct finding *finding);
bool rule_refused_branch(struct finding *finding);
bool rule_nested_interrupts(struct finding *finding);
bool rule_exception_loop(struct finding *finding);
bool rule_stack_overflow(struct finding *finding);
bool rule_hang(struct finding *finding);
/* These two always apply, so each ends a list of rules. */
bool rule_window(struct finding *finding);
bool rule_lost_tail(struct finding *finding);

/* The rest are helpers that the rules share. */

/* Whether the trace ends in a loop that the CPU most likely never left. */
bool loop_waits(const struct replay *replay);
/*
 * Whether it stopped for good in the handler of a fault, and so did not just wait for other CPUs.
 */
bool has_given_up(const struct finding *finding);

/* The summary starts with "CPU n ", and the format continues it. Returns true. */
__attribute__((format(printf, 3, 4))) bool conclude(struct finding *finding, enum verdict_kind kind,
						    const char *format, ...);

/* Concludes that the first suspect faulted. There must be one. */
void conclude_on_first_suspect(struct finding *finding, bool is_likely);

/* Puts a guessed cause before the other guesses. */
void lead_with_guess(struct finding *finding, enum cause_area area, const char *summary);

/* Adds the image's load address to the summary, if the cause is a misaligned large page. */
void note_misaligned_image(struct finding *finding);

/* Suspects are kept in the order of their scores. An address is listed once. */
void suspect(struct finding *finding, struct insn_info info, unsigned score, const char *reason);
void suspect_branch(struct finding *finding, const struct folded_branch *folded, unsigned score,
		    const char *reason);
void suspect_window(struct finding *finding, const struct window *window);

/* Whether the trace shows this very instruction completing before. */
bool ran_before(const struct replay *replay, const struct insn_info *info);
/* An instruction's score, adjusted for the rest of the window and for what has run before. */
unsigned score_in_window(const struct replay *replay, const struct window *window,
			 const struct insn_info *info);
/* The highest such score before `end`, or in the whole window if `end` is NULL. */
unsigned top_score_before(const struct replay *replay, const struct insn_info *end);
/*
 * The first instruction from `start` up to `end` that follows a pointer and has not run before.
 * Either bound may be NULL.
 */
const struct insn_info *untried_pointer(const struct replay *replay, const struct insn_info *start,
					const struct insn_info *end);

/* The place as text, which the finding owns. */
const char *name_of(struct finding *finding, uint64_t address);

/* "called", "returned to" or "branched to" */
const char *branch_verb(enum branch_type type);

/* Adds where the open exception struck, or else what the last-exception registers hold. */
void note_earlier_exception(struct finding *finding);

/* Adds what is known about a return that went wrong, and returns its cause in words. */
const char *explain_return(struct finding *finding, uint64_t expected, struct return_slot slot);

/* Whether the trace shows an instruction on that page completing, up to that branch. */
bool page_has_run(const struct flow *flow, const struct folded_branch *before, uint64_t address);
