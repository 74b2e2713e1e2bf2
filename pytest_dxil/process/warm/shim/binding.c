/* The loader binds a function at its first call, so every fork would look the same ones up again. LD_BIND_NOW would
 * also change what dlopen() accepts. So the server binds, but only where dlsym() must agree with the loader. */
#include "shim.h"

#include <dlfcn.h>
#include <link.h>
#include <stddef.h>
#include <string.h>

#if defined(__x86_64__)
#define JUMP_SLOT R_X86_64_JUMP_SLOT
#elif defined(__aarch64__)
#define JUMP_SLOT R_AARCH64_JUMP_SLOT
#endif

#ifndef JUMP_SLOT
void note_libraries(void) {}
void bind_functions(void) {}
bool can_bind_before_constructors(void) { return false; }
#else
/* Those that the process started with, the executable first. One from dlopen() may search in another order. */
static struct library {
  uintptr_t base, first, end;
  const Elf64_Dyn *dynamic;
} libraries[1024];
static size_t count;

static int note_library(struct dl_phdr_info *info, size_t size, void *unused) {
  struct library library = {info->dlpi_addr, UINTPTR_MAX, 0, NULL};
  for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++) {
    uintptr_t address = library.base + part->p_vaddr;
    /* Only in a writable table has the loader made the addresses absolute. */
    if (part->p_type == PT_DYNAMIC && part->p_flags & PF_W) library.dynamic = (void *)address;
    if (part->p_type == PT_LOAD && address < library.first) library.first = address;
    if (part->p_type == PT_LOAD) library.end = address + part->p_memsz;
  }
  libraries[count++] = library;
  return count == COUNT(libraries);
}

void note_libraries(void) { dl_iterate_phdr(note_library, NULL); }

static const Elf64_Dyn *find_tag(const struct library *library, int64_t tag) {
  for (const Elf64_Dyn *entry = library->dynamic; entry && entry->d_tag; entry++)
    if (entry->d_tag == tag) return entry;
  return NULL;
}

static uintptr_t value_of(const struct library *library, int64_t tag) {
  const Elf64_Dyn *entry = find_tag(library, tag);
  return entry ? entry->d_un.d_val : 0;
}

static const struct library *library_at(const void *address) {
  for (struct library *library = libraries; library < libraries + count; library++)
    if ((uintptr_t)address >= library->first && (uintptr_t)address < library->end) return library;
  return NULL;
}

#define AFTER(record, bytes) ((const void *)((const char *)(record) + (bytes)))

/* Returns the place of the version's name in the library's strings, or 0 for none. */
static size_t find_version(const struct library *library, unsigned number) {
  const Elf64_Verneed *file = AFTER(library->base, value_of(library, DT_VERNEED));
  for (size_t files = value_of(library, DT_VERNEEDNUM); files--; file = AFTER(file, file->vn_next)) {
    const Elf64_Vernaux *needed = AFTER(file, file->vn_aux);
    for (size_t left = file->vn_cnt; left--; needed = AFTER(needed, needed->vna_next))
      if ((needed->vna_other & 0x7fff) == number) return needed->vna_name;
  }
  const Elf64_Verdef *own = AFTER(library->base, value_of(library, DT_VERDEF));
  for (size_t left = value_of(library, DT_VERDEFNUM); left--; own = AFTER(own, own->vd_next))
    if (own->vd_ndx == number && !(own->vd_flags & VER_FLG_BASE))
      return ((const Elf64_Verdaux *)AFTER(own, own->vd_aux))->vda_name;
  return 0;
}

static void bind_library(const struct library *library) {
  if (value_of(library, DT_FLAGS) & (DF_BIND_NOW | DF_SYMBOLIC) || value_of(library, DT_FLAGS_1) & DF_1_NOW ||
      find_tag(library, DT_BIND_NOW) || find_tag(library, DT_SYMBOLIC))
    return;
  const char *strings = (void *)value_of(library, DT_STRTAB);
  const Elf64_Sym *symbols = (void *)value_of(library, DT_SYMTAB);
  const Elf64_Half *versions = (void *)value_of(library, DT_VERSYM);
  const Elf64_Rela *entry = (void *)value_of(library, DT_JMPREL);
  for (size_t left = value_of(library, DT_PLTRELSZ) / sizeof *entry; left--; entry++) {
    size_t index = ELF64_R_SYM(entry->r_info);
    void **slot = (void **)(library->base + entry->r_offset);
    if (ELF64_R_TYPE(entry->r_info) != JUMP_SLOT || symbols[index].st_other || library_at(*slot) != library) continue;
    const char *name = strings + symbols[index].st_name;
    void *function = dlsym(RTLD_DEFAULT, name);
    const struct library *owner = library_at(function);
    /* In the executable, dlsym() may find a stub that the loader would pass over. */
    if (!owner || owner == libraries || !owner->dynamic) continue;
    /* The loader also accepts a function without a version, and takes the oldest version where none is asked for. */
    size_t version = versions ? find_version(library, versions[index] & 0x7fff) : 0;
    if (version ? dlvsym(RTLD_DEFAULT, name, strings + version) == function : !find_tag(owner, DT_VERDEF))
      *slot = function;
  }
}

void bind_functions(void) {
  for (size_t i = 0; i < count; i++) bind_library(&libraries[i]);
  while (dlerror()) continue;
}

static bool may_have_resolvers(const struct library *library) {
  const Elf64_Sym *symbols = (void *)value_of(library, DT_SYMTAB);
  const uint32_t *table = (void *)value_of(library, DT_GNU_HASH);
  if (!table) return true;
  const uint32_t *buckets = table + 4 + 2 * table[2], *chains = buckets + table[0] - table[1];
  for (const uint32_t *bucket = buckets; bucket < buckets + table[0]; bucket++)
    for (uint32_t at = *bucket; at; at = chains[at] & 1 ? 0 : at + 1)
      if (ELF64_ST_TYPE(symbols[at].st_info) == STT_GNU_IFUNC) return true;
  return false;
}

/* To find an ifunc, dlsym() runs its resolver, which may count on a constructor. Those of glibc do not. */
bool can_bind_before_constructors(void) {
  for (const struct library *library = libraries; library < libraries + count; library++) {
    if (!library->dynamic) continue;
    const char *name = AFTER(value_of(library, DT_STRTAB), value_of(library, DT_SONAME));
    if (strcmp(name, "libc.so.6") && strcmp(name, "libm.so.6") && may_have_resolvers(library)) return false;
  }
  return true;
}
#endif
