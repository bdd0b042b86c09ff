/* Which CPU a verdict blames, once each has its finding. */
#pragma once

#include "dump/analysis/finding.h"

typedef LIST(struct finding) finding_list;

/* The finding that explains most, in a list that is not empty. */
struct finding *choose_cpu(const finding_list *findings);

/* Adds to the chosen finding the doubts that the other CPUs raise. */
void compare_cpus(struct finding *chosen, const finding_list *findings, const struct crash *crash);

/* Whether its verdict is a fault at an instruction at which a healthy CPU is seldom stopped. */
bool has_strong_suspect(const struct finding *finding);
