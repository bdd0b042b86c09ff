/*
 * A reset takes a moment, in which the kernel runs on and pushes its request out of the trace. Only
 * the kernel's code then shows whether the trace's end can have followed a request.
 */
#pragma once

#include "efi/harvest/code_reach.h"
#include "efi/harvest/own_kernel.h"

/* Finds the code that can run after any of the kernel's requests, at its physical addresses. */
void reset_code_follow(const struct own_kernel *kernel, struct code_reach *reach);
