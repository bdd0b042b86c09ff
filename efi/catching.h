/* Decides whether this boot runs under the monitor, and starts it. */
#pragma once

#include "boot/config/catch_obstacle.h"
#include "boot/monitor/record/context.h"
#include "boot/trace/recorders.h"
#include "efi/harvest/last_boot.h"
#include "efi/shim.h"

/*
 * Makes this one boot run under the monitor, as `catch yes` would, even if the last boot spoke
 * against it. It prints nothing, and changes nothing unless it returns CATCH_POSSIBLE.
 */
enum catch_obstacle catching_request_once(struct shim *shim);

/* Whether the monitor is wanted and can run. If it is only wanted, this says why. */
bool catching_is_due(const struct shim *shim);

/*
 * Starts the monitor, and prints nothing. The caller must note the boot's state anew. `context` may
 * be NULL, and is freed on a failure.
 */
enum catch_obstacle catching_launch(struct shim *shim, const struct recorders *recorders,
				    struct catch_context *context);

/* False, with a message, if the monitor did not start. Else it sets BOOT_IS_MONITORED. */
bool catching_start(struct shim *shim, const struct recorders *recorders, struct record_boot *boot,
		    const char *loader);

/* For when the shim returns to the firmware. The monitor stays, but no longer uses the screen. */
void catching_let_go(void);

/* Keeps this boot from using the monitor, if that may have ended the last one. */
void catching_review(struct shim *shim, const struct last_boot *last);
