#include "efi/harvest/linux_log.h"

#include "boot/config/format.h"
#include "boot/hook/kernel_scan.h"
#include "boot/x86/paging.h"

#define LEAST_SIZE_BITS 12
#define MOST_SIZE_BITS 31
/* A ring has a descriptor for each 2^5 bytes of text. */
#define AVERAGE_RECORD_BITS 5
#define MOST_TEXT_READ MIB(2)
#define LONGEST_MESSAGE 1024
#define PRINTK_ID_MASK (UINT64_MAX >> 2)
#define PRINTK_INFO_SIZE 88
/* Enough for an oops with its call trace, and what led to it. */
#define SAVED_LOG_LINES 200
#define SAVED_LOG_SIZE KIB(16)

/* The end of a struct printk_ringbuffer, as Linux has had it since 5.10. */
struct printk_rings {
	uint64_t descriptor_ring[7]; /* count_bits is one of these words */
	uint64_t size_bits, text, head, tail;
};

struct printk_descriptor {
	uint64_t state; /* the message's id, under two bits of state */
	uint64_t begin, next;
};

/* The start of a message's details. */
struct printk_info {
	uint64_t sequence, nanoseconds;
	uint16_t length;
};

static bool starts_with(struct span text, const char *words)
{
	struct span start = span_of_text(words);

	return span_has_at(text, 0, start.data, start.size);
}

/* What follows the option's name, up to the end of the text. Empty if the line lacks it. */
static struct span option_in(struct span line, const char *name)
{
	for (size_t at = 0; at < line.size && line.data[at] >= ' '; at++)
		if (line.data[at] == ' ' && starts_with(span_from(line, at + 1), name))
			return span_from(line, at + span_of_text(name).size);
	return (struct span){ 0 };
}

/* As in "reboot=t" or "reboot=warm,triple". Linux goes by the first letter of each word. */
static bool asks_for_triple_fault(struct span line)
{
	while ((line = option_in(line, "reboot=")).size)
		for (size_t at = 0; at + 1 < line.size && line.data[at] > ' '; at++)
			if ((line.data[at] == '=' || line.data[at] == ',') &&
			    line.data[at + 1] == 't')
				return true;
	return false;
}

static void note_command_line(struct span line, struct linux_log *log)
{
	log->restarts_by_triple_fault |= asks_for_triple_fault(line);
	log->is_of_kdump |= option_in(line, "elfcorehdr=").size != 0;
}

/* Whether a message that note_message() knows starts with that letter. */
static bool may_be_noted(uint8_t letter)
{
	return letter == 'A' || letter == 'K' || letter == 'R' || letter == 'k' || letter == 'r' ||
	       letter == 's';
}

static void note_message(struct span text, struct linux_log *log)
{
	bool restarts = starts_with(text, "reboot: Restarting system");
	bool halts =
		starts_with(text, "reboot: System halted") || starts_with(text, "reboot: Power ");

	log->has_panic |= starts_with(text, "Kernel panic - not syncing");
	log->has_restart |= restarts || starts_with(text, "sysrq: Resetting");
	log->has_halt |= halts;
	log->ends_on_boot_cpu |= restarts || halts;
	/* A kernel that is built for one CPU logs only the second. */
	log->is_past_early_boot |=
		starts_with(text, "smp: Bringing up") || starts_with(text, "Run /");
	log->has_handed_over |= starts_with(text, "kexec_core: Starting new kernel");
	log->has_slept |= starts_with(text, "ACPI: PM: Waking up from system sleep state S3") ||
			  starts_with(text, "ACPI: Waking up from system sleep state S3");
	if (starts_with(text, "Kernel command line:"))
		note_command_line(text, log);
}

/* The firmware may have reused the ring's memory. Ids and padding take up to half of a real log. */
static bool ends_in_text(const struct linux_memory *memory, uint64_t start, uint64_t head)
{
	uint8_t text[128];
	size_t printable = 0;

	if (head < sizeof(text) ||
	    !ram_read_across_pages(memory->ram, start + head - sizeof(text), text, sizeof(text)))
		return false;
	for (size_t i = 0; i < sizeof(text); i++)
		printable += text[i] >= ' ' && text[i] <= '~';
	return printable > sizeof(text) / 2;
}

/* Each message follows its 8-byte id, is aligned like it, and never wraps around the ring's end. */
static void read_messages(const struct linux_memory *memory, const struct printk_rings *rings,
			  void *context)
{
	struct linux_log *log = context;
	uint64_t start = linux_physical_address(memory, rings->text),
		 size = BIT64(rings->size_bits);
	uint64_t position = rings->head - min_u64(rings->head - rings->tail, MOST_TEXT_READ);
	uint8_t text[KIB(3) + LONGEST_MESSAGE];

	/* Positions start one ring's size below zero. From any other, older lines are missing. */
	log->is_past_early_boot |= position != -size;
	while (start && position != rings->head) {
		size_t left = min_u64(rings->head - position, size - position % size);
		size_t length = min_u64(left, sizeof(text));
		size_t step = min_u64(left, sizeof(text) - LONGEST_MESSAGE);

		if (!ram_read_across_pages(memory->ram, start + position % size, text, length))
			break;
		for (size_t at = 0; at < step; at += sizeof(uint64_t))
			if (may_be_noted(text[at]))
				note_message(span_from(span_of(text, length), at), log);
		position += step;
	}
	bool is_unused = rings->head == -size && rings->tail == -size;
	bool is_intact = is_unused || (start && position == rings->head &&
				       ends_in_text(memory, start, rings->head % size));

	log->state = is_intact && log->state != LOG_END_LOST ? LOG_END_INTACT : LOG_END_LOST;
}

/* Its first four words: count_bits, the descriptors, their details, and the newest id. Or NULL. */
static const uint64_t *descriptor_ring_of(const struct printk_rings *rings)
{
	for (const uint64_t *ring = rings->descriptor_ring;
	     ring + 3 < rings->descriptor_ring + COUNT_OF(rings->descriptor_ring); ring++)
		if (ring[0] == rings->size_bits - AVERAGE_RECORD_BITS && ring[1] >= UPPER_HALF &&
		    ring[2] >= UPPER_HALF)
			return ring;
	return NULL;
}

static bool are_printk_rings(const struct printk_rings *rings)
{
	return descriptor_ring_of(rings) && rings->text >= UPPER_HALF &&
	       (rings->head | rings->tail) % sizeof(uint64_t) == 0 &&
	       rings->head - rings->tail <= BIT64(rings->size_bits);
}

typedef void rings_reader(const struct linux_memory *memory, const struct printk_rings *rings,
			  void *context);

/* An earlier kernel can leave its ring in the unused parts of this one's image. */
static bool read_own_rings(const struct linux_memory *memory, uint64_t physical,
			   struct printk_rings *rings)
{
	return ram_read_across_pages(memory->ram, physical, rings, sizeof(*rings)) &&
	       are_printk_rings(rings) &&
	       (rings->text < KERNEL_SPACE || linux_image_holds(&memory->kernel, rings->text));
}

/* Searches the image from the physical address `first` on. */
static void read_all_rings(struct linux_memory memory, uint64_t first, rings_reader *reader,
			   void *context)
{
	uint64_t size = min_u64(memory.kernel.range_size, KERNEL_MAX_SIZE);
	uint64_t start = align_down(memory.kernel.range_base, X86_PAGE_SIZE), words[PAGE_WORDS];
	struct printk_rings rings;

	for (uint64_t page = align_down(first, X86_PAGE_SIZE); page - start < size;
	     page += X86_PAGE_SIZE) {
		if (!ram_read_across_pages(memory.ram, page, words, sizeof(words)))
			continue;
		for (size_t i = 0; i < PAGE_WORDS; i++) {
			uint64_t at = page + i * sizeof(*words) - sizeof(rings.descriptor_ring);

			if (words[i] < LEAST_SIZE_BITS || words[i] > MOST_SIZE_BITS ||
			    (i + 1 < PAGE_WORDS && words[i + 1] < UPPER_HALF) ||
			    !read_own_rings(&memory, at, &rings))
				continue;
			linux_memory_find_table(&memory, rings.text);
			reader(&memory, &rings, context);
		}
	}
}

struct linux_log linux_log_read(struct ram_reader ram, struct record_kernel kernel,
				uint64_t trampoline)
{
	struct linux_log log = { 0 };

	read_all_rings((struct linux_memory){ ram, kernel, .top_table = trampoline },
		       kernel.range_base, read_messages, &log);
	return log;
}

void linux_log_merge(struct linux_log *log, struct linux_log other)
{
	log->has_panic |= other.has_panic;
	log->is_of_kdump |= other.is_of_kdump;
	log->has_slept |= other.has_slept;
	if (other.has_handed_over)
		return;
	log->state = other.state > log->state ? other.state : log->state;
	log->has_restart |= other.has_restart;
	log->has_halt |= other.has_halt;
	log->ends_on_boot_cpu |= other.ends_on_boot_cpu;
	log->is_past_early_boot |= other.is_past_early_boot;
	log->restarts_by_triple_fault |= other.restarts_by_triple_fault;
}

struct saved_lines {
	char text[SAVED_LOG_SIZE]; /* filled from its end, as messages are read newest first */
	size_t size;
	uint64_t newest; /* the sequence number of its last message, plus one */
};

/* A message's text follows its id, in a block that the ring may have reused since. */
static bool read_message(const struct linux_memory *memory, const struct printk_rings *rings,
			 uint64_t id, struct printk_info *info, char text[LONGEST_MESSAGE])
{
	const uint64_t *ring = descriptor_ring_of(rings);
	uint64_t index = id % BIT64(ring[0]), size = BIT64(rings->size_bits), stored_id;
	struct printk_descriptor descriptor;

	if (!linux_read_linear(memory, ring[1] + index * sizeof(descriptor), &descriptor,
			       sizeof(descriptor)) ||
	    !linux_read_linear(memory, ring[2] + index * PRINTK_INFO_SIZE, info, sizeof(*info)) ||
	    (descriptor.state & PRINTK_ID_MASK) != id || descriptor.begin % 8 ||
	    descriptor.begin - rings->tail > rings->head - rings->tail ||
	    info->length > descriptor.next - descriptor.begin)
		return false;
	bool wraps = descriptor.begin / size != descriptor.next / size;
	uint64_t block = rings->text + (wraps ? 0 : descriptor.begin % size);

	info->length = (uint16_t)min_u64(info->length, LONGEST_MESSAGE);
	return linux_read_linear(memory, block, &stored_id, sizeof(stored_id)) && stored_id == id &&
	       linux_read_linear(memory, block + sizeof(stored_id), text, info->length);
}

static bool prepend_line(struct saved_lines *end, const struct printk_info *info, const char *text)
{
	char stamp[32];

	format(stamp, sizeof(stamp), "[%5lu.%06lu] ", info->nanoseconds / 1000000000,
	       info->nanoseconds / 1000 % 1000000);
	size_t stamp_size = span_of_text(stamp).size, size = stamp_size + info->length + 1;

	if (size > sizeof(end->text) - end->size)
		return false;
	end->size += size;
	char *line = end->text + sizeof(end->text) - end->size;

	__builtin_memcpy(line, stamp, stamp_size);
	__builtin_memcpy(line + stamp_size, text, info->length);
	line[size - 1] = '\n';
	return true;
}

/* A kernel that moved to a larger ring leaves the older messages in the first one too. */
static void read_end(const struct linux_memory *memory, const struct printk_rings *rings,
		     void *context)
{
	uint64_t head_id = descriptor_ring_of(rings)[3];
	struct saved_lines *end = context;
	bool is_first = true;
	struct printk_info info;
	char text[LONGEST_MESSAGE];

	for (uint64_t age = 0; age < SAVED_LOG_LINES; age++) {
		if (!read_message(memory, rings, (head_id - age) & PRINTK_ID_MASK, &info, text))
			continue;
		if (is_first && info.sequence < end->newest)
			return;
		if (is_first) {
			end->newest = info.sequence + 1;
			end->size = 0;
		}
		is_first = false;
		if (!prepend_line(end, &info, text))
			return;
	}
}

void linux_log_save(const struct virtual_memory *space, uint64_t top_table,
		    struct capture_writer *capture)
{
	static struct saved_lines end;
	uint64_t data = align_down(space->kernel_table, KERNEL_ALIGNMENT);

	end.size = end.newest = 0;
	read_all_rings((struct linux_memory){ space->ram, space->kernel, .top_table = top_table },
		       max_u64(data, space->kernel.range_base), read_end, &end);
	if (end.size)
		capture_add(capture,
			    (struct record){ .type = RECORD_KERNEL_LOG,
					     .tail = span_from(HEAD_OF(end.text),
							       sizeof(end.text) - end.size) });
}
