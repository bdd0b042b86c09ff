#pragma once

enum exit_status {
	STATUS_TRACE_READ = 0,
	STATUS_NO_TRACE = 1,
	STATUS_USAGE = 2,
	STATUS_UNREADABLE = 3,
	/* The same, for the commands that read no trace */
	STATUS_DONE = STATUS_TRACE_READ,
	STATUS_NOT_SO = STATUS_NO_TRACE,
	STATUS_FAILED = STATUS_UNREADABLE,
};
