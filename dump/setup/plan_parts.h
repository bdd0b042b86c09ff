/* The steps that the plans share. */
#pragma once

#include "dump/setup/plan.h"

/* The folder, the shim, and a configuration unless there is one. Sets `plan->config`. */
MUST_CHECK bool plan_files(struct plan *plan, const struct install_request *request,
			   struct error *error);

/* Which of the shim's entries should exist. The installer's other entries are deleted. */
struct wanted_menu {
	bool has[ROLE_COUNT];
	bool goes_first;   /* else BootOrder keeps its order */
	bool removes_shim; /* also deletes the shim's entries that were made by hand */
	bool catches_once; /* the entry for one boot starts the monitor */
	enum role next;    /* for BootNext; ROLE_FOREIGN for none */
	enum role after_test;
};

MUST_CHECK bool plan_menu(struct plan *plan, struct wanted_menu wanted, struct error *error);

/* Warns of what may go wrong, or be lost, when the shim is added to the boot chain. */
void plan_warn_of_hazards(struct plan *plan, const struct install_request *request);
/* The same for when the shim is removed. */
void plan_warn_of_removal(struct plan *plan);
