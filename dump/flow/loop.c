#include "dump/flow/loop.h"

#include "dump/flow/basic_block.h"
#include "dump/x86/hazard.h"

#define MOST_VARIABLES 63
/* Set among a value's sources if it was computed, and not only copied or saved and restored. */
#define COMPUTED BIT64(MOST_VARIABLES)
#define MOST_PUSHES 32
#define LONGEST_PADDING 32
#define LONGEST_BODY 256

/*
 * Follows values through one round. A variable is a register, a local or a global, and a set of
 * them is a bit mask. The registers come first, by their numbers.
 */
struct data_flow {
	struct {
		ZydisRegister base;
		uint64_t offset;
		int depth;
	} names[MOST_VARIABLES];
	uint64_t sources[MOST_VARIABLES]; /* what each written variable was made from */
	uint64_t written, addressing;
	uint64_t pushed[MOST_PUSHES];
	int name_count, push_count, depth;
};

/* Returns the operand's variable number, or -1 if it is no variable. */
static int variable_of(struct data_flow *data_flow, const struct insn *insn,
		       const ZydisDecodedOperand *operand)
{
	if (!operand_touches_memory(insn, operand))
		return operand_register(operand) == STACK_POINTER ? -1 : operand_register(operand);
	ZydisRegister base = operand->mem.base;
	bool is_global = base == ZYDIS_REGISTER_RIP || base == ZYDIS_REGISTER_NONE;
	bool is_local = register_number(base) == STACK_POINTER ||
			(register_number(base) == FRAME_POINTER && operand->mem.disp.value < 0);
	/* Spinning on a lock writes it in every round, which is no progress. */
	if (operand->mem.index || (!is_global && !is_local) || insn_is(insn, ZYDIS_MNEMONIC_XCHG) ||
	    (insn->decoded.attributes & ZYDIS_ATTRIB_HAS_LOCK))
		return -1;
	uint64_t offset = (uint64_t)operand->mem.disp.value +
			  (base == ZYDIS_REGISTER_RIP ? insn->address + insn->length : 0);
	int depth = is_local ? data_flow->depth : 0;
	for (int i = REGISTER_COUNT; i < data_flow->name_count; i++)
		if (data_flow->names[i].base == base && data_flow->names[i].offset == offset &&
		    data_flow->names[i].depth == depth)
			return i;
	if (data_flow->name_count == MOST_VARIABLES)
		return -1;
	data_flow->names[data_flow->name_count].base = base;
	data_flow->names[data_flow->name_count].offset = offset;
	data_flow->names[data_flow->name_count].depth = depth;
	return data_flow->name_count++;
}

static uint64_t sources_of(const struct data_flow *data_flow, int variable)
{
	if (variable < 0)
		return 0;
	return data_flow->written & BIT64(variable) ? data_flow->sources[variable]
						    : BIT64(variable);
}

static void assign(struct data_flow *data_flow, int variable, uint64_t sources)
{
	if (variable < 0)
		return;
	data_flow->written |= BIT64(variable);
	data_flow->sources[variable] = sources;
}

static uint64_t sources_read(struct data_flow *data_flow, const struct insn *insn)
{
	const ZydisDecodedOperand *operands = insn->operands;
	uint64_t read = 0;

	if (insn_is(insn, ZYDIS_MNEMONIC_XOR) && operand_register(&operands[0]) >= 0 &&
	    operand_register(&operands[0]) == operand_register(&operands[1]))
		return 0;
	for (size_t i = 0; i < insn->decoded.operand_count; i++) {
		int variable = variable_of(data_flow, insn, &operands[i]);

		if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_READ)
			read |= sources_of(data_flow, variable);
		if (operands[i].type != ZYDIS_OPERAND_TYPE_MEMORY || variable >= 0)
			continue;
		uint64_t address = sources_of(data_flow, register_number(operands[i].mem.base)) |
				   sources_of(data_flow, register_number(operands[i].mem.index));
		read |= address | COMPUTED;
		data_flow->addressing |= operand_touches_memory(insn, &operands[i]) ? address : 0;
	}
	return insn_is(insn, ZYDIS_MNEMONIC_MOV) ? read : read | COMPUTED;
}

static void follow(struct data_flow *data_flow, const struct insn *insn)
{
	const ZydisDecodedOperand *first = &insn->operands[0];

	if (is_call(insn->branch_type) || insn->branch_type == BRANCH_RETURN) {
		data_flow->depth += is_call(insn->branch_type) ? 1 : -1;
	} else if (insn_is(insn, ZYDIS_MNEMONIC_PUSH)) {
		data_flow->pushed[data_flow->push_count++ % MOST_PUSHES] =
			sources_of(data_flow, operand_register(first));
	} else if (insn_is(insn, ZYDIS_MNEMONIC_POP)) {
		if (data_flow->push_count)
			assign(data_flow, operand_register(first),
			       data_flow->pushed[--data_flow->push_count % MOST_PUSHES]);
	} else {
		uint64_t read = sources_read(data_flow, insn);

		for (size_t i = 0; i < insn->decoded.operand_count; i++)
			if (operand_is_written(&insn->operands[i]))
				assign(data_flow, variable_of(data_flow, insn, &insn->operands[i]),
				       read);
	}
}

/* The variables whose new value is computed from their old one. */
static uint64_t carried_variables(const struct data_flow *data_flow)
{
	uint64_t carried = 0;

	for (int i = 0; i < data_flow->name_count; i++)
		carried |= data_flow->sources[i] & COMPUTED ? data_flow->sources[i] & BIT64(i) : 0;
	return carried;
}

static void add_block(struct loop *loop, struct data_flow *data_flow,
		      const struct basic_block *block)
{
	for (size_t i = 0; i < block->count; i++) {
		loop->traits |= hazard_of(&block->insns[i], &nothing_known).traits;
		loop->has_exit |= block->insns[i].branch_type == BRANCH_CONDITIONAL;
		follow(data_flow, &block->insns[i]);
	}
}

/*
 * One branch back into its own basic block counts as a loop, since older AMD CPUs record only one.
 */
static bool find_single_round(struct basic_block *block, const struct address_space *space,
			      const struct flow *flow)
{
	const struct trace_branch *last =
		&flow->trace->branches.items[flow_last(flow)->last_branch];

	if (last->to > last->from ||
	    (last->type != BRANCH_JUMP && last->type != BRANCH_CONDITIONAL))
		return false;
	basic_block_from(block, space, last->to, last->to_bits);
	while (block->count && block->insns[block->count - 1].address > last->from)
		block->count--;
	return block->count && block->insns[block->count - 1].address == last->from;
}

/* The lowest target in the outermost function of the round. */
static uint64_t head_of(const struct folded_branch *first, const struct folded_branch *last)
{
	const struct folded_branch *head = first;

	for (const struct folded_branch *folded = first; folded <= last; folded++)
		if (folded->depth < head->depth ||
		    (folded->depth == head->depth && folded->to < head->to))
			head = folded;
	return head->to;
}

struct loop loop_at_end(const struct address_space *space, const struct flow *flow)
{
	struct repetition repetition = repetition_ending_at(flow, flow->branches.count);
	const struct folded_branch *last = flow_last(flow), *first = last + 1 - repetition.period;
	struct loop loop = { .repetition = repetition,
			     .head = head_of(first, last),
			     .is_understood = true };
	struct data_flow data_flow = { .name_count = REGISTER_COUNT };
	struct basic_block block = { 0 };

	if (repetition.count == 1 ? !find_single_round(&block, space, flow)
				  : repetition_is_recursion(flow, repetition)) {
		basic_block_free(&block);
		return (struct loop){ 0 };
	}
	add_block(&loop, &data_flow, &block);
	for (size_t branch = first->first_branch;
	     repetition.count > 1 && branch <= last->last_branch; branch++) {
		loop.has_exit |= flow->trace->branches.items[branch].type == BRANCH_CONDITIONAL;
		loop.is_understood &= basic_block_before(&block, space, flow->trace, branch);
		add_block(&loop, &data_flow, &block);
	}
	basic_block_free(&block);
	loop.counts = carried_variables(&data_flow);
	loop.walks_memory = carried_variables(&data_flow) & data_flow.addressing;
	return loop;
}

static bool is_padding(const struct address_space *space, uint64_t start, uint64_t end,
		       unsigned bits)
{
	struct insn insn;

	while (start < end && address_space_decode(space, start, bits, &insn) &&
	       insn_is(&insn, ZYDIS_MNEMONIC_NOP))
		start += insn.length;
	return start == end;
}

uint64_t loop_entrance(const struct loop *loop, const struct address_space *space, unsigned bits)
{
	struct insn insn;

	for (uint64_t at = loop->head - 2; loop->head - at <= LONGEST_PADDING; at--)
		if (address_space_decode(space, at, bits, &insn) &&
		    insn.branch_type == BRANCH_JUMP &&
		    in_range(insn.target, loop->head, LONGEST_BODY) &&
		    is_padding(space, at + insn.length, loop->head, bits))
			return at;
	return loop->head;
}
