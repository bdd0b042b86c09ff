/*
 * Turns VMX on and off, and sets the controls (SDM vol. 3C, "Virtual Machine Control Structures").
 */
#include "boot/monitor/registers.h"
#include "boot/monitor/vmx_ept.h"
#include "boot/monitor/vmx_private.h"
#include "boot/x86/paging.h"

#define MSR_SYSENTER_CS 0x174U
#define MSR_SYSENTER_ESP 0x175U
#define MSR_SYSENTER_EIP 0x176U
#define MSRS_IN_A_RANGE 0x2000U
#define HIGH_MSRS 0xc0000000U
#define EPT_FOUR_LEVELS_WRITE_BACK (3U << 3 | 6U)

static uint8_t *msr_bitmap, *io_bitmap;

/* Without its bit among the secondary controls, an instruction would raise #UD. */
static const struct control_row {
	enum vmcs_field field;
	uint32_t capability_msr, needed, wanted;
} control_rows[] = {
	{ VMCS_PIN_CONTROLS, MSR_VMX_TRUE_PIN, PIN_NMI_EXITING | PIN_VIRTUAL_NMIS, 0 },
	{ VMCS_PRIMARY_CONTROLS, MSR_VMX_TRUE_PRIMARY,
	  PRIMARY_IO_BITMAPS | PRIMARY_MSR_BITMAPS | PRIMARY_SECONDARY, 0 },
	{ VMCS_SECONDARY_CONTROLS, MSR_VMX_SECONDARY, SECONDARY_EPT | SECONDARY_UNRESTRICTED,
	  SECONDARY_VPID | SECONDARY_RDTSCP | SECONDARY_INVPCID | SECONDARY_XSAVES |
		  SECONDARY_USER_WAIT | SECONDARY_PCONFIG | SECONDARY_CONCEAL_FROM_PT },
	{ VMCS_EXIT_CONTROLS, MSR_VMX_TRUE_EXIT,
	  ON_EXIT_SAVE_DEBUG | ON_EXIT_64_BIT_HOST | ON_EXIT_SWITCH_PAT | ON_EXIT_SWITCH_EFER,
	  ON_EXIT_CONCEAL_FROM_PT | ON_EXIT_CLEAR_LBR_CTL },
	{ VMCS_ENTRY_CONTROLS, MSR_VMX_TRUE_ENTRY,
	  ON_ENTRY_LOAD_DEBUG | ON_ENTRY_LOAD_PAT | ON_ENTRY_LOAD_EFER,
	  ON_ENTRY_CONCEAL_FROM_PT | ON_ENTRY_LOAD_LBR_CTL },
};

/* The MSRs that the CPU switches through the VMCS. Both sides start with the present value. */
static const struct {
	uint32_t msr;
	enum vmcs_field guest, host;
} inherited_msrs[] = {
	{ MSR_PAT, VMCS_GUEST_PAT, VMCS_HOST_PAT },
	{ MSR_EFER, VMCS_GUEST_EFER, VMCS_HOST_EFER },
	{ MSR_SYSENTER_CS, VMCS_GUEST_SYSENTER_CS, VMCS_HOST_SYSENTER_CS },
	{ MSR_SYSENTER_ESP, VMCS_GUEST_SYSENTER_ESP, VMCS_HOST_SYSENTER_ESP },
	{ MSR_SYSENTER_EIP, VMCS_GUEST_SYSENTER_EIP, VMCS_HOST_SYSENTER_EIP },
};

static uint64_t msr_or_zero(uint32_t msr)
{
	uint64_t value;

	return vmx_rdmsr(msr, &value) ? value : 0;
}

static void set_bit(uint8_t *bitmap, uint32_t index, bool is_set)
{
	bitmap[index / 8] &= (uint8_t) ~(1U << index % 8);
	bitmap[index / 8] |= (uint8_t)(is_set << index % 8);
}

/* The bitmap has the low and the high range for reads, then for writes. All other MSRs exit. */
static void intercept_msr(uint32_t msr)
{
	uint32_t index = msr & ~HIGH_MSRS;

	if (msr >= MSRS_IN_A_RANGE && !in_range(msr, HIGH_MSRS, MSRS_IN_A_RANGE))
		return;
	index += msr >= HIGH_MSRS ? MSRS_IN_A_RANGE : 0;
	set_bit(msr_bitmap, index, true);
	set_bit(msr_bitmap, index + 2 * MSRS_IN_A_RANGE, true);
}

static void intercept_port(uint16_t port, bool is_intercepted)
{
	set_bit(io_bitmap, port, is_intercepted);
}

static bool prepare(struct page_pool *pool)
{
	msr_bitmap = page_pool_take(pool, 1);
	io_bitmap = page_pool_take(pool, 2);
	if (!msr_bitmap || !io_bitmap)
		return false;
	vmx_intercept_own_msrs(intercept_msr);
	ept_prepare(intercept_msr);
	return true;
}

/* Firmware that leaves this MSR unlocked leaves the choice to the OS. */
static bool is_vmx_permitted(void)
{
	uint64_t features = msr_or_zero(MSR_FEATURE_CONTROL);

	if (features & FEATURE_LOCKED)
		return features & FEATURE_VMX;
	return vmx_wrmsr(MSR_FEATURE_CONTROL, features | FEATURE_LOCKED | FEATURE_VMX);
}

/* Each CPU is asked for itself, since the cores of a hybrid CPU differ. */
static bool choose_controls(struct vmx_cpu *vmx)
{
	for (const struct control_row *row = control_rows;
	     row < control_rows + COUNT_OF(control_rows); row++) {
		uint64_t capability = msr_or_zero(row->capability_msr);
		uint32_t required = (uint32_t)capability, allowed = (uint32_t)(capability >> 32);

		if (row->needed & ~allowed)
			return false;
		vmcs_write(row->field, required | row->needed | (row->wanted & allowed));
	}
	if ((msr_or_zero(MSR_VMX_EPT_VPID) & VPID_NEEDED) != VPID_NEEDED)
		vmcs_update(VMCS_SECONDARY_CONTROLS, SECONDARY_VPID, 0);
	uint64_t secondary = vmcs_read(VMCS_SECONDARY_CONTROLS);
	vmx->has_vpid = secondary & SECONDARY_VPID;
	vmx->switches_lbr_control = vmcs_read(VMCS_ENTRY_CONTROLS) & ON_ENTRY_LOAD_LBR_CTL;
	if (vmx->has_vpid)
		vmcs_write(VMCS_VPID, GUEST_VPID);
	if (secondary & SECONDARY_XSAVES)
		vmcs_write(VMCS_XSS_EXITING, 0);
	if (secondary & SECONDARY_PCONFIG)
		vmcs_write(VMCS_PCONFIG_EXITING, 0);
	return true;
}

static void set_intercepts(uint64_t nested_root)
{
	vmcs_write(VMCS_EXCEPTION_BITMAP, INTERCEPTED_EXCEPTIONS);
	/*
	 * A user's #PF causes no exit. If its delivery faults, that is a supervisor's access, and
	 * the exit then still finds the first address in CR2.
	 */
	vmcs_write(VMCS_PAGE_FAULT_MASK, PF_USER);
	vmcs_write(VMCS_PAGE_FAULT_MATCH, 0);
	vmcs_write(VMCS_CR0_MASK, CR0_SHADOWED);
	vmcs_write(VMCS_CR4_MASK, CR4_SHADOWED);
	vmcs_write(VMCS_CR3_TARGET_COUNT, 0);
	vmcs_write(VMCS_MSR_BITMAP, (uintptr_t)msr_bitmap);
	vmcs_write(VMCS_IO_BITMAP_A, (uintptr_t)io_bitmap);
	vmcs_write(VMCS_IO_BITMAP_B, (uintptr_t)io_bitmap + MONITOR_PAGE_SIZE);
	vmcs_write(VMCS_EPT_POINTER, nested_root | EPT_FOUR_LEVELS_WRITE_BACK);
	vmcs_write(VMCS_LINK_POINTER, UINT64_MAX);
}

static void set_host_state(const struct vmx_host *host)
{
	for (enum x86_segment which = X86_ES; which <= X86_GS; which++)
		vmcs_write(vmcs_nth(VMCS_HOST_SELECTORS, which),
			   which == X86_CS ? HOST_CODE_SELECTOR : HOST_DATA_SELECTOR);
	vmcs_write(VMCS_HOST_TR, HOST_TSS_SELECTOR);
	vmcs_write(VMCS_HOST_TR_BASE, (uintptr_t)host_tss);
	vmcs_write(VMCS_HOST_FS_BASE, 0);
	vmcs_write(VMCS_HOST_GS_BASE, 0);
	vmcs_write(VMCS_HOST_GDTR_BASE, host->gdt);
	vmcs_write(VMCS_HOST_IDTR_BASE, host->idt);
	vmcs_write(VMCS_HOST_CR0, host->cr0);
	vmcs_write(VMCS_HOST_CR3, host->cr3);
	vmcs_write(VMCS_HOST_CR4, host->cr4);
	for (size_t i = 0; i < COUNT_OF(inherited_msrs); i++) {
		uint64_t value = msr_or_zero(inherited_msrs[i].msr);

		vmcs_write(inherited_msrs[i].host, value);
		vmcs_write(inherited_msrs[i].guest, value);
	}
}

static void *formatted(uint8_t region[MONITOR_PAGE_SIZE])
{
	uint32_t revision = msr_or_zero(MSR_VMX_BASIC) & VMX_BASIC_REVISION;

	__builtin_memset(region, 0, MONITOR_PAGE_SIZE);
	return __builtin_memcpy(region, &revision, sizeof(revision));
}

static bool start(struct vcpu *vcpu, uint64_t nested_root)
{
	struct vmx_cpu *vmx = vmx_of(vcpu);
	struct vmx_host host;

	if (!is_vmx_permitted() ||
	    !vmx_turn_on(formatted(vcpu->host_area), formatted(vcpu->control), &host))
		return false;
	if (!choose_controls(vmx)) {
		vmx_turn_off(vcpu->control);
		return false;
	}
	vmx->is_on = true;
	set_intercepts(nested_root);
	set_host_state(&host);
	vmx_give_recorders(vcpu);
	vmx_flush_ept();
	return true;
}

/* VMX operation blocks INIT, with which many boards begin a reset. */
static void finish(struct vcpu *vcpu)
{
	if (vmx_of(vcpu)->is_on)
		vmx_turn_off(vcpu->control);
	vmx_of(vcpu)->is_on = false;
}

static void stop(struct vcpu *vcpu)
{
	vmx_take_recorders(vcpu);
	finish(vcpu);
}

const struct backend vmx_backend = {
	.nested_format = &ept_format,
	.prepare = prepare,
	.intercept_msr = intercept_msr,
	.intercept_port = intercept_port,
	.start = start,
	.stop = stop,
	.load_state = vmx_load_state,
	.read_state = vmx_read_state,
	.run = vmx_run,
	.inject = vmx_inject,
	.end_interrupt_shadow = vmx_end_interrupt_shadow,
	.read_msr = vmx_read_msr,
	.write_msr = vmx_write_msr,
	.finish = finish,
};
