/* A branch to a target that is not canonical faults before it is taken, and leaves no record. */
#include "boot/trace/linux_layout.h"
#include "dump/diagnose/rules.h"

/* The branch as the programmer wrote it, which is not the window's where that lies in a thunk. */
static struct line written_branch(const struct scene *scene, const struct line *last)
{
	const struct move *move = trail_last(scene->trail);

	return move->ends_in_thunk ? line_at(scene->atlas, move->from, scene->window.bits) : *last;
}

static bool is_true_return(const struct scene *scene, const struct line *last)
{
	const struct move *move = trail_last(scene->trail);

	return last->flow == BRANCH_RETURN && last->return_slot.state != RETURN_REPLACED &&
	       !(move->ends_in_thunk && is_call(move->type));
}

static uint64_t expected_return(const struct trail *trail)
{
	if (!trail->frames.count)
		return 0;
	const struct move *call = trail_frame(trail, trail->frames.count - 1);
	uint8_t length = trail->trace->steps.items[call->first_step].length;
	return is_call(call->type) && length ? call->from + length : 0;
}

static bool is_proven(const struct line *last)
{
	return last->has_target ? is_non_canonical(last->target)
				: last->return_slot.state == RETURN_OVERWRITTEN;
}

/* Without proof, the branch is blamed only where little else in the window could fault. */
static bool is_likely(const struct scene *scene, const struct line *last)
{
	const struct lines *lines = &scene->window.lines;
	enum return_state state = last->return_slot.state;

	if (top_score_before(scene, NULL) >= SCORE_STRONG || loop_waits(scene))
		return false;
	/* It would take five-level paging, which few kernels turn on. */
	if (last->has_target)
		return !is_canonical(last->target, 48);
	if (!is_true_return(scene, last))
		return !first_line_with(lines, TRAIT_STORES) &&
		       top_score_before(scene, NULL) < SCORE_NOTABLE;
	if (state == RETURN_AT_RISK || state == RETURN_UNBALANCED)
		return !first_line_with(lines, TRAIT_FOLLOWS_POINTER);
	/* A long copy pushes the call out of the trace, and with it all that told of the stack. */
	return state == RETURN_UNKNOWN && (scene->recent_traits & TRAIT_STORES) &&
	       !first_line_with(lines, TRAIT_FOLLOWS_POINTER) &&
	       top_score_before(scene, NULL) < SCORE_NOTABLE;
}

bool rule_refused_branch(struct finding *finding)
{
	const struct scene *scene = &finding->scene;
	const struct lines *lines = &scene->window.lines;
	const struct line *last = lines->all.count ? &lines->all.items[lines->all.count - 1] : NULL;

	if (!last || !is_indirect(last->flow) || scene->window.bits != 64 ||
	    first_line_with(lines, TRAIT_HALTS))
		return false;
	bool is_sure = is_proven(last) && top_score_before(scene, NULL) < SCORE_STRONG;
	if (!is_sure && !is_likely(scene, last))
		return false;
	struct line branch = written_branch(scene, last);
	const char *cause = "its pointer may be bad";

	suspect(finding, branch, 100, "leaves no record if its target is not canonical");
	suspect_window(finding, &scene->window);
	if (is_true_return(scene, last))
		cause = explain_return(finding, expected_return(scene->trail), last->return_slot);
	else if (last->has_target)
		cause = strings_format(&finding->strings, "its target, %#lx, is not canonical",
				       last->target);
	finding->is_guess = !is_sure;
	if (!is_sure)
		strings_format(&finding->alternatives,
			       "this code, its data or the stack was not mapped");
	return conclude(finding, VERDICT_WILD_BRANCH, "%s faulted on the %s at %s: %s",
			is_sure ? "most likely" : "probably",
			is_true_return(scene, last) ? "return"
			: is_call(branch.flow)      ? "indirect call"
						    : "indirect jump",
			name_of(finding, branch.address), cause);
}
