/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "qemu/osdep.h"

#include "exec/address-spaces.h"
#include "exec/memory.h"

#include "tests/machine/qemu/absent_tpm.h"

#define TPM_ADDRESS 0xfed40000
#define TPM_SIZE 0x5000

static uint64_t read_ones(void *unused, hwaddr offset, unsigned size)
{
	(void)unused, (void)offset, (void)size;
	return UINT64_MAX;
}

static void ignore_write(void *unused, hwaddr offset, uint64_t value, unsigned size)
{
	(void)unused, (void)offset, (void)value, (void)size;
}

void absent_tpm_map(void)
{
	static const MemoryRegionOps operations = {
		.read = read_ones,
		.write = ignore_write,
		.endianness = DEVICE_LITTLE_ENDIAN,
	};
	static MemoryRegion region;

	memory_region_init_io(&region, NULL, &operations, NULL, "absent-tpm", TPM_SIZE);
	memory_region_add_subregion(get_system_memory(), TPM_ADDRESS, &region);
}
