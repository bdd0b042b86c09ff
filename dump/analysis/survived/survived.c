#include "dump/analysis/survived/survived.h"

#include "boot/x86/describe.h"
#include "dump/analysis/causes/causes.h"
#include "dump/analysis/rules.h"
#include "dump/analysis/survived/conclusions.h"
#include "dump/analysis/survived/elimination.h"
#include "dump/analysis/survived/handler_balance.h"
#include "dump/analysis/survived/ranking.h"
#include "dump/analysis/survived/refusing_pages.h"

static const char *how_it_was_found(const struct record_table *table)
{
	static const char *const ways[] = {
		[TABLE_FROM_PT] = "by PT",
		[TABLE_FROM_MODULE] = "by lbrhook's notes",
		[TABLE_FROM_LINUX] = "in Linux's image",
		[TABLE_FROM_OPERAND] = "by an operand",
		[TABLE_FROM_POINTER] = "by a pointer",
		[TABLE_FROM_SHAPE] = "by its shape",
		[TABLE_FROM_FIRMWARE] = "as the firmware's",
	};

	return ways[table->source];
}

static void note_assumptions(struct finding *finding, const struct window_states *states,
			     const struct cpu_state *state, const struct hypothesis *hypothesis)
{
	const struct {
		const char *name;
		const struct record_table *table;
	} used[] = {
		{ "page tables",
		  table_with_base(states, TABLE_PAGING, state->value[X86_CR3] & PTE_ADDRESS) },
		{ "IDT", state->segments[X86_IDTR].base == hypothesis->idt.base
				 ? hypothesis->idt.table
				 : NULL },
		{ "GDT", state->segments[X86_GDTR].base == hypothesis->gdt.base
				 ? hypothesis->gdt.table
				 : NULL },
	};
	const char *list = NULL;

	for (size_t i = 0; i < COUNT_OF(used); i++)
		if (used[i].table)
			list = strings_format(&finding->strings, "%s%s%s %s", list ? list : "",
					      list ? ", " : "", used[i].name,
					      how_it_was_found(used[i].table));
	if (list)
		strings_format(&finding->unknowns, "whether the tables found (%s) were in use%s",
			       list,
			       used[0].table && (used[0].table->flags & TABLE_IS_EMPTY)
				       ? ", or cleared by firmware"
				       : "");
}

static bool rests_on_firmwares_idt(const struct assumed_machine *assumed,
				   const struct hypothesis *hypothesis,
				   const struct window_states *states)
{
	return hypothesis->idt.table && hypothesis->idt.table->source == TABLE_FROM_FIRMWARE &&
	       assumed->state.segments[X86_IDTR].base == hypothesis->idt.base &&
	       !states->last_interrupt;
}

/* An empty IDT leaves nothing to find, so the firmware's is only one of the ways to have none. */
static void widen_idt_cause(struct finding *finding)
{
	size_t index = 0;

	while (index < finding->causes.count && finding->causes.items[index].area != CAUSE_IN_IDT)
		index++;
	if (index == finding->causes.count || finding->chain.count < 2 ||
	    finding->chain.items[1].event.vector == VECTOR_PF)
		return;
	struct cause *cause = &finding->causes.items[index];

	cause->summary =
		strings_format(&finding->strings,
			       "RAM holds no IDT of the kernel's own, so it had an empty one, one "
			       "with a limit of 0, or still the firmware's. %s",
			       cause->summary);
}

/* The shim finds the frame above those of an exception that repeats. */
static void suspect_first_frame(struct finding *finding, const struct window_states *states)
{
	const struct stored_return *first = NULL;

	FOR_EACH(stored, states->tables->returns)
		if (stored->address != states->replay->window.start) {
			if (first && first->address != stored->address)
				return;
			first = stored;
		}
	FOR_EACH(branch, finding->flow.trace->branches)
		if (branch->from != states->replay->window.start)
			return;
	if (first)
		suspect(finding, insn_info_at(states->replay->space, first->address, 64),
			SCORE_DERIVED,
			"raised the first exception, by the oldest frame on the stack");
}

static void conclude_on_step(struct finding *finding, const struct derivation *derivation,
			     const char *why, bool is_sure)
{
	const struct window_step *step = derivation->step;
	bool was_first = finding->kind != VERDICT_HANG && finding->suspects.count &&
			 finding->suspects.items[0].info.address == step->address;

	if (was_first &&
	    (finding->suspects.items[0].score >= SCORE_STRONG || derivation->first != FIRST_FAULT))
		return;
	suspect_first(finding, step, why);
	if (finding->kind > VERDICT_FAULT_IN_WINDOW)
		return;
	drop_alternatives(finding);
	if (derivation->earlier_access)
		strings_format(&finding->alternatives, "the memory access at %s faulted first",
			       name_of(finding, derivation->earlier_access->address));
	finding->is_guess = derivation->first != FIRST_FAULT || !ends_in_reset(derivation) ||
			    may_be_cleared(derivation->hypothesis.root.table);
	conclude(finding, VERDICT_FAULT_IN_WINDOW, "%s faulted at %s%s",
		 is_sure ? "most likely" : "probably", name_of(finding, step->address),
		 step->info ? strings_format(&finding->strings, ": '%s' %s", step->info->text, why)
			    : strings_format(&finding->strings, ": it %s", why));
}

static const char *why_it_may_fault(const struct derivation *derivation)
{
	if (derivation->first == FIRST_MISALIGNED)
		return "needs an aligned stack";
	return derivation->step->info && derivation->step->info->hazard.score
		       ? derivation->step->info->hazard.reason
		       : "follows a pointer whose value is not known";
}

static void conclude_on(struct finding *finding, const struct window_states *states,
			const struct derivation *derivation, bool is_sure)
{
	const char *why = finding->chain.count ? finding->chain.items[0].why : NULL;

	if (derivation->first == FIRST_LOST_MAPPING) {
		/* Which access missed the TLB first is not known, so only the lost mapping is. */
		finding->chain.count = 0;
		finding->causes.count = min_u64(finding->causes.count, 1);
		if (finding->kind == VERDICT_HANG)
			conclude_on_interrupt(finding, last_step(states));
		else if (finding->kind == VERDICT_FAULT_IN_WINDOW && !finding->is_guess)
			conclude(finding, VERDICT_FAULT_IN_WINDOW,
				 "probably faulted at or after %s, on page tables that no longer "
				 "map it",
				 name_of(finding, derivation->step->address));
	} else if (derivation->first == FIRST_INTERRUPT) {
		if (finding->kind <= VERDICT_FAULT_IN_WINDOW)
			conclude_on_interrupt(finding, derivation->step);
	} else if (finding->kind == VERDICT_EXCEPTION_LOOP) {
		suspect_first_frame(finding, states);
	} else if (finding->kind != VERDICT_WILD_BRANCH &&
		   (derivation->first == FIRST_FAULT || finding->kind <= VERDICT_FAULT_IN_WINDOW)) {
		conclude_on_step(finding, derivation, why ? why : why_it_may_fault(derivation),
				 is_sure);
	}
}

static void derive(struct finding *finding, const struct window_states *states,
		   const struct derivation *derivation)
{
	const struct window_step *step = derivation->step;
	bool is_fault = derivation->first == FIRST_FAULT && step->info;
	bool is_sure = is_proven(states, finding, derivation);
	struct assumed_machine assumed;

	if (derivation->first == FIRST_MISALIGNED)
		add_guessed_cause(
			finding, CAUSE_IN_STACK,
			"The instruction needs its operand aligned to 16 bytes, and the stack "
			"probably does not have the alignment that the code expects.",
			NULL, NULL);
	explained_machine(&assumed, states, derivation);
	if (!states->replay->space->crash->has_kernel && x86_cpl(&assumed.state) == 3)
		finding->is_in_user_mode = true;
	causes_derive(finding, states->replay->space, &assumed.machine,
		      is_fault ? &step->insn : NULL, is_fault ? NULL : &derivation->event);
	FOR_EACH(cause, finding->causes)
		cause->is_guess = !is_sure;
	if (rests_on_firmwares_idt(&assumed, &derivation->hypothesis, states))
		widen_idt_cause(finding);
	if (!is_sure && finding->causes.count)
		note_assumptions(finding, states, &assumed.state, &derivation->hypothesis);
	conclude_on(finding, states, derivation, is_sure);
}

/* Linux's own top-level table stands in for each process's, so it proves no fault by itself. */
static bool is_worth_deriving(const struct derivation *derivation)
{
	const struct record_table *root = derivation->hypothesis.root.table;

	if (derivation->first == FIRST_LOST_MAPPING && root && root->source == TABLE_FROM_LINUX)
		return false;
	return ends_in_reset(derivation) || derivation->first == FIRST_FAULT;
}

/*
 * A strong suspect that is not the likeliest open instruction has been cleared. One that changes
 * the paging or the stack stays, since what follows it may fault instead.
 */
static bool lacks_open_suspect(const struct finding *finding, const struct window_states *states)
{
	const struct suspect *first = finding->suspects.items;
	bool is_unpaged = x86_is_clear(&last_step(states)->assumed.system, X86_CR0, CR0_PG);

	return !finding->suspects.count ||
	       (first->score >= SCORE_STRONG && first->score < SCORE_DERIVED &&
		in_range(first->info.address, states->steps.items[0].address,
			 last_step(states)->address - states->steps.items[0].address) &&
		!(first->info.hazard.traits &
		  (TRAIT_SETS_RETURN | TRAIT_LOADS_IDT |
		   (is_unpaged ? 0 : TRAIT_WRITES_CR0 | TRAIT_PREPARES_PAGING))));
}

static void blame_pointers_page(struct finding *finding, const struct window_states *states,
				const struct derivation *derivation)
{
	unsigned traits = derivation->step->info->hazard.traits;
	struct assumed_machine assumed;

	explained_machine(&assumed, states, derivation);
	if (traits & TRAIT_FOLLOWS_POINTER)
		blame_refusing_page(finding, &assumed,
				    traits & TRAIT_STORES ? ACCESS_WRITE : ACCESS_READ,
				    "its pointer");
}

static void check_iret(struct finding *finding, const struct window_states *states,
		       const struct derivation *derivation)
{
	const struct window_step *end = last_step(states);
	struct assumed_machine assumed;

	if (finding->kind != VERDICT_FAULT_IN_WINDOW || !end->info ||
	    end->insn.branch_type != BRANCH_IRET || !finding->suspects.count ||
	    finding->suspects.items[0].info.address != end->address)
		return;
	assume_machine(&assumed, states, &derivation->hypothesis, end);
	blame_unbalanced_handler(finding, &assumed.machine, end);
}

/*
 * A fault that the rules prove comes first, then what the trace shows, and then what is supposed.
 */
static void explain(struct finding *finding, const struct window_states *states,
		    const struct derivation *derivation)
{
	bool is_derived = is_worth_deriving(derivation);
	bool is_blamed = blame_store_over_root(finding, states, derivation);

	if (derivation->first == FIRST_FAULT)
		derive(finding, states, derivation);
	else if (derivation->first == FIRST_POSSIBLE && derivation->end != DELIVERY_HANDLED &&
		 finding->kind == VERDICT_FAULT_IN_WINDOW)
		blame_pointers_page(finding, states, derivation);
	if (!is_blamed && (!ends_in_reset(derivation) || derivation->first == FIRST_LOST_MAPPING))
		is_blamed = blame_traced_change(finding, states, derivation);
	if (is_derived && derivation->first != FIRST_FAULT &&
	    (!is_blamed || finding->kind == VERDICT_HANG))
		derive(finding, states, derivation);
	if (!is_blamed && !(is_derived && ends_in_reset(derivation)))
		blame_by_elimination(finding, states, derivation);
	if (derivation->first == FIRST_POSSIBLE && derivation->end != DELIVERY_HANDLED &&
	    finding->kind == VERDICT_FAULT_IN_WINDOW && lacks_open_suspect(finding, states))
		conclude_on_step(finding, derivation, why_it_may_fault(derivation), false);
	/* In a mode that is only assumed, the rules cannot choose between two open suspects. */
	if (derivation->first == FIRST_POSSIBLE && finding->kind == VERDICT_FAULT_IN_WINDOW &&
	    states->replay->window.is_mode_assumed && finding->suspects.count > 1 &&
	    finding->suspects.items[0].score < SCORE_DERIVED)
		conclude_on_first_suspect(finding, false);
}

void examine_survived(struct finding *finding)
{
	struct window_states states;

	if (!finding->replay.space->crash->tables.was_searched || finding->flow.trace->filter ||
	    finding->kind == VERDICT_REBOOT || finding->kind >= VERDICT_OOPS ||
	    finding->chain.count)
		return;
	window_states_build(&states, &finding->replay, finding->cpu->index);
	struct derivation derivation = explain_window(&states, finding);

	explain(finding, &states, &derivation);
	check_iret(finding, &states, &derivation);
	window_states_free(&states);
}
