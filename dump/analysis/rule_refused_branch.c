/* A branch to a target that is not canonical faults before it is taken, and leaves no record. */
#include "boot/trace/linux_layout.h"
#include "dump/analysis/rules.h"

/* NULL unless the trace ends inside a thunk. A caught CPU may have no trace at all. */
static const struct folded_branch *branch_into_thunk(const struct flow *flow)
{
	return flow->branches.count && flow_last(flow)->ends_in_thunk ? flow_last(flow) : NULL;
}

/* The branch as the programmer wrote it: if the window is in a thunk, the one that led there. */
static struct insn_info written_branch(const struct replay *replay, const struct insn_info *last)
{
	const struct folded_branch *folded = branch_into_thunk(replay->flow);

	return folded ? insn_info_at(replay->space, folded->from, replay->window.bits) : *last;
}

static bool is_true_return(const struct replay *replay, const struct insn_info *last)
{
	const struct folded_branch *folded = branch_into_thunk(replay->flow);

	return last->branch_type == BRANCH_RETURN && last->return_slot.state != RETURN_REPLACED &&
	       !(folded && !folded->starts_in_thunk && is_call(folded->type));
}

static uint64_t expected_return(const struct flow *flow)
{
	if (!flow->frames.count)
		return 0;
	const struct folded_branch *call = flow_frame(flow, flow->frames.count - 1);
	uint8_t length = flow->trace->branches.items[call->first_branch].length;
	return is_call(call->type) && length ? call->from + length : 0;
}

static bool is_proven(const struct insn_info *last)
{
	return last->has_target ? is_non_canonical(last->target)
				: last->return_slot.state == RETURN_OVERWRITTEN;
}

/* Without proof, the branch is blamed only where little else in the window could fault. */
static bool is_likely(const struct replay *replay, const struct insn_info *last)
{
	const struct insn_list *insns = &replay->window.insns;
	enum return_state state = last->return_slot.state;

	if (top_score_before(replay, NULL) >= SCORE_STRONG || loop_waits(replay))
		return false;
	/* A wider address is canonical only under five-level paging, which few kernels use. */
	if (last->has_target)
		return !is_canonical(last->target, 48);
	if (!is_true_return(replay, last))
		return !first_insn_with(insns, TRAIT_STORES) &&
		       top_score_before(replay, NULL) < SCORE_NOTABLE;
	if (state == RETURN_AT_RISK || state == RETURN_UNBALANCED)
		return !first_insn_with(insns, TRAIT_FOLLOWS_POINTER);
	/*
	 * A long copy pushes the call out of the trace, so the return address cannot be followed.
	 */
	return state == RETURN_UNKNOWN && (replay->recent_traits & TRAIT_STORES) &&
	       !first_insn_with(insns, TRAIT_FOLLOWS_POINTER) &&
	       top_score_before(replay, NULL) < SCORE_NOTABLE;
}

bool rule_refused_branch(struct finding *finding)
{
	const struct replay *replay = &finding->replay;
	const struct insn_list *insns = &replay->window.insns;
	const struct insn_info *last =
		insns->all.count ? &insns->all.items[insns->all.count - 1] : NULL;

	if (!last || !is_indirect(last->branch_type) || replay->window.bits != 64 ||
	    first_insn_with(insns, TRAIT_HALTS))
		return false;
	bool is_caught = finding->cpu->caught.kind;
	bool is_sure =
		is_caught || (is_proven(last) && top_score_before(replay, NULL) < SCORE_STRONG);
	if (!is_sure && !is_likely(replay, last))
		return false;
	struct insn_info branch = written_branch(replay, last);
	const char *cause = "its pointer may be bad";

	suspect(finding, branch, 100,
		is_caught ? "led into the thunk"
			  : "leaves no record if its target is not canonical");
	if (!is_caught)
		suspect_window(finding, &replay->window);
	if (is_true_return(replay, last))
		cause = explain_return(finding, expected_return(replay->flow), last->return_slot);
	else if (last->has_target)
		cause = strings_format(&finding->strings, "its target, %#lx, is not canonical",
				       last->target);
	finding->is_guess = !is_sure;
	if (!is_sure)
		strings_format(&finding->alternatives,
			       "this code, its data or the stack was not mapped");
	return conclude(finding, VERDICT_WILD_BRANCH, "%sfaulted on the %s at %s: %s",
			is_caught ? ""
			: is_sure ? "most likely "
				  : "probably ",
			is_true_return(replay, last)  ? "return"
			: is_call(branch.branch_type) ? "indirect call"
						      : "indirect jump",
			name_of(finding, branch.address), cause);
}
