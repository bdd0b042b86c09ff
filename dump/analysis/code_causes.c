#include "dump/analysis/code_causes.h"

#include "dump/analysis/rules.h"

/* Each round pushed a frame, so the stack works, and an instruction that needs no more is sound. */
static void blame_handlers_page(struct finding *finding)
{
	const struct folded_branch *last = flow_last(&finding->flow);
	const struct insn_list *window = &finding->replay.window.insns;

	if (finding->causes.count || last->type != BRANCH_INTERRUPT || last->from != last->to ||
	    !window->all.count || window->all.items[0].hazard.score ||
	    (window->all.items[0].hazard.traits & (TRAIT_LOADS | TRAIT_STORES)))
		return;
	lead_with_guess(
		finding, CAUSE_IN_PAGE_TABLES,
		strings_format(&finding->strings,
			       "The handler at %s (%#lx) faults before its first instruction, so "
			       "its page is probably not mapped or not executable.",
			       name_of(finding, last->to), last->to));
}

/* A frame of 32-bit values takes other stores, or one push that holds both. */
static bool pushes_two_words(const struct replay *replay)
{
	unsigned pushes = 0;
	struct insn insn;

	FOR_EACH(info, replay->window.insns.all)
		pushes += address_space_decode(replay->space, info->address, 64, &insn) &&
			  insn_is(&insn, ZYDIS_MNEMONIC_PUSH);
	return pushes >= 2;
}

/* Assemblers give a plain `iret` or `retf` 32-bit operands in 64-bit code too. */
static void blame_narrow_return(struct finding *finding)
{
	const struct window *window = &finding->replay.window;
	struct insn insn;

	if (!finding->suspects.count || window->bits != 64 || window->is_mode_assumed ||
	    !address_space_decode(finding->replay.space, finding->suspects.items[0].info.address,
				  64, &insn))
		return;
	bool is_iret = insn.branch_type == BRANCH_IRET;
	bool is_far_return = insn.branch_type == BRANCH_FAR && insn_is(&insn, ZYDIS_MNEMONIC_RET);

	if (insn.decoded.operand_width == 64 ||
	    !(is_iret || (is_far_return && pushes_two_words(&finding->replay))))
		return;
	lead_with_guess(finding, CAUSE_IN_CODE,
			strings_format(&finding->strings,
				       "The return pops %u-bit values from a frame of 64-bit ones, "
				       "so '%s' was probably meant.",
				       insn.decoded.operand_width, is_iret ? "iretq" : "lretq"));
}

void guess_causes_from_code(struct finding *finding)
{
	if (finding->kind == VERDICT_EXCEPTION_LOOP && !finding->cpu->caught.kind)
		blame_handlers_page(finding);
	else if (finding->kind == VERDICT_FAULT_IN_WINDOW)
		blame_narrow_return(finding);
}
