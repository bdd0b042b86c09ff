#include "boot/trace/cpu_models.h"

#define CORE_2_QUIRKS (QUIRK_LOST_AT_RESET | QUIRK_EXCLUDES_BTS | QUIRK_NO_SELECT)

/* From SDM vol. 3, 17.5 to 17.13, and the model lists of Linux and Xen. */
static const struct cpu_model known_models[] = {
	/* Core 2 */
	{ 6, { 0x0f, 0x16, 0x17, 0x1d }, 4, CORE_2_QUIRKS, 0x40, 0x60, 0 },
	/* Bonnell, Saltwell */
	{ 6, { 0x1c, 0x26, 0x27, 0x35, 0x36 }, 8, QUIRK_NO_SELECT, 0x40, 0x60, 0 },
	/* Silvermont, Airmont */
	{ 6, { 0x37, 0x4a, 0x4c, 0x4d, 0x5a, 0x5d }, 8, 0, 0x40, 0x60, 0 },
	/* Xeon Phi */
	{ 6, { 0x57, 0x85 }, 8, QUIRK_REALLY_FORMAT_3, 0x680, 0x6c0, 0 },
	/* Nehalem */
	{ 6, { 0x1a, 0x1e, 0x1f, 0x2e }, 16, QUIRK_BROKEN_SELECT, 0x680, 0x6c0, 0 },
	/* Westmere */
	{ 6, { 0x25, 0x2c, 0x2f }, 16, QUIRK_BROKEN_SELECT, 0x680, 0x6c0, 0 },
	/* Sandy Bridge, Ivy Bridge */
	{ 6, { 0x2a, 0x2d, 0x3a, 0x3e }, 16, 0, 0x680, 0x6c0, 0 },
	/* Haswell */
	{ 6, { 0x3c, 0x3f, 0x45, 0x46 }, 16, QUIRK_REPEATS_TSX_ABORT, 0x680, 0x6c0, 0 },
	/* Broadwell */
	{ 6, { 0x3d, 0x47, 0x4f, 0x56 }, 16, QUIRK_EXCLUDES_PT, 0x680, 0x6c0, 0 },
	/* Goldmont */
	{ 6, { 0x5c, 0x5f }, 32, 0, 0x680, 0x6c0, 0 },
	/* Goldmont Plus, Tremont */
	{ 6, { 0x7a, 0x86, 0x96, 0x9c }, 32, 0, 0x680, 0x6c0, 0xdc0 },
	/* Skylake, Cannon Lake */
	{ 6, { 0x4e, 0x5e, 0x55, 0x66 }, 32, QUIRK_EXCLUDES_PT, 0x680, 0x6c0, 0xdc0 },
	/* Kaby Lake to Comet Lake */
	{ 6, { 0x8e, 0x9e, 0xa5, 0xa6 }, 32, QUIRK_EXCLUDES_PT, 0x680, 0x6c0, 0xdc0 },
	/* Ice Lake, Tiger Lake, Rocket Lake */
	{ 6, { 0x6a, 0x6c, 0x7d, 0x7e, 0x8c, 0x8d, 0xa7 }, 32, 0, 0x680, 0x6c0, 0xdc0 },
};

const struct cpu_model *cpu_model_find(uint32_t family, uint32_t model)
{
	for (size_t row = 0; row < COUNT_OF(known_models); row++) {
		const struct cpu_model *known = &known_models[row];

		for (size_t i = 0; i < COUNT_OF(known->models) && known->models[i]; i++)
			if (known->family == family && known->models[i] == model)
				return known;
	}
	return NULL;
}
