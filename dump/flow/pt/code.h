/* The crashed machine's code in blocks that end at a branch, each decoded once. */
#pragma once

#include "dump/flow/pt/patch_site.h"
#include "dump/flow/pt/patching.h"

#define RECENT_BLOCKS 16384

enum __attribute__((packed)) block_end {
	BLOCK_BRANCHES,
	BLOCK_FALLS,   /* falls through, at a patch site's edge or the size limit */
	BLOCK_TRAPS,   /* only an exception leaves its last instruction */
	BLOCK_NO_CODE, /* from `last` on */
};

/* Why the walk cannot simply cross a block. */
enum block_trait {
	BLOCK_FORKS = 1 << 0,       /* starts a patch site whose variants differ in packets */
	BLOCK_IS_LOGGED = 1 << 1,   /* has a doubt or a patch sign to log */
	BLOCK_STARTS_SITE = 1 << 2, /* matters only while Linux applies alternatives */
	BLOCK_IS_FENTRY = 1 << 3,   /* starts an ftrace site that no tracer has hooked */
};

struct block {
	uint64_t start, last; /* of its first and its last instruction */
	uint64_t target;      /* of a direct branch */
	uint64_t boundaries;  /* a bit for each offset at which an instruction starts */
	/* Each of these is an index plus one, or 0. The first two only save a search. */
	uint32_t successors[2]; /* the blocks that last came after it: in line, and by its branch */
	uint32_t other_variant; /* the block that last took its place */
	uint32_t choice;        /* its patch site */
	enum block_end end;
	enum branch_type branch_type;
	uint16_t far_segment; /* of a direct far branch */
	uint8_t length;       /* of the last instruction */
	uint8_t bits, variant;
	uint8_t traits;      /* enum block_trait */
	uint8_t doubts;      /* enum doubt, for the path up to the next known address */
	uint8_t page_doubts; /* the same, unless the packets confirm its page */
	enum patch_sign sign;
};

/* A patch site, and the variant that the decoder currently assumes for it. */
struct patch_choice {
	struct patch_site site;
	uint8_t variant;
	bool depends_on_generation;
	uint32_t generation; /* when `variant` was chosen; other generations use their default */
	uint32_t settled_in; /* the epoch in which the other variants were ruled out */
};

/* Initialize to zero, except for the address space. */
struct code_cache {
	const struct address_space *space;
	LIST(struct block) blocks;
	LIST(struct patch_choice) choices;
	struct pair_map block_numbers, choice_numbers;
	struct pair_map rewrites;       /* address -> choice, for patches that no table lists */
	uint32_t recent[RECENT_BLOCKS]; /* blocks, by a hash of the address */
	struct block *previous;         /* what code_block() returned last, or NULL */
	struct precedents precedents;
	/* Counts the decoded loads of a descriptor table or control register. */
	size_t table_load_count;
	uint32_t generation;    /* odd before Linux has applied its alternatives, and even after */
	uint32_t epoch;         /* counts the times that the code may have changed */
	uint8_t watched_traits; /* with BLOCK_STARTS_SITE while Linux applies its alternatives */
};

static inline unsigned code_variant(const struct code_cache *code,
				    const struct patch_choice *choice)
{
	if (choice->generation == code->generation || !choice->depends_on_generation)
		return choice->variant;
	return code->generation % 2 ? choice->site.file_variant : 0;
}

static inline void code_choose(struct code_cache *code, uint32_t choice, uint8_t variant)
{
	code->choices.items[choice - 1].variant = variant;
	code->choices.items[choice - 1].generation = code->generation;
}

/* A bit for each other variant that the site may have now. */
unsigned code_rivals(const struct code_cache *code, uint32_t choice);

/* Where the number of the block at the address is remembered. It may be another block's. */
static inline uint32_t *code_link(struct code_cache *code, uint64_t address)
{
	struct block *previous = code->previous;

	if (previous && address == previous->last + previous->length)
		return &previous->successors[0];
	if (previous && address == previous->target)
		return &previous->successors[1];
	return &code->recent[(address ^ address >> 14) % RECENT_BLOCKS];
}

/* NULL unless the block with that number is the one wanted, in its site's current variant. */
static inline struct block *code_if_current(const struct code_cache *code, uint32_t number,
					    uint64_t address, unsigned bits)
{
	struct block *block = number ? &code->blocks.items[number - 1] : NULL;

	if (!block || block->start != address || block->bits != bits)
		return NULL;
	return !block->choice || block->variant ==
					 code_variant(code, &code->choices.items[block->choice - 1])
		       ? block
		       : NULL;
}

/* The slow half of code_block(). */
struct block *code_look_up(struct code_cache *code, uint64_t address, unsigned bits);

/* Returns the block, in its site's current variant. The pointer is valid until the next call. */
static inline const struct block *code_block(struct code_cache *code, uint64_t address,
					     unsigned bits)
{
	struct block *block = code_if_current(code, *code_link(code, address), address, bits);

	return code->previous = block ? block : code_look_up(code, address, bits);
}

void code_free(struct code_cache *code);

static inline bool block_has_instruction_at(const struct block *block, uint64_t address)
{
	return address - block->start < 64 && (block->boundaries >> (address - block->start) & 1);
}
