#include "dump/analysis/survived/handler_balance.h"

#include "boot/x86/descriptor.h"
#include "dump/analysis/rules.h"

#define LONGEST_STUB 128
/* With more than this on the stack, the handler may have built a frame of its own. */
#define MOST_STRAY_WORDS 2

/* How many bytes a stub pushes on its way to `end`. Calls return, and no condition is met. */
static bool measure_stub(const struct address_space *space, uint64_t address,
			 const struct window_step *end, int64_t *pushed)
{
	struct emu_state emu = nothing_known;
	struct insn insn;

	for (unsigned i = 0; i < LONGEST_STUB && address != end->address; i++) {
		if (!address_space_decode(space, address, end->bits, &insn))
			return false;
		address += insn.length;
		if (insn.branch_type == BRANCH_JUMP && insn.is_direct)
			address = insn.target;
		else if (!insn.branch_type)
			emu_execute(&emu, &insn);
		else if (!is_call(insn.branch_type) && insn.branch_type != BRANCH_CONDITIONAL)
			return false;
	}
	*pushed = (int64_t)(nothing_known.stack_pointer - emu.stack_pointer);
	return address == end->address &&
	       is_same_stack(nothing_known.stack_pointer, emu.stack_pointer);
}

static const char *describe(struct finding *finding, uint64_t handler, int64_t stray,
			    int64_t pushed)
{
	const char *name = name_of(finding, handler);

	if (stray > 0 && !pushed)
		return strings_format(&finding->strings,
				      "The handler at %s leaves the CPU's error code on the stack, "
				      "so its iret reads the frame from the wrong place.",
				      name);
	return strings_format(&finding->strings,
			      "The handler at %s pops %ld bytes too %s, so its iret reads the "
			      "frame from the wrong place.",
			      name, stray > 0 ? stray : -stray, stray > 0 ? "few" : "many");
}

void blame_unbalanced_handler(struct finding *finding, const struct x86_machine *machine,
			      const struct window_step *iret)
{
	const struct folded_branch *entry = open_exception(&finding->flow);
	/* Only an exception pushes an error code, whichever gate is entered. */
	bool is_interrupt = entry && entry_kind_of(&finding->replay, entry) == ENTRY_INTERRUPT;
	int64_t word = iret->bits / 8, pushed;
	const char *summary = NULL;
	struct x86_gate gate;

	for (unsigned vector = 0; vector < 256; vector++) {
		if (!gate_read(machine, (uint8_t)vector, &gate) ||
		    !(gate.attributes & SEGMENT_PRESENT) || (entry && gate.offset != entry->to) ||
		    !measure_stub(finding->replay.space, gate.offset, iret, &pushed))
			continue;
		bool has_code = !is_interrupt && vector < EXCEPTION_VECTOR_COUNT &&
				exception_has_error_code((uint8_t)vector);
		int64_t stray = pushed + (has_code ? word : 0);

		if (!stray || stray > MOST_STRAY_WORDS * word || stray < -MOST_STRAY_WORDS * word)
			return;
		summary = summary ? summary : describe(finding, gate.offset, stray, pushed);
	}
	if (summary)
		lead_with_guess(finding, CAUSE_IN_STACK, summary);
}
