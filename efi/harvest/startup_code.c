#include "efi/harvest/startup_code.h"

#include "boot/x86/paging.h"

#define ADDRESS_SIZE_PREFIX 0x67
#define MODRM_LGDT_ADDRESS_16 0x16
#define MODRM_LGDT_ADDRESS_32 0x15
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

bool holds_startup_code(struct ram_reader ram, uint64_t page)
{
	uint8_t code[STARTUP_CODE_SIZE];

	return ram.read(ram.context, page, code, sizeof(code)) && holds(code, is_real_mode_lgdt);
}

/* In megabytes of data, the three bytes of an lgdt alone could match by chance. */
static bool is_startup_code(struct ram_reader ram, uint64_t address)
{
	uint8_t code[STARTUP_CODE_SIZE];

	return ram_read_across_pages(ram, address - min_u64(address, sizeof(code) / 2), code,
				     sizeof(code)) &&
	       holds(code, is_real_mode_lgdt) && holds(code, is_mode_switch);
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

static enum cpu_starter starter_in_page(struct ram_reader ram, uint64_t page)
{
	uint8_t bytes[X86_PAGE_SIZE + sizeof(uint64_t)] = { 0 };
	enum cpu_starter found = STARTER_UNKNOWN;

	if (!ram.read(ram.context, page, bytes, X86_PAGE_SIZE))
		return found;
	for (size_t at = 0; at < X86_PAGE_SIZE; at += sizeof(uint32_t))
		found = (enum cpu_starter)max_u64(found, starter_by_marker(bytes + at));
	for (size_t at = 0; at < X86_PAGE_SIZE; at++)
		if (bytes[at] == 0x0f && (bytes[at + 1] == 0x01 || at + 1 == X86_PAGE_SIZE) &&
		    is_startup_code(ram, page + at))
			return STARTER_FOUND;
	return found;
}

enum cpu_starter cpu_starter_in(struct ram_reader ram, struct record_image image)
{
	enum cpu_starter found = STARTER_UNKNOWN;

	for (uint64_t page = align_down(image.base, X86_PAGE_SIZE);
	     page < image.base + image.size && found != STARTER_FOUND; page += X86_PAGE_SIZE)
		found = (enum cpu_starter)max_u64(found, starter_in_page(ram, page));
	return found;
}

/* A loader whose image has been overwritten may have had such code too. */
static bool loader_can_start_cpus(struct span journal, struct ram_reader ram)
{
	struct capture_reader reader = capture_records(journal);
	struct record_image image;
	struct record record;
	uint16_t signature;

	while (capture_next_of(&reader, RECORD_IMAGE, &record)) {
		record_read_head(&record, &image, sizeof(image));
		if (image.role >= IMAGE_LOADER &&
		    (!ram_read_across_pages(ram, image.base, &signature, sizeof(signature)) ||
		     signature != DOS_SIGNATURE || cpu_starter_in(ram, image) == STARTER_FOUND))
			return true;
	}
	return false;
}

bool kernel_can_start_cpus(const struct last_boot *last, const struct virtual_memory *space,
			   uint64_t address)
{
	uint64_t code;
	uint8_t byte;

	if (!virtual_memory_read(space, address, &byte, 1, &code))
		return true;
	struct record_image image = last_boot_image(last, &code);
	enum cpu_starter starter =
		cpu_starter_in(space->ram, image.size ? image : image_around(code));

	return starter == STARTER_FOUND || (starter == STARTER_UNKNOWN && !image.size &&
					    loader_can_start_cpus(last->journal, space->ram));
}
