/* What lay at each address of the crashed machine: its name, its source line and its code. */
#pragma once

#include "dump/decode/insn.h"
#include "dump/symbols/library.h"
#include "dump/symbols/placement.h"

/* A file that the user named. */
struct file_request {
	const char *path;
	enum binary_kind kind;
	bool has_bias;
	uint64_t bias;
};

struct file_requests {
	LIST(struct file_request) all;
};

struct atlas {
	const struct crash *crash;
	struct memory_copy memory;
	struct placements placements;
};

/* False if a requested file cannot be read. One that does not fit gets a warning. Free it either
 * way. */
MUST_CHECK bool atlas_build(struct atlas *atlas, struct crash *crash,
			    const struct file_requests *requests, struct library *library,
			    struct error *error);
void atlas_free(struct atlas *atlas);

struct place {
	uint64_t address;
	const char *image, *symbol; /* NULL if not known */
	bool has_offset;
	uint64_t offset; /* from the symbol, or without one from the image's base */
};

struct place atlas_place(const struct atlas *atlas, uint64_t address);
struct source_lines atlas_lines(const struct atlas *atlas, uint64_t address);

/* Of a return thunk or a retpoline. The name may be NULL. */
bool is_thunk_name(const char *name);
bool atlas_is_thunk(const struct atlas *atlas, uint64_t address);

/* As "symbol+0x11", "image+0x3011" or the bare address. To be freed. */
char *place_text(struct place place);

enum code_origin {
	CODE_NONE,
	CODE_UNCHECKED_MEMORY, /* saved by the shim, and neither a branch nor a file confirms it */
	CODE_FILE,
	CODE_MEMORY,
};

enum code_origin atlas_decode(const struct atlas *atlas, uint64_t address, unsigned bits,
			      struct insn *insn);

/* The address of a call that ends at that one, a direct call if there is any. Else 0. */
uint64_t atlas_call_before(const struct atlas *atlas, uint64_t address, unsigned bits);

/* What the shim saved there, if a branch or a file confirms the page. */
struct span atlas_trusted_bytes(const struct atlas *atlas, uint64_t address);

/* NULL if no file lies there. */
const struct placement *atlas_placement_at(const struct atlas *atlas, uint64_t address);

/* Empty unless a placed file has bytes there. */
struct span atlas_file_bytes(const struct atlas *atlas, uint64_t address);

/* The site, if Linux may have rewritten the file's instruction there. */
const struct linux_patch *atlas_patch_at(const struct atlas *atlas, uint64_t address);

enum ground {
	GROUND_UNKNOWN,
	GROUND_IMAGE, /* inside an image, but there is no file to say which part */
	GROUND_CODE,
	GROUND_DATA,
};

enum ground atlas_ground(const struct atlas *atlas, uint64_t address);

/* Whether it lies in the firmware or the shim, and so outside what is being debugged. */
bool atlas_is_bystander(const struct atlas *atlas, uint64_t address);

/* Of the image that lies there, or 0. */
uint64_t atlas_load_address(const struct atlas *atlas, uint64_t address);

/* The mode of the file that lies there, or 64. */
unsigned atlas_usual_bits(const struct atlas *atlas, uint64_t address);
