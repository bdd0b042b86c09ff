#include "dump/setup/planners.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dump/host/esp.h"
#include "dump/setup/plan_parts.h"
#include "dump/setup/variables.h"

#define BACKUP_FOLDER "/var/backups"

static bool has_drive(const struct plan *plan, struct error *error)
{
	const struct partition *esp = &plan->env->esp;

	return esp->drive.length ||
	       fail(error, "no boot entry can lead to %s: %s", esp->folder, esp->why_no_drive);
}

static bool plan_common_part(struct plan *plan, const struct install_request *request,
			     struct error *error)
{
	if (!has_drive(plan, error) || !plan_files(plan, request, error))
		return false;
	plan_warn_of_hazards(plan, request);
	return true;
}

bool plan_install(struct plan *plan, const struct install_request *request, struct error *error)
{
	struct wanted_menu always = { .has[ROLE_ALWAYS] = true, .goes_first = true };
	struct wanted_menu once = { .has[ROLE_ONCE] = true,
				    .has[ROLE_HARVEST] = true,
				    .catches_once = request->catches,
				    .next = ROLE_ONCE };

	if (!plan_common_part(plan, request, error) ||
	    !plan_menu(plan, request->once ? once : always, error))
		return false;
	if (!shutdowns_are_marked())
		strings_format(&plan->warnings,
			       "lbrshim.service is not installed, or systemd does not run, so an "
			       "ordinary reboot may count as a crash. Run 'make install', or have "
			       "your shutdown scripts run 'lbrdump mark clean'");
	plan->outcome = strings_format(
		&plan->strings, "%s %s under trace%s%s. After a crash, run lbrdump.",
		request->once ? "The next boot starts" : "From the next boot on, lbrshim starts",
		plan->config.config.loader.path,
		plan->config.config.catch_faults || request->catches ? " and under the monitor"
								     : "",
		request->once ? ", and the one after it collects the trace" : "");
	return true;
}

/* The boot after the fault must go through the shim, and then do what it would have done. */
static struct wanted_menu menu_for_self_test(const struct boot_menu *menu)
{
	const struct menu_entry *first = boot_menu_first(menu, false);
	enum role queued = boot_menu_role(menu, menu->next);
	struct wanted_menu wanted = { .has[ROLE_SELF_TEST] = true, .next = ROLE_SELF_TEST };

	wanted.has[ROLE_ALWAYS] = boot_menu_entry_in_role(menu, ROLE_ALWAYS);
	wanted.has[ROLE_ONCE] = queued == ROLE_ONCE || (queued == ROLE_SELF_TEST &&
							boot_menu_entry_in_role(menu, ROLE_ONCE));
	wanted.catches_once = menu_entry_catches(boot_menu_entry_in_role(menu, ROLE_ONCE));
	wanted.after_test = wanted.has[ROLE_ONCE]                 ? ROLE_ONCE
			    : first && first->role == ROLE_ALWAYS ? ROLE_ALWAYS
								  : ROLE_HARVEST;
	wanted.has[ROLE_HARVEST] = wanted.after_test != ROLE_ALWAYS;
	return wanted;
}

bool plan_self_test(struct plan *plan, const struct install_request *request, struct error *error)
{
	plan->outcome = "Reboot now. The machine resets once more by itself, and then boots as "
			"usual; 'lbrdump status' has the result.";
	return plan_common_part(plan, request, error) &&
	       changes_remove(&plan->changes, TARGET_FILE, boot_env_path(plan->env, ESP_SELF_TEST),
			      "the report of an earlier self-test", error) &&
	       plan_menu(plan, menu_for_self_test(&plan->env->menu), error);
}

static bool plan_backup(struct plan *plan, struct span text, struct error *error)
{
	const char *path = BACKUP_FOLDER "/lbrshim.conf";

	for (unsigned number = 1; access(path, F_OK) == 0; number++)
		path = strings_format(&plan->strings, BACKUP_FOLDER "/lbrshim.conf.%u", number);
	return changes_put(&plan->changes, TARGET_FOLDER, "/var", span_of(NULL, 0), NULL, error) &&
	       changes_put(&plan->changes, TARGET_FOLDER, BACKUP_FOLDER, span_of(NULL, 0), NULL,
			   error) &&
	       changes_put(&plan->changes, TARGET_FILE, path, text,
			   "a copy of lbrshim.conf, which you have edited", error);
}

static bool keep_edits(struct plan *plan, struct error *error)
{
	const char *path = boot_env_path(plan->env, ESP_CONFIG);
	struct buffer text;

	if (access(path, F_OK) != 0)
		return true;
	if (!file_read(path, MIB(1), &text, error))
		return false;
	bool is_kept = config_file_is_untouched(buffer_span(text)) ||
		       plan_backup(plan, buffer_span(text), error);
	buffer_free(&text);
	return is_kept;
}

static bool is_removed(const struct plan *plan, const char *path)
{
	FOR_EACH(change, plan->changes.all)
		if (!change->after.exists && strcasecmp(change->name, path) == 0)
			return true;
	return false;
}

/* Removes the folder only if nothing will be left in it. */
static bool remove_folder(struct plan *plan, const char *name, struct error *error)
{
	const char *path = boot_env_path(plan->env, name);
	DIR *folder = opendir(path);
	bool stays = false;

	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		stays |= strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
			 !is_removed(plan,
				     strings_format(&plan->strings, "%s/%s", path, entry->d_name));
	if (folder)
		closedir(folder);
	if (stays)
		plan->outcome = strings_format(&plan->strings,
					       "lbrshim is not installed. %s stays, with the "
					       "captures and any files of yours.",
					       path);
	return stays || changes_remove(&plan->changes, TARGET_FOLDER, path, NULL, error);
}

/* An entry on another partition cannot be checked, so it is assumed to work. */
static bool leads_somewhere(const struct boot_env *env, const struct load_option *option)
{
	if (!option->is_active || option->is_off_disk)
		return false;
	return (option->drive.length && !drive_node_same(&option->drive, &env->esp.drive)) ||
	       esp_has(env->esp.folder, option->path[0] ? option->path : ESP_REMOVABLE_PATH);
}

/* Someone may have deleted the old entry, since the shim's did the job. */
static bool boots_without_shim(const struct boot_env *env, struct error *error)
{
	bool is_in_order = false;

	FOR_EACH(number, env->menu.order) {
		const struct menu_entry *entry = boot_menu_entry(&env->menu, *number);

		if (entry && entry->role != ROLE_FOREIGN)
			is_in_order = true;
		else if (entry && entry->is_sound && leads_somewhere(env, &entry->option))
			return true;
	}
	return !is_in_order ||
	       fail(error, "without lbrshim, BootOrder would lead to no boot loader; first give "
			   "yours an entry, as grub-install, bootctl install or efibootmgr does");
}

bool plan_uninstall(struct plan *plan, const struct install_request *request, struct error *error)
{
	static const char *const files[] = { ESP_SHIM, ESP_CONFIG, ESP_STATE, ESP_SELF_TEST,
					     ESP_PARTIAL_CAPTURE };
	const struct menu_entry *successor = boot_menu_first(&plan->env->menu, true);

	(void)request;
	plan->outcome = "lbrshim is not installed.";
	if (!has_drive(plan, error) || !boots_without_shim(plan->env, error) ||
	    !keep_edits(plan, error) ||
	    !plan_menu(plan, (struct wanted_menu){ .removes_shim = true }, error))
		return false;
	for (size_t i = 0; i < COUNT_OF(files); i++)
		if (!changes_remove(&plan->changes, TARGET_FILE, boot_env_path(plan->env, files[i]),
				    NULL, error))
			return false;
	if (!remove_folder(plan, ESP_CAPTURES, error) || !remove_folder(plan, ESP_FOLDER, error))
		return false;
	if (successor)
		plan->outcome =
			strings_format(&plan->strings, "%s The first boot entry is %s.",
				       plan->outcome, menu_entry_name(&plan->strings, successor));
	if (plan->changes.all.count)
		plan_warn_of_removal(plan);
	return true;
}
