/* What to conclude when the CPU that explains most was only waiting. */
#pragma once

#include "dump/analysis/verdict.h"

/* Replaces a verdict of a hang where a CPU was untraced, or a triple fault is not ruled out. */
void weigh_waiting(struct verdict *verdict, const struct address_space *space);
