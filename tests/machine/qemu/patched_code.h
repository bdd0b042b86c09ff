/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Keeps QEMU from running old code after another CPU has patched it. */
#pragma once

#include "exec/exec-all.h"

/* Around the translation of a block. `code` is where the host holds it, if it is in RAM. */
void patched_code_before_translation(const void *code, tb_page_addr_t address);
void patched_code_after_translation(const void *code, TranslationBlock *block);

/* Around a store to a page that holds translated code. The first gives the second its `mark`. */
uint64_t patched_code_before_store(void);
void patched_code_after_store(uint64_t mark, ram_addr_t address, size_t size);
