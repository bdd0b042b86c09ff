#include "dump/analysis/uncertain_branches.h"

#include "dump/flow/repetition.h"

/* As many as an LBR holds, from which the same rules reach their verdicts. */
#define RECENT_BRANCHES 32

/* A loop or a recursion that reaches the end counts whole. */
static size_t first_recent(const struct flow *flow)
{
	size_t count = flow->branches.count;

	return min_u64(count - min_u64(count, RECENT_BRANCHES),
		       repetition_ending_at(flow, count).first);
}

static bool is_named(const struct finding *finding, const struct folded_branch *branch)
{
	FOR_EACH(suspect, finding->suspects)
		if (suspect->info.address == branch->from)
			return true;
	FOR_EACH(place, finding->cited_places)
		if (place->address == branch->from || place->address == branch->to)
			return true;
	return false;
}

void note_uncertain_branches(struct finding *finding)
{
	const struct flow *flow = &finding->flow;
	bool has_any = false, is_decisive = false;

	if (!flow->branches.count || flow->trace->source != RECORDER_PT ||
	    finding->kind == VERDICT_NO_EVIDENCE)
		return;
	for (size_t i = first_recent(flow); i < flow->branches.count; i++) {
		const struct folded_branch *branch = &flow->branches.items[i];

		has_any |= branch->doubts != 0;
		is_decisive |=
			branch->doubts && (branch == flow_last(flow) || is_named(finding, branch));
	}
	for (size_t frame = 0; frame < flow->frames.count; frame++) {
		const struct folded_branch *call = flow_frame(flow, frame);

		has_any |= call->doubts != 0;
		is_decisive |= call->doubts && is_named(finding, call);
	}
	if (has_any)
		strings_format(&finding->unknowns,
			       "whether the branches marked uncertain were taken (%s)",
			       flow->trace->pt.doubtful_size
				       ? "their packets may be older ones that the ring still held"
				       : "PT's packets fit other code there too");
	if (!is_decisive)
		return;
	/* The kernel's own record of an oops stands, whichever way led to it. */
	finding->is_guess |= !finding->is_noted;
	finding->summary = strings_format(
		&finding->strings, "%s (this rests on an uncertain branch)", finding->summary);
}

static void warn_of_trace(const struct cpu *cpu, const struct trace *trace,
			  struct strings *warnings)
{
	size_t count = 0;

	FOR_EACH(branch, trace->branches)
		count += branch->doubts != 0;
	if (count && trace->pt.patched_here)
		strings_format(warnings,
			       "CPU %u: the code may have changed as it ran, so %zu of the newest "
			       "%zu PT branches are marked uncertain%s",
			       cpu->index, count, trace->branches.count,
			       count * 2 > trace->branches.count
				       ? "; the kernel's file would settle most, if it is missing"
				       : "");
}

void warn_of_uncertain_branches(const struct crash *crash, struct strings *warnings)
{
	FOR_EACH(cpu, crash->cpus)
		FOR_EACH(trace, cpu->traces)
			if (trace->source == RECORDER_PT)
				warn_of_trace(cpu, trace, warnings);
}
