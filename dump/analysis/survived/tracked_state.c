#include "dump/analysis/survived/tracked_state.h"

#include <string.h>

#include "boot/x86/descriptor.h"
#include "dump/x86/msr_names.h"

#define STACK_ALIGNMENT_BITS 0xf
#define FRAME_SIZE 40

struct execution {
	struct tracked_state *state;
	const struct insn *insn;
	const struct surviving_tables *tables; /* or NULL */
	struct register_load here;
};

void assume_bits(struct cpu_state *state, enum x86_register which, uint64_t bits, uint64_t value)
{
	bits &= ~state->known[which];
	state->value[which] = (state->value[which] & ~bits) | (value & bits);
	state->known[which] |= bits;
}

static void set_bits(struct cpu_state *state, enum x86_register which, uint64_t bits,
		     uint64_t value)
{
	state->known[which] &= ~bits;
	assume_bits(state, which, bits, value);
}

static void set_known(struct cpu_state *state, enum x86_register which, struct known_bits value)
{
	state->known[which] = value.on_stack ? 0 : value.known;
	state->value[which] = value.bits & state->known[which];
}

static struct known_bits real_value(const struct tracked_state *state, struct known_bits base,
				    struct known_bits value)
{
	if (!value.on_stack)
		return value;
	if (!is_exact(value) || !is_same_stack(value.bits, state->emu.stack_pointer))
		return (struct known_bits){ 0 };
	return (struct known_bits){ (value.bits + base.bits) & base.known, base.known, false };
}

static struct known_bits register_value(const struct tracked_state *state, int number)
{
	if (number < 0)
		return (struct known_bits){ 0 };
	return number == STACK_POINTER ? emu_stack_top(&state->emu) : state->emu.registers[number];
}

struct cpu_state tracked_registers(const struct tracked_state *state, struct known_bits base)
{
	struct cpu_state all = state->system;

	all.source = STATE_SURVIVED;
	for (int number = 0; number < REGISTER_COUNT; number++)
		set_known(&all, (enum x86_register)number,
			  real_value(state, base, register_value(state, number)));
	all.known[X86_RFLAGS] &= ~RFLAGS_IF;
	if (state->emu.interrupts != INTERRUPTS_UNKNOWN)
		assume_bits(&all, X86_RFLAGS, RFLAGS_IF,
			    state->emu.interrupts == INTERRUPTS_ON ? RFLAGS_IF : 0);
	return all;
}

static struct known_bits load_variable(void *context, uint64_t address, uint64_t size)
{
	const struct execution *now = context;
	struct known_bits stored =
		shadow_load(&now->state->emu.shadow, known_constant(address), size);

	if (stored.known || stored.on_stack)
		return stored;
	FOR_EACH(table, now->tables->all)
		if (table->head.kind == TABLE_PAGING && table->head.pointer == address && address)
			return known_constant(table->head.physical);
	return stored;
}

static void ignore_store(void *context, const struct store *store)
{
	(void)context, (void)store;
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister reg)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == reg;
}

static bool is_control(const ZydisDecodedOperand *operand, enum x86_register *which)
{
	*which = is_register(operand, ZYDIS_REGISTER_CR0)   ? X86_CR0
		 : is_register(operand, ZYDIS_REGISTER_CR3) ? X86_CR3
							    : X86_CR4;
	return *which != X86_CR4 || is_register(operand, ZYDIS_REGISTER_CR4);
}

static bool names_efer(const struct execution *now)
{
	uint64_t msr;

	return emu_msr(&now->state->emu, now->insn, &msr) && msr == MSR_EFER;
}

bool may_change_translations(const struct insn *insn)
{
	enum x86_register control;

	return (insn_is(insn, ZYDIS_MNEMONIC_MOV) && is_control(&insn->operands[0], &control)) ||
	       insn_is(insn, ZYDIS_MNEMONIC_INVLPG) || insn_is(insn, ZYDIS_MNEMONIC_INVPCID) ||
	       insn_is(insn, ZYDIS_MNEMONIC_WRMSR);
}

static struct known_bits read_control(const struct execution *now, enum x86_register which)
{
	struct cpu_state state = now->state->system;

	if (now->tables && which != X86_CR3) {
		const struct record_table_search *firmware = &now->tables->search;

		assume_bits(&state, which, UINT64_MAX,
			    which == X86_CR0   ? firmware->cr0
			    : which == X86_CR4 ? firmware->cr4
					       : firmware->efer);
	}
	return (struct known_bits){ state.value[which], state.known[which], false };
}

static struct known_bits stored_at(const struct execution *now, struct known_bits address,
				   uint64_t offset, uint64_t size)
{
	if (!address.on_stack && !now->tables)
		return (struct known_bits){ 0 };
	return known_narrowed(shadow_load(&now->state->emu.shadow,
					  known_sum(address, known_constant(offset)), size),
			      size * 8, now->insn->bits);
}

static void load_table(const struct execution *now, enum x86_segment which, enum table_kind kind)
{
	struct segment_register *table = &now->state->system.segments[which];
	struct known_bits pointer =
		emu_address(&now->state->emu, now->insn, &now->insn->operands[0]);
	struct known_bits real = real_value(now->state, now->state->stack_base, pointer);
	unsigned base_size = now->insn->bits == 64 ? 8 : 4;
	uint64_t limit;

	*table = (struct segment_register){ 0 };
	*(kind == TABLE_IDT ? &now->state->idt : &now->state->gdt) = now->here;
	if (now->tables && is_exact(real))
		FOR_EACH(found, now->tables->all)
			if (found->head.kind == kind && found->head.pointer == real.bits &&
			    real.bits)
				*table = (struct segment_register){ found->head.linear,
								    found->head.size - 1,
								    .known = SEGMENT_BASE |
									     SEGMENT_LIMIT };
	if (known_is_whole(stored_at(now, pointer, 0, 2), 16, &limit)) {
		table->limit = (uint32_t)limit;
		table->known |= SEGMENT_LIMIT;
	}
	struct known_bits base = stored_at(now, pointer, 2, base_size);

	if (is_exact(base) && !base.on_stack) {
		table->base = base.bits;
		table->known |= SEGMENT_BASE;
	}
}

static void load_selector(const struct execution *now, enum x86_segment which, size_t operand)
{
	struct segment_register *segment = &now->state->system.segments[which];
	uint64_t selector;

	*segment = (struct segment_register){ 0 };
	if (emu_operand(&now->state->emu, now->insn, operand, &selector) ||
	    known_is_whole(
		    register_value(now->state, operand_register(&now->insn->operands[operand])), 16,
		    &selector))
		*segment = (struct segment_register){ .selector = (uint16_t)selector,
						      .known = SEGMENT_SELECTOR };
}

/* Long mode begins and ends with paging. */
static void write_control(const struct execution *now, enum x86_register which,
			  struct known_bits value)
{
	struct cpu_state *system = &now->state->system;
	uint64_t lma = system->known[X86_EFER] & EFER_LMA, was_long = system->value[X86_EFER];

	set_known(system, which, known_narrowed(value, now->insn->bits == 64 ? 64 : 32, 64));
	if (which == X86_CR3)
		now->state->cr3 = now->here;
	if (which == X86_EFER) {
		system->known[X86_EFER] &= ~EFER_LMA;
		assume_bits(system, X86_EFER, lma, was_long);
	}
	if (which != X86_CR0 || now->insn->bits == 64)
		return;
	system->known[X86_EFER] &= ~EFER_LMA;
	if (x86_is_clear(system, X86_CR0, CR0_PG) || x86_is_clear(system, X86_EFER, EFER_LME))
		assume_bits(system, X86_EFER, EFER_LMA, 0);
	else if (x86_is_set(system, X86_CR0, CR0_PG) && x86_is_set(system, X86_EFER, EFER_LME))
		assume_bits(system, X86_EFER, EFER_LMA, EFER_LMA);
}

static void pop_flags(const struct execution *now, uint64_t index)
{
	struct tracked_state *state = now->state;
	uint64_t size = now->insn->decoded.operand_width / 8;

	set_known(&state->system, X86_RFLAGS,
		  stored_at(now, emu_stack_top(&state->emu), index * size, size));
}

static void change_privilege(const struct execution *now)
{
	const struct insn *insn = now->insn;
	struct cpu_state *system = &now->state->system;
	uint64_t size = insn->decoded.operand_width / 8;

	if (insn->branch_type == BRANCH_SYSCALL || insn->branch_type == BRANCH_SYSRET)
		cpu_state_set(system, X86_CPL, insn->branch_type == BRANCH_SYSRET ? 3 : 0);
	else if (insn->branch_type == BRANCH_IRET ||
		 (insn->branch_type == BRANCH_FAR && insn_is(insn, ZYDIS_MNEMONIC_RET)))
		set_known(system, X86_CPL,
			  known_and(stored_at(now, emu_stack_top(&now->state->emu), size, size),
				    known_constant(SELECTOR_RPL)));
	else if (insn->decoded.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED)
		cpu_state_set(system, X86_CPL, 0);
}

static void change_system(const struct execution *now)
{
	const struct insn *insn = now->insn;
	const ZydisDecodedOperand *target = &insn->operands[0];
	struct tracked_state *state = now->state;
	bool is_mov = insn_is(insn, ZYDIS_MNEMONIC_MOV);
	enum x86_register control;
	uint64_t msr;

	if (is_mov && is_control(target, &control))
		write_control(now, control,
			      register_value(state, operand_register(&insn->operands[1])));
	else if (is_mov && target->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		 in_range(target->reg.value, ZYDIS_REGISTER_ES, X86_FS))
		load_selector(now, (enum x86_segment)(target->reg.value - ZYDIS_REGISTER_ES), 1);
	else if (insn_is(insn, ZYDIS_MNEMONIC_WRMSR) && names_efer(now))
		write_control(now, X86_EFER, known_narrowed(state->emu.registers[X86_RAX], 32, 64));
	else if (insn_is(insn, ZYDIS_MNEMONIC_WRMSR) && !emu_msr(&state->emu, insn, &msr))
		state->system.known[X86_EFER] &= EFER_LMA | EFER_LME;
	else if (insn_is(insn, ZYDIS_MNEMONIC_XSETBV))
		set_known(&state->system, X86_XCR0,
			  known_narrowed(state->emu.registers[X86_RAX], 32, 64));
	else if (insn_is(insn, ZYDIS_MNEMONIC_LIDT))
		load_table(now, X86_IDTR, TABLE_IDT);
	else if (insn_is(insn, ZYDIS_MNEMONIC_LGDT))
		load_table(now, X86_GDTR, TABLE_GDT);
	else if (insn_is(insn, ZYDIS_MNEMONIC_LTR))
		load_selector(now, X86_TR, 0);
	else if (insn_is(insn, ZYDIS_MNEMONIC_CLTS))
		set_bits(&state->system, X86_CR0, CR0_TS, 0);
	else if (insn_is(insn, ZYDIS_MNEMONIC_LMSW))
		state->system.known[X86_CR0] &= ~(CR0_PE | CR0_MP | CR0_EM | CR0_TS);
	else if (insn_is(insn, ZYDIS_MNEMONIC_STAC) || insn_is(insn, ZYDIS_MNEMONIC_CLAC))
		set_bits(&state->system, X86_RFLAGS, RFLAGS_AC,
			 insn_is(insn, ZYDIS_MNEMONIC_STAC) ? RFLAGS_AC : 0);
	else if (insn_is(insn, ZYDIS_MNEMONIC_POPFQ) || insn_is(insn, ZYDIS_MNEMONIC_POPFD))
		pop_flags(now, 0);
	else if (insn->branch_type == BRANCH_IRET)
		pop_flags(now, 2);
	change_privilege(now);
}

/* What the stack pointer really becomes, if the instruction moves it to another stack. */
static struct known_bits new_stack_pointer(const struct execution *now)
{
	const struct tracked_state *state = now->state;
	const struct insn *insn = now->insn;
	const ZydisDecodedOperand *source = &insn->operands[1];
	uint64_t value;

	if (insn->branch_type == BRANCH_IRET && insn->bits == 64)
		return real_value(state, state->stack_base,
				  stored_at(now, emu_stack_top(&state->emu), 3 * sizeof(value), 8));
	if (operand_register(&insn->operands[0]) != STACK_POINTER)
		return (struct known_bits){ 0 };
	if (insn_is(insn, ZYDIS_MNEMONIC_LEA))
		return real_value(state, state->stack_base, emu_address(&state->emu, insn, source));
	if (insn->decoded.operand_count_visible < 2 || !emu_operand(&state->emu, insn, 1, &value))
		return (struct known_bits){ 0 };
	if (insn_is(insn, ZYDIS_MNEMONIC_AND))
		return known_and(real_value(state, state->stack_base, emu_stack_top(&state->emu)),
				 known_constant(value));
	return insn_is(insn, ZYDIS_MNEMONIC_MOV) ? known_constant(value) : (struct known_bits){ 0 };
}

static void begin_stack(struct tracked_state *state, struct known_bits pointer)
{
	bool knows_alignment = (pointer.known & STACK_ALIGNMENT_BITS) == STACK_ALIGNMENT_BITS;

	state->stack_base = (struct known_bits){ pointer.bits - state->emu.stack_pointer,
						 is_exact(pointer) ? UINT64_MAX
						 : knows_alignment ? STACK_ALIGNMENT_BITS
								   : 0,
						 false };
	memset(state->returns, 0, sizeof(state->returns));
}

static void note_return(struct tracked_state *state, uint64_t address, uint64_t position)
{
	memmove(state->returns + 1, state->returns,
		sizeof(state->returns) - sizeof(*state->returns));
	state->returns[0] = (struct pushed_return){ address, position };
}

static unsigned pointers_of(const struct insn *insn)
{
	unsigned pointers = 0;

	for (size_t i = 0; i < insn->decoded.operand_count; i++)
		if (operand_touches_memory(insn, &insn->operands[i]) &&
		    register_number(insn->operands[i].mem.base) >= 0)
			pointers |= 1U << register_number(insn->operands[i].mem.base);
	return pointers;
}

bool has_tried_pointers(const struct tracked_state *state, const struct insn *insn)
{
	return pointers_of(insn) && !(pointers_of(insn) & ~(unsigned)state->tried_pointers);
}

static void note_pointers(struct tracked_state *state, const struct insn *insn)
{
	unsigned tried = state->tried_pointers | pointers_of(insn);

	for (size_t i = 0; i < insn->decoded.operand_count; i++)
		if (operand_register(&insn->operands[i]) >= 0 &&
		    operand_is_written(&insn->operands[i]))
			tried &= ~(1U << operand_register(&insn->operands[i]));
	state->tried_pointers = (uint16_t)tried;
}

void tracked_execute(struct tracked_state *state, const struct insn *insn, size_t branch,
		     const struct surviving_tables *tables)
{
	struct execution now = { state, insn, tables, { insn->address, branch } };
	const struct emu_memory memory = { load_variable, ignore_store, &now };
	uint64_t old_stack = state->emu.stack_pointer;
	enum x86_register control;

	if (insn->bits == 64) {
		set_bits(&state->system, X86_CR0, CR0_PE | CR0_PG, UINT64_MAX);
		set_bits(&state->system, X86_CR4, CR4_PAE, UINT64_MAX);
		set_bits(&state->system, X86_EFER, EFER_LME | EFER_LMA, UINT64_MAX);
	}
	state->emu.memory = tables ? &memory : NULL;
	bool reads_efer = insn_is(insn, ZYDIS_MNEMONIC_RDMSR) && names_efer(&now);
	struct known_bits stack_pointer = new_stack_pointer(&now);

	change_system(&now);
	note_pointers(state, insn);
	emu_execute(&state->emu, insn);
	state->emu.memory = NULL;
	if (reads_efer) {
		state->emu.registers[X86_RAX] =
			known_narrowed(read_control(&now, X86_EFER), 32, 64);
		state->emu.registers[X86_RDX] = known_constant(0);
	} else if (insn_is(insn, ZYDIS_MNEMONIC_MOV) && is_control(&insn->operands[1], &control) &&
		   operand_register(&insn->operands[0]) >= 0) {
		state->emu.registers[operand_register(&insn->operands[0])] =
			read_control(&now, control);
	}
	if (insn->branch_type == BRANCH_IRET && (state->system.known[X86_RFLAGS] & RFLAGS_IF))
		state->emu.interrupts = x86_is_set(&state->system, X86_RFLAGS, RFLAGS_IF)
						? INTERRUPTS_ON
						: INTERRUPTS_OFF;
	if (!is_same_stack(old_stack, state->emu.stack_pointer)) {
		begin_stack(state, stack_pointer);
		state->stack = insn_switches_stack(insn) ? now.here : state->stack;
	}
	if (is_call(insn->branch_type))
		note_return(state, insn->address + insn->length, state->emu.stack_pointer);
}

static void leave_stack(struct tracked_state *state)
{
	emu_forget_values(&state->emu);
	state->emu.newest_stack_origin += STACK_SPACING;
	state->emu.stack_pointer = state->emu.newest_stack_origin;
	state->stack = (struct register_load){ 0 };
	state->tried_pointers = 0;
	begin_stack(state, (struct known_bits){ 0 });
}

/* In long mode, the CPU aligns the stack before it pushes the frame. */
void tracked_interrupt(struct tracked_state *state, const struct trace_branch *branch, int vector)
{
	leave_stack(state);
	state->emu.interrupts = INTERRUPTS_OFF;
	state->system.known[X86_RFLAGS] = 0;
	cpu_state_set(&state->system, X86_CPL, 0);
	if (branch->to_bits != 64 || vector < 0)
		return;
	begin_stack(state, (struct known_bits){ 0, STACK_ALIGNMENT_BITS, false });
	state->emu.stack_pointer -= FRAME_SIZE;
	note_return(state, branch->from, state->emu.stack_pointer);
	shadow_store(&state->emu.shadow,
		     (struct store){ branch->from, emu_stack_top(&state->emu),
				     known_constant(branch->from), sizeof(uint64_t), true, true });
	if (vector < EXCEPTION_VECTOR_COUNT && exception_has_error_code((uint8_t)vector))
		state->emu.stack_pointer -= sizeof(uint64_t);
}

void tracked_skip(struct tracked_state *state)
{
	static const enum x86_register controls[] = { X86_CR0,  X86_CR4,    X86_EFER,
						      X86_XCR0, X86_RFLAGS, X86_CPL };

	leave_stack(state);
	state->emu.interrupts = INTERRUPTS_UNKNOWN;
	for (size_t i = 0; i < COUNT_OF(controls); i++)
		state->system.known[controls[i]] = 0;
}
