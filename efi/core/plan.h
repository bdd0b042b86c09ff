/* Chooses the recorders for a boot. */
#pragma once

#include "boot/trace/capture_format.h"
#include "efi/core/board.h"
#include "efi/core/config.h"

struct choice {
	struct trace_plan plan;
	struct pt_plan pt; /* its ranges are still to be filled in */
	bool is_pt_refused;
	const char *remark; /* for the user, or NULL */
};

struct choice plan_choose(const struct config *config, const struct cpu_caps *caps,
			  enum loader_kind loader, enum board board);
