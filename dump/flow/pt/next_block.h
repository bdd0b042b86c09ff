/* The block at the walker's position, with what a patch site or a doubt there asks of the walk. */
#pragma once

#include "dump/flow/pt/walk_log.h"

/*
 * Until ftrace_init() has run, each function starts with a call to __fentry__, which returns at
 * once. Its return is recognized here, or it could pass for a return from the function.
 */
static inline const struct block *settle_fentry(struct walker *walker, const struct block *block,
						const struct trace_event *event)
{
	struct patch_choice *choice = &walker->code->choices.items[block->choice - 1];
	struct position *at = &walker->at;
	uint8_t file_variant = choice->site.file_variant,
		nop_variant = choice->site.variant_count - 1;

	if (at->result_count || (event && event->kind == EVENT_RESULTS))
		at->calls_fentry = false;
	else if (event && event->kind == EVENT_TARGET)
		at->calls_fentry = event->to == choice->site.address + choice->site.size;
	else if (event && event->kind == EVENT_LEAVE)
		at->calls_fentry = event->has_to && event->to == site_file_callee(&choice->site);
	choice->variant = at->calls_fentry ? file_variant : nop_variant;
	return block->variant == choice->variant ? block
						 : code_block(walker->code, at->address, at->bits);
}

static inline bool is_unsettled(const struct code_cache *code, uint32_t number)
{
	struct patch_choice *choice = &code->choices.items[number - 1];

	if (choice->settled_in != code->epoch && !code_rivals(code, number))
		choice->settled_in = code->epoch;
	return choice->settled_in != code->epoch;
}

/* NULL if the block starts a patch site that has to be examined first. */
static inline const struct block *next_block(struct walker *walker, const struct trace_event *event)
{
	struct code_cache *code = walker->code;
	const struct block *block = code_block(code, walker->at.address, walker->at.bits);

	if (!(block->traits & code->watched_traits))
		return block;
	if (block->traits & BLOCK_IS_FENTRY) {
		block = settle_fentry(walker, block, event);
	} else if (block->traits & BLOCK_STARTS_SITE && !walker->is_trial) {
		if (!walker->has_examined && walker->at.event >= walker->first_examined &&
		    is_unsettled(code, block->choice))
			return NULL;
		if (block->traits & BLOCK_FORKS)
			walker->forks[walker->fork_count++ % REMEMBERED_FORKS] =
				(struct fork){ walker->at, block->choice };
		walker->has_examined = false;
	}
	if (block->traits & BLOCK_IS_LOGGED && !walker->is_trial)
		walk_log_block(walker, block);
	return block;
}
