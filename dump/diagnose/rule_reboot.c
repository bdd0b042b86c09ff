/* The kernel asked for the reset: on purpose, or because it had given up. */
#include <string.h>

#include "dump/diagnose/rules.h"

/* How far back a request can lie. The reset itself takes a moment, and the CPU waits in a loop. */
#define RECENT_MOVES 64
/* From a write to the reset register back out to the code that waits for its effect. */
#define MOVES_AFTER_LAST_ACT 6
#define INSTRUCTIONS_BETWEEN_LIDT_AND_TRAP 6

/* No instruction says "panic", and ACPI's reset register can be anywhere: these go by name. */
static const char *const panic_functions[] = {
	"panic",
	"vpanic",
	"nmi_panic",
	"die",
	"die_addr",
	"oops_begin",
	"oops_end",
	"page_fault_oops",
	"early_fixup_exception",
	"KeBugCheckEx",
	"rust_begin_unwind",
	NULL,
};

static const char *const reboot_functions[] = {
	"native_machine_emergency_restart",
	"native_machine_restart",
	"machine_real_restart",
	"machine_restart",
	"emergency_restart",
	"kernel_restart",
	"acpi_reboot",
	"acpi_reset",
	"efi_reboot",
	NULL,
};

/* A compiler's suffix, such as ".cold", does not count. */
static bool is_one_of(const char *symbol, const char *const *names)
{
	size_t length = symbol ? strcspn(symbol, ".") : 0;

	for (; symbol && *names; names++)
		if (strlen(*names) == length && strncmp(symbol, *names, length) == 0)
			return true;
	return false;
}

static bool is_known_panic(struct place place)
{
	return is_one_of(place.symbol, panic_functions);
}

/* Also kernel_panic, kpanic, Panic and the like. Setters and predicates are named so too. */
static bool is_panic(struct place place)
{
	size_t length = place.symbol ? strcspn(place.symbol, ".") : 0, suffix = strlen("panic");

	return is_known_panic(place) ||
	       (length >= suffix &&
		strncasecmp(place.symbol + length - suffix, "panic", suffix) == 0);
}

static bool is_reboot(struct place place)
{
	return is_one_of(place.symbol, reboot_functions) ||
	       (!place.symbol && place.image && strstr(place.image, "ResetSystem"));
}

/* The oldest move that is in such a function, or enters one, since it last returned. Or NULL. */
static const struct move *unreturned(const struct finding *finding, bool (*matches)(struct place))
{
	const struct trail *trail = &finding->trail;
	const struct move *found = NULL;

	FOR_EACH(move, trail->moves) {
		bool leaves = matches(atlas_place(finding->scene.atlas, move->from));

		if (found && move->type == BRANCH_RETURN &&
		    (move->returned_home ? move->depth < found->depth : leaves))
			found = NULL;
		else if (!found && ((leaves && move->type != BRANCH_RETURN) ||
				    matches(atlas_place(finding->scene.atlas, move->to))))
			found = move;
	}
	return found;
}

/* Whether it ran within so many moves of the end, or of the loop that the trace ends in. */
static bool is_within(const struct scene *scene, const struct line *line, size_t moves)
{
	const struct trail *trail = scene->trail;
	size_t end = scene->loop.fold.count ? scene->loop.fold.first : trail->moves.count - 1;

	return line->length &&
	       (!line->is_recorded ||
		line->step >= trail->moves.items[end - min_u64(end, moves)].first_step);
}

/* A lone byte from a table to a port from a table, and then nothing. Serial output repeats. */
static const struct line *last_act(const struct scene *scene)
{
	const struct lines *lines = &scene->window.lines;
	const struct line *out = last_line_with(lines, TRAIT_WRITES_UNKNOWN_PORT);

	if (top_score_before(scene, NULL) >= SCORE_NOTABLE || untried_pointer(scene, out, NULL) ||
	    is_within(scene, out ? &scene->port_write : &scene->earlier_port_write, RECENT_MOVES))
		return NULL;
	if (out)
		return out == first_line_with(lines, TRAIT_WRITES_UNKNOWN_PORT) ? out : NULL;
	return is_within(scene, &scene->port_write, MOVES_AFTER_LAST_ACT) ? &scene->port_write
									  : NULL;
}

static const struct line *reset_request(const struct finding *finding)
{
	const struct scene *scene = &finding->scene;
	const struct line *request = first_line_with(&scene->window.lines, TRAIT_ASKS_FOR_RESET);

	if (request)
		return top_score_before(scene, request) < SCORE_STRONG ? request : NULL;
	request = last_line_with(&scene->changes, TRAIT_ASKS_FOR_RESET);
	return request && is_within(scene, request, RECENT_MOVES) ? request : NULL;
}

/* A limit of zero in the file tells nothing, as it may be filled in at run time. */
static bool file_gives_a_limit(const struct scene *scene, const struct line *lidt)
{
	struct insn insn;

	if (!atlas_decode(scene->atlas, lidt->address, scene->window.bits, &insn) ||
	    !insn_is(&insn, ZYDIS_MNEMONIC_LIDT))
		return false;
	struct value address = machine_address(&nothing_known, &insn, &insn.operands[0]);
	struct span limit = atlas_file_bytes(scene->atlas, address.bits);
	return is_exact(address) && !address.on_stack && limit.size >= sizeof(uint16_t) &&
	       (limit.data[0] || limit.data[1]);
}

static bool is_in_a_module(const struct scene *scene, uint64_t address)
{
	FOR_EACH(module, scene->atlas->crash->linux_notes.modules)
		if (module_holds(module, address))
			return true;
	return false;
}

/* The idiom: load an empty IDT, and trap at once. A helper may do the loading and return. */
static const struct line *deliberate_trap(const struct finding *finding, bool *is_sure)
{
	const struct scene *scene = &finding->scene;
	const struct line *trap = first_line_with(&scene->window.lines, TRAIT_TRAPS);
	const struct line *lidt = last_line_with(&scene->window.lines, TRAIT_LOADS_IDT);
	const struct move *last = trail_last(&finding->trail);

	/* Linux's own way to reboot lies in no module. */
	if (!trap || is_in_a_module(scene, trap->address))
		return NULL;
	const struct line *first = lidt ? lidt + 1 : scene->window.lines.all.items;
	if (!lidt) {
		lidt = last_line_with(&scene->changes, TRAIT_LOADS_IDT);
		if (!lidt || last->type != BRANCH_RETURN || lidt->step < last->first_step)
			return NULL;
	}
	/* The same two instructions try out a new IDT. */
	if (lidt->hazard.traits & TRAIT_LOADS_REAL_IDT)
		return NULL;
	*is_sure = lidt->hazard.traits & TRAIT_LOADS_EMPTY_IDT;
	if (!*is_sure && file_gives_a_limit(scene, lidt))
		return NULL;
	for (const struct line *line = first; line < trap; line++)
		if (line->hazard.score || line->flow ||
		    (line->hazard.traits & (TRAIT_LOADS | TRAIT_STORES | TRAIT_HALTS)))
			return NULL;
	return trap - first <= INSTRUCTIONS_BETWEEN_LIDT_AND_TRAP &&
			       top_score_before(scene, trap) < SCORE_STRONG
		       ? trap
		       : NULL;
}

struct request {
	const char *how; /* words to follow "rebooted: "; NULL if nothing shows a request */
	bool is_sure;
};

static struct request request_at(struct finding *finding, const struct line *line, unsigned score,
				 const char *reason, const char *doubt)
{
	suspect(finding, *line, score, reason);
	if (doubt)
		strings_format(&finding->alternatives, "%s", doubt);
	return (struct request){ strings_format(&finding->strings, "'%s' at %s %s", line->text,
						name_of(finding, line->address), reason),
				 !doubt };
}

static struct request find_request(struct finding *finding, unsigned score)
{
	const struct line *line = reset_request(finding);
	bool is_idt_empty = false;

	if (line)
		return request_at(finding, line, score, line->hazard.reason, NULL);
	line = deliberate_trap(finding, &is_idt_empty);
	const struct move *move = unreturned(finding, is_reboot);
	if (line)
		return request_at(finding, line, score,
				  "traps straight after an lidt, as a deliberate triple fault does",
				  is_idt_empty || move
					  ? NULL
					  : "if that IDT was meant to work, this is a crash");
	if (move) {
		bool is_inside = is_reboot(atlas_place(finding->scene.atlas, move->from));

		return (struct request){ strings_format(&finding->strings, "it was in %s",
							name_of(finding,
								is_inside ? move->from : move->to)),
					 true };
	}
	line = last_act(&finding->scene);
	if (!line)
		return (struct request){ 0 };
	return request_at(finding, line, score,
			  "was its last act, and looks like a write to ACPI's reset register",
			  "the port is not known: if it is another one, this is a hang or a crash");
}

bool rule_reboot(struct finding *finding)
{
	struct request request = find_request(finding, 100);

	if (!request.how)
		return false;
	finding->is_guess = !request.is_sure;
	if (!finding->trail.has_all_frames)
		strings_format(&finding->unknowns, "why it rebooted (%s)",
			       atlas_place(finding->scene.atlas, finding->scene.window.start).symbol
				       ? "a panic may lie before the trace begins"
				       : "it takes symbols to recognise a panic");
	return conclude(finding, VERDICT_REBOOT, "%srebooted on purpose: %s",
			request.is_sure ? "" : "probably ", request.how);
}

bool rule_oops(struct finding *finding)
{
	const struct move *move = unreturned(finding, is_panic);

	if (!move)
		return false;
	const char *how = find_request(finding, SCORE_NOTABLE).how;
	bool is_sure = how || unreturned(finding, is_known_panic);

	if (!is_sure && top_score_before(&finding->scene, NULL) >= SCORE_STRONG)
		return false;
	bool starts_inside = is_panic(atlas_place(finding->scene.atlas, move->from));
	/* A return into it comes from a function that it called. */
	bool saw_entry = !starts_inside && move->type != BRANCH_RETURN && move->type != BRANCH_IRET;
	const char *function =
		atlas_place(finding->scene.atlas, starts_inside ? move->from : move->to).symbol;

	finding->kind = VERDICT_OOPS;
	finding->is_guess = !is_sure;
	note_earlier_exception(finding);
	if (saw_entry)
		suspect_move(finding, move, 99,
			     strings_format(&finding->strings, "enters %s", function));
	else
		strings_format(&finding->unknowns,
			       "what called %s (the trace does not reach back that far)", function);
	return conclude(finding, VERDICT_OOPS, "%sgave up in %s%s%s%s%s",
			is_sure ? "" : "probably ", function, saw_entry ? ", entered from " : "",
			saw_entry ? name_of(finding, move->from) : "",
			how ? ", and then rebooted: " : "", how ? how : "");
}
