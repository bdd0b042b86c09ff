/* How a boot ended, and why it left no trace. The values are stored, so none may change. */
#pragma once

#include "boot/trace/basics.h"

enum outcome {
	OUTCOME_UNTRACED = 0,
	OUTCOME_CLEAN = 1,
	OUTCOME_CRASHED = 2,
	OUTCOME_UNKNOWN = 3,
	OUTCOME_UNCLEAR = 4, /* it left a trace, but nothing tells a crash from a reboot */
};

enum reason {
	REASON_NONE = 0,
	/* Why a boot was not traced */
	REASON_NO_EARLIER_BOOT = 1,
	REASON_TRACE_OFF = 2,
	REASON_UNSUPPORTED_CPU = 3,
	REASON_HYPERVISOR = 4,
	REASON_FALLBACK = 5,
	REASON_THREE_STRIKES = 6,
	REASON_ARMING_FAILED = 7,
	REASON_ENDED_CLEANLY = 8,
	REASON_NOTHING_STARTED = 9,
	REASON_SELF_TEST = 10,
	/* Why a trace is empty */
	REASON_COLD_RESET = 11,
	REASON_RAM_LOST = 12,
	REASON_RAM_WIPE_REQUESTED = 13,
	REASON_INIT = 14,
	REASON_LINUX_STOPPED_LBR = 15,
	REASON_LBR_CLEARED = 16,
	REASON_LBR_LOST_AT_RESET = 17,
	REASON_FIRMWARE_RECORDS = 18,
	REASON_STALE_RECORDS = 19,
	REASON_MSR_FAULT = 20,
	REASON_RING_DAMAGED = 21,
	REASON_NOTHING_RECORDED = 22,
	REASON_CPU_NOT_ARMED = 23,
	REASON_CPU_SILENT = 24,
	REASON_COLD_OR_LINUX = 25,
	REASON_LBR_NOT_PROMISED = 26,
	REASON_PT_RAN_ON = 27,
	REASON_PT_RANGE_EMPTY = 28,
	REASON_PT_REFUSED = 29, /* why a boot was not traced */
	/* Why lbrhook.ko stopped a recorder */
	REASON_FROZEN = 30, /* only in a slot: the records are still valid */
	REASON_SWITCHED_OFF = 31,
	REASON_MODULE_UNLOADED = 32,
	REASON_CPU_OFFLINE = 33,
	REASON_ASLEEP = 34,
	REASON_SHUTTING_DOWN = 35,
	REASON_YIELDED_TO_PERF = 36,
	REASON_STOPPED_BY_PANIC = 37,
	REASON_USED_UP = 38,
	REASON_START_FAILED = 39,
	/* Why a boot was not traced, again. */
	REASON_HARVEST_ONLY = 40,
	REASON_STRIKES_UNCOUNTED = 41,
	REASON_RESET_LOOP = 42,
	/* Why the outcome is unclear */
	REASON_RESET_REQUESTED = 43,
	REASON_CODE_LOST = 44,
	REASON_SHUTDOWN_UNFINISHED = 45,
	/* Why a reset that the kernel asked for is a crash */
	REASON_PANIC_LOGGED = 46,
	/* Why the outcome is unclear or unknown, again */
	REASON_REQUEST_UNSEEN = 47,
	REASON_STATE_OUTDATED = 48,
	/* Why a boot was not traced, again */
	REASON_MONITOR_STARTING = 49,
	/* Why a boot of which nothing survived still has a capture */
	REASON_BOARD_RECORD_ALONE = 50,
	/* Why a trace is empty, again */
	REASON_SLEPT_UNWATCHED = 51,
	REASON_SLEPT = 52,
	REASON_LOST_AT_SHUTDOWN = 53,
	/* Why a reset that the kernel asked for is a crash, again */
	REASON_KDUMP_RAN = 54,
	/* Why the outcome is unclear, again */
	REASON_MAY_FOLLOW_REQUEST = 55,
};

/* Whether the kernel gave up before the reset, so that the end of the trace is not the crash. */
static inline bool reason_is_panic(uint32_t reason)
{
	return reason == REASON_PANIC_LOGGED || reason == REASON_KDUMP_RAN;
}

/* Whether the shim keeps a capture of such a boot. */
static inline bool outcome_has_capture(uint32_t outcome)
{
	return outcome == OUTCOME_CRASHED || outcome == OUTCOME_UNCLEAR;
}

struct explanation {
	const char *cause;
	const char *remedy; /* NULL if there is nothing to do */
};

/* Takes any number, since a later shim may know more reasons. */
struct explanation reason_explain(uint32_t reason);

/* The state that one boot passes to the next. It is kept in the region and on the ESP. */
struct boot_state {
	uint64_t sequence;       /* counts the boots through the shim, from 1 */
	uint32_t outcome;        /* UNTRACED, or UNKNOWN once armed, or CLEAN once marked */
	uint32_t reason;         /* for UNTRACED; ENDED_CLEANLY if no crash can follow the mark */
	uint32_t strikes;        /* crashes in a row, up to this boot */
	uint32_t newest_capture; /* its number, or 0 */
};
_Static_assert(sizeof(struct boot_state) == 24, "stored size");

/* What the shim tells the running system, beside the capture that it publishes. */
struct boot_notice {
	uint64_t sequence; /* of the running boot */
	uint32_t outcome;  /* of the boot before it */
	uint32_t reason;   /* why; mostly none for CRASHED */
};
_Static_assert(sizeof(struct boot_notice) == 16, "stored size");
