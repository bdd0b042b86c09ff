#include "boot/monitor/record/catch.h"

#include "boot/config/format.h"
#include "boot/monitor/port_io.h"
#include "boot/monitor/record/serial.h"
#include "boot/monitor/record/traps.h"
#include "boot/monitor/record/variable.h"
#include "boot/x86/crash_text.h"
#include "boot/x86/reset_ports.h"

#define RESET_CONTROL_HARD 0x02
#define RESET_CONTROL_NOW 0x04
/* Some tens of milliseconds. */
#define RESET_WAIT_TICKS UINT64_C(100000000)

static struct {
	struct catch_context *context;
	struct catch_records records;
	struct spare_tables spare;
	struct text_cursor cursor;
	const char *why_not_stored;
	size_t next_step;
} progress;

static void wait_ticks(uint64_t ticks)
{
	for (uint64_t start = __builtin_ia32_rdtsc(); __builtin_ia32_rdtsc() - start < ticks;)
		__builtin_ia32_pause();
}

/* The rings are written back too, since a reset drops dirty cache lines. */
static void write_caches_back(struct catch_records *records)
{
	(void)records;
	__asm__ volatile("wbinvd" ::: "memory");
}

static void print_on_serial(const char *text)
{
	char line[CRASH_LINE_SIZE];

	format(line, sizeof(line), "lbrshim: %s", text);
	serial_print_line(line);
}

static void print_on_screen(const char *text)
{
	char line[CRASH_LINE_SIZE];

	format(line, sizeof(line), "lbrshim: %s", text);
	screen_print_line(&progress.context->screen, &progress.cursor, line);
}

static void show_on_serial(struct catch_records *records)
{
	serial_print_line("");
	describe_catch(capture_written(&records->capture), print_on_serial);
}

static void store(struct catch_records *records)
{
	progress.why_not_stored = "the firmware faulted or hung";
	watchdog_start(records->report->cpus[0]->identity.apic_id);
	progress.why_not_stored = variable_store(progress.context, records, &progress.spare);
}

static void show_on_screen(struct catch_records *records)
{
	const struct catch_screen *screen = &progress.context->screen;
	struct text_cursor cursor = screen_open(screen);

	if (!cursor.pixels ||
	    !extra_map_add(&progress.spare,
			   (struct extra_mapping){ screen->base, screen->base, cursor.size, true }))
		return;
	progress.cursor = cursor;
	describe_catch(capture_written(&records->capture), print_on_screen);
}

static void show_the_end(struct catch_records *records)
{
	char text[CRASH_LINE_SIZE] = "the record is in RAM and in NVRAM; resetting";

	watchdog_stop();
	if (progress.why_not_stored)
		format(text, sizeof(text), "the record is in RAM only, as %s; resetting",
		       progress.why_not_stored);
	print_on_serial(text);
	print_on_screen(text);
	if (progress.cursor.pixels)
		wait_ticks(records->context->screen.pause);
}

/* In case the ports do nothing, it ends in the triple fault that the guest had coming. */
__attribute__((noreturn)) static void reset(void)
{
	static const uint16_t no_idt[5];

	port_write8(RESET_CONTROL_PORT, RESET_CONTROL_HARD);
	port_write8(RESET_CONTROL_PORT, RESET_CONTROL_HARD | RESET_CONTROL_NOW);
	wait_ticks(RESET_WAIT_TICKS);
	port_write8(KEYBOARD_COMMAND_PORT, KEYBOARD_PULSE_RESET);
	wait_ticks(RESET_WAIT_TICKS);
	for (;;)
		__asm__ volatile("lidt %0; int3" ::"m"(no_idt));
}

/* After a fault it is called again, and goes on with the step after the one that failed. */
static void run_steps(void)
{
	static void (*const steps[])(struct catch_records *) = {
		records_add_catch,
		records_add_kernel,
		records_add_images,
		records_add_fault_memory,
		records_add_first_places,
		records_add_branch_code,
		records_add_the_rest,
		write_caches_back,
		show_on_serial,
		show_on_screen,
		store,
		show_the_end,
	};

	while (progress.next_step < COUNT_OF(steps))
		steps[progress.next_step++](&progress.records);
	if (progress.context->reset_instead)
		progress.context->reset_instead();
	reset();
}

void catch_finish(struct catch_context *context, const struct catch_report *report)
{
	progress.context = context;
	progress.records.context = context;
	progress.records.report = report;
	progress.spare = (struct spare_tables){ context->page_tables, SPARE_PAGE_TABLES, 0 };
	traps_run(context, run_steps);
}
