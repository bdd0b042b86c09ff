/*
 * RAM can hold the kernels of several boots, and after kexec or hibernation several of one boot.
 * A kernel is chosen if the newest branches fit its code, or else if it is the only one that the
 * last boot can have run.
 */
#include "efi/harvest/dead_kernel.h"

#include "boot/trace/decode.h"
#include "efi/harvest/linux_memory.h"
#include "efi/harvest/virtual_memory.h"

#define MAX_PT_TARGETS 32
#define PT_BYTES_READ KIB(16)
/* Matches needed if none is a direct branch. Each matches the wrong code about once in 30. */
#define LEAST_LOOSE_FITS 6
#define FUNCTION_ALIGNMENT 16

/* Distinct branches in the kernel or its modules, newest first. PT does not tell `from`. */
struct recent_branches {
	struct branch branches[LBR_MAX_DEPTH + MAX_PT_TARGETS];
	unsigned count;
};

enum branch_fit {
	FIT_UNREADABLE,
	FIT_NONE,
	FIT_LOOSE,
	FIT_EXACT,
};

enum candidate_rank {
	RULED_OUT,
	LAST_RESORT,
	NEW, /* the last boot unpacked it, and no branch contradicts it */
	HOLDS_LAST_TARGET,
	CONFIRMED,
	CONFIRMED_AND_NEW,
};

struct candidate {
	struct surveyed_kernel kernel;
	bool is_in_journal;
	unsigned counts[FIT_EXACT + 1]; /* by enum branch_fit */
	unsigned inside, outside;       /* branches in and outside this image */
	unsigned newest_fit;            /* index of the newest matching branch */
};

static void add_branch(struct recent_branches *recent, uint64_t from, uint64_t to)
{
	for (unsigned i = 0; i < recent->count; i++)
		if (recent->branches[i].from == from && recent->branches[i].to == to)
			return;
	if ((from ? from : to) >= KERNEL_SPACE)
		recent->branches[recent->count++] = (struct branch){ .from = from, .to = to };
}

static struct branch_list lbr_of(const struct last_boot *last, uint32_t cpu)
{
	struct lbr_snapshot lbr = last_boot_snapshot(last, cpu);
	struct trace_summary summary;
	struct branch_list list = { 0 };

	if (last_boot_lbr(last, cpu, &summary) && summary.reason == REASON_NONE)
		lbr_decode(&lbr.state, lbr.entries, &list);
	return list;
}

/* Fills a ring with the newest targets from `lowest` up, and returns how many went into it. */
static size_t read_pt_targets(struct pt_stream stream, uint64_t lowest,
			      uint64_t ring[MAX_PT_TARGETS])
{
	uint64_t size = pt_stream_size(stream);
	struct pt_scanner scanner = { .stream = stream,
				      .offset = size - min_u64(size, PT_BYTES_READ) };
	size_t count = 0;

	while (pt_scan_sync(&scanner))
		while (pt_scan_next(&scanner))
			if (scanner.kind == PT_PACKET_TARGET && scanner.value >= lowest)
				ring[count++ % MAX_PT_TARGETS] = scanner.value;
	return count;
}

uint64_t last_branch_target(const struct last_boot *last)
{
	struct branch_list list = lbr_of(last, 0);
	uint64_t ring[MAX_PT_TARGETS];

	if (list.count)
		return list.branches[list.count - 1].to;
	size_t count = read_pt_targets(last_boot_pt(last, 0)->stream, 0, ring);
	return count ? ring[(count - 1) % MAX_PT_TARGETS] : 0;
}

/* Uses only the first CPU that has branches: after kexec, others may show the previous kernel. */
static void gather_branches(const struct last_boot *last, struct recent_branches *recent)
{
	for (uint32_t cpu = 0; cpu < last->remains.cpu_count && !recent->count; cpu++) {
		struct branch_list list = lbr_of(last, cpu);
		uint64_t ring[MAX_PT_TARGETS];
		size_t count = read_pt_targets(last_boot_pt(last, cpu)->stream, KERNEL_SPACE, ring);

		for (uint32_t i = list.count; i-- > 0;)
			add_branch(recent, list.branches[i].from, list.branches[i].to);
		for (size_t age = 0; age < min_u64(count, MAX_PT_TARGETS); age++)
			add_branch(recent, 0, ring[(count - 1 - age) % MAX_PT_TARGETS]);
	}
}

static bool read_physical(void *context, uint64_t physical, void *bytes, size_t size)
{
	const struct physical_memory *memory = context;

	return span_read(memory->view(memory->context, physical, size), 0, bytes, size);
}

static bool read_code(const struct virtual_memory *space, uint64_t address, uint8_t *code,
		      size_t size)
{
	uint64_t physical;

	for (size_t i = 0; i < size; i++)
		if (!virtual_memory_read(space, address + i, &code[i], 1, &physical))
			return false;
	return true;
}

/* A return target follows a call, and an indirect call's target follows function padding. */
static enum branch_fit fit_target(const struct virtual_memory *space, uint64_t target)
{
	uint8_t code[CALL_SIZE + 1];

	if (!read_code(space, target - CALL_SIZE, code, sizeof(code)))
		return FIT_UNREADABLE;
	uint8_t before = code[CALL_SIZE - 1];
	bool is_entry = target % FUNCTION_ALIGNMENT == 0 && before != code[CALL_SIZE] &&
			(before == 0x90 || before == 0xcc || (!before && code[CALL_SIZE] == 0x0f));

	return code[0] == OPCODE_CALL || is_entry ? FIT_LOOSE : FIT_NONE;
}

static enum branch_fit fit_branch(const struct virtual_memory *space, struct branch branch)
{
	uint8_t first_byte;

	if (!branch.from)
		return fit_target(space, branch.to);
	if (!read_code(space, branch.from, &first_byte, sizeof(first_byte)))
		return FIT_UNREADABLE;
	struct instruction found = instruction_at(space, branch.from);

	if (instruction_branches_to(found, branch.to))
		return FIT_EXACT;
	return found.kind == INSTRUCTION_INDIRECT ? FIT_LOOSE : FIT_NONE;
}

static void score(struct candidate *candidate, const struct recent_branches *recent,
		  struct physical_memory memory)
{
	const struct record_kernel *place = &candidate->kernel.place;
	struct virtual_memory space = { .ram = { read_physical, &memory },
					.kernel = *place,
					.kernel_table = candidate->kernel.level3 };

	for (unsigned i = recent->count; i-- > 0;) {
		struct branch branch = recent->branches[i];
		uint64_t address = branch.from ? branch.from : branch.to;
		enum branch_fit fit = fit_branch(&space, branch);

		candidate->counts[fit]++;
		if (fit >= FIT_LOOSE)
			candidate->newest_fit = i;
		if (linux_image_holds(place, address))
			candidate->inside++;
		else if (in_range(address, KERNEL_SPACE, KERNEL_IMAGE_SPACE))
			candidate->outside++;
	}
}

static unsigned fits_of(const struct candidate *candidate)
{
	return candidate->counts[FIT_EXACT] + candidate->counts[FIT_LOOSE];
}

static bool code_confirms(const struct candidate *candidate)
{
	return fits_of(candidate) > candidate->counts[FIT_NONE] &&
	       (candidate->counts[FIT_EXACT] || fits_of(candidate) >= LEAST_LOOSE_FITS);
}

/* Code that does not fit rules out nothing, since firmware may have overwritten it. */
static enum candidate_rank classify(const struct candidate *candidate,
				    const struct kernel_survey *survey)
{
	const struct surveyed_kernel *kernel = &candidate->kernel;
	bool is_confirmed = code_confirms(candidate);

	if (is_confirmed && candidate->inside)
		return kernel->is_new ? CONFIRMED_AND_NEW : CONFIRMED;
	/* A wild branch can land outside the image, so the journal's kernel stays a candidate. */
	if (candidate->outside > candidate->inside)
		return candidate->is_in_journal ? LAST_RESORT : RULED_OUT;
	/* Only modules' code fits, and two boots can have one module at the same address. */
	if (is_confirmed)
		return kernel->is_new ? CONFIRMED_AND_NEW : LAST_RESORT;
	if (!kernel->is_new)
		return RULED_OUT;
	if (in_range(survey->last_target, kernel->place.range_base, kernel->place.range_size))
		return HOLDS_LAST_TARGET;
	return candidate->is_in_journal || (kernel->has_run && !survey->is_incomplete) ? NEW
										       : RULED_OUT;
}

/* Higher is likelier. Among confirmed kernels the one with the newest branch ran last. */
static uint32_t rank_of(const struct candidate *candidate, const struct kernel_survey *survey)
{
	uint32_t class = classify(candidate, survey);

	return class << 16 |
	       (class >= CONFIRMED ? (255U - candidate->newest_fit) << 8 | fits_of(candidate) : 0);
}

static bool is_same_kernel(struct record_kernel noted, const struct surveyed_kernel *found)
{
	return noted.virtual_offset == found->place.virtual_offset &&
	       in_range(found->level3, noted.range_base, noted.range_size);
}

/* The kernel lies in free memory, which the firmware may hand out before the capture is written. */
static struct kernel_identity copy_of(struct kernel_identity identity)
{
	static uint8_t banner[MAX_BANNER_SIZE], build_id[MAX_BUILD_ID_SIZE];

	if (identity.banner.size)
		identity.banner.data =
			__builtin_memcpy(banner, identity.banner.data, identity.banner.size);
	if (identity.build_id.size)
		identity.build_id.data =
			__builtin_memcpy(build_id, identity.build_id.data, identity.build_id.size);
	return identity;
}

static struct dead_kernel choose(const struct candidate *candidate,
				 const struct kernel_survey *survey)
{
	const struct surveyed_kernel *kernel = &candidate->kernel;
	struct dead_kernel dead = { .overrules_journal = !candidate->is_in_journal,
				    .may_be_replaced = classify(candidate, survey) == LAST_RESORT,
				    .place = kernel->place,
				    .level3 = kernel->has_run ? kernel->level3 : 0 };

	if (dead.overrules_journal)
		dead.identity = copy_of(kernel_survey_identify(survey, kernel));
	return dead;
}

/* Whether both are the same build at the same virtual address, as after kexec without KASLR. */
static bool are_alike(const struct candidate *a, const struct candidate *b,
		      const struct kernel_survey *survey)
{
	const struct record_kernel *one = &a->kernel.place, *other = &b->kernel.place;

	if (!a->kernel.level3 || !b->kernel.level3 ||
	    a->kernel.level3 + one->virtual_offset != b->kernel.level3 + other->virtual_offset)
		return false;
	struct span id = kernel_survey_identify(survey, &a->kernel).build_id;

	return id.size && span_equal(id, kernel_survey_identify(survey, &b->kernel).build_id);
}

/* The journal's kernel comes first. It need not have survived in RAM. */
static uint32_t list_candidates(struct record_kernel noted, const struct kernel_survey *survey,
				struct candidate *candidates)
{
	uint32_t count = 0;

	if (noted.range_size)
		candidates[count++] =
			(struct candidate){ .kernel = { .place = noted, .is_new = true },
					    .is_in_journal = true };
	for (uint32_t i = 0; i < survey->count; i++) {
		const struct surveyed_kernel *found = &survey->kernels[i];

		if (is_same_kernel(noted, found)) {
			candidates[0].kernel.level3 = found->level3;
			candidates[0].kernel.has_run = found->has_run;
		} else {
			candidates[count++] = (struct candidate){ .kernel = *found };
		}
	}
	return count;
}

struct dead_kernel dead_kernel_of(const struct last_boot *last, const struct kernel_survey *survey)
{
	static struct candidate candidates[MAX_SURVEYED_KERNELS + 1];
	const struct candidate *best = NULL, *rival = NULL;
	struct recent_branches recent = { 0 };
	struct record_kernel noted;
	struct record_linux of_module;
	uint32_t best_rank = 0;

	capture_find_head(last->journal, RECORD_KERNEL, &noted, sizeof(noted));
	if (!survey || !last->remains.region)
		return (struct dead_kernel){ .place = noted };
	uint32_t count = list_candidates(noted, survey, candidates);

	gather_branches(last, &recent);
	for (struct candidate *each = candidates; each < candidates + count; each++) {
		score(each, &recent, survey->memory);
		uint32_t rank = rank_of(each, survey);

		if (rank > best_rank) {
			best = each;
			best_rank = rank;
			rival = NULL;
		} else if (rank && rank == best_rank) {
			rival = each;
		}
	}
	if (!best)
		return (struct dead_kernel){ 0 };
	/* In a tie, prefer the journal's kernel if lbrhook.ko recorded it. */
	bool is_modules = best->is_in_journal && capture_find_head(last->journal, RECORD_LINUX,
								   &of_module, sizeof(of_module));
	if (rival && !is_modules && !are_alike(best, rival, survey))
		return (struct dead_kernel){ .overrules_journal = true };
	return choose(best, survey);
}
