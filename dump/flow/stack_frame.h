/* One frame of a call stack, and how it was found. */
#pragma once

#include "boot/trace/basics.h"

enum frame_source {
	FRAME_TRACED,
	FRAME_BY_ORC,
	FRAME_BY_CFI,
	FRAME_BY_POINTER,
	FRAME_GUESSED, /* a scan of the stack found it, or a newer frame */
};

struct stack_frame {
	uint64_t address;        /* of the call, or of the instruction that was interrupted */
	uint64_t return_address; /* 0 if it was traced */
	enum frame_source source;
	bool is_interrupt;
	/* The flags on the stack show that this interrupt came from no device. */
	bool is_exception;
	bool is_uncertain; /* PT may have been decoded wrongly there */
};
