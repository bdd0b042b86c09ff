#include "efi/harvest/screen_catch.h"

#include "boot/config/format.h"
#include "boot/x86/crash_text.h"
#include "boot/x86/delivery.h"
#include "boot/x86/describe.h"
#include "boot/x86/paging.h"
#include "boot/x86/state_memory.h"
#include "efi/harvest/screen_memory.h"

#define MOST_CAUSES 2

bool shown_catch_read(struct span capture, struct shown_catch *caught)
{
	struct capture_reader reader = capture_records(capture);
	struct record record;

	if (!capture_next_of(&reader, RECORD_CATCH, &record))
		return false;
	*caught = (struct shown_catch){ .cpu = record.cpu,
					.state = saved_state_of(capture, record.cpu) };
	record_read_head(&record, &caught->head, sizeof(caught->head));
	while (caught->chain_length < MOST_SHOWN_EVENTS &&
	       span_read(record.tail, caught->chain_length * sizeof(*caught->chain),
			 &caught->chain[caught->chain_length], sizeof(*caught->chain)))
		caught->chain_length++;
	return true;
}

/* Only what the monitor copied, since the firmware has run in RAM since. */
static bool read_exact_copy(void *context, uint64_t physical, void *bytes, size_t size)
{
	return screen_read_memory(*(const struct span *)context, MEMORY_IS_EXACT, physical, bytes,
				  size);
}

/* A replay that raises other exceptions than the CPU did explains nothing. */
static bool agrees_with_chain(const struct delivery *delivery, const struct shown_catch *caught)
{
	return delivery->end == DELIVERY_SHUTDOWN && delivery->step_count &&
	       caught->chain_length > 1 &&
	       delivery->steps[0].raised.vector == caught->chain[1].vector &&
	       delivery->steps[delivery->step_count - 1].raised.vector ==
		       caught->chain[caught->chain_length - 1].vector;
}

static unsigned add_causes(struct screen_text *text, const struct x86_machine *machine,
			   const struct shown_catch *caught)
{
	static struct delivery delivery;
	char sentence[X86_SENTENCE_SIZE];
	unsigned count = 0;

	if (!caught->chain_length)
		return 0;
	delivery_replay(machine, caught->chain, &delivery);
	if (!agrees_with_chain(&delivery, caught))
		return 0;
	delivery_merge_steps(&delivery);
	for (; count < min_u64(delivery.step_count, MOST_CAUSES); count++) {
		x86_describe(&delivery.steps[count], sentence, sizeof(sentence));
		screen_add(text, "%s %s", count ? "Also: " : "Cause:", sentence);
	}
	return count;
}

/* What the page tables say of the address of a page fault, or "". */
static const char *page_problem_of(const struct x86_machine *machine, const struct x86_event *event)
{
	unsigned access = (event->error_code & PF_WRITE ? ACCESS_WRITE : 0U) |
			  (event->error_code & PF_USER ? ACCESS_USER : 0U) |
			  (event->fault_address == event->ip ? ACCESS_FETCH : 0U);
	struct page_walk walk;

	return page_walk(machine, event->fault_address, access, &walk) == X86_FAILS
		       ? x86_page_problem(&walk)
		       : "";
}

static void add_event(struct screen_text *text, const struct x86_machine *machine,
		      const struct x86_event *event, unsigned number)
{
	char name[24], code[32] = "", address[128] = "";

	x86_describe_event(event, name, sizeof(name));
	if (event->flags & X86_EVENT_HAS_ERROR_CODE)
		format(code, sizeof(code), ", error code 0x%x", event->error_code);
	if (event->flags & X86_EVENT_HAS_FAULT_ADDRESS) {
		const char *problem = page_problem_of(machine, event);

		format(address, sizeof(address), ", address 0x%lx%s%s", event->fault_address,
		       problem[0] ? ", which " : "", problem);
	}
	screen_add(text, "  %u. %s%s%s", number, name, code, address);
}

bool screen_add_catch(struct screen_text *text, const struct screen_names *names,
		      const struct shown_catch *caught)
{
	struct span capture = names->capture;
	struct x86_machine machine = { &caught->state, { read_exact_copy, &capture } };

	if (caught->head.kind == CATCH_MONITOR_FAULT) {
		screen_add(text,
			   "lbrshim's own monitor failed on CPU %u, at exit 0x%lx. The system "
			   "that it ran is not to blame.",
			   caught->cpu, caught->head.exit_code);
		return false;
	}
	uint64_t ip = caught->chain_length ? caught->chain[0].ip
					   : state_instruction_address(&caught->state);

	if (caught->chain_length || cpu_state_knows(&caught->state, X86_RIP, UINT64_MAX))
		screen_add(text, "Triple fault on CPU %u, caught at %s", caught->cpu,
			   screen_name_of(names, ip).text);
	else
		screen_add(text, "Triple fault on CPU %u, at a place that was not recorded.",
			   caught->cpu);
	unsigned cause_count = add_causes(text, &machine, caught);

	for (unsigned i = 0; i < caught->chain_length; i++)
		add_event(text, &machine, &caught->chain[i], i + 1);
	if (caught->chain_length)
		screen_add(text, "  %u. shutdown", caught->chain_length + 1);
	return cause_count;
}

void screen_add_registers(struct screen_text *text, const struct shown_catch *caught)
{
	static const char names[][5] = { "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi",  "rdi",
					 "r8",  "r9",  "r10", "r11", "r12", "r13", "r14",  "r15",
					 "rip", "rfl", "cr0", "cr2", "cr3", "cr4", "efer", "xcr0" };
	const struct cpu_state *state = &caught->state;

	if (!cpu_state_knows(state, X86_RAX, UINT64_MAX))
		return;
	screen_add(text, "Registers of CPU %u:", caught->cpu);
	for (size_t i = 0; i < COUNT_OF(names); i += 3)
		screen_add(text, "    %-4s %016lx  %-4s %016lx  %-4s %016lx", names[i],
			   state->value[i], names[i + 1], state->value[i + 1], names[i + 2],
			   state->value[i + 2]);
	screen_add(text, "    idt  %016lx limit 0x%x  gdt  %016lx limit 0x%x",
		   state->segments[X86_IDTR].base, state->segments[X86_IDTR].limit,
		   state->segments[X86_GDTR].base, state->segments[X86_GDTR].limit);
}
