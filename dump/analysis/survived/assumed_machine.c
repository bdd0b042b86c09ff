#include "dump/analysis/survived/assumed_machine.h"

#include "boot/trace/linux_layout.h"
#include "boot/x86/descriptor.h"

#define FLAT_DATA (SEGMENT_PRESENT | SEGMENT_NOT_SYSTEM | SEGMENT_WRITABLE | SEGMENT_ACCESSED)
#define GDT_BYTES_READ 512
#define PROTECTIONS (CR4_SMEP | CR4_SMAP | CR4_UMIP | CR4_PKE | CR4_CET)

/* Each row is applied before the usual values, and only to bits that the trace leaves open. */
static const struct {
	enum control_guess guess;
	enum x86_register which;
	uint64_t bits, value;
} control_guesses[] = {
	{ CONTROLS_WITH_SMEP, X86_CR4, CR4_SMEP, CR4_SMEP },
	{ CONTROLS_WITH_SMAP, X86_CR4, CR4_SMAP, CR4_SMAP },
	{ CONTROLS_WITHOUT_NXE, X86_EFER, EFER_NXE, 0 },
	{ CONTROLS_WITHOUT_EXTENSIONS, X86_CR4, CR4_OSFXSR | CR4_OSXSAVE | CR4_FSGSBASE, 0 },
	{ CONTROLS_WITHOUT_EXTENSIONS, X86_EFER, EFER_SCE, 0 },
	{ CONTROLS_WITH_TS, X86_CR0, CR0_TS, CR0_TS },
	{ CONTROLS_USUAL, X86_CR0, CR0_WP | CR0_TS | CR0_EM | CR0_AM, CR0_WP },
	{ CONTROLS_USUAL, X86_CR4, PROTECTIONS | CR4_PCIDE | CR4_FRED | CR4_OSFXSR | CR4_PSE,
	  CR4_OSFXSR | CR4_PSE },
	{ CONTROLS_USUAL, X86_EFER, EFER_NXE, EFER_NXE },
	{ CONTROLS_USUAL, X86_RFLAGS, RFLAGS_TF | RFLAGS_NT | RFLAGS_VM | RFLAGS_AC | RFLAGS_DF,
	  0 },
};

static void assume_long_mode(struct cpu_state *state)
{
	assume_bits(state, X86_CR0, CR0_PE | CR0_PG, UINT64_MAX);
	assume_bits(state, X86_CR4, CR4_PAE, UINT64_MAX);
	assume_bits(state, X86_EFER, EFER_LME | EFER_LMA, UINT64_MAX);
}

static void set_code_segment(struct cpu_state *state, unsigned bits)
{
	struct segment_register *code = &state->segments[X86_CS];

	code->attributes = FLAT_DATA | SEGMENT_CODE |
			   (bits == 64   ? SEGMENT_LONG
			    : bits == 32 ? SEGMENT_32_BIT
					 : 0);
	code->known = SEGMENT_ATTRIBUTES;
}

static void begin(struct assumed_machine *result, const struct window_states *states,
		  const struct window_step *step, const struct tracked_state *tracked)
{
	*result =
		(struct assumed_machine){ .state = tracked_registers(tracked, tracked->stack_base),
					  .memory.crash = states->replay->space->crash,
					  .tracked = tracked };
	result->machine = (struct x86_machine){ &result->state, stand_in_reader(&result->memory) };
	result->state.physical_address_bits = states->tables->search.physical_address_bits;
	set_code_segment(&result->state, step->bits);
	if (step->bits == 64)
		assume_long_mode(&result->state);
}

/*
 * The assumed run has the firmware's bits in whatever it wrote back, so these come from the other.
 */
static void take_proven_controls(struct cpu_state *state, const struct window_step *step)
{
	static const enum x86_register controls[] = { X86_CR0, X86_CR4, X86_EFER };

	for (size_t i = 0; i < COUNT_OF(controls); i++) {
		state->value[controls[i]] = step->proven.system.value[controls[i]];
		state->known[controls[i]] = step->proven.system.known[controls[i]];
	}
}

static bool turns_paging_on_later(const struct window_states *states,
				  const struct window_step *step)
{
	return !(step->proven.system.known[X86_CR0] & CR0_PG) &&
	       x86_is_set(&last_step(states)->proven.system, X86_CR0, CR0_PG);
}

/* Of tables that do not lead to the code, the shim cannot tell the format. */
static unsigned levels_in_32_bit_code(const struct assumed_machine *assumed,
				      const struct record_table *root)
{
	struct ram_reader ram = assumed->machine.ram;
	uint64_t entry;

	if ((root->flags & TABLE_MAPS_CODE) || root->levels == 2)
		return root->levels;
	return ram.read(ram.context, root->physical, &entry, sizeof(entry)) &&
			       (entry & PTE_PRESENT) &&
			       ram.read(ram.context, entry & PTE_ADDRESS, &entry, sizeof(entry))
		       ? 4
		       : 2;
}

static void assume_mode(struct assumed_machine *assumed, const struct window_states *states,
			const struct window_step *step, const struct record_table *root)
{
	struct cpu_state *state = &assumed->state;
	unsigned levels = !root              ? 0
			  : step->bits == 64 ? root->levels
					     : levels_in_32_bit_code(assumed, root);

	if (step->bits == 64)
		assume_long_mode(state);
	assume_bits(state, X86_CR0, CR0_PE, step->bits > 16 ? CR0_PE : 0);
	/*
	 * In 32-bit code, tables of long mode are more often those of before or after than in use.
	 */
	assume_bits(state, X86_CR0, CR0_PG,
		    in_range(levels, 2, 2) && step->bits > 16 &&
				    !turns_paging_on_later(states, step)
			    ? CR0_PG
			    : 0);
	if (levels || x86_is_set(state, X86_CR0, CR0_PG)) {
		assume_bits(state, X86_CR4, CR4_PAE, levels > 2 ? CR4_PAE : 0);
		assume_bits(state, X86_EFER, EFER_LME,
			    levels > 3 && x86_is_set(state, X86_CR4, CR4_PAE) ? EFER_LME : 0);
	}
	assume_bits(state, X86_EFER, EFER_LMA,
		    x86_is_set(state, X86_CR0, CR0_PG) && x86_is_set(state, X86_EFER, EFER_LME)
			    ? EFER_LMA
			    : 0);
	assume_bits(state, X86_CR4, CR4_LA57, levels == 5 ? CR4_LA57 : 0);
}

static const struct record_table *root_at_step(const struct window_states *states,
					       const struct hypothesis *hypothesis,
					       const struct window_step *step)
{
	const struct cpu_state *known = &step->assumed.system;
	struct register_load last = last_step(states)->assumed.cr3;

	if (cpu_state_knows(known, X86_CR3, PTE_ADDRESS))
		return table_with_base(states, TABLE_PAGING, known->value[X86_CR3] & PTE_ADDRESS);
	return is_in_window(states, last) && step->address <= last.address
		       ? hypothesis->earlier_root
		       : hypothesis->root.table;
}

static void assume_root(struct assumed_machine *assumed, const struct record_table *root,
			bool is_linux)
{
	struct cpu_state *state = &assumed->state;

	if (root && !cpu_state_knows(state, X86_CR3, PTE_ADDRESS)) {
		cpu_state_set(state, X86_CR3, root->physical);
	} else if (!root && x86_mode_of(state) == X86_MODE_LONG &&
		   !x86_is_set(state, X86_CR4, CR4_LA57)) {
		cpu_state_set(state, X86_CR3, STAND_IN_ROOT);
		assumed->has_stand_in_root = true;
	}
	/* Linux has other entries for the user's half in each process, and under isolation two
	 * sets. */
	if (root && is_linux && root->source != TABLE_FROM_PT) {
		assumed->memory.hidden_start = root->physical;
		assumed->memory.hidden_size = X86_PAGE_SIZE / 2;
	}
}

static void assume_table(struct segment_register *table, struct table_choice choice)
{
	if (!choice.table)
		return;
	if (!segment_knows(table, SEGMENT_BASE))
		table->base = choice.base;
	table->known |= SEGMENT_BASE;
	if (segment_knows(table, SEGMENT_LIMIT) || !(choice.table->flags & TABLE_HAS_LIMIT) ||
	    table->base != choice.base)
		return;
	table->limit = choice.table->size - 1;
	table->known |= SEGMENT_LIMIT;
}

/*
 * By its physical address if that is known, since the CPU read it when the tables still mapped it.
 */
static bool read_descriptor(const struct assumed_machine *assumed, const struct record_table *gdt,
			    uint16_t selector, struct segment_register *segment)
{
	struct ram_reader ram = assumed->machine.ram;
	uint64_t words[2] = { 0 }, offset = selector & ~7U;

	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (!ram.read(ram.context, gdt->physical + offset + i * 8, &words[i], 8) && !i)
			return false;
	bool is_wide = x86_mode_of(&assumed->state) == X86_MODE_LONG &&
		       !(words[0] >> 40 & SEGMENT_NOT_SYSTEM);

	*segment = segment_of_descriptor(selector, words[0], is_wide ? words[1] : 0);
	return true;
}

/* LTR marks its descriptor as busy. If none is, TR is as a reset leaves it. */
static void assume_task(struct assumed_machine *assumed, const struct record_table *gdt)
{
	struct segment_register *task = &assumed->state.segments[X86_TR], found;

	if (!gdt || (segment_knows(task, SEGMENT_SELECTOR) &&
		     read_descriptor(assumed, gdt, task->selector, task)))
		return;
	*task = (struct segment_register){ .limit = UINT16_MAX,
					   .attributes =
						   SEGMENT_PRESENT | SYSTEM_TSS | SEGMENT_WRITABLE,
					   .known = SEGMENT_WHOLE };
	for (uint64_t at = 8; at < min_u64(gdt->size, GDT_BYTES_READ); at += 8)
		if (read_descriptor(assumed, gdt, (uint16_t)at, &found) &&
		    (found.attributes & SEGMENT_TYPE) == (SYSTEM_TSS | SEGMENT_WRITABLE)) {
			*task = found;
			return;
		}
}

static void assume_segments(struct assumed_machine *assumed, const struct record_table *gdt,
			    unsigned bits)
{
	for (enum x86_segment which = X86_ES; which < X86_FS && bits > 16; which++) {
		struct segment_register *segment = &assumed->state.segments[which];

		if (bits == 32 && gdt && segment_knows(segment, SEGMENT_SELECTOR) &&
		    read_descriptor(assumed, gdt, segment->selector, segment))
			continue;
		segment->limit = UINT32_MAX;
		segment->attributes =
			which == X86_CS ? segment->attributes : FLAT_DATA | SEGMENT_32_BIT;
		segment->known |= SEGMENT_BASE | SEGMENT_LIMIT | SEGMENT_ATTRIBUTES;
	}
}

static bool is_users_page(const struct x86_machine *machine, uint64_t address)
{
	struct page_walk walk;

	return page_walk(machine, address, ACCESS_USER, &walk) == X86_ALLOWED && walk.levels;
}

/* Code is a program's if ring 3 may reach its page, and not the page of the kernel's handler. */
static unsigned likely_privilege(const struct assumed_machine *assumed, uint64_t address,
				 bool is_linux)
{
	struct x86_gate gate;

	if (is_linux)
		return address < UPPER_HALF &&
				       !in_range(address, assumed->memory.crash->kernel.range_base,
						 assumed->memory.crash->kernel.range_size) &&
				       assumed->state.segments[X86_IDTR].known
			       ? 3
			       : 0;
	return is_users_page(&assumed->machine, address) &&
			       gate_read(&assumed->machine, VECTOR_PF, &gate) && gate.offset &&
			       !is_users_page(&assumed->machine, gate.offset)
		       ? 3
		       : 0;
}

void assume_machine(struct assumed_machine *result, const struct window_states *states,
		    const struct hypothesis *hypothesis, const struct window_step *step)
{
	const struct record_table *root = root_at_step(states, hypothesis, step);
	bool is_linux = states->replay->space->crash->has_kernel;
	struct cpu_state *state = &result->state;

	begin(result, states, step, &step->assumed);
	take_proven_controls(state, step);
	assume_mode(result, states, step, root ? root : hypothesis->root.table);
	for (size_t i = 0; i < COUNT_OF(control_guesses); i++)
		if (control_guesses[i].guess == hypothesis->controls || !control_guesses[i].guess)
			assume_bits(state, control_guesses[i].which, control_guesses[i].bits,
				    control_guesses[i].value);
	assume_root(result, root, is_linux);
	if (x86_mode_of(state) != X86_MODE_REAL) {
		assume_table(&state->segments[X86_IDTR], hypothesis->idt);
		assume_table(&state->segments[X86_GDTR], hypothesis->gdt);
	}
	const struct record_table *gdt =
		state->segments[X86_GDTR].base == hypothesis->gdt.base
			? hypothesis->gdt.table
			: table_with_base(states, TABLE_GDT, state->segments[X86_GDTR].base);

	assume_task(result, gdt);
	assume_segments(result, gdt, step->bits);
	assume_bits(state, X86_CPL, UINT64_MAX, likely_privilege(result, step->address, is_linux));
}

/* PT gives CR3 only if the last load of it is among the packets that reached RAM. */
static void prove_root(struct cpu_state *state, const struct window_states *states,
		       const struct window_step *step)
{
	const struct trace *trace = states->replay->flow->trace;
	const struct record_table *root;

	if (step->proven.cr3.branch <= states->last_gap && states->last_gap)
		state->known[X86_CR3] = 0;
	if (trace->source == RECORDER_PT && !trace->pt.has_tail_gap && !has_lost_its_tail(trace) &&
	    step->proven.cr3.branch + trace->pt.joined_count < trace->branches.count)
		FOR_EACH(each, states->tables->all)
			if (each->head.source == TABLE_FROM_PT && each->cpu == states->cpu)
				assume_bits(state, X86_CR3, UINT64_MAX, each->head.physical);
	root = table_with_base(states, TABLE_PAGING, state->value[X86_CR3] & PTE_ADDRESS);
	if (root && (root->flags & TABLE_MAPS_CODE) && step->bits == 64)
		assume_bits(state, X86_CR4, CR4_LA57, root->levels == 5 ? CR4_LA57 : 0);
}

void prove_machine(struct assumed_machine *result, const struct window_states *states,
		   const struct window_step *step)
{
	begin(result, states, step, &step->proven);
	result->memory.is_proven_only = true;
	prove_root(&result->state, states, step);
	if (states->last_gap && step->proven.idt.branch <= states->last_gap)
		result->state.segments[X86_IDTR].known = 0;
	if (states->last_gap && step->proven.gdt.branch <= states->last_gap)
		result->state.segments[X86_GDTR].known = 0;
}

void assume_stack_base(struct assumed_machine *assumed, struct known_bits base)
{
	struct cpu_state registers = tracked_registers(assumed->tracked, base);

	for (int number = 0; number < REGISTER_COUNT; number++) {
		assumed->state.value[number] = registers.value[number];
		assumed->state.known[number] = registers.known[number];
	}
}

void assume_stand_in_stack(struct assumed_machine *assumed, unsigned misalignment)
{
	const struct emu_state *emu = &assumed->tracked->emu;

	assumed->has_stand_in_stack =
		stand_in_stack(&assumed->memory, &assumed->state, emu, misalignment);
	if (assumed->has_stand_in_stack)
		assume_stack_base(assumed, known_constant(assumed->memory.stack_pointer -
							  emu->stack_pointer));
}
