#include "dump/analysis/survived/window_trial.h"

#include "boot/trace/amd_reset.h"
#include "boot/x86/descriptor.h"
#include "dump/analysis/rules.h"
#include "dump/analysis/survived/stack_position.h"
#include "dump/x86/fault/insn_fault.h"

#define STACK_ALIGNMENT 16

struct window_trial {
	const struct window_states *states;
	const struct finding *finding;
	struct derivation result;
	const struct window_step *access, *hazard; /* the likeliest that the rules cannot clear */
	const struct window_step *misaligned, *busy_task;
	unsigned hazard_score;
	bool is_mapping_lost;
};

static const struct cpu_identity *identity_of(const struct finding *finding)
{
	return finding->cpu->has_identity ? &finding->cpu->identity : NULL;
}

static unsigned misalignment_of(const struct assumed_machine *assumed)
{
	return assumed->state.value[X86_RSP] % STACK_ALIGNMENT;
}

void explained_machine(struct assumed_machine *result, const struct window_states *states,
		       const struct derivation *derivation)
{
	const struct window_step *step = derivation->step;
	/* RAM tells only of the stack that the window began on. */
	bool is_first_stack = step->assumed.emu.newest_stack_origin ==
				      states->steps.items[0].assumed.emu.newest_stack_origin ||
			      step->assumed.returns[0].position ==
				      states->steps.items[0].assumed.returns[0].position;

	assume_machine(result, states, &derivation->hypothesis, step);
	if (is_first_stack && step->assumed.returns[0].address)
		assume_stack_base(result, derivation->stack_base);
	if (derivation->needs_stand_in_stack)
		assume_stand_in_stack(result, misalignment_of(result));
}

static enum x86_outcome check_step(const struct finding *finding, const struct window_step *step,
				   const struct assumed_machine *assumed, struct insn_fault *fault)
{
	if (!step->info)
		return insn_check_fetch(&assumed->machine, step->address, 1, fault);
	return insn_check(&assumed->machine, identity_of(finding), &step->insn, NULL, fault);
}

static bool is_fetch(const struct insn_fault *fault)
{
	return fault->check.subject == SUBJECT_CODE && fault->check.rule == RULE_PAGING &&
	       fault->check.raised.vector == VECTOR_PF;
}

static bool is_misalignment(const struct insn_fault *fault)
{
	return x86_has_failed(&fault->check) && fault->check.rule == RULE_INSTRUCTION &&
	       fault->culprit == CULPRIT_STACK && fault->check.raised.vector == VECTOR_GP;
}

/* An access is likelier to fault if its pointer is new, and if it has not run before. */
static unsigned novelty_of(const struct replay *replay, const struct window_step *step)
{
	return 2U * !has_tried_pointers(&step->assumed, &step->insn) +
	       !ran_before(replay, step->info);
}

static void note_open(struct window_trial *trial, const struct window_step *step)
{
	const struct replay *replay = trial->states->replay;
	unsigned score = score_in_window(replay, &replay->window, step->info);

	if (score >= SCORE_NOTABLE && score > trial->hazard_score) {
		trial->hazard = step;
		trial->hazard_score = score;
	}
	if ((step->info->hazard.traits & TRAIT_FOLLOWS_POINTER) &&
	    (!trial->access || novelty_of(replay, step) > novelty_of(replay, trial->access)))
		trial->access = step;
}

/* The stand-in has the values that were pushed, and tells what the stack's alignment would do. */
static enum x86_outcome check_on_stand_in(struct window_trial *trial,
					  struct assumed_machine *assumed, struct insn_fault *fault)
{
	const struct window_step *step = trial->result.step;
	bool knows_alignment = cpu_state_knows(&assumed->state, X86_RSP, STACK_ALIGNMENT - 1);
	unsigned misalignment = misalignment_of(assumed);
	enum x86_outcome outcome = X86_UNKNOWN;
	struct insn_fault attempt;

	for (unsigned i = 0; i < (knows_alignment ? 1U : 2U); i++) {
		assume_stand_in_stack(assumed, misalignment + 8 * i);
		enum x86_outcome here = check_step(trial->finding, step, assumed, &attempt);

		if (is_misalignment(&attempt) && !step->insn.branch_type) {
			trial->misaligned = trial->misaligned ? trial->misaligned : step;
		} else {
			outcome = here;
			*fault = attempt;
		}
	}
	trial->result.needs_stand_in_stack = outcome == X86_FAILS;
	return outcome;
}

/*
 * RAM shows the tables as they were at the end. So the fetch of code that has just run, or an LTR
 * whose descriptor is busy, may have passed before a later instruction changed them.
 */
static bool may_have_passed(struct window_trial *trial, const struct insn_fault *fault)
{
	const struct window_step *step = trial->result.step;

	if (is_fetch(fault) && step->is_page_tried &&
	    fault->check.address / X86_PAGE_SIZE == step->address / X86_PAGE_SIZE) {
		trial->is_mapping_lost = true;
		return true;
	}
	if (fault->check.rule != RULE_TSS_BUSY)
		return false;
	trial->busy_task = step;
	return true;
}

static bool step_faults(struct window_trial *trial, const struct window_step *step)
{
	struct assumed_machine assumed;
	struct insn_fault fault;

	trial->result.step = step;
	trial->result.needs_stand_in_stack = false;
	explained_machine(&assumed, trial->states, &trial->result);
	enum x86_outcome outcome = check_step(trial->finding, step, &assumed, &fault);

	if (outcome == X86_UNKNOWN && step->info)
		outcome = check_on_stand_in(trial, &assumed, &fault);
	/* The permissions of stand-in tables are made up, so they cannot refuse an access. */
	if (outcome == X86_FAILS && assumed.has_stand_in_root && fault.check.rule == RULE_PAGING &&
	    fault.check.walk.is_mapped)
		outcome = X86_UNKNOWN;
	if (outcome == X86_FAILS && !may_have_passed(trial, &fault)) {
		trial->result.event = fault.check.raised;
		trial->result.is_on_stack = fault.check.subject == SUBJECT_STACK;
		/* Under an unusual control bit, much faults that is known to have worked. */
		return trial->result.hypothesis.controls == CONTROLS_USUAL ||
		       (!(step->info && ran_before(trial->states->replay, step->info)) &&
			(fault.check.subject != SUBJECT_STACK ||
			 trial->result.hypothesis.controls == CONTROLS_WITHOUT_NXE));
	}
	if (step->info && (outcome != X86_ALLOWED || assumed.has_stand_in_root))
		note_open(trial, step);
	return false;
}

static void deliver(struct window_trial *trial, enum first_event first,
		    const struct window_step *step)
{
	struct derivation *result = &trial->result;
	struct assumed_machine assumed;
	struct delivery delivery;

	result->first = first;
	result->step = step;
	result->event.ip = step->address;
	explained_machine(&assumed, trial->states, result);
	result->end = delivery_replay(&assumed.machine, &result->event, &delivery);
}

static struct x86_event exception(uint8_t vector)
{
	return (struct x86_event){ .vector = vector };
}

static void suppose(struct window_trial *trial, enum first_event first,
		    const struct window_step *step, struct x86_event event)
{
	trial->result.event = event;
	trial->result.is_on_stack = false;
	trial->result.needs_stand_in_stack = false;
	deliver(trial, first, step);
}

/* The vector of the last interrupt, or else the first that has a gate. */
static struct x86_event likely_interrupt(const struct window_trial *trial,
					 const struct window_step *step)
{
	const struct window_states *states = trial->states;
	struct x86_event event = { EXCEPTION_VECTOR_COUNT, .kind = X86_EVENT_INTERRUPT };
	uint64_t handler =
		states->last_interrupt
			? states->replay->flow->trace->branches.items[states->last_interrupt - 1].to
			: 0;
	struct assumed_machine assumed;
	struct x86_gate gate;
	bool has_gate = false;

	assume_machine(&assumed, states, &trial->result.hypothesis, step);
	for (unsigned vector = EXCEPTION_VECTOR_COUNT; vector < 256 && (handler || !has_gate);
	     vector++)
		if (gate_read(&assumed.machine, (uint8_t)vector, &gate) && gate.attributes &&
		    (!has_gate || gate.offset == handler)) {
			event.vector = (uint8_t)vector;
			has_gate = true;
			handler = gate.offset == handler ? 0 : handler;
		}
	return event;
}

/*
 * Many kernels have gates only for exceptions, and keep interrupts off. So where the trace does not
 * show the flag, an interrupt needs a sign: a gate for one, or a reset known to be a triple fault.
 */
static bool may_take_interrupt(const struct window_trial *trial, const struct window_step *step)
{
	const struct record_harvest *harvest = &trial->states->replay->space->crash->harvest;
	struct assumed_machine assumed;
	struct x86_gate gate;

	if (step->assumed.emu.interrupts == INTERRUPTS_OFF)
		return false;
	if (harvest->flags & HARVEST_HAS_RESET_STATUS)
		return harvest->amd_reset_status & AMD_RESET_CPU_SHUTDOWN;
	assume_machine(&assumed, trial->states, &trial->result.hypothesis, step);
	return step->assumed.emu.interrupts == INTERRUPTS_ON || x86_cpl(&assumed.state) == 3 ||
	       trial->states->last_interrupt ||
	       (gate_read(&assumed.machine, likely_interrupt(trial, step).vector, &gate)
			? gate.attributes
			: step->assumed.idt.address);
}

/* Where the CPU waited, or else the first place at which interrupts are known to be on. */
static const struct window_step *interruptible_step(const struct window_trial *trial)
{
	const struct window_states *states = trial->states;
	const struct window_step *first = states->steps.items;
	struct assumed_machine assumed;

	if (trial->finding->kind == VERDICT_HANG) {
		const struct window_step *step =
			loop_waits(states->replay) && !(states->replay->loop.traits & TRAIT_HALTS)
				? first
				: last_step(states);

		return may_take_interrupt(trial, step) ? step : NULL;
	}
	if (!first->info)
		return NULL;
	FOR_EACH(step, states->steps)
		if (step->assumed.emu.interrupts == INTERRUPTS_ON &&
		    (step == first || step[-1].assumed.emu.interrupts == INTERRUPTS_ON))
			return step;
	assume_machine(&assumed, states, &trial->result.hypothesis, first);
	return x86_cpl(&assumed.state) == 3 ? first : NULL;
}

/* The exception that an instruction raises if a check fails that the rules cannot decide. */
static struct x86_event likely_exception(struct window_trial *trial, const struct window_step *step)
{
	static const uint8_t vectors[] = { VECTOR_DE, VECTOR_GP, VECTOR_UD, VECTOR_NM };
	struct assumed_machine assumed;
	struct insn_fault fault;

	if (!step->insn.branch_type && (step->info->hazard.traits & (TRAIT_LOADS | TRAIT_STORES)))
		return exception(VECTOR_PF);
	assume_machine(&assumed, trial->states, &trial->result.hypothesis, step);
	for (size_t i = 0; i < COUNT_OF(vectors); i++) {
		struct x86_event event = exception(vectors[i]);

		if (insn_check(&assumed.machine, identity_of(trial->finding), &step->insn, &event,
			       &fault) == X86_FAILS &&
		    fault.check.raised.vector == event.vector)
			return event;
	}
	return exception(VECTOR_GP);
}

static void suppose_likeliest(struct window_trial *trial)
{
	const struct window_step *interrupted = interruptible_step(trial);
	const struct window_step *open = trial->hazard_score >= SCORE_STRONG || !trial->access
						 ? trial->hazard
						 : trial->access;
	bool is_waiting = trial->finding->kind == VERDICT_HANG;

	trial->result.first = FIRST_NONE;
	if (trial->is_mapping_lost)
		suppose(trial, FIRST_LOST_MAPPING, trial->states->steps.items,
			exception(VECTOR_PF));
	else if (trial->misaligned && !is_waiting)
		suppose(trial, FIRST_MISALIGNED, trial->misaligned, exception(VECTOR_GP));
	else if (interrupted &&
		 (is_waiting || !open || (open == trial->hazard && open <= interrupted)))
		suppose(trial, FIRST_INTERRUPT, interrupted, likely_interrupt(trial, interrupted));
	else if (open && !is_waiting)
		suppose(trial, FIRST_POSSIBLE, open, likely_exception(trial, open));
}

static bool find_fault(struct window_trial *trial)
{
	const struct window_states *states = trial->states;
	/* What follows a loop that the CPU never left was not reached. */
	size_t count = trial->finding->kind == VERDICT_HANG && loop_waits(states->replay)
			       ? 1
			       : states->steps.count;

	for (const struct window_step *step = states->steps.items;
	     step < states->steps.items + count; step++) {
		const struct window_step *access = trial->access;

		if (step_faults(trial, step)) {
			trial->result.earlier_access = access;
			deliver(trial, FIRST_FAULT, step);
			return true;
		}
	}
	return false;
}

static bool find_fault_under_other_controls(const struct window_trial *usual,
					    struct derivation *result)
{
	for (enum control_guess guess = CONTROLS_USUAL + 1; guess < CONTROL_GUESS_COUNT; guess++) {
		struct window_trial trial = { usual->states, usual->finding,
					      .result = usual->result };

		trial.result.hypothesis.controls = guess;
		if (find_fault(&trial) && !trial.is_mapping_lost && !trial.result.earlier_access &&
		    ends_in_reset(&trial.result)) {
			*result = trial.result;
			return true;
		}
	}
	return false;
}

static void blame_busy_task(struct window_trial *trial)
{
	struct assumed_machine assumed;
	struct insn_fault fault;

	assume_machine(&assumed, trial->states, &trial->result.hypothesis, trial->busy_task);
	check_step(trial->finding, trial->busy_task, &assumed, &fault);
	suppose(trial, FIRST_FAULT, trial->busy_task, fault.check.raised);
}

struct derivation try_hypothesis(const struct window_states *states, const struct finding *finding,
				 struct hypothesis hypothesis)
{
	struct window_trial trial = { states, finding, .result.hypothesis = hypothesis };
	const struct window_step *first = states->steps.items;
	struct assumed_machine assumed;
	struct derivation other;

	assume_machine(&assumed, states, &hypothesis, first);
	trial.result.stack_base = stack_base_in_ram(states, &first->assumed, &assumed.machine);
	if (find_fault(&trial) && !trial.misaligned)
		return trial.result;
	if (trial.busy_task && !trial.access && !trial.misaligned) {
		blame_busy_task(&trial);
		return trial.result;
	}
	if (finding->kind != VERDICT_HANG && !trial.misaligned && !trial.is_mapping_lost &&
	    find_fault_under_other_controls(&trial, &other))
		return other;
	suppose_likeliest(&trial);
	return trial.result;
}

static bool fail_alike(const struct delivery *one, const struct delivery *other)
{
	for (unsigned i = 0; i < one->step_count; i++)
		if (one->step_count != other->step_count || one->steps[i].may_fail_earlier ||
		    !x86_same_cause(&one->steps[i], &other->steps[i]))
			return false;
	return one->end == other->end;
}

bool is_proven(const struct window_states *states, const struct finding *finding,
	       const struct derivation *derivation)
{
	struct assumed_machine proven, assumed;
	struct delivery of_proven, of_assumed;
	struct insn_fault fault;

	if (derivation->first != FIRST_FAULT || derivation->earlier_access ||
	    !ends_in_reset(derivation) || states->replay->window.is_mode_assumed ||
	    states->replay->window.origin == CODE_UNCHECKED_MEMORY)
		return false;
	prove_machine(&proven, states, derivation->step);
	if (check_step(finding, derivation->step, &proven, &fault) != X86_FAILS ||
	    fault.check.raised.vector != derivation->event.vector)
		return false;
	explained_machine(&assumed, states, derivation);
	delivery_replay(&proven.machine, &derivation->event, &of_proven);
	delivery_replay(&assumed.machine, &derivation->event, &of_assumed);
	return fail_alike(&of_proven, &of_assumed);
}
