/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * `-device lbrshim-board` decides what a reset leaves, counts the boots and writes the branch log.
 * As each boot ends it prints its number and how it ended on standard output, for the runner.
 */
#include "qemu/osdep.h"

#include "cpu.h"
#include "hw/qdev-properties.h"
#include "qapi/error.h"
#include "qemu/error-report.h"
#include "qemu/timer.h"
#include "sysemu/runstate.h"

#include "tests/machine/qemu/absent_tpm.h"
#include "tests/machine/qemu/hooks.h"
#include "tests/machine/qemu/memory.h"
#include "tests/machine/qemu/reset_reason.h"
#include "tests/machine/qemu/svm.h"

#define CF9_SYSTEM_RESET 2U
#define CF9_POWER_CYCLE 8U

struct board {
	DeviceState device;

	char *reset_name;
	char *log_path, *exit_log_path;
	uint32_t log_length;
	uint32_t boot_limit;    /* 0 for none */
	int64_t press_reset_ms; /* negative for never */
	uint32_t reset_delay_ms;
	uint64_t cached_start, cached_size;

	const struct reset_row *reset;
	FILE *log, *exit_log;
	uint32_t boots_ended;
	QEMUTimer *delayed_reset;
	Notifier on_shutdown, on_wakeup;
};

static struct board *the_board;

/* Why the guest asked for the pending reset. Any CPU's thread may add a reason. */
static uint32_t pending_reasons;

void board_note_triple_fault(void)
{
	qatomic_or(&pending_reasons, REASON_SHUTDOWN);
}

void board_note_reset_control(uint64_t value)
{
	uint32_t reason = value & CF9_SYSTEM_RESET ? REASON_CF9_RESET : REASON_CF9_INIT;

	qatomic_or(&pending_reasons, value & CF9_POWER_CYCLE ? REASON_CF9_POWER_CYCLE : reason);
}

/* Only a CPU's own request is delayed, not the timer's, the button's or a triple fault. */
bool board_delays_reset(ShutdownCause cause)
{
	struct board *board = the_board;

	if (!board || !board->reset_delay_ms || !current_cpu ||
	    cause != SHUTDOWN_CAUSE_GUEST_RESET ||
	    (qatomic_read(&pending_reasons) & REASON_SHUTDOWN))
		return false;
	timer_mod_anticipate(board->delayed_reset,
			     qemu_clock_get_ms(QEMU_CLOCK_VIRTUAL) + board->reset_delay_ms);
	return true;
}

static void carry_out_request(void *unused)
{
	(void)unused;
	qemu_system_reset_request(SHUTDOWN_CAUSE_GUEST_RESET);
}

static void write_branch_log(struct board *board, const char *ending)
{
	for (CPUState *cpu = first_cpu; cpu; cpu = CPU_NEXT(cpu)) {
		fprintf(board->log, "reset %" PRIu32 " %s cpu %d rip 0x%" PRIx64 "\n",
			board->boots_ended, ending, cpu->cpu_index, traced(cpu)->env->eip);
		branch_log_drain(traced(cpu)->log, board->log);
	}
	if (fflush(board->log) != 0 || ferror(board->log)) {
		error_report("cannot write %s: %s", board->log_path, strerror(errno));
		exit(EXIT_FAILURE);
	}
}

static void announce_end(struct board *board, const char *ending)
{
	printf("%" PRIu32 " %s\n", ++board->boots_ended, ending);
	if (board->exit_log) {
		fprintf(board->exit_log, "boot %" PRIu32 "\n", board->boots_ended);
		for (CPUState *cpu = first_cpu; cpu; cpu = CPU_NEXT(cpu))
			exit_log_drain(traced(cpu), board->exit_log);
		fflush(board->exit_log);
	}
	fflush(stdout);
}

static void reset_tracers(enum cpu_reset reset)
{
	for (CPUState *cpu = first_cpu; cpu; cpu = CPU_NEXT(cpu)) {
		tracer_reset(&traced(cpu)->tracer, reset, cpu == first_cpu);
		traced_cpu_update_flags(traced(cpu));
	}
}

static uint32_t take_reasons(ShutdownCause cause)
{
	uint32_t reasons = qatomic_xchg(&pending_reasons, 0);

	if (reasons)
		return reasons;
	return shutdown_caused_by_guest(cause) ? REASON_KEYBOARD : REASON_BUTTON;
}

static const char *ending_for(uint32_t reasons)
{
	if (reasons & REASON_SHUTDOWN)
		return "triple-fault";
	return reasons & REASON_BUTTON ? "button" : "request";
}

bool board_end_boot(ShutdownCause cause)
{
	struct board *board = the_board;
	uint32_t reasons = take_reasons(cause);
	bool power_cycle = reasons & REASON_CF9_POWER_CYCLE;

	if (!board) {
		reset_tracers(power_cycle ? CPU_POWER_ON : CPU_WARM_RESET);
		return false;
	}
	timer_del(board->delayed_reset);
	announce_end(board, ending_for(reasons));
	if (board->log)
		write_branch_log(board, ending_for(reasons));
	if (board->boots_ended == board->boot_limit)
		return true;

	const struct reset_row *reset = power_cycle ? reset_row_named("cold") : board->reset;

	if (reset->cpus == CPU_INIT_THEN_WARM_RESET)
		reasons |= REASON_CF9_RESET;
	reset_reason_set(reasons);
	reset_tracers(reset->cpus);
	memory_reset(reset);
	return false;
}

static void shut_down(Notifier *notifier, void *cause)
{
	if (*(ShutdownCause *)cause == SHUTDOWN_CAUSE_GUEST_SHUTDOWN)
		announce_end(container_of(notifier, struct board, on_shutdown), "power-off");
}

/* The CPUs have no power in S3. */
static void wake_up(Notifier *notifier, void *reason)
{
	(void)notifier;
	(void)reason;
	reset_tracers(CPU_POWER_ON);
}

static void press_reset(void *unused)
{
	(void)unused;
	qemu_system_reset_request(SHUTDOWN_CAUSE_HOST_UI);
}

static bool open_branch_log(struct board *board, Error **errp)
{
	board->log = fopen(board->log_path, "w");
	if (!board->log) {
		error_setg_file_open(errp, errno, board->log_path);
		return false;
	}
	for (CPUState *cpu = first_cpu; cpu; cpu = CPU_NEXT(cpu)) {
		traced(cpu)->log = branch_log_new(board->log_length);
		if (!board->log_length || !traced(cpu)->log) {
			error_setg(errp, "cannot keep a log of %" PRIu32 " branches",
				   board->log_length);
			return false;
		}
		traced_cpu_update_flags(traced(cpu));
	}
	return true;
}

static bool open_exit_log(struct board *board, Error **errp)
{
	board->exit_log = fopen(board->exit_log_path, "w");
	if (!board->exit_log) {
		error_setg_file_open(errp, errno, board->exit_log_path);
		return false;
	}
	for (CPUState *cpu = first_cpu; cpu; cpu = CPU_NEXT(cpu)) {
		traced(cpu)->exits = g_new0(struct exit_counts, 1);
		traced_cpu_update_flags(traced(cpu));
	}
	return true;
}

static void realize(DeviceState *device, Error **errp)
{
	struct board *board = container_of(device, struct board, device);
	const char *reset_name = board->reset_name ? board->reset_name : "warm";

	board->reset = reset_row_named(reset_name);
	if (!board->reset) {
		error_setg(errp, "the test machine has no reset named '%s'", reset_name);
		return;
	}
	if (board->log_path && !open_branch_log(board, errp))
		return;
	if (board->exit_log_path && !open_exit_log(board, errp))
		return;
	if (board->reset->drops_dirty_lines &&
	    !memory_add_cache(board->cached_start, board->cached_size, errp))
		return;
	absent_tpm_map();
	if (traced(first_cpu)->tracer.row->is_amd)
		reset_reason_map();
	if (board->press_reset_ms >= 0)
		timer_mod(timer_new_ms(QEMU_CLOCK_REALTIME, press_reset, NULL),
			  qemu_clock_get_ms(QEMU_CLOCK_REALTIME) + board->press_reset_ms);
	board->delayed_reset = timer_new_ms(QEMU_CLOCK_VIRTUAL, carry_out_request, NULL);
	board->on_shutdown.notify = shut_down;
	qemu_register_shutdown_notifier(&board->on_shutdown);
	board->on_wakeup.notify = wake_up;
	qemu_register_wakeup_notifier(&board->on_wakeup);
	the_board = board;
}

static Property properties[] = {
	DEFINE_PROP_STRING("reset", struct board, reset_name),
	DEFINE_PROP_STRING("branch-log", struct board, log_path),
	DEFINE_PROP_UINT32("branch-log-size", struct board, log_length, 1U << 17),
	DEFINE_PROP_STRING("exit-log", struct board, exit_log_path),
	DEFINE_PROP_UINT32("boots", struct board, boot_limit, 0),
	DEFINE_PROP_INT64("press-reset-ms", struct board, press_reset_ms, -1),
	DEFINE_PROP_UINT32("reset-delay-ms", struct board, reset_delay_ms, 0),
	DEFINE_PROP_UINT64("cached-start", struct board, cached_start, 0),
	DEFINE_PROP_UINT64("cached-size", struct board, cached_size, 0),
	DEFINE_PROP_END_OF_LIST(),
};

static void init_class(ObjectClass *class, void *unused)
{
	DeviceClass *device_class = DEVICE_CLASS(class);

	(void)unused;
	device_class->desc = "reset behaviour and branch log of the lbrshim test machine";
	device_class->realize = realize;
	device_class->hotpluggable = false;
	device_class_set_props(device_class, properties);
}

static const TypeInfo types[] = { {
	.name = "lbrshim-board",
	.parent = TYPE_DEVICE,
	.instance_size = sizeof(struct board),
	.class_init = init_class,
} };

DEFINE_TYPES(types)
