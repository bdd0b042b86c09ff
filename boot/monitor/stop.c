#include "boot/monitor/stop.h"

#include "boot/hook/guard.h"
#include "boot/monitor/apic.h"
#include "boot/monitor/guest.h"
#include "boot/monitor/instructions.h"
#include "boot/monitor/port_io.h"
#include "boot/monitor/power.h"
#include "boot/monitor/registers.h"
#include "boot/trace/capture_format.h"
#include "boot/x86/reset_ports.h"

/* From a twentieth of a second to about one, by the CPU. Only a CPU that cannot answer costs it. */
#define PAUSES_FOR_AN_ANSWER (1U << 24)
#define HARD_RESET 0x06

/* If the monitor has faulted twice, this may be what faults, so it is left out. */
static void save_this_cpu(struct monitor_cpu *cpu)
{
	struct caught_cpu *caught = &cpu->caught;

	if (!cpu->is_virtualized || cpu->own_faults > 1)
		return;
	cpu_identify(&caught->identity);
	struct cpu_caps caps = cpu_caps_of(&caught->identity);

	if (cpu->has_guest_state) {
		guest_read(cpu, &caught->state);
		/* An empty stack keeps the next boot from taking the CPU's own for the guest's. */
		if (cpu->vcpu.exit.has_lost_state)
			caught->lbr = (struct lbr_snapshot){ .state = { .layout = caps.lbr.layout,
									.depth = caps.lbr.depth } };
		else
			lbr_stop_and_read(&caps.lbr, &caught->lbr);
		if (caps.pt.is_present)
			caught->pt = pt_stop_and_read();
		if (caps.has_bts && bts_is_running() && !bts_stop())
			caught->lbr.state.flags |= LBR_READ_FAULTED;
	}
	cpu->is_virtualized = false;
	monitor.backend->finish(&cpu->vcpu);
}

void stop_and_halt(struct monitor_cpu *cpu)
{
	save_this_cpu(cpu);
	write_back_caches();
	cpu->has_stopped = true;
	for (;;)
		__asm__ volatile("cli; hlt");
}

static bool is_awaited(const struct monitor_cpu *cpu)
{
	return cpu->runs_guest && !cpu->has_stopped && cpu != monitor.catcher;
}

static void stop_others(void)
{
	struct monitor_cpu *cpus = monitor.setup.cpus;
	uint32_t pauses = 0;

	for (uint32_t i = 0; i < monitor.setup.cpu_count; i++)
		if (is_awaited(&cpus[i]))
			apic_send(cpus[i].caught.identity.apic_id, ICR_NMI);
	for (uint32_t i = 0; i < monitor.setup.cpu_count; i++)
		while (is_awaited(&cpus[i]) && pauses++ < PAUSES_FOR_AN_ANSWER)
			spin_pause();
}

void stop_all(struct monitor_cpu *cpu, enum catch_kind kind)
{
	static const struct caught_cpu *cpus[CAPTURE_MAX_CPUS];
	uint32_t count = 0;
	bool has_running_cpu = false;

	if (!__sync_bool_compare_and_swap(&monitor.catcher, NULL, cpu) && monitor.catcher != cpu)
		stop_and_halt(cpu);
	stop_others();
	save_this_cpu(cpu);
	if (kind != CATCH_MONITOR_FAULT && power_is_reboot(cpu)) {
		power_note_ending(cpu);
		stop_and_reset();
	}
	cpus[count++] = &cpu->caught;
	for (uint32_t i = 0; i < monitor.setup.cpu_count; i++) {
		has_running_cpu |= is_awaited(&monitor.setup.cpus[i]);
		if (&monitor.setup.cpus[i] != cpu)
			cpus[count++] = &monitor.setup.cpus[i].caught;
	}
	catch_finish(
		monitor.setup.catch_context,
		&(struct catch_report){ .head = { .kind = kind, .exit_code = cpu->vcpu.exit.code },
					.chain = cpu->chain,
					.chain_length = cpu->chain_length,
					.cpus = cpus,
					.cpu_count = count,
					.has_running_cpu = has_running_cpu });
}

/* If the port does nothing, a triple fault outside any guest resets the machine. */
void stop_and_reset(void)
{
	static const struct idt_pointer no_idt;

	write_back_caches();
	port_write8(RESET_CONTROL_PORT, HARD_RESET);
	for (uint32_t i = 0; i < PAUSES_FOR_AN_ANSWER; i++)
		spin_pause();
	__asm__ volatile("lidt %0" ::"m"(no_idt));
	__builtin_trap();
}

void stop_for_own_fault(struct monitor_cpu *cpu, const struct x86_event *event)
{
	if (!cpu || ++cpu->own_faults > 2)
		stop_and_reset();
	cpu->chain_length = 0;
	if (event)
		cpu->chain[cpu->chain_length++] = *event;
	stop_all(cpu, CATCH_MONITOR_FAULT);
}
