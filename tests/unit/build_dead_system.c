#include "tests/unit/build_dead_system.h"

#include <string.h>

#define TABLE 0x23 /* present, writable and accessed */
#define LARGE 0xa3
#define LINUX_OFFSET (0xffffffff81000000 - DEAD_LINUX)
#define LINUX_PDPT (DEAD_LINUX_DATA + 0x2000)
#define LINUX_ENTRY_AREA_TABLES (DEAD_LINUX_DATA + 0x5000)
#define LINUX_INFOS (DEAD_LINUX_DESCRIPTORS + 0x1000)
#define LOG_SIZE_BITS 12
#define LOG_COUNT_BITS 7
#define CALLEE 0x40

uint8_t dead_ram[DEAD_RAM_SIZE];
uint64_t dead_ram_accesses;
static uint64_t message_count, log_head;

void dead_ram_put(uint64_t physical, uint64_t word)
{
	memcpy(dead_ram + physical, &word, sizeof(word));
}

static void put_gates(uint64_t idt, uint64_t handler)
{
	for (uint64_t vector = 0; vector < 32; vector++) {
		dead_ram_put(idt + vector * 16,
			     (handler & 0xffff) | 0x8e0000080000 | (handler & 0xffff0000) << 32);
		dead_ram_put(idt + vector * 16 + 8, handler >> 32);
	}
}

/* A call to code that loads the IDT and CR3, and then traps. */
static void put_code(uint64_t start)
{
	static const uint8_t callee[] = { 0x0f, 0x01, 0x1d, 0xb9, 0x11, 0,
					  0,    0x0f, 0x22, 0xd8, 0x0f, 0x0b };

	dead_ram_put(start, 0xe8 | (CALLEE - 5) << 8);
	memcpy(dead_ram + start + CALLEE, callee, sizeof(callee));
}

static void put_small_kernel(void)
{
	put_code(DEAD_CODE);
	dead_ram_put(DEAD_GDT + 8, 0x00af9b000000ffff);
	dead_ram_put(DEAD_GDT + 16, 0x00cf93000000ffff);
	dead_ram_put(DEAD_GDT + 24, 0x00008b0000000067 | DEAD_TSS << 16);
	dead_ram_put(DEAD_TSS + 4, DEAD_STACK + KIB(4));
	dead_ram_put(DEAD_IDT_POINTER, 0x1ff | DEAD_IDT << 16);
	put_gates(DEAD_IDT, DEAD_CODE + 0x100);
	dead_ram_put(DEAD_STACK + 0xff8, DEAD_CODE + 5);
	dead_ram_put(DEAD_ROOT, DEAD_PDPT | TABLE);
	dead_ram_put(DEAD_PDPT, DEAD_DIRECTORY | TABLE);
	for (uint64_t i = 0; i < 4; i++)
		dead_ram_put(DEAD_DIRECTORY + i * 8, i * MIB(2) | LARGE);
}

static void put_linux(void)
{
	put_code(DEAD_LINUX);
	dead_ram_put(DEAD_LINUX_ROOT + UINT64_C(511) * 8, LINUX_PDPT | TABLE);
	dead_ram_put(LINUX_PDPT + UINT64_C(510) * 8, (LINUX_PDPT + KIB(4)) | TABLE);
	for (uint64_t i = 0; i < 2; i++)
		dead_ram_put(LINUX_PDPT + KIB(4) + (8 + i) * 8, (DEAD_LINUX + i * MIB(2)) | LARGE);
	/* Three tables in a row lead to the IDT, which follows them. */
	dead_ram_put(DEAD_LINUX_ROOT + UINT64_C(508) * 8, LINUX_ENTRY_AREA_TABLES | TABLE);
	for (uint64_t table = LINUX_ENTRY_AREA_TABLES; table < DEAD_LINUX_IDT; table += KIB(4))
		dead_ram_put(table, (table + KIB(4)) | TABLE);
	put_gates(DEAD_LINUX_IDT, DEAD_LINUX + LINUX_OFFSET);
	/* A struct printk_ringbuffer of Linux 6.1 */
	dead_ram_put(DEAD_LINUX_RINGS, LOG_COUNT_BITS);
	dead_ram_put(DEAD_LINUX_RINGS + 8, DEAD_LINUX_DESCRIPTORS + LINUX_OFFSET);
	dead_ram_put(DEAD_LINUX_RINGS + 16, LINUX_INFOS + LINUX_OFFSET);
	dead_ram_put(DEAD_LINUX_RINGS + 48, LOG_SIZE_BITS);
	dead_ram_put(DEAD_LINUX_RINGS + 56, DEAD_LINUX_TEXT + LINUX_OFFSET);
}

void dead_ram_fill(void)
{
	memset(dead_ram + DEAD_IMAGE, 0, DEAD_IMAGE_SIZE);
	memset(dead_ram + DEAD_LINUX_DATA, 0, DEAD_LINUX_END - DEAD_LINUX_DATA);
	message_count = log_head = 0;
	put_small_kernel();
	put_linux();
}

void dead_ram_log(uint64_t nanoseconds, const char *text)
{
	uint64_t id = message_count++, index = id % BIT64(LOG_COUNT_BITS),
		 ring = BIT64(LOG_SIZE_BITS);
	uint64_t size = align_up(sizeof(id) + strlen(text), sizeof(id)), begin = log_head;
	uint64_t start = (begin + size) / ring == begin / ring ? begin : align_up(begin, ring);

	log_head = start + size;
	dead_ram_put(DEAD_LINUX_TEXT + start % ring, id);
	memcpy(dead_ram + DEAD_LINUX_TEXT + start % ring + sizeof(id), text,
	       span_of_text(text).size);
	dead_ram_put(DEAD_LINUX_DESCRIPTORS + index * 24, id | BIT64(63));
	/* Linux counts positions from one ring's size below zero. */
	dead_ram_put(DEAD_LINUX_DESCRIPTORS + index * 24 + 8, begin - ring);
	dead_ram_put(DEAD_LINUX_DESCRIPTORS + index * 24 + 16, log_head - ring);
	dead_ram_put(LINUX_INFOS + index * 88, id);
	dead_ram_put(LINUX_INFOS + index * 88 + 8, nanoseconds);
	dead_ram_put(LINUX_INFOS + index * 88 + 16, strlen(text));
	dead_ram_put(DEAD_LINUX_RINGS + 24, id);
	dead_ram_put(DEAD_LINUX_RINGS + 64, log_head - ring);
	dead_ram_put(DEAD_LINUX_RINGS + 72, log_head - min_u64(log_head, ring) - ring);
}

static struct span view_any(const struct dead_system *system, uint64_t address, uint64_t size)
{
	static const uint8_t zeros[KIB(4)];

	dead_ram_accesses++;
	if (in_range(address, DEAD_RAM_SIZE,
		     system->ram_size - min_u64(system->ram_size, DEAD_RAM_SIZE)))
		return span_first(HEAD_OF(zeros), size);
	return span_first(span_from(HEAD_OF(dead_ram), address), size);
}

static bool read_any(void *system, uint64_t physical, void *bytes, size_t size)
{
	return span_read(view_any(system, physical, size), 0, bytes, size);
}

static struct span view_unused(void *context, uint64_t address, uint64_t size)
{
	const struct dead_system *system = context;

	return address && address == system->reused_page ? (struct span){ 0 }
							 : view_any(system, address, size);
}

/* PSB, a PIP if there is a CR3, PSBEND, and a TIP to the call. */
static struct pt_finding trace_of(struct dead_system system)
{
	static uint8_t packets[64];
	uint64_t root = system.traced_cr3 >> 4;
	uint64_t code = system.is_linux ? DEAD_LINUX + LINUX_OFFSET : DEAD_CODE;
	size_t size = 0;

	for (; size < PT_SYNC_SIZE; size++)
		packets[size] = size % 2 ? 0x82 : 2;
	if (root) {
		root = root << 16 | 0x4302;
		memcpy(packets + size, &root, sizeof(root));
		size += sizeof(root);
	}
	memcpy(packets + size, (uint8_t[]){ 2, 0x23, 0xcd }, 3);
	memcpy(packets + size + 3, &code, sizeof(code));
	return (struct pt_finding){ .was_armed = true,
				    .head = { .summary.ended = END_RESET,
					      .found.control = root ? 0 : PT_ENABLE,
					      .size = size + 3 + sizeof(code) },
				    .stream.newer = span_of(packets, size + 3 + sizeof(code)) };
}

struct span dead_system_capture(struct dead_system system)
{
	static uint8_t buffer[MIB(2)], journal_buffer[256];
	static struct region_header region;
	static struct cpu_reading cpu;
	struct capture_writer capture = capture_begin(buffer, sizeof(buffer));
	struct capture_writer journal = capture_begin(journal_buffer, sizeof(journal_buffer));
	struct record_image image = { DEAD_IMAGE, DEAD_IMAGE_SIZE, IMAGE_LOADER, 0 };
	struct search_setup search = { .unused = { view_unused, &system } };
	struct dead_kernel kernel = { 0 };

	if (system.is_linux)
		kernel = (struct dead_kernel){ true,
					       { DEAD_LINUX, MIB(4), LINUX_OFFSET, 0 },
					       .level3 = LINUX_PDPT };
	capture_add(&journal, (struct record){ .type = RECORD_IMAGE, .head = HEAD_OF(image) });
	cpu.pt_finding = trace_of(system);
	dead_ram_accesses = 0;
	collect_capture(&(struct last_boot){ .remains = { &cpu, 1, .region = &region },
					     .journal = capture_written(&journal),
					     .outcome = system.ended_cleanly ? OUTCOME_CLEAN
									     : OUTCOME_CRASHED },
			(struct record_harvest){ 0 }, (struct ram_reader){ read_any, &system },
			&kernel, &search, &capture);
	return capture_written(&capture);
}
