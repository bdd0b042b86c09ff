#include "boot/monitor/record/records.h"

#include "boot/trace/linux_layout.h"
#include "boot/x86/cpu_place.h"
#include "boot/x86/paging.h"

/* Enough for a few frames, in a variable that has room for little else. */
#define STACK_TOP_SIZE 704
/* Linux's stacks have this size. */
#define STACK_SIZE KIB(16)
#define OTHER_STACK_SIZE KIB(2)
#define FIRST_PLACES 16
/* A longer way from one branch to the next means that the records do not belong together. */
#define LONGEST_STRAIGHT_CODE KIB(2)
#define LONGEST_INSTRUCTION 15

static bool read_ram(void *context, uint64_t physical, void *bytes, size_t size)
{
	if (memory_ranges_reach(context, physical) < size)
		return false;
	/* NOLINTNEXTLINE(clang-analyzer-unix.cstring.NullArg): real mode has its vectors at 0. */
	__builtin_memcpy(bytes, (const void *)physical, size);
	return true;
}

static const struct cpu_slot *slots_of(const struct catch_context *context)
{
	return region_at(context->region, context->layout.slots);
}

/* Captures number the CPUs as the region's slots do. A CPU without a slot comes after those. */
static uint32_t number_of(const struct catch_records *records, uint32_t index)
{
	const struct catch_context *context = records->context;

	for (uint32_t i = 0; i < context->layout.cpu_count; i++)
		if (context->apic_ids[i] == records->report->cpus[index]->identity.apic_id)
			return i;
	return context->layout.cpu_count + index;
}

static struct trace_settings armed_on(const struct catch_context *context, uint32_t number)
{
	if (!number)
		return context->boot.armed;
	return number < context->layout.cpu_count ? slots_of(context)[number].armed
						  : (struct trace_settings){ 0 };
}

/* No reset lies between the last branch and the reading, so none of its doubts apply. */
static struct lbr_state state_at_catch(const struct lbr_snapshot *lbr)
{
	struct lbr_state state = lbr->state;

	state.flags = (state.flags & ~(uint32_t)LBR_WAS_RUNNING) | LBR_TOS_IS_VALID;
	state.layout.traits &= (uint8_t) ~(LBR_LOST_AT_RESET | LBR_UNDEFINED_AFTER_RESET);
	return state;
}

static void add_lbr(struct catch_records *records, const struct caught_cpu *cpu, uint32_t number,
		    struct branch_list *branches)
{
	struct record_lbr lbr = { .summary.armed = armed_on(records->context, number),
				  .state = state_at_catch(&cpu->lbr) };

	branches->count = 0;
	if (!lbr.state.depth || !(lbr.summary.armed.recorders & RECORDER_LBR))
		return;
	/* SVM keeps the branches with RIP, and loses them with it. */
	bool is_lost = !cpu_state_knows(&cpu->state, X86_RIP, UINT64_MAX);

	lbr_decode(&lbr.state, cpu->lbr.entries, branches);
	lbr.summary.reason = is_lost                              ? REASON_LOST_AT_SHUTDOWN
			     : lbr.state.flags & LBR_READ_FAULTED ? REASON_MSR_FAULT
			     : branches->count                    ? REASON_NONE
								  : REASON_NOTHING_RECORDED;
	lbr.summary.ended = lbr.summary.reason == REASON_NONE ? END_RESET : END_UNKNOWN;
	capture_add(&records->capture,
		    (struct record){ RECORD_LBR, number, HEAD_OF(lbr),
				     span_of(cpu->lbr.entries,
					     lbr.state.depth * sizeof(struct raw_branch)) });
}

static void add_cpu(struct catch_records *records, uint32_t index, struct branch_list *branches)
{
	const struct caught_cpu *cpu = records->report->cpus[index];
	struct capture_writer *capture = &records->capture;
	uint32_t number = number_of(records, index);
	struct record_pt pt = { .found = cpu->pt };

	if (cpu->state.source)
		capture_add(
			capture,
			(struct record){ RECORD_CPU_STATE, number, HEAD_OF(cpu->state), { 0 } });
	add_lbr(records, cpu, number, branches);
	pt.found.control &= ~PT_ENABLE;
	if (pt.found.output_base)
		capture_add(capture, (struct record){ RECORD_PT, number, HEAD_OF(pt), { 0 } });
	/* The next boot can identify every CPU that the firmware starts. */
	if (number >= records->context->layout.cpu_count)
		capture_add(capture,
			    (struct record){ RECORD_CPU, number, HEAD_OF(cpu->identity), { 0 } });
}

void records_add_catch(struct catch_records *records)
{
	const struct catch_context *context = records->context;
	const struct catch_report *report = records->report;

	/* This replaces the published capture. The next boot needs the other half for the rings. */
	records->capture = capture_begin(region_at(context->region, context->layout.capture),
					 context->layout.capture.size / 2);
	records->journal = region_span(context->region, context->layout.journal);
	records->saver = (struct memory_saver){ .capture = &records->capture,
						.ram = { read_ram, (void *)&context->ram },
						.flags = MEMORY_IS_EXACT };
	capture_add(&records->capture, (struct record){ RECORD_BOOT, 0, HEAD_OF(context->boot),
							span_of_text(context->loader) });
	capture_add(&records->capture,
		    (struct record){ RECORD_CATCH, number_of(records, 0), HEAD_OF(report->head),
				     span_of(report->chain,
					     report->chain_length * sizeof(*report->chain)) });
	add_cpu(records, 0, &records->branches);
}

/* Whether any CPU was in that range, or the one that died had just been. */
static bool is_involved(const struct catch_records *records, uint64_t base, uint64_t size)
{
	const struct catch_report *report = records->report;
	bool is_inside = false;

	for (uint32_t i = 0; i < report->cpu_count; i++)
		is_inside |=
			in_range(state_instruction_address(&report->cpus[i]->state), base, size);
	for (uint32_t i = 0; i < report->chain_length; i++)
		is_inside |= in_range(report->chain[i].ip, base, size);
	for (uint32_t i = 0; i < records->branches.count; i++)
		is_inside |= in_range(records->branches.branches[i].from, base, size) ||
			     in_range(records->branches.branches[i].to, base, size);
	return is_inside;
}

static bool is_needed_for_names(const struct catch_records *records, const struct record *record)
{
	struct record_module module;
	struct record_image image;

	if (record->type == RECORD_IMAGE) {
		record_read_head(record, &image, sizeof(image));
		return image.role == IMAGE_LOADER || is_involved(records, image.base, image.size);
	}
	if (record->type != RECORD_MODULE || !records->is_journals_kernel)
		return false;
	record_read_head(record, &module, sizeof(module));
	return is_involved(records, module.text.base, module.text.size) ||
	       is_involved(records, module.init_text.base, module.init_text.size);
}

/* The journal is lost with RAM, so what names the crash is copied from it. */
void records_add_images(struct catch_records *records)
{
	struct capture_reader reader = capture_records(records->journal);
	struct record record;

	while (capture_next(&reader, &record))
		if (is_needed_for_names(records, &record))
			capture_add(&records->capture, record);
}

void records_add_fault_memory(struct catch_records *records)
{
	records->saver.has_user_code = records->kernel.range_size;
	note_stacks(&records->saver, dead_state(records), STACK_SIZE);
	save_fault_memory(&records->saver, dead_state(records), records->report->chain,
			  records->report->chain_length);
	save_stack(&records->saver, dead_state(records), STACK_TOP_SIZE);
}

static void add_places(struct catch_records *records, uint32_t first, uint32_t end)
{
	for (uint32_t i = first; i < min_u64(end, records->report->cpu_count); i++) {
		struct record_cpu_place place = cpu_place_of(&records->report->cpus[i]->state);

		if (cpu_state_knows(&records->report->cpus[i]->state, X86_RIP, UINT64_MAX))
			capture_add(&records->capture, (struct record){ RECORD_CPU_PLACE,
									number_of(records, i),
									HEAD_OF(place),
									{ 0 } });
	}
}

void records_add_first_places(struct catch_records *records)
{
	add_places(records, 1, 1 + FIRST_PLACES);
}

/* Where code lies that the page tables no longer map, as after a bad CR3. */
static bool locate_unmapped_code(const struct catch_records *records, struct record_code *code)
{
	const struct record_kernel *kernel = &records->kernel;
	struct capture_reader reader = capture_records(records->journal);
	struct record_image image;
	struct record record;

	code->physical = code->address - (code->address >= UPPER_HALF ? kernel->virtual_offset : 0);
	if (kernel->range_size)
		return in_range(code->physical, kernel->range_base, kernel->range_size);
	while (capture_next_of(&reader, RECORD_IMAGE, &record)) {
		record_read_head(&record, &image, sizeof(image));
		if (in_range(code->physical, image.base, image.size))
			return true;
	}
	return false;
}

static bool has_code_record(const struct catch_records *records, uint64_t address)
{
	struct capture_reader reader = capture_records(capture_written(&records->capture));
	struct record_code code;
	struct record record;

	while (capture_next_of(&reader, RECORD_CODE, &record)) {
		record_read_head(&record, &code, sizeof(code));
		if (code.address == address)
			return true;
	}
	return false;
}

static void add_code(struct catch_records *records, const struct cpu_state *state, uint64_t start,
		     uint64_t size)
{
	struct x86_machine machine = { state, records->saver.ram };
	uint8_t bytes[CODE_BLOCK_SIZE];
	struct page_walk walk;

	for (uint64_t done = 0; done < start % CODE_BLOCK_SIZE + size; done += CODE_BLOCK_SIZE) {
		struct record_code code = { .address = align_down(start, CODE_BLOCK_SIZE) + done };

		page_walk(&machine, code.address, ACCESS_SUPERVISOR, &walk);
		if (walk.is_mapped)
			save_code_block(&records->saver, state, code.address);
		else if (locate_unmapped_code(records, &code) &&
			 !has_code_record(records, code.address) &&
			 read_ram(machine.ram.context, code.physical, bytes, sizeof(bytes)))
			capture_add(
				&records->capture,
				(struct record){ RECORD_CODE, 0, HEAD_OF(code), HEAD_OF(bytes) });
	}
}

/* Newest first: the instruction, the code that led to it, and so on back through the branches. */
static void add_executed_code(struct catch_records *records, const struct cpu_state *state,
			      const struct branch_list *list)
{
	uint64_t end = state_instruction_address(state);

	add_code(records, state, end - min_u64(end, LONGEST_INSTRUCTION),
		 UINT64_C(2) * LONGEST_INSTRUCTION);
	for (uint32_t i = list->count; i-- > 0;) {
		uint64_t start = list->branches[i].to;

		add_code(records, state, start,
			 (end - start <= LONGEST_STRAIGHT_CODE ? end - start : 0) +
				 LONGEST_INSTRUCTION);
		end = list->branches[i].from;
		add_code(records, state, end, LONGEST_INSTRUCTION);
	}
}

void records_add_branch_code(struct catch_records *records)
{
	add_executed_code(records, dead_state(records), &records->branches);
}

static void add_journals_notes(struct catch_records *records)
{
	struct capture_reader reader = capture_records(records->journal);
	struct record record;

	while (records->is_journals_kernel && capture_next(&reader, &record))
		if (record.type == RECORD_LINUX || record.type == RECORD_OOPS)
			capture_add(&records->capture, record);
}

void records_add_the_rest(struct catch_records *records)
{
	const struct catch_report *report = records->report;
	struct branch_list branches;

	add_places(records, 1 + FIRST_PLACES, report->cpu_count);
	add_journals_notes(records);
	save_stack(&records->saver, dead_state(records), STACK_SIZE);
	save_descriptor_tables(&records->saver, dead_state(records));
	for (uint32_t i = 1; i < report->cpu_count; i++) {
		add_cpu(records, i, &branches);
		if (!report->cpus[i]->state.source)
			continue;
		note_stacks(&records->saver, &report->cpus[i]->state, OTHER_STACK_SIZE);
		add_executed_code(records, &report->cpus[i]->state, &branches);
		save_stack(&records->saver, &report->cpus[i]->state, OTHER_STACK_SIZE);
	}
}
