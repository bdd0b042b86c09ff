/* Unwinding without tables. Each return address is checked against the call before it. */
#include "boot/x86/control_bits.h"
#include "dump/flow/unwind/step.h"

#define LARGEST_FRAME KIB(64)
/* Without symbols, a call is taken to lead to any code that lies this close behind its target. */
#define LARGEST_FUNCTION KIB(4)
#define INSTRUCTIONS_SEARCHED_FOR_TAIL_CALL 256
#define LARGEST_SELECTOR 0xff
#define RFLAGS_RESERVED (~UINT64_C(0x3f7fd7))
#define RFLAGS_ALWAYS_SET BIT64(1)

enum call_match {
	NO_CALL,
	CALL_TO_OTHER_CODE, /* probably left by a call that has returned */
	CALL_THAT_FITS,
};

static uint64_t function_start(const struct address_space *space, uint64_t address)
{
	struct place place = address_space_place(space, address);

	return place.symbol ? address - place.offset : 0;
}

static bool lies_in_function(const struct address_space *space, uint64_t entry, uint64_t address)
{
	uint64_t start = function_start(space, address);

	return start ? start == function_start(space, entry) : address - entry < LARGEST_FUNCTION;
}

/*
 * Whether the function at `entry` holds the address, or may end with a jump to the one that does.
 */
static bool leads_to(const struct unwinder *unwinder, uint64_t entry, uint64_t address)
{
	const struct address_space *space = unwinder->space;
	struct insn insn;
	uint64_t at = entry;

	if (lies_in_function(space, entry, address))
		return true;
	for (size_t i = 0;
	     i < INSTRUCTIONS_SEARCHED_FOR_TAIL_CALL && lies_in_function(space, entry, at) &&
	     address_space_decode(space, at, unwinder->bits, &insn);
	     i++, at += insn.length)
		if (insn.branch_type == BRANCH_INDIRECT_JUMP ||
		    (insn.is_direct && !is_call(insn.branch_type) &&
		     lies_in_function(space, insn.target, address)))
			return true;
	return false;
}

static enum call_match match_call(const struct unwinder *unwinder, uint64_t return_address,
				  const struct frame_state *callee)
{
	uint64_t call = address_space_call_before(unwinder->space, return_address, unwinder->bits);
	struct insn insn;

	if (!call || !address_space_decode(unwinder->space, call, unwinder->bits, &insn))
		return NO_CALL;
	const struct linux_patch *patch = address_space_patch_at(unwinder->space, call);
	bool may_go_anywhere =
		!insn.is_direct || (patch && (patch->kind == LINUX_PATCH_RETPOLINE ||
					      patch->kind == LINUX_PATCH_STATIC_CALL));

	return may_go_anywhere || leads_to(unwinder, insn.target, frame_place(callee))
		       ? CALL_THAT_FITS
		       : CALL_TO_OTHER_CODE;
}

/*
 * Whether the function has set up RBP by now. If not, RBP is still its caller's, and following it
 * would skip a frame. Without symbols the start of the function is not known, and only a direct
 * call into it settles the matter.
 */
static bool owns_frame_pointer(const struct unwinder *unwinder, const struct frame_state *frame,
			       uint64_t return_address)
{
	const struct address_space *space = unwinder->space;
	uint64_t at = function_start(space, frame_place(frame));
	struct insn insn;

	if (!at && address_space_decode(
			   space, address_space_call_before(space, return_address, unwinder->bits),
			   unwinder->bits, &insn))
		at = insn.is_direct ? insn.target : 0;
	for (; at && at < frame->value[X86_RIP] &&
	       address_space_decode(space, at, unwinder->bits, &insn) && !insn_ends_block(&insn);
	     at += insn.length) {
		const ZydisDecodedOperand *operands = insn.operands;

		if (insn_is(&insn, ZYDIS_MNEMONIC_MOV) &&
		    operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    operands[0].reg.value ==
			    (unwinder->bits == 64 ? ZYDIS_REGISTER_RBP : ZYDIS_REGISTER_EBP) &&
		    operands[1].reg.value ==
			    (unwinder->bits == 64 ? ZYDIS_REGISTER_RSP : ZYDIS_REGISTER_ESP))
			return true;
	}
	return false;
}

static bool is_at_return(const struct unwinder *unwinder, const struct frame_state *frame)
{
	struct insn insn;

	return frame->is_interrupted &&
	       address_space_decode(unwinder->space, frame->value[X86_RIP], unwinder->bits,
				    &insn) &&
	       insn.branch_type == BRANCH_RETURN;
}

enum step_result step_by_frame_pointer(struct unwinder *unwinder, const struct frame_state *frame,
				       struct frame_state *caller)
{
	uint64_t base = frame->value[X86_RBP];

	if (!frame_knows(frame, X86_RBP) || base - frame->value[X86_RSP] > LARGEST_FRAME ||
	    is_at_return(unwinder, frame))
		return STEP_FAILED;
	caller->known = 0;
	frame_set(caller, X86_RSP, base + 2 * unwinder->word_size);
	return frame_load(unwinder, caller, X86_RBP, base) &&
			       frame_load(unwinder, caller, X86_RIP, base + unwinder->word_size) &&
			       match_call(unwinder, caller->value[X86_RIP], frame) ==
				       CALL_THAT_FITS &&
			       owns_frame_pointer(unwinder, frame, caller->value[X86_RIP])
		       ? STEP_TAKEN
		       : STEP_FAILED;
}

/* Recognises the RIP, CS, RFLAGS, RSP and SS that the CPU pushes. 32-bit code has no last two. */
static bool read_interrupt_frame(const struct unwinder *unwinder, uint64_t address,
				 struct frame_state *caller)
{
	size_t count = unwinder->bits == 64 ? 5 : 3;
	uint64_t words[5] = { [3] = address + 3 * unwinder->word_size };

	for (size_t i = 0; i < count; i++)
		if (!stack_word(unwinder, address + i * unwinder->word_size, &words[i]))
			return false;
	enum section_kind section = address_space_section_kind(unwinder->space, words[0]);

	if ((section != SECTION_CODE &&
	     !address_space_trusted_bytes(unwinder->space, words[0]).size) ||
	    !in_range(words[1], 8, LARGEST_SELECTOR - 8) ||
	    (words[2] & (RFLAGS_RESERVED | RFLAGS_ALWAYS_SET)) != RFLAGS_ALWAYS_SET ||
	    words[3] <= LARGEST_SELECTOR || words[4] > LARGEST_SELECTOR)
		return false;
	frame_set(caller, X86_RIP, words[0]);
	frame_set(caller, X86_RSP, words[3]);
	frame_set_interrupted(caller, words[2]);
	return true;
}

/* After a stack overflow RSP lies in the guard page, so the scan passes over unsaved words. */
enum step_result step_by_scan(struct unwinder *unwinder, const struct frame_state *frame,
			      struct frame_state *caller)
{
	uint64_t word;

	for (uint64_t offset = 0; offset < LARGEST_FRAME && unwinder->scan_budget;
	     offset += unwinder->word_size) {
		uint64_t address = frame->value[X86_RSP] + offset;

		unwinder->scan_budget--;
		if (!stack_word(unwinder, address, &word) || !word)
			continue;
		if (read_interrupt_frame(unwinder, address, caller))
			return STEP_TAKEN;
		if (match_call(unwinder, word, frame) == CALL_THAT_FITS) {
			frame_set(caller, X86_RIP, word);
			frame_set(caller, X86_RSP, address + unwinder->word_size);
			return STEP_TAKEN;
		}
	}
	return STEP_FAILED;
}
