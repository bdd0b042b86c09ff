/* The I/O ports through which software resets a PC. */
#pragma once

#include "boot/trace/basics.h"

#define RESET_CONTROL_PORT 0xcf9
#define KEYBOARD_COMMAND_PORT 0x64
#define KEYBOARD_PULSE_RESET 0xfe
#define FAST_RESET_PORT 0x92 /* beside the A20 gate */

/*
 * The name of the port, if this write of one byte asks for a reset, and otherwise NULL. Only the
 * bits of `value` that are set in `known` count.
 */
const char *reset_port_of_write(uint64_t port, uint8_t value, uint8_t known);
