#include "dump/analysis/unclear.h"

#include "dump/analysis/cpu_choice.h"
#include "dump/analysis/rules.h"

static bool rests_on_place_alone(const struct finding *finding)
{
	if (finding->kind == VERDICT_NO_EVIDENCE || finding->kind > VERDICT_FAULT_IN_WINDOW ||
	    finding->is_recorded || finding->is_noted || has_strong_suspect(finding) ||
	    has_given_up(finding))
		return false;
	FOR_EACH(cause, finding->causes)
		if (!cause->is_guess)
			return false;
	return true;
}

/* The shim knows requests that lbrdump does not, such as one that only AMD's register shows. */
static void conclude_on_request(struct finding *finding)
{
	finding->causes.count = finding->chain.count = 0;
	finding->is_guess = false;
	strings_free(&finding->alternatives);
	strings_format(&finding->alternatives,
		       "the kernel had panicked, and asked for the reset after that");
	strings_format(&finding->alternatives,
		       "the shim mistook another write for a request, and it hung there");
	conclude(finding, VERDICT_REBOOT,
		 "probably rebooted on purpose: the shim found a request for the reset, and the "
		 "CPU then waited at %s",
		 name_of(finding, finding->wait_place));
}

static void doubt_crash(struct finding *finding)
{
	if (finding->kind == VERDICT_FAULT_IN_WINDOW && finding->suspects.count)
		conclude(finding, VERDICT_FAULT_IN_WINDOW,
			 "stopped near %s. Whether it faulted there is not known, because a reboot "
			 "would have stopped it in the same way",
			 name_of(finding, finding->suspects.items[0].info.address));
	else
		finding->summary = strings_format(
			&finding->strings, "%s. A reboot would look the same", finding->summary);
	FOR_EACH(cause, finding->causes)
		cause->summary =
			strings_format(&finding->strings, "If it crashed: %s", cause->summary);
}

void weigh_unclear_reset(struct finding *chosen, const struct crash *crash)
{
	uint32_t reason = crash->harvest.reason;

	if (crash->harvest.outcome != OUTCOME_UNCLEAR)
		return;
	if (reason == REASON_MAY_FOLLOW_REQUEST && chosen->kind != VERDICT_REBOOT)
		strings_format(&chosen->alternatives, "nothing crashed: the kernel had asked for "
						      "the reset, and ran on until it came");
	if (!rests_on_place_alone(chosen))
		return;
	if (reason == REASON_RESET_REQUESTED && chosen->kind <= VERDICT_HANG_OR_FAULT)
		conclude_on_request(chosen);
	else if (reason == REASON_RESET_REQUESTED || reason == REASON_REQUEST_UNSEEN ||
		 reason == REASON_MAY_FOLLOW_REQUEST || reason == REASON_SHUTDOWN_UNFINISHED)
		doubt_crash(chosen);
}
