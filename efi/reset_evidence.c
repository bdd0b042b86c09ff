#include "efi/reset_evidence.h"

#include "boot/hook/guard.h"
#include "boot/trace/amd_reset.h"
#include "efi/acpi_copy.h"
#include "efi/low_memory.h"
#include "efi/old_ram.h"
#include "efi/xen_panic.h"

#define AMD_FIRST_ZEN_FAMILY 0x17
/* ACPI specification, 5.2.9 and 5.2.3.2 */
#define FADT_FLAGS_OFFSET 112
#define FADT_HAS_RESET_REGISTER (1U << 10)
#define ADDRESS_SPACE_IO 1

bool read_amd_reset_status(const struct cpu_identity *identity, uint32_t *status)
{
	struct cpu_caps caps = cpu_caps_of(identity);

	return caps.vendor == VENDOR_AMD && caps.family >= AMD_FIRST_ZEN_FAMILY &&
	       !caps.under_hypervisor && guarded_read32(AMD_RESET_STATUS_ADDRESS, status) &&
	       *status != UINT32_MAX;
}

/* A kernel that panics early has set up no trampoline yet, so the dead kernel is read as well. */
struct linux_log reset_evidence_read_logs(const struct shim *shim, struct ram_reader ram)
{
	struct record_kernel kernel, dead = shim->dead_kernel.place;
	struct linux_log log = { 0 };

	for (uint64_t page = 0;
	     (page = low_memory_next_trampoline(&shim->map, ram, page, &kernel));) {
		linux_log_merge(&log, linux_log_read(ram, kernel, page));
		if (kernel.virtual_offset == dead.virtual_offset)
			dead.range_size = 0;
	}
	struct linux_log of_dead = linux_log_read(ram, dead, 0);

	of_dead.has_handed_over |= shim->dead_kernel.may_be_replaced;
	linux_log_merge(&log, of_dead);
	return log;
}

/* One in PCI configuration space counts too, since kernels write that through memory. */
static bool has_reset_register_in_memory(void)
{
	uint64_t fadt = acpi_find_table("FACP", 0);
	struct acpi_table_header header;
	struct {
		uint32_t flags;
		uint8_t address_space;
	} reset;

	return fadt && guarded_copy(&header, fadt, sizeof(header)) &&
	       header.length >= FADT_FLAGS_OFFSET + sizeof(reset) &&
	       guarded_copy(&reset, fadt + FADT_FLAGS_OFFSET, sizeof(reset)) &&
	       (reset.flags & FADT_HAS_RESET_REGISTER) && reset.address_space != ADDRESS_SPACE_IO;
}

/* Low memory without start-up code proves nothing: firmware or kernel may have reused its page. */
static enum other_cpus other_cpus_of(const struct shim *shim, const struct virtual_memory *space,
				     bool ends_on_boot_cpu)
{
	if (shim->cpus.count == 1 || ends_on_boot_cpu)
		return OTHER_CPUS_RULED_OUT;
	return space->kernel.range_size || low_memory_has_startup_code(&shim->map, space->ram)
		       ? OTHER_CPUS_POSSIBLE
		       : OTHER_CPUS_BY_IMAGE;
}

static enum reboot_evidence reboot_evidence_of(const struct last_boot *last,
					       const struct linux_log *log)
{
	struct record_linux notes;
	bool has_lbrhook = capture_find_head(last->journal, RECORD_LINUX, &notes, sizeof(notes));

	if (log->has_restart)
		return REBOOT_LOGGED;
	return log->has_halt || (has_lbrhook && !last->is_marked) ? REBOOT_RULED_OUT
								  : REBOOT_IN_DOUBT;
}

struct reset_evidence reset_evidence_gather(const struct shim *shim, const struct last_boot *last,
					    struct ram_reader ram, struct linux_log log)
{
	struct reset_evidence evidence = { .keeps_newest_stores = shim->history.write_back_board ==
								  shim->history.board };
	uint32_t status;

	if (read_amd_reset_status(&shim->cpus.readings[0].identity, &status))
		evidence.amd_reset_status = status;
	if (!last->remains.region)
		return evidence;
	const struct dead_kernel *kernel = &shim->dead_kernel;
	struct virtual_memory space = virtual_memory_of(last, ram, kernel->place, kernel->level3);
	enum xen_remains xen = xen_find(&shim->map);
	/* Xen's machine_restart() moves to the boot CPU first. */
	bool ends_on_boot_cpu = xen != XEN_ABSENT || log.ends_on_boot_cpu;

	evidence.is_other_kernel = last->boot.loader_kind != LOADER_LINUX &&
				   !last->left_new_kernel && !kernel->place.range_size;
	struct ending_context context = {
		.ways = { .has_register_in_memory = has_reset_register_in_memory(),
			  .is_linux_or_xen = !evidence.is_other_kernel || xen != XEN_ABSENT,
			  .reboot = reboot_evidence_of(last, &log) },
		.reset_system = (uintptr_t)RT->ResetSystem,
		.other_cpus = other_cpus_of(shim, &space, ends_on_boot_cpu),
	};

	space.free_ram = free_ram_reader(&shim->map);
	evidence.log = log;
	evidence.log.has_panic |= xen == XEN_PANICKED;
	evidence.ending = last_boot_ending(&space, context);
	return evidence;
}

void reset_evidence_renew(const struct shim *shim, struct ram_reader ram)
{
	low_memory_forget(&shim->map, ram);
	xen_forget(&shim->map);
}
