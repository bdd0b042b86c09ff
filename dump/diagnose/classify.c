#include "dump/diagnose/classify.h"

#include "dump/base/pair_map.h"
#include "dump/diagnose/mode.h"

struct classifier {
	const struct atlas *atlas;
	struct trace *trace;
	struct run run;
	struct pair_map handlers; /* targets that interrupts are known to have */
};

static enum branch_type type_by_patch(const struct linux_patch *patch, const struct insn *insn)
{
	switch (patch->kind) {
	case LINUX_PATCH_RETURN:
		return BRANCH_RETURN;
	case LINUX_PATCH_STATIC_KEY:
	case LINUX_PATCH_TRAMPOLINE:
		return BRANCH_JUMP;
	case LINUX_PATCH_RETPOLINE:
		return insn->flow == BRANCH_CALL ? BRANCH_INDIRECT_CALL : BRANCH_INDIRECT_JUMP;
	default:
		return is_call(insn->flow) ? BRANCH_CALL : BRANCH_UNKNOWN;
	}
}

static enum branch_type type_by_code(struct classifier *classifier, size_t index)
{
	const struct atlas *atlas = classifier->atlas;
	struct step *step = &classifier->trace->steps.items[index];
	struct insn insn;
	enum code_origin origin = atlas_decode(atlas, step->from, step->from_bits, &insn);
	const struct linux_patch *patch =
		origin == CODE_FILE ? atlas_patch_at(atlas, step->from) : NULL;

	if (origin == CODE_NONE) {
		/* From where the last branch went, with no code there, and back into known code. */
		bool is_fetch_fault = index > 0 && step[-1].to == step->from && step[-1].length &&
				      atlas_ground(atlas, step->from) != GROUND_IMAGE &&
				      atlas_decode(atlas, step->to, 64, &insn);
		return is_fetch_fault ? BRANCH_INTERRUPT : BRANCH_UNKNOWN;
	}
	if (insn_explains(&insn, step->to)) {
		step->length = insn.length;
		/* A return or an indirect branch that faults looks like one that went astray. */
		return !insn.is_direct && *pair_map_at(&classifier->handlers, step->to, 0)
			       ? BRANCH_INTERRUPT
			       : insn.flow;
	}
	if (patch)
		return type_by_patch(patch, &insn);
	return origin == CODE_UNCHECKED_MEMORY && step->recorded_type == BRANCH_UNKNOWN &&
			       !run_before_step(&classifier->run, atlas, classifier->trace, index)
		       ? BRANCH_UNKNOWN
		       : BRANCH_INTERRUPT;
}

/* The record outranks the code, which only refines "other". */
static enum branch_type type_of(struct classifier *classifier, size_t index)
{
	enum branch_type recorded = classifier->trace->steps.items[index].recorded_type;
	enum branch_type inferred = type_by_code(classifier, index);

	if (recorded == BRANCH_OTHER && inferred != BRANCH_UNKNOWN)
		return is_near(inferred) ? BRANCH_INTERRUPT : inferred;
	return recorded != BRANCH_UNKNOWN ? recorded : inferred;
}

/* The last-exception registers hold the branch before the newest interrupt. */
static void mark_last_exception(struct trace *trace)
{
	for (size_t i = trace->steps.count;
	     trace->has_last_exception && !trace->filter && i-- > 1;) {
		struct step *step = &trace->steps.items[i];
		bool follows = step[-1].from == trace->last_exception.from &&
			       step[-1].to == trace->last_exception.to;

		if (follows && !step->after_gap && step->type == BRANCH_OTHER)
			step->type = BRANCH_INTERRUPT;
		if (follows && !step->after_gap && step->recorded_type == BRANCH_UNKNOWN &&
		    i + LBR_MAX_DEPTH > trace->steps.count && step->type != BRANCH_CONDITIONAL &&
		    step->type != BRANCH_JUMP && step->type != BRANCH_CALL)
			step->type = BRANCH_INTERRUPT;
		if (step->type == BRANCH_INTERRUPT)
			return;
	}
}

void classify_steps(const struct atlas *atlas, struct trace *trace)
{
	struct classifier classifier = { .atlas = atlas, .trace = trace };

	for (size_t i = 0; i < trace->steps.count; i++) {
		struct step *step = &trace->steps.items[i];
		bool is_first = i == 0 || step->after_gap;

		step->from_bits = is_first ? (uint8_t)mode_before(atlas, step) : step[-1].to_bits;
		step->type = type_of(&classifier, i);
		if (step->type == BRANCH_INTERRUPT && !step->length)
			*pair_map_at(&classifier.handlers, step->to, 0) = 1;
		step->to_bits = is_first || !is_near(step->type)
					? (uint8_t)mode_after(&classifier.run, atlas, trace, i,
							      is_first && is_near(step->type))
					: step->from_bits;
		if (is_first && is_near(step->type))
			step->from_bits = step->to_bits;
	}
	mark_last_exception(trace);
	run_free(&classifier.run);
	pair_map_free(&classifier.handlers);
}
