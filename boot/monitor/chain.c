#include "boot/monitor/chain.h"

static uint64_t linear_ip(const struct vcpu *vcpu)
{
	return vcpu->code_base + vcpu->registers[X86_RIP];
}

static uint64_t linear_sp(const struct vcpu *vcpu)
{
	return vcpu->stack_base + vcpu->registers[X86_RSP];
}

/* The rules allow five links. Should there be more, the newest replaces the one before it. */
static const struct x86_event *append(struct monitor_cpu *cpu, const struct x86_event *event)
{
	if (cpu->chain_length < COUNT_OF(cpu->chain))
		cpu->chain_length++;
	struct x86_event *link = &cpu->chain[cpu->chain_length - 1];

	*link = *event;
	link->ip = linear_ip(&cpu->vcpu);
	link->sp = linear_sp(&cpu->vcpu);
	return link;
}

/* Whether the guest is still where the last link was injected, so that its delivery has failed. */
static bool is_at_last_link(const struct monitor_cpu *cpu)
{
	if (!cpu->has_injected)
		return false;
	const struct x86_event *last = &cpu->chain[cpu->chain_length - 1];

	return last->ip == linear_ip(&cpu->vcpu) && last->sp == linear_sp(&cpu->vcpu);
}

/* A back end may pass page faults on by itself, so the last link need not be the last fault. */
static bool is_same(const struct x86_event *link, const struct x86_event *event)
{
	return link->vector == event->vector && link->fault_address == event->fault_address;
}

const struct x86_event *chain_follow(struct monitor_cpu *cpu)
{
	const struct guest_exit *exit = &cpu->vcpu.exit;

	if (!exit->was_delivering) {
		cpu->chain_length = 0;
		return append(cpu, &exit->exception);
	}
	if (!is_at_last_link(cpu) ||
	    !is_same(&cpu->chain[cpu->chain_length - 1], &exit->delivering)) {
		cpu->chain_length = 0;
		append(cpu, &exit->delivering);
	}
	const struct x86_event *raised = append(cpu, &exit->exception);

	switch (exception_escalation(&exit->delivering, raised->vector)) {
	case ESCALATION_NONE:
		return raised;
	case ESCALATION_DOUBLE_FAULT:
		/* Both have an error code, except in real mode. */
		return append(cpu, &(struct x86_event){ .vector = VECTOR_DF,
							.flags = raised->flags &
								 X86_EVENT_HAS_ERROR_CODE });
	default:
		return NULL;
	}
}

void chain_close(struct monitor_cpu *cpu)
{
	if (cpu->vcpu.exit.has_lost_state || !is_at_last_link(cpu))
		cpu->chain_length = 0;
}
