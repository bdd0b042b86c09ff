#include "dump/analysis/survived/ranking.h"

#define MAX_HYPOTHESES 32

static int merit_of(const struct derivation *derivation)
{
	const struct hypothesis *hypothesis = &derivation->hypothesis;
	bool is_fault = derivation->first == FIRST_FAULT;
	int rank = ends_in_reset(derivation) ? 2 + is_fault
		   : is_fault                ? 1 + (derivation->end == DELIVERY_UNKNOWN)
					     : 0;

	return rank * 1000 + hypothesis->root.likelihood + hypothesis->idt.likelihood +
	       hypothesis->gdt.likelihood;
}

/* Whether the branches give an ending that needs no damage to the page tables. */
static bool has_other_ending(const struct window_states *states, const struct finding *finding)
{
	const struct suspect *first = finding->suspects.items;

	if (finding->kind == VERDICT_HANG || finding->kind == VERDICT_WILD_BRANCH)
		return true;
	if (finding->kind != VERDICT_FAULT_IN_WINDOW || !finding->suspects.count ||
	    first->score < SCORE_STRONG)
		return false;
	FOR_EACH(step, states->steps)
		if (step->address == first->info.address)
			return !may_change_translations(&step->insn);
	return false;
}

struct derivation explain_window(const struct window_states *states, const struct finding *finding)
{
	struct table_choices roots =
		choose_tables(states, TABLE_PAGING, has_other_ending(states, finding));
	struct table_choices idts = choose_tables(states, TABLE_IDT, false);
	struct table_choices gdts = choose_tables(states, TABLE_GDT, false);
	const struct record_table *earlier_root = working_root(states);
	struct derivation best = { 0 };

	for (size_t i = 0; i < min_u64(roots.count * idts.count * gdts.count, MAX_HYPOTHESES);
	     i++) {
		struct derivation each =
			try_hypothesis(states, finding,
				       (struct hypothesis){ roots.all[i % roots.count],
							    idts.all[i / roots.count % idts.count],
							    gdts.all[i / roots.count / idts.count],
							    earlier_root, CONTROLS_USUAL });
		/*
		 * Only a fault that must strike is a reason to doubt the likeliest tables this far.
		 */
		bool is_far_fetched = each.first != FIRST_FAULT && (finding->kind == VERDICT_HANG ||
								    each.hypothesis.idt.is_alias ||
								    each.hypothesis.gdt.is_alias);

		if (!i || (!is_far_fetched && merit_of(&each) > merit_of(&best)))
			best = each;
	}
	return best;
}
