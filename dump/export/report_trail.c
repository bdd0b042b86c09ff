/* The call stack and the last branches, with their repeats folded. */
#include <stdlib.h>

#include "dump/export/report_parts.h"
#include "dump/output/facts.h"

#define STACK_ROWS 120
#define BRIEF_STACK_ROWS 8
#define BRANCH_ROWS 24
#define BRIEF_BRANCH_ROWS 8
#define OLDER_BRANCH_ROWS 1000

struct folds {
	LIST(struct fold) all; /* newest first */
};

static struct folds folds_of(const struct trail *trail, size_t most_rows)
{
	struct folds folds = { 0 };

	for (size_t end = trail->moves.count, rows = 0; end > 0 && rows < most_rows;) {
		const struct fold *fold = LIST_ADD(folds.all, fold_ending_at(trail, end));

		end = fold->first;
		rows += fold->period;
	}
	return folds;
}

static const struct move *last_round(const struct trail *trail, struct fold fold)
{
	return &trail->moves.items[fold.first + (fold.count - 1) * fold.period];
}

/* Opens a row, and fills its first cell, which has the count on the first row of a round. */
static void begin_row(struct sheet *sheet, struct fold fold, bool is_first)
{
	html(&sheet->out, "<tr class=\"%s\"><td class=\"times\">",
	     fold.count == 1 ? ""
	     : is_first      ? "round opening"
			     : "round");
	if (fold.count > 1 && is_first)
		html(&sheet->out, " &times;%zu", fold.count);
	html(&sheet->out, "</td>");
}

static void put_note_row(struct sheet *sheet, const char *class, const char *text)
{
	html(&sheet->out, "<tr class=\"%s\"><td></td><td colspan=\"5\">%s</td></tr>\n", class,
	     text);
}

static void end_frame(struct sheet *sheet, uint64_t address, const char *remark, bool is_brief)
{
	html(&sheet->out, "<td>");
	sheet_place(sheet, address);
	html(&sheet->out, "<span class=\"alarm\">%s</span></td><td class=\"source\">", remark);
	if (!is_brief)
		sheet_source(sheet, address);
	html(&sheet->out, "</td></tr>\n");
}

/* The open calls as a trail of their own, less the firmware's and the thunks'. Free its moves. */
static struct trail frames_of(const struct trail *trail, const struct atlas *atlas,
			      bool *is_from_firmware)
{
	struct trail frames = { 0 };
	size_t first = trail->frames.count;

	while (first > 0 && !atlas_is_bystander(atlas, trail_frame(trail, first - 1)->from))
		first--;
	*is_from_firmware = first > 0;
	for (size_t i = first; i < trail->frames.count; i++) {
		const struct move *call = trail_frame(trail, i);

		if (!is_call(call->type) || !atlas_is_thunk(atlas, call->from))
			LIST_ADD(frames.moves, *call)->after_gap = false;
	}
	return frames;
}

void sheet_stack_table(struct sheet *sheet, const struct finding *finding, bool is_brief)
{
	const struct trail *trail = &finding->trail;
	bool is_from_firmware;
	struct trail frames = frames_of(trail, sheet->page.atlas, &is_from_firmware);
	struct folds folds = folds_of(&frames, is_brief ? BRIEF_STACK_ROWS : STACK_ROWS);
	size_t unshown = folds.all.count ? folds.all.items[folds.all.count - 1].first : 0;

	html(&sheet->out, "<div class=\"scroll\"><table class=\"code\">\n<tr><td></td>");
	end_frame(sheet, finding->scene.window.start, "", is_brief);
	FOR_EACH(fold, folds.all)
		for (size_t i = fold->period; i-- > 0;) {
			const struct move *call = &last_round(&frames, *fold)[i];

			begin_row(sheet, *fold, i + 1 == fold->period);
			end_frame(sheet, call->from,
				  call->type == BRANCH_INTERRUPT ? " interrupted" : "", is_brief);
		}
	if (unshown)
		put_note_row(sheet, "faint",
			     strings_format(&sheet->page.strings,
					    "%zu more; --json has the newest 4,096 calls",
					    unshown));
	else if (is_from_firmware)
		put_note_row(sheet, "faint", "firmware");
	else if (!trail->has_all_frames)
		put_note_row(sheet, "faint", "any older calls were made before the trace begins");
	html(&sheet->out, "</table></div>\n");
	free(folds.all.items);
	free(frames.moves.items);
}

void sheet_call_stack(struct sheet *sheet, const struct finding *finding)
{
	if (!finding->trail.frames.count)
		return;
	html(&sheet->out,
	     "<section id=\"stack\"><h2>Call stack</h2><p class=\"faint\">Newest first. "
	     "It is inferred from the calls that had not returned.</p>");
	sheet_stack_table(sheet, finding, false);
	html(&sheet->out, "</section>\n");
}

static void put_move(struct sheet *sheet, const struct move *move, bool is_brief)
{
	const char *source = is_brief ? "" : page_source_line(&sheet->page, move->from);

	html(&sheet->out, "<td class=\"%s\">%s</td><td>", is_near(move->type) ? "" : "alarm",
	     branch_type_name(move->type));
	if (move->from == FILTERED_OUT)
		html(&sheet->out, "(filtered out)");
	else
		sheet_place(sheet, move->from);
	html(&sheet->out, "</td><td>&rarr; ");
	sheet_place(sheet, move->to);
	html(&sheet->out, "</td><td class=\"source\">%s</td></tr>\n", source);
}

/* Those from `newest` up to `end`, in the order in which they ran. */
static void put_folds(struct sheet *sheet, const struct trail *trail, const struct fold *newest,
		      const struct fold *end, enum gap final_gap, bool is_brief)
{
	html(&sheet->out, "<div class=\"scroll\"><table class=\"code\">\n");
	while (end > newest) {
		struct fold fold = *--end;

		for (size_t i = 0; i < fold.period; i++) {
			const struct move *move = &trail->moves.items[fold.first + i];
			enum gap gap = trail->trace->steps.items[move->first_step].gap;

			if (move->after_gap && fold.first + i)
				put_note_row(sheet, "gap", gap_text(gap));
			begin_row(sheet, fold, i == 0);
			put_move(sheet, move, is_brief);
		}
	}
	if (final_gap)
		put_note_row(sheet, "gap", gap_text(final_gap));
	html(&sheet->out, "</table></div>\n");
}

void sheet_branch_table(struct sheet *sheet, const struct finding *finding, bool is_brief)
{
	const struct trail *trail = &finding->trail;
	struct folds folds = folds_of(trail, is_brief ? BRIEF_BRANCH_ROWS : OLDER_BRANCH_ROWS);
	const struct fold *older = folds.all.items, *end = older + folds.all.count;

	for (size_t rows = 0; older < end && rows < BRANCH_ROWS; older++)
		rows += older->period;
	if (older < end) {
		html(&sheet->out, "<details><summary>%zu earlier branches</summary>",
		     older[-1].first - end[-1].first);
		put_folds(sheet, trail, older, end, GAP_NONE, is_brief);
		html(&sheet->out, "</details>");
	}
	put_folds(sheet, trail, folds.all.items, older, trail->trace->pt.final_gap, is_brief);
	free(folds.all.items);
}

void sheet_branches(struct sheet *sheet, const struct finding *finding)
{
	const struct trace *trace = finding->trail.trace;

	html(&sheet->out,
	     "<section id=\"branches\"><h2>Last branches</h2><p class=\"faint\">From %s%s. Oldest "
	     "first, with repeats folded%s.</p>",
	     recorder_label(trace->source), how_it_ended(&sheet->page, trace),
	     trace->filter ? "" : " and without thunks");
	sheet_branch_table(sheet, finding, false);
	html(&sheet->out, "</section>\n");
}
