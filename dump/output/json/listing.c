#include "dump/output/json/listing.h"

#include "dump/output/progress.h"

/* Above what the default region's BTS ring holds. */
#define USUAL_COUNT 100000

static const char *encoded_place(struct json_listings *listings, uint64_t address)
{
	size_t *number = pair_map_at(&listings->place_numbers, address, 0);

	if (!*number) {
		char *text;
		size_t size;
		struct json encoder = { .stream = xopen_memstream(&text, &size) };

		json_place(&encoder, NULL, listings->space, address);
		fclose(encoder.stream);
		strings_adopt(&listings->places, text);
		*number = listings->places.all.count;
	}
	return listings->places.all.items[*number - 1];
}

static void add_instructions(struct json_listings *listings, const struct entry *entry)
{
	struct trace_branch branches[2];
	struct trace pair = entry_as_trace(&listings->current, entry, branches);
	struct json *json = listings->json;
	char text[INSN_TEXT_SIZE];

	if (!basic_block_before(&listings->block, listings->space, &pair, pair.branches.count - 1))
		return;
	json_begin_array(json, "instructions");
	for (size_t i = 0; i < listings->block.count; i++) {
		insn_format(&listings->block.insns[i], text);
		json_begin_object(json, NULL);
		json_address(json, "address", listings->block.insns[i].address);
		json_text(json, "instruction", text);
		json_end_object(json);
	}
	json_end_array(json);
}

static void add_entry(void *context, const struct entry *entry)
{
	struct json_listings *listings = context;
	const struct trace_branch *branch = &entry->branch;
	struct json *json = listings->json;

	json_begin_object(json, NULL);
	json_encoded(json, "from", encoded_place(listings, branch->from));
	json_encoded(json, "to", encoded_place(listings, branch->to));
	json_text(json, "type", branch->type ? branch_type_name(branch->type) : NULL);
	json_flag(json, "mispredicted", branch->mispredicted);
	json_flag(json, "uncertain", branch->doubts);
	json_flag(json, "after_gap", branch->after_gap);
	json_text(json, "gap", branch->after_gap ? gap_name(branch->gap) : NULL);
	json_flag(json, "nested", entry->is_nested);
	json_flag(json, "tail_call", entry->is_tail_call);
	json_flag(json, "focus", entry->is_focus);
	if (listings->current.detail.calls) {
		json_number(json, "depth", entry->depth - listings->current.least_depth);
		json_number(json, "count", entry->count);
	} else if (listings->detail.insns) {
		add_instructions(listings, entry);
	}
	json_end_object(json);
}

/* The result is valid until the next call. */
static const struct listing *add_array(struct json_listings *listings, const struct trace *trace,
				       bool of_calls)
{
	struct listing *listing = &listings->current;

	*listing = (struct listing){ .trace = trace,
				     .space = listings->space,
				     .detail = listings->detail,
				     .show_progress = show_progress_beside_output };
	listing->detail.calls = of_calls;
	listing_plan(listing, USUAL_COUNT);
	json_begin_array(listings->json, of_calls ? "calls" : "branches");
	listing_stream(listing, add_entry, listings);
	json_end_array(listings->json);
	return listing;
}

void json_add_listings(struct json_listings *listings, const struct trace *trace)
{
	struct json *json = listings->json;
	const struct listing *branches = add_array(listings, trace, false);
	/*
	 * If no older PT was decoded for the listing, the first pass has counted what it skipped.
	 */
	uint64_t older = branches->first + (branches->older_size ? 0 : trace->pt.skipped_count);
	size_t undecoded = !listing_stops_short(branches) ? 0
			   : branches->older_size ? trace->pt.listed_from - branches->older_size
						  : trace->pt.decoded_from;

	json_flag(json, "unknown_symbol", branches->lacks_symbol);
	if (older)
		json_number(json, "older_branches_not_shown", older);
	if (undecoded)
		json_number(json, "older_bytes_not_decoded", undecoded);
	if (branches->is_counted && branches->first + branches->count < branches->total)
		json_number(json, "newer_branches_not_shown",
			    branches->total - branches->first - branches->count);
	if (!listings->detail.calls)
		return;
	const struct listing *calls = add_array(listings, trace, true);
	json_flag(json, "older_calls_not_shown", calls->first || listing_stops_short(calls));
}

void json_listings_free(struct json_listings *listings)
{
	pair_map_free(&listings->place_numbers);
	strings_free(&listings->places);
	basic_block_free(&listings->block);
}
