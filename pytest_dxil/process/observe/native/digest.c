/* Gives each function of an image a digest of its code and of all the data that it reaches, whatever their addresses.
 *
 * The addresses are cut into pieces: at symbols, and in data without symbols wherever an address is taken. A piece's
 * own hash has names in place of addresses, and its edges lead to the data that it names. There is no edge to the start
 * of a function, since a call is seen when it runs. Data that nothing is seen to reach counts for the whole image. */
#include "observe.h"

#include <setjmp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* LOOSE is code without a symbol. COMMON is a section that counts for the whole image, such as its constructors. */
enum kind { NOTHING, FUNCTION, LOOSE, STUBS, NAMED, CONSTANT, VARIABLE, SLOTS, COMMON };
enum { SLACK = 256, MANY = -1, MOST_BIAS = 512 };

struct piece {
  uint32_t start, name, first_use, end_of_uses, frame, first_edge, order, low;
  int32_t user; /* The one piece that refers to it, 0 or MANY. */
  uint8_t kind;
  bool is_exported, is_reached, has_pointers, is_empty, is_done;
  uint64_t key, own, digest;
};

struct use { /* Of an address, by an instruction. */
  uint32_t target;
  uint8_t reads;
  bool takes_address;
};

#define LIST(type) struct { type *at; size_t count, room; }
#define APPEND(list, ...) (grow((void **)&(list).at, (list).count, &(list).room, sizeof *(list).at), (list).at[(list).count++] = __VA_ARGS__)

/* The image that this thread is reading. */
static __thread __attribute__((tls_model("initial-exec"))) struct {
  struct image image;
  uint8_t *memory;
  uint64_t *cuts; /* A bit for each address at which a piece starts. */
  uint32_t *ranks; /* For each word of `cuts`, how many pieces start before it. */
  LIST(struct piece) pieces;
  LIST(struct use) uses;
  LIST(Elf64_Rela) pointers;
  LIST(uint32_t) edges;
  LIST(uint32_t) lsdas;
  LIST(uint32_t) joined;
  LIST(void *) allocations;
  const Elf64_Shdr *dynsym, *versions, *verneed, *verdef;
  const uint64_t *marked;
  size_t marked_count;
  jmp_buf *give_up;
  const char *why;
} the;

static _Noreturn void give_up(const char *why) {
  the.why = why;
  longjmp(*the.give_up, 1);
}

static void grow(void **items, size_t count, size_t *room, size_t size) {
  if (count < *room) return;
  void *larger = realloc(*items, (*room = 2 * count + 1024) * size);
  if (!larger) give_up("does not fit into memory");
  *items = larger;
}

static void *allocate(size_t count, size_t size) {
  void *items = APPEND(the.allocations, calloc(count + 1, size));
  if (!items) give_up("does not fit into memory");
  if (count * size > 8 << 20) madvise((void *)((uintptr_t)items & -PAGE), count * size, MADV_HUGEPAGE);
  return items;
}

static const void *at(uint64_t address) {
  if (address > the.image.top) give_up("is damaged");
  return the.memory + address;
}

static int32_t int_at(uint64_t address) {
  int32_t value;
  return memcpy(&value, at(address), sizeof value), value;
}

static int compare_words(const void *a, const void *b) { return (*(uint64_t *)a > *(uint64_t *)b) - (*(uint64_t *)a < *(uint64_t *)b); }
static int compare_addresses(const void *a, const void *b) { return (*(uint32_t *)a > *(uint32_t *)b) - (*(uint32_t *)a < *(uint32_t *)b); }

/* Pieces. The first and the last are NOTHING, so every other has two neighbours. */

static void cut(uint32_t address) { the.cuts[address / 64] |= 1ull << address % 64; }
static uint32_t end_of(const struct piece *piece) { return piece[1].start; }
static const char *name_of(const struct piece *piece) { return the.image.names + piece->name; }

static struct piece *piece_at(uint64_t address) {
  if (address >= the.image.top) return the.pieces.at + the.pieces.count - 1;
  return the.pieces.at + the.ranks[address / 64] + __builtin_popcountll(the.cuts[address / 64] << (63 - address % 64)) - 1;
}

/* Makes a piece for each cut. A new one is of the kind of the piece that it was cut from. */
static void split_pieces(void) {
  size_t words = the.image.top / 64 + 1, count = 0, old = 0;
  for (size_t word = 0; word < words; word++) the.ranks[word] = count, count += __builtin_popcountll(the.cuts[word]);
  struct piece *pieces = calloc(count + 1, sizeof *pieces), *next = pieces;
  if (!pieces) give_up("does not fit into memory");
  for (size_t word = 0; word < words; word++)
    for (uint64_t bits = the.cuts[word]; bits; bits &= bits - 1, next++) {
      uint32_t start = word * 64 + __builtin_ctzll(bits);
      while (old < the.pieces.count && the.pieces.at[old].start < start) old++;
      if (old < the.pieces.count && the.pieces.at[old].start == start) *next = the.pieces.at[old++];
      else *next = (struct piece){.start = start, .kind = old ? next[-1].kind : NOTHING};
    }
  next->start = the.image.top;
  free(the.pieces.at);
  the.pieces.at = pieces, the.pieces.count = count;
}

static enum kind kind_of(const Elf64_Shdr *section) {
  const char *name = the.image.section_names + section->sh_name;
  bool is_data = section->sh_type == SHT_PROGBITS || section->sh_type == SHT_INIT_ARRAY || section->sh_type == SHT_FINI_ARRAY;
  if (!(section->sh_flags & SHF_ALLOC) || !section->sh_size || !section->sh_addr) return NOTHING;
  if (section->sh_flags & SHF_EXECINSTR) return starts_with(name, ".plt") ? STUBS : LOOSE;
  if (section->sh_type == SHT_NOBITS) return section->sh_flags & SHF_TLS ? NOTHING : VARIABLE;
  if (!is_data || starts_with(name, ".eh_frame") || starts_with(name, ".gcc_except") || !strcmp(name, ".sframe")) return NOTHING;
  if (starts_with(name, ".got")) return SLOTS;
  if (starts_with(name, ".rodata") || starts_with(name, ".data.rel.ro")) return CONSTANT;
  return starts_with(name, ".data") ? VARIABLE : COMMON;
}

#define EACH_SECTION(section) for (const Elf64_Shdr *section = the.image.sections; section < the.image.sections + the.image.head.e_shnum; section++)
#define EACH_PIECE(each) for (struct piece *each = the.pieces.at; each < the.pieces.at + the.pieces.count; each++)
#define EACH_SYMBOL(symbol) for (const struct symbol *symbol = the.image.symbols; symbol < the.image.symbols + the.image.symbol_count; symbol++)

/* Returns whether the key was there before. */
static bool insert(uint64_t *table, size_t size, uint64_t key) {
  size_t place = key % size;
  while (table[place] && table[place] != key) place = (place + 1) % size;
  bool was_there = table[place];
  table[place] = key;
  return was_there;
}

/* A key is a name. Where two have one name, their source files and then their order tell them apart. */
static void name_pieces(void) {
  size_t size = 3 * the.image.symbol_count + 1;
  uint64_t *keys = allocate(size, sizeof *keys);
  EACH_SYMBOL(symbol) {
    struct piece *piece = piece_at(symbol->start);
    if (piece->start != symbol->start || (!symbol->is_function && piece->kind != CONSTANT && piece->kind != VARIABLE)) continue;
    piece->kind = symbol->is_function ? FUNCTION : NAMED;
    piece->name = symbol->name;
    piece->key = hash_text(name_of(piece));
    while (insert(keys, size, piece->key)) piece->key = mix(piece->key, hash_text(the.image.names + symbol->file));
  }
}

static void cut_at_symbols(void) {
  cut(0), cut(the.image.top);
  EACH_SECTION(section) if (kind_of(section)) cut(section->sh_addr), cut(section->sh_addr + section->sh_size);
  split_pieces();
  EACH_SECTION(section) if (kind_of(section)) piece_at(section->sh_addr)->kind = kind_of(section);
  struct piece *home = the.pieces.at;
  EACH_SYMBOL(symbol) {
    while (end_of(home) <= symbol->start) home++;
    if (symbol->is_function || home->kind == CONSTANT || home->kind == VARIABLE) cut(symbol->start), cut(symbol->end);
  }
  split_pieces();
  name_pieces();
  EACH_PIECE(piece) { /* The padding before code without a symbol changes as addresses move. */
    uint32_t start = piece->start;
    while (piece->kind == LOOSE && start < end_of(piece) && decode(at(start)).is_padding) start += decode(at(start)).size;
    if (start < end_of(piece)) cut(start);
  }
  split_pieces();
}

/* What the loader reads. */

static void add_packed_pointers(const uint64_t *words, size_t count) {
  for (uint64_t next = 0; count--; words++) {
    uint64_t bits = *words & 1 ? *words >> 1 : 1, first = *words & 1 ? next : *words;
    for (uint64_t address = first; bits; bits >>= 1, address += 8)
      if (bits & 1) APPEND(the.pointers, (Elf64_Rela){address, R_X86_64_RELATIVE, *(const int64_t *)at(address)});
    next = first + (*words & 1 ? 63 * 8 : 8);
  }
}

static void load(void) {
  enum { PACKED_POINTERS = 19 };
  EACH_SECTION(section) {
    if (!(section->sh_flags & SHF_ALLOC) || section->sh_type == SHT_NOBITS) continue;
    if (pread(the.image.fd, the.memory + section->sh_addr, section->sh_size, section->sh_offset) != (ssize_t)section->sh_size) give_up("is damaged");
    if (section->sh_type == SHT_DYNSYM && section->sh_link < the.image.head.e_shnum) the.dynsym = section;
    if (section->sh_type == SHT_GNU_versym) the.versions = section;
    if (section->sh_type == SHT_GNU_verneed) the.verneed = section;
    if (section->sh_type == SHT_GNU_verdef) the.verdef = section;
  }
  if (!the.dynsym) give_up("is linked statically");
  EACH_SECTION(section) {
    if (!(section->sh_flags & SHF_ALLOC)) continue;
    if (section->sh_type == PACKED_POINTERS) add_packed_pointers(at(section->sh_addr), section->sh_size / 8);
    for (size_t i = 0; section->sh_type == SHT_RELA && i < section->sh_size / sizeof(Elf64_Rela); i++)
      APPEND(the.pointers, ((const Elf64_Rela *)at(section->sh_addr))[i]);
  }
  qsort(the.pointers.at, the.pointers.count, sizeof *the.pointers.at, compare_words);
  for (size_t i = 0; i < the.pointers.count; i++) memset((void *)at(the.pointers.at[i].r_offset), 0, ELF64_R_TYPE(the.pointers.at[i].r_info) == R_X86_64_COPY ? 0 : 8);
}

static const char *dynamic_text(uint64_t place) { return at(the.image.sections[the.dynsym->sh_link].sh_addr + place); }
static const Elf64_Sym *dynamic_symbol(size_t index) { return at(the.dynsym->sh_addr + index * sizeof(Elf64_Sym)); }
static bool is_placed(const Elf64_Sym *symbol) { return symbol->st_shndx && symbol->st_shndx != SHN_ABS && ELF64_ST_TYPE(symbol->st_info) != STT_TLS; }

/* The version that a symbol has or asks for. Its number would change with the versions of other symbols. */
static uint64_t version_of(size_t index) {
  uint16_t number = the.versions ? int_at(the.versions->sh_addr + 2 * index) : 0;
  if (number < 2) return 0;
  for (uint64_t file = the.verneed ? the.verneed->sh_addr : 0, left = file ? the.verneed->sh_info : 0; left--;) {
    const Elf64_Verneed *needed = at(file);
    for (uint64_t entry = file + needed->vn_aux, entries = needed->vn_cnt; entries--;) {
      const Elf64_Vernaux *version = at(entry);
      if (version->vna_other == number) return hash_text(dynamic_text(version->vna_name));
      entry += version->vna_next;
    }
    file += needed->vn_next;
  }
  return number;
}

/* Returns the address that the loader puts there, as far as it is in this image, or 0. */
static uint64_t target_of(const Elf64_Rela *pointer) {
  int type = ELF64_R_TYPE(pointer->r_info);
  if (type == R_X86_64_IRELATIVE) give_up("chooses functions while it is loaded");
  if (type == R_X86_64_RELATIVE) return pointer->r_addend;
  const Elf64_Sym *symbol = dynamic_symbol(ELF64_R_SYM(pointer->r_info));
  return type != R_X86_64_COPY && is_placed(symbol) ? symbol->st_value : 0;
}

/* Code. */

static void cut_if_unnamed(uint64_t address, uint64_t *cuts) {
  if (piece_at(address)->kind == CONSTANT) cuts[address / 64] |= 1ull << address % 64;
}

/* Hashes the instructions without the distances that lead out of the piece, which become its uses. */
static void read_code(struct piece *piece, uint64_t *new_cuts) {
  uint32_t address = piece->start, end = end_of(piece), last = address;
  piece->first_use = the.uses.count;
  while (address < end) {
    uint8_t *code = the.memory + address;
    struct instruction found = decode(code);
    if (piece->kind == LOOSE && !*code) found = (struct instruction){.size = 1, .is_padding = true};
    if (!found.size || address + found.size > end) give_up("has data among its code, or unknown instructions");
    address += found.size;
    if (!found.is_padding) last = address;
    if (!found.field_size) continue;
    uint32_t target = address + (found.field_size == 1 ? (int8_t)code[found.field] : int_at(address - found.size + found.field));
    if (found.takes_address && target == address - found.size) give_up("is built for a large code model");
    if (target >= piece->start && target < end) continue;
    memset(code + found.field, 0, found.field_size);
    /* The start files only compare the two ends of a table that is empty, or else counts for the whole image. */
    if (found.takes_address && piece->kind == FUNCTION && strstr(name_of(piece), "register_tm_clones")) continue;
    APPEND(the.uses, (struct use){target, found.reads, found.takes_address});
    if (found.takes_address) cut_if_unnamed(target, new_cuts);
  }
  piece->end_of_uses = the.uses.count;
  piece->own = mix_bytes(0, at(piece->start), last - piece->start);
  piece->is_empty = last == piece->start;
}

static void note_user(const struct piece *user, uint64_t target) {
  struct piece *used = piece_at(target);
  int32_t index = user - the.pieces.at;
  if (used != user) used->user = !used->user || used->user == index ? index : MANY;
}

/* Splits the pieces further, and finds their users anew. */
static void split_at(const uint64_t *new_cuts) {
  for (size_t word = 0; word <= the.image.top / 64; word++) the.cuts[word] |= new_cuts[word];
  split_pieces();
  EACH_PIECE(piece) piece->user = piece->has_pointers = 0;
  EACH_PIECE(piece)
    for (size_t i = piece->first_use; i < piece->end_of_uses; i++)
      if (the.uses.at[i].takes_address || the.uses.at[i].reads) note_user(piece, the.uses.at[i].target);
  for (const Elf64_Rela *pointer = the.pointers.at; pointer < the.pointers.at + the.pointers.count; pointer++) {
    struct piece *holder = piece_at(pointer->r_offset);
    if (holder->kind == FUNCTION || holder->kind == LOOSE) give_up("has code that the loader changes");
    holder->has_pointers = true;
    note_user(holder, target_of(pointer));
  }
}

static void cut_at_uses(void) {
  uint64_t *new_cuts = allocate(the.image.top / 64 + 1, sizeof *new_cuts);
  EACH_PIECE(piece) if (piece->kind == FUNCTION || piece->kind == LOOSE) read_code(piece, new_cuts);
  for (size_t i = 0; i < the.pointers.count; i++) cut_if_unnamed(target_of(the.pointers.at + i), new_cuts);
  split_at(new_cuts);
}

/* References. Each adds to the own hash of `from`, which must be the piece whose edges are being listed. */

static void add_edge(struct piece *to) { APPEND(the.edges, to - the.pieces.at); }
static void add(struct piece *from, uint64_t value) { from->own = mix(from->own, value); }
static void add_range(struct piece *from, uint32_t start, uint32_t end);

static bool is_blank(const struct piece *piece) {
  const uint8_t *first = at(piece->start);
  size_t size = end_of(piece) - piece->start;
  return !size || (!*first && !memcmp(first, first + 1, size - 1));
}

/* Virtual tables and type information are reached only in the ways that the C++ ABI lays down. */
static bool is_plain_data(const struct piece *piece) {
  return piece->kind == CONSTANT || (piece->kind == NAMED && !starts_with(name_of(piece), "_ZT"));
}

/* An address can stand for a neighbour: as the end of the array before it, or biased, as in `table - 1`. */
static void add_neighbours(struct piece *to, uint64_t target) {
  bool is_among_cases = to->kind == CONSTANT && target != to->start;
  for (struct piece *next = to + 1; is_among_cases && next->kind && next->start < target + MOST_BIAS; next++)
    if (is_plain_data(next)) add_edge(next);
  if (to->kind == NAMED && !is_plain_data(to) && target != to->start) return;
  bool is_gap = to->kind != NAMED && (to->kind == NOTHING || to->is_empty);
  bool may_be_end = target == to->start && (is_gap || to->user == MANY);
  if (may_be_end && to[-1].kind == NAMED && is_plain_data(to - 1) && !to[-1].is_empty) add_edge(to - 1);
  if (!is_gap && (to->kind != NAMED || target == to->start)) return;
  struct piece *next = to + (to->start < the.image.top);
  if (next->kind != NAMED && next->is_empty) next++;
  if (is_plain_data(next) && !next->is_empty) add_edge(next);
}

static void add_reference(struct piece *from, struct use use) {
  struct piece *to = piece_at(use.target);
  to->is_reached = true;
  if (to->kind == STUBS) {
    uint32_t address = use.target + (int_at(use.target) == (int32_t)0xfa1e0ff3 ? 4 : 0); /* endbr64 */
    struct instruction jump = decode(at(address));
    if (!jump.reads) give_up("has stubs of an unknown form");
    uint32_t slot = address + jump.size + int_at(address + jump.field);
    add_range(from, slot, slot + 8);
  } else if (to->kind == SLOTS) {
    add_range(from, use.target, use.target + (use.takes_address ? 16 : 8)); /* A thread's variable takes two. */
  } else if (to->kind == CONSTANT && use.reads) {
    add_range(from, use.target, use.target + use.reads < end_of(to) ? use.target + use.reads : end_of(to));
    if (use.target + use.reads > end_of(to) && to[1].kind == CONSTANT) add_edge(to + 1);
  } else if (to->kind != NOTHING) {
    add(from, mix(to->key, use.target - to->start));
    if (to->kind != FUNCTION || use.target != to->start || use.reads) add_edge(to);
  }
  if (use.takes_address && to->start && to->kind != FUNCTION && to->kind != LOOSE && to->kind != STUBS && to->kind != SLOTS)
    add_neighbours(to, use.target);
}

static void add_pointer(struct piece *from, const Elf64_Rela *pointer) {
  size_t index = ELF64_R_SYM(pointer->r_info);
  bool is_relative = ELF64_R_TYPE(pointer->r_info) == R_X86_64_RELATIVE;
  if (!is_relative) {
    uint64_t name = hash_text(dynamic_text(dynamic_symbol(index)->st_name));
    add(from, mix(mix(name, version_of(index)), mix(ELF64_R_TYPE(pointer->r_info), pointer->r_addend)));
    if (bsearch(&name, the.marked, the.marked_count, sizeof name, compare_words)) add(from, 1);
  }
  uint64_t target = target_of(pointer);
  if (!target || target > the.image.top) return;
  if (piece_at(target)->kind == SLOTS) give_up("has pointers to its own table of addresses");
  add_reference(from, (struct use){target, 0, is_relative && (from->kind != NAMED || is_plain_data(from))});
}

/* Zeros at the end may be padding, which comes and goes as addresses move. */
static void add_range(struct piece *from, uint32_t start, uint32_t end) {
  uint32_t last = end;
  while (last > start && !*(const uint8_t *)at(last - 1)) last--;
  from->own = mix_bytes(from->own, at(start), last - start);
  size_t low = 0, high = the.pointers.count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (the.pointers.at[middle].r_offset < start) low = middle + 1;
    else high = middle;
  }
  for (; low < the.pointers.count && the.pointers.at[low].r_offset < end; low++) {
    add(from, the.pointers.at[low].r_offset - start);
    add_pointer(from, the.pointers.at + low);
  }
}

/* Data. */

/* Returns the size of the string of two characters or more that is there, narrow or wide, or 0. */
static uint32_t text_at(uint32_t start) {
  uint32_t width = *(const uint8_t *)at(start + 1) ? 1 : 4, next = start;
  for (int32_t letter; (letter = width == 1 ? *(const uint8_t *)at(next) : int_at(next)); next += width)
    if (letter > '~' || (letter < ' ' && letter != '\n' && letter != '\t')) return 0;
  return next - start >= 2 * width ? next - start : 0;
}

static bool is_text(const struct piece *piece) {
  const uint8_t *first = at(piece->start);
  uint32_t size = end_of(piece) - piece->start == 2 && *first >= '\t' && *first <= '~' ? 1 : text_at(piece->start);
  return size && piece->start + size < end_of(piece) && !*(const uint8_t *)at(end_of(piece) - 1);
}

/* Returns the function whose `switch` the piece may be the table of, or NULL. */
static const struct piece *owner_of(const struct piece *table) {
  const struct piece *to = piece_at((uint32_t)(table->start + int_at(table->start)));
  for (size_t i = to->first_use; table->user == MANY && to->kind == FUNCTION && i < to->end_of_uses; i++)
    if (the.uses.at[i].target == table->start) return to;
  return table->user > 0 && the.pieces.at[table->user].kind == FUNCTION ? the.pieces.at + table->user : NULL;
}

static bool is_inside(const struct piece *owner, uint32_t target) { return target >= owner->start && target <= end_of(owner); }

/* GCC moves the unlikely parts of a function to a symbol of their own. */
static bool is_case(const struct piece *owner, uint32_t target) {
  const struct piece *to = piece_at(target);
  return is_inside(owner, target) || (to->kind == FUNCTION && (strstr(name_of(to), ".cold") || strstr(name_of(owner), ".cold")));
}

/* Returns the size of the string that an entry of a table leads to, or 0 if that is unlikely to be one. */
static uint32_t string_at(uint32_t start) {
  const uint8_t *text = at(start);
  uint32_t size = 0, ordinary = 0;
  if (piece_at(start)->kind != CONSTANT) return 0;
  for (; text[size] >= '\t'; size++) ordinary += text[size] >= ' ' && text[size] <= '~';
  if (size == 1 && !text[2]) return text_at(start) > 12 ? text_at(start) : 0;
  return !text[size] && (ordinary == size || (size > 2 && 2 * ordinary > size) || text[0] == '\n' || text[0] == '\t') ? size : 0;
}

/* Returns the size of the table of distances from its own start that the piece begins with, if any. A `switch` has one
 * that leads to its cases, and Clang turns a table of pointers into one. */
static uint32_t size_of_table(const struct piece *piece, bool *has_cases) {
  uint32_t first = piece->start, end = end_of(piece), next = first;
  *has_cases = false;
  if (first % 4 || end - first < 4 || !is_plain_data(piece) || piece->has_pointers) return 0;
  const struct piece *owner = piece->kind == CONSTANT ? owner_of(piece) : NULL;
  while (owner && next + 4 <= end && is_case(owner, first + int_at(next))) next += 4;
  if ((*has_cases = next > first) || is_text(piece)) return next - first;
  bool is_certain = piece->kind == NAMED && strstr(name_of(piece), ".rel");
  uint32_t likely = 0; /* Plain numbers look like distances too, but seldom lead to strings. */
  for (; next + 4 <= end && int_at(next); next += 4) {
    uint32_t target = first + int_at(next);
    const struct piece *to = piece_at(target);
    if (to == piece || (!is_certain && to->kind != CONSTANT && (to->kind != NAMED || to->start != target))) break;
    likely += to->kind == NAMED || string_at(target);
  }
  if (piece->kind == NAMED && next != end) return 0;
  return is_certain || (likely >= 2 && 8 * likely >= next - first) ? next - first : 0;
}

/* A biased address may point into a table of cases, which must stay whole. */
static void join_cases(const struct piece *table) {
  const struct piece *owner = owner_of(table), *next = table + 1;
  bool has_cases = false;
  for (uint32_t entry = table->start; is_case(owner, table->start + int_at(entry)); entry += 4)
    for (; next->start < entry + 4; next++) {
      if (next->kind != CONSTANT || (size_of_table(next, &has_cases), has_cases)) return;
      APPEND(the.joined, next->start);
    }
}

/* The strings of a `switch` may have no other user, and are no part of the constants before them. */
static void cut_at_tables(void) {
  uint64_t *new_cuts = allocate(the.image.top / 64 + 1, sizeof *new_cuts);
  EACH_PIECE(piece) {
    bool has_cases = false;
    uint32_t size = size_of_table(piece, &has_cases);
    if (has_cases) join_cases(piece);
    for (uint32_t entry = piece->start; !has_cases && entry < piece->start + size; entry += 4) {
      uint32_t target = piece->start + int_at(entry);
      if (string_at(target) && string_at(piece_at(target)->start)) cut_if_unnamed(target, new_cuts);
    }
  }
  for (size_t i = 0; i < the.joined.count; i++) the.cuts[the.joined.at[i] / 64] &= ~(1ull << the.joined.at[i] % 64);
  split_at(new_cuts);
}

static void add_data(struct piece *piece) {
  bool has_cases = false;
  uint32_t size = size_of_table(piece, &has_cases);
  const struct piece *owner = has_cases ? owner_of(piece) : NULL;
  for (uint32_t entry = piece->start; entry < piece->start + size; entry += 4) {
    uint32_t target = piece->start + int_at(entry), text = has_cases ? 0 : string_at(target);
    if (owner && is_inside(owner, target)) add(piece, mix(owner->key, target - owner->start));
    else if (text) piece->own = mix_bytes(piece->own, at(target), text), piece_at(target)->is_reached = true;
    else add_reference(piece, (struct use){target});
  }
  add_range(piece, piece->start + size, end_of(piece));
  /* The cut after it may be an address inside the same array, or the tail of the same string. */
  bool next_has_cases = false;
  if (piece->kind == CONSTANT && !has_cases && !is_text(piece) && piece[1].kind == CONSTANT && (size_of_table(piece + 1, &next_has_cases), !next_has_cases)) {
    add(piece, end_of(piece) - piece->start <= 8 ? end_of(piece) - piece->start : 0);
    add_edge(piece + 1);
  }
}

/* Exceptions: a function's frame description, and through it the types that the function catches. */

static uint64_t read_number(uint32_t *address) {
  uint64_t value = 0;
  for (int shift = 0;; shift = (shift + 7) % 64) {
    uint8_t byte = *(const uint8_t *)at((*address)++);
    value |= (uint64_t)(byte & 127) << shift;
    if (byte < 128) return value;
  }
}

/* Returns the address of the frame's table of handlers, or 0, and sets `rules` to the start of its unwinding rules. */
static uint32_t handlers_of(uint32_t frame, uint32_t *rules) {
  const char *augmentation = at(frame + 4 - int_at(frame + 4) + 9);
  *rules = frame + 16;
  uint64_t size = *augmentation == 'z' ? read_number(rules) : 0;
  if (size && size != 4) give_up("describes its frames in an unknown way");
  *rules += size;
  return size && int_at(*rules - 4) ? *rules - 4 + int_at(*rules - 4) : 0;
}

static void find_frames(const Elf64_Shdr *section) {
  uint32_t rules, end = section->sh_addr + section->sh_size;
  for (uint32_t frame = section->sh_addr; frame + 16 <= end && int_at(frame) > 0; frame += 4 + int_at(frame)) {
    if (!int_at(frame + 4)) continue;
    uint32_t start = frame + 8 + int_at(frame + 8), handlers = handlers_of(frame, &rules);
    if (piece_at(start)->start == start) piece_at(start)->frame = frame;
    else if (handlers) give_up("has handlers of exceptions without a symbol");
    if (handlers) APPEND(the.lsdas, handlers);
  }
}

static void add_frame(struct piece *piece) {
  enum { OMITTED = 0xff, INDIRECT_DISTANCE = 0x9b };
  uint32_t rules, start = handlers_of(piece->frame, &rules), next = start + 2, end = piece->frame + 4 + int_at(piece->frame);
  if (rules < end) add_range(piece, rules, end);
  if (!start) return;
  const uint8_t *head = at(start);
  if (head[0] != OMITTED || (head[1] != OMITTED && head[1] != INDIRECT_DISTANCE)) give_up("describes its handlers in an unknown way");
  const uint32_t *found = bsearch(&start, the.lsdas.at, the.lsdas.count, sizeof start, compare_addresses);
  while (*found == start) found++;
  uint32_t types_end = head[1] == OMITTED ? 0 : read_number(&next), types;
  types = types_end = types_end ? types_end + next : *found;
  for (; head[1] != OMITTED && types - 4 > next; types -= 4) {
    uint32_t slot = types - 4 + int_at(types - 4);
    if (int_at(types - 4) && (slot % 8 || piece_at(slot)->kind < NAMED)) break;
    add(piece, types_end - types);
    if (int_at(types - 4)) add_reference(piece, (struct use){slot, 8});
  }
  add_range(piece, start, types);
  if (types_end < *found) add_range(piece, types_end, *found);
}

static void link_pieces(void) {
  EACH_SECTION(section) {
    const char *name = the.image.section_names + section->sh_name;
    if (!strcmp(name, ".eh_frame")) find_frames(section);
    if (starts_with(name, ".gcc_except")) APPEND(the.lsdas, section->sh_addr + section->sh_size);
    if (section->sh_type == SHT_NOBITS && kind_of(section))
      for (struct piece *piece = piece_at(section->sh_addr); piece->start < section->sh_addr + section->sh_size; piece++) piece->is_empty = true;
  }
  APPEND(the.lsdas, the.image.top);
  qsort(the.lsdas.at, the.lsdas.count, sizeof *the.lsdas.at, compare_addresses);
  EACH_PIECE(piece) {
    if (piece->kind == VARIABLE) piece->key = mix(piece[-1].kind == NAMED ? piece[-1].key : 0, 1);
    if (piece->kind == CONSTANT || piece->kind == VARIABLE) piece->is_empty = !piece->has_pointers && is_blank(piece);
  }
  EACH_PIECE(piece) {
    piece->first_edge = the.edges.count;
    for (size_t i = piece->first_use; i < piece->end_of_uses; i++) add_reference(piece, the.uses.at[i]);
    if (piece->frame && piece->kind != STUBS) add_frame(piece);
    if (piece->kind == NAMED) add(piece, end_of(piece) - piece->start);
    if (piece->kind >= NAMED && piece->kind != SLOTS) add_data(piece);
  }
  the.pieces.at[the.pieces.count].first_edge = the.edges.count;
}

/* Digests. Pieces that reach one another share all that any of them reaches, so this is Tarjan's algorithm. */

static void finish_component(struct piece **members, size_t count) {
  uint64_t sum = 0;
  for (size_t i = 0; i < count; i++) {
    uint64_t hash = members[i]->own;
    for (uint32_t edge = members[i]->first_edge; edge < members[i][1].first_edge; edge++) {
      const struct piece *to = the.pieces.at + the.edges.at[edge];
      hash = mix(hash, to->is_done ? to->digest : to->own);
    }
    sum += members[i]->digest = mix(hash, members[i]->key);
  }
  for (size_t i = 0; i < count; i++) members[i]->digest = mix(members[i]->digest, mix(sum, 1)), members[i]->is_done = true;
}

static void find_digests(void) {
  struct piece **open = allocate(the.pieces.count, sizeof *open);
  struct visit { struct piece *piece; uint32_t edge; } *path = allocate(the.pieces.count, sizeof *path);
  size_t open_count = 0, depth = 0;
  EACH_PIECE(root)
    for (struct piece *next = root->order ? NULL : root; next || depth;) {
      if (next) {
        open[open_count++] = next;
        next->order = next->low = open_count;
        path[depth++] = (struct visit){next, next->first_edge};
      }
      struct visit *visit = path + depth - 1;
      struct piece *piece = visit->piece;
      for (next = NULL; !next && visit->edge < piece[1].first_edge;) {
        struct piece *to = the.pieces.at + the.edges.at[visit->edge];
        if (!to->order) next = to;
        else if (visit->edge++, !to->is_done && to->low < piece->low) piece->low = to->low;
      }
      if (next || (depth--, piece->low < piece->order)) continue;
      finish_component(open + piece->order - 1, open_count - piece->order + 1);
      open_count = piece->order - 1;
    }
}

/* What every process that loads the image depends on. */
static uint64_t common_digest(bool is_program) {
  uint64_t hash = mix(mix(the.image.stack.p_flags, the.image.stack.p_memsz), is_program ? piece_at(the.image.head.e_entry)->key : 0), unreached = 0;
  EACH_SECTION(section)
    for (size_t i = 0; section->sh_type == SHT_DYNAMIC && i < section->sh_size / sizeof(Elf64_Dyn); i++) {
      const Elf64_Dyn *entry = at(section->sh_addr + i * sizeof *entry);
      switch (entry->d_tag) {
      case DT_NEEDED: case DT_SONAME: case DT_RPATH: case DT_RUNPATH: case DT_FILTER: case DT_AUXILIARY: case DT_AUDIT:
        hash = mix(mix(hash, entry->d_tag), hash_text(dynamic_text(entry->d_un.d_val)));
        break;
      case DT_INIT: case DT_FINI:
        hash = mix(hash, piece_at(entry->d_un.d_ptr)->digest);
        break;
      case DT_FLAGS: case DT_FLAGS_1: case DT_SYMBOLIC: case DT_BIND_NOW:
        hash = mix(mix(hash, entry->d_tag), entry->d_un.d_val);
      }
    }
  if (the.verdef) hash = mix(hash, the.verdef->sh_info);
  EACH_PIECE(piece) {
    bool is_data = is_plain_data(piece) || piece->kind == VARIABLE;
    if (piece->kind == COMMON) hash = mix(hash, piece->digest);
    /* Compiled code without a symbol is a weak function that another has replaced, unless symbols were removed. */
    bool is_code = piece->kind == LOOSE && !(piece->frame && the.image.has_files && piece != piece_at(the.image.head.e_entry));
    if (!piece->is_empty && (is_code || (is_data && !piece->is_reached && (is_program || !piece->is_exported))))
      unreached += piece->digest;
  }
  return mix(hash, unreached);
}

static void write_digests(FILE *out) {
  size_t count = the.dynsym->sh_size / sizeof(Elf64_Sym);
  bool is_program = false;
  EACH_SECTION(section) is_program |= !strcmp(the.image.section_names + section->sh_name, ".interp");
  for (size_t i = 0; i < count; i++)
    if (is_placed(dynamic_symbol(i))) piece_at(dynamic_symbol(i)->st_value)->is_exported = true;
  fwrite((uint64_t[]){common_digest(is_program), is_program, the.image.function_count}, sizeof(uint64_t), 3, out);
  EACH_PIECE(piece) if (piece->kind == FUNCTION) fwrite((uint64_t[]){piece->key, piece->digest}, sizeof(uint64_t), 2, out);
  for (size_t i = 0; i < count; i++) {
    const Elf64_Sym *symbol = dynamic_symbol(i);
    if (!symbol->st_shndx) continue;
    const struct piece *piece = piece_at(symbol->st_value);
    uint64_t offset = symbol->st_value - piece->start, value = symbol->st_value;
    if (is_placed(symbol)) value = !piece->kind ? 0 : piece->kind == FUNCTION && !offset ? piece->key : mix(piece->digest, offset);
    uint64_t pair[] = {hash_text(dynamic_text(symbol->st_name)), mix(mix(value, version_of(i)), symbol->st_info | symbol->st_other << 8)};
    fwrite(pair, sizeof pair, 1, out);
  }
}

/* Writes 64-bit words: the common digest, whether it is a program, the number of functions, the key and the digest of
 * each by address, and then the same for each exported symbol. A reference to a symbol whose key is in the sorted list
 * `marked` gets another digest. Returns why the file counts as a whole, or NULL. */
EXPORTED const char *digest(const char *path, int fd, const uint64_t *marked, size_t marked_count) {
  jmp_buf start;
  memset(&the, 0, sizeof the);
  the.give_up = &start, the.marked = marked, the.marked_count = marked_count;
  if (!(the.why = open_image(&the.image, path)) && !setjmp(start)) {
    the.memory = allocate(the.image.top + SLACK, 1);
    the.cuts = allocate(the.image.top / 64 + 1, sizeof *the.cuts);
    the.ranks = allocate(the.image.top / 64 + 1, sizeof *the.ranks);
    load();
    cut_at_symbols();
    cut_at_uses();
    cut_at_tables();
    link_pieces();
    find_digests();
    FILE *out = fdopen(dup(fd), "w");
    if (out) write_digests(out);
    if (!out || fclose(out)) the.why = "does not fit into memory";
  }
  for (size_t i = 0; i < the.allocations.count; i++) free(the.allocations.at[i]);
  free(the.allocations.at), free(the.pieces.at), free(the.uses.at), free(the.pointers.at), free(the.edges.at), free(the.lsdas.at);
  free(the.joined.at);
  close_image(&the.image);
  return the.why;
}

EXPORTED uint64_t key_of(const char *name) { return hash_text(name); }

/* Returns whether the file imports or exports a symbol whose key is in the sorted list. */
EXPORTED bool mentions(const char *path, const uint64_t *keys, size_t count) {
  struct image image;
  bool is_found = false;
  open_image(&image, path);
  for (size_t index = 0; image.sections && index < image.head.e_shnum; index++) {
    const Elf64_Shdr *table = image.sections + index;
    if (table->sh_type != SHT_DYNSYM) continue;
    Elf64_Sym *symbols = read_section(&image, index);
    char *names = read_section(&image, table->sh_link);
    for (size_t i = 0; symbols && names && !is_found && i < table->sh_size / sizeof *symbols; i++) {
      uint64_t key = symbols[i].st_name < image.sections[table->sh_link].sh_size ? hash_text(names + symbols[i].st_name) : 0;
      is_found = bsearch(&key, keys, count, sizeof key, compare_words);
    }
    free(symbols), free(names);
  }
  is_found |= !image.sections;
  close_image(&image);
  return is_found;
}

/* Sets bit `places[i]` of `moved` for each bit `i` of `bits`. */
EXPORTED void move_bits(const uint8_t *bits, const uint32_t *places, size_t count, uint8_t *moved) {
  for (size_t i = 0; i < count; i++)
    if (!bits[i / 8]) i |= 7;
    else if (bits[i / 8] >> i % 8 & 1) moved[places[i] / 8] |= 1 << places[i] % 8;
}
