#include "dump/analysis/report.h"

#include "dump/analysis/board_verdict.h"
#include "dump/analysis/next_step.h"
#include "dump/analysis/perf_samples.h"
#include "dump/analysis/uncertain_branches.h"
#include "dump/analysis/unclear.h"
#include "dump/analysis/waiting.h"
#include "dump/flow/classify.h"
#include "dump/flow/pt/every_cpu.h"
#include "dump/flow/pt/join.h"
#include "dump/flow/pt/later_patches.h"

static bool decode(struct report *report, struct error *error)
{
	switch (report->source.origin) {
	case ORIGIN_BRSTACK:
		return crash_from_brstack(&report->source, &report->crash, error);
	case ORIGIN_PT:
		return crash_from_pt(&report->source, &report->crash, error);
	case ORIGIN_BOARD:
		return crash_from_board(&report->source, &report->crash, error);
	default:
		return crash_from_capture(&report->source, &report->crash, error);
	}
}

static void read_traces_with_code(struct cpu *cpu, const struct address_space *space)
{
	FOR_EACH(trace, cpu->traces)
		if (trace->source != RECORDER_PT)
			classify_branches(space, trace);
	pt_join_lbr(cpu);
}

static bool run_stages(struct report *report, const struct file_requests *requests,
		       struct library *library, struct error *error)
{
	if (!decode(report, error))
		return false;
	if (report->is_for_verdict_only && !crash_is_live(&report->crash))
		pt_mark_waiting_cpus(&report->crash);
	pt_scout(&report->crash);
	if (!address_space_build(&report->space, &report->crash, requests, library, error))
		return false;
	pt_decode_every_cpu(&report->crash, &report->space);
	FOR_EACH(cpu, report->crash.cpus)
		read_traces_with_code(cpu, &report->space);
	pt_settle_doubts(&report->crash);
	verdict_reach(&report->verdict, &report->crash, &report->space);
	weigh_board_record(&report->verdict, &report->space);
	weigh_waiting(&report->verdict, &report->space);
	weigh_unclear_reset(report->verdict.chosen, &report->crash);
	if (report->source.origin == ORIGIN_BRSTACK)
		choose_newest_perf_sample(&report->verdict, &report->space);
	choose_next_step(report->verdict.chosen, &report->space);
	return true;
}

static void add_warnings(struct report *report, const struct strings *warnings)
{
	FOR_EACH(warning, warnings->all)
		strings_adopt(&report->warnings, xstrdup(*warning));
}

bool report_build(struct report *report, const struct file_requests *requests,
		  struct library *library, struct error *error)
{
	bool is_built = run_stages(report, requests, library, error);

	add_warnings(report, &report->crash.warnings);
	add_warnings(report, &report->space.warnings);
	warn_of_uncertain_branches(&report->crash, &report->warnings);
	return is_built;
}

void report_absence(struct report *report, const char *why)
{
	struct finding *finding = &report->verdict.without_cpu;

	report->crash.source = &report->source;
	report->space.crash = &report->crash;
	report->verdict.chosen = finding;
	finding->summary = strings_format(&finding->strings, "there is no capture: %s", why);
	choose_next_step(report->verdict.chosen, &report->space);
}

void report_free(struct report *report)
{
	strings_free(&report->warnings);
	verdict_free(&report->verdict);
	address_space_free(&report->space);
	crash_free(&report->crash);
	source_close(&report->source);
}
