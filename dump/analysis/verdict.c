#include "dump/analysis/verdict.h"

#include <stdlib.h>

#include "dump/analysis/caught.h"
#include "dump/analysis/code_causes.h"
#include "dump/analysis/frozen.h"
#include "dump/analysis/known_functions.h"
#include "dump/analysis/rules.h"
#include "dump/analysis/survived/survived.h"
#include "dump/analysis/uncertain_branches.h"
#include "dump/analysis/user_mode.h"
#include "dump/base/parallel.h"

#define WEIGHT_OF_A_KIND 1000
#define WEIGHT_OF_A_SURE_FAULT 100 /* more than any score */

/* The first that applies gives the verdict. The last always applies. */
static bool (*const rules[])(struct finding *) = {
	rule_oops,
	rule_reboot,
	rule_waiting_panic,
	rule_user_mode,
	rule_wild_branch,
	rule_refused_branch,
	rule_nested_interrupts,
	rule_exception_loop,
	rule_stack_overflow,
	rule_hang,
	rule_window,
};

/* For a PT trace that has lost its last packets. The other rules need the very last branch. */
static bool (*const rules_without_tail[])(struct finding *) = {
	rule_oops,           rule_reboot,         rule_waiting_panic, rule_nested_interrupts,
	rule_exception_loop, rule_stack_overflow, rule_lost_tail,
};

/* A trace that stopped before the reset says nothing about the crash. */
static bool shows_the_end(const struct trace *trace)
{
	return trace->ended == END_RESET && trace->pt.final_gap == GAP_NONE;
}

/* A complete trace beats a filtered one, a sure end an unsure one, and then the longer wins. */
static uint64_t merit_of(const struct trace *trace)
{
	if (!trace->branches.count)
		return 0;
	return (shows_the_end(trace) ? BIT64(63) : 0) | (trace->filter ? 0 : BIT64(62)) |
	       (trace->tail_uncertain ? 0 : BIT64(61)) | trace->branches.count;
}

static const struct trace *best_trace(const struct cpu *cpu)
{
	const struct trace *best = NULL;

	FOR_EACH(trace, cpu->traces)
		if (merit_of(trace) > (best ? merit_of(best) : 0))
			best = trace;
	return best;
}

static void add_caveats(struct finding *finding)
{
	const struct trace *trace = finding->flow.trace;
	const struct window *window = &finding->replay.window;

	if (trace->pt.has_tail_gap)
		strings_format(&finding->unknowns,
			       "the branches between PT's last packet and LBR's "
			       "oldest record, which may include calls");
	if (has_lost_its_tail(trace) && trace->pt.is_placed_by_search)
		strings_format(&finding->unknowns, "whether PT was still on (a sleep in S3 ends "
						   "it, and erases its registers too)");
	if (has_lost_its_tail(trace))
		strings_format(
			&finding->unknowns, "the last branches, %s",
			trace->pt.doubtful_size
				? "as PT's write position was lost"
				: "as a reset drops the packets that are still inside the CPU");
	else if (trace->tail_uncertain)
		strings_format(&finding->unknowns, "whether BTS's newest records reached RAM (no "
						   "LBR confirms them), so it may have run on");
	if (trace->is_unverified)
		strings_format(&finding->unknowns, "whether this CPU keeps its records over a "
						   "reset (its vendor does not say so)");
	if (window->is_mode_assumed && window->insns.all.count)
		strings_format(&finding->unknowns, "the CPU's mode (this recorder does not give "
						   "it, and the code reads as well in another)");
	if (window->origin == CODE_UNCHECKED_MEMORY)
		strings_format(&finding->unknowns, "whether firmware has reused the window's "
						   "memory (no branch confirms those bytes)");
	if (window->origin == CODE_FILE)
		strings_format(
			&finding->unknowns,
			"whether the code was patched as it ran (the window comes from the file)");
	if (!cpu_state_knows(&finding->cpu->state, X86_RAX, UINT64_MAX))
		strings_format(&finding->unknowns, "%sregister values%s",
			       finding->cpu->state.source ? "the other " : "",
			       finding->replay.space->crash->linux_notes.samples.count
				       ? " after the last sample"
				       : "");
}

static void examine_up_to_reset(struct finding *finding, const struct address_space *space)
{
	const struct trace *trace = best_trace(finding->cpu);

	if (!trace)
		return;
	flow_build(&finding->flow, space, trace);
	if (!shows_the_end(trace))
		return;
	replay_build(&finding->replay, space, &finding->flow);
	for (size_t i = 0; !(has_lost_its_tail(trace) ? rules_without_tail : rules)[i](finding);
	     i++)
		;
	examine_survived(finding);
	note_user_mode(finding);
	note_misaligned_image(finding);
	add_caveats(finding);
}

static void examine(struct finding *finding, const struct address_space *space)
{
	const struct trace *trace = best_trace(finding->cpu);

	add_recorded_chain(finding);
	if (examine_frozen(finding, space))
		return;
	if (finding->cpu->caught.kind)
		examine_caught(finding, space, trace && shows_the_end(trace) ? trace : NULL);
	else
		examine_up_to_reset(finding, space);
	guess_causes_from_code(finding);
	note_emergency_restart(finding, space);
}

uint64_t finding_place(const struct finding *finding)
{
	uint64_t ip;

	return !finding->is_noted && cpu_recorded_ip(finding->cpu, &ip)
		       ? ip
		       : finding->replay.window.start;
}

static void add_backtrace(struct finding *finding, const struct address_space *space)
{
	static const struct flow no_flow;

	backtrace_build(&finding->backtrace, space, finding->cpu,
			finding->kind == VERDICT_NO_EVIDENCE ? &no_flow : &finding->flow,
			finding_place(finding));
	if (finding->cpu->caught.kind && !finding->is_noted)
		read_saved_stack(finding);
}

/* Says why the boot CPU's PT does not show the crash, or returns NULL if that is not the reason. */
static const char *why_pt_ends_elsewhere(const struct crash *crash,
					 const struct address_space *space, struct strings *strings)
{
	const struct trace *pt =
		crash->cpus.count ? cpu_trace(crash->cpus.items, RECORDER_PT) : NULL;

	if (pt && pt->branches.count && pt->ended == END_UNKNOWN && pt_range_count(&pt->pt.armed))
		return "PT is not known to end at the reset: after an INIT, the next boot's code "
		       "runs inside a filter on low addresses too";
	if (!pt || pt->ended != END_RESET || !pt->branches.count)
		return pt && pt->reason
			       ? strings_format(strings, "PT has no branches: %s", pt->reason)
			       : NULL;
	struct place last =
		address_space_place(space, pt->branches.items[pt->branches.count - 1].to);
	return strings_format(strings, "PT loses sight of CPU 0 at %s: %s",
			      strings_adopt(strings, place_text(last)), gap_text(pt->pt.final_gap));
}

static const char *why_no_evidence(struct crash *crash, const struct address_space *space,
				   struct strings *strings)
{
	const struct trace *lbr =
		crash->cpus.count ? cpu_trace(crash->cpus.items, RECORDER_LBR) : NULL;
	const struct trace *bts =
		crash->cpus.count ? cpu_trace(crash->cpus.items, RECORDER_BTS) : NULL;

	if (crash->source->origin == ORIGIN_BRSTACK)
		return crash_has_branches(crash)
			       ? "these are perf's samples, which do not end in a reset"
			       : "the file holds no branches";
	if (crash->source->origin == ORIGIN_PT)
		return "a raw stream does not say whether it ends in a reset";
	if (crash_is_live(crash))
		return "the machine is running, and has not crashed";
	if (crash->has_harvest && !outcome_has_capture(crash->harvest.outcome))
		return strings_format(strings, "no trace of the last boot: %s",
				      reason_text(strings, crash->harvest.reason));
	const char *of_pt = why_pt_ends_elsewhere(crash, space, strings);
	if (of_pt)
		return of_pt;
	if (lbr && lbr->branches.count)
		return "no trace is known to reach the reset: perf or a debugger may have stopped "
		       "LBR long before";
	return strings_format(strings, "no trace reaches the reset%s%s%s",
			      bts && bts->ended == END_EXIT_BOOT_SERVICES
				      ? ": BTS stopped at ExitBootServices"
				      : "",
			      lbr ? "; LBR is empty: " : "", lbr ? lbr->reason : "");
}

static bool has_strong_suspect(const struct finding *finding)
{
	return finding->kind == VERDICT_FAULT_IN_WINDOW && !finding->is_guess &&
	       finding->suspects.count && finding->suspects.items[0].score >= SCORE_STRONG;
}

/* A healthy CPU is often caught at an instruction that can fault, and seldom at one that must. */
static bool had_to_fault(const struct finding *finding)
{
	if (!has_strong_suspect(finding) || finding->replay.window.origin == CODE_UNCHECKED_MEMORY)
		return false;
	FOR_EACH(suspect, finding->suspects)
		if (suspect->score >= SCORE_STRONG && (suspect->info.hazard.traits & TRAIT_TRAPS))
			return true;
	return false;
}

/* A healthy CPU that the reset stopped in mid-run has no such instruction in its trace. */
static bool has_traced_cause(const struct finding *finding)
{
	FOR_EACH(cause, finding->causes)
		if (cause->has_setter)
			return true;
	return false;
}

/* Of the CPUs that waited, one that is not simply idle tells more. */
static unsigned weight_of_wait(const struct finding *finding)
{
	if (has_given_up(finding))
		return 3;
	if (is_idle(address_space_place(finding->replay.space, finding->wait_place)))
		return 0;
	return 1 + finding->may_have_met_bad_idt;
}

/*
 * The kinds are declared in the order of how much they explain. A reset stops every CPU somewhere,
 * so a guess about one counts for less than a strong suspect on another.
 */
static unsigned weight_of(const struct finding *finding)
{
	/* What the kernel or the CPU recorded outweighs whatever is inferred from a trace. */
	if (finding->is_noted)
		return (VERDICT_MONITOR_FAULT + 2) * WEIGHT_OF_A_KIND;
	if (finding->is_recorded || finding->cpu->caught.kind)
		return (VERDICT_MONITOR_FAULT + 1) * WEIGHT_OF_A_KIND;
	if (finding->is_guess)
		return VERDICT_FAULT_IN_WINDOW * WEIGHT_OF_A_KIND +
		       (has_traced_cause(finding) ? SCORE_STRONG - 1 : SCORE_NOTABLE);
	if (finding->kind == VERDICT_HANG)
		return VERDICT_HANG * WEIGHT_OF_A_KIND + weight_of_wait(finding);
	return finding->kind * WEIGHT_OF_A_KIND +
	       (had_to_fault(finding) ? WEIGHT_OF_A_SURE_FAULT : 0) +
	       (finding->suspects.count ? finding->suspects.items[0].score : 0);
}

static void note_rival(struct finding *chosen, struct finding *rival)
{
	const struct suspect *theirs = rival->suspects.items;

	strings_format(
		&chosen->alternatives,
		"CPU %u was not waiting either, and a reset stops every CPU wherever it is%s",
		rival->cpu->index,
		has_strong_suspect(rival)
			? strings_format(&chosen->strings, "; it had '%s' at %s ahead of it",
					 theirs->info.text, name_of(rival, theirs->info.address))
			: "");
	if (has_strong_suspect(rival) && has_strong_suspect(chosen) &&
	    had_to_fault(rival) == had_to_fault(chosen))
		conclude_on_first_suspect(chosen, false);
}

static void compare_cpus(struct verdict *verdict)
{
	struct finding *chosen = verdict->chosen;
	struct finding *rival = NULL;
	size_t untraced = 0;

	FOR_EACH(other, verdict->findings) {
		untraced += other->kind == VERDICT_NO_EVIDENCE;
		if (other != chosen && other->kind > VERDICT_HANG &&
		    (!rival || weight_of(other) > weight_of(rival)))
			rival = other;
	}
	bool is_doubtful = chosen->kind <= VERDICT_FAULT_IN_WINDOW || chosen->is_guess;
	if (rival && is_doubtful)
		note_rival(chosen, rival);
	if (untraced && is_doubtful &&
	    (chosen->kind == VERDICT_HANG || chosen->is_guess || !chosen->suspects.count ||
	     chosen->suspects.items[0].score < SCORE_STRONG))
		strings_format(&chosen->alternatives, "%s no trace, and may have caused the reset",
			       untraced == 1 ? "another CPU has"
					     : strings_format(&chosen->strings,
							      "%zu other CPUs have", untraced));
}

/* The shim found no sign of a fault here, and a reboot elsewhere stops a CPU anywhere. */
static void doubt_fault(struct finding *chosen, const struct crash *crash)
{
	if (crash->harvest.outcome == OUTCOME_UNCLEAR &&
	    crash->harvest.reason == REASON_REQUEST_UNSEEN &&
	    chosen->kind == VERDICT_FAULT_IN_WINDOW && chosen->suspects.count &&
	    !chosen->causes.count && !has_strong_suspect(chosen))
		conclude(chosen, VERDICT_FAULT_IN_WINDOW,
			 "stopped near %s. Whether it faulted there is not known, because a reboot "
			 "that left no record would have stopped it in the same way",
			 name_of(chosen, chosen->suspects.items[0].info.address));
}

struct examination {
	struct finding *findings;
	const struct address_space *space;
};

/* Several run at once, so a rule changes only its own finding, and does not call libdw. */
static void examine_numbered(void *context, size_t index)
{
	const struct examination *examination = context;

	examine(&examination->findings[index], examination->space);
}

void verdict_reach(struct verdict *verdict, struct crash *crash, const struct address_space *space)
{
	*verdict = (struct verdict){ 0 };
	cut_frozen_traces(crash);
	FOR_EACH(cpu, crash->cpus)
		LIST_ADD(verdict->findings, { .cpu = cpu });
	verdict->chosen = verdict->findings.count ? verdict->findings.items : &verdict->without_cpu;
	parallel_for(verdict->findings.count, examine_numbered,
		     &(struct examination){ verdict->findings.items, space });
	FOR_EACH(finding, verdict->findings) {
		add_backtrace(finding, space);
		note_uncertain_branches(finding);
		if (finding->kind == VERDICT_NO_EVIDENCE)
			conclude(finding, VERDICT_NO_EVIDENCE,
				 "has no trace that reaches the reset");
		if (weight_of(finding) > weight_of(verdict->chosen))
			verdict->chosen = finding;
	}
	if (verdict->chosen->kind == VERDICT_NO_EVIDENCE)
		verdict->chosen->summary = why_no_evidence(crash, space, &verdict->chosen->strings);
	else if (!verdict->chosen->cpu->caught.kind)
		compare_cpus(verdict);
	doubt_fault(verdict->chosen, crash);
}

bool verdict_pick_cpu(struct verdict *verdict, uint32_t index, struct error *error)
{
	size_t count = verdict->findings.count;

	FOR_EACH(finding, verdict->findings)
		if (finding->cpu->index == index) {
			verdict->picked = finding;
			return true;
		}
	if (!count)
		return fail(error, "the input has no CPU %u, and no other", index);
	uint32_t first = verdict->findings.items[0].cpu->index;

	if (count == 1)
		return fail(error, "the input has no CPU %u, only CPU %u", index, first);
	return fail(error, "the input has no CPU %u; it has %zu, from CPU %u to CPU %u", index,
		    count, first, verdict->findings.items[count - 1].cpu->index);
}

static void finding_free(struct finding *finding)
{
	flow_free(&finding->flow);
	replay_free(&finding->replay);
	backtrace_free(&finding->backtrace);
	free(finding->suspects.items);
	free(finding->labelled_places.items);
	free(finding->cited_places.items);
	free(finding->chain.items);
	free(finding->causes.items);
	free(finding->recursion.calls.items);
	strings_free(&finding->alternatives);
	strings_free(&finding->unknowns);
	strings_free(&finding->strings);
}

void verdict_free(struct verdict *verdict)
{
	FOR_EACH(finding, verdict->findings)
		finding_free(finding);
	finding_free(&verdict->without_cpu);
	free(verdict->findings.items);
}

const char *verdict_kind_name(enum verdict_kind kind)
{
	static const char *const names[] = {
		[VERDICT_NO_EVIDENCE] = "no-evidence",
		[VERDICT_HANG] = "hang",
		[VERDICT_HANG_OR_FAULT] = "hang-or-fault",
		[VERDICT_FAULT_IN_WINDOW] = "fault-in-window",
		[VERDICT_REBOOT] = "reboot",
		[VERDICT_EXCEPTION_LOOP] = "exception-loop",
		[VERDICT_STACK_OVERFLOW] = "stack-overflow",
		[VERDICT_WILD_BRANCH] = "wild-branch",
		[VERDICT_OOPS] = "oops",
		[VERDICT_MONITOR_FAULT] = "monitor-fault",
		[VERDICT_BOARD_RECORD] = "board-record",
		[VERDICT_WATCHDOG] = "watchdog",
		[VERDICT_SYNC_FLOOD] = "sync-flood",
		[VERDICT_MACHINE_CHECK] = "machine-check",
		[VERDICT_THERMAL_TRIP] = "thermal-trip",
	};

	return names[kind];
}

const char *finding_state(const struct finding *finding)
{
	if (finding->kind == VERDICT_NO_EVIDENCE)
		return "untraced";
	return finding->kind <= VERDICT_HANG_OR_FAULT ? "waiting" : "running";
}
