/* Plain `lbrdump`, `live` and `samples`. */
#include "dump/commands/input.h"
#include "dump/host/esp.h"
#include "dump/output/json/json.h"

static enum exit_status explain(const struct options *options, struct source_request source)
{
	struct printer out = standard_output(options);
	struct input input = { .report.is_for_verdict_only = !options->json &&
							     !options->detail.all &&
							     !options->export.has_cpu };
	struct error error;

	if (!input_read(&input, source, &options->files, &error))
		return unreadable(&error);
	if (!pick_cpu(&input.report, options)) {
		input_free(&input);
		return STATUS_NO_TRACE;
	}
	make_standard_output_private();
	if (options->json)
		json_report(stdout, &input.report, options->detail);
	else
		text_report(&out, &input.report, options->detail);
	enum exit_status status =
		report_has_evidence(&input.report) ? STATUS_TRACE_READ : STATUS_NO_TRACE;
	input_free(&input);
	return status;
}

/*
 * When this machine's last crash was asked for, says if the newest capture is damaged or unclear.
 */
static void remark_on_newest_capture(struct source_request source)
{
	struct saved_captures saved;
	struct error ignored;

	if ((source.origin != ORIGIN_ANY && source.origin != ORIGIN_ESP) ||
	    !esp_list_captures(source.root, NULL, &saved, &ignored))
		return;
	const char *damage = saved_captures_damage(&saved.strings, &saved);
	if (damage)
		complain("warning: ", damage);
	const struct saved_capture *chosen = saved_captures_choose(&saved);
	const struct saved_capture *newest =
		chosen ? &saved.files.items[saved.files.count - 1] : NULL;

	if (chosen != newest)
		complain("note: ", strings_format(&saved.strings,
						  "this is the newest known crash. Capture %u is "
						  "newer, but may be of an "
						  "ordinary reboot; to read it, run: lbrdump %s",
						  newest->number, newest->path));
	saved_captures_free(&saved);
}

enum exit_status command_explain(const struct options *options)
{
	struct source_request source = options_source(options, options->operands[0]);
	enum exit_status status = explain(options, source);

	remark_on_newest_capture(source);
	return status;
}

enum exit_status command_live(const struct options *options)
{
	return explain(options, options_source(options, "live"));
}

enum exit_status command_samples(const struct options *options)
{
	struct printer out = standard_output(options);
	struct sampling sampling;
	struct input input = { 0 };
	struct error error;

	if (!input_read(&input, options_source(options, options->operands[0]), &options->files,
			&error))
		return unreadable(&error);
	sampling_select(&sampling, &input.report, options->samples);
	make_standard_output_private();
	if (options->json)
		json_samples(stdout, &input.report, &sampling);
	else
		text_samples(&out, &input.report, &sampling);
	enum exit_status status = sampling.why_none ? STATUS_NO_TRACE : STATUS_TRACE_READ;
	sampling_free(&sampling);
	input_free(&input);
	return status;
}
