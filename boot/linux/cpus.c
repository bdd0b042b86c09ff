#include "boot/linux/cpus.h"

#include "boot/linux/module_region.h"

DEFINE_PER_CPU(struct traced_cpu, traced_cpu);
enum halt cpus_halt;

/* LBR starts last: it has the fewest records to spare for our own branches. */
static const enum recorder start_order[] = { RECORDER_PT, RECORDER_BTS, RECORDER_LBR };

const char *recorder_names(unsigned recorders)
{
	static const char *const names[] = { "nothing",    "LBR",
					     "BTS",        "LBR and BTS",
					     "PT",         "LBR and PT",
					     "BTS and PT", "LBR, BTS and PT" };

	return names[recorders & ALL_RECORDERS];
}

static unsigned ruled_out_by(const struct cpu_caps *caps, enum claim claim)
{
	unsigned with_pt = caps->pt.excludes_others ? ALL_RECORDERS : 0;

	switch (claim) {
	case CLAIM_LBR:
		return RECORDER_LBR | (with_pt & RECORDER_PT) |
		       (caps->lbr_excludes_bts ? RECORDER_BTS : 0);
	case CLAIM_BTS:
		return RECORDER_BTS | (with_pt & RECORDER_PT) |
		       (caps->lbr_excludes_bts ? RECORDER_LBR : 0);
	case CLAIM_PT:
		return RECORDER_PT | with_pt;
	default:
		return RECORDER_BTS;
	}
}

static unsigned ruled_out(const struct traced_cpu *cpu)
{
	unsigned recorders = 0;

	for (enum claim claim = 0; claim < CLAIM_KINDS; claim++)
		if (cpu->claims & BIT(claim))
			recorders |= ruled_out_by(&cpu->recorders.hardware.caps, claim);
	return recorders;
}

unsigned cpu_yielded(const struct traced_cpu *cpu)
{
	return cpu->assigned & ruled_out(cpu);
}

enum reason cpu_why_stopped(const struct traced_cpu *cpu, enum recorder recorder)
{
	enum halt halt = READ_ONCE(cpus_halt);

	if (!(cpu->assigned & recorder))
		return cpu->why_idle;
	if (cpu->failed & recorder)
		return REASON_START_FAILED;
	if (cpu_yielded(cpu) & recorder)
		return REASON_YIELDED_TO_PERF;
	if (!cpu->is_frozen && recorder == RECORDER_LBR)
		return halt == HALT_FOR_CRASH ? REASON_STOPPED_BY_PANIC : REASON_NONE;
	if (!cpu->is_frozen && halt == HALT_NONE)
		return REASON_NONE;
	/* A recorder that perf released only after the freeze holds none of our records. */
	return cpu->recorders.held & recorder ? REASON_FROZEN : REASON_YIELDED_TO_PERF;
}

static void note_in_slot(const struct traced_cpu *cpu)
{
	struct cpu_slot *slot = cpu->recorders.hardware.slot;

	slot->stopped.lbr = (uint8_t)cpu_why_stopped(cpu, RECORDER_LBR);
	slot->stopped.pt = (uint8_t)cpu_why_stopped(cpu, RECORDER_PT);
	/* A BTS trace that ended at ExitBootServices is the shim's, so its status is kept. */
	if (slot->bts_ended == END_RESET)
		slot->stopped.bts = (uint8_t)cpu_why_stopped(cpu, RECORDER_BTS);
	slot_seal(slot);
}

static void settle_once(struct traced_cpu *cpu)
{
	/*
	 * On Broadwell, KVM's VMXON stops PT. Its ring must not pass for the way to a later oops.
	 */
	if ((cpu->recorders.running & RECORDER_PT) && !pt_is_running())
		cpu->failed |= RECORDER_PT;
	for (size_t i = COUNT_OF(start_order); i-- > 0;) {
		enum reason why = cpu_why_stopped(cpu, start_order[i]);

		if (why == REASON_FROZEN)
			cpu_recorders_freeze(&cpu->recorders, start_order[i]);
		else if (why != REASON_NONE)
			cpu_recorders_release(&cpu->recorders, start_order[i]);
	}
	for (size_t i = 0; i < COUNT_OF(start_order); i++)
		if (cpu_why_stopped(cpu, start_order[i]) == REASON_NONE &&
		    !cpu_recorders_start(&cpu->recorders, start_order[i]))
			cpu->failed |= start_order[i];
	note_in_slot(cpu);
}

/* Between begin_change() and end_change(), an NMI defers cpu_settle() to the interrupted code. */
static void begin_change(struct traced_cpu *cpu)
{
	WRITE_ONCE(cpu->is_settling, true);
	barrier();
}

static void end_change(struct traced_cpu *cpu)
{
	do {
		begin_change(cpu);
		WRITE_ONCE(cpu->must_settle_again, false);
		if (cpu->recorders.hardware.slot)
			settle_once(cpu);
		barrier();
		WRITE_ONCE(cpu->is_settling, false);
	} while (READ_ONCE(cpu->must_settle_again));
}

void cpu_settle(void)
{
	struct traced_cpu *cpu = this_cpu_ptr(&traced_cpu);

	if (READ_ONCE(cpu->is_settling))
		WRITE_ONCE(cpu->must_settle_again, true);
	else
		end_change(cpu);
}

/* If PT's settings would not change, it keeps its ring and what the shim recorded there. */
static bool can_keep_pt(const struct cpu_recorders *cpu_recorders, struct trace_plan plan)
{
	const struct recorders *recorders = &cpu_recorders->hardware;
	struct pt_settings wanted =
		pt_settings_for(&recorders->caps.pt, module_region.pt_plan, plan.filter);

	wanted.ring_size = recorders->slot->pt.ring_size;
	return (cpu_recorders->held & recorders_settings_for(&recorders->caps, plan).recorders &
		RECORDER_PT) &&
	       memcmp(&wanted, &recorders->slot->pt, sizeof(wanted)) == 0;
}

static void assign(struct traced_cpu *cpu, struct trace_plan plan)
{
	struct cpu_recorders *cpu_recorders = &cpu->recorders;
	struct cpu_slot *slot = cpu_recorders->hardware.slot;
	struct trace_settings wanted = recorders_settings_for(&cpu_recorders->hardware.caps, plan);

	cpu_recorders_release(cpu_recorders, RECORDER_LBR);
	cpu_recorders_release(cpu_recorders, RECORDER_BTS);
	if (can_keep_pt(cpu_recorders, plan)) {
		/* Keep the shim's BTS bit, because it decides where PT's ring lies. */
		cpu->assigned = wanted.recorders;
		wanted.recorders |= slot->armed.recorders & RECORDER_BTS;
		slot->armed = wanted;
		return;
	}
	cpu_recorders_release(cpu_recorders, RECORDER_PT);
	/* With nothing to arm, keep the old settings, so that a report can say what stopped. */
	if (wanted.recorders)
		recorders_assign(&cpu_recorders->hardware, plan);
	cpu->assigned = wanted.recorders & slot->armed.recorders;
}

void cpu_arm(struct trace_plan plan, enum reason why_idle)
{
	struct traced_cpu *cpu = this_cpu_ptr(&traced_cpu);

	if (!cpu->recorders.hardware.slot)
		return;
	/* PT does all that BTS does, and they would have to share the ring. */
	if (recorders_settings_for(&cpu->recorders.hardware.caps, plan).recorders & RECORDER_PT)
		plan.recorders &= ~RECORDER_BTS;
	begin_change(cpu);
	cpu->why_idle = why_idle;
	cpu->failed = 0;
	assign(cpu, plan);
	end_change(cpu);
}

void cpu_attach(void)
{
	struct traced_cpu *cpu = this_cpu_ptr(&traced_cpu);
	struct recorders recorders = { 0 };

	cpu->error = recorders_open(&recorders, module_region.header);
	begin_change(cpu);
	cpu->recorders.hardware = recorders;
	cpu->why_idle = REASON_SWITCHED_OFF;
	if (recorders.slot)
		cpu_recorders_adopt(&cpu->recorders, ruled_out(cpu));
	cpu->assigned = cpu->recorders.running;
	end_change(cpu);
}

void cpu_detach(enum reason why)
{
	cpu_arm((struct trace_plan){ 0 }, why);
	this_cpu_write(traced_cpu.recorders.hardware.slot, NULL);
}

void cpu_leave_running(enum reason why)
{
	struct traced_cpu *cpu = this_cpu_ptr(&traced_cpu);

	if (!cpu->recorders.hardware.slot)
		return;
	begin_change(cpu);
	cpu->why_idle = why;
	cpu->assigned &= ~RECORDER_BTS;
	settle_once(cpu);
	cpu_recorders_disown(&cpu->recorders);
	cpu->assigned = 0;
	cpu->recorders.hardware.slot = NULL;
	end_change(cpu);
}
