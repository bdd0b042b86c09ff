/* Ties each cause to the instruction that set it, by searching that CPU's trace. */
#pragma once

#include "dump/analysis/finding.h"
#include "dump/x86/fault/result.h"

/*
 * `faults` has one item for each of `causes`. The trace is followed up to the instruction at `ip`.
 */
void find_setters(struct finding *finding, const struct address_space *space,
		  const struct x86_machine *machine, uint64_t ip, const struct insn_fault *faults,
		  struct cause *causes, size_t count);

/*
 * Names the recent store through a pointer from CR3 that reached the top-level entries of both
 * faults. False if there is none.
 */
bool find_store_over_root(struct finding *finding, const struct address_space *space,
			  const struct x86_machine *machine, uint64_t ip,
			  const struct insn_fault faults[2], struct cause *cause);
