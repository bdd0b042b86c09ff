/*
 * Makes a copy of the monitor reach SVM's shutdown exit, which no guest can do on QEMU while the
 * exceptions are intercepted. It then spoils the VMCB, as AMD's manual allows a CPU to.
 */
#include "boot/monitor/svm_vmcb.h"

void real_svm_enter(uint64_t *registers, struct vmcb *vmcb) __asm__("__real_svm_enter");
void wrapped_svm_enter(uint64_t *registers, struct vmcb *vmcb) __asm__("__wrap_svm_enter");

void wrapped_svm_enter(uint64_t *registers, struct vmcb *vmcb)
{
	vmcb->exception_intercepts = 0;
	real_svm_enter(registers, vmcb);
	if (vmcb->exit_code == SVM_EXIT_SHUTDOWN)
		__builtin_memset(vmcb->segments, 0x5a,
				 sizeof(*vmcb) - offsetof(struct vmcb, segments));
}
