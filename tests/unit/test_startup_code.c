/* Whether a kernel may have started other CPUs. */
#include "efi/harvest/startup_code.h"
#include "tests/unit/check.h"
#include "tests/unit/code_in_ram.h"

#define LOADER MIB(64)
#define STARTUP_CODE "\x0f\x01\x16\x40\x70\x0f\x22\xc0" /* lgdt 0x7040; mov %eax, %cr0 */
#define MULTIBOOT_HEADER "\x02\xb0\xad\x1b\0\0\0\0\xfe\x4f\x52\xe4"

TEST(only_an_lgdt_in_16_bit_code_is_a_kernels_startup_code)
{
	static const struct {
		struct span code;
		bool starts_cpus;
	} rows[] = {
		{ BYTES("\xfa\x0f\x01\x16\x40\x70"), true },              /* lgdt 0x7040 */
		{ BYTES("\x2e\x66\x0f\x01\x16\x40\0"), true },            /* lgdtl %cs:0x40 */
		{ BYTES("\x67\x66\x0f\x01\x15\x40\x70\0\0"), true },      /* addr32 lgdtl */
		{ BYTES("\x0f\x01\x15\x40\x70\0\0\x0f\x22\xc0"), false }, /* 32-bit code */
		{ BYTES("\x2e\x66\x0f\x01\x14"), true },                  /* lgdtl %cs:(%si) */
		/* lgdt (%bx); and ljmp or ljmpl in 16-bit code, or ljmp in 32-bit code */
		{ BYTES("\x0f\x01\x17\xea\x20\x70\x08\0"), true },
		{ BYTES("\x0f\x01\x17\x66\xea\x20\x70\0\0\x08\0"), true },
		{ BYTES("\x0f\x01\x17\xea\x20\0\x10\0\x08\0"), false },
		{ BYTES("\x0f\x01\x17\x0f\x22\xc0\x48\xcb"), false }, /* lretq */
		{ BYTES(""), false },
	};

	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		struct span code = rows[i].code;

		assert_int_equal(holds_startup_code((struct ram_reader){ read_code, &code }, CODE),
				 rows[i].starts_cpus);
	}
}

static enum cpu_starter starter_in(struct ram_reader ram, struct record_image image)
{
	return cpu_starter_in(&(struct own_kernel){ .space = &(struct virtual_memory){ .ram = ram },
						    .image = image,
						    .has_known_bounds = true });
}

TEST(an_image_can_start_cpus_by_its_own_code_or_through_limine)
{
	static const uint64_t mp_request[] = { 0xc7b1dd30df4c8b88, 0x0a82e883a194f07b,
					       0x95a67b819a1b857e, 0xa0b61b723b6a73e0 };
	static const uint64_t memory_map_request[] = { 0xc7b1dd30df4c8b88, 0x0a82e883a194f07b,
						       0x67cf3d9d378a806f, 0xe304acdfc50c3c62 };
	const struct {
		struct span image;
		enum cpu_starter starter;
	} rows[] = {
		{ BYTES(STARTUP_CODE), STARTER_FOUND },
		{ BYTES("\x0f\x01\x16\x40\x70"), STARTER_UNKNOWN },
		{ HEAD_OF(mp_request), STARTER_FOUND },
		{ HEAD_OF(memory_map_request), STARTER_NO_LOADER },
		{ BYTES(MULTIBOOT_HEADER), STARTER_NO_LOADER },
		{ BYTES(MULTIBOOT_HEADER STARTUP_CODE), STARTER_FOUND },
		{ BYTES("\xd6\x50\x52\xe8\0\0\0\0"), STARTER_NO_LOADER },
	};

	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		struct span code = rows[i].image;
		struct record_image image = { .base = CODE - KIB(4), .size = KIB(8) };

		assert_int_equal(starter_in((struct ram_reader){ read_code, &code }, image),
				 rows[i].starter);
	}
}

/* The context is the kernel's bytes and then the loader's, which lie far from each other. */
static bool read_kernel_and_loader(void *context, uint64_t physical, void *bytes, size_t size)
{
	bool is_loader = physical >= LOADER - KIB(4);

	return read_code((struct span *)context + is_loader,
			 is_loader ? physical - LOADER + CODE : physical, bytes, size);
}

TEST(a_loader_may_have_started_the_cpus_for_its_kernel)
{
	struct {
		struct span kernel_and_loader[2];
		bool starts_cpus;
	} rows[] = {
		{ { BYTES(""), BYTES("MZ") }, false },
		{ { BYTES(""), BYTES("MZ" STARTUP_CODE) }, true },
		{ { BYTES(""), BYTES("overwritten") }, true },
		{ { BYTES(MULTIBOOT_HEADER), BYTES("MZ" STARTUP_CODE) }, false },
	};
	struct record_image loader = { .base = LOADER, .size = KIB(4), .role = IMAGE_LOADER };
	uint8_t journal[256];
	struct capture_writer writer = capture_begin(journal, sizeof(journal));

	capture_add(&writer, (struct record){ .type = RECORD_IMAGE, .head = HEAD_OF(loader) });
	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		struct ram_reader ram = { read_kernel_and_loader, rows[i].kernel_and_loader };
		struct last_boot last = { .journal = capture_written(&writer) };
		struct virtual_memory space = { .last = &last, .ram = ram, .free_ram = ram };
		struct own_kernel kernel = own_kernel_at(&space, CODE);

		assert_int_equal(kernel_can_start_cpus(&kernel), rows[i].starts_cpus);
	}
}

static bool read_within_a_page(void *context, uint64_t physical, void *bytes, size_t size)
{
	assert_true(physical % KIB(4) + size <= KIB(4));
	return read_code(context, physical, bytes, size);
}

/* A reader checks only the first page for being RAM, and the next may be a device's. */
TEST(no_read_of_an_image_crosses_a_page)
{
	struct record_image image = { .base = CODE - KIB(4) + 5, .size = KIB(8) };
	struct span code = BYTES(STARTUP_CODE);

	assert_int_equal(starter_in((struct ram_reader){ read_within_a_page, &code }, image),
			 STARTER_FOUND);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_an_lgdt_in_16_bit_code_is_a_kernels_startup_code),
		cmocka_unit_test(an_image_can_start_cpus_by_its_own_code_or_through_limine),
		cmocka_unit_test(a_loader_may_have_started_the_cpus_for_its_kernel),
		cmocka_unit_test(no_read_of_an_image_crosses_a_page),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
