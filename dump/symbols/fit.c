#include "dump/symbols/fit.h"

#include "dump/symbols/name_check.h"
#include "dump/x86/insn.h"

#define LONGEST_BLOCK KIB(2)
#define SIGNIFICANT_CROSSINGS 6
#define SIGNIFICANT_BLIND_TARGETS 32
#define FITS_PER_MISFIT 16
#define COMPARED_BYTES 256
#define LEAST_BYTES_AT_RIP 32
/* A call this short fetches the instruction pointer, or belongs to a retpoline. */
#define LOCAL_CALL_REACH 32

/* Code from a file, or else from memory. */
struct code_source {
	const struct binary *binary;
	uint64_t bias;
	const struct memory_copy *memory;
};

static enum fit better(enum fit a, enum fit b)
{
	return a > b ? a : b;
}

/* An instruction that is newer than our decoder counts as missing code, and so as no misfit. */
static bool decode(struct code_source code, uint64_t address, unsigned bits, struct insn *insn)
{
	return insn_decode(code.binary ? binary_bytes_at(code.binary, address - code.bias)
				       : memory_copy_code(code.memory, address),
			   address, bits, insn) &&
	       !insn_may_be_new(insn);
}

static bool falls_through_to(struct code_source code, const struct sample *sample, unsigned bits)
{
	uint64_t at = sample->block_start;
	struct insn insn;

	if (sample->from - at > LONGEST_BLOCK)
		return false;
	while (at < sample->from && decode(code, at, bits, &insn) &&
	       (!insn_ends_block(&insn) ||
		(code.binary && linux_patch_at(&code.binary->patches, at - code.bias))))
		at += insn.length;
	return at == sample->from;
}

static bool types_agree(enum branch_type recorded, enum branch_type branch_type)
{
	if (recorded == BRANCH_UNKNOWN || recorded == branch_type)
		return true;
	return !is_near(recorded) && !is_near(branch_type);
}

static enum fit fit_in_mode(struct code_source code, const struct sample *sample, unsigned bits)
{
	struct insn insn;

	if (!decode(code, sample->from, bits, &insn))
		return FIT_NO_CODE;
	if (insn.branch_type != BRANCH_UNKNOWN && types_agree(sample->type, insn.branch_type)) {
		if (insn_leads_to(&insn, sample->to))
			return FIT_EXACT;
		/* Padding is int3, so a wrong file has plenty. */
		if (!insn.is_direct && insn.branch_type != BRANCH_INTERRUPT)
			return FIT_POSSIBLE;
	}
	if (is_near(sample->type))
		return FIT_MISFIT;
	/* If the preceding block is unknown, an interrupt cannot be ruled out by decoding. */
	bool has_block = sample->block_start && decode(code, sample->block_start, bits, &insn);
	if (!has_block)
		return sample->type != BRANCH_UNKNOWN || sample->occurrences > 1 ? FIT_INTERRUPT
										 : FIT_MISFIT;
	return falls_through_to(code, sample, bits) ? FIT_INTERRUPT : FIT_MISFIT;
}

/* Any file may hold 32- or 16-bit code, but only at addresses which that mode can reach. */
static enum fit fit_to(struct code_source code, const struct sample *sample)
{
	enum fit best = fit_in_mode(code, sample, 64);

	if (best < FIT_EXACT && sample->from <= UINT32_MAX)
		best = better(best, fit_in_mode(code, sample, 32));
	if (best < FIT_EXACT && sample->from < MIB(1))
		best = better(best, fit_in_mode(code, sample, 16));
	return best;
}

enum fit fit_to_memory(const struct memory_copy *memory, const struct sample *sample)
{
	return sample->is_blind ? FIT_NO_CODE
				: fit_to((struct code_source){ .memory = memory }, sample);
}

/* How many of the saved bytes around the address are the file's, if most are. Else 0. */
static size_t likeness(const struct memory_copy *memory, const struct binary *binary, uint64_t bias,
		       uint64_t address)
{
	const struct binary_range *range = binary_range_at(binary, address - bias);

	if (!range)
		return 0;
	uint64_t start = max_u64(align_down(address, COMPARED_BYTES), range->address + bias);
	struct span saved = span_first(memory_copy_code(memory, start), COMPARED_BYTES);
	struct span file = span_first(binary_bytes_at(binary, start - bias), saved.size);
	size_t same = 0;

	for (size_t i = 0; i < file.size; i++)
		same += saved.data[i] == file.data[i];
	return same * 8 >= file.size * 7 ? same : 0;
}

bool memory_resembles(const struct memory_copy *memory, const struct binary *binary, uint64_t bias,
		      uint64_t address)
{
	return likeness(memory, binary, bias, address);
}

/* Symbols alone show only where functions start, which is where calls go. */
static enum fit fit_to_symbols(struct code_source code, const struct sample *sample)
{
	const struct symbol_table *symbols = &code.binary->symbols;
	uint64_t from = sample->from - code.bias, to = sample->to - code.bias;
	const struct symbol *target = symbol_table_at(symbols, to);
	enum call_landing landing =
		is_call(sample->type) ? call_landing(symbols, from, to, sample->type == BRANCH_CALL)
				      : LANDS_INCONCLUSIVELY;

	if (landing == LANDS_ON_START)
		return FIT_EXACT;
	if (landing == LANDS_IN_FUNCTION)
		return FIT_MISFIT;
	return target && target->is_code && target->address == to ? FIT_POSSIBLE : FIT_NO_CODE;
}

/* A wild branch can land in data, but a direct call into data means a different link. */
static enum fit fit_from_outside(struct code_source code, const struct sample *sample)
{
	const struct binary_range *range = binary_range_at(code.binary, sample->to - code.bias);

	return range && !range->is_code && sample->type == BRANCH_CALL && !code.binary->is_linux
		       ? FIT_MISFIT
		       : FIT_NO_CODE;
}

/* A static key can jump to one place only. The other sites can become any branch. */
static enum fit fit_to_patch(struct code_source code, const struct sample *sample)
{
	const struct linux_patch *patch =
		linux_patch_at(&code.binary->patches, sample->from - code.bias);

	if (!patch || patch->kind > LINUX_PATCH_CALL)
		return FIT_MISFIT;
	if (patch->kind != LINUX_PATCH_STATIC_KEY)
		return FIT_POSSIBLE;
	return patch->target + code.bias == sample->to ? FIT_EXACT : FIT_MISFIT;
}

/* Only an interrupt ends a halt, and its record starts at the next instruction. */
static bool follows_halt(struct code_source code, uint64_t address)
{
	struct insn insn;

	return decode(code, address - 1, code.binary->bits, &insn) &&
	       insn_is(&insn, ZYDIS_MNEMONIC_HLT);
}

/* A direct branch to another target means a rebuilt file far more often than an interrupt. */
static bool is_stale_branch(struct code_source code, const struct sample *sample)
{
	struct insn insn;

	return sample->type == BRANCH_UNKNOWN && !sample->looks_interrupted &&
	       !follows_halt(code, sample->from) &&
	       decode(code, sample->from, code.binary->bits, &insn) && insn.is_direct &&
	       !memory_resembles(code.memory, code.binary, code.bias, sample->from);
}

/*
 * No record precedes the oldest to show how its source was reached. It is an exception's if the
 * file has no branch there, and it leads to the start of a function or to its own source.
 */
static bool may_be_lone_exception(struct code_source code, const struct sample *sample)
{
	const struct symbol *handler =
		symbol_table_at(&code.binary->symbols, sample->to - code.bias);
	struct insn insn;

	return !sample->block_start && !memory_copy_code(code.memory, sample->from).size &&
	       decode(code, sample->from, code.binary->bits, &insn) &&
	       insn.branch_type == BRANCH_UNKNOWN &&
	       (sample->from == sample->to ||
		(handler && handler->address == sample->to - code.bias));
}

static enum fit fit_to_file(struct code_source code, const struct sample *sample)
{
	const struct binary_range *range = binary_range_at(code.binary, sample->from - code.bias);

	if (sample->is_blind)
		return FIT_NO_CODE;
	if (!range)
		return fit_from_outside(code, sample);
	if (!range->bytes.size && (range->is_code || code.binary->asked_as == BINARY_MAP))
		return fit_to_symbols(code, sample);
	enum fit fit = fit_to(code, sample);
	if (fit == FIT_INTERRUPT && is_stale_branch(code, sample))
		fit = FIT_MISFIT;
	if (fit < FIT_POSSIBLE)
		fit = better(fit, fit_to_patch(code, sample));
	/* Code that was patched as it ran differs from its file in a few bytes only. */
	if (fit < FIT_POSSIBLE && fit_to_memory(code.memory, sample) >= FIT_POSSIBLE &&
	    memory_resembles(code.memory, code.binary, code.bias, sample->from))
		return FIT_POSSIBLE;
	/* Where the saved code is the file's, a record that fits neither is an exception's. */
	if (fit == FIT_MISFIT && !is_near(sample->type) &&
	    (memory_resembles(code.memory, code.binary, code.bias, sample->from) ||
	     may_be_lone_exception(code, sample)))
		return FIT_INTERRUPT;
	/* Code can be generated in data, and a wild branch can land there. */
	if (!range->is_code && fit < FIT_EXACT)
		return fit == FIT_MISFIT && is_near(sample->type) &&
				       !memory_copy_code(code.memory, sample->from).size
			       ? FIT_MISFIT
			       : FIT_NO_CODE;
	return fit;
}

static void compare_with_memory(struct code_source code, uint64_t address, struct score *score)
{
	const struct binary_range *range = binary_range_at(code.binary, address - code.bias);

	if (!range || !range->is_code || !range->bytes.size ||
	    !memory_copy_code(code.memory, address).size)
		return;
	size_t same = likeness(code.memory, code.binary, code.bias, address);

	score->same_bytes += same;
	if (same)
		score->same_in_memory++;
	else
		score->different_in_memory++;
}

static bool follows_call(struct code_source code, uint64_t address)
{
	struct insn insn;

	for (unsigned length = SHORTEST_CALL; length <= LONGEST_CALL; length++)
		if (decode(code, address - length, code.binary->bits, &insn) &&
		    is_call(insn.branch_type) && insn.length == length)
			return true;
	return false;
}

static void judge_target(struct code_source code, const struct sample *sample, enum fit fit,
			 struct score *score)
{
	const struct binary *binary = code.binary;
	const struct binary_range *range = binary_range_at(binary, sample->to - code.bias);

	if (!range || !range->is_code)
		return;
	score->is_same_at_rip |= sample->is_rip && likeness(code.memory, binary, code.bias,
							    sample->to) >= LEAST_BYTES_AT_RIP;
	if (!sample->is_new_target)
		return;
	const struct symbol *symbol = symbol_table_at(&binary->symbols, sample->to - code.bias);
	bool lands = sample->to - code.bias == binary->entry ||
		     (symbol && symbol->address == sample->to - code.bias) ||
		     ((fit == FIT_POSSIBLE || sample->is_blind) && follows_call(code, sample->to));

	score->landings += lands;
	score->blind_targets += sample->is_blind && !sample->is_rip && range->bytes.size;
	score->blind_landings += sample->is_blind && !sample->is_rip && range->bytes.size && lands;
	score->crossings += !range->bytes.size && sample->type != BRANCH_RETURN &&
			    symbol != symbol_table_at(&binary->symbols, sample->from - code.bias);
	compare_with_memory(code, sample->to, score);
}

static bool enters_from_nowhere(const struct evidence *evidence, struct code_source code,
				const struct sample *sample)
{
	return sample->is_recent && is_near(sample->type) && !is_indirect(sample->type) &&
	       !code.binary->is_linux && binary_range_at(code.binary, sample->to - code.bias) &&
	       !binary_range_at(code.binary, sample->from - code.bias) &&
	       !crash_image_at(evidence->crash, sample->from);
}

static void count(struct tally *tally, enum fit fit)
{
	tally->exact += fit == FIT_EXACT;
	tally->possible += fit == FIT_POSSIBLE;
	tally->interrupts += fit == FIT_INTERRUPT;
	tally->misfits += fit == FIT_MISFIT;
}

struct score score_of(const struct evidence *evidence, const struct binary *binary, uint64_t bias,
		      uint64_t lowest)
{
	struct code_source code = { binary, bias, evidence->memory };
	struct score score = { .lacks_code = !binary_has_code(binary) };

	FOR_EACH(sample, evidence->samples) {
		enum fit fit = sample->from >= lowest ? fit_to_file(code, sample) : FIT_NO_CODE;

		if (sample->to >= lowest)
			judge_target(code, sample, fit, &score);
		score.entries_from_nowhere += enters_from_nowhere(evidence, code, sample);
		if (fit == FIT_NO_CODE)
			continue;
		count(&score.all, fit);
		if (sample->is_recent)
			count(&score.recent, fit);
		score.last_misfits |= sample->is_last && fit == FIT_MISFIT;
		score.exact_targets += fit == FIT_EXACT && sample->is_new_target;
		score.exact_calls += fit == FIT_EXACT && sample->type == BRANCH_CALL &&
				     sample->to - sample->from >= LOCAL_CALL_REACH;
		score.records += sample->occurrences;
		score.fitting_records += fit == FIT_MISFIT ? 0 : sample->occurrences;
	}
	return score;
}

bool is_hopeless(const struct evidence *evidence, const struct binary *binary, uint64_t bias,
		 uint64_t lowest)
{
	struct code_source code = { binary, bias, evidence->memory };
	size_t misfits = 0, fits = 0;

	FOR_EACH(sample, evidence->samples) {
		enum fit fit = sample->from >= lowest ? fit_to_file(code, sample) : FIT_NO_CODE;

		misfits += fit == FIT_MISFIT;
		fits += fit == FIT_EXACT;
		if (misfits * FITS_PER_MISFIT > evidence->samples.count)
			return true;
		if (fits > misfits + FITS_PER_MISFIT)
			break;
	}
	return false;
}

/*
 * Tolerates a few misfits, since some patches are in no table. Interrupts fit any file, so they
 * prove nothing.
 */
static bool tally_refutes(struct tally tally, bool memory_agrees)
{
	unsigned fits = tally.exact + tally.possible;

	return tally.misfits * FITS_PER_MISFIT > fits ||
	       (!memory_agrees && tally.interrupts > 2 && tally.interrupts > fits);
}

bool score_has_many_misfits(struct score score)
{
	return score.all.misfits * FITS_PER_MISFIT > score.all.exact + score.all.possible;
}

bool score_refutes(struct score score)
{
	/* PT targets that land correctly count like matching saved bytes. */
	bool memory_agrees = score.same_in_memory > score.different_in_memory ||
			     score.blind_landings * 2 > score.blind_targets;

	/* A partly correct file is kept, and its names are checked region by region. */
	if (score.lacks_code && score.all.misfits > score.all.exact)
		return true;
	/* Old branches that fit do not outweigh misfits among those that the verdict uses. */
	if (!score.lacks_code && (tally_refutes(score.all, memory_agrees) ||
				  tally_refutes(score.recent, memory_agrees) || score.last_misfits))
		return true;
	/*
	 * A direct branch stays within one program, so the file lacks a part of the one that ran.
	 */
	if (score.entries_from_nowhere && !score.recent.exact)
		return true;
	if (score.blind_targets >= SIGNIFICANT_BLIND_TARGETS &&
	    score.blind_landings * 4 < score.blind_targets)
		return true;
	/* About half the branches between functions are calls. */
	if (score.crossings >= SIGNIFICANT_CROSSINGS && score.landings * 5 < score.crossings)
		return true;
	return !memory_agrees && score.different_in_memory && !score.all.exact &&
	       score.all.possible < 3;
}
