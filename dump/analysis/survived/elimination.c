#include "dump/analysis/survived/elimination.h"

#include <string.h>

#include "boot/x86/descriptor.h"
#include "dump/analysis/causes/setters.h"
#include "dump/analysis/rules.h"
#include "dump/analysis/survived/conclusions.h"
#include "dump/analysis/survived/refusing_pages.h"
#include "dump/x86/fault/insn_fault.h"

static const char new_address_space[] = "That address space was loaded";

static const char *address_if_known(struct finding *finding, bool is_known, uint64_t address)
{
	return is_known ? strings_format(&finding->strings, " (%#lx)", address) : "";
}

static bool has_strong_suspect(const struct finding *finding)
{
	return finding->kind != VERDICT_HANG && finding->suspects.count &&
	       finding->suspects.items[0].score >= SCORE_STRONG &&
	       !(finding->suspects.items[0].info.hazard.traits &
		 (TRAIT_LOADS_IDT | TRAIT_ENABLES_INTERRUPTS));
}

static bool blame_unknown_idt(struct finding *finding, const struct window_states *states,
			      const struct derivation *derivation)
{
	const struct tracked_state *end = &last_step(states)->assumed;
	const struct segment_register *idtr = &end->system.segments[X86_IDTR];

	if (!end->idt.address || states->last_interrupt > end->idt.branch ||
	    derivation->end == DELIVERY_HANDLED ||
	    (finding->kind == VERDICT_HANG &&
	     (!derivation->first || end->emu.interrupts == INTERRUPTS_OFF ||
	      (end->emu.interrupts == INTERRUPTS_UNKNOWN && !states->last_interrupt))))
		return false;
	add_guessed_cause(
		finding, CAUSE_IN_IDT,
		strings_format(
			&finding->strings,
			"The IDT that was loaded last%s has delivered nothing%s, so its "
			"gates are probably empty, or its limit is 0 or too small.",
			address_if_known(finding, segment_knows(idtr, SEGMENT_BASE), idtr->base),
			states->last_interrupt ? ", though the one before it worked" : ""),
		&end->idt, "That IDT was loaded");
	if (finding->kind == VERDICT_HANG ||
	    (derivation->first == FIRST_INTERRUPT && finding->kind == VERDICT_FAULT_IN_WINDOW &&
	     !has_strong_suspect(finding)))
		conclude_on_interrupt(finding, derivation->step);
	return true;
}

/* NULL unless the trace, PT or the module says which tables this CPU ran on. */
static const struct record_table *named_root(const struct window_states *states,
					     const struct derivation *derivation)
{
	const struct cpu_state *known = &last_step(states)->assumed.system;
	const struct record_table *root = derivation->hypothesis.root.table;

	if (cpu_state_knows(known, X86_CR3, PTE_ADDRESS))
		return table_with_base(states, TABLE_PAGING, known->value[X86_CR3] & PTE_ADDRESS);
	return root && root->source <= TABLE_FROM_MODULE ? root : NULL;
}

static bool read_zeros(void *context, uint64_t physical, void *bytes, size_t size)
{
	memset(bytes, 0, size);
	return in_range(physical, *(const uint64_t *)context, X86_PAGE_SIZE);
}

/* Any access may be the first to miss the TLB, so none in the window deserves the blame. */
static void conclude_on_store(struct finding *finding, uint64_t store)
{
	finding->suspects.count = 0;
	drop_alternatives(finding);
	suspect(finding, insn_info_at(finding->replay.space, store, 64), SCORE_DERIVED,
		"wrote over the top-level page table");
	conclude(
		finding, VERDICT_FAULT_IN_WINDOW,
		"probably faulted at its first TLB miss after the store at %s. It got as far as %s",
		name_of(finding, store), name_of(finding, finding->replay.window.start));
}

/*
 * Firmware often reuses the page of a process's top-level table, but the trace can still show it
 * being overwritten. Stores into two entries that kernels hardly use are no update of it.
 */
bool blame_store_over_root(struct finding *finding, const struct window_states *states,
			   const struct derivation *derivation)
{
	const struct record_table *root = named_root(states, derivation);
	static const uint64_t rarely_used[] = { 0xffff9a8000000000, 0xffffb50000000000 };
	uint64_t physical = root ? root->physical : STAND_IN_ROOT;
	struct cpu_state state = { 0 };
	const struct x86_machine machine = { &state, { read_zeros, &physical } };
	struct insn_fault faults[2];
	struct cause cause = { CAUSE_IN_PAGE_TABLES, .is_guess = true };
	bool is_explained = finding->kind == VERDICT_HANG || derivation->first == FIRST_FAULT;

	if ((is_explained && !(root && (root->flags & TABLE_IS_EMPTY))) ||
	    last_step(states)->bits != 64 || (root && (root->flags & TABLE_MAPS_CODE)))
		return false;
	cpu_state_set_long_paging(&state, physical, 4);
	for (size_t i = 0; i < COUNT_OF(faults); i++)
		insn_check_fetch(&machine, rarely_used[i], 1, &faults[i]);
	if (!find_store_over_root(finding, states->replay->space, &machine,
				  last_step(states)->address, faults, &cause))
		return false;
	cause.summary =
		strings_format(&finding->strings,
			       "The live top-level page table%s was overwritten, so the CPU "
			       "ran on only for as long as its TLB lasted.",
			       address_if_known(finding, root, physical));
	LIST_ADD(finding->causes, cause);
	if (finding->kind == VERDICT_FAULT_IN_WINDOW && !is_explained &&
	    !has_strong_suspect(finding))
		conclude_on_store(finding, cause.set_by);
	return true;
}

static const struct window_step *step_that_turns_paging_on(const struct window_states *states)
{
	FOR_EACH(step, states->steps)
		if (step != last_step(states) && step->bits < 64 &&
		    (step->info->hazard.traits & TRAIT_WRITES_CR0) &&
		    !x86_is_set(&step->proven.system, X86_CR0, CR0_PG) &&
		    x86_is_set(&step[1].proven.system, X86_CR0, CR0_PG))
			return step;
	return NULL;
}

/* The search finds page tables that lead to the code, so tables that it did not find may not. */
static bool blame_first_paging(struct finding *finding, const struct window_states *states,
			       const struct derivation *derivation)
{
	const struct window_step *write = step_that_turns_paging_on(states);
	const struct record_table *root = derivation->hypothesis.root.table;
	const struct tracked_state *end = &last_step(states)->assumed;

	if (!write || (root && (root->flags & TABLE_MAPS_CODE) &&
		       (root->levels < 4 ||
			!x86_is_clear(&last_step(states)->proven.system, X86_CR4, CR4_PAE)) &&
		       (root->levels < 4 || named_root(states, derivation) ||
			x86_is_set(&last_step(states)->proven.system, X86_EFER, EFER_LME))))
		return false;
	add_guessed_cause(
		finding, CAUSE_IN_PAGE_TABLES,
		strings_format(&finding->strings,
			       "The page directory probably does not map the code that turned "
			       "paging on (%#lx): RAM holds none that does.",
			       write[1].address),
		&end->cr3, new_address_space);
	suspect_first(finding, write + 1, "is the first to be fetched with paging on");
	conclude(finding, VERDICT_FAULT_IN_WINDOW,
		 "probably faulted at %s, the first instruction with paging on",
		 name_of(finding, write[1].address));
	return true;
}

static bool blame_new_root(struct finding *finding, const struct window_states *states)
{
	const struct tracked_state *end = &last_step(states)->assumed;
	bool is_known = cpu_state_knows(&end->system, X86_CR3, PTE_ADDRESS);
	const struct record_table *root =
		is_known ? table_with_base(states, TABLE_PAGING,
					   end->system.value[X86_CR3] & PTE_ADDRESS)
			 : NULL;

	if (!is_in_window(states, end->cr3) || (root && (root->flags & TABLE_MAPS_CODE)) ||
	    !finding->suspects.count || finding->suspects.items[0].info.address != end->cr3.address)
		return false;
	add_guessed_cause(
		finding, CAUSE_IN_PAGE_TABLES,
		strings_format(&finding->strings,
			       "The top-level page table that CR3 was given%s probably does not "
			       "map the running code, its stack or the IDT.",
			       address_if_known(finding, is_known, end->system.value[X86_CR3])),
		&end->cr3, new_address_space);
	return true;
}

bool blame_traced_change(struct finding *finding, const struct window_states *states,
			 const struct derivation *derivation)
{
	bool has_new_tables = finding->kind == VERDICT_FAULT_IN_WINDOW &&
			      derivation->first != FIRST_FAULT &&
			      (blame_first_paging(finding, states, derivation) ||
			       blame_new_root(finding, states));

	return has_new_tables || blame_unknown_idt(finding, states, derivation);
}

/* With a sound #DF on a stack of its own, as Linux has, no instruction causes a triple fault. */
static bool could_deliver_double_fault(const struct window_states *states,
				       const struct derivation *derivation)
{
	struct hypothesis hypothesis = derivation->hypothesis;
	const struct record_table *idt = hypothesis.idt.table;
	struct assumed_machine assumed;
	struct delivery delivery;

	hypothesis.root.table = hypothesis.earlier_root;
	assume_machine(&assumed, states, &hypothesis, states->steps.items);
	assumed.state.known[X86_RSP] = 0;
	delivery_replay(&assumed.machine, &(struct x86_event){ .vector = VECTOR_DF }, &delivery);
	return !delivery.step_count &&
	       (delivery.end == DELIVERY_HANDLED || (idt && idt->source == TABLE_FROM_LINUX));
}

static bool uses_stack(const struct insn *insn)
{
	for (size_t i = 0; i < insn->decoded.operand_count; i++)
		if (operand_touches_memory(insn, &insn->operands[i]) &&
		    register_number(insn->operands[i].mem.base) == STACK_POINTER)
			return true;
	return false;
}

static void blame_new_stack(struct finding *finding, const struct window_states *states,
			    const struct derivation *derivation)
{
	const struct register_load *load = &last_step(states)->assumed.stack;
	struct assumed_machine assumed;

	assume_machine(&assumed, states, &derivation->hypothesis, last_step(states));
	if (!blame_refusing_page(finding, &assumed, ACCESS_WRITE, "the new stack pointer"))
		add_guessed_cause(
			finding, CAUSE_IN_STACK,
			"The new stack is probably not mapped or not writable, so no exception can "
			"push its frame either.",
			load, "The stack pointer was set");
	FOR_EACH(step, states->steps)
		if (step->address > load->address && uses_stack(&step->insn) &&
		    finding->kind == VERDICT_FAULT_IN_WINDOW) {
			suspect_first(finding, step, "is the first to use the new stack");
			conclude(finding, VERDICT_FAULT_IN_WINDOW,
				 "probably faulted at %s: '%s' is the first to use a new stack",
				 name_of(finding, step->address), step->info->text);
			return;
		}
}

/* A CPU outlives its page tables until such an instruction, and a bad IDTR until any interrupt. */
static bool may_flush_tlb(const struct window_states *states)
{
	FOR_EACH(step, states->steps)
		if (may_change_translations(&step->insn) &&
		    !insn_is(&step->insn, ZYDIS_MNEMONIC_WRMSR))
			return true;
	return false;
}

/* What RAM does not show is IDTR, and a top-level table that was not found or has been reused. */
static void blame_what_is_unseen(struct finding *finding, const struct window_states *states,
				 const struct derivation *derivation)
{
	const struct record_table *root = named_root(states, derivation);
	const struct record_table *likely = derivation->hypothesis.root.table;
	bool is_root_seen =
		root ? root->flags & TABLE_MAPS_CODE : likely && likely->source > TABLE_FROM_LINUX;
	bool has_idt_worked = open_exception(&finding->flow);
	struct assumed_machine assumed;

	assume_machine(&assumed, states, &derivation->hypothesis, states->steps.items);
	if (!is_root_seen && x86_cpl(&assumed.state) != 3 &&
	    (has_idt_worked || may_flush_tlb(states) ||
	     x86_is_clear(&assumed.state, X86_RFLAGS, RFLAGS_IF)) &&
	    derivation->first != FIRST_FAULT)
		add_guessed_cause(
			finding, CAUSE_IN_PAGE_TABLES,
			strings_format(
				&finding->strings,
				"No table that survived is damaged, so if this was a triple "
				"fault, the top-level page table%s was probably overwritten%s.",
				address_if_known(finding, root, root ? root->physical : 0),
				has_idt_worked ? "" : ", or else another IDT was loaded"),
			NULL, NULL);
	else if (!has_idt_worked)
		add_guessed_cause(
			finding, CAUSE_IN_IDT,
			strings_format(
				&finding->strings,
				"No table that survived is damaged, so if this was a triple "
				"fault, IDTR probably had a wrong base or limit%s.",
				is_root_seen || x86_cpl(&assumed.state) == 3
					? ""
					: ", or else the top-level page table was overwritten"),
			NULL, NULL);
}

static bool blame_other_data(struct finding *finding, const struct window_states *states,
			     const struct record_table *root)
{
	if (root && (root->flags & TABLE_IS_REUSED))
		strings_format(&finding->unknowns,
			       "what the top-level page table at %#lx held (firmware has reused "
			       "that page)",
			       root->physical);
	if (!root || !(root->flags & TABLE_HAS_OTHER_DATA) || has_strong_suspect(finding))
		return false;
	add_guessed_cause(
		finding, CAUSE_IN_PAGE_TABLES,
		strings_format(&finding->strings,
			       "The top-level page table (%#lx) holds other data than entries, "
			       "unless firmware put that there after the reset.",
			       root->physical),
		&last_step(states)->assumed.cr3, new_address_space);
	return true;
}

/* A working kernel handles a page fault, so that alone does not explain the reset. */
static void blame_missing_delivery(struct finding *finding)
{
	FOR_EACH(cause, finding->causes)
		if (cause->area == CAUSE_IN_IDT)
			return;
	add_guessed_cause(
		finding, CAUSE_IN_IDT,
		"No handler ran for the exception, so probably the IDT's gates are empty, "
		"its limit is too small, or its base is wrong or not mapped.",
		NULL, NULL);
}

void blame_by_elimination(struct finding *finding, const struct window_states *states,
			  const struct derivation *derivation)
{
	const struct tracked_state *end = &last_step(states)->assumed;

	if (finding->kind == VERDICT_HANG ||
	    blame_other_data(finding, states, named_root(states, derivation)))
		return;
	if (could_deliver_double_fault(states, derivation) ||
	    (derivation->first == FIRST_FAULT && derivation->end == DELIVERY_HANDLED &&
	     !derivation->needs_stand_in_stack))
		blame_what_is_unseen(finding, states, derivation);
	else if (finding->kind == VERDICT_STACK_OVERFLOW)
		add_guessed_cause(finding, CAUSE_IN_STACK,
				  "The stack has probably overflowed, and #DF has no working stack "
				  "of its own.",
				  NULL, NULL);
	else if (is_in_window(states, end->stack) && !is_exact(end->stack_base))
		blame_new_stack(finding, states, derivation);
	else if (derivation->first == FIRST_FAULT && !derivation->is_on_stack &&
		 finding->kind == VERDICT_FAULT_IN_WINDOW)
		blame_missing_delivery(finding);
}
