/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the patched QEMU calls, apart from its translator. */
#pragma once

#include "qapi/qapi-types-run-state.h"

/* cpu.c */
bool traced_cpu_realize(ArchCPU *x86, Error **errp);
void traced_cpu_after_reset(CPUArchState *env);
void traced_cpu_init_signal(CPUArchState *env);
void traced_cpu_startup_signal(CPUArchState *env);
void traced_cpu_enter_smm(CPUArchState *env);
void traced_cpu_leave_smm(CPUArchState *env);
void traced_cpu_cpuid(CPUArchState *env, uint32_t *eax, uint32_t *ebx, uint32_t *ecx,
		      uint32_t *edx);
/* Carries out RDMSR or WRMSR, or returns false if the MSR is QEMU's to handle. */
bool traced_cpu_msr(CPUArchState *env, bool write, uintptr_t return_address);

/* branches.c */
void traced_cpu_event_begins(CPUArchState *env, int vector, bool is_interrupt);
void traced_cpu_event_delivered(CPUArchState *env, int vector, bool is_interrupt);

/* counters.c */
void traced_cpu_rdpmc(CPUArchState *env, uintptr_t return_address);

/* idle.c */
void traced_cpu_monitor(CPUArchState *env, uint64_t address, uintptr_t return_address);
/* Returns only when the wait is over. */
void traced_cpu_mwait(CPUArchState *env);

/* svm.c */
void traced_cpu_vmrun(CPUArchState *env);
void traced_cpu_vmexit(CPUArchState *env);

/* board.c */
void board_note_triple_fault(void);
void board_note_reset_control(uint64_t value);
/* Returns true if the CPUs are to run on, because the board will ask for this reset again later. */
bool board_delays_reset(ShutdownCause cause);
/* Called with all CPUs paused, before QEMU resets them. Returns true if QEMU is to exit. */
bool board_end_boot(ShutdownCause cause);

/* The patch adds this to QEMU's APIC. */
void apic_deliver_pmi(DeviceState *apic, bool then_mask);
