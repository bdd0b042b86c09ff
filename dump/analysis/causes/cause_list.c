#include "dump/analysis/causes/cause_list.h"

#include <stdlib.h>
#include <string.h>

#include "boot/x86/delivery.h"
#include "boot/x86/describe.h"
#include "boot/x86/descriptor.h"
#include "dump/analysis/causes/setters.h"
#include "dump/x86/hazard.h"

void cause_list_add(struct cause_list *list, const struct insn_fault *fault)
{
	const struct x86_check *check = &fault->check;

	FOR_EACH(known, list->faults)
		if (known->check.rule != RULE_INSTRUCTION && x86_same_cause(&known->check, check)) {
			if (check->is_delivery && check->delivered.vector < EXCEPTION_VECTOR_COUNT)
				known->check.also_delivered |= 1U << check->delivered.vector;
			return;
		}
	LIST_ADD(list->faults, *fault);
	LIST_ADD(list->causes, { 0 });
}

void cause_list_add_recorded(struct cause_list *list, enum cause_area area, const char *summary)
{
	FOR_EACH(known, list->causes)
		if (known->summary && known->area == area)
			return;
	LIST_ADD(list->faults, { .check.rule = RULE_INSTRUCTION });
	LIST_ADD(list->causes, { .area = area, .summary = summary });
}

void cause_list_add_walk(struct cause_list *list, const struct x86_check *check,
			 const char *summary)
{
	LIST_ADD(list->faults, { .check = *check })->check.rule = RULE_PAGING;
	LIST_ADD(list->causes, { .area = CAUSE_IN_PAGE_TABLES, .summary = summary });
}

static enum cause_area area_of_origin(const struct x86_check *check, enum cause_area otherwise)
{
	if (check->origin < ORIGIN_GATE)
		return otherwise;
	return check->origin == ORIGIN_GATE ? CAUSE_IN_IDT : CAUSE_IN_TSS;
}

/* No GDT is that long, so the frame has part of an address or of the flags in that place. */
static bool is_misread_frame(const struct x86_check *check)
{
	return check->origin == ORIGIN_FRAME && check->selector > 0x100 &&
	       (check->rule == RULE_SELECTOR_LIMIT || check->rule == RULE_SELECTOR_NO_LDT);
}

static enum cause_area area_of_access(const struct x86_check *check)
{
	bool is_paging = check->rule == RULE_PAGING && check->walk.level;

	/* An entry that exists but is wrong is the mistake. A missing one may be the pointer's. */
	if (is_paging && check->walk.entry)
		return CAUSE_IN_PAGE_TABLES;
	switch (check->subject) {
	case SUBJECT_STACK:
		return area_of_origin(check, CAUSE_IN_STACK);
	case SUBJECT_IDT:
		return CAUSE_IN_IDT;
	case SUBJECT_GDT:
	case SUBJECT_LDT:
		return CAUSE_IN_GDT;
	case SUBJECT_TSS:
		return CAUSE_IN_TSS;
	case SUBJECT_HANDLER:
		return area_of_origin(check, CAUSE_IN_IDT);
	default:
		if (check->rule == RULE_OFFSET_LIMIT)
			return CAUSE_IN_GDT;
		return is_paging && !is_null(check->address) ? CAUSE_IN_PAGE_TABLES : CAUSE_IN_CODE;
	}
}

static enum cause_area area_of(const struct cpu_state *state, const struct insn_fault *fault)
{
	static const enum cause_area of_culprit[] = {
		[CULPRIT_CODE] = CAUSE_IN_CODE,   [CULPRIT_REGISTERS] = CAUSE_IN_REGISTERS,
		[CULPRIT_STACK] = CAUSE_IN_STACK, [CULPRIT_PAGE_TABLES] = CAUSE_IN_PAGE_TABLES,
		[CULPRIT_GDT] = CAUSE_IN_GDT,
	};
	const struct x86_check *check = &fault->check;

	if (check->rule == RULE_INSTRUCTION)
		return of_culprit[fault->culprit];
	if (check->rule == RULE_PAGING || check->rule == RULE_OFFSET_LIMIT)
		return area_of_access(check);
	if (is_misread_frame(check))
		return CAUSE_IN_STACK;
	if (check->rule <= RULE_GATE_ABSENT)
		return CAUSE_IN_IDT;
	if (check->rule == RULE_TSS_LIMIT || check->rule == RULE_TSS_BUSY)
		return CAUSE_IN_TSS;
	/* The selector of the running code was right once, so it is the GDT that has changed. */
	if (check->rule <= RULE_DESCRIPTOR_TYPE &&
	    (!segment_knows(&state->segments[X86_CS], SEGMENT_SELECTOR) ||
	     check->selector != state->segments[X86_CS].selector))
		return area_of_origin(check, CAUSE_IN_GDT);
	return CAUSE_IN_GDT;
}

/* Whether the stack pointer has just left a writable page for an unmapped one below it. */
static bool has_overflowed(const struct x86_machine *machine, const struct x86_check *check)
{
	struct page_walk above;

	return check->rule == RULE_PAGING && check->subject == SUBJECT_STACK &&
	       check->origin == ORIGIN_INSTRUCTION && check->walk.problem == PAGE_NOT_PRESENT &&
	       !check->walk.entry && (check->access & ACCESS_WRITE) &&
	       page_walk(machine, align_up(check->address + 1, X86_PAGE_SIZE), ACCESS_WRITE,
			 &above) == X86_ALLOWED;
}

/* The zeros that follow a GDT in RAM read as empty descriptors. */
static bool may_lie_past_gdt(const struct cpu_state *state, const struct x86_check *check)
{
	return check->rule == RULE_DESCRIPTOR_TYPE && check->subject == SUBJECT_GDT &&
	       !check->value && !segment_knows(&state->segments[X86_GDTR], SEGMENT_LIMIT);
}

static const char *summary_of(struct cause_list *list, const struct insn_fault *fault,
			      const struct cause *cause)
{
	struct strings *strings = &list->finding->strings;
	char text[X86_SENTENCE_SIZE];

	if (fault->check.rule == RULE_INSTRUCTION)
		return strings_format(strings, "The instruction %s.", fault->predicate);
	x86_describe(&fault->check, text, sizeof(text));
	const char *remark = "";

	if (!cause->has_setter && has_overflowed(list->machine, &fault->check))
		remark = "; the page above it is mapped, as after a stack overflow";
	else if (is_misread_frame(&fault->check))
		remark = "; a frame looks like that if an error code or a register was left on the "
			 "stack";
	else if (may_lie_past_gdt(list->machine->state, &fault->check))
		remark = "; it may lie past the GDT's limit";
	return strings_format(strings, "%.*s%s.", (int)strlen(text) - 1, text, remark);
}

/* A working kernel handles such a fault, so the failure to deliver it matters more. */
static bool is_routine(const struct insn_fault *fault, const struct cause *cause)
{
	const struct x86_check *check = &fault->check;

	return check->rule == RULE_PAGING && check->subject == SUBJECT_OPERAND &&
	       check->walk.problem == PAGE_NOT_PRESENT && !is_null(check->address) &&
	       !cause->has_setter;
}

void cause_list_finish(struct cause_list *list, uint64_t ip)
{
	struct cause *causes = list->causes.items;
	size_t count = list->causes.count;

	for (size_t i = 0; i < count; i++)
		if (!causes[i].summary)
			causes[i].area = area_of(list->machine->state, &list->faults.items[i]);
	find_setters(list->finding, list->space, list->machine, ip, list->faults.items, causes,
		     count);
	for (int routine = 0; routine <= 1; routine++)
		for (size_t i = 0; i < count; i++) {
			if (is_routine(&list->faults.items[i], &causes[i]) != routine)
				continue;
			if (!causes[i].summary)
				causes[i].summary =
					summary_of(list, &list->faults.items[i], &causes[i]);
			LIST_ADD(list->finding->causes, causes[i]);
		}
	free(list->faults.items);
	free(causes);
}
