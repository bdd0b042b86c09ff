/* Traces in the formats of other tools. */
#pragma once

#include "dump/flow/listing.h"
#include "dump/output/export/destination.h"

/* Which traces a format holds. */
enum scope {
	SCOPE_ONE_RECORDER, /* of one CPU */
	SCOPE_EACH_CPU,     /* one recorder of each */
	SCOPE_EVERYTHING,   /* the PEBS samples too */
};

struct export;

struct export_format {
	const char *name;
	enum scope scope;
	enum content content;
	bool is_raw_pt; /* it holds packets, and not branches */
	/* It need not check the stream for errors. */
	bool (*write)(struct export *export, struct error *error);
};

struct export_request {
	const struct export_format *format;
	const char *output; /* or NULL */
	bool has_cpu, has_recorder;
	uint32_t cpu;
	enum recorder recorder;
};

/* One trace, and how much of it is exported. */
struct part {
	const struct finding *finding; /* of its CPU */
	struct listing listing;
	uint64_t count; /* of its branches that have been written */
};

/* Empty when zeroed. */
struct export
{
	const struct report *report;
	struct destination destination;
	LIST(struct part) parts;
	LIST(const struct record_sample *) samples;
	struct strings notes; /* what the user should know of the result */
	struct strings strings;
};

#define EXPORT_FORMAT_NAMES "brstack, pt, perfetto or sqlite"

/* NULL if there is none. */
const struct export_format *export_format_named(const char *name);

/* Fills in the parts and samples. If there are none, fails and says what the input does have. */
MUST_CHECK bool export_choose(struct export *export, const struct export_request *request,
			      struct detail detail, struct error *error);
void export_free(struct export *export);

/* For the writers */

/*
 * `number` counts from 1. It is 0 for an older branch, which tells only of the calls that are open.
 */
typedef void branch_taker(void *context, const struct trace_branch *branch, uint64_t number);
void part_replay(struct part *part, branch_taker *take, void *context);

/* A note on what a replayed part leaves out of the CPU's execution, or NULL. */
const char *part_extent(struct export *export, const struct part *part);

bool export_brstack(struct export *export, struct error *error);
bool export_pt(struct export *export, struct error *error);
bool export_perfetto(struct export *export, struct error *error);
bool export_sqlite(struct export *export, struct error *error);
