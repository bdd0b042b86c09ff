#include "efi/harvest/quota.h"

/* Left free for a kernel update with a large initrd. A small ESP keeps half of its size free. */
#define ROOM_FOR_UPDATES MIB(128)
/* Always allowed: too small to block an update, yet enough for the end of any trace. */
#define ALWAYS_AFFORDABLE MIB(2)
#define LEAST_USEFUL KIB(16)
/* Reserved for the folders and the state file, which may not exist yet. */
#define SPARE_CLUSTERS 16

static uint64_t less(uint64_t value, uint64_t part)
{
	return value - min_u64(value, part);
}

struct quota quota_for(struct esp_use use, uint64_t limit)
{
	uint64_t physical = less(use.captures + use.free, SPARE_CLUSTERS * use.cluster);
	uint64_t after_reserve = less(physical, min_u64(ROOM_FOR_UPDATES, use.size / 2));
	uint64_t room = min_u64(physical, max_u64(after_reserve, use.kept + ALWAYS_AFFORDABLE));
	uint64_t total = min_u64(room, limit);
	/* The first crash of a series is never deleted, so it must leave room for later ones. */
	uint64_t newest = use.kept ? less(total, use.kept) : total - total / 4;

	newest = less(newest, use.text);
	newest -= newest % use.cluster;
	return (struct quota){ total, newest < LEAST_USEFUL ? 0 : newest, physical, limit <= room };
}
