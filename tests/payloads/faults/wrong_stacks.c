/* Mistakes with stacks, and in the frames that IRETQ and far returns take from them. */
#include "tests/payloads/faults/kernel.h"

#define RFLAGS_NT 0x4000

/* In handlers.S. */
extern const char misaligning_stub[], forgetful_stub[];
void walk_tree(unsigned depth);
void run_timers(void);

static volatile unsigned backlog;

SEPARATE static void walk_whole_tree(void)
{
	walk_tree(MISTAKE(1000, 10));
}

/* #DF has no stack of its own. */
SEPARATE static void deep_recursion(void)
{
	kernel_init();
	call_on_stack(walk_whole_tree, TASK_STACK_TOP);
}

/* The handler turns interrupts on before it returns, and further ticks are already due. */
SEPARATE static void on_tick(void)
{
	run_timers();
	if (--backlog)
		raise_tick();
	__asm__ volatile(MISTAKE("sti; nop; nop", "nop")::: "memory");
}

SEPARATE static void idle(void)
{
	raise_tick();
	while (backlog)
		__asm__ volatile("sti; nop; cli" ::: "memory");
}

SEPARATE static void nested_ticks(void)
{
	use_frames_in_image();
	kernel_init();
	map_apic();
	backlog = 100;
	tick_hook = on_tick;
	call_on_stack(idle, TASK_STACK_TOP);
}

SEPARATE static void empty_task(void)
{
	serial_print("kernel: task\n");
}

/* A task starts at the lowest address of its stack. */
SEPARATE static void stack_upside_down(void)
{
	kernel_init();
	call_on_stack(empty_task, TASK_STACK_TOP - MISTAKE(STACK_SIZE, 0));
}

SEPARATE static void stack_read_only(void)
{
	kernel_init();
	map_stack(TASK_STACK_TOP, MISTAKE(PTE_PRESENT, PTE_DATA));
	call_on_stack(empty_task, TASK_STACK_TOP);
}

SEPARATE static void touch_heap_with_only(const char *page_fault_stub)
{
	early_init_with_empty_idt();
	set_gate(VECTOR_PAGE_FAULT, page_fault_stub, KERNEL_CS, GATE_INTERRUPT);
	serial_print("kernel: testing #PF\n");
	touch_heap(0);
}

SEPARATE static void handler_movaps(void)
{
	use_frames_in_image();
	touch_heap_with_only(misaligning_stub);
}

/*
 * iret takes the return address for CS, so the load address decides which selector that is. With no
 * LDT, each raises #GP. The LDT that a reset leaves starts in the unmapped page 0.
 */
SEPARATE static void error_code_left(void)
{
	__asm__ volatile("lldt %w0" ::"r"(0));
	touch_heap_with_only(forgetful_stub);
}

/* The user's stack selector lacks its privilege level. */
SEPARATE static void iret_stack_privilege(void)
{
	early_init_with_empty_idt();
	tss_init();
	set_gate(VECTOR_SYSCALL, trap_stubs + (size_t)VECTOR_SYSCALL * STUB_SIZE, KERNEL_CS,
		 GATE_USER_INTERRUPT);
	map_user();
	enter_user(user_exits, USER_CS, USER_DS & ~MISTAKE(3U, 0U));
}

/* A task's flags are restored from memory that nobody cleared. */
SEPARATE static void iret_nested_task(void)
{
	early_init_with_firmware_idt();
	tss_init();
	MISTAKE(, idt_init());
	map_user();
	__asm__ volatile("push %0\n" LABEL(flags_load) "popfq" ::"i"(MISTAKE(RFLAGS_NT, 0)) : "cc");
	enter_user(user_exits, USER_CS, USER_DS);
}

/* The code selector is the one that the last loader used. */
SEPARATE static void far_return_to_data(void)
{
	early_init_with_null_idt();
	reload_segments(MISTAKE(KERNEL_DS, KERNEL_CS), KERNEL_DS);
}

const struct scenario stack_scenarios[] = {
	SCENARIO(deep_recursion),       SCENARIO(nested_ticks),
	SCENARIO(stack_upside_down),    SCENARIO(stack_read_only),
	SCENARIO(handler_movaps),       SCENARIO(error_code_left),
	SCENARIO(iret_stack_privilege), SCENARIO(iret_nested_task),
	SCENARIO(far_return_to_data),   { 0 },
};
