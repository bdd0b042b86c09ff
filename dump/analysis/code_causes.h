/* Guesses at causes that the code and the branches show by themselves, with no table. */
#pragma once

#include "dump/analysis/finding.h"

void guess_causes_from_code(struct finding *finding);
