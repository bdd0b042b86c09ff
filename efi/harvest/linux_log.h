/*
 * Reads the last boot's kernel log, to learn whether a requested reset followed a panic or a reboot
 * command, which no trace is long enough to show. It also keeps the last lines.
 */
#pragma once

#include "efi/harvest/linux_memory.h"
#include "efi/harvest/virtual_memory.h"

/*
 * With many CPUs or log_buf_len=, Linux moves its log to a larger ring outside its image. The first
 * ring stays behind and ends in the middle of the boot, so every ring must be intact. The highest
 * of these values counts.
 */
enum log_state {
	LOG_NOT_FOUND,
	LOG_END_INTACT, /* unless the reset dropped its newest lines from the caches */
	LOG_END_LOST,
};

struct linux_log {
	enum log_state state;
	bool has_panic, has_restart, has_halt;
	bool ends_on_boot_cpu;   /* unlike SysRq-B, the reboot system call moves there first */
	bool is_of_kdump;        /* which an oops can start with no panic logged */
	bool is_past_early_boot; /* it may have started the other CPUs, or init */
	bool has_handed_over;    /* by kexec, so its end says nothing of the reset */
	bool has_slept;          /* in S3 */
	bool restarts_by_triple_fault; /* by its command line */
};

/* `trampoline` is the page that led to that kernel, or 0. */
struct linux_log linux_log_read(struct ram_reader ram, struct record_kernel kernel,
				uint64_t trampoline);

/* Adds the log of another kernel of the same boot. */
void linux_log_merge(struct linux_log *log, struct linux_log other);

/* Adds the RECORD_KERNEL_LOG, which is private. `top_table` maps the kernel, or is 0. */
void linux_log_save(const struct virtual_memory *space, uint64_t top_table,
		    struct capture_writer *capture);
