/* Tells a crash from an ordinary reboot, or finds that nothing does. */
#pragma once

#include "efi/harvest/boot_ending.h"
#include "efi/harvest/linux_log.h"

struct reset_evidence {
	struct linux_log log;
	enum trace_ending ending;
	bool is_other_kernel;      /* RAM survived, and shows no sign of Linux */
	bool keeps_newest_stores;  /* a reboot of this board was seen not to drop the caches */
	uint32_t amd_reset_status; /* 0 if there is no such register */
};

/* Corrects the outcome of a boot that last_boot_judge() found to have been traced to its end. */
void reset_cause_weigh(struct last_boot *last, const struct reset_evidence *evidence);

/* Whether Linux may have asked for the reset, and yet its log does not say so. */
bool reset_may_have_dropped_stores(const struct reset_evidence *evidence);
