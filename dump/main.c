/* lbrdump: says where a machine died, from the branches that lbrshim saved. */
#include <errno.h>
#include <string.h>

#include "dump/commands/table.h"

int main(int count, char **arguments)
{
	const struct command *command = NULL;
	enum exit_status status = STATUS_USAGE;
	struct options options;
	struct error error;

	heap_prepare();
	if (options_parse(count, arguments, &options, &error))
		command = command_choose(&options, &error);
	if (command) {
		status = command->run(&options);
	} else {
		complain("", error.text);
		fputs("Try 'lbrdump --help'.\n", stderr);
	}
	options_free(&options);
	if (fflush(stdout) != 0 || ferror(stdout)) {
		complain("cannot write the output: ", strerror(errno));
		return STATUS_UNREADABLE;
	}
	return (int)status;
}
