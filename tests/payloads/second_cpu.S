/* From a start-up IPI straight to long mode, on the boot CPU's page tables. */

#define AT(label) (0x8000 + (label - trampoline_start))
/* The selector that OVMF uses, since the guard's IDT is made on the boot CPU. */
#define CODE_SELECTOR 0x38

	.text
	.globl trampoline_start, trampoline_end, trampoline_arguments, take_debug_exception
	.code16
trampoline_start:
	xor %ax, %ax
	mov %ax, %ds
	mov $AT(gdt_pointer), %bx
	lgdt (%bx)
	mov $0x620, %eax /* PAE, and SSE for compiled code */
	mov %eax, %cr4
	mov AT(trampoline_arguments), %eax
	mov %eax, %cr3
	mov $0xc0000080, %ecx
	rdmsr
	or $0x900, %eax /* long mode, NX */
	wrmsr
	mov $0x80000011, %eax
	mov %eax, %cr0
	ljmpl $CODE_SELECTOR, $AT(in_long_mode)
	.code64
in_long_mode:
	xor %eax, %eax
	mov %eax, %ss
	mov AT(trampoline_arguments) + 8, %rsp
	call *AT(trampoline_arguments) + 16
	ud2

	.balign 8
trampoline_arguments: /* CR3, the stack, the function */
	.quad 0, 0, 0
gdt:	.fill CODE_SELECTOR / 8, 8, 0
	.quad 0x00af9b000000ffff
gdt_pointer:
	.word gdt_pointer - gdt - 1
	.long AT(gdt)
trampoline_end:

/* Single-steps one instruction, under an IDT on the stack that has a gate for #DB alone. */
take_debug_exception:
	sub $48, %rsp
	lea on_debug(%rip), %rax
	mov %ax, 16(%rsp)
	movl $0x8e000000 | CODE_SELECTOR, 18(%rsp)
	shr $16, %rax
	mov %rax, 22(%rsp)
	movw $0, 30(%rsp)
	movw $31, 32(%rsp)
	mov %rsp, 34(%rsp)
	lidt 32(%rsp)
	pushfq
	orq $0x100, (%rsp)
	popfq
	nop
	add $48, %rsp
	ret
on_debug:
	andq $~0x100, 16(%rsp)
	iretq
