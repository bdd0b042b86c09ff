/*
 * Damaged RAM, through the shim's search for tables and Linux's log, and then through the report.
 */
#include <stdlib.h>

#include "boot/trace/hw.h"
#include "efi/harvest/crash_screen.h"
#include "tests/fuzz/harness.h"
#include "tests/unit/build_dead_system.h"

/* Far more than any input should cause, and far less than would take the shim a second. */
#define MOST_ACCESSES 4000000

enum choice {
	IS_LINUX = 1 << 0,
	HAS_TRACED_ROOT = 1 << 1,
	HAS_REUSED_PAGE = 1 << 2,
};

/* The input is one byte of enum choice, and then these. */
struct __attribute__((packed)) damage {
	uint16_t offset;
	uint8_t repeats;
	uint64_t word;
};

/* The harvest links the recorders' code, but must never touch the CPU. */
bool hw_rdmsr(uint32_t msr, uint64_t *value)
{
	(void)msr, (void)value;
	abort();
}

bool hw_wrmsr(uint32_t msr, uint64_t value)
{
	(void)msr, (void)value;
	abort();
}

struct hw_leaf hw_cpuid(uint32_t leaf, uint32_t subleaf)
{
	(void)leaf, (void)subleaf;
	abort();
}

void hw_flush(const void *start, size_t size)
{
	(void)start, (void)size;
	abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct screen_text screen;
	uint8_t choices = size ? data[0] : 0;
	bool is_linux = choices & IS_LINUX;
	uint64_t start = is_linux ? DEAD_LINUX_DATA : DEAD_IMAGE;
	uint64_t extent = is_linux ? DEAD_LINUX_END - DEAD_LINUX_DATA : DEAD_IMAGE_SIZE;
	struct damage damage;
	struct source source;
	struct error error;

	dead_ram_fill();
	dead_ram_log(1, "Kernel panic - not syncing");
	for (size_t at = 1; span_read(span_of(data, size), at, &damage, sizeof(damage));
	     at += sizeof(damage))
		for (uint64_t i = 0; i <= damage.repeats; i++)
			dead_ram_put(start + (damage.offset + i * 8) % (extent - 8), damage.word);
	struct span capture = dead_system_capture((struct dead_system){
		.is_linux = is_linux,
		.traced_cr3 = !(choices & HAS_TRACED_ROOT) ? 0
			      : is_linux                   ? DEAD_LINUX_ROOT
							   : DEAD_ROOT,
		.reused_page = choices & HAS_REUSED_PAGE ? start + (choices >> 4) * KIB(4) : 0 });

	assert(dead_ram_accesses < MOST_ACCESSES);
	crash_screen_build(&screen, &(struct screen_sources){ .capture = capture });
	assert(screen.first_page_end <= SCREEN_PAGE_LINES);
	if (source_open_file(harness_file(capture), &source, &error))
		harness_report(source, &(struct file_requests){ 0 });
	else
		source_close(&source);
	return 0;
}
