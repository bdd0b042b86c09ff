#include "dump/flow/pt/every_cpu.h"

#include <stdlib.h>

#include "dump/base/parallel.h"
#include "dump/flow/pt/decoder.h"
#include "dump/flow/pt/trace.h"

#define SCOUTED_SIZE KIB(48)
#define SEARCHED_FOR_CALLS MIB(4)
#define SEARCHED_WHILE_WAITING KIB(16)
#define KEPT_WHILE_WAITING 64
/* The report gives a line to this many CPUs, beside the one that it blames. */
#define EXAMPLES_OF_A_PLACE 5
/* The shares depend on the input alone, so that every host gives the same report. */
#define CPUS_IN_A_SHARE 128

/* What is done with each trace. The CPUs of one share have one decoder, and so one thread. */
struct decoding {
	struct crash *crash;
	const struct address_space *space;
	void (*decode)(struct trace *trace, struct decoder *decoder);
};

void pt_mark_waiting_cpus(struct crash *crash)
{
	struct pair_map endings = { 0 };

	FOR_EACH(cpu, crash->cpus) {
		const struct trace *lbr = cpu_trace(cpu, RECORDER_LBR);
		struct trace *pt = cpu_trace(cpu, RECORDER_PT);
		struct trace_branch last = { 0 };

		if (!pt || cpu->caught.kind)
			continue;
		if (lbr && lbr->branches.count)
			last = lbr->branches.items[lbr->branches.count - 1];
		if ((*pair_map_at(&endings, last.from, last.to))++ >= EXAMPLES_OF_A_PLACE)
			pt->pt.likeness = last.to ? LIKENESS_OF_ENDING : LIKENESS_UNKNOWN;
	}
	pair_map_free(&endings);
}

static void decode_share(void *context, size_t share)
{
	const struct decoding *decoding = context;
	size_t end = min_u64((share + 1) * CPUS_IN_A_SHARE, decoding->crash->cpus.count);
	struct decoder *decoder = decoder_open(decoding->space);

	for (size_t cpu = share * CPUS_IN_A_SHARE; cpu < end; cpu++)
		FOR_EACH(trace, decoding->crash->cpus.items[cpu].traces)
			if (trace->pt.bytes.size)
				decoding->decode(trace, decoder);
	decoder_close(decoder);
}

static void decode_shares(struct decoding decoding)
{
	parallel_for((decoding.crash->cpus.count + CPUS_IN_A_SHARE - 1) / CPUS_IN_A_SHARE,
		     decode_share, &decoding);
}

static void keep_newest(struct trace *trace, size_t count)
{
	size_t listed = trace->branches.count - trace->first_listed;
	struct trace_branch *all = trace->branches.items;

	if (listed <= count)
		return;
	const struct trace_branch *end = all + trace->branches.count;

	trace->branches.items = NULL;
	trace->branches.count = trace->first_listed = 0;
	for (const struct trace_branch *branch = end - count; branch < end; branch++)
		LIST_ADD(trace->branches, *branch);
	trace->pt.skipped_count += listed - count;
	trace->pt.lacks_calls = true;
	free(all);
}

static void scout(struct trace *trace, struct decoder *decoder)
{
	size_t known = decoder->code.blocks.count;

	if (trace->pt.likeness != LIKENESS_OF_ENDING)
		pt_decode_newest(trace, decoder, SCOUTED_SIZE);
	trace->pt.is_scouted_in_part = trace->pt.likeness && decoder->code.blocks.count == known;
	if (trace->pt.is_scouted_in_part)
		keep_newest(trace, KEPT_WHILE_WAITING);
}

void pt_scout(struct crash *crash)
{
	struct address_space space = { .crash = crash };

	if (!crash_has_packets(crash))
		return;
	memory_copy_init(&space.memory, crash);
	decode_shares((struct decoding){ crash, &space, scout });
	address_space_free(&space);
}

/*
 * A CPU can load a bad table, go idle like the others, and die at its next interrupt. So one that
 * ran such a load where no CPU before it did is kept whole. Without an LBR to show where it ended,
 * any new code counts.
 */
static void decode(struct trace *trace, struct decoder *decoder)
{
	const struct code_cache *code = &decoder->code;
	size_t blocks = code->blocks.count, loads = code->table_load_count;

	if (trace->pt.likeness) {
		decoder->is_skimming = true;
		pt_decode(trace, decoder, SEARCHED_WHILE_WAITING);
		decoder->is_skimming = false;
		if (trace->pt.likeness == LIKENESS_OF_ENDING ? code->table_load_count == loads
							     : code->blocks.count == blocks) {
			keep_newest(trace, KEPT_WHILE_WAITING);
			return;
		}
	}
	pt_decode(trace, decoder, SEARCHED_FOR_CALLS);
}

void pt_decode_every_cpu(struct crash *crash, const struct address_space *space)
{
	if (crash_has_packets(crash))
		decode_shares((struct decoding){ crash, space, decode });
}
