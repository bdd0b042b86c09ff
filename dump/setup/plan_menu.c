/* Plans the boot entries, in an order in which nothing ever refers to a missing entry. */
#include <stdlib.h>

#include "dump/host/esp.h"
#include "dump/setup/plan_parts.h"

struct menu_plan {
	struct plan *plan;
	const struct boot_menu *menu;
	struct wanted_menu wanted;
	int numbers[ROLE_COUNT]; /* NO_ENTRY for a role that is not wanted */
};

static bool is_kept(const struct menu_plan *menu_plan, int number)
{
	for (size_t role = 0; role < ROLE_COUNT; role++)
		if (menu_plan->numbers[role] == number)
			return true;
	return false;
}

static bool stays(const struct menu_plan *menu_plan, int number)
{
	enum role role = boot_menu_role(menu_plan->menu, number);

	return role == ROLE_FOREIGN || is_kept(menu_plan, number) ||
	       (role == ROLE_BY_HAND && !menu_plan->wanted.removes_shim);
}

/* A number that BootOrder still lists would put the new entry in the order. */
static bool is_free(const struct menu_plan *menu_plan, int number)
{
	FOR_EACH(listed, menu_plan->menu->order)
		if (*listed == number)
			return false;
	return !boot_menu_entry(menu_plan->menu, number) && number != menu_plan->menu->next &&
	       number != menu_plan->menu->current && !is_kept(menu_plan, number);
}

static void choose_numbers(struct menu_plan *menu_plan)
{
	int unused = 0;

	for (size_t role = 0; role < ROLE_COUNT; role++)
		menu_plan->numbers[role] = NO_ENTRY;
	for (enum role role = ROLE_ALWAYS; role < ROLE_COUNT; role++) {
		const struct menu_entry *old = boot_menu_entry_in_role(menu_plan->menu, role);

		while (!is_free(menu_plan, unused))
			unused++;
		if (menu_plan->wanted.has[role])
			menu_plan->numbers[role] = old ? old->number : unused;
	}
}

static bool put_entry(struct menu_plan *menu_plan, enum role role, struct error *error)
{
	static const struct {
		const char *description, *word;
	} roles[] = {
		[ROLE_ALWAYS] = { "lbrshim", "" },
		[ROLE_ONCE] = { "lbrshim once", "" },
		[ROLE_SELF_TEST] = { "lbrshim self-test", "selftest " },
		[ROLE_HARVEST] = { "lbrshim harvest", "harvest" },
	};
	struct plan *plan = menu_plan->plan;
	enum role then = role == ROLE_ONCE        ? ROLE_HARVEST
			 : role == ROLE_SELF_TEST ? menu_plan->wanted.after_test
						  : ROLE_FOREIGN;
	struct load_option option = { .description = roles[role].description,
				      .drive = plan->env->esp.drive,
				      .path = ESP_SHIM,
				      .arguments = roles[role].word };
	struct buffer bytes;

	if (role == ROLE_ONCE && menu_plan->wanted.catches_once)
		option.arguments = CATCH_ARGUMENT;
	if (then != ROLE_FOREIGN)
		option.arguments = strings_format(&plan->strings, "%sthen=%04X", option.arguments,
						  (unsigned)menu_plan->numbers[then]);
	if (!load_option_make(&option, &bytes, error))
		return false;
	bool is_planned = changes_put(
		&plan->changes, TARGET_VARIABLE,
		strings_format(&plan->strings, "Boot%04X", (unsigned)menu_plan->numbers[role]),
		buffer_span(bytes),
		strings_format(&plan->strings, "\"%s\", which starts " ESP_SHIM "%s%s",
			       option.description, option.arguments[0] ? " " : "",
			       option.arguments),
		error);
	buffer_free(&bytes);
	return is_planned;
}

static bool put_order(struct menu_plan *menu_plan, struct error *error)
{
	struct plan *plan = menu_plan->plan;
	int always = menu_plan->numbers[ROLE_ALWAYS];
	LIST(uint16_t) order = { 0 };
	const char *detail = NULL;

	if (menu_plan->wanted.goes_first)
		LIST_ADD(order, (uint16_t)always);
	FOR_EACH(number, menu_plan->menu->order)
		if (stays(menu_plan, *number) && (*number == always ? !menu_plan->wanted.goes_first
								    : !is_kept(menu_plan, *number)))
			LIST_ADD(order, *number);
	FOR_EACH(number, order)
		detail = strings_format(&plan->strings, "%s%s%04X", detail ? detail : "",
					detail ? "," : "", *number);
	bool is_planned = changes_put(&plan->changes, TARGET_VARIABLE, "BootOrder",
				      span_of(order.items, order.count * sizeof(*order.items)),
				      detail, error);
	free(order.items);
	return is_planned;
}

static bool put_next(struct menu_plan *menu_plan, struct error *error)
{
	struct plan *plan = menu_plan->plan;
	const struct menu_entry *queued = boot_menu_entry(menu_plan->menu, menu_plan->menu->next);
	bool is_foreign = queued && (queued->role == ROLE_FOREIGN || queued->role == ROLE_BY_HAND);

	if (menu_plan->wanted.next == ROLE_FOREIGN)
		return !queued || stays(menu_plan, queued->number) ||
		       changes_remove(&plan->changes, TARGET_VARIABLE, "BootNext", NULL, error);
	/* Do not replace another program's BootNext: it may be a firmware update. */
	if (is_foreign)
		return fail(error,
			    "%s is already queued for the next boot; reboot first, or run: "
			    "efibootmgr --delete-bootnext",
			    menu_entry_name(&plan->strings, queued));
	uint16_t number = (uint16_t)menu_plan->numbers[menu_plan->wanted.next];
	return changes_put(&plan->changes, TARGET_VARIABLE, "BootNext",
			   span_of(&number, sizeof(number)),
			   strings_format(&plan->strings, "%04X", number), error);
}

bool plan_menu(struct plan *plan, struct wanted_menu wanted, struct error *error)
{
	struct menu_plan menu_plan = { .plan = plan, .menu = &plan->env->menu, .wanted = wanted };

	choose_numbers(&menu_plan);
	/* An entry's `then=` names one that is written before it. */
	static const enum role by_need[] = { ROLE_HARVEST, ROLE_ALWAYS, ROLE_ONCE, ROLE_SELF_TEST };
	for (size_t i = 0; i < COUNT_OF(by_need); i++)
		if (wanted.has[by_need[i]] && !put_entry(&menu_plan, by_need[i], error))
			return false;
	if (!put_next(&menu_plan, error) || !put_order(&menu_plan, error))
		return false;
	FOR_EACH(entry, menu_plan.menu->entries)
		if (!stays(&menu_plan, entry->number) &&
		    !changes_remove(
			    &plan->changes, TARGET_VARIABLE,
			    strings_format(&plan->strings, "Boot%04X", entry->number),
			    strings_format(&plan->strings, "\"%s\"", entry->option.description),
			    error))
			return false;
	return true;
}
