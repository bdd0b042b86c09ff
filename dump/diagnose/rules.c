#include "dump/diagnose/rules.h"

#include <stdlib.h>
#include <string.h>

#define MAX_SUSPECTS 8

bool conclude(struct finding *finding, enum verdict_kind kind, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	char *rest = xvformat(format, arguments);
	va_end(arguments);
	finding->kind = kind;
	finding->summary =
		strings_format(&finding->strings, "CPU %u %s", finding->cpu->index, rest);
	free(rest);
	return true;
}

void suspect(struct finding *finding, struct line line, unsigned score, const char *reason)
{
	FOR_EACH(known, finding->suspects)
		if (known->line.address == line.address)
			return;
	struct suspect added = { line, strings_format(&finding->strings, "%s", reason), score };
	struct suspect *place = LIST_ADD(finding->suspects, added);
	for (; place > finding->suspects.items && place[-1].score < score; place--)
		place[0] = place[-1];
	*place = added;
	finding->suspects.count = min_u64(finding->suspects.count, MAX_SUSPECTS);
}

void suspect_move(struct finding *finding, const struct move *move, unsigned score,
		  const char *reason)
{
	unsigned bits = finding->trail.trace->steps.items[move->first_step].from_bits;

	suspect(finding, line_at(finding->scene.atlas, move->from, bits), score, reason);
}

bool ran_before(const struct scene *scene, const struct line *line)
{
	const struct trace *trace = scene->trail->trace;

	for (size_t i = trace->steps.count; i-- > 1 && trace->steps.count - i < KIB(4);) {
		const struct step *step = &trace->steps.items[i];

		if (!step->after_gap && step->from - step[-1].to < KIB(16) &&
		    in_range(line->address, step[-1].to,
			     step->from - step[-1].to + (step->type != BRANCH_INTERRUPT)))
			return true;
	}
	return false;
}

/* A shared helper that has written one MSR says nothing about the next. */
static bool has_worked(const struct scene *scene, const struct line *line)
{
	FOR_EACH(change, scene->changes.all)
		if (change->address == line->address &&
		    strcmp(change->hazard.reason, line->hazard.reason) != 0)
			return false;
	return ran_before(scene, line);
}

unsigned score_in_window(const struct scene *scene, const struct window *window,
			 const struct line *line)
{
	const struct line *halt = first_line_with(&window->lines, TRAIT_HALTS);
	const struct line *paging_switch = last_line_with(&window->lines, TRAIT_WRITES_CR0);
	unsigned score = line->hazard.score;

	/* Past a halt it gets only if an interrupt is handled, and that would be a record. */
	if (halt && line > halt)
		return 0;
	/* Linux patches such an instruction in only once it has found the extension. */
	if ((line->hazard.traits & TRAIT_NEEDS_EXTENSION) &&
	    atlas_patch_at(scene->atlas, line->address))
		return 0;
	/* Bad page tables do no harm until CR0 turns paging on. */
	if ((line->hazard.traits & TRAIT_PREPARES_PAGING) && paging_switch && line < paging_switch)
		score = score * 3 / 4;
	/* Code that turns paging off and on again more often fails on the way in. */
	if ((line->hazard.traits & TRAIT_WRITES_CR0) && line != paging_switch)
		score--;
	return window == &scene->window && score && has_worked(scene, line) ? score * 2 / 3 : score;
}

unsigned top_score_before(const struct scene *scene, const struct line *end)
{
	unsigned top = 0;

	FOR_EACH(line, scene->window.lines.all)
		if (!end || line < end)
			top = (unsigned)max_u64(top, score_in_window(scene, &scene->window, line));
	return top;
}

const struct line *untried_pointer(const struct scene *scene, const struct line *start,
				   const struct line *end)
{
	FOR_EACH(line, scene->window.lines.all)
		if ((!start || line >= start) && (!end || line < end) &&
		    (line->hazard.traits & TRAIT_FOLLOWS_POINTER) && !ran_before(scene, line))
			return line;
	return NULL;
}

void suspect_window(struct finding *finding, const struct window *window)
{
	FOR_EACH(line, window->lines.all) {
		unsigned score = score_in_window(&finding->scene, window, line);

		if (score >= SCORE_NOTABLE)
			suspect(finding, *line, score, line->hazard.reason);
	}
}

const char *name_of(struct finding *finding, uint64_t address)
{
	return strings_adopt(&finding->strings,
			     place_text(atlas_place(finding->scene.atlas, address)));
}

const char *branch_verb(enum branch_type type)
{
	return type == BRANCH_RETURN ? "returned to" : is_call(type) ? "called" : "branched to";
}

const struct move *open_exception(const struct trail *trail)
{
	for (size_t frame = trail->frames.count; frame-- > 0;)
		if (trail_frame(trail, frame)->type == BRANCH_INTERRUPT)
			return trail_frame(trail, frame);
	return NULL;
}

/* They may hold no more than the last timer tick, so only a strong suspect there is named. */
static void note_last_exception_registers(struct finding *finding)
{
	const struct scene *scene = &finding->scene;
	const struct trace *trace = finding->trail.trace;
	uint64_t start = trace->last_exception.to;
	struct window window;

	if (!trace->has_last_exception || trace->filter || start == scene->window.start ||
	    atlas_is_bystander(scene->atlas, start) || last_exception_is_over(scene))
		return;
	window_build(&window, scene->atlas, start,
		     start > UINT32_MAX ? 64 : atlas_usual_bits(scene->atlas, start));
	FOR_EACH(line, window.lines.all)
		if (score_in_window(scene, &window, line) >= SCORE_STRONG)
			suspect(finding, *line,
				finding->kind == VERDICT_FAULT_IN_WINDOW ? SCORE_NOTABLE
									 : line->hazard.score,
				strings_format(
					&finding->strings,
					"lies where the last exception or interrupt struck, and %s",
					line->hazard.reason));
	lines_free(&window.lines);
}

void note_earlier_exception(struct finding *finding)
{
	const struct move *exception = open_exception(&finding->trail);

	if (!exception || atlas_is_bystander(finding->scene.atlas, exception->from)) {
		note_last_exception_registers(finding);
		return;
	}
	if (finding->kind == VERDICT_FAULT_IN_WINDOW)
		LIST_ADD(finding->landmarks,
			 { "first_fault", "It was handling an exception or interrupt from",
			   exception->from });
	else
		LIST_ADD(finding->cited, { .key = "first_fault", .address = exception->from });
	suspect_move(finding, exception,
		     finding->kind == VERDICT_FAULT_IN_WINDOW ? SCORE_NOTABLE : 100,
		     "an exception or interrupt struck here, and its handler never returned");
}

const char *explain_return(struct finding *finding, uint64_t expected, struct return_slot slot)
{
	if (expected)
		LIST_ADD(finding->landmarks,
			 { "expected_return", "It should have returned to", expected });
	else
		strings_format(
			&finding->unknowns,
			"where it should have returned to (the call is older than the trace)");
	if (slot.state == RETURN_UNBALANCED)
		return "the stack pointer was not where the call had left it";
	if (slot.state != RETURN_OVERWRITTEN)
		return "its return address may have been overwritten";
	LIST_ADD(finding->landmarks,
		 { "overwritten_by", "The store that hit the return address is at", slot.writer });
	return "its return address was overwritten";
}
