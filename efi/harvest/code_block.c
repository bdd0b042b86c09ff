#include "efi/harvest/code_block.h"

#include "boot/x86/reset_ports.h"

static void note_write(struct block_effects *block, uint64_t port, uint64_t value)
{
	block->unknown_port_writes += port == NOT_KNOWN;
	/* Few values are tracked here, so an unknown keyboard command is taken for the reset. */
	block->writes_reset_port |= (port == KEYBOARD_COMMAND_PORT && value == NOT_KNOWN) ||
				    reset_port_of_write(port, (uint8_t)value,
							value == NOT_KNOWN ? 0 : UINT8_MAX) != NULL;
}

struct block_effects read_block(const struct virtual_memory *space, uint64_t start, uint64_t end)
{
	uint64_t address = start, al = NOT_KNOWN, dx = NOT_KNOWN;
	struct block_effects block = { 0 };

	while (address != end && address - start < MAX_BLOCK_SIZE) {
		struct instruction next = instruction_at(space, address);

		block.last = next.kind;
		block.has_rare_opcode = next.kind == INSTRUCTION_SYSTEM && next.has_two_byte_opcode;
		block.ends_in_ud2 = next.is_ud2;
		block.loads_idt |=
			next.loads_idt && (end != NOT_KNOWN || !block.has_passed_conditional);
		if (next.kind == INSTRUCTION_UNKNOWN || next.kind == INSTRUCTION_DIRECT ||
		    next.kind == INSTRUCTION_INDIRECT || next.kind == INSTRUCTION_BREAKPOINT ||
		    (end == NOT_KNOWN &&
		     (next.kind == INSTRUCTION_HALT || next.kind == INSTRUCTION_SYSTEM)))
			break;
		block.has_reset_control_port |= next.operand == RESET_CONTROL_PORT;
		block.pauses |= next.pauses;
		block.reads_tsc |= next.reads_tsc;
		block.uses_pointer |= next.uses_pointer;
		block.stores_byte |= next.stores_byte;
		block.has_passed_conditional |= next.kind == INSTRUCTION_CONDITIONAL;
		if (next.kind == INSTRUCTION_OUT_TO_PORT || next.kind == INSTRUCTION_OUT_TO_DX)
			note_write(&block, next.kind == INSTRUCTION_OUT_TO_DX ? dx : next.operand,
				   al);
		if (next.kind == INSTRUCTION_SET_DX)
			dx = (uint16_t)next.operand;
		else if (next.kind == INSTRUCTION_SET_AL)
			al = (uint8_t)next.operand;
		else
			al = NOT_KNOWN;
		if (next.may_change_dx)
			dx = NOT_KNOWN;
		address += next.size;
	}
	block.is_whole = address == end;
	return block;
}
