/* Whether the monitor can run on this machine, and whether it does. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "boot/config/catch_obstacle.h"
#include "boot/trace/capture.h"
#include "dump/base/file.h"
#include "dump/host/esp.h"
#include "dump/setup/checkup.h"

#define AMD_VM_CR 0xc0010114
#define AMD_SVM_IS_DISABLED BIT64(4)

/* Older kernels list the flag svm even then. This takes root and the module msr. */
static bool svm_is_locked_off(struct strings *strings, const char *root)
{
	int descriptor =
		open(strings_format(strings, "%s/dev/cpu/0/msr", root), O_RDONLY | O_CLOEXEC);
	uint64_t value = 0;

	if (descriptor < 0)
		return false;
	bool is_read = pread(descriptor, &value, sizeof(value), AMD_VM_CR) == sizeof(value);

	close(descriptor);
	return is_read && (value & AMD_SVM_IS_DISABLED);
}

static enum catch_obstacle obstacle_of(struct strings *strings, const struct system_facts *facts)
{
	if (system_has_flag(facts, "svm"))
		return svm_is_locked_off(strings, facts->root) ? CATCH_SVM_LOCKED_OFF
		       : system_has_flag(facts, "npt")         ? CATCH_POSSIBLE
							       : CATCH_NO_NESTED_PAGING;
	if (!system_has_flag(facts, "vmx"))
		return system_has_flag(facts, "hypervisor") ? CATCH_HIDDEN_BY_HYPERVISOR
							    : CATCH_NO_VIRTUALIZATION;
	if (!system_has_flag(facts, "ept"))
		return CATCH_NO_NESTED_PAGING;
	return facts->vmx_flags && !strstr(facts->vmx_flags, "unrestricted_guest")
		       ? CATCH_NO_UNRESTRICTED_GUEST
		       : CATCH_POSSIBLE;
}

/* The state file describes the running boot, if that went through the shim. */
static uint32_t flags_of_this_boot(struct strings *strings, const struct system_facts *facts,
				   const char *esp)
{
	struct record_boot boot;
	struct buffer state;
	struct error ignored;

	if (!esp || !facts->has_shim_table ||
	    !file_read(strings_adopt(strings, esp_path(esp, ESP_STATE)), MIB(1), &state, &ignored))
		return 0;
	capture_find_head(buffer_span(state), RECORD_BOOT, &boot, sizeof(boot));
	buffer_free(&state);
	return boot.flags;
}

static struct answer answer_for_obstacle(enum catch_obstacle obstacle,
					 const struct system_facts *facts, const char *esp)
{
	struct explanation why = catch_obstacle_explain(obstacle);
	bool lacks_flags =
		obstacle == CATCH_NO_VIRTUALIZATION || obstacle == CATCH_HIDDEN_BY_HYPERVISOR;

	if (lacks_flags && facts->has_shim_table && !esp)
		return (struct answer){
			CHECK_UNKNOWN,
			"the CPU flags vmx and svm are absent, as they are under the "
			"monitor too",
			"mount the ESP, and run this as root"
		};
	/* Linux drops the flag where the firmware has locked the feature off. */
	if (obstacle == CATCH_NO_VIRTUALIZATION)
		why.cause = "the CPU flags vmx and svm are absent: the CPU has neither, or the "
			    "firmware has locked it off";
	return (struct answer){ CHECK_NO, why.cause, why.remedy };
}

struct answer answer_for_catch(struct strings *strings, const struct system_facts *facts,
			       const char *esp)
{
	uint32_t flags = flags_of_this_boot(strings, facts, esp);
	enum catch_obstacle obstacle = obstacle_of(strings, facts);
	const char *trial = self_test_line_of_this_system(strings, facts, "monitor");

	if (flags & BOOT_IS_MONITORED)
		return (struct answer){
			CHECK_YES, "this boot runs under the monitor. " CATCH_HYPERVISOR_NOTICE,
			NULL
		};
	if (obstacle != CATCH_POSSIBLE)
		return answer_for_obstacle(obstacle, facts, esp);
	if (trial && strncmp(trial, "works", strlen("works")) != 0)
		return (struct answer){
			strncmp(trial, "partly", strlen("partly")) == 0 ? CHECK_LIMITED : CHECK_NO,
			strings_format(strings, "the self-test says of the monitor: %s", trial),
			"after any change to the machine, run 'lbrdump selftest' again"
		};
	if (flags & BOOT_WANTS_CATCH)
		return (struct answer){
			CHECK_LIMITED,
			"'catch' was asked for, but this boot runs without the monitor",
			"reboot, and read the shim's message on the console"
		};
	return (struct answer){ CHECK_YES,
				"the CPU can run the monitor, which this boot does not use",
				"to catch a triple fault, run: lbrdump install --once --catch" };
}

struct answer answer_for_catch_here(struct strings *strings, const char *esp)
{
	struct system_facts facts;
	struct error error;

	if (!system_facts_read("", &facts, &error))
		return (struct answer){ CHECK_UNKNOWN, strings_format(strings, "%s", error.text),
					"mount /proc" };
	struct answer answer = answer_for_catch(strings, &facts, esp);

	system_facts_free(&facts);
	return answer;
}
