#include "efi/harvest/screen_memory.h"

#include "boot/x86/capture_state.h"

bool screen_read_memory(struct span capture, uint32_t required, uint64_t physical, void *bytes,
			size_t size)
{
	struct capture_reader reader = capture_records(capture);
	struct record_memory head;
	struct record record;

	while (capture_next_of(&reader, RECORD_MEMORY, &record)) {
		record_read_head(&record, &head, sizeof(head));
		if ((head.flags & required) == required &&
		    span_read(record.tail, physical - head.physical, bytes, size))
			return true;
	}
	return false;
}
