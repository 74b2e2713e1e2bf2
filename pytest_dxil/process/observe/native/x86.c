/* Finds the size of an x86-64 instruction, and the distance to other code or data that it holds. */
#include "observe.h"

/* What follows each opcode. `.`: nothing. `m`: a ModRM operand. `b`, `w`, `e`, `q`: 1, 2, 3 or 8 bytes. `z`: 2 or 4.
 * `v`: 2, 4 or 8. `B`, `Z`: ModRM and then that. `j`, `J`: a jump of 1 or 4 bytes. `p`: it is a prefix. `?`: unknown. */
static const char ONE_BYTE[] = "mmmmbz??mmmmbz??" "mmmmbz??mmmmbz??" "mmmmbzp?mmmmbzp?" "mmmmbzp?mmmmbzp?"
                               "pppppppppppppppp" "................" "???mppppzZbB...." "jjjjjjjjjjjjjjjj"
                               "BZ?Bmmmmmmmmmmmm" "..........?....." "qqqq....bz......" "bbbbbbbbvvvvvvvv"
                               "BBw.??BZe.w..b?." "mmmm???.mmmmmmmm" "jjjjbbbbJJ?j...." "p.pp..mm......mm";
static const char TWO_BYTES[] = "mmmm?.....?.?m.B" "mmmmmmmmmmmmmmmm" "mmmm????mmmmmmmm" "......?.????????"
                                "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
                                "JJJJJJJJJJJJJJJJ" "mmmmmmmmmmmmmmmm" "...mBm??...mBmmm" "mmmmmmmmmmBmmmmm"
                                "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm";
enum { LONGEST = 15, LEA = 0x8d, NOP = 0x90, LONG_NOP = 0x1f };

struct opcode {
  uint8_t map, value, repeat, vector_size;
  bool is_short, is_wide;
};

static const uint8_t *read_opcode(const uint8_t *at, struct opcode *opcode) {
  for (int left = LONGEST; ONE_BYTE[*at] == 'p' && left; at++, left--) {
    opcode->is_short |= *at == 0x66;
    opcode->is_wide = (*at & 0xf8) == 0x48;
    if (*at == 0xf2 || *at == 0xf3) opcode->repeat = *at;
  }
  switch (*at) {
  case 0x0f:
    opcode->map = at[1] == 0x38 ? 2 : at[1] == 0x3a ? 3 : 1;
    at += opcode->map == 1 ? 1 : 2;
    break;
  case 0xc5: /* VEX */
    opcode->map = 1, opcode->vector_size = 32, at += 2;
    break;
  case 0xc4:
    opcode->map = at[1] & 31, opcode->vector_size = 32, at += 3;
    break;
  case 0x62: /* EVEX */
    opcode->map = at[1] & 7, opcode->vector_size = 64, at += 4;
  }
  opcode->value = *at;
  return at + 1;
}

static char form_of(struct opcode opcode, uint8_t next) {
  uint8_t extension = next >> 3 & 7;
  switch (opcode.map) {
  case 0:
    if (opcode.value == 0x8f && extension) return '?'; /* XOP */
    if (opcode.value == 0xf6 && extension < 2) return 'B';
    if (opcode.value == 0xf7 && extension < 2) return 'Z';
    return ONE_BYTE[opcode.value];
  case 1:
    return TWO_BYTES[opcode.value];
  case 2: case 5: case 6:
    return 'm';
  case 3:
    return 'B';
  }
  return '?';
}

static uint8_t most_read(struct opcode opcode) {
  if (opcode.vector_size) return opcode.vector_size;
  if (!opcode.map) return (opcode.value & 0xf8) == 0xd8 ? 10 : 8;
  bool is_arithmetic = opcode.value == 0x10 || (opcode.value >= 0x58 && opcode.value <= 0x5f && opcode.value != 0x5b);
  if (opcode.map == 1 && opcode.repeat && is_arithmetic) return opcode.repeat == 0xf3 ? 4 : 8;
  return 16;
}

struct instruction decode(const uint8_t *code) {
  struct instruction found = {0};
  struct opcode opcode = {0};
  const uint8_t *at = read_opcode(code, &opcode);
  char form = form_of(opcode, *at);
  if (form == 'm' || form == 'B' || form == 'Z') {
    uint8_t mode = *at >> 6, base = *at++ & 7;
    if (mode == 0 && base == 5) {
      found.field = at - code, found.field_size = 4;
      found.takes_address = !opcode.map && opcode.value == LEA;
      found.reads = found.takes_address ? 0 : most_read(opcode);
    }
    if (mode != 3 && base == 4) base = *at++ & 7;
    at += mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
  }
  int operand_size = opcode.is_short && !opcode.is_wide ? 2 : 4;
  switch (form) {
  case 'j': case 'J':
    found.field = at - code, found.field_size = form == 'j' ? 1 : 4;
    at += found.field_size;
    break;
  case 'b': case 'B': at += 1; break;
  case 'w': at += 2; break;
  case 'e': at += 3; break;
  case 'q': at += 8; break;
  case 'z': case 'Z': at += operand_size; break;
  case 'v': at += opcode.is_wide ? 8 : operand_size; break;
  case '?': case 'p': return (struct instruction){0};
  }
  found.size = at - code;
  if (opcode.map) found.is_padding = opcode.map == 1 && opcode.value == LONG_NOP;
  else found.is_padding = opcode.value == BREAKPOINT || (opcode.value == NOP && (*code == NOP || *code == 0x66));
  return found;
}
