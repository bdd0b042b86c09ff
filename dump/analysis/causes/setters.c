#include "dump/analysis/causes/setters.h"

#include <stdlib.h>
#include <string.h>

#include "dump/analysis/causes/setter_name.h"
#include "dump/flow/pt/trace.h"

/* Values are carried from block to block over the newest branches: first a few, then more. */
static const size_t followed_counts[] = { 2048, 32768 };
/* Older code is searched one distinct block at a time, in stretches of PT that grow from this. */
#define FIRST_OLDER_SIZE MIB(1)

struct search {
	const struct address_space *space;
	const struct trace *trace;
	const struct x86_machine *machine;
	LIST(struct setter_query) queries;
	struct basic_block block;
	int64_t branch;
	bool is_any_root; /* whatever CR3 holds at the time stands for the machine's */
};

static void take_write(void *context, const struct state_write *write)
{
	struct search *search = context;

	FOR_EACH(query, search->queries)
		setter_query_write(query, write, search->branch);
}

static bool is_watched(void *context, uint64_t address, uint64_t size)
{
	const struct search *search = context;

	FOR_EACH(query, search->queries)
		if (setter_query_watches(query, address, size))
			return true;
	return false;
}

static bool loads_cr3(const struct insn *insn)
{
	return insn_is(insn, ZYDIS_MNEMONIC_MOV) &&
	       insn->operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
	       insn->operands[0].reg.value == ZYDIS_REGISTER_CR3;
}

/* The code before a branch. One past the last branch stands for the code from there to `ip`. */
static bool read_block(struct search *search, size_t branch, uint64_t ip)
{
	const struct trace *trace = search->trace;
	struct basic_block *block = &search->block;
	const struct trace_branch *last = &trace->branches.items[trace->branches.count - 1];
	size_t count = 0;

	if (branch < trace->branches.count)
		return !address_space_is_firmware(search->space,
						  trace->branches.items[branch].from) &&
		       basic_block_before(block, search->space, trace, branch);
	basic_block_from(block, search->space, last->to, last->to_bits);
	while (count < block->count && block->insns[count].address != ip)
		count++;
	if (count == block->count || has_lost_its_tail(trace))
		return false;
	/* A repeated store may have done its damage before it faulted. */
	block->count = count + !!(block->insns[count].decoded.attributes & ZYDIS_ATTRIB_HAS_REP);
	return true;
}

/* 0 if there is none from `first` on. */
static size_t last_cr3_load(struct search *search, size_t first, uint64_t ip)
{
	const struct trace_branch *branches = search->trace->branches.items;
	size_t count = search->trace->branches.count, found = 0;
	struct pair_map seen = { 0 };

	for (size_t i = count; i >= first && !found && !search->is_any_root; i--) {
		if ((i < count && (*pair_map_at(&seen, branches[i - 1].to, branches[i].from))++) ||
		    !read_block(search, i, ip))
			continue;
		for (size_t j = 0; j < search->block.count; j++)
			found = loads_cr3(&search->block.insns[j]) ? i : found;
	}
	pair_map_free(&seen);
	return found;
}

static void execute_block(struct write_follower *follower, const struct basic_block *block)
{
	/* A call in the middle of a block is in the file only: the kernel had patched it out. */
	for (size_t i = 0; i < block->count; i++)
		if (i + 1 == block->count || !is_call(block->insns[i].branch_type))
			write_follower_execute(follower, &block->insns[i]);
}

static void note_branch(struct search *search, const struct trace_branch *branch)
{
	FOR_EACH(query, search->queries)
		if (branch->type == BRANCH_INTERRUPT)
			setter_query_event_delivered(query);
		else
			setter_query_code_ran(query, branch->from);
}

static void follow_newest(struct search *search, size_t first, uint64_t ip)
{
	const struct trace *trace = search->trace;
	size_t cr3_load = last_cr3_load(search, first, ip);
	struct write_follower follower = { .machine = search->machine,
					   .take = take_write,
					   .is_watched = is_watched,
					   .context = search,
					   .has_final_cr3 = !cr3_load };

	for (size_t i = first; i <= trace->branches.count; i++) {
		search->branch = (int64_t)i;
		follower.is_last_cr3_load = i == cr3_load || search->is_any_root;
		if (read_block(search, i, ip)) {
			execute_block(&follower, &search->block);
		} else {
			write_follower_forget(&follower);
			take_write(search, &(struct state_write){ .instruction = UINT64_MAX });
		}
		if (i == trace->branches.count)
			break;
		const struct trace_branch *branch = &trace->branches.items[i];

		note_branch(search, branch);
		if (branch->type == BRANCH_INTERRUPT)
			write_follower_interrupt(&follower, branch->from);
		else if (branch->type == BRANCH_IRET)
			write_follower_resume(&follower, branch->to);
	}
	write_follower_free(&follower);
}

/* What a block writes whatever the registers held, as far as any query heeds it. */
struct block_writes {
	LIST(struct state_write) all;
	bool ends_unplaced; /* the last of them is a store to an unknown place */
};

struct older_search {
	struct search *search;
	struct trace_branch pair[2];
	struct pair_map indices; /* of `blocks`, from 1 */
	LIST(struct block_writes) blocks;
	size_t count;
	/* The same of all the blocks so far, so another such store adds nothing. */
	bool ends_unplaced;
};

static void keep_write(void *context, const struct state_write *write)
{
	struct older_search *older = context;
	struct block_writes *writes = &older->blocks.items[older->blocks.count - 1];
	bool is_unplaced = write_is_unplaced(write);
	bool is_heeded = is_unplaced && !writes->ends_unplaced;

	FOR_EACH(query, older->search->queries)
		is_heeded |= setter_query_heeds(query, write);
	if (!is_heeded)
		return;
	LIST_ADD(writes->all, *write);
	writes->ends_unplaced = is_unplaced;
}

/* Old code is not assumed to have seen any memory as it was at the end. */
static bool is_never_final(void *context, uint64_t address, uint64_t size)
{
	(void)context, (void)address, (void)size;
	return true;
}

static const struct block_writes *writes_of_block(struct older_search *older)
{
	struct search *search = older->search;
	size_t *index = pair_map_at(&older->indices, older->pair[0].to, older->pair[1].from);

	if (!*index) {
		struct write_follower follower = { .machine = search->machine,
						   .take = keep_write,
						   .is_watched = is_never_final,
						   .context = older };
		const struct trace two = { .branches = { older->pair, 2 } };

		LIST_ADD(older->blocks, { 0 });
		*index = older->blocks.count;
		if (!address_space_is_firmware(search->space, older->pair[1].from) &&
		    basic_block_before(&search->block, search->space, &two, 1))
			execute_block(&follower, &search->block);
		write_follower_free(&follower);
	}
	return &older->blocks.items[*index - 1];
}

static void take_older_branch(void *context, const struct trace_branch *branch, bool is_listed)
{
	struct older_search *older = context;
	struct search *search = older->search;

	if (!is_listed)
		return;
	older->pair[0] = older->pair[1];
	older->pair[1] = *branch;
	search->branch = (int64_t)older->count++;
	if (search->branch && !branch->after_gap) {
		const struct block_writes *writes = writes_of_block(older);

		FOR_EACH(write, writes->all) {
			if (!older->ends_unplaced || !write_is_unplaced(write))
				take_write(search, write);
			older->ends_unplaced = write_is_unplaced(write);
		}
	}
	note_branch(search, branch);
}

static bool is_open(const struct search *search)
{
	FOR_EACH(query, search->queries)
		if (setter_query_is_open(query))
			return true;
	return false;
}

/* Numbers the branches of a search over older PT as the decoded ones are numbered. */
static void renumber(struct setter_query *query, int64_t shift)
{
	query->store.branch += shift;
	query->load.branch += shift;
	query->bit_write.branch += shift;
	query->newest_unplaced_store.branch += shift;
}

/*
 * Goes over the whole trace with up to `older_size` bytes of older PT. It answers only the open
 * queries, for which following the newest values has shown nothing.
 */
static void search_older(struct search *search, const struct setter_query *fresh, size_t older_size)
{
	struct search whole = *search;
	struct older_search older = { .search = &whole };

	whole.queries.items = NULL;
	whole.queries.count = 0;
	for (size_t i = 0; i < search->queries.count; i++)
		LIST_ADD(whole.queries, fresh[i]);
	trace_replay(search->trace, search->space, older_size,
		     (struct branch_sink){ take_older_branch, &older, NULL });
	for (size_t i = 0; i < search->queries.count; i++)
		if (setter_query_is_open(&search->queries.items[i])) {
			search->queries.items[i] = whole.queries.items[i];
			renumber(&search->queries.items[i],
				 (int64_t)search->trace->branches.count - (int64_t)older.count);
		}
	search->block = whole.block;
	FOR_EACH(writes, older.blocks)
		free(writes->all.items);
	free(older.blocks.items);
	pair_map_free(&older.indices);
	free(whole.queries.items);
}

static bool has_unanswered_field(const struct search *search)
{
	FOR_EACH(query, search->queries)
		if (query->field_count && !setter_query_answer(query))
			return true;
	return false;
}

static void run_search(struct search *search, const struct setter_query *fresh, uint64_t ip)
{
	const struct trace *trace = search->trace;
	size_t first = trace->branches.count;

	for (size_t i = 0; i < COUNT_OF(followed_counts) && first > 1; i++) {
		if (i && !is_open(search) && !has_unanswered_field(search))
			return;
		first = trace->branches.count -
			min_u64(trace->branches.count - 1, followed_counts[i]);
		memcpy(search->queries.items, fresh, search->queries.count * sizeof(*fresh));
		follow_newest(search, first, ip);
	}
	if (trace->branches.count == 1)
		follow_newest(search, 1, ip);
	if (first == 1 && !trace->pt.listed_from)
		return;
	for (size_t size = 0; is_open(search); size = max_u64(size * 8, FIRST_OLDER_SIZE)) {
		search_older(search, fresh, size);
		if (size >= trace->pt.listed_from)
			break;
	}
}

void find_setters(struct finding *finding, const struct address_space *space,
		  const struct x86_machine *machine, uint64_t ip, const struct insn_fault *faults,
		  struct cause *causes, size_t count)
{
	struct search search = { .space = space, .trace = finding->flow.trace, .machine = machine };

	if (!count || !search.trace || !search.trace->branches.count || search.trace->filter)
		return;
	struct setter_query *fresh = xcalloc(count, sizeof(*fresh));

	for (size_t i = 0; i < count; i++)
		LIST_ADD(search.queries, fresh[i] = setter_query_for(machine, &faults[i]));
	run_search(&search, fresh, ip);
	for (size_t i = 0; i < count; i++) {
		const struct setter *setter = setter_query_answer(&search.queries.items[i]);

		if (setter)
			name_setter(finding, space, *setter, &causes[i]);
	}
	basic_block_free(&search.block);
	free(search.queries.items);
	free(fresh);
}

bool find_store_over_root(struct finding *finding, const struct address_space *space,
			  const struct x86_machine *machine, uint64_t ip,
			  const struct insn_fault faults[2], struct cause *cause)
{
	struct search search = { .space = space,
				 .trace = finding->flow.trace,
				 .machine = machine,
				 .is_any_root = true };
	size_t count = search.trace->branches.count;

	for (size_t i = 0; i < 2; i++)
		LIST_ADD(search.queries, setter_query_for(machine, &faults[i]));
	follow_newest(&search, count - min_u64(count - 1, followed_counts[0]), ip);
	const struct setter_query *queries = search.queries.items;
	bool is_found = queries[0].store.write.instruction && queries[1].store.write.instruction;

	if (is_found)
		name_setter(finding, space, queries[1].store, cause);
	basic_block_free(&search.block);
	free(search.queries.items);
	return is_found;
}
