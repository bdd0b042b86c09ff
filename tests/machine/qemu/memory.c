/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "qemu/osdep.h"

#include "cpu.h"
#include "exec/exec-all.h"
#include "exec/helper-proto.h"
#include "hw/i386/x86.h"
#include "qapi/error.h"

#include "tests/machine/model/cached_range.h"
#include "tests/machine/qemu/memory.h"

/* Caches are coherent, so one CPU's CLFLUSH reaches into the dirty stores of all. */
static QemuMutex dirty_lock;
static struct cached_range range;

bool memory_add_cache(uint64_t start, uint64_t size, Error **errp)
{
	uint64_t limit = X86_MACHINE(current_machine)->below_4g_mem_size;

	if (start % CACHE_LINE || size % CACHE_LINE || start > limit || size > limit - start) {
		error_setg(errp, "the cached range must be whole lines of the RAM below 4 GiB");
		return false;
	}
	range = (struct cached_range){
		.cache = (uint8_t *)qemu_ram_get_host_addr(current_machine->ram->ram_block) + start,
		.dram = g_malloc0(size),
		.size = size,
	};
	qemu_mutex_init(&dirty_lock);
	for (CPUState *cpu = first_cpu; cpu; cpu = CPU_NEXT(cpu))
		traced(cpu)->dirty = g_new0(struct dirty_stores, 1);
	return true;
}

void memory_note_store(struct traced_cpu *cpu, uint64_t address, uint64_t value)
{
	const uint8_t *bytes = (const uint8_t *)&value;

	for (unsigned done = 0, size; done < sizeof(value); done += size) {
		unsigned left_in_line = CACHE_LINE - (unsigned)((address + done) % CACHE_LINE);

		size = MIN((unsigned)sizeof(value) - done, left_in_line);

		uint8_t *ram = probe_write(cpu->env, address + done, (int)size,
					   cpu_mmu_index_kernel(cpu->env), 0);

		if (!ram)
			continue;
		qemu_mutex_lock(&dirty_lock);
		cached_range_write_through(&range, ram, bytes + done, size);
		dirty_stores_add(cpu->dirty, ram, bytes + done, size);
		qemu_mutex_unlock(&dirty_lock);
	}
}

void memory_write_through(uint8_t *ram, const uint8_t *bytes, unsigned size)
{
	qemu_mutex_lock(&dirty_lock);
	cached_range_write_through(&range, ram, bytes, size);
	qemu_mutex_unlock(&dirty_lock);
}

void helper_write_back_line(CPUX86State *env, target_ulong address)
{
	const uint8_t *ram = probe_read(env, address, 1, cpu_mmu_index(env, false), GETPC());

	qemu_mutex_lock(&dirty_lock);
	cached_range_write_back_line(&range, ram);
	for (CPUState *cpu = first_cpu; cpu; cpu = CPU_NEXT(cpu))
		dirty_stores_write_back_line(traced(cpu)->dirty, ram);
	qemu_mutex_unlock(&dirty_lock);
}

void helper_write_back_all(CPUX86State *env)
{
	qemu_mutex_lock(&dirty_lock);
	cached_range_write_back_all(&range);
	dirty_stores_write_back_all(env->traced->dirty);
	qemu_mutex_unlock(&dirty_lock);
}

static void scramble(RAMBlock *ram)
{
	static uint64_t seed;
	uint64_t *words = qemu_ram_get_host_addr(ram);
	uint64_t count = qemu_ram_get_used_length(ram) / sizeof(*words), state = seed;

	for (uint64_t i = 0; i < count; i++)
		words[i] = next_noise(&state);
	seed = state;
}

void memory_reset(const struct reset_row *reset)
{
	RAMBlock *ram = current_machine->ram->ram_block;

	/*
	 * Also where RAM stays: each store to a page walks all of its translations. With its stack
	 * where the last boot ran code, the firmware's timer handler would outlast its tick.
	 */
	tb_flush(first_cpu);
	if (reset->ram == RAM_KEPT && !reset->drops_dirty_lines)
		return;
	cached_range_drop(&range);
	for (CPUState *cpu = first_cpu; cpu; cpu = CPU_NEXT(cpu)) {
		if (traced(cpu)->dirty)
			dirty_stores_drop(traced(cpu)->dirty);
	}
	/* Unlike memset, discarding does not make the host back pages that the guest never used. */
	if (reset->ram == RAM_SCRAMBLED)
		scramble(ram);
	else if (reset->ram == RAM_ZEROED &&
		 ram_block_discard_range(ram, 0, qemu_ram_get_used_length(ram)) != 0)
		exit(EXIT_FAILURE);
	cached_range_write_back_all(&range);
}
