#include "dump/analysis/unclear.h"

#include "dump/analysis/cpu_choice.h"
#include "dump/analysis/rules.h"

static bool may_be_unseen_reboot(const struct crash *crash)
{
	uint32_t reason = crash->harvest.reason;

	return crash->harvest.outcome == OUTCOME_UNCLEAR &&
	       (reason == REASON_REQUEST_UNSEEN || reason == REASON_MAY_FOLLOW_REQUEST ||
		reason == REASON_SHUTDOWN_UNFINISHED);
}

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

void weigh_unclear_reset(struct finding *chosen, const struct crash *crash)
{
	if (!may_be_unseen_reboot(crash))
		return;
	if (crash->harvest.reason == REASON_MAY_FOLLOW_REQUEST)
		strings_format(&chosen->alternatives, "nothing crashed: the kernel had asked for "
						      "the reset, and ran on until it came");
	if (!rests_on_place_alone(chosen))
		return;
	if (chosen->kind == VERDICT_FAULT_IN_WINDOW && chosen->suspects.count)
		conclude(chosen, VERDICT_FAULT_IN_WINDOW,
			 "stopped near %s. Whether it faulted there is not known, because a reboot "
			 "that left no record would have stopped it in the same way",
			 name_of(chosen, chosen->suspects.items[0].info.address));
	else
		chosen->summary = strings_format(
			&chosen->strings, "%s. A reboot that left no record would look the same",
			chosen->summary);
	FOR_EACH(cause, chosen->causes)
		cause->summary =
			strings_format(&chosen->strings, "If it crashed: %s", cause->summary);
}
