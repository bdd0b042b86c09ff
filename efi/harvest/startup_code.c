#include "efi/harvest/startup_code.h"

#define OPERAND_SIZE_PREFIX 0x66
#define ADDRESS_SIZE_PREFIX 0x67
#define MODRM_LGDT_ADDRESS_16 0x16
#define MODRM_LGDT_ADDRESS_32 0x15

/*
 * An lgdt with an absolute address, as real mode encodes it. The mode switches of loaders are
 * 32-bit or 64-bit code, and edk2 starts CPUs with an lgdt through a register, so neither matches.
 */
static bool is_real_mode_lgdt(const uint8_t *code, size_t offset)
{
	size_t prefix = offset - (offset && code[offset - 1] == OPERAND_SIZE_PREFIX);
	bool has_wide_address = prefix && code[prefix - 1] == ADDRESS_SIZE_PREFIX;

	return code[offset] == 0x0f && code[offset + 1] == 0x01 &&
	       code[offset + 2] ==
		       (has_wide_address ? MODRM_LGDT_ADDRESS_32 : MODRM_LGDT_ADDRESS_16);
}

bool holds_startup_code(struct ram_reader ram, uint64_t page)
{
	uint8_t code[STARTUP_CODE_SIZE];

	if (!ram.read(ram.context, page, code, sizeof(code)))
		return false;
	for (size_t offset = 0; offset + 2 < sizeof(code); offset++)
		if (is_real_mode_lgdt(code, offset))
			return true;
	return false;
}
