/*
 * Calls REQUEST to ask for a reset, and runs SEQUEL until the reset comes. The linker drops the
 * other functions, so that each build has only one way to reboot. If the machine has more than
 * 1 GiB of RAM, the same kernel dies of a page fault instead, before it asks for anything.
 */
#include <stdint.h>

#ifndef REQUEST
#define REQUEST ask_by_cf9
#define SEQUEL then_halt
#endif

#define SEPARATE __attribute__((noinline, unused))
#define INLINED __attribute__((always_inline, unused)) static inline
#define MAPPED_END (1UL << 30)
#define FOREVER (1U << 30)
#define SERIAL_PORT 0x3f8
#define SERIAL_READY 0x20
#define KEYBOARD_PORT 0x64
#define KEYBOARD_BUSY 0x02
#define CMOS_RAM_ABOVE_16M_HIGH 0x35

/* ACPI 6.5, section 5.2.9 */
#define FADT_SIGNATURE 0x50434146
struct __attribute__((packed)) fadt {
	uint32_t signature;
	uint8_t others[116];
	uint64_t reset_port;
	uint8_t reset_value;
};

void kernel_main(void);

static inline void outb(uint16_t port, uint8_t value)
{
	__asm__ volatile("out %0, %1" ::"a"(value), "Nd"(port));
}

static inline uint8_t inb(uint16_t port)
{
	uint8_t value;

	__asm__ volatile("in %1, %0" : "=a"(value) : "Nd"(port));
	return value;
}

INLINED void ask_by_cf9(void)
{
	outb(0xcf9, 6);
}

SEPARATE static void send_keyboard_command(uint8_t command)
{
	while (inb(KEYBOARD_PORT) & KEYBOARD_BUSY)
		;
	outb(KEYBOARD_PORT, command);
}

INLINED void ask_by_keyboard(void)
{
	send_keyboard_command(0xfe);
}

/* OVMF gives each table a page near the top of RAM. */
INLINED void ask_by_acpi(void)
{
	const volatile struct fadt *fadt = (void *)MAPPED_END;

	do
		fadt = (void *)((uintptr_t)fadt - 4096);
	while (fadt->signature != FADT_SIGNATURE);
	outb((uint16_t)fadt->reset_port, fadt->reset_value);
}

INLINED void ask_by_table(void)
{
	static volatile struct {
		uint16_t port;
		uint8_t value;
	} way = { 0xcf9, 6 };

	outb(way.port, way.value);
}

SEPARATE static void spin(unsigned rounds)
{
	for (volatile unsigned i = 0; i < rounds; i++)
		;
}

SEPARATE static void then_count(void)
{
	for (unsigned i = 0; i < FOREVER; i++)
		spin(1000);
}

SEPARATE static uint64_t read_tsc(void)
{
	return __builtin_ia32_rdtsc();
}

SEPARATE static void delay_by_tsc(uint64_t ticks)
{
	for (uint64_t start = read_tsc(); read_tsc() - start < ticks;)
		;
}

SEPARATE static void then_tsc(void)
{
	static void (*volatile delay)(uint64_t ticks) = delay_by_tsc;

	for (unsigned i = 0; i < FOREVER; i++)
		delay(1000000);
}

SEPARATE static void then_port_delay(void)
{
	for (unsigned i = 0; i < FOREVER; i++)
		outb(0x80, 0);
}

SEPARATE static void put_character(char character)
{
	while (!(inb(SERIAL_PORT + 5) & SERIAL_READY))
		;
	outb(SERIAL_PORT, (uint8_t)character);
}

SEPARATE static void then_print(void)
{
	for (;;)
		for (const char *text = "still here\r"; *text; text++)
			put_character(*text);
}

SEPARATE static void draw_row(volatile uint32_t *pixels, unsigned glyph)
{
	for (unsigned bit = 0; bit < 8; bit++)
		pixels[bit] = glyph >> bit & 1 ? UINT32_MAX : 0;
}

SEPARATE static void then_draw(void)
{
	static uint32_t screen[16][8];

	for (unsigned glyph = 0;; glyph++)
		draw_row(screen[glyph % 16], glyph * glyph);
}

SEPARATE static void then_halt(void)
{
	for (;;)
		__asm__ volatile("hlt");
}

SEPARATE static void then_resume(void)
{
}

SEPARATE static void reboot(void)
{
	REQUEST();
	SEQUEL();
}

SEPARATE static void run_tasks(void)
{
	static struct task {
		struct task *volatile next;
	} only = { &only };

	for (struct task *task = &only; task; task = task->next)
		;
}

SEPARATE static void test_memory(void)
{
	for (volatile uint64_t *word = (void *)(MAPPED_END - 4096);; word++)
		(void)*word;
}

void kernel_main(void)
{
	outb(0x70, CMOS_RAM_ABOVE_16M_HIGH);
	if (inb(0x71) > MAPPED_END >> 24)
		test_memory();
	reboot();
	run_tasks();
}
