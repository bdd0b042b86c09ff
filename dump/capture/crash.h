/* Everything that a capture says, decoded. All text in it is untrusted. */
#pragma once

#include "boot/trace/capture_format.h"
#include "boot/trace/decode.h"
#include "boot/x86/capture_state.h"
#include "dump/base/error.h"
#include "dump/capture/board_record.h"
#include "dump/capture/linux_notes.h"
#include "dump/capture/pt_bytes.h"
#include "dump/capture/source.h"
#include "dump/capture/surviving_tables.h"

/* Why branches are missing. From GAP_OTHER_RING on, a gap invalidates the call stack. */
enum gap {
	GAP_NONE,
	GAP_SKIPPED, /* lbrdump kept only the open calls of a long trace's older part */
	GAP_PAUSED,
	GAP_SUSPENDED,
	GAP_FILTERED,
	GAP_NO_CODE,
	GAP_TAIL, /* between the last packet that reached RAM and the oldest LBR record */
	GAP_OTHER_RING,
	GAP_MISFIT,
	GAP_OVERFLOW,
	GAP_DAMAGE,
};

/* Why a branch that was decoded from PT may never have been taken. */
enum doubt {
	DOUBT_UNKNOWN_CODE = 1 << 0, /* nothing confirms the code or the packets behind it */
	/* The others hold only if the kernel changed such code after the branch. */
	DOUBT_PATCH_SITE = 1 << 1, /* another variant of the site fits the packets too */
	DOUBT_STATIC_CALL = 1 << 2,
	DOUBT_NO_PATCH_TABLE = 1 << 3, /* no file says where the code can change */
	DOUBT_MODULE_FREED = 1 << 4,   /* another module may have lain at that address */
};

#define DOUBT_COUNT 5

/* Architectural LBR's FROM, out of a ring that is not traced. */
#define FILTERED_OUT UINT64_MAX

/* One recorded branch. */
struct trace_branch {
	uint64_t from, to;
	enum branch_type recorded_type;
	uint8_t doubts; /* enum doubt. If any, every output marks the branch as uncertain. */
	bool mispredicted;
	bool after_gap;     /* records between the one before and this one are lost */
	uint16_t since_gap; /* if so, how many bytes before `from` the trace resumed */
	/* Filled in from the code, by classify_branches() or by the PT decoder */
	enum branch_type type;
	uint8_t from_bits, to_bits; /* 16, 32 or 64 */
	uint8_t length;             /* of the branch instruction; 0 if not known */
	uint8_t gap;                /* enum gap; of PT only */
};

/* How a CPU of a large machine resembles several others. See pt_mark_waiting_cpus(). */
enum cpu_likeness {
	LIKENESS_NONE,
	LIKENESS_OF_ENDING, /* their LBRs end with the same branch */
	LIKENESS_UNKNOWN,   /* none of them has an LBR */
};

/* A PT stream. It turns into branches only once the code is known. */
struct pt_data {
	struct pt_bytes bytes;
	size_t doubtful_size; /* how many of the newest bytes may be stale */
	struct pt_settings armed;
	bool may_compress_returns, has_linear_addresses, is_placed_by_search;
	enum cpu_likeness likeness;
	/* Because of that likeness, files are tested against little or none of this trace. */
	bool is_scouted_in_part;
	/* Filled in by pt_decode() */
	size_t decoded_from, listed_from; /* offsets */
	uint64_t skipped_count;           /* of the branches between those two */
	size_t joined_count;              /* of the newest branches, which are LBR's */
	LIST(uint64_t) blind_targets;     /* targets in the packets whose code is missing */
	uint64_t dead_end;  /* a trap that the code leads to from the last branch, or 0 */
	enum gap final_gap; /* if the packets end elsewhere than the branches do */
	/* For each doubt, the offset before which a later change to the code makes it real */
	size_t patched_before[DOUBT_COUNT];
	uint8_t patched_here, patched_elsewhere; /* enum doubt, as this CPU and the others show */
	bool ends_at_init;
	bool lacks_calls;  /* some older open calls were dropped */
	bool has_tail_gap; /* some branches are missing before the joined ones */
};

/* Where in perf's text a trace comes from. Zero for any other trace. */
struct perf_sample {
	size_t line;
	size_t number, count; /* among the samples of its CPU, from 1 */
	bool has_cpu;         /* false if perf named no CPU, so 0 is assumed */
};

struct trace {
	enum recorder source;
	enum trace_end ended;
	const char *reason; /* why it is empty, with the remedy; NULL if it is not */
	unsigned filter;    /* enum trace_filter */
	LIST(struct trace_branch) branches; /* oldest first */
	size_t first_listed;     /* earlier entries are older calls that are still open */
	uint64_t older_lost;     /* records that the shim read, and this copy lacks */
	uint32_t firmware_count; /* newer records, left out as the firmware's */
	bool wrapped;
	bool is_unverified;        /* the vendor promises nothing about it after a reset */
	bool tail_uncertain;       /* the reset may have lost its newest records */
	bool is_cut_at_oops;       /* what the kernel did after the fault is cut off */
	bool is_last_mode_assumed; /* neither a record nor the code settles the last to_bits */
	bool has_last_exception;
	struct branch last_exception;
	struct pt_data pt;
	struct perf_sample perf;
};

struct cpu {
	uint32_t index;
	bool has_identity;
	struct cpu_identity identity;
	LIST(struct trace) traces;
	struct cpu_state state;       /* as far as the input gives it */
	struct record_catch caught;   /* its kind is 0 unless the monitor caught this CPU */
	LIST(struct x86_event) chain; /* if so, oldest first */
};

struct image {
	uint64_t base, size;
	enum image_role role;
	const char *path, *name;
};

struct build_id {
	uint64_t address;
	struct span bytes;
};

struct code_block {
	uint64_t address;
	struct span bytes;
	bool is_exact; /* copied before any firmware ran */
};

struct memory_block {
	struct record_memory head;
	struct span bytes;
};

/* Spans point into the source, which must outlive this. */
struct crash {
	const struct source *source;
	bool has_harvest, has_boot, has_kernel;
	struct record_harvest harvest;
	struct record_boot boot;
	struct record_kernel kernel;
	const char *loader_path, *banner; /* NULL if not known */
	LIST(struct cpu) cpus;            /* by index */
	LIST(struct image) images;
	LIST(struct build_id) build_ids;
	LIST(struct code_block) code;
	LIST(struct memory_block) memory; /* by physical address */
	struct span kernel_log;           /* the end of Linux's log, as lines of text */
	struct surviving_tables tables;
	struct linux_notes linux_notes;
	struct board_record board;
	bool is_damaged;
	struct strings warnings, strings;
};

/* False if the bytes are no capture. Free the crash either way. */
MUST_CHECK bool crash_from_capture(const struct source *source, struct crash *crash,
				   struct error *error);
/* Each line becomes one trace of the CPU that it names, or else of CPU 0. */
MUST_CHECK bool crash_from_brstack(const struct source *source, struct crash *crash,
				   struct error *error);
/* The file becomes the one trace of CPU 0. */
MUST_CHECK bool crash_from_pt(const struct source *source, struct crash *crash,
			      struct error *error);
/* Each core whose registers the board recorded becomes a CPU. */
MUST_CHECK bool crash_from_board(const struct source *source, struct crash *crash,
				 struct error *error);
void crash_free(struct crash *crash);

bool crash_has_branches(const struct crash *crash);
bool crash_has_packets(const struct crash *crash);
/* Whether lbrhook.ko made the capture on a machine that is still running. */
bool crash_is_live(const struct crash *crash);
/* Whether an oops, a PEBS sample or a CPU's RIP gives an address to name, even without a branch. */
bool crash_has_noted_places(const struct crash *crash);
/* The first CPU that the monitor caught, or NULL. */
const struct cpu *crash_caught_cpu(const struct crash *crash);
/* The linear address of the instruction that the CPU was at. False if that was not recorded. */
bool cpu_recorded_ip(const struct cpu *cpu, uint64_t *ip);
/* 16, 32 or 64 by its registers, or 0 if they do not tell. */
unsigned cpu_code_bits(const struct cpu *cpu);
/* The CPU of that APIC id, or NULL. */
struct cpu *crash_cpu_with(const struct crash *crash, uint32_t apic_id);
/* The first of that recorder, or NULL. */
struct trace *cpu_trace(const struct cpu *cpu, enum recorder source);
const struct image *crash_image_at(const struct crash *crash, uint64_t address);

/* The cause and the remedy, in one sentence. */
const char *reason_text(struct strings *strings, uint32_t reason);
const char *recorder_name(enum recorder recorder);
const char *trace_end_name(enum trace_end end);

/* The gap's name in JSON, and its description in the report. */
const char *gap_name(enum gap gap);
const char *gap_text(enum gap gap);

static inline bool gap_ends_calls(const struct trace_branch *branch)
{
	return branch->after_gap && (branch->gap == GAP_NONE || branch->gap >= GAP_OTHER_RING);
}

/* Whether it is a PT trace whose last packets were almost certainly lost. */
static inline bool has_lost_its_tail(const struct trace *trace)
{
	return trace->source == RECORDER_PT && trace->tail_uncertain;
}
