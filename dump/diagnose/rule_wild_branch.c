/* A call, jump or return went where there is no code, or where it was never meant to go. */
#include "dump/diagnose/rules.h"

#define LINUX_MODULES 0xffffffffa0000000
#define ODDNESS_OF_DATA 8
#define BYTES_JUDGED 16
/* How many branches a CPU may take in data, or in the wrong function, before it dies. */
#define MOVES_IN_DATA 32
#define MOVES_IN_WRONG_CODE 4

static unsigned bits_after(const struct trail *trail, const struct move *move)
{
	return trail->trace->steps.items[move->last_step].to_bits;
}

/* Whether an ordinary branch has ever left that page, which shows that it holds code. */
static bool page_has_run(const struct trail *trail, const struct move *before, uint64_t address)
{
	for (const struct move *move = trail->moves.items; move <= before; move++)
		if (move->from / KIB(4) == address / KIB(4) && move->type != BRANCH_INTERRUPT)
			return true;
	return false;
}

static const char *why_bytes_are_no_code(const struct scene *scene, const struct move *move,
					 enum ground ground)
{
	struct span saved =
		span_first(memory_copy_bytes(&scene->atlas->memory, move->to), BYTES_JUDGED);
	struct window window;
	struct insn insn;

	/* Firmware may have reused the memory since, so the branch's own code must have survived.
	 */
	if (saved.size && atlas_decode(scene->atlas, move->from, 64, &insn) == CODE_MEMORY) {
		window_build(&window, scene->atlas, move->to, bits_after(scene->trail, move));
		lines_free(&window.lines);
		if (bytes_are_blank(saved))
			return "holds filler and no code";
		return window.oddness >= ODDNESS_OF_DATA ? "holds bytes that do not read as code"
							 : NULL;
	}
	if (ground == GROUND_DATA)
		return "is data";
	/* A loader enters a kernel by a jump to its high address, and Linux's modules lie apart. */
	bool may_be_unknown_code = move->to >= UPPER_HALF &&
				   (move->type == BRANCH_INDIRECT_JUMP ||
				    (move->to >= LINUX_MODULES && move->from >= KERNEL_SPACE));
	if (ground == GROUND_UNKNOWN && !saved.size && !may_be_unknown_code &&
	    atlas_ground(scene->atlas, move->from) != GROUND_UNKNOWN)
		return "is in no known image";
	return NULL;
}

/* Words to follow "which", or NULL if the target could well be right. */
static const char *why_target_is_bad(const struct scene *scene, const struct move *move)
{
	enum ground ground = atlas_ground(scene->atlas, move->to);

	if ((!is_near(move->type) && move->type != BRANCH_UNKNOWN) || move->returned_home ||
	    ground == GROUND_CODE || page_has_run(scene->trail, move, move->to))
		return NULL;
	if (is_non_canonical(move->to))
		return "is not canonical";
	if (is_null(move->to) && move->from >= KIB(64) && bits_after(scene->trail, move) > 16)
		return "is a NULL pointer";
	return is_indirect(move->type) ? why_bytes_are_no_code(scene, move, ground) : NULL;
}

/* `push` and `ret` make a jump, and so does a `ret` on a new stack. */
static bool is_misdirected_return(const struct scene *scene, const struct move *move)
{
	struct run run = { 0 };

	if (!move->expected || atlas_ground(scene->atlas, move->to) == GROUND_UNKNOWN ||
	    atlas_call_before(scene->atlas, move->to, bits_after(scene->trail, move)) ||
	    !run_before_step(&run, scene->atlas, scene->trail->trace, move->first_step)) {
		run_free(&run);
		return false;
	}
	int pushes = 0;
	for (size_t i = 0; i < run.count; i++) {
		struct hazard hazard = hazard_of(&run.insns[i], &nothing_known);

		if (hazard.traits & TRAIT_SETS_RETURN)
			pushes += hazard.traits & TRAIT_CHANGES_STATE ? MAX_RUN_LENGTH : 1;
		pushes -= insn_is(&run.insns[i], ZYDIS_MNEMONIC_POP) ||
			  insn_is(&run.insns[i], ZYDIS_MNEMONIC_LEAVE);
	}
	run_free(&run);
	return pushes <= 0;
}

static struct return_slot slot_of_move(const struct scene *scene, const struct move *move)
{
	const struct line *damaged = &scene->damaged_return;

	return damaged->length && damaged->step >= move->first_step &&
			       damaged->step <= move->last_step
		       ? damaged->return_slot
		       : (struct return_slot){ RETURN_UNKNOWN, 0, 0 };
}

static bool blame(struct finding *finding, const struct move *move, const char *why)
{
	const char *target = name_of(finding, move->to);

	suspect_move(finding, move, 100,
		     strings_format(&finding->strings, "%s %s, which %s", branch_verb(move->type),
				    target, why));
	LIST_ADD(finding->cited, { .key = "target", .address = move->to });
	const char *cause = move->type == BRANCH_RETURN
				    ? explain_return(finding, move->expected,
						     slot_of_move(&finding->scene, move))
				    : NULL;
	if (!is_null(move->to) && !is_non_canonical(move->to) && !move->expected)
		strings_format(&finding->alternatives,
			       "if code was put at %s on purpose, the fault is in that code",
			       target);
	if (atlas_ground(finding->scene.atlas, finding->scene.window.start) == GROUND_CODE)
		suspect_window(finding, &finding->scene.window);
	return conclude(finding, VERDICT_WILD_BRANCH, "%s %s, which %s, from %s%s%s",
			branch_verb(move->type), target, why, name_of(finding, move->from),
			cause ? ": " : "", cause ? cause : "");
}

/* Looks at the moves up to `last`, after which the CPU faulted. */
static bool went_astray(struct finding *finding, const struct move *last)
{
	const struct scene *scene = &finding->scene;
	const struct move *first = finding->trail.moves.items, *move = last;

	while (move > first && last - move < MOVES_IN_DATA && !move->after_gap &&
	       move->type != BRANCH_INTERRUPT &&
	       atlas_ground(scene->atlas, move->from) != GROUND_CODE &&
	       atlas_ground(scene->atlas, move->from) != GROUND_IMAGE &&
	       move->from - move[-1].to < MIB(1))
		move--;
	const char *why = why_target_is_bad(scene, move);
	if (why && (move == last || is_null(move->to) ||
		    memory_copy_bytes(&scene->atlas->memory, move->to).size))
		return blame(finding, move, why);
	why = why_target_is_bad(scene, last);
	if (why)
		return blame(finding, last, why);
	for (move = last;
	     move >= first && last - move < MOVES_IN_WRONG_CODE && move->type != BRANCH_INTERRUPT;
	     move--)
		if (is_misdirected_return(scene, move))
			return blame(finding, move, "follows no call");
	return false;
}

/* Where the handler's own branches have pushed the wild one out, these registers still have it. */
static bool before_last_exception(struct finding *finding)
{
	const struct trace *trace = finding->trail.trace;
	struct branch branch = trace->last_exception;

	if (!trace->has_last_exception || !is_null(branch.to) ||
	    atlas_ground(finding->scene.atlas, branch.from) == GROUND_UNKNOWN)
		return false;
	struct move move = { .from = branch.from,
			     .to = branch.to,
			     .type = branch.type,
			     .first_step = trace->steps.count - 1 };
	if (move.type == BRANCH_UNKNOWN)
		move.type = line_at(finding->scene.atlas, branch.from, 64).flow;
	return is_near(move.type) && blame(finding, &move, "is a NULL pointer");
}

bool rule_wild_branch(struct finding *finding)
{
	const struct trail *trail = &finding->trail;
	const struct move *previous = NULL;

	/* The oldest comes first, as later faults follow from it. A fault that recurs is judged
	 * once. */
	for (size_t frame = 0; frame < trail->frames.count; frame++) {
		const struct move *move = trail_frame(trail, frame);

		if (move->type != BRANCH_INTERRUPT || move == trail->moves.items ||
		    move->after_gap || (previous && previous->from == move->from))
			continue;
		previous = move;
		if (went_astray(finding, move - 1))
			return true;
	}
	return went_astray(finding, trail_last(trail)) || before_last_exception(finding);
}
