#include "dump/diagnose/loop.h"

#include "dump/diagnose/hazard.h"
#include "dump/diagnose/run.h"

#define MOST_VARIABLES 63
/* Among the sources of a value that is more than a copy, as a register that is restored is. */
#define COMPUTED BIT64(MOST_VARIABLES)
#define MOST_PUSHES 32
#define LONGEST_PADDING 32
#define LONGEST_BODY 256

/*
 * Follows values through one round. A variable is a register, a local or a global, and a set of
 * them is a bit mask. The registers come first, by their numbers.
 */
struct flow {
	struct {
		ZydisRegister base;
		uint64_t offset;
		int depth;
	} names[MOST_VARIABLES];
	uint64_t sources[MOST_VARIABLES]; /* of those that were written, as the round began */
	uint64_t written, addressing;
	uint64_t pushed[MOST_PUSHES];
	int name_count, push_count, depth;
};

/* -1 for anything else. */
static int variable_of(struct flow *flow, const struct insn *insn,
		       const ZydisDecodedOperand *operand)
{
	if (!operand_touches_memory(insn, operand))
		return operand_register(operand) == STACK_POINTER ? -1 : operand_register(operand);
	ZydisRegister base = operand->mem.base;
	bool is_global = base == ZYDIS_REGISTER_RIP || base == ZYDIS_REGISTER_NONE;
	bool is_local = register_number(base) == STACK_POINTER ||
			(register_number(base) == FRAME_POINTER && operand->mem.disp.value < 0);
	/* Taking a lock writes it in every round, and gets nowhere. */
	if (operand->mem.index || (!is_global && !is_local) || insn_is(insn, ZYDIS_MNEMONIC_XCHG) ||
	    (insn->decoded.attributes & ZYDIS_ATTRIB_HAS_LOCK))
		return -1;
	uint64_t offset = (uint64_t)operand->mem.disp.value +
			  (base == ZYDIS_REGISTER_RIP ? insn->address + insn->length : 0);
	int depth = is_local ? flow->depth : 0;
	for (int i = REGISTER_COUNT; i < flow->name_count; i++)
		if (flow->names[i].base == base && flow->names[i].offset == offset &&
		    flow->names[i].depth == depth)
			return i;
	if (flow->name_count == MOST_VARIABLES)
		return -1;
	flow->names[flow->name_count].base = base;
	flow->names[flow->name_count].offset = offset;
	flow->names[flow->name_count].depth = depth;
	return flow->name_count++;
}

static uint64_t sources_of(const struct flow *flow, int variable)
{
	if (variable < 0)
		return 0;
	return flow->written & BIT64(variable) ? flow->sources[variable] : BIT64(variable);
}

static void assign(struct flow *flow, int variable, uint64_t sources)
{
	if (variable < 0)
		return;
	flow->written |= BIT64(variable);
	flow->sources[variable] = sources;
}

static uint64_t sources_read(struct flow *flow, const struct insn *insn)
{
	const ZydisDecodedOperand *operands = insn->operands;
	uint64_t read = 0;

	if (insn_is(insn, ZYDIS_MNEMONIC_XOR) && operand_register(&operands[0]) >= 0 &&
	    operand_register(&operands[0]) == operand_register(&operands[1]))
		return 0;
	for (size_t i = 0; i < insn->decoded.operand_count; i++) {
		int variable = variable_of(flow, insn, &operands[i]);

		if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_READ)
			read |= sources_of(flow, variable);
		if (operands[i].type != ZYDIS_OPERAND_TYPE_MEMORY || variable >= 0)
			continue;
		uint64_t address = sources_of(flow, register_number(operands[i].mem.base)) |
				   sources_of(flow, register_number(operands[i].mem.index));
		read |= address | COMPUTED;
		flow->addressing |= operand_touches_memory(insn, &operands[i]) ? address : 0;
	}
	return insn_is(insn, ZYDIS_MNEMONIC_MOV) ? read : read | COMPUTED;
}

static void follow(struct flow *flow, const struct insn *insn)
{
	const ZydisDecodedOperand *first = &insn->operands[0];

	if (is_call(insn->flow) || insn->flow == BRANCH_RETURN) {
		flow->depth += is_call(insn->flow) ? 1 : -1;
	} else if (insn_is(insn, ZYDIS_MNEMONIC_PUSH)) {
		flow->pushed[flow->push_count++ % MOST_PUSHES] =
			sources_of(flow, operand_register(first));
	} else if (insn_is(insn, ZYDIS_MNEMONIC_POP)) {
		if (flow->push_count)
			assign(flow, operand_register(first),
			       flow->pushed[--flow->push_count % MOST_PUSHES]);
	} else {
		uint64_t read = sources_read(flow, insn);

		for (size_t i = 0; i < insn->decoded.operand_count; i++)
			if (operand_is_written(&insn->operands[i]))
				assign(flow, variable_of(flow, insn, &insn->operands[i]), read);
	}
}

/* Those whose new value is computed from their old one. */
static uint64_t carried_variables(const struct flow *flow)
{
	uint64_t carried = 0;

	for (int i = 0; i < flow->name_count; i++)
		carried |= flow->sources[i] & COMPUTED ? flow->sources[i] & BIT64(i) : 0;
	return carried;
}

static void add_run(struct loop *loop, struct flow *flow, const struct run *run)
{
	for (size_t i = 0; i < run->count; i++) {
		loop->traits |= hazard_of(&run->insns[i], &nothing_known).traits;
		loop->has_exit |= run->insns[i].flow == BRANCH_CONDITIONAL;
		follow(flow, &run->insns[i]);
	}
}

/* One record of a branch back into its own run is a loop too: AMD's single pair holds no more. */
static bool find_single_round(struct run *run, const struct atlas *atlas, const struct trail *trail)
{
	const struct step *last = &trail->trace->steps.items[trail_last(trail)->last_step];

	if (last->to > last->from ||
	    (last->type != BRANCH_JUMP && last->type != BRANCH_CONDITIONAL))
		return false;
	run_until_blocked(run, atlas, last->to, last->to_bits);
	while (run->count && run->insns[run->count - 1].address > last->from)
		run->count--;
	return run->count && run->insns[run->count - 1].address == last->from;
}

/* The lowest target in the outermost function of the round. */
static uint64_t head_of(const struct move *first, const struct move *last)
{
	const struct move *head = first;

	for (const struct move *move = first; move <= last; move++)
		if (move->depth < head->depth ||
		    (move->depth == head->depth && move->to < head->to))
			head = move;
	return head->to;
}

struct loop loop_at_end(const struct atlas *atlas, const struct trail *trail)
{
	struct fold fold = fold_ending_at(trail, trail->moves.count);
	const struct move *last = trail_last(trail), *first = last + 1 - fold.period;
	struct loop loop = { .fold = fold, .head = head_of(first, last), .is_understood = true };
	struct flow flow = { .name_count = REGISTER_COUNT };
	struct run run = { 0 };

	if (fold.count == 1 ? !find_single_round(&run, atlas, trail)
			    : fold_is_recursion(trail, fold)) {
		run_free(&run);
		return (struct loop){ 0 };
	}
	add_run(&loop, &flow, &run);
	for (size_t step = first->first_step; fold.count > 1 && step <= last->last_step; step++) {
		loop.has_exit |= trail->trace->steps.items[step].type == BRANCH_CONDITIONAL;
		loop.is_understood &= run_before_step(&run, atlas, trail->trace, step);
		add_run(&loop, &flow, &run);
	}
	run_free(&run);
	loop.counts = carried_variables(&flow);
	loop.walks_memory = carried_variables(&flow) & flow.addressing;
	return loop;
}

static bool is_padding(const struct atlas *atlas, uint64_t start, uint64_t end, unsigned bits)
{
	struct insn insn;

	while (start < end && atlas_decode(atlas, start, bits, &insn) &&
	       insn_is(&insn, ZYDIS_MNEMONIC_NOP))
		start += insn.length;
	return start == end;
}

uint64_t loop_entrance(const struct loop *loop, const struct atlas *atlas, unsigned bits)
{
	struct insn insn;

	for (uint64_t at = loop->head - 2; loop->head - at <= LONGEST_PADDING; at--)
		if (atlas_decode(atlas, at, bits, &insn) && insn.flow == BRANCH_JUMP &&
		    in_range(insn.target, loop->head, LONGEST_BODY) &&
		    is_padding(atlas, at + insn.length, loop->head, bits))
			return at;
	return loop->head;
}
