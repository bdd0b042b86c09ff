#include "dump/x86/fault/accesses.h"

#include "boot/x86/describe.h"
#include "dump/x86/known_bits.h"

/* A frame pointer this close to the stack pointer points into the stack. */
#define LARGEST_FRAME MIB(1)
/* A repeated string instruction is followed this far. */
#define MOST_REPEATED_PAGES 64

struct location {
	enum x86_segment segment;
	uint64_t offset, linear;
	bool is_stack;
};

static bool is_on_stack_top(const ZydisDecodedOperand *operand)
{
	return operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
	       register_number(operand->mem.base) == STACK_POINTER;
}

static bool add_base(struct trial *trial, struct location *at)
{
	const struct segment_register *segment = &trial->state->segments[at->segment];

	at->linear = at->offset;
	if (trial->insn->bits == 64 && at->segment < X86_FS)
		return true;
	at->linear = (at->offset + segment->base) & mask_of(trial->insn->bits == 64 ? 64 : 32);
	return segment_knows(segment, SEGMENT_BASE) || trial_undecided(trial);
}

static bool locate_on_stack(struct trial *trial, uint64_t displacement, struct location *at)
{
	const struct segment_register *stack = &trial->state->segments[X86_SS];
	unsigned width = trial->insn->bits == 64              ? 64
			 : stack->attributes & SEGMENT_32_BIT ? 32
							      : 16;

	*at = (struct location){
		.segment = X86_SS,
		.offset = (trial->state->value[X86_RSP] + displacement) & mask_of(width),
		.is_stack = true,
	};
	if (!cpu_state_knows(trial->state, X86_RSP, mask_of(width)) ||
	    (width < 64 && !segment_knows(stack, SEGMENT_ATTRIBUTES)))
		return trial_undecided(trial);
	return add_base(trial, at);
}

/* What some instructions add to the address that their operand names. */
static bool hidden_displacement(struct trial *trial, const ZydisDecodedOperand *operand,
				uint64_t *displacement)
{
	const struct insn *insn = trial->insn;

	*displacement = 0;
	if (insn_is(insn, ZYDIS_MNEMONIC_XLAT))
		return trial_register(trial, ZYDIS_REGISTER_AL, displacement);
	if (insn_is(insn, ZYDIS_MNEMONIC_POP) &&
	    register_number(operand->mem.base) == STACK_POINTER)
		*displacement = operand->size / 8;
	if (insn->decoded.meta.category != ZYDIS_CATEGORY_BITBYTE ||
	    insn->decoded.operand_count_visible < 2 || operand_register(&insn->operands[1]) < 0)
		return true;
	if (!trial_register(trial, insn->operands[1].reg.value, displacement))
		return false;
	unsigned unused = 64U - operand->size;

	*displacement = align_down((uint64_t)((int64_t)(*displacement << unused) >> unused >> 3),
				   operand->size / 8);
	return true;
}

static bool locate(struct trial *trial, const ZydisDecodedOperand *operand, struct location *at)
{
	const struct insn *insn = trial->insn;
	int base_number = register_number(operand->mem.base);
	uint64_t base = 0, index = 0, hidden;

	if (is_on_stack_top(operand))
		return locate_on_stack(
			trial, operand_is_written(operand) ? -(uint64_t)(operand->size / 8) : 0,
			at);
	if (insn->is_from_module_file && operand->mem.disp.has_displacement && base_number < 0)
		return trial_undecided(trial);
	if (operand->mem.base == ZYDIS_REGISTER_RIP || operand->mem.base == ZYDIS_REGISTER_EIP)
		base = insn->address + insn->length;
	else if (operand->mem.base && !trial_register(trial, operand->mem.base, &base))
		return false;
	if ((operand->mem.index && !trial_register(trial, operand->mem.index, &index)) ||
	    !hidden_displacement(trial, operand, &hidden))
		return false;
	at->segment = is_segment_register(operand->mem.segment)
			      ? segment_of_register(operand->mem.segment)
			      : X86_DS;
	at->offset =
		(base + index * operand->mem.scale + (uint64_t)operand->mem.disp.value + hidden) &
		mask_of(insn->decoded.address_width);
	at->is_stack = base_number == STACK_POINTER ||
		       (base_number == FRAME_POINTER && trial->state->known[X86_RSP] &&
			base - trial->state->value[X86_RSP] < LARGEST_FRAME);
	return add_base(trial, at);
}

static bool check_segment(struct trial *trial, struct location at, unsigned size, bool writes)
{
	const struct segment_register *segment = &trial->state->segments[at.segment];
	const char *name = x86_segment_name(at.segment);
	bool is_code = attributes_are_code(segment->attributes);

	if (!has_real_segments(trial->state) &&
	    segment_knows(segment, SEGMENT_SELECTOR | SEGMENT_ATTRIBUTES)) {
		trial->check->segment = at.segment;
		/*
		 * A segment that was loaded in real mode stays usable, even with a selector of 0.
		 */
		if (selector_is_null(segment->selector) && !(segment->attributes & SEGMENT_PRESENT))
			return trial_fail(trial, VECTOR_GP, CULPRIT_REGISTERS,
					  "goes through %s, which holds the null selector", name);
		if (segment->attributes & SEGMENT_WRITABLE ? writes && is_code : writes || is_code)
			return trial_fail(trial, VECTOR_GP, CULPRIT_REGISTERS,
					  "%s through %s, whose segment (selector %#x) is not %s",
					  writes ? "writes" : "reads", name, segment->selector,
					  writes ? "writable" : "readable");
	}
	return segment_check_limit(segment, at.segment, at.offset, size, trial->check);
}

static bool check_location(struct trial *trial, struct location at, unsigned size, bool writes)
{
	struct x86_check *check = trial->check;

	check->subject = at.is_stack ? SUBJECT_STACK : SUBJECT_OPERAND;
	check->base = trial->state->value[X86_RSP];
	if (trial->insn->bits < 64 && !check_segment(trial, at, size, writes))
		return false;
	if (x86_check_linear(trial->machine, at.linear, size, writes ? ACCESS_WRITE : ACCESS_READ,
			     check))
		return true;
	if (check->walk.problem == PAGE_NOT_CANONICAL)
		check->raised.vector = at.segment == X86_SS ? VECTOR_SS : VECTOR_GP;
	return false;
}

static bool takes_any_alignment(const struct insn *insn)
{
	static const ZydisMnemonic unaligned[] = {
		ZYDIS_MNEMONIC_MOVUPS,    ZYDIS_MNEMONIC_MOVUPD,    ZYDIS_MNEMONIC_MOVDQU,
		ZYDIS_MNEMONIC_LDDQU,     ZYDIS_MNEMONIC_PCMPESTRI, ZYDIS_MNEMONIC_PCMPESTRM,
		ZYDIS_MNEMONIC_PCMPISTRI, ZYDIS_MNEMONIC_PCMPISTRM, ZYDIS_MNEMONIC_MASKMOVDQU,
	};

	for (size_t i = 0; i < COUNT_OF(unaligned); i++)
		if (insn_is(insn, unaligned[i]))
			return true;
	return false;
}

/* The alignment without which the access raises #GP. */
static unsigned required_alignment(const struct insn *insn, const ZydisDecodedOperand *operand)
{
	ZydisInstructionCategory category = insn->decoded.meta.category;

	switch (insn->decoded.meta.exception_class) {
	case ZYDIS_EXCEPTION_CLASS_SSE1:
	case ZYDIS_EXCEPTION_CLASS_AVX1:
	case ZYDIS_EXCEPTION_CLASS_E1:
	case ZYDIS_EXCEPTION_CLASS_E1NF:
		return operand->size / 8;
	case ZYDIS_EXCEPTION_CLASS_SSE2:
	case ZYDIS_EXCEPTION_CLASS_SSE4:
		return operand->size == 128 && !takes_any_alignment(insn) ? 16 : 1;
	default:
		if (category == ZYDIS_CATEGORY_XSAVE || category == ZYDIS_CATEGORY_XSAVEOPT)
			return 64;
		/* The image of FXSAVE is the only operand of 512 bytes. */
		return insn_is(insn, ZYDIS_MNEMONIC_CMPXCHG16B) || operand->size == 512 * 8 ? 16
											    : 1;
	}
}

static void check_alignment_flag(struct trial *trial, struct location at, unsigned size)
{
	const struct cpu_state *state = trial->state;

	if (size > 8 || (size & (size - 1)) || at.linear % size == 0 || x86_cpl(state) < 3 ||
	    x86_is_clear(state, X86_CR0, CR0_AM) || x86_is_clear(state, X86_RFLAGS, RFLAGS_AC))
		return;
	if (x86_cpl(state) == 3 && x86_is_set(state, X86_CR0, CR0_AM) &&
	    x86_is_set(state, X86_RFLAGS, RFLAGS_AC))
		trial_fail(
			trial, VECTOR_AC, CULPRIT_CODE,
			"accesses %u bytes at the misaligned address %#lx in ring 3, while CR0.AM "
			"and RFLAGS.AC are set",
			size, at.linear);
	else
		trial_undecided(trial);
}

static bool is_repeated(const struct insn *insn)
{
	return insn->decoded.attributes &
	       (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
}

static ZydisRegister counter_of(const struct insn *insn)
{
	return insn->decoded.address_width == 64   ? ZYDIS_REGISTER_RCX
	       : insn->decoded.address_width == 32 ? ZYDIS_REGISTER_ECX
						   : ZYDIS_REGISTER_CX;
}

/* A CPU that faulted has its registers at the very element, but a state from a trace has not. */
static void check_repeats(struct trial *trial, struct location at, unsigned size, bool writes)
{
	uint64_t count = trial->state->value[X86_RCX] & mask_of(trial->insn->decoded.address_width);

	if (count == 1 || trial->recorded)
		return;
	if (!(trial->insn->decoded.attributes & ZYDIS_ATTRIB_HAS_REP) || trial->insn->bits < 64 ||
	    !x86_is_clear(trial->state, X86_RFLAGS, RFLAGS_DF)) {
		trial_undecided(trial);
		return;
	}
	uint64_t reach = min_u64(count, MOST_REPEATED_PAGES * X86_PAGE_SIZE / size);

	for (uint64_t done = X86_PAGE_SIZE - at.linear % X86_PAGE_SIZE; done < reach * size;
	     done += X86_PAGE_SIZE)
		if (!x86_check_linear(trial->machine, at.linear + done, 1,
				      writes ? ACCESS_WRITE : ACCESS_READ, trial->check))
			return;
	if (reach < count)
		trial_undecided(trial);
}

static bool is_masked(const struct insn *insn)
{
	return insn->decoded.avx.mask.reg > ZYDIS_REGISTER_K0 ||
	       insn->decoded.meta.exception_class == ZYDIS_EXCEPTION_CLASS_AVX6;
}

static void check_operand(struct trial *trial, const ZydisDecodedOperand *operand)
{
	const struct insn *insn = trial->insn;
	bool writes = operand_is_written(operand);
	unsigned alignment = required_alignment(insn, operand);
	/* Zydis gives a whole cache line for the instructions that flush one. */
	bool is_flush = operand->size == 512 && insn->decoded.operand_count == 1;
	unsigned size = is_flush || !operand->size ? 1 : operand->size / 8;
	struct location at = { 0 };

	if (is_masked(insn)) {
		trial_undecided(trial);
		return;
	}
	if (!locate(trial, operand, &at))
		return;
	if (alignment > 1 && at.linear % alignment) {
		trial_fail(trial, VECTOR_GP, at.is_stack ? CULPRIT_STACK : CULPRIT_CODE,
			   "needs its operand aligned to %u bytes, but %#lx is misaligned by %lu%s",
			   alignment, at.linear, at.linear % alignment,
			   at.is_stack
				   ? ": the stack does not have the alignment that the code expects"
				   : "");
		return;
	}
	if (check_location(trial, at, size, writes))
		check_alignment_flag(trial, at, size);
	if (!x86_has_failed(trial->check) && is_repeated(insn))
		check_repeats(trial, at, size, writes);
}

static bool has_own_stack_rules(const struct insn *insn)
{
	return insn->branch_type == BRANCH_IRET || insn->branch_type == BRANCH_FAR ||
	       insn->branch_type == BRANCH_INTERRUPT;
}

void check_accesses(struct trial *trial)
{
	const struct insn *insn = trial->insn;
	uint64_t count;

	if (insn_is(insn, ZYDIS_MNEMONIC_INVLPG) ||
	    (is_repeated(insn) && (!trial_register(trial, counter_of(insn), &count) || !count)))
		return;
	/* An instruction reads before it writes. */
	for (int writes = 0; writes <= 1; writes++)
		for (const ZydisDecodedOperand *operand = insn->operands;
		     operand < insn->operands + insn->decoded.operand_count; operand++)
			if (!x86_has_failed(trial->check) &&
			    operand_touches_memory(insn, operand) && operand->actions &&
			    operand_is_written(operand) == writes &&
			    !(is_on_stack_top(operand) && has_own_stack_rules(insn)))
				check_operand(trial, operand);
}

static bool read_at(struct trial *trial, uint64_t linear, unsigned size, uint64_t *value)
{
	*value = 0;
	return (size <= sizeof(*value) && linear_read(trial->machine, linear, value, size)) ||
	       x86_undecided(trial->check, RULE_MEMORY_UNREAD);
}

bool trial_memory(struct trial *trial, const ZydisDecodedOperand *operand, unsigned offset,
		  unsigned size, uint64_t *value)
{
	struct location at = { 0 };

	return locate(trial, operand, &at) && read_at(trial, at.linear + offset, size, value);
}

bool trial_operand(struct trial *trial, const ZydisDecodedOperand *operand, uint64_t *value)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY
		       ? trial_memory(trial, operand, 0, operand->size / 8, value)
		       : trial_register(trial, operand->reg.value, value);
}

bool trial_pop(struct trial *trial, unsigned index, unsigned skipped_bytes, uint64_t *value)
{
	unsigned size = trial->insn->decoded.operand_width / 8;
	struct location at = { 0 };

	return !x86_has_failed(trial->check) &&
	       locate_on_stack(trial, (uint64_t)index * size + skipped_bytes, &at) &&
	       check_location(trial, at, size, false) && read_at(trial, at.linear, size, value);
}
