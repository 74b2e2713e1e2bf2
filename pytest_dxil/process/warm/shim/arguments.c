/* The arguments, and the one variable that differs between a server's commands. */
#include "shim.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static const char TEST_VARIABLE[] = "LIT_CURRENT_TESTCASE=";

/* Unreadable in the server, so a constructor that looks there faults. A child keeps the variable's value here. */
static char *hidden;
/* libc's own copies, which it hands to the constructors of libraries that are loaded later. */
static char ***libc_argv;
static int *libc_argc;
static struct prctl_mm_map layout;
static char **vector;

void hide_arguments(struct start *start) {
  size_t page = getauxval(AT_PAGESZ), name = sizeof TEST_VARIABLE - 1;
  char *block = mmap(NULL, page + MAX_REQUEST, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) refuse("there is no memory for it");
  hidden = block + page;
  mprotect(hidden, MAX_REQUEST, PROT_NONE);
  for (char **entry = start->envp; *entry; entry++)
    if (!strncmp(*entry, TEST_VARIABLE, name)) *entry = memcpy(hidden - name, TEST_VARIABLE, name);
  for (int i = 1; i < start->argc; i++) start->argv[i] = hidden + MAX_REQUEST - 1;
}

static bool points_to_arguments(const struct start *start, void *word) {
  return word == start->argv || word == start->argv + 1 || word == start->argv[1];
}

static void refuse_kept_arguments(const struct start *start, void **word, void **end) {
  for (; word < end; word++)
    if (points_to_arguments(start, *word)) refuse("it keeps its arguments from before main");
}

static void find_libc_copies(const struct start *start, void **word, void **end) {
  for (word++; word + 1 < end; word++) {
    if (*word != start->argv) continue;
    for (int *near = (int *)(word - 1); near < (int *)(word + 2); near++)
      if (*near == start->argc) libc_argv = (char ***)word, libc_argc = near;
  }
}

static int search_library(struct dl_phdr_info *library, size_t size, void *start) {
  if (library->dlpi_addr && library->dlpi_addr == getauxval(AT_BASE)) return 0; /* The loader. */
  for (const ElfW(Phdr) *part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; part++) {
    if (part->p_type != PT_LOAD || !(part->p_flags & PF_W)) continue;
    uintptr_t address = library->dlpi_addr + part->p_vaddr;
    void **first = (void **)(address & -sizeof(void *)), **end = first + part->p_memsz / sizeof(void *);
    if ((void **)&hidden >= first && (void **)&hidden < end) continue;
    (strstr(library->dlpi_name, "/libc.so.") ? find_libc_copies : refuse_kept_arguments)(start, first, end);
  }
  return 0;
}

static void read_layout(void) {
  char line[2048] = "";
  FILE *file = fopen("/proc/self/stat", "r");
  if (!file || !fgets(line, sizeof line, file)) refuse("/proc is not mounted");
  fclose(file);
  unsigned long long field[48] = {0}; /* Numbered as in proc(5). */
  char *at = strrchr(line, ')') + 3;
  for (size_t number = 4; number < COUNT(field); number++) field[number] = strtoull(at, &at, 10);
  layout = (struct prctl_mm_map){.start_code = field[26], .end_code = field[27], .start_stack = field[28],
                                 .start_data = field[45], .end_data = field[46], .start_brk = field[47],
                                 .exe_fd = -1};
}

static size_t count_words(char **list) {
  size_t count = 0;
  while (list[count]) count++;
  return count;
}

void prepare_arguments(const struct start *start) {
  read_layout();
  dl_iterate_phdr(search_library, (void *)start);
  refuse_kept_arguments(start, (void **)layout.start_brk, sbrk(0));
  size_t size = ((char **)start->auxv - start->envp + MAX_REQUEST + 256) * sizeof(char *);
  vector = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (vector == MAP_FAILED) refuse("there is no memory for it");
}

/* `strings` holds the arguments and then the environment, as the kernel lays them out. */
void set_arguments(struct start *start, uint32_t argc, char *strings, uint32_t size) {
  char *at = strings, *end = strings + size, **slot = vector;
  for (uint32_t i = 0; i < argc; i++, at += strlen(at) + 1) *slot++ = at;
  *slot++ = NULL;

  layout.arg_start = (uintptr_t)strings;
  layout.arg_end = layout.env_start = (uintptr_t)at;
  layout.env_end = (uintptr_t)end;
  layout.brk = (uintptr_t)sbrk(0);
  prctl(PR_SET_MM, PR_SET_MM_MAP, &layout, sizeof layout, 0); /* For /proc/self/cmdline and environ. */

  mprotect(hidden, MAX_REQUEST, PROT_READ | PROT_WRITE);
  for (; at < end; at += strlen(at) + 1)
    if (!strncmp(at, TEST_VARIABLE, sizeof TEST_VARIABLE - 1)) strcpy(hidden, at + sizeof TEST_VARIABLE - 1);

  /* Some runtimes, such as Go's, walk from the arguments to the environment and on to the auxiliary vector. */
  if (environ == start->envp) environ = slot;
  slot = mempcpy(slot, start->envp, (count_words(start->envp) + 1) * sizeof *slot);
  for (unsigned long *pair = start->auxv; *pair != AT_NULL; pair += 2) slot = mempcpy(slot, pair, 2 * sizeof *pair);

  start->argc = argc;
  start->argv = vector;
  if (libc_argv) *libc_argv = vector, *libc_argc = argc;
}
