#include "efi/summary.h"

#include "boot/monitor/support.h"
#include "efi/catching.h"
#include "efi/console.h"
#include "efi/secure_boot.h"

/* So that noise on a serial line, or a stuck key, cannot keep a machine from booting. */
#define LONGEST_HOLD_SECONDS 600
#define MOST_KEYS 64

static struct screen_text screen;

void say_reason(const char *lead, uint32_t reason)
{
	struct explanation why = reason_explain(reason);

	say("%s: %s%s%s", lead, why.cause, why.remedy ? "; " : "", why.remedy ? why.remedy : "");
}

static bool can_catch(void)
{
	return monitor_support().obstacle == CATCH_POSSIBLE;
}

/* Returns where the next page starts. The first page follows the last. */
static unsigned print_page(unsigned start)
{
	unsigned end = start ? (unsigned)min_u64(start + SCREEN_PAGE_LINES, screen.count)
			     : screen.first_page_end;

	for (unsigned i = start; i < end; i++)
		print_line("%s", screen.lines[i]);
	return end < screen.count ? end : 0;
}

static void save_text(const struct shim *shim, struct capture_name saved)
{
	static uint8_t file[SCREEN_FILE_SIZE];
	size_t size = 0;

	for (unsigned i = 0; i < (shim->config.save_memory ? screen.count : screen.public_end);
	     i++) {
		for (const char *rest = screen.lines[i]; *rest; rest++)
			file[size++] = (uint8_t)*rest;
		file[size++] = '\r';
		file[size++] = '\n';
	}
	store_save_text(&shim->volume, saved, span_of(file, size));
}

void show_crash(const struct shim *shim, struct screen_sources sources, struct capture_name saved)
{
	char path[CAPTURE_PATH_SIZE];

	store_path(saved, path);
	sources.saved_as = saved.number ? path : NULL;
	sources.can_catch = can_catch();
	sources.hides_log = secure_boot_is_on();
	crash_screen_build(&screen, &sources);
	if (saved.number)
		save_text(shim, saved);
	print_page(0);
}

static bool arrange_catch(struct shim *shim)
{
	enum catch_obstacle obstacle = catching_request_once(shim);

	if (obstacle != CATCH_POSSIBLE)
		say("cannot catch: %s", catch_obstacle_explain(obstacle).cause);
	return obstacle == CATCH_POSSIBLE;
}

bool pause_at_crash(struct shim *shim)
{
	const char *catching = can_catch() ? "; C boots once with catch" : "";
	unsigned next = screen.first_page_end < screen.count ? screen.first_page_end : 0;

	if (!shim->config.timeout)
		return false;
	say("going on in %u s; Space holds this screen%s", shim->config.timeout, catching);
	CHAR16 key = wait_for_key(shim->config.timeout);

	for (unsigned count = 0; key == ' ' && count < MOST_KEYS; count++) {
		if (count)
			next = print_page(next);
		say("Space shows the next page; Enter goes on%s", catching);
		key = wait_for_key(LONGEST_HOLD_SECONDS);
	}
	return (key == 'c' || key == 'C') && arrange_catch(shim);
}
