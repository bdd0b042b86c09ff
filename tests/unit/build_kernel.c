#include "tests/unit/build_kernel.h"

#include "tests/unit/build_elf.h"
#include "tests/unit/build_kallsyms.h"

struct buffer build_vmlinux(bool has_kallsyms)
{
	static const struct built_kallsyms_layout layout = { "6.12", .has_absolute_per_cpu = true };
	struct buffer rodata = { 0 };

	blob_add_string(&rodata, STAND_IN);
	blob_add_string(&rodata, BANNER "\n");
	blob_add_string(&rodata, "Linux version %s is too old\n");
	if (has_kallsyms)
		build_kallsyms(&rodata, &layout);
	struct built_section sections[] = {
		{ ".text", BUILT_TEXT_ADDRESS, span_of_text("\xc3"), true },
		{ ".rodata", BUILT_RODATA_ADDRESS, buffer_span(rodata), false },
	};
	struct buffer vmlinux = build_elf(sections, COUNT_OF(sections));

	buffer_free(&rodata);
	return vmlinux;
}

/* One sector of setup code after the boot sector, and the payload 16 bytes into the rest. */
struct buffer build_bzimage(const char *packer, bool has_kallsyms)
{
	struct buffer vmlinux = build_vmlinux(has_kallsyms), file = { 0 };
	struct buffer payload = blob_from_tool(packer, buffer_span(vmlinux));

	if (!strstr(packer, "gzip"))
		blob_add_number(&payload, vmlinux.size, 4);
	blob_pad_to(&file, 0x300);
	blob_set(&file, 0x1f1, 1, 1);
	memcpy(file.data + 0x202, "HdrS\x0f\x02", 6);
	blob_set(&file, 0x20e, 0x100, 2);
	blob_set(&file, 0x248, 16, 4);
	blob_set(&file, 0x24c, payload.size, 4);
	blob_add_string(&file, VERSION);
	blob_pad_to(&file, 0x400 + 16);
	blob_add(&file, buffer_span(payload));
	buffer_free(&payload);
	buffer_free(&vmlinux);
	return file;
}
