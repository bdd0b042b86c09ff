/* The arrays of branches and of calls. */
#pragma once

#include "dump/base/pair_map.h"
#include "dump/flow/basic_block.h"
#include "dump/flow/listing.h"
#include "dump/output/json/place.h"

/* Serves all the traces of a report. Set the first three members and zero the rest. */
struct json_listings {
	struct json *json;
	const struct address_space *space;
	struct detail detail;
	/*
	 * Each place is encoded once: a long trace has few addresses, and DWARF lookups are slow.
	 */
	struct pair_map place_numbers;
	struct strings places;
	struct basic_block block;
	struct listing current;
};

/* Adds the trace's arrays, and the keys that say what they leave out, to the open object. */
void json_add_listings(struct json_listings *listings, const struct trace *trace);
void json_listings_free(struct json_listings *listings);
