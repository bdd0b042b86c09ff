#include "efi/harvest/boot_ending.h"

#include "efi/harvest/firmware_reset.h"
#include "efi/harvest/reset_code.h"
#include "efi/harvest/startup_code.h"

/* What the CPUs have shown so far. A kernel's image is searched once for all of them. */
struct cpu_survey {
	struct ending_context context;
	bool has_unseen_cpu, has_fault, may_follow_request;
	struct record_image searched;
	struct code_reach after_request;
};

static bool request_may_lead_to(struct cpu_survey *survey, const struct own_kernel *kernel,
				uint64_t end)
{
	if (!in_range(end, survey->searched.base, survey->searched.size)) {
		survey->searched = kernel->image;
		reset_code_follow(kernel, &survey->after_request);
	}
	return code_reach_may_include(&survey->after_request, end);
}

/* For a trace that shows neither a request nor a fault, the kernel's other code decides. */
static void search_kernel(struct cpu_survey *survey, const struct branch_list *list,
			  const struct virtual_memory *space, enum trace_ending ending)
{
	struct ending_context *context = &survey->context;
	uint64_t code, end;
	bool has_code = virtual_memory_locate(space, list->branches[list->count - 1].from, &code);
	struct own_kernel kernel = own_kernel_at(space, code);

	if (context->other_cpus == OTHER_CPUS_BY_IMAGE && ending != ENDING_IDLES)
		context->other_cpus = !has_code || kernel_can_start_cpus(&kernel)
					      ? OTHER_CPUS_POSSIBLE
					      : OTHER_CPUS_RULED_OUT;
	if (!context->ways.is_linux_or_xen && !survey->may_follow_request && has_code &&
	    trace_ends_in_ordinary_code(list, space, &end))
		survey->may_follow_request = request_may_lead_to(survey, &kernel, end);
}

static enum trace_ending ending_of_cpu(struct cpu_survey *survey,
				       const struct virtual_memory *space, uint32_t cpu)
{
	struct virtual_memory own = *space;
	struct branch_list list;

	last_branches_of(space->last, cpu, space, &list);
	if (ends_in_reset_system(&list, space, space->last->journal, survey->context.reset_system))
		return ENDING_REQUESTS_RESET;
	enum trace_ending ending = trace_ending_search(&list, &own, survey->context.ways);

	/* While lbrhook.ko traces a CPU, a reboot there leaves a mark, even if its code is lost. */
	survey->has_unseen_cpu |= ending == ENDING_UNKNOWN &&
				  !(list.count && survey->context.ways.reboot == REBOOT_RULED_OUT);
	survey->has_fault |= ending > ENDING_IDLES && trace_shows_fault(&list, &own);
	if (ending != ENDING_UNKNOWN && ending <= ENDING_STOPS && !survey->has_fault)
		search_kernel(survey, &list, &own, ending);
	return ending;
}

enum trace_ending last_boot_ending(const struct virtual_memory *space,
				   struct ending_context context)
{
	struct cpu_survey survey = { .context = context };
	enum trace_ending found = ENDING_UNKNOWN;

	for (uint32_t cpu = 0; cpu < space->last->remains.cpu_count; cpu++) {
		enum trace_ending ending = ending_of_cpu(&survey, space, cpu);

		found = ending > found ? ending : found;
	}
	if (found == ENDING_UNKNOWN || found >= ENDING_REQUESTS_RESET)
		return found;
	if (survey.has_fault)
		return ENDING_STOPS;
	if (found > ENDING_STOPS)
		return found;
	/* A CPU that reboots the machine cuts the others' work short, or leaves them idle. */
	if (survey.has_unseen_cpu && survey.context.other_cpus == OTHER_CPUS_POSSIBLE)
		return ENDING_MAY_REQUEST_RESET;
	if (survey.may_follow_request)
		return ENDING_MAY_FOLLOW_REQUEST;
	return survey.has_unseen_cpu && found == ENDING_IDLES ? ENDING_MAY_REQUEST_RESET : found;
}
