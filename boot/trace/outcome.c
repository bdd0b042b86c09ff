#include "boot/trace/outcome.h"

#define TRY_BTS "'trace lbr bts' or 'trace pt' keeps a trace in RAM"

static const struct explanation explanations[] = {
	[REASON_NONE] = { "no reason was recorded", NULL },
	[REASON_NO_EARLIER_BOOT] = { "no earlier boot went through lbrshim", NULL },
	[REASON_TRACE_OFF] = { "tracing was off", "set 'trace auto' in lbrshim.conf" },
	[REASON_UNSUPPORTED_CPU] = { "this CPU has no supported branch tracing hardware", NULL },
	[REASON_HYPERVISOR] = { "the hypervisor offers no branch tracing hardware",
				"run on bare metal, or have the hypervisor pass LBR through" },
	[REASON_FALLBACK] = { "it was the fallback, which runs untraced", NULL },
	[REASON_HARVEST_ONLY] = { "it had the argument 'harvest', and so ran untraced", NULL },
	[REASON_THREE_STRIKES] = { "tracing was left off after three crashes in a row", NULL },
	[REASON_STRIKES_UNCOUNTED] = { "crashes cannot be counted, as RAM was lost and neither "
				       "the ESP nor NVRAM can be written",
				       "repair the ESP" },
	[REASON_ARMING_FAILED] = { "the recorders could not be armed",
				   "read the shim's message on the console" },
	[REASON_ENDED_CLEANLY] = { "it ended cleanly", NULL },
	[REASON_COLD_RESET] = { "neither the registers nor RAM survived, as after a power-off or a "
				"cold reset",
				"if it crashed, this board cuts the power on a reset: look for a "
				"warm-reset option in the firmware setup" },
	[REASON_RAM_LOST] = { "RAM did not survive: it was wiped, scrambled or without power",
			      "rely on LBR, or turn off memory clearing, scrambling and encryption "
			      "in the firmware setup" },
	[REASON_RAM_WIPE_REQUESTED] = { "RAM was wiped, probably because Linux set the firmware's "
					"memory-overwrite request",
					"'keep-ram yes' withdraws that request" },
	[REASON_INIT] = { "LBR was still running and has recorded the firmware, as when the board "
			  "answers with INIT instead of a reset",
			  "'trace lbr bts', or 'trace pt' with 'pt-filter kernel', keeps a trace "
			  "in RAM" },
	[REASON_LINUX_STOPPED_LBR] = { "Linux switches this CPU's LBR off and clears it when perf "
				       "starts (deep idle can clear it too)",
				       "load lbrhook.ko; for a crash before that, boot with "
				       "initcall_blacklist=init_hw_perf_events, at the "
				       "cost of hardware perf and the NMI watchdog" },
	[REASON_LBR_CLEARED] = { "RAM survived but the LBR registers are empty, as when the core "
				 "was in deep idle (C6) or the reset clears them",
				 "limit idle states to C1 (intel_idle.max_cstate=1); " TRY_BTS },
	[REASON_SLEPT] = { "sleep ended the trace: the machine was suspended to RAM (S3), which "
			   "switches the recorders off",
			   "load lbrhook.ko, which starts them again on waking" },
	[REASON_LBR_LOST_AT_RESET] = { "this CPU model clears its LBR at a reset",
				       "use 'trace bts'" },
	[REASON_FIRMWARE_RECORDS] = { "every record is the firmware's own", TRY_BTS },
	[REASON_STALE_RECORDS] = { "the registers hold values that cannot be tied to that "
				   "boot, and the vendor promises nothing about them after a "
				   "reset",
				   NULL },
	[REASON_MSR_FAULT] = { "reading the LBR registers faulted, as under some hypervisors",
			       "run on bare metal, or have the hypervisor pass LBR through" },
	[REASON_RING_DAMAGED] = { "the buffer's bookkeeping was overwritten",
				  "keep the kernel out of the reserved region, or try another "
				  "'region-address'" },
	[REASON_NOTHING_RECORDED] = { "no branch reached the buffer",
				      "check the 'filter' setting" },
	[REASON_LOST_AT_SHUTDOWN] = { "under SVM, a shutdown leaves the guest's LBR undefined",
				      "repeat the crash without 'catch'" },
	[REASON_CPU_NOT_ARMED] = { "nothing armed this CPU: the shim arms only the boot CPU",
				   NULL },
	[REASON_NOTHING_STARTED] = { "the shim started no loader", NULL },
	[REASON_SELF_TEST] = { "it was the self-test", NULL },
	[REASON_COLD_OR_LINUX] = { "nothing survived: a power-off or a cold reset, or else Linux "
				   "switched LBR off and set the firmware's memory-overwrite "
				   "request",
				   "if it crashed, try 'keep-ram yes' and "
				   "initcall_blacklist=init_hw_perf_events" },
	[REASON_LBR_NOT_PROMISED] = { "RAM survived but the LBR registers are empty, and AMD does "
				      "not promise that a reset keeps them",
				      "run the self-test, to see whether this machine ever does" },
	[REASON_CPU_SILENT] = { "this CPU did not answer the shim in time", NULL },
	[REASON_PT_RAN_ON] = { "PT was still running and has recorded the firmware, as when the "
			       "board answers with INIT instead of a reset",
			       "keep it out of the firmware with 'pt-filter kernel'" },
	[REASON_PT_RANGE_EMPTY] = { "no code ran inside the pt-filter range, or too little "
				    "to leave the CPU before the reset",
				    "it takes addresses, not file offsets: 'lbrdump filter SYMBOL' "
				    "prints the line to use" },
	[REASON_PT_REFUSED] = { "unfiltered PT is refused on this board, where it runs on through "
				"a reset",
				"add 'pt-filter kernel' to lbrshim.conf" },
	[REASON_FROZEN] = { "it was frozen at an oops whose record is lost", NULL },
	[REASON_SWITCHED_OFF] = { "lbrhook.ko had it switched off",
				  "check kernel.lbr_debug, and the parameter 'recorders'" },
	[REASON_MODULE_UNLOADED] = { "lbrhook.ko stopped it when it was unloaded", NULL },
	[REASON_CPU_OFFLINE] = { "this CPU was offline", NULL },
	[REASON_ASLEEP] = { "lbrhook.ko had stopped it for suspend or hibernation", NULL },
	[REASON_SHUTTING_DOWN] = { "lbrhook.ko had stopped it for a shutdown or kexec", NULL },
	[REASON_YIELDED_TO_PERF] = { "lbrhook.ko had yielded the hardware to perf",
				     "end the perf session that uses it" },
	[REASON_STOPPED_BY_PANIC] = { "another CPU panicked, and the interrupt that stopped "
				      "this one filled its LBR",
				      NULL },
	[REASON_USED_UP] = { "the kernel's way from the fault to the freeze used up every record",
			     "give lbrhook.ko 'filter=kernel,calls', or use PT or BTS" },
	[REASON_START_FAILED] = { "lbrhook.ko could not start it, or found it stopped, as under "
				  "some hypervisors, or with PT on Broadwell once KVM runs",
				  NULL },
	[REASON_RESET_LOOP] = { "tracing was left off after several short boots that ended in a "
				"reset",
				NULL },
	[REASON_RESET_REQUESTED] = { "the kernel asked for the reset, which it may do after a "
				     "panic "
				     "too",
				     NULL },
	[REASON_CODE_LOST] = { "the very last branches or their code are lost or unconfirmed, and "
			       "only they would "
			       "show a request for the reset",
			       NULL },
	[REASON_SHUTDOWN_UNFINISHED] = { "a shutdown had begun, but nothing shows that it reached "
					 "its end",
					 NULL },
	[REASON_MONITOR_STARTING] = { "it died as the monitor started, before the loader ran",
				      "set 'catch no' in lbrshim.conf, and please report it" },
	[REASON_BOARD_RECORD_ALONE] = { "only the board's own record of it is left", NULL },
	[REASON_SLEPT_UNWATCHED] = { "sleep ended the coverage, as the OS asked to wake in "
				     "protected mode, where the monitor cannot follow",
				     NULL },
	[REASON_PANIC_LOGGED] = { "the kernel's log ends in a panic", NULL },
	[REASON_KDUMP_RAN] = { "an oops or a panic started kdump, whose kernel the trace shows",
			       NULL },
	[REASON_REQUEST_UNSEEN] = { "the trace fits a crash or a hang, and also a reboot that it "
				    "cannot show, such as one by an untraced CPU",
				    NULL },
	[REASON_MAY_FOLLOW_REQUEST] = { "the trace fits a crash or a hang, and also what this "
					"kernel may do while it waits for a reset that it asked "
					"for",
					NULL },
	[REASON_STATE_OUTDATED] = { "RAM was lost, and that boot could not write the state file",
				    "repair the ESP" },
};

struct explanation reason_explain(uint32_t reason)
{
	if (reason < COUNT_OF(explanations))
		return explanations[reason];
	return (struct explanation){ "the reason is one that this version does not know",
				     "use a newer lbrdump" };
}
