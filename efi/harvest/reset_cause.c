#include "efi/harvest/reset_cause.h"

#include "boot/trace/amd_reset.h"

static bool amd_saw_triple_fault(const struct reset_evidence *evidence)
{
	return evidence->amd_reset_status & AMD_RESET_CPU_SHUTDOWN;
}

/* Linux logs a reboot, a halt or a power-off before it carries one out. */
static bool log_ends_abruptly(const struct linux_log *log)
{
	return log->state == LOG_END_INTACT && !log->has_restart && !log->has_halt;
}

static bool may_follow_request(const struct reset_evidence *evidence)
{
	return evidence->ending == ENDING_MAY_FOLLOW_REQUEST ||
	       evidence->ending == ENDING_LAST_RESORT;
}

/*
 * A reset may drop the log's last lines from the caches. But each CPU that Linux starts writes them
 * back, so a log that ends before that is of a kernel that had no init yet to ask for a reboot.
 * What an earlier reboot showed of the board is not believed against a trace that fits a reboot.
 */
static bool reboot_is_ruled_out(const struct reset_evidence *evidence)
{
	return (evidence->amd_reset_status & AMD_RESET_FAILURES) ||
	       (log_ends_abruptly(&evidence->log) &&
		((evidence->keeps_newest_stores && !may_follow_request(evidence)) ||
		 !evidence->log.is_past_early_boot));
}

bool reset_may_have_dropped_stores(const struct reset_evidence *evidence)
{
	return (evidence->ending == ENDING_REQUESTS_RESET ||
		(may_follow_request(evidence) && !reboot_is_ruled_out(evidence))) &&
	       log_ends_abruptly(&evidence->log) && !evidence->log.has_panic;
}

static bool was_requested(const struct reset_evidence *evidence)
{
	return !amd_saw_triple_fault(evidence) &&
	       (evidence->ending == ENDING_REQUESTS_RESET || evidence->log.has_restart ||
		(evidence->amd_reset_status & AMD_RESET_REQUESTS));
}

/* As with Linux's reboot=triple, which is how people try out a tracer of triple faults. */
static bool was_triple_fault(const struct reset_evidence *evidence)
{
	return amd_saw_triple_fault(evidence) || evidence->ending == ENDING_BREAKPOINT ||
	       evidence->ending == ENDING_AFTER_LIDT || evidence->log.restarts_by_triple_fault;
}

/* Only a crash becomes unclear. A boot that left no trace keeps its outcome and reason. */
static void call_unclear(struct last_boot *last, enum reason why)
{
	if (last->outcome != OUTCOME_CRASHED)
		return;
	last->outcome = OUTCOME_UNCLEAR;
	last->reason = why;
}

/*
 * Linux may panic after the mark and then reboot, which only its log shows. Any other kernel
 * leaves its mark when it chooses, and so is believed.
 */
static bool reboot_is_orderly(const struct last_boot *last, const struct reset_evidence *evidence)
{
	return evidence->log.has_restart || (last->is_marked && evidence->is_other_kernel);
}

/* Only the mark speaks for a clean end. It is believed if there is no trace to keep. */
static void doubt_mark(struct last_boot *last, const struct reset_evidence *evidence)
{
	if (last->outcome == OUTCOME_CRASHED)
		call_unclear(last, REASON_SHUTDOWN_UNFINISHED);
	else if (!(evidence->amd_reset_status & AMD_RESET_FAILURES))
		last_boot_set_clean(last);
}

/* Linux logs a restart before it stops the other CPUs and asks for the reset. */
static bool restart_may_have_failed(const struct reset_evidence *evidence)
{
	return evidence->log.ends_on_boot_cpu &&
	       !(evidence->amd_reset_status & AMD_RESET_REQUESTS) &&
	       (evidence->ending == ENDING_STOPS ||
		(evidence->amd_reset_status & AMD_RESET_FAILURES));
}

static void weigh_request(struct last_boot *last, const struct reset_evidence *evidence)
{
	last->was_requested = last->is_marked || !was_triple_fault(evidence);
	if (!last->was_requested)
		return;
	if (log_ends_abruptly(&evidence->log) || !(last->is_marked || evidence->log.has_restart))
		call_unclear(last, REASON_RESET_REQUESTED);
	else if (reboot_is_orderly(last, evidence) && !restart_may_have_failed(evidence))
		last_boot_set_clean(last);
	else
		doubt_mark(last, evidence);
}

/* The monitor saw the write to the port. Only a log that was cut short speaks against that. */
static void weigh_watched_request(struct last_boot *last, const struct reset_evidence *evidence)
{
	last->was_requested = true;
	if (log_ends_abruptly(&evidence->log))
		call_unclear(last, REASON_RESET_REQUESTED);
	else
		last_boot_set_clean(last);
}

/* Linux's last resort, where a reset that it asked for did not come in time. */
static bool fell_back_to_triple_fault(const struct reset_evidence *evidence)
{
	return evidence->log.has_restart && !evidence->log.restarts_by_triple_fault &&
	       (evidence->ending == ENDING_LAST_RESORT ||
		(evidence->ending == ENDING_BREAKPOINT &&
		 (evidence->amd_reset_status & AMD_RESET_REQUESTS)));
}

/* The kernel had begun to shut down, and was not seen to ask for the reset. */
static void weigh_shutdown(struct last_boot *last, const struct reset_evidence *evidence)
{
	bool traps =
		evidence->ending == ENDING_BREAKPOINT || evidence->ending == ENDING_LAST_RESORT;
	bool traps_on_purpose = (traps && last->is_marked) || fell_back_to_triple_fault(evidence);

	if (evidence->ending == ENDING_STOPS || evidence->ending == ENDING_AFTER_LIDT)
		return;
	if (log_ends_abruptly(&evidence->log)) {
		if (!reboot_is_ruled_out(evidence))
			call_unclear(last, REASON_SHUTDOWN_UNFINISHED);
		return;
	}
	if (evidence->log.has_halt || (traps_on_purpose && reboot_is_orderly(last, evidence)))
		last_boot_set_clean(last);
	else if (traps_on_purpose || evidence->ending == ENDING_UNKNOWN ||
		 !amd_saw_triple_fault(evidence))
		doubt_mark(last, evidence);
}

/* Nothing speaks for a reboot, but the trace may be unable to show one. */
static void weigh_silence(struct last_boot *last, const struct reset_evidence *evidence)
{
	if (reboot_is_ruled_out(evidence))
		return;
	if (evidence->ending == ENDING_UNKNOWN)
		call_unclear(last, last->state.reason == REASON_STATE_OUTDATED
					   ? REASON_STATE_OUTDATED
					   : REASON_CODE_LOST);
	else if (evidence->ending == ENDING_MAY_REQUEST_RESET)
		call_unclear(last, REASON_REQUEST_UNSEEN);
	else if (may_follow_request(evidence))
		call_unclear(last, REASON_MAY_FOLLOW_REQUEST);
}

void reset_cause_weigh(struct last_boot *last, const struct reset_evidence *evidence)
{
	const struct linux_log *log = &evidence->log;

	if (log->has_slept)
		last_boot_note_sleep(last);
	if (last_boot_ended_in_oops(last))
		return;
	if (log->has_panic || log->is_of_kdump) {
		last->outcome = OUTCOME_CRASHED;
		last->reason = log->is_of_kdump ? REASON_KDUMP_RAN : REASON_PANIC_LOGGED;
	} else if (last->is_marked && last->state.reason == REASON_RESET_REQUESTED) {
		weigh_watched_request(last, evidence);
	} else if (was_requested(evidence)) {
		weigh_request(last, evidence);
	} else if (last->is_marked || log->has_restart || log->has_halt) {
		weigh_shutdown(last, evidence);
	} else {
		weigh_silence(last, evidence);
	}
}
