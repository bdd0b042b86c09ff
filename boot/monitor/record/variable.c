#include "boot/monitor/record/variable.h"

#include "boot/x86/paging.h"
#include "boot/x86/private_records.h"

/* Some firmware does not start with less free. Linux leaves as much. */
#define NVRAM_LEFT_FREE KIB(5)
/* For the variable's header and name. */
#define VARIABLE_OVERHEAD (KIB(8) - CATCH_VARIABLE_SIZE)
#define LEAST_USEFUL_SIZE KIB(1)

/* The next range that the OS has given a virtual address. */
static bool next_moved_range(const struct virtual_map *map, uint64_t *offset,
			     EFI_MEMORY_DESCRIPTOR *range)
{
	struct span all = span_first(HEAD_OF(map->descriptors), map->size);

	while (map->stride >= sizeof(*range) && span_read(all, *offset, range, sizeof(*range))) {
		*offset += map->stride;
		if (range->Attribute & EFI_MEMORY_RUNTIME)
			return true;
	}
	return false;
}

static bool is_in_runtime_code(const struct catch_context *context, uint64_t linear)
{
	EFI_MEMORY_DESCRIPTOR range;

	for (uint64_t offset = 0; next_moved_range(context->virtual_map, &offset, &range);)
		if (range.Type == EfiRuntimeServicesCode &&
		    in_range(linear, range.VirtualStart, range.NumberOfPages * X86_PAGE_SIZE))
			return true;
	return memory_ranges_reach(&context->runtime_code, linear);
}

/*
 * Runtime services are not reentrant, and one that was interrupted may be halfway through a write.
 */
static bool any_cpu_is_in_firmware(const struct catch_records *records)
{
	for (uint32_t i = 0; i < records->report->cpu_count; i++) {
		const struct cpu_state *state = &records->report->cpus[i]->state;

		if (state->source && x86_cpl(state) == 0 &&
		    is_in_runtime_code(records->context, state_instruction_address(state)))
			return true;
	}
	return false;
}

static bool has_unplaced_cpu(const struct catch_report *report)
{
	for (uint32_t i = 0; i < report->cpu_count; i++)
		if (report->cpus[i]->state.source &&
		    !cpu_state_knows(&report->cpus[i]->state, X86_RIP, UINT64_MAX))
			return true;
	return false;
}

/* After SetVirtualAddressMap, the firmware's pointers are the OS's addresses. */
static bool map_runtime_ranges(const struct virtual_map *map, struct spare_tables *spare)
{
	EFI_MEMORY_DESCRIPTOR range;

	for (uint64_t offset = 0; next_moved_range(map, &offset, &range);)
		if (!extra_map_add(spare,
				   (struct extra_mapping){ range.VirtualStart, range.PhysicalStart,
							   range.NumberOfPages * X86_PAGE_SIZE,
							   !(range.Attribute & EFI_MEMORY_WB) }))
			return false;
	return true;
}

/* Firmware before UEFI 2.0 cannot tell, and other firmware does not at run time. */
static uint64_t room_in_nvram(EFI_RUNTIME_SERVICES *runtime)
{
	UINT64 total, free, largest;

	if (runtime->Hdr.Revision >> 16 < 2 ||
	    EFI_ERROR(
		    runtime->QueryVariableInfo(CATCH_VARIABLE_ATTRIBUTES, &total, &free, &largest)))
		return CATCH_VARIABLE_SIZE;
	uint64_t room = min_u64(largest, free - min_u64(free, NVRAM_LEFT_FREE));

	return min_u64(room - min_u64(room, VARIABLE_OVERHEAD), CATCH_VARIABLE_SIZE);
}

/* Without save-captures, the variable says only that the boot crashed. */
static struct span compact(struct catch_context *context, struct span capture, uint64_t room)
{
	struct capture_writer writer = capture_begin(context->variable, room);
	struct capture_reader reader = capture_records(capture);
	struct record record;

	while (capture_next(&reader, &record)) {
		if (!context->saves_captures && record.type == RECORD_CATCH)
			record.tail.size = 0;
		if ((context->saves_captures || record.type == RECORD_BOOT ||
		     record.type == RECORD_CATCH) &&
		    (context->saves_memory || !record_is_private(&record)))
			capture_add(&writer, record);
	}
	return capture_written(&writer);
}

const char *variable_store(struct catch_context *context, const struct catch_records *records,
			   struct spare_tables *spare)
{
	EFI_RUNTIME_SERVICES *runtime = context->runtime;
	EFI_GUID guid = REGION_TABLE_GUID;

	if (any_cpu_is_in_firmware(records))
		return "a CPU was inside a runtime service, so another call is not safe";
	if (has_unplaced_cpu(records->report))
		return "a CPU's place is not known, and may be inside a runtime service";
	if (records->report->has_running_cpu)
		return "a CPU did not stop, and may be inside a runtime service";
	if (runtime->Hdr.Signature != EFI_RUNTIME_SERVICES_SIGNATURE)
		return "the crash has overwritten the firmware's runtime services";
	if (!map_runtime_ranges(context->virtual_map, spare))
		return "the OS's map of the runtime services is too large";
	uint64_t room = room_in_nvram(runtime);
	if (room < LEAST_USEFUL_SIZE)
		return "NVRAM is nearly full";
	struct span value = compact(context, capture_written(&records->capture), room);

	return EFI_ERROR(runtime->SetVariable(CATCH_VARIABLE_NAME, &guid, CATCH_VARIABLE_ATTRIBUTES,
					      value.size, (void *)value.data))
		       ? "the firmware refused the variable"
		       : NULL;
}
