/*
 * Whether an instruction exists on this CPU, is switched on, and may run at this privilege level.
 */
#pragma once

#include "dump/x86/fault/trial.h"

void check_availability(struct trial *trial);
void check_privilege(struct trial *trial);
