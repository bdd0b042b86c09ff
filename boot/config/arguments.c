#include "boot/config/arguments.h"

#include "boot/config/format.h"
#include "boot/config/lines.h"
#include "boot/config/parse.h"

#define BOOT_NUMBER_DIGITS 4

static void complain(const struct argument_context *context, struct span word, const char *why)
{
	char message[160];

	format(message, sizeof(message), "the argument '%.*s' is ignored: %s",
	       (int)min_u64(word.size, 40), word.data, why);
	context->complain(message);
}

static void set_next_boot(struct span word, struct span digits,
			  const struct argument_context *context, struct arguments *arguments)
{
	uint64_t number;
	struct span rest;

	if (digits.size != BOOT_NUMBER_DIGITS || word_starts_with(digits, "0x") ||
	    !parse_hex(digits, &number, &rest) || rest.size) {
		complain(context, word, "expected four hex digits, as in then=000A");
		return;
	}
	arguments->has_next_boot = true;
	arguments->next_boot = (uint16_t)number;
}

/* Applies a list of keywords, which commas may separate. False if none was recognised. */
static bool apply_keywords(struct span list, const struct argument_context *context,
			   struct arguments *arguments)
{
	struct span word;
	bool any = false;

	while (take_word(&list, &word)) {
		while (word_starts_with(word, "-"))
			word = span_from(word, 1);
		if (word_is(word, "selftest"))
			arguments->self_test = true;
		else if (word_is(word, "harvest"))
			arguments->harvest_only = true;
		else if (word_is(word, "catch"))
			arguments->catches = true;
		else if (word_starts_with(word, "then="))
			set_next_boot(word, span_from(word, sizeof("then=") - 1), context,
				      arguments);
		else
			continue;
		any = true;
	}
	return any;
}

/* A shell finds a program without its folder and its extension. */
static struct span program_name(struct span path)
{
	size_t start = path.size;

	while (start && !is_one_of(path.data[start - 1], "\\/:"))
		start--;
	path = span_from(path, start);
	if (path.size > 4 && word_is(span_from(path, path.size - 4), ".efi"))
		path.size -= 4;
	return path;
}

static bool looks_like_a_path(struct span word)
{
	return program_name(word).size != word.size;
}

static bool is_own_name(struct span word, const char *own_path)
{
	return words_are_equal(program_name(word), program_name(span_of_text(own_path)));
}

/*
 * A word that looks like a path is taken even if the file is missing, so that the error is shown.
 */
static bool take_loader(struct span word, const struct argument_context *context,
			struct arguments *arguments)
{
	bool is_setting = false;

	for (size_t i = 0; i < word.size; i++)
		is_setting |= word.data[i] == '=';
	if (is_setting || !word.size || word.size > PATH_CAPACITY - 2)
		return false;
	format(arguments->loader, sizeof(arguments->loader), "%.*s", (int)word.size, word.data);
	if (looks_like_a_path(word) || context->is_file(arguments->loader, context->context))
		return true;
	arguments->loader[0] = '\0';
	return false;
}

static void take_options(struct span text, bool is_whole, const struct argument_context *context,
			 struct arguments *arguments)
{
	if (is_whole && text.size < sizeof(arguments->options) &&
	    span_read(text, 0, arguments->options, text.size))
		return;
	complain(context, span_of_text(arguments->loader),
		 "its own arguments are not text, or longer than 4,095 bytes");
	arguments->loader[0] = '\0';
}

/* The UTF-16 text up to its terminator. Data that does not start with ASCII is taken for binary. */
static struct span text_part(struct span data)
{
	size_t size = span_has_at(data, 0, "\xff\xfe", 2) ? 2 : 0;

	if (data.size < size + 2 || data.data[size + 1] || data.data[size] >= 0x80)
		return (struct span){ 0 };
	while (size + 2 <= data.size && !span_has_at(data, size, "\0\0", 2))
		size += 2;
	return span_first(data, size);
}

void arguments_parse(struct span text, const struct argument_context *context,
		     struct arguments *arguments)
{
	struct line_reader reader;

	*arguments = (struct arguments){ 0 };
	lines_open(&reader, text_part(text));
	if (!lines_next(&reader))
		return;
	struct span rest =
		trim(span_of(reader.text, reader.flaw ? reader.flaw_offset : reader.length));
	for (bool is_first = true; rest.size; is_first = false) {
		struct span word = take_quoted_word(&rest);

		if ((is_first && is_own_name(word, context->own_path)) ||
		    (!looks_like_a_path(word) && apply_keywords(word, context, arguments)))
			continue;
		if (take_loader(word, context, arguments)) {
			take_options(rest, !reader.flaw, context, arguments);
			return;
		}
		if (!reader.flaw)
			complain(context, word,
				 "expected selftest, harvest, catch, then=XXXX or a loader");
	}
}
