/* What the region's slots say of the last boot's CPUs. For the files last_boot*.c. */
#pragma once

#include "efi/harvest/last_boot.h"

static inline bool was_traced_to_its_end(const struct last_boot *last)
{
	return last->state.outcome == OUTCOME_UNKNOWN;
}

static inline struct cpu_slot *slot_of(const struct last_boot *last, uint32_t cpu)
{
	const struct remains *remains = &last->remains;

	return remains->region
		       ? region_find_slot(remains->region, remains->cpus[cpu].identity.apic_id)
		       : NULL;
}

static inline struct trace_settings armed_on(const struct last_boot *last, uint32_t cpu)
{
	const struct cpu_slot *slot = slot_of(last, cpu);

	if (slot)
		return slot->armed;
	return cpu == 0 ? last->boot.armed : (struct trace_settings){ 0 };
}

static inline struct slot_stops stops_on(const struct last_boot *last, uint32_t cpu)
{
	const struct cpu_slot *slot = slot_of(last, cpu);

	return slot ? slot->stopped : (struct slot_stops){ 0 };
}

/* A trace that a kernel stopped for any other reason says nothing about the crash. */
static inline bool leaves_no_evidence(enum reason stopped)
{
	return stopped != REASON_NONE && stopped != REASON_FROZEN;
}

static inline bool may_have_asked_for_wipe(const struct last_boot *last)
{
	return (last->boot.flags & BOOT_MAY_WIPE_RAM) && last->ran_linux;
}

struct pt_finding examine_pt(const struct last_boot *last, uint32_t cpu);
