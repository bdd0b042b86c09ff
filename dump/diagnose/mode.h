/* Whether code is 16-, 32- or 64-bit, which LBR and BTS do not record: by how well it reads. */
#pragma once

#include "dump/diagnose/run.h"

/* At the source of a step that has none before it. */
unsigned mode_before(const struct atlas *atlas, const struct step *step);

/*
 * At the target of a step whose type is known. `is_first` if the mode at its source is only a
 * guess. It overwrites from_bits in later steps.
 */
unsigned mode_after(struct run *scratch, const struct atlas *atlas, struct trace *trace,
		    size_t index, bool is_first);
