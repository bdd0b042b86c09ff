#include "dump/diagnose/machine.h"

#include <string.h>

#include "dump/diagnose/msr_names.h"

#define LONGEST_KNOWN_REPEAT MIB(16)

const struct machine nothing_known;
static const struct value unknown;

struct value machine_stack_top(const struct machine *machine)
{
	return (struct value){ machine->stack_pointer, UINT64_MAX, true };
}

static struct value new_stack(struct machine *machine)
{
	machine->newest_stack_origin += STACK_SPACING;
	return (struct value){ machine->newest_stack_origin, UINT64_MAX, true };
}

static bool is_high_byte(ZydisRegister reg)
{
	return reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH;
}

static struct value read_register(const struct machine *machine, ZydisRegister reg)
{
	int number = register_number(reg);

	if (number < 0 || is_high_byte(reg))
		return unknown;
	return number == STACK_POINTER ? machine_stack_top(machine) : machine->registers[number];
}

/* Optimized code uses %rbp as it does any register, but seldom with a negative displacement. */
static bool is_in_unknown_frame(const struct machine *machine, const ZydisDecodedOperand *operand)
{
	const struct value *frame = &machine->registers[FRAME_POINTER];

	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
	       register_number(operand->mem.base) == FRAME_POINTER && operand->mem.disp.value < 0 &&
	       !frame->known && !frame->on_stack;
}

struct value machine_address(const struct machine *machine, const struct insn *insn,
			     const ZydisDecodedOperand *memory)
{
	struct value address = value_constant((uint64_t)memory->mem.disp.value);

	if (memory->mem.segment == ZYDIS_REGISTER_FS || memory->mem.segment == ZYDIS_REGISTER_GS)
		return unknown;
	if (is_in_unknown_frame(machine, memory))
		return (struct value){ .on_stack = true };
	if (memory->mem.base == ZYDIS_REGISTER_RIP)
		return value_sum(address, value_constant(insn->address + insn->length));
	if (memory->mem.base)
		address = value_sum(address, read_register(machine, memory->mem.base));
	if (memory->mem.index)
		address = value_sum(address, value_scaled(read_register(machine, memory->mem.index),
							  memory->mem.scale));
	return value_narrowed(address, insn->decoded.address_width, insn->bits);
}

/* Only the stack is private: a device or another CPU may have changed any other memory. */
static struct value read_operand(const struct machine *machine, const struct insn *insn,
				 size_t index)
{
	const ZydisDecodedOperand *operand = &insn->operands[index];

	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return value_constant(operand->imm.value.u);
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
		return value_narrowed(read_register(machine, operand->reg.value), operand->size,
				      insn->bits);
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
		return unknown;
	struct value address = machine_address(machine, insn, operand);
	return value_narrowed(address.on_stack
				      ? cells_load(&machine->cells, address, operand->size / 8)
				      : unknown,
			      operand->size, insn->bits);
}

bool machine_operand(const struct machine *machine, const struct insn *insn, size_t index,
		     uint64_t *value)
{
	return value_is_whole(read_operand(machine, insn, index), insn->operands[index].size,
			      value);
}

bool machine_register(const struct machine *machine, ZydisRegister reg, uint64_t *value)
{
	return value_is_whole(read_register(machine, reg),
			      ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, reg), value);
}

bool machine_stored(const struct machine *machine, struct value address, uint64_t size,
		    uint64_t *value)
{
	return value_is_whole(cells_load(&machine->cells, address, size), size * 8, value);
}

bool machine_target(const struct machine *machine, const struct insn *insn, uint64_t *target)
{
	if (insn->flow == BRANCH_RETURN)
		return machine_stored(machine, machine_stack_top(machine), insn->bits / 8, target);
	return machine_operand(machine, insn, 0, target);
}

static void write_register(struct machine *machine, const struct insn *insn,
			   const ZydisDecodedOperand *operand, struct value value)
{
	int number = operand_register(operand);

	if (number < 0)
		return;
	struct value *held = &machine->registers[number];
	uint64_t mask = mask_of(operand->size), kept = held->on_stack ? 0 : held->known & ~mask;
	value = value_narrowed(value, operand->size, insn->bits);
	if (number == STACK_POINTER)
		machine->stack_pointer =
			value.on_stack && is_exact(value) ? value.bits : new_stack(machine).bits;
	else if (is_high_byte(operand->reg.value))
		*held = unknown;
	else if (operand->size < 32 && !value.on_stack)
		*held = (struct value){ value.bits | (held->bits & ~mask),
					(value.known & mask) | kept, false };
	else
		*held = value;
}

static void write_memory(struct machine *machine, const struct insn *insn,
			 const ZydisDecodedOperand *operand, struct value value)
{
	struct store store = { .instruction = insn->address,
			       .address = machine_address(machine, insn, operand),
			       .value = value,
			       .size = operand->size / 8,
			       .is_deliberate =
				       register_number(operand->mem.base) == STACK_POINTER &&
				       !operand->mem.index && !operand->mem.disp.value };
	uint64_t count;

	if (insn->decoded.attributes & ZYDIS_ATTRIB_HAS_REP) {
		bool is_counted = machine_register(machine, ZYDIS_REGISTER_ECX, &count);

		if (is_counted && !count)
			return;
		store.size = is_counted && count < LONGEST_KNOWN_REPEAT ? store.size * count : 0;
	}
	cells_store(&machine->cells, store);
}

/* What the first operand holds afterwards. */
static struct value result_of(const struct machine *machine, const struct insn *insn)
{
	if (insn->decoded.operand_count < 2)
		return unknown;
	const ZydisDecodedOperand *target = &insn->operands[0], *source = &insn->operands[1];
	struct value old = read_operand(machine, insn, 0), other = read_operand(machine, insn, 1);

	switch (insn->decoded.mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVZX:
		return other;
	case ZYDIS_MNEMONIC_MOVSXD:
	case ZYDIS_MNEMONIC_CDQE:
		return value_sign_extended(other, source->size);
	case ZYDIS_MNEMONIC_XOR:
		return operand_register(target) >= 0 && source->type == target->type &&
				       source->reg.value == target->reg.value
			       ? value_constant(0)
			       : unknown;
	case ZYDIS_MNEMONIC_AND:
		return value_and(old, other);
	case ZYDIS_MNEMONIC_OR:
		return value_or(old, other);
	case ZYDIS_MNEMONIC_SHL:
		return is_exact(other) && other.bits < target->size
			       ? value_scaled(old, BIT64(other.bits))
			       : unknown;
	case ZYDIS_MNEMONIC_LEA:
		return machine_address(machine, insn, source);
	case ZYDIS_MNEMONIC_ADD:
		return value_sum(old, other);
	case ZYDIS_MNEMONIC_SUB:
		return value_difference(old, other);
	case ZYDIS_MNEMONIC_INC:
		return value_sum(old, value_constant(1));
	case ZYDIS_MNEMONIC_DEC:
		return value_difference(old, value_constant(1));
	default:
		return unknown;
	}
}

static void push(struct machine *machine, const struct insn *insn, struct value value,
		 uint64_t size)
{
	machine->stack_pointer -= size;
	cells_store(&machine->cells, (struct store){ insn->address, machine_stack_top(machine),
						     value, size, true, true });
}

static struct value pop(struct machine *machine, uint64_t size)
{
	struct value value = cells_load(&machine->cells, machine_stack_top(machine), size);

	machine->stack_pointer += size;
	return value;
}

/* False if it is none of the instructions whose effect on the stack is followed. */
static bool step_stack(struct machine *machine, const struct insn *insn)
{
	const ZydisDecodedOperand *first = &insn->operands[0];
	uint64_t size = insn->decoded.operand_width / 8;
	struct value *frame = &machine->registers[FRAME_POINTER];

	if (is_call(insn->flow)) {
		push(machine, insn, value_constant(insn->address + insn->length), size);
		cells_open_call(&machine->cells, machine->stack_pointer);
	} else if (insn->flow == BRANCH_RETURN) {
		pop(machine, size + (insn->decoded.operand_count_visible ? first->imm.value.u : 0));
	} else if (insn_is(insn, ZYDIS_MNEMONIC_PUSH)) {
		push(machine, insn, read_operand(machine, insn, 0), size);
	} else if (insn_is(insn, ZYDIS_MNEMONIC_PUSHFQ) || insn_is(insn, ZYDIS_MNEMONIC_PUSHFD)) {
		push(machine, insn, unknown, size);
	} else if (insn_is(insn, ZYDIS_MNEMONIC_POPFQ) || insn_is(insn, ZYDIS_MNEMONIC_POPFD)) {
		pop(machine, size);
	} else if (insn_is(insn, ZYDIS_MNEMONIC_POP) && operand_register(first) >= 0) {
		write_register(machine, insn, first, pop(machine, size));
	} else if (insn_is(insn, ZYDIS_MNEMONIC_LEAVE) && frame->on_stack && is_exact(*frame)) {
		machine->stack_pointer = frame->bits;
		*frame = pop(machine, size);
	} else {
		return false;
	}
	return true;
}

static void step_operands(struct machine *machine, const struct insn *insn)
{
	struct value result = result_of(machine, insn);
	bool is_string = insn->decoded.meta.category == ZYDIS_CATEGORY_STRINGOP;
	size_t count = insn->decoded.operand_count;

	/* Memory first, while the registers still hold its address. */
	for (size_t i = 0; i < count; i++)
		if (operand_is_written(&insn->operands[i]) &&
		    operand_touches_memory(insn, &insn->operands[i]))
			write_memory(machine, insn, &insn->operands[i], i ? unknown : result);
	for (size_t i = 0; i < count; i++) {
		const ZydisDecodedOperand *operand = &insn->operands[i];
		/* A string instruction moves its pointers on. */
		struct value other = { .on_stack = is_string &&
						   read_operand(machine, insn, i).on_stack };

		if (operand_is_written(operand))
			write_register(machine, insn, operand, i ? other : result);
	}
}

static enum segment_base base_after(enum segment_base base, const struct insn *insn,
				    ZydisRegister segment, ZydisRegister written, bool sets_it)
{
	if (insn_far_segment(insn) == segment)
		return BASE_WORKS;
	if (sets_it || (written == ZYDIS_REGISTER_CR3 && base == BASE_WORKS))
		return BASE_SET;
	return written == segment ? BASE_UNKNOWN : base;
}

static void note_system_state(struct machine *machine, const struct insn *insn)
{
	const ZydisDecodedOperand *target = &insn->operands[0];
	bool writes_register = insn->decoded.operand_count &&
			       target->type == ZYDIS_OPERAND_TYPE_REGISTER &&
			       operand_is_written(target);
	ZydisRegister written = writes_register ? target->reg.value : ZYDIS_REGISTER_NONE;
	uint64_t msr = 0;

	if (!insn_is(insn, ZYDIS_MNEMONIC_WRMSR) ||
	    !machine_register(machine, ZYDIS_REGISTER_ECX, &msr))
		msr = 0;
	machine->gs = base_after(machine->gs, insn, ZYDIS_REGISTER_GS, written,
				 msr == MSR_GS_BASE || insn_is(insn, ZYDIS_MNEMONIC_WRGSBASE) ||
					 insn_is(insn, ZYDIS_MNEMONIC_SWAPGS));
	machine->fs = base_after(machine->fs, insn, ZYDIS_REGISTER_FS, written,
				 msr == MSR_FS_BASE || insn_is(insn, ZYDIS_MNEMONIC_WRFSBASE));
	if (insn_vector_unit(insn) > machine->working_vectors)
		machine->working_vectors = insn_vector_unit(insn);
	if (written == ZYDIS_REGISTER_CR0 || written == ZYDIS_REGISTER_CR4 ||
	    insn_is(insn, ZYDIS_MNEMONIC_XSETBV))
		machine->working_vectors = VECTORS_NONE;
	if (insn_is(insn, ZYDIS_MNEMONIC_STI) || insn_is(insn, ZYDIS_MNEMONIC_CLI))
		machine->interrupts =
			insn_is(insn, ZYDIS_MNEMONIC_STI) ? INTERRUPTS_ON : INTERRUPTS_OFF;
	else if (insn->decoded.cpu_flags && (insn->decoded.cpu_flags->modified & ZYDIS_CPUFLAG_IF))
		machine->interrupts = INTERRUPTS_UNKNOWN;
}

void machine_step(struct machine *machine, const struct insn *insn)
{
	note_system_state(machine, insn);
	for (size_t i = 0; i < insn->decoded.operand_count; i++)
		if (is_in_unknown_frame(machine, &insn->operands[i]))
			machine->registers[FRAME_POINTER] = new_stack(machine);
	if (!step_stack(machine, insn))
		step_operands(machine, insn);
	cells_close_calls(&machine->cells, machine->stack_pointer);
}

void machine_forget_values(struct machine *machine)
{
	memset(machine->registers, 0, sizeof(machine->registers));
	machine->cells = (struct cells){ 0 };
}
