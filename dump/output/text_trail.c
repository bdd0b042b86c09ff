/* The branches. */
#include <stdlib.h>

#include "dump/output/facts.h"
#include "dump/output/text_parts.h"

#define FROM_COLUMN 14
#define TO_COLUMN (FROM_COLUMN + page->widths[0] + 1)
#define SOURCE_COLUMN (TO_COLUMN + page->widths[1] + 5)
#define LONGEST_SPELT_OUT_LOOP 4

void put_instructions(struct page *page, const struct trace *trace, size_t step)
{
	struct run run = { 0 };

	if (!run_before_step(&run, page->atlas, trace, step) && step > 0) {
		move_to_column(page->out, FROM_COLUMN + 2);
		put(page->out, STYLE_FAINT, "(the code up to the next branch is not known)");
		end_line(page->out);
	}
	for (size_t i = 0; i < run.count; i++) {
		struct line line = line_of(&run.insns[i], &nothing_known);

		move_to_column(page->out, FROM_COLUMN + 2);
		put(page->out, STYLE_FAINT, "%s", page_place(page, line.address));
		move_to_column(page->out, TO_COLUMN + 3);
		put(page->out, STYLE_FAINT, "%s", page_instruction(page, &line));
		end_line(page->out);
	}
	run_free(&run);
}

void put_gap(struct page *page, enum gap gap)
{
	move_to_column(page->out, MARGIN);
	put(page->out, STYLE_ALARM, "(%s)", gap_text(gap));
	end_line(page->out);
}

void put_branch(struct page *page, enum branch_type type, uint64_t from, uint64_t to)
{
	const char *source = page_source_line(page, from);

	move_to_column(page->out, MARGIN);
	put(page->out, is_near(type) ? STYLE_PLAIN : STYLE_ALARM, "%s", branch_type_name(type));
	move_to_column(page->out, FROM_COLUMN);
	put(page->out, STYLE_NAME, "%s",
	    from == FILTERED_OUT ? "(filtered out)" : page_place(page, from));
	move_to_column(page->out, TO_COLUMN);
	put(page->out, STYLE_PLAIN, "-> ");
	put(page->out, STYLE_NAME, "%s", page_place(page, to));
	if (source[0]) {
		move_to_column(page->out, SOURCE_COLUMN);
		put(page->out, STYLE_FAINT, "%s", source);
	}
}

static void put_move(struct page *page, const struct trail *trail, const struct move *move,
		     const char *remark)
{
	if (move->after_gap)
		put_gap(page, trail->trace->steps.items[move->first_step].gap);
	if (page->detail.insns)
		put_instructions(page, trail->trace, move->first_step);
	put_branch(page, move->type, move->from, move->to);
	if (remark) {
		move_to_column(page->out, SOURCE_COLUMN);
		put(page->out, STYLE_HEADING, "%s", remark);
	}
	end_line(page->out);
}

static const char *function_of(struct page *page, uint64_t address)
{
	const char *symbol = atlas_place(page->atlas, address).symbol;

	return symbol ? symbol : page_place(page, address);
}

/* A recursion seldom stops where its round began. The line for it stands for the odd part too. */
static size_t start_of_odd_round(const struct trail *trail, struct fold fold)
{
	const struct move *moves = trail->moves.items;
	size_t start = fold.first;

	while (start > 0 && !moves[start].after_gap &&
	       moves[start - 1].from == moves[start - 1 + fold.period].from &&
	       moves[start - 1].to == moves[start - 1 + fold.period].to)
		start--;
	return start;
}

static size_t rounds_of(const struct trail *trail, struct fold fold, const struct move *call)
{
	size_t oldest = (size_t)(call - trail->moves.items) - fold.period;

	return fold.count + (call >= trail->moves.items + fold.period &&
			     oldest >= start_of_odd_round(trail, fold));
}

/* The calls of one round that are still open when it ends. */
static void put_recursion(struct page *page, const struct trail *trail, struct fold fold)
{
	const struct move *first = &trail->moves.items[fold.first], *end = first + fold.period;
	const struct move *newest = first;
	const char *chain = NULL;

	for (const struct move *call = first; call < end; call++) {
		bool stays_open = is_call(call->type);

		for (const struct move *later = call; later < end + fold.period; later++)
			stays_open = stays_open && later->depth >= call->depth;
		newest = stays_open ? call : newest;
		if (stays_open)
			chain = strings_format(&page->strings, "%s -> %s",
					       chain ? chain : function_of(page, call->from),
					       function_of(page, call->to));
	}
	move_to_column(page->out, MARGIN);
	put(page->out, STYLE_ALARM, "recursion ");
	put(page->out, STYLE_NAME, "%s", chain ? chain : page_place(page, first->from));
	put(page->out, STYLE_HEADING, "   x%zu", rounds_of(trail, fold, newest));
	end_line(page->out);
}

static bool is_one_line(const struct page *page, const struct trail *trail, struct fold fold)
{
	return !page->detail.insns && fold_is_recursion(trail, fold);
}

static size_t lines_of(const struct page *page, const struct trail *trail, struct fold fold)
{
	return is_one_line(page, trail, fold) ? 1 : min_u64(fold.period, LONGEST_SPELT_OUT_LOOP);
}

static void put_fold(struct page *page, const struct trail *trail, struct fold fold)
{
	const struct move *round = &trail->moves.items[fold.first + (fold.count - 1) * fold.period];
	size_t hidden = page->detail.insns || fold.period <= LONGEST_SPELT_OUT_LOOP
				? 0
				: fold.period - LONGEST_SPELT_OUT_LOOP + 1;

	if (is_one_line(page, trail, fold)) {
		put_recursion(page, trail, fold);
		return;
	}
	for (size_t i = 0; i < fold.period; i++) {
		const char *bracket = fold.period == 1      ? ""
				      : i == 0              ? "\\ "
				      : i + 1 < fold.period ? "|"
							    : "/";

		if (hidden && i == 1) {
			move_to_column(page->out, FROM_COLUMN);
			put(page->out, STYLE_FAINT, "(%zu more in each round)", hidden);
			end_line(page->out);
			i += hidden - 1;
			continue;
		}
		put_move(page, trail, &round[i],
			 fold.count == 1 ? NULL
			 : i             ? bracket
			     : strings_format(&page->strings, "%sx%zu", bracket, fold.count));
	}
}

const char *how_it_ended(struct page *page, const struct trace *trace)
{
	const char *filter = trace_filter_text(&page->strings, trace);
	const char *ending = "";

	if (trace->ended == END_EXIT_BOOT_SERVICES)
		ending = ", up to ExitBootServices only";
	else if (trace->ended == END_FROZEN)
		ending = crash_is_live(&page->report->crash) ? "" : ", frozen by lbrhook.ko";
	else if (trace->ended != END_RESET && !source_is_foreign(&page->report->source))
		ending = ", not known to reach the reset";
	else if (trace->pt.joined_count)
		ending = " and LBR";
	else if (has_lost_its_tail(trace))
		ending = ", less its lost tail";
	else if (trace->tail_uncertain)
		ending = ", whose tail is uncertain";
	return filter ? strings_format(&page->strings, "%s, filtered (%s)", ending, filter)
		      : ending;
}

void put_trail(struct page *page, const struct finding *finding, size_t most_lines)
{
	const struct trail *trail = &finding->trail;
	LIST(struct fold) folds = { 0 };
	const struct trace *trace = trail->trace;

	for (size_t end = trail->moves.count, lines = 0; end > 0;) {
		struct fold fold = fold_ending_at(trail, end);

		lines += lines_of(page, trail, fold);
		if (lines > most_lines && folds.count)
			break;
		LIST_ADD(folds, fold);
		end = is_one_line(page, trail, fold) ? start_of_odd_round(trail, fold) : fold.first;
	}
	put(page->out, STYLE_HEADING, "CPU %u, last branches from %s%s, oldest first",
	    finding->cpu->index, recorder_label(trace->source), how_it_ended(page, trace));
	put(page->out, STYLE_FAINT, " (--all for %s %zu)", trace->pt.decoded_from ? "over" : "all",
	    trace->steps.count - trace->first_listed + trace->pt.skipped_count);
	end_line(page->out);
	page->widths[0] = page->widths[1] = page->detail.insns ? USUAL_WIDTH : 0;
	FOR_EACH(fold, folds)
		for (size_t i = fold->first; i < fold->first + fold->period; i++) {
			page_fit_column(page, 0, page_place(page, trail->moves.items[i].from));
			page_fit_column(page, 1, page_place(page, trail->moves.items[i].to));
		}
	for (size_t i = folds.count; i-- > 0;)
		put_fold(page, trail, folds.items[i]);
	if (trace->pt.final_gap)
		put_gap(page, trace->pt.final_gap);
	free(folds.items);
}
