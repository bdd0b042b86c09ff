/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Where a board has no TPM, its addresses read as all ones. QEMU's read as zeros, which OVMF takes
 * for a TPM that is not ready yet: it would wait over two seconds in every boot.
 */
#pragma once

void absent_tpm_map(void);
