#include "tests/unit/build_pe.h"

#include <stdlib.h>

struct buffer build_pe(const char *source, bool is_64_bit, const char *link_options)
{
	char *command =
		xformat("as %s -o \"$IN.o\" && objcopy -O %s \"$IN.o\" && "
			"ld -m %s --no-leading-underscore --image-base %#x -e entry %s "
			"-o \"$IN.exe\" \"$IN.o\" && cat \"$IN.exe\" && rm \"$IN.o\" \"$IN.exe\"",
			is_64_bit ? "--64" : "--32", is_64_bit ? "pe-x86-64" : "pe-i386",
			is_64_bit ? "i386pep" : "i386pe", BUILT_PE_BASE, link_options);
	struct buffer file = blob_from_tool(command, span_of_text(source));

	free(command);
	return file;
}

struct buffer build_uki(struct span kernel)
{
	char *path = blob_save(kernel);
	char *source =
		xformat(".globl entry; entry: ret; .section .linux, \"a\"; .incbin \"%s\"\n", path);
	struct buffer file = build_pe(source, true, "-s");

	free(source);
	blob_remove(path);
	return file;
}
