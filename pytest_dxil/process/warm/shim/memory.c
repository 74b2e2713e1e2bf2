/* A fork does not inherit the page tables of mapped files, so each child faults a large library in again, a few
 * pages at a time. Anonymous huge pages are inherited, at one entry for every 2 MB. */
#include "shim.h"

#include <link.h>
#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

static uintptr_t round_up(uintptr_t address) { return (address + HUGE_PAGE - 1) & -(uintptr_t)HUGE_PAGE; }

static void replace(char *first, size_t size, int protection) {
  char *block = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) return;
  char *copy = (char *)round_up((uintptr_t)block);
  if (!madvise(copy, size, MADV_HUGEPAGE)) {
    memcpy(copy, first, size);
    if (protection & PROT_EXEC) __builtin___clear_cache(copy, copy + size);
    if (!mprotect(copy, size, protection)) mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, first);
  }
  munmap(block, size + HUGE_PAGE);
}

static int replace_library(struct dl_phdr_info *library, size_t size, void *unused) {
  for (const ElfW(Phdr) *part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; part++) {
    if (part->p_type != PT_LOAD || part->p_flags & PF_W || !(part->p_flags & PF_R)) continue;
    if (part->p_memsz < 16 * HUGE_PAGE) continue;
    uintptr_t address = library->dlpi_addr + part->p_vaddr;
    uintptr_t first = round_up(address), end = (address + part->p_filesz) & -(uintptr_t)HUGE_PAGE;
    if (first < end) replace((char *)first, end - first, PROT_READ | (part->p_flags & PF_X ? PROT_EXEC : 0));
  }
  return 0;
}

void use_huge_pages(void) { dl_iterate_phdr(replace_library, NULL); }
