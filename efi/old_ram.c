#include "efi/old_ram.h"

#include "boot/hook/guard.h"
#include "boot/trace/hw.h"

struct old_ram old_ram_of(const struct shim *shim, const struct last_boot *last)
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

struct ram_reader old_ram_reader(struct old_ram *ram)
{
	return (struct ram_reader){ read_ram, ram };
}

static bool read_free_ram(void *map, uint64_t physical, void *bytes, size_t size)
{
	return memory_map_type_at(map, physical) == EfiConventionalMemory &&
	       guarded_copy(bytes, physical, size);
}

struct ram_reader free_ram_reader(const struct memory_map *map)
{
	return (struct ram_reader){ read_free_ram, (void *)map };
}

void old_ram_write(uint64_t physical, struct span bytes)
{
	if (guarded_copy((void *)physical, (uintptr_t)bytes.data, bytes.size))
		hw_flush((const void *)physical, bytes.size);
}
