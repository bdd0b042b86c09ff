#include "boot/config/loaded_pe.h"

#define PE_POINTER_OFFSET 0x3c
#define SECTION_IS_EXECUTABLE 0x20000000U

struct section {
	char name[8];
	uint32_t size, offset;
	uint32_t unused[5];
	uint32_t flags;
};

/* False if `index` is past the last section. */
static bool read_section(struct span image, uint64_t index, struct section *section)
{
	uint32_t pe_offset;
	struct {
		char signature[4];
		uint16_t machine, section_count;
		uint32_t unused[3];
		uint16_t optional_header_size, characteristics;
	} header;

	return span_read(image, PE_POINTER_OFFSET, &pe_offset, sizeof(pe_offset)) &&
	       span_read(image, pe_offset, &header, sizeof(header)) &&
	       index < header.section_count &&
	       span_read(image,
			 pe_offset + sizeof(header) + header.optional_header_size +
				 index * sizeof(*section),
			 section, sizeof(*section));
}

static bool find_section(struct span image, const char name[8], struct section *section)
{
	for (uint64_t i = 0; read_section(image, i, section); i++)
		if (__builtin_memcmp(section->name, name, sizeof(section->name)) == 0)
			return true;
	return false;
}

bool loaded_pe_has_section(struct span image, const char name[8])
{
	struct section section;

	return find_section(image, name, &section);
}

struct span loaded_pe_section(struct span image, const char name[8])
{
	struct section section;

	return find_section(image, name, &section)
		       ? span_first(span_from(image, section.offset), section.size)
		       : (struct span){ 0 };
}

bool loaded_pe_has_code_in(struct span image, uint64_t first, uint64_t last)
{
	struct section section;

	for (uint64_t i = 0; read_section(image, i, &section); i++)
		if ((section.flags & SECTION_IS_EXECUTABLE) && last >= section.offset &&
		    first < (uint64_t)section.offset + section.size)
			return true;
	return false;
}
