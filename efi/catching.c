#include "efi/catching.h"

#include "boot/monitor/support.h"
#include "efi/catch_context.h"
#include "efi/catch_screen.h"
#include "efi/console.h"
#include "efi/harvest/caught.h"
#include "efi/monitor.h"

static struct catch_context *running;

static void say_obstacle(enum catch_obstacle obstacle)
{
	struct explanation why = catch_obstacle_explain(obstacle);

	say("no triple fault will be caught: %s; %s", why.cause, why.remedy);
}

enum catch_obstacle catching_request_once(struct shim *shim)
{
	enum catch_obstacle obstacle = shim->region ? monitor_support().obstacle : CATCH_NO_MEMORY;

	if (obstacle == CATCH_POSSIBLE) {
		shim->config.catch_faults = true;
		shim->monitor_suspicion = NULL;
	}
	return obstacle;
}

bool catching_is_due(const struct shim *shim)
{
	if (!shim->config.catch_faults || !shim->region)
		return false;
	if (shim->monitor_suspicion) {
		say("this boot runs without the monitor, because %s", shim->monitor_suspicion);
		return false;
	}
	enum catch_obstacle obstacle = monitor_support().obstacle;

	if (obstacle != CATCH_POSSIBLE)
		say_obstacle(obstacle);
	return obstacle == CATCH_POSSIBLE;
}

enum catch_obstacle catching_launch(struct shim *shim, const struct recorders *recorders,
				    struct catch_context *context)
{
	if (!context)
		return CATCH_NO_MEMORY;
	/*
	 * If the boot gets no further than this, the next one finds it and leaves the monitor out.
	 */
	shim_note_state(shim, OUTCOME_UNTRACED, REASON_MONITOR_STARTING);
	enum catch_obstacle obstacle = monitor_start(shim, recorders, context);

	if (obstacle != CATCH_POSSIBLE)
		catch_context_free(context);
	return obstacle;
}

bool catching_start(struct shim *shim, const struct recorders *recorders, struct record_boot *boot,
		    const char *loader)
{
	struct catch_context *context = catch_context_create(shim, boot, loader);
	enum catch_obstacle obstacle = catching_launch(shim, recorders, context);

	if (obstacle != CATCH_POSSIBLE) {
		say_obstacle(obstacle);
		return false;
	}
	running = context;
	boot->flags |= BOOT_IS_MONITORED;
	catch_context_watch_firmware(context, shim->config.timeout);
	say("the monitor will catch a triple fault; " CATCH_HYPERVISOR_NOTICE);
	return true;
}

void catching_let_go(void)
{
	if (running)
		catch_screen_forget(&running->screen);
}

void catching_review(struct shim *shim, const struct last_boot *last)
{
	shim->monitor_suspicion = caught_suspicion_of_monitor(last, &shim->history);
	/* Where it explains an empty trace, it is said with that. */
	if (last->state.reason == REASON_SLEPT_UNWATCHED && last->reason != REASON_SLEPT_UNWATCHED)
		say("in the last boot, %s", reason_explain(REASON_SLEPT_UNWATCHED).cause);
}
