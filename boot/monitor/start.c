/* Starts the monitor on the boot CPU, on each CPU that gets a SIPI, and again after sleep. */
#include "boot/monitor/apic.h"
#include "boot/monitor/exits.h"
#include "boot/monitor/guest.h"
#include "boot/monitor/host.h"
#include "boot/monitor/instructions.h"
#include "boot/monitor/local_apic.h"
#include "boot/monitor/power.h"
#include "boot/monitor/recording.h"
#include "boot/monitor/registers.h"
#include "boot/monitor/stop.h"
#include "boot/monitor/trampoline.h"
#include "boot/trace/capture_format.h"
#include "boot/x86/paging.h"

_Static_assert(TRAMPOLINE_APIC_IDS + CAPTURE_MAX_CPUS * sizeof(uint32_t) <= TRAMPOLINE_SIZE,
	       "room for every CPU");

/* Returns only if the monitor could not start. */
__attribute__((visibility("hidden"))) enum catch_obstacle
monitor_main(const struct monitor_setup *setup, const struct shim_frame *frame);

static bool virtualize(struct monitor_cpu *cpu)
{
	cpu->is_virtualized = cpu->has_guest_state = false;
	__builtin_memset(cpu->vcpu.vendor, 0, sizeof(cpu->vcpu.vendor));
	cpu->is_virtualized = monitor.backend->start(&cpu->vcpu, (uintptr_t)monitor.nested.root);
	return cpu->is_virtualized;
}

/*
 * The SIPI itself may come while the CPU is in the monitor, where it is lost. So the CPU waits for
 * the sender's note instead. Only the next INIT withdraws that note.
 */
static void start_in_real_mode(struct monitor_cpu *cpu)
{
	struct cpu_state state;

	cpu->runs_guest = cpu->has_guest_state = false;
	while (!cpu->may_start && !monitor.catcher)
		spin_pause();
	/* Either the catcher sees this and waits, or this CPU sees the catcher. */
	__atomic_store_n(&cpu->runs_guest, true, __ATOMIC_SEQ_CST);
	if (monitor.catcher)
		stop_and_halt(cpu);
	guest_state_after_init(cpu, &state);
	guest_load(cpu, &state);
	recording_arm(cpu);
	cpu->has_guest_state = true;
}

static bool is_boot_cpu(const struct monitor_cpu *cpu)
{
	return cpu == monitor.setup.cpus;
}

/* The guest has run once. INIT would send the boot CPU into the firmware, so that is a reset. */
static __attribute__((noreturn)) void serve(struct monitor_cpu *cpu)
{
	for (;; monitor.backend->run(&cpu->vcpu)) {
		if (exit_handle(cpu))
			continue;
		if (is_boot_cpu(cpu)) {
			power_note_ending(cpu);
			cpu->is_virtualized = false;
			monitor.backend->finish(&cpu->vcpu);
			stop_and_reset();
		}
		/* An INIT that causes an exit resets nothing. */
		local_apic_reset(msr_read(MSR_APIC_BASE));
		start_in_real_mode(cpu);
	}
}

static __attribute__((noreturn)) void enter_from_trampoline(void)
{
	struct monitor_cpu *cpu = this_cpu();

	cpu->is_virtualized = false;
	host_load();
	if (is_boot_cpu(cpu))
		power_wake(cpu);
	if (!virtualize(cpu))
		stop_for_own_fault(cpu, NULL);
	start_in_real_mode(cpu);
	monitor.backend->run(&cpu->vcpu);
	serve(cpu);
}

static void install_trampoline(const struct monitor_setup *setup, struct idt_pointer gdt)
{
	uint32_t *apic_ids = (uint32_t *)(setup->trampoline + TRAMPOLINE_APIC_IDS);
	uint64_t long_mode = setup->trampoline + (size_t)(trampoline_long_mode - trampoline_start);

	__builtin_memcpy((void *)setup->trampoline, trampoline_start,
			 (size_t)(trampoline_end - trampoline_start));
	*trampoline_parameters(setup->trampoline) = (struct trampoline_parameters){
		.cr0 = (uint32_t)READ_CR(0),
		.cr3 = (uint32_t)(uintptr_t)setup->host_root,
		.cr4 = (uint32_t)(READ_CR(4) & ~(CR4_PCIDE | CR4_CET)),
		.efer = (uint32_t)(msr_read(MSR_EFER) & (EFER_LME | EFER_NXE)),
		.cpu_count = setup->cpu_count,
		.first_stack = (uintptr_t)setup->cpus[0].stack + MONITOR_STACK_SIZE,
		.stack_stride = sizeof(struct monitor_cpu),
		.entry = (uintptr_t)enter_from_trampoline,
		.long_mode = { (uint32_t)long_mode, HOST_CODE_SELECTOR },
		.gdt_limit = gdt.limit,
		.gdt_base = (uint32_t)gdt.base,
	};
	for (uint32_t i = 0; i < setup->cpu_count; i++)
		apic_ids[i] = setup->cpus[i].caught.identity.apic_id;
}

/*
 * The guest gets one spare page in place of each of the monitor's, so a stray write does no harm.
 */
static bool hide(struct memory_extent extent, const void *spare)
{
	for (uint64_t offset = 0; offset < extent.size; offset += MONITOR_PAGE_SIZE) {
		uint64_t *entry = identity_map_entry(&monitor.nested, extent.address + offset);

		if (!entry)
			return false;
		*entry = (*entry & ~PTE_ADDRESS) | (uintptr_t)spare;
	}
	return true;
}

/* SVM's nested tables have as many levels as the host's. EPT is used with four. */
static bool build_nested_tables(struct monitor_setup *setup)
{
	const void *spare = page_pool_take(&setup->pool, 1);

	monitor.nested = (struct identity_map){
		.format = monitor.backend->nested_format,
		.pool = &setup->pool,
		.levels = setup->support.vendor == VENDOR_AMD ? setup->host_levels : 4,
		.address_bits = mapped_address_bits(&setup->support),
		.has_huge_pages = setup->support.has_huge_pages,
	};
	return spare && identity_map_build(&monitor.nested) && hide(setup->memory, spare) &&
	       hide((struct memory_extent){ setup->trampoline, TRAMPOLINE_SIZE }, spare);
}

enum catch_obstacle monitor_main(const struct monitor_setup *setup, const struct shim_frame *frame)
{
	struct monitor_cpu *cpu = setup->cpus;
	struct cpu_state state;

	if (READ_CR(4) & CR4_VMXE)
		return CATCH_VIRTUALIZATION_IN_USE;
	monitor.setup = *setup;
	monitor.backend = setup->support.vendor == VENDOR_AMD ? &svm_backend : &vmx_backend;
	guest_state_of_shim(frame, &state);
	install_trampoline(setup, host_prepare());
	if (!monitor.backend->prepare(&monitor.setup.pool) ||
	    !build_nested_tables(&monitor.setup) || !apic_watch())
		return CATCH_NO_MEMORY;
	power_watch();
	recording_watch();
	if (!virtualize(cpu))
		return CATCH_ENTRY_FAILED;
	guest_load(cpu, &state);
	cpu->runs_guest = cpu->has_guest_state = true;
	/* The shim's first instructions as a guest cause an exit, which proves the entry. */
	monitor.backend->run(&cpu->vcpu);
	if (cpu->vcpu.exit.reason != EXIT_UNEXPECTED)
		serve(cpu);
	monitor.backend->stop(&cpu->vcpu);
	return CATCH_ENTRY_FAILED;
}
