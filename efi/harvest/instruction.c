#include "efi/harvest/instruction.h"

#define REX_W 0x08
#define REX_B 0x01
#define REGISTER_DX 2
#define REPEAT_PREFIX 0xf3
#define RDTSCP_MODRM 0xf9
#define TWO_BYTE 0x0f00

/*
 * What follows each opcode (Intel SDM vol. 2, appendix A), sixteen to a row:
 *   .  nothing      m  ModRM              M  ModRM and 1 byte     Z  ModRM and 2 or 4 bytes
 *   b  1 byte       w  2 bytes            e  3 bytes              d  4 bytes
 *   q  8 bytes      z  2 or 4 bytes       v  2, 4 or 8 bytes      t  ModRM, and for TEST a value
 *   p  is a prefix  r  is a REX prefix    +  another opcode byte  x  is not decoded
 */
static const char one_byte_operands[16][17] = {
	"mmmmbzxxmmmmbzx+", "mmmmbzxxmmmmbzxx", "mmmmbzpxmmmmbzpx", "mmmmbzpxmmmmbzpx",
	"rrrrrrrrrrrrrrrr", "................", "xxxmppppzZbM....", "bbbbbbbbbbbbbbbb",
	"MZxMmmmmmmmmmmmm", "..........x.....", "qqqq....bz......", "bbbbbbbbvvvvvvvv",
	"MMw.xxMZe.w..bx.", "mmmmxxx.mmmmmmmm", "bbbbbbbbddxb....", "p.pp..tt......mm",
};

static const char two_byte_operands[16][17] = {
	"mmmmx.....x.xm.x", "mmmmmmmmmmmmmmmm", "mmmmxxxxmmmmmmmm", "......x.xxxxxxxx",
	"mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmmm", "MMMMmmm.xxxxmmmm",
	"dddddddddddddddd", "mmmmmmmmmmmmmmmm", "...mMmxx...mMmmm", "mmmmmmmmmmMmmmmm",
	"mmMmMMMm........", "mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmmm",
};

static const struct {
	uint16_t first, last;
	enum instruction_kind kind;
} kinds[] = {
	{ 0x70, 0x7f, INSTRUCTION_CONDITIONAL },
	{ 0x8e, 0x8e, INSTRUCTION_SYSTEM }, /* mov to a segment register */
	{ 0xb0, 0xb0, INSTRUCTION_SET_AL },
	{ 0xb8, 0xb8, INSTRUCTION_SET_AL },
	{ 0xba, 0xba, INSTRUCTION_SET_DX },
	{ 0xc2, 0xc3, INSTRUCTION_INDIRECT },
	{ 0xca, 0xcb, INSTRUCTION_INDIRECT },
	{ 0xcc, 0xcc, INSTRUCTION_BREAKPOINT },
	{ 0xcd, 0xcd, INSTRUCTION_SYSTEM }, /* int */
	{ 0xcf, 0xcf, INSTRUCTION_INDIRECT },
	{ 0xe0, 0xe3, INSTRUCTION_CONDITIONAL },
	{ 0xe6, 0xe6, INSTRUCTION_OUT_TO_PORT },
	{ 0xe8, 0xe9, INSTRUCTION_DIRECT },
	{ 0xeb, 0xeb, INSTRUCTION_DIRECT },
	{ 0xee, 0xee, INSTRUCTION_OUT_TO_DX },
	{ 0xf4, 0xf4, INSTRUCTION_HALT },
	{ 0x0f00, 0x0f01, INSTRUCTION_SYSTEM },   /* ltr, lgdt, lidt and their like */
	{ 0x0f05, 0x0f05, INSTRUCTION_INDIRECT }, /* syscall */
	{ 0x0f07, 0x0f07, INSTRUCTION_INDIRECT }, /* sysret */
	{ 0x0f0b, 0x0f0b, INSTRUCTION_SYSTEM },   /* ud2 */
	{ 0x0f22, 0x0f22, INSTRUCTION_SYSTEM },   /* mov to a control register */
	{ 0x0f30, 0x0f30, INSTRUCTION_SYSTEM },   /* wrmsr */
	{ 0x0f80, 0x0f8f, INSTRUCTION_CONDITIONAL },
};

/* The members of the group 0f 01 that a delay uses, by their ModRM. */
static const struct {
	uint8_t modrm;
	enum instruction_kind kind;
} waits[] = {
	{ 0xc8, INSTRUCTION_PLAIN },                                      /* monitor */
	{ 0xc9, INSTRUCTION_HALT },                                       /* mwait */
	{ RDTSCP_MODRM, INSTRUCTION_PLAIN }, { 0xfa, INSTRUCTION_PLAIN }, /* monitorx */
	{ 0xfb, INSTRUCTION_HALT },                                       /* mwaitx */
};

struct opcode_fields {
	unsigned opcode, rex, modrm, size;
	char operands;
	bool is_16_bit, has_modrm;
};

/* Returns zero past the end of the code. The caller detects that from `encoding->size`. */
static uint8_t take_byte(struct span code, struct opcode_fields *encoding)
{
	return ++encoding->size <= code.size ? code.data[encoding->size - 1] : 0;
}

static struct opcode_fields take_opcode(struct span code)
{
	struct opcode_fields encoding = { 0 };

	do {
		encoding.rex = encoding.operands == 'r' ? encoding.opcode : 0;
		encoding.opcode = take_byte(code, &encoding);
		encoding.operands = one_byte_operands[encoding.opcode >> 4][encoding.opcode & 15];
		encoding.is_16_bit |= encoding.opcode == OPERAND_SIZE_PREFIX;
	} while (encoding.operands == 'p' || encoding.operands == 'r');
	if (encoding.operands == '+') {
		uint8_t second = take_byte(code, &encoding);

		encoding.opcode = TWO_BYTE | second;
		encoding.operands = two_byte_operands[second >> 4][second & 15];
	}
	return encoding;
}

static void take_modrm(struct span code, struct opcode_fields *encoding)
{
	char operands = encoding->operands;

	encoding->has_modrm =
		operands == 'm' || operands == 'M' || operands == 'Z' || operands == 't';
	if (!encoding->has_modrm)
		return;
	encoding->modrm = take_byte(code, encoding);
	unsigned mode = encoding->modrm >> 6, base = encoding->modrm & 7;

	if (mode != 3 && base == 4)
		base = take_byte(code, encoding) & 7;
	if (mode == 1)
		encoding->size += 1;
	else if (mode == 2 || (mode == 0 && base == 5))
		encoding->size += 4;
}

static unsigned register_field(const struct opcode_fields *encoding)
{
	return encoding->modrm >> 3 & 7;
}

static unsigned immediate_size(const struct opcode_fields *encoding)
{
	unsigned word = encoding->is_16_bit && !(encoding->rex & REX_W) ? 2 : 4;

	switch (encoding->operands) {
	case 'b':
	case 'M':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'd':
		return 4;
	case 'q':
		return 8;
	case 'z':
	case 'Z':
		return word;
	case 'v':
		return encoding->rex & REX_W ? 8 : word;
	case 't':
		return register_field(encoding) > 1 ? 0 : encoding->opcode & 1 ? word : 1;
	default:
		return 0;
	}
}

static bool reads_tsc(const struct opcode_fields *encoding)
{
	return encoding->opcode == 0x0f31 ||
	       (encoding->opcode == 0x0f01 && encoding->modrm == RDTSCP_MODRM);
}

static enum instruction_kind kind_of(const struct opcode_fields *encoding)
{
	if (encoding->opcode == 0xff && in_range(register_field(encoding), 2, 4))
		return INSTRUCTION_INDIRECT;
	for (size_t i = 0; encoding->opcode == 0x0f01 && i < COUNT_OF(waits); i++)
		if (encoding->modrm == waits[i].modrm)
			return waits[i].kind;
	/* REX.B makes it a mov to one of R8 to R15. */
	if (in_range(encoding->opcode, 0xb0, 16) && (encoding->rex & REX_B))
		return INSTRUCTION_PLAIN;
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		if (encoding->opcode >= kinds[i].first && encoding->opcode <= kinds[i].last)
			return kinds[i].kind;
	return INSTRUCTION_PLAIN;
}

static bool names_dx(const struct opcode_fields *encoding)
{
	if (!encoding->has_modrm)
		return encoding->opcode == 0x5a; /* pop */
	return register_field(encoding) == REGISTER_DX ||
	       (encoding->modrm & 0xc7) == (0xc0 | REGISTER_DX);
}

static bool is_lidt(const struct opcode_fields *encoding)
{
	return encoding->opcode == 0x0f01 && register_field(encoding) == 3 &&
	       encoding->modrm < 0xc0;
}

static bool uses_pointer(const struct opcode_fields *encoding)
{
	unsigned opcode = encoding->opcode;
	bool is_relative_to_rip = (encoding->modrm & 0xc7) == 5;

	/* push, pop, call and the string instructions */
	if (!encoding->has_modrm)
		return in_range(opcode, 0x50, 0x20) || in_range(opcode, 0xa4, 4) ||
		       in_range(opcode, 0xaa, 6) || opcode == 0x9c || opcode == 0xe8;
	/* lea and the long nop only look as if they did. */
	return encoding->modrm < 0xc0 && !is_relative_to_rip && opcode != 0x8d && opcode != 0x0f1f;
}

static bool stores_byte(const struct opcode_fields *encoding)
{
	return encoding->opcode == 0xa2 ||
	       ((encoding->opcode == 0x88 || encoding->opcode == 0xc6) && uses_pointer(encoding));
}

static bool pushes_value(const struct opcode_fields *encoding)
{
	return encoding->opcode == 0x68 || encoding->opcode == 0x6a;
}

static bool loads_value(const struct opcode_fields *encoding)
{
	unsigned opcode = encoding->opcode;

	return in_range(opcode, 0xb0, 16) || pushes_value(encoding) ||
	       (in_range(opcode, 0xc6, 2) && register_field(encoding) == 0);
}

struct instruction instruction_decode(struct span code, uint64_t address)
{
	struct opcode_fields encoding = take_opcode(code);
	uint64_t immediate = 0;

	take_modrm(code, &encoding);
	unsigned size = immediate_size(&encoding);

	if (encoding.operands == 'x' || !span_read(code, encoding.size, &immediate, size))
		return (struct instruction){ .kind = INSTRUCTION_UNKNOWN };
	struct instruction found = {
		.kind = kind_of(&encoding),
		.size = encoding.size + size,
		.size_in_32_bit_code = encoding.size + (encoding.operands == 'q' ? 4 : size),
		.operand = immediate,
		.may_change_dx = names_dx(&encoding),
		.loads_idt = is_lidt(&encoding),
		.pauses = encoding.opcode == 0x90 && code.data[0] == REPEAT_PREFIX,
		.reads_tsc = reads_tsc(&encoding),
		.loads_value = loads_value(&encoding),
		.is_push = pushes_value(&encoding),
		.is_call = encoding.opcode == OPCODE_CALL,
		.is_return = in_range(encoding.opcode, 0xc2, 2),
		.has_two_byte_opcode = encoding.opcode >= TWO_BYTE,
		.is_ud2 = encoding.opcode == 0x0f0b,
		.uses_pointer = uses_pointer(&encoding),
		.stores_byte = stores_byte(&encoding),
	};

	if (found.kind == INSTRUCTION_CONDITIONAL || found.kind == INSTRUCTION_DIRECT)
		found.operand = address + found.size +
				(uint64_t)(size == 1 ? (int8_t)immediate : (int32_t)immediate);
	return found;
}
