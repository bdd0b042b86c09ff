#include "boot/x86/reset_ports.h"

/* A write resets the machine if the bits of `mask` have that value. */
static const struct reset_port {
	uint16_t port;
	uint8_t mask, value;
	bool has_other_uses; /* so that a write of an unknown value proves nothing */
	char name[24];
} reset_ports[] = {
	{ RESET_CONTROL_PORT, 0x04, 0x04, false, "port 0xcf9" },
	{ KEYBOARD_COMMAND_PORT, 0xf1, 0xf0, true, "the keyboard controller" }, /* pulse line 0 */
	{ FAST_RESET_PORT, 0x01, 0x01, true, "port 0x92" },
};

const char *reset_port_of_write(uint64_t port, uint8_t value, uint8_t known)
{
	for (size_t i = 0; i < COUNT_OF(reset_ports); i++) {
		const struct reset_port *row = &reset_ports[i];

		if (port == row->port && !((value ^ row->value) & row->mask & known) &&
		    (!row->has_other_uses || (known & row->mask) == row->mask))
			return row->name;
	}
	return NULL;
}
