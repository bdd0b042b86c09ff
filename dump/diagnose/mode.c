#include "dump/diagnose/mode.h"

#include <stdlib.h>

#define RUNS_TO_JUDGE_A_MODE 8
/* The rounds of a loop count once, and the code behind it has a say too. */
#define STEPS_TO_JUDGE_A_MODE 64
#define COST_OF_A_MISFIT 24
/* So many instructions with no sign of 64-bit code speak against it. */
#define TELLING_AFTER_A_FAR_BRANCH 6
#define TELLING_ELSEWHERE 16

struct reader {
	const struct atlas *atlas;
	struct trace *trace;
	struct run *run;
};

/* Of some code in one mode. */
struct reading {
	unsigned cost;
	size_t instructions;
	uint64_t last_start, last_end; /* of the run before: leaving a loop runs it once more */
	bool shows_long_mode;
};

/* A 32-bit address has the bytes of one relative to %rip, but is seldom far below the code's. */
static bool shows_long_mode(const struct insn *insn)
{
	const ZydisDecodedInstruction *decoded = &insn->decoded;
	bool is_relative =
		decoded->raw.disp.size && (decoded->attributes & ZYDIS_ATTRIB_IS_RELATIVE);

	return (decoded->attributes & ZYDIS_ATTRIB_HAS_REX) ||
	       (is_relative && (uint64_t)labs(decoded->raw.disp.value) < insn->address / 2);
}

static void read_run(struct reading *reading, const struct run *run)
{
	if (!run->count)
		return;
	for (const struct insn *insn = run->insns; insn < run->insns + run->count; insn++) {
		reading->cost += insn_oddness(insn);
		reading->shows_long_mode |= shows_long_mode(insn);
		reading->instructions +=
			insn->address < reading->last_start || insn->address > reading->last_end;
	}
	reading->last_start = run->insns[0].address;
	reading->last_end = run->insns[run->count - 1].address;
}

static bool repeats_a_run(const struct step *first, const struct step *step)
{
	for (const struct step *older = first + 1; older < step; older++)
		if (older[-1].to == step[-1].to && older->from == step->from &&
		    older->to == step->to)
			return true;
	return false;
}

/* Reads the run that ends in a step. False if the mode is not known to hold beyond it. */
static bool read_step(const struct reader *reader, size_t index, unsigned bits,
		      struct reading *reading)
{
	struct trace *trace = reader->trace;
	struct step *step = &trace->steps.items[index];
	struct insn insn;

	if (!atlas_decode(reader->atlas, step->from, bits, &insn))
		return false;
	step->from_bits = (uint8_t)bits;
	if (!run_before_step(reader->run, reader->atlas, trace, index) && !trace->filter) {
		reading->cost += COST_OF_A_MISFIT;
		return false;
	}
	read_run(reading, reader->run);
	if (insn_explains(&insn, step->to))
		return is_near(insn.flow);
	reading->cost += COST_OF_A_MISFIT / 2;
	return false;
}

/* The code after a step, up to where the mode could change again. */
static struct reading read_after(const struct reader *reader, size_t first, unsigned bits)
{
	const struct trace *trace = reader->trace;
	const struct step *steps = trace->steps.items;
	struct reading reading = { 0 };

	for (size_t i = first + 1, runs = 0;
	     runs < RUNS_TO_JUDGE_A_MODE && i <= first + STEPS_TO_JUDGE_A_MODE; i++) {
		if (i == trace->steps.count) {
			run_until_blocked(reader->run, reader->atlas, steps[i - 1].to, bits);
			read_run(&reading, reader->run);
			break;
		}
		if (steps[i].after_gap)
			break;
		if (repeats_a_run(&steps[first], &steps[i]))
			continue;
		if (!read_step(reader, i, bits, &reading))
			break;
		runs++;
	}
	return reading;
}

static unsigned cost_of_mode(const struct reader *reader, size_t first, unsigned bits)
{
	struct reading reading = read_after(reader, first, bits);
	size_t telling = reader->trace->steps.items[first].type == BRANCH_FAR
				 ? TELLING_AFTER_A_FAR_BRANCH
				 : TELLING_ELSEWHERE;

	return reading.cost +
	       (bits == 64 && !reading.shows_long_mode && reading.instructions >= telling ? 2 : 0);
}

/* The mode to assume unless the code reads better in another. */
static unsigned expected_mode(const struct atlas *atlas, const struct step *step, bool is_first)
{
	struct place from = atlas_place(atlas, step->from), to = atlas_place(atlas, step->to);

	if (is_first)
		return atlas_usual_bits(atlas, step->to);
	/* Real mode ends with a far jump, and long mode is left through code in low memory. */
	if (step->type == BRANCH_FAR &&
	    (step->from_bits == 16 || (step->from_bits == 64 && from.image && !to.image)))
		return 32;
	return to.image && to.image != from.image ? atlas_usual_bits(atlas, step->to)
						  : step->from_bits;
}

unsigned mode_after(struct run *scratch, const struct atlas *atlas, struct trace *trace,
		    size_t index, bool is_first)
{
	static const unsigned modes[] = { 64, 32, 16 };
	const struct step *step = &trace->steps.items[index];
	const struct reader reader = { atlas, trace, scratch };
	unsigned best = 64, least_cost = UINT32_MAX;

	if (step->to > UINT32_MAX || atlas_is_bystander(atlas, step->to))
		return 64;
	unsigned expected = expected_mode(atlas, step, is_first);
	for (size_t i = 0; i < COUNT_OF(modes) && (modes[i] > 16 || step->to < MIB(1) + KIB(64));
	     i++) {
		unsigned cost =
			2 * cost_of_mode(&reader, index, modes[i]) + (modes[i] == expected ? 0 : 3);

		if (cost < least_cost) {
			least_cost = cost;
			best = modes[i];
		}
	}
	return best;
}

unsigned mode_before(const struct atlas *atlas, const struct step *step)
{
	unsigned usual = atlas_usual_bits(atlas, step->from);
	const unsigned modes[] = { usual, 32, 16 };
	struct insn insn;

	for (size_t i = 0; i < COUNT_OF(modes) && step->from <= UINT32_MAX; i++)
		if (atlas_decode(atlas, step->from, modes[i], &insn) &&
		    insn_explains(&insn, step->to))
			return modes[i];
	return step->from <= UINT32_MAX ? usual : 64;
}
