#include "efi/harvest.h"

#include "boot/hook/guard.h"
#include "boot/trace/crc32.h"
#include "efi/board.h"
#include "efi/board_errors.h"
#include "efi/catch_remains.h"
#include "efi/catching.h"
#include "efi/console.h"
#include "efi/harvest/caught.h"
#include "efi/harvest/collect.h"
#include "efi/harvest/history.h"
#include "efi/harvest/screen_names.h"
#include "efi/ram_search.h"
#include "efi/reset_evidence.h"
#include "efi/self_test.h"
#include "efi/state_file.h"
#include "efi/store.h"
#include "efi/summary.h"

struct old_ram {
	const struct memory_map *map;
	struct record_image shim; /* last boot's shim image; zero if its size differs */
	uint64_t shim_shift;
};

/*
 * The shim is often loaded over the last boot's copy of itself, at a slightly different address.
 * Reads of the old copy are therefore redirected to the new one.
 */
static struct old_ram old_ram_of(const struct shim *shim, const struct last_boot *last)
{
	struct capture_reader reader = capture_records(last->journal);
	struct old_ram ram = { .map = &shim->map };
	struct record_image image;
	struct record record;
	EFI_LOADED_IMAGE *own;

	if (EFI_ERROR(BS->HandleProtocol(shim->handle, &LoadedImageProtocol, (void **)&own)))
		return ram;
	while (capture_next_of(&reader, RECORD_IMAGE, &record)) {
		record_read_head(&record, &image, sizeof(image));
		if (image.role == IMAGE_SHIM && image.size == own->ImageSize)
			ram = (struct old_ram){ &shim->map, image,
						(uintptr_t)own->ImageBase - image.base };
	}
	return ram;
}

static bool read_ram(void *context, uint64_t physical, void *bytes, size_t size)
{
	const struct old_ram *ram = context;

	if (in_range(physical, ram->shim.base, ram->shim.size))
		physical += ram->shim_shift;
	return memory_map_is_ram(ram->map, physical) && guarded_copy(bytes, physical, size);
}

static struct span write_capture(struct shim *shim, const struct last_boot *last, uint32_t number,
				 void *buffer)
{
	struct capture_writer capture = capture_begin(buffer, shim->region->capture.size);
	struct record_harvest harvest = { .number = number, .time = firmware_time() };
	struct old_ram ram = old_ram_of(shim, last);
	uint32_t status;

	/* After a catch it would only say that the monitor asked for the reset. */
	if (!last->caught.size &&
	    read_amd_reset_status(&shim->cpus.readings[0].identity, &status)) {
		harvest.flags |= HARVEST_HAS_RESET_STATUS;
		harvest.amd_reset_status = status;
	}
	collect_capture(last, harvest, (struct ram_reader){ read_ram, &ram }, &shim->dead_kernel,
			ram_search_setup(&shim->map), &capture);
	hw_flush(capture.data, capture.size);
	return capture_written(&capture);
}

static void *published_capture(const struct shim *shim)
{
	return region_at(shim->region, shim->region->capture);
}

/* Whether to keep the capture in RAM. A damaged one is kept only if the ESP has no copy. */
static bool is_best_copy(struct span capture, struct capture_name newest_saved)
{
	struct capture_reader reader = capture_records(capture);
	struct record_harvest harvest;
	struct record record;

	if (!capture_find_head(capture, RECORD_HARVEST, &harvest, sizeof(harvest)) ||
	    harvest.outcome != (newest_saved.is_unclear ? OUTCOME_UNCLEAR : OUTCOME_CRASHED))
		return false;
	while (capture_next(&reader, &record) && !reader.damaged)
		;
	return !reader.damaged || harvest.number > newest_saved.number;
}

/* Publishes the newest capture of that class again. False if there is none. */
static bool keep_older(struct shim *shim, const struct last_boot *last,
		       struct capture_name newest_saved)
{
	struct region_header *region = shim->region;
	uint8_t *area = published_capture(shim);
	struct capture_reader reader;

	if (last->remains.region &&
	    is_best_copy(region_span(region, region->capture), newest_saved))
		return true;
	if (!newest_saved.number)
		return false;
	size_t size = region->capture.size;
	if (!store_load_capture(&shim->volume, newest_saved, area, &size))
		return false;
	if (capture_open(&reader, span_of(area, size)) != CAPTURE_OPENED) {
		say("capture %u on the ESP is damaged, or from a newer lbrshim",
		    newest_saved.number);
		return false;
	}
	/* Zero the rest of a truncated file, or records of another crash could show through. */
	SetMem(area + size, min_u64(reader.missing, region->capture.size - size), 0);
	hw_flush(area, size + min_u64(reader.missing, region->capture.size - size));
	return true;
}

static void begin_this_boot(struct shim *shim, const struct last_boot *last, uint32_t newest)
{
	static uint32_t apic_ids[CAPTURE_MAX_CPUS];
	struct region_header *region = shim->region;
	struct record_boot published;

	/* Count on from the published capture too, in case the state file was deleted. */
	capture_find_head(region_span(region, region->capture), RECORD_BOOT, &published,
			  sizeof(published));
	uint64_t sequence = max_u64(last->state.sequence, published.sequence) + 1;

	region->state = (struct boot_state){ .sequence = sequence,
					     .outcome = OUTCOME_UNTRACED,
					     .reason = REASON_NOTHING_STARTED,
					     .strikes = last_boot_strikes(last),
					     .newest_capture = newest };
	region->notice = (struct boot_notice){ sequence, last->outcome, last->reason };
	region->plan = (struct trace_plan){ 0 };
	shim->journal = capture_begin(region_at(region, region->journal), region->journal.size);
	kernel_survey_note(shim->kernels, &shim->journal);
	capture_add(&shim->journal,
		    (struct record){ .type = RECORD_HISTORY, .head = HEAD_OF(shim->history) });
	for (uint32_t i = 0; i < shim->cpus.count; i++)
		apic_ids[i] = shim->cpus.readings[i].identity.apic_id;
	region_assign_slots(region, apic_ids, shim->cpus.count);
}

/* A device path names the port and the partition, and so also tells a disk from its clone. */
static uint32_t disk_of(const struct volume *volume)
{
	return volume->device_path[0] ? crc32_of(volume->device_path, sizeof(volume->device_path))
				      : 0;
}

static struct last_boot read_remains(struct shim *shim)
{
	uint64_t address = (uintptr_t)shim->region;
	bool survived = region_survived(shim->region, address, shim->config.region_size);
	struct span file = state_file_read(&shim->volume);
	bool has_stayed = state_file_notes(file).region_address == address;

	if (!survived)
		region_format(shim->region, address, shim->config.region_size);
	return last_boot_judge(
		(struct remains){ .cpus = shim->cpus.readings,
				  .cpu_count = shim->cpus.count,
				  .region = survived ? shim->region : NULL,
				  .state_file = file,
				  .region_is_where_it_was = has_stayed,
				  .is_state_file_outdated = state_file_is_outdated(&shim->volume),
				  .disk = disk_of(&shim->volume) });
}

/* A run of crashes lasts until a boot is shut down. Fallbacks and power-offs do not end it. */
static uint32_t run_start_after(const struct last_boot *last, uint32_t newest)
{
	uint32_t noted = state_file_notes(last->remains.state_file).run_start;

	if (last->outcome == OUTCOME_CLEAN || last->reason == REASON_SHUTDOWN_UNFINISHED)
		return 0;
	return noted || last->outcome != OUTCOME_CRASHED ? noted : newest;
}

/* A clean mark may only show that a shutdown began, so a marked boot is examined too. */
static void find_reset_cause(struct shim *shim, struct last_boot *last)
{
	struct old_ram old_ram = old_ram_of(shim, last);
	struct ram_reader ram = { read_ram, &old_ram };

	if (last->is_marked)
		last_boot_ignore_clean_mark(last);
	shim->kernels = search_for_kernels(&shim->map, last);
	last->left_new_kernel = kernel_survey_has_new(shim->kernels);
	memory_map_refresh(&shim->map);
	shim->dead_kernel = caught_kernel(last, dead_kernel_of(last, shim->kernels));
	if (last->state.outcome == OUTCOME_UNKNOWN && !last->caught.size) {
		struct reset_evidence evidence = reset_evidence_gather(shim, last, ram);

		reset_cause_weigh(last, &evidence);
	}
	reset_evidence_renew(shim, ram);
}

static bool save(struct shim *shim, struct span capture, struct capture_name name)
{
	bool is_published = capture.data == published_capture(shim);

	if (shim->config.save_captures)
		return store_save_capture(
			&shim->volume, capture,
			(struct store_request){ name, shim->run_start, shim->config.capture_limit,
						is_published, shim->config.save_memory, false });
	say("the capture is %s, as %s", is_published ? "in memory only" : "not kept",
	    shim->has_config ? "save-captures is off" : "lbrshim.conf could not be read");
	return false;
}

static struct screen_sources screen_sources_of(const struct shim *shim,
					       const struct last_boot *last, struct span capture)
{
	static enum trace_ending endings[CAPTURE_MAX_CPUS];
	struct old_ram old_ram = old_ram_of(shim, last);
	struct ram_reader ram = { read_ram, &old_ram };
	const struct dead_kernel *kernel = &shim->dead_kernel;

	if (!last->remains.region)
		return (struct screen_sources){ .capture = capture };
	struct virtual_memory space = virtual_memory_of(last, ram, kernel->place, kernel->level3);
	struct branch_list list;

	for (uint32_t cpu = 0; cpu < last->remains.cpu_count; cpu++) {
		last_branches_of(last, cpu, &space, &list);
		endings[cpu] = trace_ending_of(&list, &space, (struct reset_ways){ 0 });
	}
	return (struct screen_sources){ capture, kernel_image_in_ram(capture, ram),
					.endings = endings };
}

static void report_crash(struct shim *shim, const struct last_boot *last, uint32_t number)
{
	struct span capture = write_capture(shim, last, number, published_capture(shim));

	say("the last boot ended in %s: capture %u",
	    last->monitor_failed ? "a fault of the monitor"
	    : last->caught.size  ? "a triple fault"
				 : "a reset with no clean shutdown",
	    number);
	if (last->reason != REASON_NONE)
		say("%s", reason_explain(last->reason).cause);
	if (last->is_foreign)
		say("a shim on another disk traced that boot, so it starts no fallback here");
	bool is_saved = save(shim, capture, (struct capture_name){ number, false });

	if (!is_saved && shim->config.save_captures)
		catch_remains_keep(capture);
	if (!last->remains.region && !last->caught.size)
		say_reason("no saved code", last_boot_ram_reason(last));
	show_crash(shim, screen_sources_of(shim, last, capture),
		   (struct capture_name){ is_saved ? number : 0, false });
}

/* If the region holds a crash, that stays published, and this capture goes only to the ESP. */
static void report_unclear(struct shim *shim, const struct last_boot *last, uint32_t number,
			   bool is_crash_published)
{
	void *buffer = is_crash_published ? AllocatePool(shim->region->capture.size)
					  : published_capture(shim);

	say_reason("cannot tell whether the last boot crashed", last->reason);
	if (!last->remains.region)
		say_reason("no saved code", last_boot_ram_reason(last));
	if (!buffer) {
		say_status(EFI_OUT_OF_RESOURCES, "its capture is not kept");
		return;
	}
	save(shim, write_capture(shim, last, number, buffer),
	     (struct capture_name){ number, true });
	if (is_crash_published)
		FreePool(buffer);
}

/* Only a newer crash replaces a published crash. A boot that left no trace replaces nothing. */
static void keep_capture(struct shim *shim, const struct last_boot *last, uint32_t number,
			 struct newest_captures saved)
{
	memory_map_refresh(&shim->map);
	if (last->outcome == OUTCOME_CRASHED) {
		report_crash(shim, last, number);
		return;
	}
	bool has_crash = keep_older(shim, last, (struct capture_name){ saved.crash, false });

	/* Not later, as the capture's buffer may cover the dead system's tables. */
	memory_map_refresh(&shim->map);
	if (last->outcome == OUTCOME_UNCLEAR)
		report_unclear(shim, last, number, has_crash);
	else if (!has_crash &&
		 !keep_older(shim, last, (struct capture_name){ saved.unclear, true }))
		write_capture(shim, last, 0, published_capture(shim));
	if (last->outcome == OUTCOME_UNKNOWN)
		say_reason("no trace of the last boot", last->reason);
}

/* Moves a catch that the ESP once refused out of NVRAM. Returns its number, or 0 for none. */
static uint32_t save_earlier_catch(struct shim *shim, const struct last_boot *last,
				   struct span unsaved)
{
	struct span in_ram =
		capture_records(region_span(shim->region, shim->region->capture)).bytes;
	struct record_harvest harvest;
	struct record_boot boot;
	char path[CAPTURE_PATH_SIZE];
	uint64_t size;

	if (!capture_find_head(unsaved, RECORD_HARVEST, &harvest, sizeof(harvest)) ||
	    !shim->has_config)
		return harvest.number;
	struct store_request request = {
		.name = { harvest.number, false },
		.run_start = state_file_notes(last->remains.state_file).run_start,
		.limit = shim->config.capture_limit,
		.saves_memory = shim->config.save_memory,
		.is_in_nvram = true,
	};

	capture_find_head(unsaved, RECORD_BOOT, &boot, sizeof(boot));
	bool has_full_copy = last->remains.region && caught_is_of_boot(in_ram, &boot) &&
			     is_best_copy(in_ram, request.name);

	store_path(request.name, path);
	/* The file is there already if the power failed before the variable was deleted. */
	if (!shim->config.save_captures ||
	    !EFI_ERROR(volume_file_size(&shim->volume, path, &size)) ||
	    store_save_capture(&shim->volume, has_full_copy ? in_ram : unsaved, request))
		catch_remains_release();
	return harvest.number;
}

void harvest(struct shim *shim)
{
	struct smbios_lines board = board_describe();

	cpus_read_others(&shim->cpus);
	memory_map_reserve(&shim->map);

	struct last_boot last = read_remains(shim);
	struct catch_remains caught = catch_remains_find(shim, &last);
	shim->history = history_recall(&last, smbios_board_id(&board));
	bool was_self_test = self_test_finish(shim, &last, &caught);
	if (!was_self_test)
		caught_take(&last, caught.record);
	find_reset_cause(shim, &last);
	board_errors_read(shim, &last);
	history_update(&shim->history, &last, firmware_time());

	bool has_capture = outcome_has_capture(last.outcome);
	uint32_t earlier = save_earlier_catch(shim, &last, caught.unsaved);
	struct newest_captures saved = store_newest(&shim->volume);
	uint32_t newest = (uint32_t)max_u64(max_u64(saved.crash, saved.unclear),
					    max_u64(earlier, last.state.newest_capture)) +
			  has_capture;
	shim->last_boot_crashed = last_boot_strikes(&last) > 0;
	shim->is_in_reset_loop = history_is_reset_loop(&shim->history, &last);
	shim->run_start = run_start_after(&last, newest);
	keep_capture(shim, &last, newest, saved);
	if (was_self_test && shim->last_boot_crashed) {
		say("the boot before the self-test crashed");
		show_crash(shim,
			   (struct screen_sources){
				   .capture = region_span(shim->region, shim->region->capture) },
			   (struct capture_name){ 0 });
	}
	if (shim->is_in_reset_loop)
		say("%u short boots in a row have ended in a reset, as when a kernel always dies",
		    shim->history.short_boots);
	catching_review(shim, &last);
	begin_this_boot(shim, &last, newest);
	/* Save the state now, so that a reset while the crash is shown is not counted again. */
	if (has_capture || was_self_test)
		shim_note_state(shim, OUTCOME_UNTRACED, REASON_NOTHING_STARTED);
	catch_remains_discard(&caught);
	shim->is_reset_uncounted =
		has_capture && !last.is_marked && !last.remains.region && shim->is_state_file_stale;
	cpus_clear(&shim->cpus);
}
