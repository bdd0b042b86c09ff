/* The line between the shared core and the code for one vendor, which is SVM's or VMX's. */
#pragma once

#include "boot/monitor/identity_map.h"
#include "boot/x86/cpu_state.h"
#include "boot/x86/exception.h"

/* #DF and the exceptions that a delivery can raise. The back end intercepts these. */
#define INTERCEPTED_EXCEPTIONS                                                                     \
	(1U << VECTOR_DF | 1U << VECTOR_TS | 1U << VECTOR_NP | 1U << VECTOR_SS | 1U << VECTOR_GP | \
	 1U << VECTOR_PF)

enum exit_reason {
	EXIT_EXCEPTION,
	EXIT_SHUTDOWN,
	EXIT_CPUID,
	EXIT_MSR_READ,
	EXIT_MSR_WRITE,
	EXIT_PORT,
	EXIT_MEMORY_WRITE,   /* to a page that the nested tables protect */
	EXIT_VIRTUALIZATION, /* an instruction of SVM or VMX, which gets #UD */
	EXIT_INIT,           /* unless INIT takes the CPU out of the monitor */
	EXIT_HANDLED,        /* by the back end itself, such as an SMI, an NMI or XSETBV */
	EXIT_UNEXPECTED,
};

struct port_access {
	uint16_t port;
	uint8_t size;
	bool is_read, is_string;
};

/* Only the fields that the reason calls for are valid. Events come without `ip` and `sp`. */
struct guest_exit {
	enum exit_reason reason;
	uint64_t code; /* the vendor's own */
	/* A shutdown has left only the registers that the monitor saves itself. */
	bool has_lost_state;
	bool was_delivering;
	struct x86_event delivering; /* a #PF has the guest's CR2 as its address */
	struct x86_event exception;
	uint32_t instruction_length; /* for CPUID, MSRs and ports; 0 if the CPU does not tell */
	struct port_access access;
	uint64_t physical;
};

/* The part of a CPU's block that the back end works on. */
struct vcpu {
	/* Pages for the VMCB and the host's save area, or for the VMCS and the VMXON region. */
	_Alignas(MONITOR_PAGE_SIZE) uint8_t control[MONITOR_PAGE_SIZE];
	uint8_t host_area[MONITOR_PAGE_SIZE];
	uint64_t registers[X86_RFLAGS + 1]; /* run() loads and stores them all, with RSP and RIP */
	uint64_t code_base, stack_base; /* of CS and SS, or 0 in 64-bit code; run() stores them */
	struct guest_exit exit;
	volatile bool has_pending_nmi;    /* one struck the monitor, and run() passes it on */
	_Alignas(16) uint8_t vendor[512]; /* the back end's own, zeroed before start() */
};

/* Each function acts on the calling CPU. The monitor's GDT, IDT and page tables are loaded. */
struct backend {
	const struct map_format *nested_format;

	/*
	 * Called once, before the rest. It makes the bitmaps, with the back end's own intercepts.
	 */
	bool (*prepare)(struct page_pool *pool);
	void (*intercept_msr)(uint32_t msr);
	void (*intercept_port)(uint16_t port, bool is_intercepted);

	/* Turns virtualisation on. The CPU may have been reset since an earlier call. */
	bool (*start)(struct vcpu *vcpu, uint64_t nested_root);
	/* Turns it off again, after the boot CPU's first entry has failed. */
	void (*stop)(struct vcpu *vcpu);
	/* Sets all but `registers`, as the firmware has them or as they are after INIT. */
	void (*load_state)(struct vcpu *vcpu, const struct cpu_state *state);
	/* Reads the segments, the control registers, EFER, KERNEL_GS_BASE and CPL, as the guest
	 * would. */
	void (*read_state)(struct vcpu *vcpu, struct cpu_state *state);

	/*
	 * Runs the guest, and fills in `exit`. The recorders run only in between. An entry that
	 * fails is EXIT_UNEXPECTED.
	 */
	void (*run)(struct vcpu *vcpu);
	/* For the next entry. It drops the error code in real mode, and sets CR2 for a #PF. */
	void (*inject)(struct vcpu *vcpu, const struct x86_event *event);
	void (*end_interrupt_shadow)(struct vcpu *vcpu);

	/*
	 * The guest's view of any MSR, which may be in the VMCB or VMCS. False means #GP. Within
	 * the monitor hw.h leads here, so boot/trace works on the guest's recorders.
	 */
	bool (*read_msr)(struct vcpu *vcpu, uint32_t msr, uint64_t *value);
	bool (*write_msr)(struct vcpu *vcpu, uint32_t msr, uint64_t value);

	/* The guest will not run again. Lets SMIs in, and whatever else a reset needs. */
	void (*finish)(struct vcpu *vcpu);
};

/* The monitor's own descriptor tables, which all CPUs share. It uses no IST, FS or GS. */
#define HOST_CODE_SELECTOR 0x08
#define HOST_DATA_SELECTOR 0x10
#define HOST_TSS_SELECTOR 0x18
extern uint32_t host_tss[26];

extern const struct backend svm_backend, vmx_backend;
