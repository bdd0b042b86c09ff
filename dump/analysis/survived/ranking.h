/* Finds the hypothesis that best explains a triple fault. */
#pragma once

#include "dump/analysis/survived/window_trial.h"

/* `finding` has what the rules on the branches alone conclude. */
struct derivation explain_window(const struct window_states *states, const struct finding *finding);
