/*
 * Decodes a PT stream to branches, in batches. libipt's flow decoders assume one version of the
 * code, and on a mismatch give up until the next PSB. This decoder tries the other variants of the
 * patch sites that it has just passed, and failing that resumes at the next address in the packets.
 */
#pragma once

#include "dump/flow/pt/walk.h"

/* Keeps its code cache from batch to batch. Each thread has its own decoder. */
struct decoder {
	struct code_cache code;
	struct walker walker;
	size_t trial_budget, rival_budget; /* in blocks */
	size_t doubtful_event;             /* from this event on, the packets may be stale */
	bool is_skimming;       /* set by a caller that will keep only the last few branches */
	bool doubts_generation; /* the batch fitted better with the alternatives toggled */
};

struct decoder *decoder_open(const struct address_space *space);
/* Forgets what it assumed for the stream before, and keeps the decoded code. */
void decoder_begin(struct decoder *decoder, const struct pt_data *data);
/* The caller sets the batch's start and end. The batch's lists are reused. */
void decoder_run(struct decoder *decoder, struct batch *batch);
void decoder_close(struct decoder *decoder);
