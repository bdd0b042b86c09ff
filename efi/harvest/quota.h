/* How much of the ESP the captures may take. All sizes are bytes on the disk. */
#pragma once

#include "boot/trace/basics.h"

struct esp_use {
	uint64_t size, free, cluster;
	uint64_t captures; /* all of them, with their texts */
	uint64_t kept;     /* captures that must not be deleted */
	uint64_t text;     /* the most that the new capture's text will take */
};

struct quota {
	uint64_t total;    /* for all captures, once the new one is there */
	uint64_t newest;   /* for the new one, without its text; 0 if too little for any use */
	uint64_t physical; /* for all captures, if they filled the ESP */
	bool is_by_limit;  /* and not by the room on the ESP */
};

struct quota quota_for(struct esp_use use, uint64_t limit);
