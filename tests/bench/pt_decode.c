/*
 * Decodes all of CPU 0's PT to branches, with lbrdump's decoder or with a plain loop over libipt's
 * block decoder. Prints the seconds that took, the number of branches, and a hash of them.
 * Usage: pt_decode ours|libipt CAPTURE KERNEL SCRATCH-FILE
 */
#include <intel-pt.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "dump/analysis/report.h"
#include "dump/flow/pt/pipeline.h"

#define ROUND 1000
#define CACHE_LIMIT MIB(1024)

struct digest {
	uint64_t count, hash;
	uint64_t hash_of_rounds; /* libipt guesses a few more branches past the last packet */
	uint64_t source;         /* of a branch whose target libipt has yet to give, or 0 */
	uint64_t untaken;        /* where it goes if it is not taken, or 0 */
};

static void add(struct digest *digest, uint64_t from, uint64_t to)
{
	digest->count++;
	digest->hash = (digest->hash ^ from) * 0x9e3779b97f4a7c15 + to;
	if (digest->count % ROUND == 0)
		digest->hash_of_rounds = digest->hash;
}

static void add_batch(void *context, struct batch *batch)
{
	FOR_EACH(branch, batch->branches)
		add(context, branch->from, branch->to);
}

static void arrive(struct digest *digest, uint64_t address)
{
	if (digest->source && address != digest->untaken)
		add(digest, digest->source, address);
	digest->source = 0;
}

static int take_events(struct pt_block_decoder *decoder, int status, struct digest *digest)
{
	struct pt_event event;

	while (status >= 0 && (status & pts_event_pending)) {
		status = pt_blk_event(decoder, &event, sizeof(event));
		if (event.type == ptev_async_branch) {
			arrive(digest, event.variant.async_branch.from);
			add(digest, event.variant.async_branch.from, event.variant.async_branch.to);
		} else if (event.type == ptev_async_disabled) {
			arrive(digest, event.variant.async_disabled.at);
		} else if (event.type == ptev_disabled) {
			digest->source = 0;
		}
	}
	return status;
}

/* libipt does not say whether a conditional branch was taken, nor how long it is. */
static uint64_t after_conditional(struct span code, uint64_t base, uint64_t address)
{
	return address + (code.data[address - base] == 0x0f ? 6 : 2);
}

static void loop_over_blocks(struct pt_block_decoder *decoder, struct span code, uint64_t base,
			     struct digest *digest)
{
	struct pt_block block;

	for (int status; (status = pt_blk_sync_forward(decoder)) >= 0; digest->source = 0)
		while (take_events(decoder, status, digest) >= 0) {
			status = pt_blk_next(decoder, &block, sizeof(block));
			if (!block.ninsn)
				continue;
			arrive(digest, block.ip);
			/* It may leave the class of an iretq open. */
			bool is_branch = block.iclass > ptic_other ||
					 span_has_at(code, block.end_ip - base, "\x48\xcf", 2);
			digest->source = is_branch ? block.end_ip : 0;
			digest->untaken = block.iclass == ptic_cond_jump
						  ? after_conditional(code, base, block.end_ip)
						  : 0;
		}
}

/* The kernel's text as one file, with the saved pages laid over it. */
static struct span write_text(const struct address_space *space, const char *path, uint64_t *base)
{
	const struct placement *kernel = space->placements.all.items;
	struct span file = address_space_file_bytes(space, *base = kernel->binary->text_address +
								   kernel->bias);
	uint8_t *text = memcpy(xcalloc(file.size, 1), file.data, file.size);
	FILE *stream = fopen(path, "wb");

	for (size_t at = 0; at < file.size; at += SAVED_PAGE_SIZE) {
		struct span saved = span_first(address_space_trusted_bytes(space, *base + at),
					       min_u64(SAVED_PAGE_SIZE, file.size - at));

		(void)!span_read(saved, 0, text + at, saved.size);
	}
	if (stream) {
		fwrite(text, 1, file.size, stream);
		fclose(stream);
	}
	return span_of(text, file.size);
}

static void decode_with_libipt(struct span stream, const char *path, struct span text,
			       uint64_t base, struct digest *digest)
{
	struct pt_config config = { .size = sizeof(config),
				    .begin = (uint8_t *)stream.data,
				    .end = (uint8_t *)stream.data + stream.size,
				    .flags.variant.block = { .end_on_call = 1, .end_on_jump = 1 } };
	struct pt_image_section_cache *cache = pt_iscache_alloc(NULL);
	struct pt_block_decoder *decoder = pt_blk_alloc_decoder(&config);

	pt_iscache_set_limit(cache, CACHE_LIMIT);
	pt_image_add_cached(pt_blk_get_image(decoder), cache,
			    pt_iscache_add_file(cache, path, 0, text.size, base), NULL);
	loop_over_blocks(decoder, text, base, digest);
	pt_blk_free_decoder(decoder);
	pt_iscache_free(cache);
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int count, char **arguments)
{
	static struct report report;
	static struct library library = { .root = "" };
	static struct file_requests files;
	static struct span text;
	static struct buffer scratch;
	struct digest digest = { 0 };
	struct error error = { "wrong usage" };
	uint64_t base;

	heap_prepare();
	if (count == 5)
		LIST_ADD(files.all, { .path = arguments[3], .kind = BINARY_KERNEL });
	if (count != 5 || !source_open_file(arguments[2], &report.source, &error) ||
	    !report_build(&report, &files, &library, &error)) {
		fprintf(stderr, "%s\n", error.text);
		return 1;
	}
	const struct pt_data *data = &cpu_trace(report.crash.cpus.items, RECORDER_PT)->pt;
	text = write_text(&report.space, arguments[4], &base);
	struct span stream = pt_bytes_read(&data->bytes, 0, data->bytes.size, &scratch);
	double start = now();
	if (strcmp(arguments[1], "ours") == 0)
		pipeline_run(data, decoder_open(&report.space), 0, data->bytes.size, add_batch,
			     &digest);
	else
		decode_with_libipt(stream, arguments[4], text, base, &digest);
	printf("%f %lu %lx\n", now() - start, digest.count / ROUND * ROUND, digest.hash_of_rounds);
	return 0;
}
