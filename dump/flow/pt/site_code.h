/*
 * The bytes of a place that Linux patches: in the file, in saved memory, and as Linux makes them.
 */
#pragma once

#include "dump/linux/module_file.h"
#include "dump/symbols/address_space.h"

#define MAX_SITE_SIZE UINT8_MAX
#define OPCODE_CALL 0xe8
#define OPCODE_JUMP 0xe9
#define OPCODE_SHORT_JUMP 0xeb
#define NEAR_BRANCH_SIZE 5

/* A patch of the kernel or of a module. The functions here take and give run-time addresses. */
struct placed_patch {
	const struct placement *placement;
	const struct linux_patch *patch;
};

struct site_code {
	uint8_t bytes[MAX_SITE_SIZE];
};

static inline uint64_t patch_address(struct placed_patch site)
{
	return site.patch->address + site.placement->bias;
}

/* 0 if it has none. */
static inline uint64_t patch_target(struct placed_patch site)
{
	return site.patch->target ? site.patch->target + site.placement->bias : 0;
}

/* Whether the address is a placeholder in a module's file, and not a real kernel address. */
static inline bool is_unresolved(struct placed_patch site, uint64_t address)
{
	return site.placement->binary->asked_as == BINARY_MODULE &&
	       module_address_is_parked(address);
}

/* A site's patches are adjacent in the table, in the order in which they apply. */
const struct linux_patch *first_patch_of_site(struct placed_patch site);
const struct linux_patch *last_patch_of_site(struct placed_patch site);

struct span site_in_file(struct placed_patch site);
/* Empty unless the whole site survived in a page that is trusted. */
struct span site_in_memory(const struct address_space *space, struct placed_patch site);

struct site_code site_of_nops(void);
/* Pads with nops, and keeps the branches that leave the code pointing where they did. */
struct site_code site_moved(struct span code, uint64_t from, uint64_t to);
struct site_code site_branching(struct placed_patch site, uint8_t opcode, uint64_t target);
/* The replacement code of an alternative, moved to the site. */
struct site_code site_replacement(struct placed_patch site);

/* The slot of pv_ops that the file calls through there, or 0. */
uint64_t site_paravirt_slot(struct placed_patch site);

static inline bool starts_with_jump(struct span code)
{
	return code.size && (code.data[0] == OPCODE_JUMP || code.data[0] == OPCODE_SHORT_JUMP);
}
