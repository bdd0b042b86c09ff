#include "dump/install/status.h"

#include <string.h>

#include "dump/install/variables.h"
#include "dump/sources/esp.h"

#define INSTALL_IT "run: lbrdump install"

static bool files_differ(const char *a, const char *b)
{
	struct buffer first = { 0 }, second = { 0 };
	struct error ignored;
	bool differ = file_read(a, MIB(16), &first, &ignored) &&
		      file_read(b, MIB(16), &second, &ignored) &&
		      !span_equal(buffer_span(first), buffer_span(second));

	buffer_free(&first);
	buffer_free(&second);
	return differ;
}

static struct answer check_shim_file(struct site *site)
{
	const char *path = site_path(site, ESP_SHIM);
	const char *ours = companion_file(&site->strings, "lib/lbrshim/lbrshim.efi");

	if (!esp_has(site->esp.folder, ESP_SHIM))
		return (struct answer){ STANDING_NO,
					strings_format(&site->strings, "there is no %s", path),
					INSTALL_IT };
	if (ours && files_differ(path, ours))
		return (struct answer){ STANDING_LIMITED,
					strings_format(&site->strings,
						       "%s differs from %s: it is signed, or of "
						       "another version",
						       path, ours),
					"to update it, " INSTALL_IT };
	return (struct answer){ STANDING_YES, path, NULL };
}

static struct answer check_config(struct site *site)
{
	if (!esp_has(site->esp.folder, ESP_CONFIG))
		return (struct answer){ STANDING_NO, "there is no lbrshim.conf", INSTALL_IT };
	return answer_for_config(&site->strings, site->esp.folder);
}

static struct answer check_next_boot(struct site *site)
{
	static const char *const deeds[] = {
		[ROLE_ALWAYS] = "traces it",
		[ROLE_ONCE] = "traces it, and no later one",
		[ROLE_SELF_TEST] = "runs the self-test",
		[ROLE_HARVEST] = "only collects this boot's trace",
		[ROLE_BY_HAND] = "starts the shim in a way that was set up by hand",
	};
	const struct boot_menu *menu = &site->menu;
	const struct menu_entry *queued = boot_menu_entry(menu, menu->next);
	const struct menu_entry *entry = queued ? queued : boot_menu_first(menu, false);

	if (!entry)
		return (struct answer){ STANDING_NO, "BootOrder has no active entry", INSTALL_IT };
	const char *place =
		strings_format(&site->strings, "%s is %s", menu_entry_name(&site->strings, entry),
			       queued ? "queued in BootNext" : "first in BootOrder");
	if (entry->role != ROLE_FOREIGN)
		return (struct answer){ STANDING_YES,
					strings_format(&site->strings, "%s, and %s", place,
						       deeds[entry->role]),
					NULL };
	if (queued || !boot_menu_entry_in_role(menu, ROLE_ALWAYS))
		return (struct answer){ STANDING_NO, place, queued ? "reboot" : INSTALL_IT };
	return (struct answer){ STANDING_NO,
				strings_format(&site->strings,
					       "%s; the firmware or a loader's update has put it "
					       "ahead of lbrshim",
					       place),
				INSTALL_IT ", or change the order in the firmware's setup" };
}

static struct answer check_this_boot(struct site *site)
{
	struct boot_notice notice;
	struct error error;

	if (!system_booted_through_shim(""))
		return (struct answer){ STANDING_NO, "it did not go through lbrshim",
					firmware_has_secure_boot_on()
						? "reboot; Secure Boot is on, so the "
						  "shim must be signed"
						: "reboot once it is installed" };
	if (!system_read_notice(&notice, &error))
		return (struct answer){ STANDING_UNKNOWN,
					strings_format(&site->strings, "%s", error.text),
					"use the lbrdump that came with the shim" };
	const char *before = notice.outcome == OUTCOME_CRASHED ? "it crashed; run lbrdump"
			     : notice.outcome == OUTCOME_CLEAN
				     ? "it ended cleanly"
				     : reason_explain(notice.reason).cause;
	return (struct answer){ STANDING_YES,
				strings_format(&site->strings,
					       "it went through lbrshim. The boot before: %s",
					       before),
				NULL };
}

static struct answer check_marks(struct site *site)
{
	(void)site;
	if (shutdowns_are_marked())
		return (struct answer){ STANDING_YES,
					"lbrshim.service marks a clean shutdown or hibernation",
					NULL };
	return (struct answer){ STANDING_NO,
				"lbrshim.service is not installed, or systemd does not run, so an "
				"ordinary reboot may count as a crash",
				"run 'make install', or have your shutdown scripts run 'lbrdump "
				"mark clean'" };
}

static struct answer check_captures(struct site *site)
{
	return answer_for_captures(&site->strings, site->esp.folder);
}

static struct answer check_self_test(struct site *site)
{
	const char *path = site_path(site, ESP_SELF_TEST);
	struct system_facts facts;
	struct error error;

	if (!system_facts_read("", &facts, &error))
		facts = (struct system_facts){ 0 };
	struct answer answer = answer_for_self_test(
		&site->strings, system_read_text(&site->strings, "", path), path, &facts);
	system_facts_free(&facts);
	return answer;
}

void status_make(struct checkup *status, struct site *site)
{
	static const struct {
		const char *key, *label;
		struct answer (*run)(struct site *);
		bool is_vital;
	} rows[] = {
		{ "shim", "shim", check_shim_file, true },
		{ "config", "config", check_config, true },
		{ "next_boot", "next boot", check_next_boot, true },
		{ "this_boot", "this boot", check_this_boot, false },
		{ "marks", "marks", check_marks, false },
		{ "self_test", "self-test", check_self_test, false },
		{ "captures", "captures", check_captures, false },
	};

	*status = (struct checkup){ .subject_key = "esp", .subject = site->esp.folder };
	status->can_trace = true;
	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		struct answer answer = rows[i].run(site);

		LIST_ADD(status->items, { rows[i].key, rows[i].label, answer });
		status->can_trace &= !rows[i].is_vital || answer.standing != STANDING_NO;
	}
}
