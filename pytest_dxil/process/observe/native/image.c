/* Lists the functions and variables of an ELF file, and writes the plan of its breakpoints.
 * The file is read and never mapped, since a build may cut it short at any moment. */
#include "observe.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { LARGE_SECTION = 0x10000000 };

static const char DAMAGED[] = "is no ELF file for x86-64";

/* Returns the bytes with a NUL after them, or NULL. */
static void *read_part(int fd, uint64_t offset, uint64_t size) {
  char *bytes = size < INT32_MAX ? calloc(size + 1, 1) : NULL;
  if (bytes && pread(fd, bytes, size, offset) == (ssize_t)size) return bytes;
  free(bytes);
  return NULL;
}

void *read_section(const struct image *image, size_t index) {
  if (index >= image->head.e_shnum) return NULL;
  return read_part(image->fd, image->sections[index].sh_offset, image->sections[index].sh_size);
}

static const char *read_segments(struct image *image) {
  for (size_t i = 0; i < image->head.e_phnum; i++) {
    Elf64_Phdr part;
    if (pread(image->fd, &part, sizeof part, image->head.e_phoff + i * sizeof part) != sizeof part) return DAMAGED;
    if (part.p_type == PT_GNU_STACK) image->stack = part;
    if (part.p_type != PT_LOAD) continue;
    if (part.p_vaddr > 1 << 30 || part.p_memsz > 1 << 30) return "is larger than 1 GB";
    if (part.p_vaddr + part.p_memsz > image->top) image->top = part.p_vaddr + part.p_memsz;
    if (part.p_flags & PF_X && (image->code.p_memsz || part.p_flags & PF_W)) return "has an unusual layout";
    if (part.p_flags & PF_X) image->code = part;
  }
  return image->code.p_memsz ? NULL : "has no code";
}

static const char *check_sections(struct image *image) {
  if (!image->sections || !(image->section_names = read_section(image, image->head.e_shstrndx))) return DAMAGED;
  for (const Elf64_Shdr *section = image->sections; section < image->sections + image->head.e_shnum; section++) {
    if (section->sh_name >= image->sections[image->head.e_shstrndx].sh_size) return DAMAGED;
    bool is_placed = section->sh_flags & SHF_ALLOC && !(section->sh_flags & SHF_TLS && section->sh_type == SHT_NOBITS);
    if (is_placed && (section->sh_addr > image->top || section->sh_size > image->top - section->sh_addr)) return DAMAGED;
    if (section->sh_type == SHT_PREINIT_ARRAY) return "runs code before its libraries do, as a sanitizer does";
    if (section->sh_flags & LARGE_SECTION) return "is built for a large code model";
    if (starts_with(image->section_names + section->sh_name, ".go.")) return "handles signals without the C library";
  }
  return NULL;
}

static int by_address(const void *left, const void *right, void *names) {
  const struct symbol *a = left, *b = right;
  if (a->start != b->start) return a->start < b->start ? -1 : 1;
  if (a->end != b->end) return a->end > b->end ? -1 : 1;
  return strcmp(names + a->name, names + b->name);
}

/* A function ends where the next begins, at the latest. A variable takes in those that overlap it. */
static void remove_overlaps(struct image *image) {
  struct symbol *last = NULL, *end = image->symbols + image->symbol_count;
  for (struct symbol *symbol = image->symbols; symbol < end; symbol++) {
    if (last && (symbol->start == last->start || (!last->is_function && symbol->start < last->end))) {
      if (!last->is_function && symbol->end > last->end) last->end = symbol->end;
      continue;
    }
    if (last && last->end > symbol->start) last->end = symbol->start;
    *(last = last ? last + 1 : image->symbols) = *symbol;
    image->function_count += symbol->is_function;
  }
  image->symbol_count = last ? last + 1 - image->symbols : 0;
}

static const char *keep_symbols(struct image *image, const Elf64_Sym *all, size_t count, size_t names_size) {
  bool announces_start = false;
  uint32_t file = 0;
  for (const Elf64_Sym *symbol = all; symbol < all + count; symbol++) {
    if (symbol->st_name >= names_size) return DAMAGED;
    const char *name = image->names + symbol->st_name;
    int type = ELF64_ST_TYPE(symbol->st_info);
    if (type == STT_FILE) file = symbol->st_name, image->has_files = true;
    if (!symbol->st_shndx) announces_start |= starts_with(name, "__gmon_start__");
    if (!symbol->st_shndx || symbol->st_shndx >= image->head.e_shnum) continue;
    if (type == STT_GNU_IFUNC) return "chooses functions while it is loaded";
    const Elf64_Shdr *section = image->sections + symbol->st_shndx;
    uint64_t start = symbol->st_value, limit = section->sh_addr + section->sh_size;
    if ((section->sh_flags & (SHF_ALLOC | SHF_TLS)) != SHF_ALLOC || start < section->sh_addr || start >= limit) continue;
    bool is_code = section->sh_flags & SHF_EXECINSTR;
    if (is_code ? type != STT_FUNC : !symbol->st_size || starts_with(name, ".L")) continue;
    if (is_code && start - image->code.p_vaddr >= image->code.p_filesz) return DAMAGED;
    uint32_t end = symbol->st_size && symbol->st_size < limit - start ? start + symbol->st_size : limit;
    uint32_t owner = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ? file : 0;
    image->symbols[image->symbol_count++] = (struct symbol){start, end, symbol->st_name, owner, is_code};
  }
  if (!announces_start) return "is linked without the C library's start files";
  qsort_r(image->symbols, image->symbol_count, sizeof *image->symbols, by_address, image->names);
  remove_overlaps(image);
  return NULL;
}

static const char *read_symbols(struct image *image) {
  for (size_t index = 0; index < image->head.e_shnum; index++) {
    const Elf64_Shdr *table = image->sections + index;
    if (table->sh_type != SHT_SYMTAB) continue;
    Elf64_Sym *all = read_section(image, index);
    size_t count = table->sh_size / sizeof *all;
    image->names = read_section(image, table->sh_link);
    image->symbols = all && image->names ? calloc(count + 1, sizeof *image->symbols) : NULL;
    const char *fault = image->symbols ? keep_symbols(image, all, count, image->sections[table->sh_link].sh_size) : DAMAGED;
    free(all);
    return fault;
  }
  return "is stripped";
}

/* Returns why the file cannot be told apart by function, or NULL. It must be closed either way. */
const char *open_image(struct image *image, const char *path) {
  *image = (struct image){.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  Elf64_Ehdr *head = &image->head;
  if (pread(image->fd, head, sizeof *head, 0) != sizeof *head || memcmp(head->e_ident, ELFMAG "\2", SELFMAG + 1) ||
      head->e_machine != EM_X86_64)
    return DAMAGED;
  image->sections = read_part(image->fd, head->e_shoff, head->e_shnum * sizeof(Elf64_Shdr));
  if (head->e_type != ET_DYN) return "is not linked with -pie";
  return read_segments(image) ?: check_sections(image) ?: read_symbols(image);
}

void close_image(struct image *image) {
  if (image->fd >= 0) close(image->fd);
  free(image->sections), free(image->section_names), free(image->names), free(image->symbols);
}

EXPORTED const char *why_one_file(const char *path) {
  struct image image;
  const char *why = open_image(&image, path);
  close_image(&image);
  return why;
}

/* Writes each function's name and a NUL, in the order of their addresses. */
EXPORTED void write_names(const char *path, int fd) {
  struct image image;
  FILE *out = open_image(&image, path) ? NULL : fdopen(dup(fd), "w");
  for (size_t i = 0; out && i < image.symbol_count; i++)
    if (image.symbols[i].is_function) fprintf(out, "%s%c", image.names + image.symbols[i].name, 0);
  if (out) fclose(out);
  close_image(&image);
}

static bool fill_plan(const struct image *image, int fd, const uint8_t *assumed) {
  uint32_t count = image->function_count, slack = image->code.p_vaddr % PAGE;
  uint32_t code_offset = (sizeof(struct plan) + count * (sizeof(uint32_t) + 1) + PAGE - 1) / PAGE * PAGE;
  uint32_t code_size = (slack + image->code.p_filesz + PAGE - 1) / PAGE * PAGE;
  struct plan *plan = calloc(code_offset + code_size, 1);
  if (!plan) return false;
  *plan = (struct plan){count, image->code.p_vaddr - slack, code_size, code_offset};
  uint8_t *first_bytes = (uint8_t *)(plan->starts + count), *code = (uint8_t *)plan + code_offset;
  bool is_read = pread(image->fd, code, code_size, image->code.p_offset - slack) >= (ssize_t)(slack + image->code.p_filesz);
  for (size_t i = 0, index = 0; i < image->symbol_count; i++) {
    if (!image->symbols[i].is_function) continue;
    plan->starts[index] = image->symbols[i].start;
    uint8_t *first = code + (plan->starts[index] - plan->code_address);
    first_bytes[index] = *first;
    if (!assumed || !(assumed[index / 8] >> index % 8 & 1)) *first = BREAKPOINT;
    index++;
  }
  bool is_written = is_read && write(fd, plan, code_offset + code_size) == code_offset + code_size;
  free(plan);
  return is_written;
}

/* The plan of a file that counts as a whole is empty. Other workers share the folder, and wait for the lock. */
void write_plan(const char *path, const char *plan_path) {
  if (!access(plan_path, F_OK)) return;
  char draft_path[PAGE + 16], assumed_path[PAGE + 16];
  snprintf(assumed_path, sizeof assumed_path, "%s.assumed", plan_path); /* See `assume` in code.py. */
  snprintf(draft_path, sizeof draft_path, "%s.draft", plan_path);
  int draft = open(draft_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (draft < 0) return;
  if (!lockf(draft, F_LOCK, 0) && access(plan_path, F_OK)) {
    struct image image;
    bool is_whole = open_image(&image, path);
    int bits = open(assumed_path, O_RDONLY | O_CLOEXEC);
    uint8_t *assumed = read_part(bits, 0, image.function_count / 8 + 1);
    if ((!is_whole && fill_plan(&image, draft, assumed)) || !ftruncate(draft, 0)) rename(draft_path, plan_path);
    free(assumed), close(bits), close_image(&image);
  }
  close(draft);
}
