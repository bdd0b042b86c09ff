#include "dump/analysis/causes/setter_query.h"

#include "boot/trace/linux_layout.h"

/* Kernels map all of RAM at an offset that is a multiple of this. */
#define DIRECT_MAP_ALIGNMENT MIB(1024)

static bool overlap(uint64_t a, uint64_t a_size, uint64_t b, uint64_t b_size)
{
	return in_range(a, b, b_size) || in_range(b, a, a_size);
}

/* If the range overlaps the field, gives the address at which the range sees the field. */
static bool hits(const struct setter_query *query, const struct watched_field *field,
		 uint64_t address, uint64_t size, uint64_t *seen_at)
{
	struct page_walk walk;

	*seen_at = field->linear;
	if (!field->is_page_entry && overlap(address, size, field->linear, field->size))
		return true;
	*seen_at = address - (field->size - 1) +
		   (field->physical - (address - (field->size - 1))) % X86_PAGE_SIZE;
	for (; field->has_physical && overlap(address, size, *seen_at, field->size);
	     *seen_at += X86_PAGE_SIZE) {
		page_walk(query->machine, *seen_at, ACCESS_SUPERVISOR, &walk);
		if (*seen_at == field->physical ||
		    (walk.is_mapped
			     ? walk.physical == field->physical
			     : *seen_at >= KERNEL_SPACE &&
				       (*seen_at - field->physical) % DIRECT_MAP_ALIGNMENT == 0))
			return true;
	}
	return false;
}

bool setter_query_watches(const struct setter_query *query, uint64_t address, uint64_t size)
{
	uint64_t seen_at;

	for (size_t i = 0; i < query->field_count; i++)
		if (hits(query, &query->fields[i], address, size, &seen_at))
			return true;
	return false;
}

static bool is_empty(const struct x86_check *check)
{
	return check->rule == RULE_PAGING ? check->walk.level && !check->walk.entry
					  : check->rule == RULE_GATE_EMPTY;
}

/*
 * The decisive bits among `bits` of a store of 8 bytes or fewer, which sees the field at `seen_at`.
 */
static uint64_t decisive_in_store(const struct watched_field *field,
				  const struct state_write *write, uint64_t seen_at, uint64_t bits)
{
	uint64_t start = write->address.bits;

	bits &= mask_of(8 * write->size);
	return field->decisive_bits & (seen_at >= start ? bits >> 8 * (seen_at - start) % 64
							: bits << 8 * (start - seen_at) % 64);
}

static bool shows_defect(const struct setter_query *query, const struct watched_field *field,
			 const struct state_write *write, uint64_t seen_at)
{
	if (!write->size || write->size > sizeof(uint64_t))
		return is_empty(query->check);
	return !write->value.on_stack &&
	       !decisive_in_store(field, write, seen_at, ~write->value.known);
}

/* Whether the store wrote other bytes than the field has now, so that a later one changed them. */
static bool is_superseded(const struct setter_query *query, const struct watched_field *field,
			  const struct state_write *write, uint64_t seen_at)
{
	const struct ram_reader *ram = &query->machine->ram;

	for (uint64_t i = 0; i < field->size && write->size <= sizeof(uint64_t); i++) {
		uint64_t shift = 8 * (seen_at + i - write->address.bits);
		/* The CPU itself sets the accessed and dirty bits, and a descriptor's busy bit. */
		uint8_t byte, fixed = i ? 0xff : field->is_page_entry ? 0x9f : 0xfc;

		if (shift < 8 * write->size && !write->value.on_stack && field->has_physical &&
		    ram->read(ram->context, field->physical + i, &byte, sizeof(byte)) &&
		    ((write->value.bits >> shift ^ byte) & write->value.known >> shift & fixed))
			return true;
	}
	return false;
}

static void take_store(struct setter_query *query, struct setter setter)
{
	uint64_t seen_at;

	if (write_is_unplaced(&setter.write)) {
		query->newest_unplaced_store = setter;
		query->store.is_in_doubt = !query->store.shows_defect;
	}
	for (size_t i = 0; i < query->field_count && is_exact(setter.write.address); i++) {
		const struct watched_field *field = &query->fields[i];

		if (!hits(query, field, setter.write.address.bits, max_u64(setter.write.size, 1),
			  &seen_at))
			continue;
		if (in_range(setter.write.size, 1, sizeof(uint64_t)) &&
		    !decisive_in_store(field, &setter.write, seen_at, UINT64_MAX))
			continue;
		setter.is_page_entry = field->is_page_entry;
		setter.shows_defect = shows_defect(query, field, &setter.write, seen_at);
		query->store = is_superseded(query, field, &setter.write, seen_at)
				       ? (struct setter){ 0 }
				       : setter;
	}
}

static void take_flushed_store(struct setter_query *query)
{
	struct setter setter = query->newest_unplaced_store;

	if (!query->field_count || !query->fields[0].is_page_entry)
		return;
	setter.is_page_entry = true;
	setter.shows_defect =
		shows_defect(query, query->fields, &setter.write, setter.write.address.bits);
	if (!is_superseded(query, query->fields, &setter.write, setter.write.address.bits))
		query->store = setter;
}

static void take_bit_write(struct setter_query *query, struct setter setter)
{
	const struct known_bits *value = &setter.write.value;
	uint64_t bits = query->control_bits;
	bool is_known = (value->known & bits) == bits;
	bool differs = (value->bits ^ query->machine->state->value[query->control]) & bits;

	if (is_known ? query->is_bit_known && !differs : setter.write.is_write_back)
		return;
	query->is_bit_known = is_known && !differs;
	query->bit_write = is_known && differs ? (struct setter){ 0 } : setter;
}

static bool is_watched_load(const struct setter_query *query, const struct state_write *write)
{
	if (write->kind == WRITE_SEGMENT)
		return query->segments >> write->segment & 1;
	if (write->kind != WRITE_CONTROL)
		return false;
	if (write->control == X86_CR0)
		return query->watches_cr3 && write->is_write_back &&
		       (write->value.bits & write->value.known & CR0_PG);
	return write->control == X86_CR3 ? query->watches_cr3
					 : write->control == X86_RSP && query->watches_stack;
}

bool setter_query_heeds(const struct setter_query *query, const struct state_write *write)
{
	if (write->kind == WRITE_MEMORY)
		return is_exact(write->address) &&
		       setter_query_watches(query, write->address.bits, max_u64(write->size, 1));
	if (write->kind == WRITE_STACK_USED)
		return query->watches_stack;
	return write->kind == WRITE_SEGMENT || is_watched_load(query, write) ||
	       (write->kind == WRITE_CONTROL && query->control_bits &&
		write->control == query->control);
}

static void clear_load(struct setter_query *query)
{
	query->load = (struct setter){ 0 };
	query->is_load_cleared = true;
}

/*
 * A descriptor that the table was built with is valid for some use, so the selector may be wrong.
 */
static bool excuses_store(const struct setter_query *query, const struct state_write *write)
{
	const struct x86_check *check = query->check;
	const struct state_write *store = &query->store.write;

	return write->kind == WRITE_SEGMENT && write->segment == check->segment &&
	       (check->rule == RULE_DESCRIPTOR_TYPE || check->rule == RULE_DESCRIPTOR_DPL) &&
	       overlap(store->address.bits, store->size, check->entry.address, check->entry.size);
}

void setter_query_write(struct setter_query *query, const struct state_write *write, int64_t branch)
{
	const struct x86_check *check = query->check;
	struct setter setter = { .write = *write, .branch = branch };

	if (excuses_store(query, write))
		query->store = (struct setter){ 0 };
	if (write->kind == WRITE_MEMORY) {
		take_store(query, setter);
	} else if (write->kind == WRITE_STACK_USED && query->watches_stack) {
		clear_load(query);
	} else if (write->kind == WRITE_INVLPG) {
		/* The store just before the flush of a page is the one that changed its entry. */
		if (check->rule == RULE_PAGING && is_exact(write->address) &&
		    write->address.bits / X86_PAGE_SIZE == check->address / X86_PAGE_SIZE &&
		    query->newest_unplaced_store.write.size == check->walk.entry_size &&
		    query->newest_unplaced_store.branch == branch)
			take_flushed_store(query);
	} else if (is_watched_load(query, write)) {
		query->load = setter;
		query->newest_unplaced_store = (struct setter){ 0 };
	} else if (write->kind == WRITE_CONTROL && query->control_bits &&
		   write->control == query->control) {
		take_bit_write(query, setter);
	}
}

void setter_query_code_ran(struct setter_query *query, uint64_t address)
{
	const struct x86_check *check = query->check;

	if (check->rule == RULE_PAGING && (check->access & ACCESS_FETCH) &&
	    address / X86_PAGE_SIZE == check->address / X86_PAGE_SIZE)
		clear_load(query);
}

void setter_query_event_delivered(struct setter_query *query)
{
	const struct x86_check *check = query->check;
	bool is_table = check->subject == SUBJECT_IDT || check->subject == SUBJECT_GDT;

	/* Another vector can work although this one's gate is missing, or beyond the limit. */
	if (is_table && check->is_delivery && check->rule != RULE_IDT_LIMIT &&
	    (query->is_load_enough || check->subject == SUBJECT_GDT))
		clear_load(query);
}

static const struct setter *newer_of(const struct setter *a, const struct setter *b)
{
	if (!a || !a->write.instruction)
		return b && b->write.instruction ? b : NULL;
	if (!b || !b->write.instruction)
		return a;
	return (a->branch != b->branch ? a->branch > b->branch
				       : a->write.instruction > b->write.instruction)
		       ? a
		       : b;
}

const struct setter *setter_query_answer(const struct setter_query *query)
{
	const struct x86_check *check = query->check;
	const struct setter *change =
		newer_of(query->store.is_in_doubt ? NULL : &query->store, &query->bit_write);

	if (!query->is_load_enough && query->newest_unplaced_store.write.instruction)
		return change;
	/* Clearing a table before it is loaded is no mistake, but writing a bad entry is. */
	return change && !is_empty(check) && check->rule != RULE_SELECTOR_LIMIT
		       ? change
		       : newer_of(change, &query->load);
}

bool setter_query_is_open(const struct setter_query *query)
{
	bool watches_load = query->segments || query->watches_cr3 || query->watches_stack;

	return !setter_query_answer(query) &&
	       (query->control_bits ||
		(watches_load && query->is_load_enough && !query->is_load_cleared) ||
		(query->field_count && !query->fields[0].is_page_entry));
}
