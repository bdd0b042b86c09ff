/* The files of an installation. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dump/base/bytes.h"
#include "dump/host/esp.h"
#include "dump/objfile/pe.h"
#include "dump/setup/plan_parts.h"
#include "dump/setup/variables.h"

#define SHIM_LIMIT MIB(16)
#define NAME_IT "; name the loader with --loader"

struct shim_file {
	struct buffer bytes;
	bool is_signed;
};

static bool read_shim(const char *path, struct shim_file *shim, struct error *error)
{
	struct pe_file pe;

	*shim = (struct shim_file){ 0 };
	if (!file_read(path, SHIM_LIMIT, &shim->bytes, error))
		return false;
	bool is_shim = pe_open(buffer_span(shim->bytes), &pe, error) &&
		       pe.subsystem == PE_SUBSYSTEM_EFI_APPLICATION &&
		       bytes_contain(buffer_span(shim->bytes), "lbrshim.conf");
	shim->is_signed = pe.certificates.size;
	pe_close(&pe);
	if (is_shim)
		return true;
	buffer_free(&shim->bytes);
	return fail(error, "%s: this is not lbrshim.efi, or it is cut short", path);
}

static bool is_a_shim(const char *path, bool *is_signed)
{
	struct shim_file shim;
	struct error ignored;
	bool is_shim = read_shim(path, &shim, &ignored);

	*is_signed = is_shim && shim.is_signed;
	buffer_free(&shim.bytes);
	return is_shim;
}

static bool plan_shim(struct plan *plan, const char *given, struct error *error)
{
	const char *target = boot_env_path(plan->env, ESP_SHIM);
	const char *source =
		given ? given : companion_file(&plan->strings, "lib/lbrshim/lbrshim.efi");
	struct shim_file shim;
	bool is_there = is_a_shim(target, &plan->shim_is_signed), is_planned = true;

	if (!source)
		return is_there || fail(error, "lbrshim.efi is neither beside lbrdump nor in "
					       "../lib/lbrshim; name it with --shim");
	if (!read_shim(source, &shim, error))
		return false;
	if (plan->shim_is_signed && !shim.is_signed && !given) {
		strings_format(&plan->warnings,
			       "%s stays, because it is signed and %s is not; --shim replaces it",
			       target, source);
	} else {
		plan->shim_is_signed = shim.is_signed;
		is_planned =
			changes_put(&plan->changes, TARGET_FILE, target, buffer_span(shim.bytes),
				    strings_format(&plan->strings, "a copy of %s", source), error);
	}
	buffer_free(&shim.bytes);
	return is_planned;
}

/* The entry that the firmware started or, if that was the shim, would start without it. */
static const struct menu_entry *present_entry(const struct boot_menu *menu)
{
	const struct menu_entry *entry = boot_menu_entry(menu, menu->current);

	return entry && entry->role == ROLE_FOREIGN ? entry : boot_menu_first(menu, true);
}

static bool find_present_loader(struct plan *plan, const char **path, const char **options,
				struct error *error)
{
	const struct menu_entry *entry = present_entry(&plan->env->menu);

	if (!entry)
		return fail(error, "the firmware does not say what it started" NAME_IT);
	const struct load_option *option = &entry->option;
	const char *name = menu_entry_name(&plan->strings, entry);

	if (!entry->is_sound || option->is_off_disk)
		return fail(error, "the present boot entry, %s, is not a file on a disk" NAME_IT,
			    name);
	if (option->drive.length && !drive_node_same(&option->drive, &plan->env->esp.drive))
		return fail(error,
			    "the present boot entry, %s, is not on the partition at %s, and the "
			    "shim starts only what is on its own; use --esp or --loader",
			    name, plan->env->esp.folder);
	*path = option->path[0] ? option->path : ESP_REMOVABLE_PATH;
	*options = option->path[0] && option->arguments ? option->arguments : "";
	if (option->path[0] && !option->arguments)
		strings_format(&plan->warnings,
			       "%s passes its loader data that is not UTF-16 text, and the shim "
			       "will not; put any arguments that it needs in lbrshim.conf",
			       name);
	return true;
}

/* A path in this system's view of the ESP, or from the ESP's root with either kind of slash. */
static const char *firmware_path(struct plan *plan, const char *given)
{
	const char *folder = plan->env->esp.folder;
	size_t length = strlen(folder);

	if (strncmp(given, folder, length) == 0 && given[length] == '/' && access(given, F_OK) == 0)
		given += length;
	return strings_adopt(&plan->strings, esp_tidy_path(given));
}

/* A shim that was put in place by hand has a configuration that already does the job. */
static bool adopt_config(struct plan *plan, const char *shim, struct buffer *text,
			 const char **detail, struct error *error)
{
	const char *path =
		boot_env_path(plan->env, strings_format(&plan->strings, "%.*slbrshim.conf",
							(int)(path_file_name(shim) - shim), shim));

	*detail = strings_format(&plan->strings, "a copy of %s", path);
	return file_read(path, MIB(1), text, error);
}

static bool make_config(struct plan *plan, const char *given, struct buffer *text,
			const char **detail, struct error *error)
{
	const char *loader = given ? firmware_path(plan, given) : "", *options = "";
	bool ignored;

	if (!given && !find_present_loader(plan, &loader, &options, error))
		return false;
	if (is_a_shim(boot_env_path(plan->env, loader), &ignored))
		return adopt_config(plan, loader, text, detail, error);
	const char *composed = config_file_compose(&plan->strings, loader, options);
	if (!composed)
		return fail(error,
			    "lbrshim.conf cannot hold the loader '%s' with the arguments '%s' as "
			    "they are; write %s yourself",
			    loader, options, boot_env_path(plan->env, ESP_CONFIG));
	*text = buffer_copy(span_of_text(composed));
	*detail = strings_format(&plan->strings, "starts %s%s%s", loader,
				 options[0] ? " with " : "", options);
	return true;
}

/* A bad line is only a warning, but an unusable loader is refused: it would cost the boot. */
static bool accept_config(struct plan *plan, bool is_new, struct error *error)
{
	const struct config_file *file = &plan->config;
	const struct boot_entry *loader = &file->config.loader;

	FOR_EACH(problem, file->problems)
		strings_format(&plan->warnings, "%s: %s", file->path,
			       config_problem_text(&plan->strings, problem));
	if (!file->can_start)
		return fail(error, "the shim would have nothing to start%s",
			    is_new ? NAME_IT : "; correct lbrshim.conf, or delete it");
	if (firmware_has_secure_boot_on() && (loader->options[0] || loader->initrd_count))
		return fail(error,
			    "under Secure Boot the shim takes no command line or initrd from "
			    "lbrshim.conf, and %s has one; start a UKI or a boot manager instead",
			    loader->path);
	return true;
}

static bool turn_catch_on(struct plan *plan, const char *path, struct buffer *text,
			  const char **detail, struct error *error)
{
	*detail = *detail ? strings_format(&plan->strings, "%s, with 'catch yes'", *detail)
			  : "adds 'catch yes'";
	return config_file_add_catch(text) ||
	       fail(error, "%s has no room for another line; set 'catch yes' in it yourself", path);
}

static bool plan_config(struct plan *plan, const struct install_request *request,
			struct error *error)
{
	const char *loader = request->loader;
	const char *path = boot_env_path(plan->env, ESP_CONFIG), *detail = NULL;
	bool is_new = access(path, F_OK) != 0;
	struct buffer text = { 0 };

	if (!(is_new ? make_config(plan, loader, &text, &detail, error)
		     : file_read(path, MIB(1), &text, error)))
		return false;
	if (request->catches && !request->once &&
	    !turn_catch_on(plan, path, &text, &detail, error)) {
		buffer_free(&text);
		return false;
	}
	config_file_check(path, buffer_span(text), plan->env->esp.folder, &plan->config);
	bool is_planned =
		changes_put(&plan->changes, TARGET_FILE, path, buffer_span(text), detail, error);
	buffer_free(&text);
	if (!is_new && loader &&
	    strcasecmp(plan->config.config.loader.path, firmware_path(plan, loader)) != 0)
		return fail(error, "%s names another loader, and is never overwritten; edit it",
			    path);
	return is_planned && accept_config(plan, is_new, error);
}

bool plan_files(struct plan *plan, const struct install_request *request, struct error *error)
{
	static const char *const folders[] = { "\\EFI", ESP_FOLDER };

	for (size_t i = 0; i < COUNT_OF(folders); i++)
		if (!changes_put(&plan->changes, TARGET_FOLDER,
				 boot_env_path(plan->env, folders[i]), span_of(NULL, 0), NULL,
				 error))
			return false;
	return plan_config(plan, request, error) && plan_shim(plan, request->shim, error);
}
