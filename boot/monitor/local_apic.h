/* The calling CPU's local APIC, in either mode. `base` is the value of IA32_APIC_BASE. */
#pragma once

#include "boot/monitor/instructions.h"
#include "boot/monitor/registers.h"
#include "boot/x86/paging.h"

#define MSR_FIRST_X2APIC 0x800U
#define APIC_VERSION 0x30
#define APIC_TASK_PRIORITY 0x80
#define APIC_EOI 0xb0
#define APIC_LOGICAL_ID 0xd0
#define APIC_DESTINATION_FORMAT 0xe0
#define APIC_SPURIOUS 0xf0
#define APIC_IS_ENABLED 0x100U
#define APIC_TIMER 0x320
#define APIC_TIMER_IS_PERIODIC 0x20000U
#define APIC_LVT_IS_MASKED 0x10000U
#define APIC_TIMER_COUNT 0x380
#define APIC_TIMER_DIVIDER 0x3e0
#define APIC_DIVIDE_BY_16 3
#define APIC_PRIORITY_CLASSES 16

/* A disabled APIC reads as 0, and ignores writes. */
static inline uint32_t local_apic_read(uint64_t base, uint32_t offset)
{
	if (base & APIC_BASE_X2APIC)
		return (uint32_t)msr_read(MSR_FIRST_X2APIC + offset / 16);
	return base & APIC_BASE_ENABLED ? *(volatile uint32_t *)((base & PTE_ADDRESS) + offset) : 0;
}

static inline void local_apic_write(uint64_t base, uint32_t offset, uint32_t value)
{
	if (base & APIC_BASE_X2APIC)
		msr_write(MSR_FIRST_X2APIC + offset / 16, value);
	else if (base & APIC_BASE_ENABLED)
		*(volatile uint32_t *)((base & PTE_ADDRESS) + offset) = value;
}

/* At most one interrupt of each class is in service. */
static inline void local_apic_end_interrupts(uint64_t base)
{
	for (unsigned i = 0; i < APIC_PRIORITY_CLASSES; i++)
		local_apic_write(base, APIC_EOI, 0);
}

/* Does what INIT does, except that no write can withdraw an interrupt that is still requested. */
static inline void local_apic_reset(uint64_t base)
{
	/*
	 * The timer, LINT0, LINT1 and errors, then counters, heat and CMCI, which an APIC may lack.
	 */
	static const uint16_t lvt[] = { APIC_TIMER, 0x350, 0x360, 0x370, 0x340, 0x330, 0x2f0 };
	uint8_t last_entry = (uint8_t)(local_apic_read(base, APIC_VERSION) >> 16);

	for (size_t i = 0; i < COUNT_OF(lvt) && i <= last_entry; i++)
		local_apic_write(base, lvt[i], APIC_LVT_IS_MASKED);
	local_apic_write(base, APIC_TIMER_COUNT, 0);
	local_apic_write(base, APIC_TIMER_DIVIDER, 0);
	local_apic_write(base, APIC_TASK_PRIORITY, 0);
	local_apic_end_interrupts(base);
	if (!(base & APIC_BASE_X2APIC)) {
		local_apic_write(base, APIC_LOGICAL_ID, 0);
		local_apic_write(base, APIC_DESTINATION_FORMAT, UINT32_MAX);
	}
	local_apic_write(base, APIC_SPURIOUS, 0xff);
}
