#include "efi/harvest/startup_code.h"

#include "boot/x86/paging.h"

#define ADDRESS_SIZE_PREFIX 0x67
#define CS_PREFIX 0x2e
#define MODRM_LGDT_ADDRESS_16 0x16
#define LGDT_EXTENSION 2
#define FAR_JUMP_SIZE 8
#define DOS_SIGNATURE 0x5a4d

/* What a kernel's image holds to tell a boot loader which protocol it wants. */
static const struct {
	uint64_t value, mask;
	enum cpu_starter starter;
} protocol_markers[] = {
	{ 0x1badb002, UINT32_MAX, STARTER_NO_LOADER },         /* Multiboot */
	{ 0xe85250d6, UINT64_MAX, STARTER_NO_LOADER },         /* Multiboot 2, for x86 */
	{ 0xc7b1dd30df4c8b88, UINT64_MAX, STARTER_NO_LOADER }, /* any request to Limine */
	{ 0x95a67b819a1b857e, UINT64_MAX, STARTER_FOUND },     /* its MP request */
};

static bool is_lgdt(const uint8_t *code, size_t offset)
{
	uint8_t modrm = code[offset + 2];

	return code[offset] == 0x0f && code[offset + 1] == 0x01 && modrm < 0xc0 &&
	       (modrm >> 3 & 7) == LGDT_EXTENSION;
}

/* With an absolute 16-bit address, or a prefix that 32-bit and 64-bit code has no use for. */
static bool is_real_mode_lgdt(const uint8_t *code, size_t offset)
{
	uint8_t prefix = offset ? code[offset - 1] : 0;

	return is_lgdt(code, offset) &&
	       (code[offset + 2] == MODRM_LGDT_ADDRESS_16 || prefix == OPERAND_SIZE_PREFIX ||
		prefix == ADDRESS_SIZE_PREFIX || prefix == CS_PREFIX);
}

static bool is_selector(const uint8_t bytes[sizeof(uint16_t)])
{
	return bytes[0] && bytes[0] % 8 == 0 && !bytes[1];
}

/* In 16-bit code, an offset of four bytes needs a prefix, and so the selector comes sooner. */
static bool is_real_mode_far_jump(const uint8_t *code, size_t offset)
{
	if (offset + FAR_JUMP_SIZE > STARTUP_CODE_SIZE)
		return false;
	const uint8_t *jump = code + offset;

	return jump[0] == OPERAND_SIZE_PREFIX
		       ? jump[1] == OPCODE_FAR_JUMP && is_selector(jump + 6)
		       : jump[0] == OPCODE_FAR_JUMP && is_selector(jump + 3) &&
				 !is_selector(jump + 5);
}

/* A mov to CR0, or an lmsw. */
static bool is_mode_switch(const uint8_t *code, size_t offset)
{
	uint8_t opcode = code[offset + 1], modrm = code[offset + 2] & 0xf8;

	return code[offset] == 0x0f &&
	       ((opcode == 0x22 && modrm == 0xc0) || (opcode == 0x01 && modrm == 0xf0));
}

static bool holds(const uint8_t code[STARTUP_CODE_SIZE],
		  bool (*matches)(const uint8_t *code, size_t offset))
{
	for (size_t offset = 0; offset + 2 < STARTUP_CODE_SIZE; offset++)
		if (matches(code, offset))
			return true;
	return false;
}

/* Kernels and loaders switch modes in 32-bit and 64-bit code too, which starts no CPU. */
static bool loads_gdt_in_real_mode(const uint8_t code[STARTUP_CODE_SIZE])
{
	return holds(code, is_real_mode_lgdt) ||
	       (holds(code, is_lgdt) && holds(code, is_real_mode_far_jump));
}

bool holds_startup_code(struct ram_reader ram, uint64_t page)
{
	uint8_t code[STARTUP_CODE_SIZE];

	return ram.read(ram.context, page, code, sizeof(code)) && loads_gdt_in_real_mode(code);
}

/* In megabytes of data, the three bytes of an lgdt alone could match by chance. */
static bool is_startup_code(struct ram_reader ram, uint64_t address)
{
	uint8_t code[STARTUP_CODE_SIZE];

	return ram_read_across_pages(ram, address - min_u64(address, sizeof(code) / 2), code,
				     sizeof(code)) &&
	       loads_gdt_in_real_mode(code) && holds(code, is_mode_switch);
}

static enum cpu_starter starter_by_marker(const uint8_t bytes[sizeof(uint64_t)])
{
	uint64_t word;

	__builtin_memcpy(&word, bytes, sizeof(word));
	for (size_t i = 0; word && i < COUNT_OF(protocol_markers); i++)
		if ((word & protocol_markers[i].mask) == protocol_markers[i].value)
			return protocol_markers[i].starter;
	return STARTER_UNKNOWN;
}

static enum cpu_starter starter_in_page(const struct own_kernel *kernel, uint64_t page)
{
	uint8_t bytes[X86_PAGE_SIZE + sizeof(uint64_t)] = { 0 };
	enum cpu_starter found = STARTER_UNKNOWN;

	if (!own_kernel_read_page(kernel, page, bytes))
		return found;
	for (size_t at = 0; at < X86_PAGE_SIZE; at += sizeof(uint32_t))
		found = (enum cpu_starter)max_u64(found, starter_by_marker(bytes + at));
	for (size_t at = 0; at < X86_PAGE_SIZE; at++)
		if (bytes[at] == 0x0f && (bytes[at + 1] == 0x01 || at + 1 == X86_PAGE_SIZE) &&
		    is_startup_code(kernel->space->ram, page + at))
			return STARTER_FOUND;
	return found;
}

enum cpu_starter cpu_starter_in(const struct own_kernel *kernel)
{
	struct record_image image = kernel->image;
	enum cpu_starter found = STARTER_UNKNOWN;

	for (uint64_t page = align_down(image.base, X86_PAGE_SIZE);
	     page < image.base + image.size && found != STARTER_FOUND; page += X86_PAGE_SIZE)
		found = (enum cpu_starter)max_u64(found, starter_in_page(kernel, page));
	return found;
}

/* A loader whose image has been overwritten may have had such code too. */
static bool loader_can_start_cpus(const struct own_kernel *kernel)
{
	struct capture_reader reader = capture_records(kernel->space->last->journal);
	struct own_kernel loader;
	uint16_t signature;

	while (own_kernel_next_program(kernel->space, &reader, &loader))
		if (!ram_read_across_pages(kernel->space->ram, loader.image.base, &signature,
					   sizeof(signature)) ||
		    signature != DOS_SIGNATURE || cpu_starter_in(&loader) == STARTER_FOUND)
			return true;
	return false;
}

bool kernel_can_start_cpus(const struct own_kernel *kernel)
{
	enum cpu_starter starter = cpu_starter_in(kernel);

	return starter == STARTER_FOUND || own_kernel_is_damaged(kernel) ||
	       (starter == STARTER_UNKNOWN && !kernel->has_known_bounds &&
		loader_can_start_cpus(kernel));
}
