#include "dump/diagnose/scene.h"

#include <stdlib.h>
#include <string.h>

#include "dump/base/pair_map.h"

/* Before these, each distinct run is replayed once, and no values are carried between runs. */
#define STEPS_REPLAYED_IN_FULL 4096
#define MAX_CHANGES 64
#define INSTRUCTIONS_JUDGED_FOR_ODDNESS 6

struct line line_of(const struct insn *insn, const struct machine *machine)
{
	struct line line = { .address = insn->address,
			     .length = insn->length,
			     .flow = insn->flow,
			     .is_direct = insn->is_direct,
			     .target = insn->target,
			     .has_target = insn->is_direct,
			     .interrupts = machine->interrupts,
			     .hazard = hazard_of(insn, machine) };

	if (is_indirect(insn->flow))
		line.has_target = machine_target(machine, insn, &line.target);
	if (insn->flow == BRANCH_RETURN)
		line.return_slot = cells_return_slot(&machine->cells, machine->stack_pointer);
	insn_format(insn, line.text);
	return line;
}

struct line line_at(const struct atlas *atlas, uint64_t address, unsigned bits)
{
	struct insn insn;

	return atlas_decode(atlas, address, bits, &insn) ? line_of(&insn, &nothing_known)
							 : (struct line){ .address = address };
}

void lines_free(struct lines *lines)
{
	free(lines->all.items);
	*lines = (struct lines){ 0 };
}

const struct line *first_line_with(const struct lines *lines, unsigned traits)
{
	FOR_EACH(line, lines->all)
		if (line->hazard.traits & traits)
			return line;
	return NULL;
}

const struct line *last_line_with(const struct lines *lines, unsigned traits)
{
	for (size_t i = lines->all.count; i-- > 0;)
		if (lines->all.items[i].hazard.traits & traits)
			return &lines->all.items[i];
	return NULL;
}

static void add_change(struct lines *changes, struct line line)
{
	size_t old = 0;

	while (old < changes->all.count && changes->all.items[old].address != line.address)
		old++;
	if (old == MAX_CHANGES)
		old = 0;
	if (old < changes->all.count)
		memmove(&changes->all.items[old], &changes->all.items[old + 1],
			(--changes->all.count - old) * sizeof(line));
	LIST_ADD(changes->all, line);
}

/* A call in the middle of a run is in the file only: the running kernel had patched it out. */
static void step_machine(struct machine *machine, const struct run *run, size_t index)
{
	if (index + 1 == run->count || !is_call(run->insns[index].flow))
		machine_step(machine, &run->insns[index]);
}

static bool is_damaged_return(const struct insn *insn, const struct machine *machine)
{
	enum return_state state = cells_return_slot(&machine->cells, machine->stack_pointer).state;

	return insn->flow == BRANCH_RETURN &&
	       (state == RETURN_OVERWRITTEN || state == RETURN_UNBALANCED);
}

static void remember(struct scene *scene, struct line line)
{
	if (line.hazard.traits & TRAIT_CHANGES_STATE)
		add_change(&scene->changes, line);
	if (line.flow == BRANCH_RETURN)
		scene->damaged_return = line;
	if (line.hazard.traits & TRAIT_WRITES_UNKNOWN_PORT) {
		scene->earlier_port_write = scene->port_write;
		scene->port_write = line;
	}
}

/* Returns the traits of the run. Step 0 stands for code that no record shows to have run. */
static unsigned replay(struct scene *scene, const struct run *run, size_t step)
{
	unsigned traits = 0;

	for (size_t i = 0; i < run->count; i++) {
		const struct insn *insn = &run->insns[i];
		struct hazard hazard = hazard_of(insn, &scene->machine);

		traits |= hazard.traits;
		if ((hazard.traits & (TRAIT_CHANGES_STATE | TRAIT_WRITES_UNKNOWN_PORT)) ||
		    is_damaged_return(insn, &scene->machine)) {
			struct line line = line_of(insn, &scene->machine);

			line.is_recorded = step > 0;
			line.step = step;
			remember(scene, line);
		}
		step_machine(&scene->machine, run, i);
	}
	return traits;
}

/* The newest occurrence of each run, and all the newest runs. To be freed. */
static bool *choose_steps(const struct trace *trace)
{
	bool *is_chosen = xcalloc(trace->steps.count, sizeof(*is_chosen));
	struct pair_map seen = { 0 };

	for (size_t i = trace->steps.count; i-- > 1;)
		is_chosen[i] = !(*pair_map_at(&seen, trace->steps.items[i - 1].to,
					      trace->steps.items[i].from))++ ||
			       trace->steps.count - i <= STEPS_REPLAYED_IN_FULL;
	pair_map_free(&seen);
	return is_chosen;
}

static void replay_trace(struct scene *scene, struct run *run)
{
	const struct trail *trail = scene->trail;
	const struct trace *trace = trail->trace;
	size_t newest_call =
		trail->frames.count ? trail_frame(trail, trail->frames.count - 1)->last_step : 0;
	bool *is_chosen = choose_steps(trace);

	for (size_t i = 1; i < trace->steps.count; i++) {
		const struct step *step = &trace->steps.items[i];

		if (is_chosen[i] && !atlas_is_bystander(scene->atlas, step->from) &&
		    run_before_step(run, scene->atlas, trace, i)) {
			unsigned traits = replay(scene, run, i);

			scene->recent_traits |= i > newest_call ? traits : 0;
		} else {
			machine_forget_values(&scene->machine);
		}
		if (step->type == BRANCH_INTERRUPT || step->after_gap) {
			machine_forget_values(&scene->machine);
			scene->machine.interrupts = INTERRUPTS_UNKNOWN;
		}
	}
	free(is_chosen);
}

/* A loop that fills the trace hides how it was entered, but the code before it still tells. */
static void replay_lead_in(struct scene *scene, struct run *run)
{
	const struct loop *loop = &scene->loop;

	if (!loop->fold.count || loop->fold.first >= loop->fold.period)
		return;
	unsigned bits = scene->trail->trace->steps.items[0].to_bits;
	run_leading_to(run, scene->atlas, loop_entrance(loop, scene->atlas, bits), bits);
	scene->recent_traits |= replay(scene, run, 0);
	/* The rounds that the trace has lost changed them. */
	machine_forget_values(&scene->machine);
}

static void fill_window(struct window *window, const struct atlas *atlas, uint64_t start,
			unsigned bits, struct machine machine)
{
	struct run run = { 0 };

	run_until_blocked(&run, atlas, start, bits);
	*window = (struct window){
		.start = start, .bits = bits, .origin = run.origin, .end = run.end
	};
	for (size_t i = 0; i < run.count; i++) {
		LIST_ADD(window->lines.all, line_of(&run.insns[i], &machine));
		step_machine(&machine, &run, i);
		window->oddness +=
			i < INSTRUCTIONS_JUDGED_FOR_ODDNESS ? insn_oddness(&run.insns[i]) : 0;
	}
	run_free(&run);
}

void window_build(struct window *window, const struct atlas *atlas, uint64_t start, unsigned bits)
{
	fill_window(window, atlas, start, bits, (struct machine){ 0 });
}

void scene_build(struct scene *scene, const struct atlas *atlas, const struct trail *trail)
{
	const struct step *last = &trail->trace->steps.items[trail->trace->steps.count - 1];
	struct run run = { 0 };

	*scene = (struct scene){ .atlas = atlas,
				 .trail = trail,
				 .window = { .start = last->to, .bits = last->to_bits } };
	/* A privilege filter leaves out whole stretches, and a type filter the branches between. */
	if (trail->trace->filter)
		return;
	scene->loop = loop_at_end(atlas, trail);
	replay_lead_in(scene, &run);
	replay_trace(scene, &run);
	run_free(&run);
	/* What follows its last branch is not where such a trace stopped. */
	if (!has_lost_its_tail(trail->trace) || scene->loop.fold.count)
		fill_window(&scene->window, atlas, last->to, last->to_bits, scene->machine);
}

bool last_exception_is_over(const struct scene *scene)
{
	const struct trail *trail = scene->trail;
	const struct line *lidt = last_line_with(&scene->changes, TRAIT_LOADS_IDT);
	size_t end = trail->moves.count;

	while (end > 0 && trail->moves.items[end - 1].type != BRANCH_INTERRUPT)
		end--;
	if (!end)
		return lidt && lidt->is_recorded;
	FOR_EACH(frame, trail->frames)
		if (*frame == end - 1)
			return false;
	return true;
}

void scene_free(struct scene *scene)
{
	lines_free(&scene->changes);
	lines_free(&scene->window.lines);
}
