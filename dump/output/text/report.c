/* The report as a whole. */
#include <stdlib.h>
#include <string.h>

#include "dump/output/facts.h"
#include "dump/output/text/sections.h"

#define REPORT_LINES 40
#define CAUGHT_REPORT_LINES 60 /* with the chain and the registers */
#define MOST_BRANCH_LINES 10
#define LEAST_BRANCH_LINES 3
#define MOST_SUSPECTS 3

static void put_hardware(struct report_view *view)
{
	const struct crash *crash = &view->report->crash;
	const struct cpu *cpu = crash->cpus.items;

	if (!crash->cpus.count || !cpu->has_identity)
		return;
	struct cpu_caps caps = cpu_caps_of(&cpu->identity);
	size_t count = max_u64(crash->harvest.cpu_count, crash->cpus.count);
	move_to_column(view->out, MARGIN);
	put_paragraph(view->out, STYLE_PLAIN, MARGIN, "%s, %zu CPU%s, %s%s%s%s",
		      cpu_name(&view->strings, cpu), count, plural(count),
		      lbr_kind_name(caps.lbr.layout.kind),
		      caps.lbr.depth > 1 ? strings_format(&view->strings, " x%u", caps.lbr.depth)
					 : "",
		      caps.has_bts ? ", BTS" : "", caps.pt.is_present ? ", PT" : "");
}

static void put_title(struct report_view *view)
{
	const struct report *report = view->report;
	const struct record_harvest *harvest = &report->crash.harvest;
	const char *time = time_text(&view->strings, harvest->time);
	uint64_t age = age_in_boots(report);

	if (!report->source.name)
		return;
	if (outcome_has_capture(harvest->outcome)) {
		put(view->out, STYLE_HEADING, "Capture %u: ", harvest->number);
		put_paragraph(view->out, STYLE_PLAIN, MARGIN, "%s%s%s%s",
			      reset_text(&view->strings, &report->crash), time ? ", " : "",
			      time ? time : "",
			      age > 1 ? strings_format(&view->strings, ", %lu boots ago", age)
			      : age   ? ", in the last boot"
				      : "");
		move_to_column(view->out, MARGIN);
	}
	put_paragraph(view->out, STYLE_FAINT, MARGIN, "Read from %s", report->source.name);
	put_hardware(view);
	const char *status = reset_status_text(&view->strings, harvest);
	if (status) {
		move_to_column(view->out, MARGIN);
		put_paragraph(view->out, STYLE_PLAIN, MARGIN,
			      "AMD's reset-reason register reads %#x: %s",
			      harvest->amd_reset_status, status);
	}
	if (age > 1 && harvest->outcome == OUTCOME_CRASHED &&
	    report->source.notice.outcome == OUTCOME_UNCLEAR) {
		move_to_column(view->out, MARGIN);
		put_paragraph(view->out, STYLE_PLAIN, MARGIN,
			      "This is an older crash. The shim cannot tell whether the last boot "
			      "crashed too; see 'lbrdump list'");
	}
	if (age > 1 && outcome_has_capture(harvest->outcome) &&
	    report->source.notice.outcome == OUTCOME_UNKNOWN) {
		move_to_column(view->out, MARGIN);
		put_paragraph(view->out, STYLE_PLAIN, MARGIN,
			      "This is an older %s. The last boot left no trace: %s",
			      harvest->outcome == OUTCOME_CRASHED ? "crash" : "capture",
			      reason_text(&view->strings, report->source.notice.reason));
	}
	end_line(view->out);
}

static const char *source_with_inlines(struct report_view *view, uint64_t address)
{
	struct source_lines lines = address_space_lines(view->space, address);
	const char *text = "";

	for (size_t i = 0; i < lines.count; i++) {
		const struct source_line *frame = &lines.frames[i];
		const char *file = frame->file ? path_file_name(frame->file) : "?";

		text = i == 0 ? strings_format(&view->strings, "  %s:%u", file, frame->line)
			      : strings_format(&view->strings, "%s in %s, inlined at %s:%u", text,
					       view_inlined_function(view, frame - 1), file,
					       frame->line);
	}
	return text;
}

static void put_suspects(struct report_view *view, const struct finding *finding)
{
	size_t count = view->detail.all ? finding->suspects.count
					: min_u64(finding->suspects.count, MOST_SUSPECTS);

	for (size_t i = 0; i < count; i++) {
		const struct suspect *suspect = &finding->suspects.items[i];
		bool is_said = strstr(finding->summary, suspect->reason);

		put(view->out, i ? STYLE_PLAIN : STYLE_ALARM, " %zu. ", i + 1);
		put(view->out, STYLE_NAME, "%s", view_long_place(view, suspect->info.address));
		put_paragraph(view->out, STYLE_PLAIN, MARGIN + 2, "%s%s%s%s%s",
			      suspect->info.text[0] ? "  " : "",
			      view_instruction(view, &suspect->info),
			      source_with_inlines(view, suspect->info.address),
			      is_said ? "" : "  -- ", is_said ? "" : suspect->reason);
	}
}

static void put_verdict(struct report_view *view, const struct finding *finding)
{
	const struct finding *chosen = view->report->verdict.chosen;

	if (finding != chosen && chosen->kind != VERDICT_NO_EVIDENCE) {
		put_paragraph(view->out, STYLE_PLAIN, MARGIN,
			      "This report reads CPU %u as if it alone had run. The verdict is: %s",
			      finding->cpu->index, chosen->summary);
		end_line(view->out);
	}
	if (crash_is_live(&view->report->crash))
		put(view->out, STYLE_HEADING, "Live: ");
	else if (finding->kind == VERDICT_NO_EVIDENCE)
		put(view->out, STYLE_HEADING, "No evidence: ");
	else
		put(view->out, STYLE_HEADING,
		    "%s (%s, %s): ", finding == chosen ? "Verdict" : "Reading",
		    verdict_kind_name(finding->kind), verdict_basis(finding));
	put_paragraph(view->out, STYLE_HEADING, MARGIN, "%s", finding->summary);
	put_suspects(view, finding);
	FOR_EACH(related, finding->labelled_places) {
		move_to_column(view->out, MARGIN);
		put(view->out, STYLE_PLAIN, "%s ", related->label);
		put_paragraph(view->out, STYLE_NAME, MARGIN + 2, "%s%s",
			      view_long_place(view, related->address),
			      source_with_inlines(view, related->address));
	}
	FOR_EACH(alternative, finding->alternatives.all) {
		move_to_column(view->out, MARGIN);
		put_paragraph(view->out, STYLE_PLAIN, MARGIN + 2, "Or: %s", *alternative);
	}
}

static void put_placement(struct report_view *view, const struct placement *placement,
			  bool is_first_of_file)
{
	static const char *const ways[] = {
		[PLACED_BY_USER] = "placed as given",
		[PLACED_BY_BUILD_ID] = "build id matches",
		[PLACED_BY_BANNER] = "placed by its banner",
		[PLACED_BY_IMAGE_NAME] = "placed by its name",
		[PLACED_BY_LINK_ADDRESS] = "placed as linked",
		[PLACED_BY_PATH] = "found by its path",
		[PLACED_BY_FIT] = "placed by fit",
	};
	const struct binary *binary = placement->binary;
	const char *fit = fit_text(&view->strings, placement->score);

	if (is_first_of_file)
		put(view->out, STYLE_HEADING, "%s",
		    binary->symbols.symbols.count ? "Symbols" : "Code");
	move_to_column(view->out, 9);
	put_paragraph(view->out, STYLE_PLAIN, 9, "%s%s%s%s %#lx, %s%s",
		      is_first_of_file ? strings_format(&view->strings, "%s, ",
							binary->debug_path ? binary->debug_path
									   : binary->path)
				       : "and ",
		      is_first_of_file ? ways[placement->by] : "", is_first_of_file ? "; " : "",
		      placement->is_physical ? "at physical" : "loaded at",
		      placement_load_address(placement), fit,
		      is_first_of_file ? placement_legend(placement) : "");
}

static void put_uncounted_cpus(struct report_view *view)
{
	size_t count = 0;

	FOR_EACH(cpu, view->report->crash.cpus)
		FOR_EACH(trace, cpu->traces)
			count += trace->pt.is_scouted_in_part;
	if (!count)
		return;
	move_to_column(view->out, 9);
	put_paragraph(view->out, STYLE_PLAIN, 9,
		      "The counts leave out most PT records of %zu CPU%s that ran like others "
		      "(--all counts them).",
		      count, count == 1 ? "" : "s");
}

static void put_symbols(struct report_view *view)
{
	const struct placement *previous = NULL;

	FOR_EACH(placement, view->space->placements.all) {
		/* Skip a file that nobody asked for and that the report does not use. */
		if (placement->by == PLACED_BY_PATH && !placement->binary->symbols.symbols.count &&
		    !placement_range_at(placement,
					verdict_shown(&view->report->verdict)->replay.window.start))
			continue;
		if (!previous)
			end_line(view->out);
		put_placement(view, placement, !previous || previous->binary != placement->binary);
		previous = placement;
	}
	if (previous)
		put_uncounted_cpus(view);
}

static void put_last_exception(struct report_view *view, const struct finding *finding)
{
	const struct trace *trace = finding->flow.trace;
	const struct crash *crash = &view->report->crash;
	uint64_t address = trace->last_exception.from;
	bool has_kernel = crash->has_kernel || crash->boot.loader_kind == LOADER_LINUX ||
			  !crash_image_at(crash, finding->replay.window.start);

	/* A record from before the kernel started is only the firmware's last timer tick. */
	if (!trace->has_last_exception || finding->cpu->chain.count ||
	    last_exception_is_over(&finding->replay) ||
	    address_space_is_firmware(view->space, address) ||
	    (has_kernel && crash_image_at(crash, address)) ||
	    (address < BIT64(32) &&
	     address_space_section_kind(view->space, address) == SECTION_UNKNOWN))
		return;
	put(view->out, STYLE_HEADING, "Last exception or interrupt (recorded): ");
	put_paragraph(view->out, STYLE_PLAIN, MARGIN, "after the branch %s -> %s",
		      view_place(view, trace->last_exception.from),
		      view_place(view, trace->last_exception.to));
}

static bool is_left_out(const struct report_view *view, const struct cpu *cpu)
{
	const struct finding *picked = view->report->verdict.picked;

	return picked && picked->cpu != cpu;
}

static void put_traces(struct report_view *view, const struct finding *finding, size_t branch_lines)
{
	bool lists_every_trace = view->detail.all ||
				 (view->detail.around && source_is_foreign(&view->report->source));

	FOR_EACH(cpu, view->report->crash.cpus)
		FOR_EACH(trace, cpu->traces) {
			if (is_left_out(view, cpu))
				continue;
			if (lists_every_trace ? trace->branches.count > 0
					      : trace == finding->flow.trace) {
				end_line(view->out);
				if (view->detail.all || detail_is_listing(view->detail))
					put_listing(view, cpu, trace);
				else
					put_branches(view, finding, branch_lines);
			}
			if (view->detail.all || cpu == finding->cpu)
				put_blind_targets(view, cpu, trace);
		}
}

static void put_loss(struct report_view *view, const struct finding *chosen, const struct cpu *cpu,
		     const struct trace *trace, const char *ram_reason)
{
	if (!strstr(chosen->summary, trace->reason) && strcmp(trace->reason, ram_reason) != 0)
		put_paragraph(view->out, STYLE_PLAIN, MARGIN, "CPU %u has no %s trace: %s",
			      cpu->index, recorder_label(trace->source), trace->reason);
	if (pt_range_count(&trace->pt.armed))
		put_paragraph(view->out, STYLE_PLAIN, MARGIN, "PT's filter was: %s",
			      trace_filter_text(&view->strings, trace));
}

/* Explains each empty trace of the chosen CPU (with --all, of every CPU) not yet explained. */
static void put_losses(struct report_view *view, const struct finding *chosen)
{
	const struct crash *crash = &view->report->crash;
	const char *ram = outcome_has_capture(crash->harvest.outcome) && crash->harvest.ram_reason
				  ? reason_text(&view->strings, crash->harvest.ram_reason)
				  : "";

	if (ram[0] && crash_caught_cpu(crash))
		put_paragraph(view->out, STYLE_PLAIN, MARGIN,
			      "RAM did not survive, so this is the short record from NVRAM%s.",
			      crash->boot.armed.recorders & ~RECORDER_LBR ? ", without BTS or PT"
									  : "");
	else if (ram[0])
		put_paragraph(view->out, STYLE_PLAIN, MARGIN, "No saved code, BTS or PT: %s", ram);
	FOR_EACH(cpu, crash->cpus)
		FOR_EACH(trace, cpu->traces)
			if (trace->reason && !is_left_out(view, cpu) &&
			    (cpu == chosen->cpu || view->detail.all || crash_is_live(crash)))
				put_loss(view, chosen, cpu, trace, ram);
}

static void put_unknowns(struct report_view *view, const struct finding *finding)
{
	const char *list = NULL;

	FOR_EACH(unknown, finding->unknowns.all)
		list = list ? strings_format(&view->strings, "%s; %s", list, *unknown) : *unknown;
	if (list) {
		put(view->out, STYLE_HEADING, "Not known: ");
		put_paragraph(view->out, STYLE_PLAIN, MARGIN, "%s.", list);
	}
}

static void put_last_steps(struct report_view *view, const struct finding *finding)
{
	bool is_traced = finding->kind != VERDICT_NO_EVIDENCE && finding->flow.branches.count;

	if (!is_traced && finding->backtrace.frames.count)
		end_line(view->out);
	put_call_stack(view, finding);
	if (is_traced) {
		/* It is often just a timer tick, and so gives way to a cause. */
		if (!view->is_tight || !finding->causes.count)
			put_last_exception(view, finding);
		put_state_changes(view, finding);
	}
	if (is_traced || finding_has_registers(finding) || view->report->crash.kernel_log.size)
		end_line(view->out);
	/* The first suspect's line has said all that a window of one instruction would. */
	if (finding->replay.window.insns.all.count > !is_traced) {
		put_window(view, finding);
		end_line(view->out);
	}
}

static void put_report(struct printer *out, const struct report *report, struct detail detail,
		       size_t branch_lines, bool is_tight)
{
	struct report_view view = { .out = out,
				    .report = report,
				    .space = &report->space,
				    .detail = detail,
				    .is_tight = is_tight };
	const struct finding *finding = verdict_shown(&report->verdict);

	put_title(&view);
	put_lead(&view, finding);
	put_verdict(&view, finding);
	put_chain(&view, finding);
	put_symbols(&view);
	/* A running machine has no CPU to blame, so show every CPU. */
	FOR_EACH(each, report->verdict.findings)
		if (each == finding || (crash_is_live(&report->crash) && !detail.all))
			put_traces(&view, each, branch_lines);
	put_last_steps(&view, finding);
	put_cpu_registers(&view, finding);
	put_kernel_log(&view);
	put_board_record(&view);
	put_linux_notes(&view, finding);
	put_other_cpus(&view, finding);
	put_losses(&view, finding);
	put_unknowns(&view, finding);
	strings_free(&view.strings);
}

static size_t lines_of_draft(const struct report *report)
{
	char *text = NULL;
	size_t size;
	struct printer draft = { .stream = open_memstream(&text, &size) };

	if (!draft.stream)
		return REPORT_LINES;
	put_report(&draft, report, (struct detail){ 0 }, LEAST_BRANCH_LINES, false);
	fclose(draft.stream);
	free(text);
	return draft.lines;
}

/* Fits the report to REPORT_LINES by dropping the oldest branches, which matter least. */
void text_report(struct printer *out, const struct report *report, struct detail detail)
{
	size_t lines = detail.all || detail.insns || crash_is_live(&report->crash)
			       ? 0
			       : lines_of_draft(report);
	size_t room = crash_caught_cpu(&report->crash) ? CAUGHT_REPORT_LINES : REPORT_LINES;

	put_report(out, report, detail,
		   min_u64(LEAST_BRANCH_LINES + room - min_u64(lines, room), MOST_BRANCH_LINES),
		   lines > room);
}
