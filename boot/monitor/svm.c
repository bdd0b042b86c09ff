/*
 * The back end for AMD's SVM (APM vol. 2, chapter 15). The monitor runs with GIF clear, and never
 * uses the state that only VMLOAD and VMSAVE switch, so that stays the guest's throughout.
 */
#include "boot/monitor/instructions.h"
#include "boot/monitor/registers.h"
#include "boot/monitor/svm_msr.h"
#include "boot/trace/hw.h"
#include "boot/x86/descriptor.h"
#include "boot/x86/paging.h"

#define CPUID_SVM_EDX_LBR_VIRTUALIZATION (1U << 1)
#define CPUID_SVM_EDX_NEXT_RIP (1U << 3)
#define PORT_MAP_PAGES 3
#define IO_IS_READ BIT64(0)
#define IO_IS_STRING BIT64(2)
#define DR6_AFTER_RESET 0xffff0ff0
#define DR6_SINGLE_STEP BIT64(14)
#define DR7_AFTER_RESET 0x400
#define VMCB_CODE_IS_64_BIT (SEGMENT_LONG >> 4)

__attribute__((visibility("hidden"))) void svm_enter(uint64_t *registers, struct vmcb *vmcb);

static uint8_t *port_map;
static uint64_t msr_map;
static uint32_t features;

/* The nested walk counts as a user's access. The guest's PAT and the MTRRs give the memory type. */
static bool nested_page_bits(uint64_t address, uint64_t size, uint64_t *bits)
{
	bool fits = host_map_format.page_bits(address, size, bits);

	*bits |= PTE_USER;
	return fits;
}

static const struct map_format nested_format = { PTE_PRESENT | PTE_WRITABLE | PTE_USER,
						 PTE_WRITABLE, nested_page_bits };

static bool prepare(struct page_pool *pool)
{
	features = hw_cpuid(CPUID_SVM, 0).edx;
	port_map = page_pool_take(pool, PORT_MAP_PAGES);
	msr_map = svm_msr_prepare(pool);
	return port_map && msr_map;
}

static void intercept_port(uint16_t port, bool is_intercepted)
{
	uint8_t bit = (uint8_t)(1U << port % 8);

	port_map[port / 8] = is_intercepted ? port_map[port / 8] | bit : port_map[port / 8] & ~bit;
}

static bool start(struct vcpu *vcpu, uint64_t nested_root)
{
	struct vmcb *vmcb = vmcb_of(vcpu);

	msr_write(MSR_EFER, msr_read(MSR_EFER) | EFER_SVME);
	msr_write(MSR_VM_HOST_SAVE_AREA, (uintptr_t)vcpu->host_area);
	__asm__ volatile("clgi");
	__builtin_memset(vcpu->control, 0, sizeof(vcpu->control));
	vmcb->exception_intercepts = INTERCEPTED_EXCEPTIONS;
	vmcb->intercepts = SVM_INTERCEPT(SVM_EXIT_NMI) | SVM_INTERCEPT(SVM_EXIT_SMI) |
			   SVM_INTERCEPT(SVM_EXIT_CPUID) | SVM_INTERCEPT(SVM_EXIT_INVD) |
			   SVM_INTERCEPT(SVM_EXIT_INVLPGA) | SVM_INTERCEPT(SVM_EXIT_IO) |
			   SVM_INTERCEPT(SVM_EXIT_MSR) | SVM_INTERCEPT(SVM_EXIT_SHUTDOWN);
	for (enum svm_exit_code code = SVM_EXIT_VMRUN; code <= SVM_EXIT_SKINIT; code++)
		vmcb->intercepts |= SVM_INTERCEPT(code);
	vmcb->port_map = (uintptr_t)port_map;
	vmcb->msr_map = msr_map;
	vmcb->asid = 1;
	vmcb->nested_paging = 1;
	vmcb->nested_cr3 = nested_root;
	vmcb->lbr_virtualization = !!(features & CPUID_SVM_EDX_LBR_VIRTUALIZATION);
	vmcb->pat = msr_read(MSR_PAT);
	return true;
}

static void finish(struct vcpu *vcpu)
{
	(void)vcpu;
	__asm__ volatile("stgi" ::: "memory");
}

static void stop(struct vcpu *vcpu)
{
	finish(vcpu);
	msr_write(MSR_VM_HOST_SAVE_AREA, 0);
	msr_write(MSR_EFER, msr_read(MSR_EFER) & ~EFER_SVME);
}

static struct vmcb_segment *segment_in(struct vmcb *vmcb, enum x86_segment which)
{
	static const uint8_t tables[] = {
		[X86_LDTR] = 7, [X86_TR] = 9, [X86_GDTR] = 6, [X86_IDTR] = 8
	};

	return &vmcb->segments[which < X86_LDTR ? which : tables[which]];
}

static void load_state(struct vcpu *vcpu, const struct cpu_state *state)
{
	struct vmcb *vmcb = vmcb_of(vcpu);

	for (enum x86_segment i = X86_ES; i < X86_SEGMENT_COUNT; i++) {
		const struct segment_register *from = &state->segments[i];

		*segment_in(vmcb, i) = (struct vmcb_segment){
			from->selector, (from->attributes & 0xff) | (from->attributes >> 4 & 0xf00),
			from->limit, from->base
		};
	}
	vmcb->efer = state->value[X86_EFER] | EFER_SVME;
	vmcb->cr0 = state->value[X86_CR0];
	vmcb->cr2 = state->value[X86_CR2];
	vmcb->cr3 = state->value[X86_CR3];
	vmcb->cr4 = state->value[X86_CR4];
	vmcb->dr6 = DR6_AFTER_RESET;
	vmcb->dr7 = DR7_AFTER_RESET;
	vmcb->tlb_control = SVM_FLUSH_TLB;
}

static void read_state(struct vcpu *vcpu, struct cpu_state *state)
{
	static const enum x86_register in_vmcb[] = { X86_RAX, X86_RSP, X86_RIP, X86_RFLAGS };
	struct vmcb *vmcb = vmcb_of(vcpu);

	if (vcpu->exit.has_lost_state) {
		for (size_t i = 0; i < COUNT_OF(in_vmcb); i++)
			state->value[in_vmcb[i]] = state->known[in_vmcb[i]] = 0;
		return;
	}
	__asm__ volatile("vmsave %%rax" ::"a"(vmcb) : "memory");
	for (enum x86_segment i = X86_ES; i < X86_SEGMENT_COUNT; i++) {
		const struct vmcb_segment *from = segment_in(vmcb, i);
		struct segment_register *to = &state->segments[i];

		*to = (struct segment_register){ .base = from->base,
						 .limit = from->limit,
						 .known = SEGMENT_BASE | SEGMENT_LIMIT };
		if (i >= X86_GDTR)
			continue;
		to->selector = from->selector;
		to->attributes =
			(uint16_t)((from->attributes & 0xff) | (from->attributes & 0xf00) << 4);
		to->known = SEGMENT_WHOLE;
	}
	cpu_state_set(state, X86_CR0, vmcb->cr0);
	cpu_state_set(state, X86_CR2, vmcb->cr2);
	cpu_state_set(state, X86_CR3, vmcb->cr3);
	cpu_state_set(state, X86_CR4, vmcb->cr4);
	cpu_state_set(state, X86_EFER, vmcb->efer & ~EFER_SVME);
	cpu_state_set(state, X86_KERNEL_GS_BASE, vmcb->kernel_gs_base);
	cpu_state_set(state, X86_CPL, vmcb->cpl);
}

static void inject(struct vcpu *vcpu, const struct x86_event *event)
{
	static const uint8_t types[] = { [X86_EVENT_EXCEPTION] = SVM_EVENT_EXCEPTION,
					 [X86_EVENT_INTERRUPT] = SVM_EVENT_INTERRUPT,
					 [X86_EVENT_NMI] = SVM_EVENT_NMI };
	struct vmcb *vmcb = vmcb_of(vcpu);

	/* RIP is still at the INT instruction, which can simply run again. */
	if (event->kind == X86_EVENT_SOFTWARE)
		return;
	vmcb->injected_event = SVM_EVENT_VALID |
			       (uint64_t)types[event->kind] << SVM_EVENT_TYPE_SHIFT | event->vector;
	if ((event->flags & X86_EVENT_HAS_ERROR_CODE) && (vmcb->cr0 & CR0_PE))
		vmcb->injected_event |= SVM_EVENT_HAS_ERROR_CODE | (uint64_t)event->error_code
									   << 32;
	if (event->flags & X86_EVENT_HAS_FAULT_ADDRESS)
		vmcb->cr2 = event->fault_address;
}

static void end_interrupt_shadow(struct vcpu *vcpu)
{
	vmcb_of(vcpu)->interrupt_shadow = 0;
	if (vcpu->registers[X86_RFLAGS] & RFLAGS_TF) {
		vmcb_of(vcpu)->dr6 |= DR6_SINGLE_STEP;
		inject(vcpu, &(struct x86_event){ .vector = VECTOR_DB });
	}
}

/* SVM counts INT3 and INTO as exceptions, and QEMU counts interrupts and NMIs so too. */
static enum x86_event_kind kind_of(enum svm_event_type type, uint8_t vector)
{
	if (type == SVM_EVENT_INTERRUPT)
		return X86_EVENT_INTERRUPT;
	if (type == SVM_EVENT_SOFTWARE || vector == VECTOR_BP || vector == VECTOR_OF)
		return X86_EVENT_SOFTWARE;
	if (vector == VECTOR_NMI)
		return X86_EVENT_NMI;
	return vector < EXCEPTION_VECTOR_COUNT ? X86_EVENT_EXCEPTION : X86_EVENT_INTERRUPT;
}

static void describe_event(const struct vmcb *vmcb, struct x86_event *event, uint64_t error_code,
			   uint64_t fault_address)
{
	if (event->kind != X86_EVENT_EXCEPTION)
		return;
	if (exception_has_error_code(event->vector) && (vmcb->cr0 & CR0_PE)) {
		event->flags = X86_EVENT_HAS_ERROR_CODE;
		event->error_code = (uint32_t)error_code;
	}
	if (event->vector == VECTOR_PF) {
		event->flags |= X86_EVENT_HAS_FAULT_ADDRESS;
		event->fault_address = fault_address;
	}
}

/*
 * An intercepted NMI stays pending. The next entry lets it through, so that the CPU itself blocks
 * further ones, and the intercept returns at the IRET that ends the blocking.
 */
static enum exit_reason toggle_nmi_intercept(struct vmcb *vmcb)
{
	vmcb->intercepts ^= SVM_INTERCEPT(SVM_EXIT_NMI) | SVM_INTERCEPT(SVM_EXIT_IRET);
	return EXIT_HANDLED;
}

/* Every exit but an exception's. */
static enum exit_reason classify(struct vcpu *vcpu, struct vmcb *vmcb)
{
	struct guest_exit *exit = &vcpu->exit;
	uint64_t info = vmcb->exit_info_1;

	exit->instruction_length =
		features & CPUID_SVM_EDX_NEXT_RIP ? (uint32_t)(vmcb->next_rip - vmcb->rip) : 0;
	switch (vmcb->exit_code) {
	case SVM_EXIT_NMI:
	case SVM_EXIT_IRET:
		return toggle_nmi_intercept(vmcb);
	case SVM_EXIT_SMI:
		/* Firmware that locks SMM makes the CPU ignore this intercept. QEMU needs it. */
		__asm__ volatile("stgi; clgi" ::: "memory");
		return EXIT_HANDLED;
	case SVM_EXIT_INVD:
		write_back_caches();
		vcpu->registers[X86_RIP] += exit->instruction_length ? exit->instruction_length : 2;
		return EXIT_HANDLED;
	case SVM_EXIT_CPUID:
		return EXIT_CPUID;
	case SVM_EXIT_MSR:
		return info ? EXIT_MSR_WRITE : EXIT_MSR_READ;
	case SVM_EXIT_IO:
		exit->access = (struct port_access){ (uint16_t)(info >> 16), info >> 4 & 7,
						     info & IO_IS_READ, info & IO_IS_STRING };
		exit->instruction_length = (uint32_t)(vmcb->exit_info_2 - vmcb->rip);
		return EXIT_PORT;
	case SVM_EXIT_NESTED_FAULT:
		exit->physical = vmcb->exit_info_2;
		return EXIT_MEMORY_WRITE;
	case SVM_EXIT_SHUTDOWN:
		return EXIT_SHUTDOWN;
	case SVM_EXIT_INVLPGA:
	case SVM_EXIT_VMRUN ... SVM_EXIT_SKINIT:
		return EXIT_VIRTUALIZATION;
	default:
		return EXIT_UNEXPECTED;
	}
}

static void read_exit(struct vcpu *vcpu, struct vmcb *vmcb)
{
	struct guest_exit *exit = &vcpu->exit;
	uint64_t event = vmcb->interrupted_event;

	exit->code = vmcb->exit_code;
	/* A shutdown leaves the VMCB undefined (APM vol. 2, 15.14.3). */
	exit->has_lost_state = exit->code == SVM_EXIT_SHUTDOWN;
	exit->was_delivering = event & SVM_EVENT_VALID;
	if (exit->was_delivering) {
		exit->delivering = (struct x86_event){
			.vector = (uint8_t)event,
			.kind = (uint8_t)kind_of(event >> SVM_EVENT_TYPE_SHIFT & 7, (uint8_t)event),
		};
		describe_event(vmcb, &exit->delivering, event >> 32, vmcb->cr2);
	}
	if (!in_range(exit->code, SVM_EXIT_EXCEPTION, EXCEPTION_VECTOR_COUNT)) {
		exit->reason = classify(vcpu, vmcb);
		return;
	}
	exit->reason = EXIT_EXCEPTION;
	exit->exception =
		(struct x86_event){ .vector = (uint8_t)(exit->code - SVM_EXIT_EXCEPTION) };
	describe_event(vmcb, &exit->exception, vmcb->exit_info_1, vmcb->exit_info_2);
}

static void run(struct vcpu *vcpu)
{
	struct vmcb *vmcb = vmcb_of(vcpu);
	uint64_t *registers = vcpu->registers;

	if (vcpu->has_pending_nmi && !vmcb->injected_event) {
		vcpu->has_pending_nmi = false;
		inject(vcpu, &(struct x86_event){ .vector = VECTOR_NMI, .kind = X86_EVENT_NMI });
	}
	vmcb->rax = registers[X86_RAX];
	vmcb->rsp = registers[X86_RSP];
	vmcb->rip = registers[X86_RIP];
	vmcb->rflags = registers[X86_RFLAGS];
	svm_enter(registers, vmcb);
	registers[X86_RAX] = vmcb->rax;
	registers[X86_RSP] = vmcb->rsp;
	registers[X86_RIP] = vmcb->rip;
	registers[X86_RFLAGS] = vmcb->rflags;
	vmcb->injected_event = vmcb->tlb_control = 0;

	bool is_64_bit = (vmcb->efer & EFER_LMA) &&
			 (vmcb->segments[X86_CS].attributes & VMCB_CODE_IS_64_BIT);
	vcpu->code_base = is_64_bit ? 0 : vmcb->segments[X86_CS].base;
	vcpu->stack_base = is_64_bit ? 0 : vmcb->segments[X86_SS].base;
	read_exit(vcpu, vmcb);
}

const struct backend svm_backend = {
	.nested_format = &nested_format,
	.prepare = prepare,
	.intercept_msr = svm_intercept_msr,
	.intercept_port = intercept_port,
	.start = start,
	.stop = stop,
	.load_state = load_state,
	.read_state = read_state,
	.run = run,
	.inject = inject,
	.end_interrupt_shadow = end_interrupt_shadow,
	.read_msr = svm_read_msr,
	.write_msr = svm_write_msr,
	.finish = finish,
};
