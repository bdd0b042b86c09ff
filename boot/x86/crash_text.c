#include "boot/x86/crash_text.h"

#include "boot/config/format.h"
#include "boot/trace/capture.h"
#include "boot/x86/capture_state.h"
#include "boot/x86/describe.h"
#include "boot/x86/state_memory.h"

#define MOST_EVENTS 8
#define PLACE_SIZE 72

static struct span file_name_of(struct span path)
{
	size_t start = path.size;

	while (start && path.data[start - 1] != '\\')
		start--;
	return span_from(path, start);
}

static bool place_in_module(struct span capture, uint64_t address, struct image_place *place)
{
	struct capture_reader reader = capture_records(capture);
	struct record_module module;
	struct record record;
	bool is_found = false;

	while (capture_next_of(&reader, RECORD_MODULE, &record)) {
		record_read_head(&record, &module, sizeof(module));
		module.name[sizeof(module.name) - 1] = '\0';
		bool is_init = in_range(address, module.init_text.base, module.init_text.size);

		if (!is_init && !in_range(address, module.text.base, module.text.size))
			continue;
		format(place->name, sizeof(place->name), "%s%s", module.name,
		       is_init ? ".init" : "");
		place->offset = address - (is_init ? module.init_text.base : module.text.base);
		is_found = true;
	}
	return is_found;
}

bool image_place_of(struct span capture, uint64_t address, struct image_place *place)
{
	struct capture_reader reader = capture_records(capture);
	struct record_image image;
	struct record record;
	bool is_found = false;

	while (capture_next_of(&reader, RECORD_IMAGE, &record)) {
		struct span name = file_name_of(record.tail);

		record_read_head(&record, &image, sizeof(image));
		if (!in_range(address, image.base, image.size) || !name.size)
			continue;
		format(place->name, sizeof(place->name), "%.*s",
		       (int)min_u64(name.size, sizeof(place->name)), name.data);
		place->offset = address - image.base;
		is_found = true;
	}
	return place_in_module(capture, address, place) || is_found;
}

static void describe_place(struct span capture, uint64_t address, char text[PLACE_SIZE])
{
	struct record_kernel kernel;
	struct image_place place;

	if (capture_find_head(capture, RECORD_KERNEL, &kernel, sizeof(kernel)) &&
	    (in_range(address, kernel.range_base, kernel.range_size) ||
	     in_range(address - kernel.virtual_offset, kernel.range_base, kernel.range_size)))
		format(text, PLACE_SIZE, "0x%lx Linux", address);
	else if (image_place_of(capture, address, &place))
		format(text, PLACE_SIZE, "0x%lx %s+0x%lx", address, place.name, place.offset);
	else
		format(text, PLACE_SIZE, "0x%lx", address);
}

static void describe_event(struct span capture, const struct x86_event *event, unsigned number,
			   line_printer *print)
{
	char name[24], code[32] = "", address[32] = "", place[PLACE_SIZE], line[CRASH_LINE_SIZE];

	x86_describe_event(event, name, sizeof(name));
	describe_place(capture, event->ip, place);
	if (event->flags & X86_EVENT_HAS_ERROR_CODE)
		format(code, sizeof(code), ", error code 0x%x", event->error_code);
	if (event->flags & X86_EVENT_HAS_FAULT_ADDRESS)
		format(address, sizeof(address), ", address 0x%lx", event->fault_address);
	format(line, sizeof(line), "  %u. %s at %s%s%s", number, name, place, code, address);
	print(line);
}

struct cpu_state saved_state_of(struct span capture, uint32_t cpu)
{
	struct capture_reader reader = capture_records(capture);
	struct cpu_state state = { 0 };
	struct record record;

	while (capture_next_of(&reader, RECORD_CPU_STATE, &record))
		if (record.cpu == cpu)
			record_read_head(&record, &state, sizeof(state));
	return state;
}

void describe_catch(struct span capture, line_printer *print)
{
	struct capture_reader reader = capture_records(capture);
	char place[PLACE_SIZE] = "", line[CRASH_LINE_SIZE];
	struct record_catch head;
	struct x86_event event;
	struct record record;
	unsigned count = 0;

	if (!capture_next_of(&reader, RECORD_CATCH, &record))
		return;
	record_read_head(&record, &head, sizeof(head));
	struct cpu_state state = saved_state_of(capture, record.cpu);
	bool is_ours = head.kind == CATCH_MONITOR_FAULT;

	if (cpu_state_knows(&state, X86_RIP, UINT64_MAX))
		describe_place(capture, state_instruction_address(&state), place);
	if (is_ours)
		format(line, sizeof(line),
		       "the monitor itself failed on CPU %u, at exit 0x%lx; the guest%s%s is not "
		       "to "
		       "blame",
		       record.cpu, head.exit_code, place[0] ? " at " : "", place);
	else
		format(line, sizeof(line), "caught a triple fault on CPU %u%s%s", record.cpu,
		       place[0] ? " at " : "", place);
	print(line);
	while (count < MOST_EVENTS &&
	       span_read(record.tail, count * sizeof(event), &event, sizeof(event)))
		describe_event(capture, &event, ++count, print);
	format(line, sizeof(line), "  %u. shutdown", count + 1);
	if (count && !is_ours)
		print(line);
}
