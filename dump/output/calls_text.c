/* The calls that were open at the end. */
#include <stdlib.h>

#include "dump/output/text_parts.h"

#define LONGEST_CYCLE 8
#define MOST_WITH_OFFSETS 12
/* Of a stack that is deeper than both together, the middle is left out. */
#define NEWEST_SHOWN 22
#define OLDEST_SHOWN 8

/* The shortest stretch of frames, just below `end`, that comes again at once. */
static struct fold repeated_frames(const struct trail *trail, size_t end)
{
	for (size_t period = 1; period <= LONGEST_CYCLE && period * 2 <= end; period++) {
		size_t start = end - period;

		while (start > 0 && trail_frame(trail, start - 1)->from ==
					    trail_frame(trail, start - 1 + period)->from)
			start--;
		if (end - start >= period * 2)
			return (struct fold){ end - (end - start) / period * period, period,
					      (end - start) / period };
	}
	return (struct fold){ end - 1, 1, 1 };
}

static const char *frame_name(struct page *page, uint64_t address, bool with_offset)
{
	const char *symbol = atlas_place(page->atlas, address).symbol;

	return symbol && !with_offset ? symbol : page_place(page, address);
}

static const char *frames_text(struct page *page, const struct trail *trail, struct fold fold,
			       bool with_offsets)
{
	const char *text = "";

	for (size_t i = fold.period; i-- > 0;) {
		const struct move *call = trail_frame(trail, fold.first + i);

		text = strings_format(&page->strings, "%s%s%s%s", text, text[0] ? " < " : "",
				      call->type == BRANCH_INTERRUPT ? "[interrupt] " : "",
				      frame_name(page, call->from, with_offsets));
	}
	return fold.count > 1 ? strings_format(&page->strings, "(%s) x%zu", text, fold.count)
			      : text;
}

void put_call_stack(struct page *page, const struct finding *finding)
{
	const struct trail *trail = &finding->trail;
	const char *text = page_place(page, finding->scene.window.start);
	LIST(struct fold) folds = { 0 };
	size_t end = trail->frames.count;

	while (end > 0 && !atlas_is_bystander(page->atlas, trail_frame(trail, end - 1)->from))
		end = LIST_ADD(folds, repeated_frames(trail, end))->first;
	for (size_t i = 0; i < folds.count; i++) {
		if (i == NEWEST_SHOWN && folds.count > NEWEST_SHOWN + OLDEST_SHOWN) {
			i = folds.count - OLDEST_SHOWN;
			text = strings_format(&page->strings,
					      "%s < (%zu more; --json has the newest 4,096)", text,
					      folds.items[NEWEST_SHOWN - 1].first -
						      folds.items[i - 1].first);
		}
		text = strings_format(
			&page->strings, "%s < %s", text,
			frames_text(page, trail, folds.items[i],
				    page->detail.all || folds.count <= MOST_WITH_OFFSETS));
	}
	if (folds.count) {
		put(page->out, STYLE_HEADING, "Call stack (inferred): ");
		put_paragraph(page->out, STYLE_NAME, MARGIN, "%s%s", text,
			      end > 0                 ? " < firmware"
			      : trail->has_all_frames ? ""
						      : " < ...");
	}
	free(folds.items);
}
