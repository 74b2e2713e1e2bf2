/* The arguments, and the variables that differ between a server's commands.
 *
 * Constructors get an argv that cannot be read past argv[0], and that each fork fills in where it lies. So one that
 * looks at an argument faults, and one that only keeps the pointer, as Rust's does, finds its command's there. */
#include "shim.h"

#include <alloca.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* As in __init__.py, and as much of each as constructors may read. Only some commands have the first, so they must not
 * learn even whether it is set. */
static const char *const OWN_VARIABLES[] = {"OLDPWD", "LIT_CURRENT_TESTCASE=", "PWD=", "_="};

/* Unreadable in the server: those variables' values, and the argument vector after its first word. */
static char *hidden_values[COUNT(OWN_VARIABLES)], **hidden_words;
static size_t hidden_words_size;
static struct prctl_mm_map layout;
struct copies copies;

/* Returns `size` bytes that cannot be read, after a page that can. */
static void *map_hidden(size_t size) {
  size_t page = getauxval(AT_PAGESZ);
  char *block = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED || mprotect(block + page, size, PROT_NONE)) refuse("there is no memory for it");
  return block + page;
}

/* Returns the length of the table if the entry of the environment is not in it. */
static size_t find_own_variable(const char *entry) {
  size_t i = 0;
  size_t name = strcspn(entry, "=");
  while (i < COUNT(OWN_VARIABLES) && (strcspn(OWN_VARIABLES[i], "=") != name || strncmp(entry, OWN_VARIABLES[i], name)))
    i++;
  return i;
}

void hide_arguments(void) {
  for (size_t i = 0; i < COUNT(OWN_VARIABLES); i++) hidden_values[i] = map_hidden(MAX_REQUEST);
  for (char **entry = start.envp; *entry; entry++) {
    size_t i = find_own_variable(*entry);
    if (i == COUNT(OWN_VARIABLES)) continue;
    size_t shown = strlen(OWN_VARIABLES[i]);
    *entry = memcpy(hidden_values[i] - shown, *entry, shown);
  }
  hidden_words_size = ((char **)start.auxv - start.envp + SERVER_ARGC + 256) * sizeof(char *);
  hidden_words = map_hidden(hidden_words_size);
  start.argv = hidden_words - 1;
  start.argv[0] = start.kernel_argv[0];
  for (int i = 1; i < start.kernel_argc; i++) start.kernel_argv[i] = (char *)hidden_words;
}

/* The loader is in the middle of its loop over the constructors, and has argc and argv in registers or on the stack.
 * native.py gives the server so many arguments that no other number there is the same. */
__attribute__((noinline)) void show_constructors(int argc) {
  start.argc = argc;
  __builtin_unwind_init(); /* Puts the registers on the stack, from where the return takes them back. */
  volatile struct start *known = &start;
  char *top = alloca(sizeof(void *));
  __asm__("" : "+r"(top));
  for (char **volatile *word = (void *)top; word < (char ***)known->kernel_argv; word++) {
    if (*word == known->kernel_argv) *word = known->argv;
    for (volatile int *half = (volatile int *)word; half < (volatile int *)(word + 1); half++)
      if (*half == known->kernel_argc) *half = known->argc;
  }
}

void prepare_arguments(void) {
  if (!copies.count) refuse("its loader is not one that the shim knows"); /* libc keeps argc. */
  static char line[2048];
  if (!read_file("/proc/self/stat", line, sizeof line)) refuse("/proc is not mounted");
  unsigned long long field[48] = {0}; /* Numbered as in proc(5). */
  char *at = strrchr(line, ')') + 3;
  for (size_t number = 4; number < COUNT(field); number++) field[number] = strtoull(at, &at, 10);
  layout = (struct prctl_mm_map){.start_code = field[26], .end_code = field[27], .start_stack = field[28],
                                 .start_data = field[45], .end_data = field[46], .start_brk = field[47],
                                 .exe_fd = -1};
  for (size_t i = 0; i < COUNT(OWN_VARIABLES); i++) mprotect(hidden_values[i], MAX_REQUEST, PROT_READ | PROT_WRITE);
  mprotect(hidden_words, hidden_words_size, PROT_READ | PROT_WRITE);
}

static void remove_variable(char **entries, const char *entry) {
  for (char **kept = entries; entries && (*kept = *entries++);) kept += *kept != entry;
}

void fill_copy(const struct copy *copy, void *place, int argc, pid_t thread) {
  if (copy->is_thread) memcpy(place, &thread, sizeof thread);
  else *(unsigned char *)place = argc;
}

/* `strings` holds the arguments and then the environment, as the kernel lays them out. */
void set_arguments(uint32_t argc, char *strings, uint32_t size) {
  char *at = strings, *end = strings + size, **slot = start.argv;
  bool is_in_main = start.calls_before_pause; /* Then it may have changed argv[0], and it holds its envp. */
  for (uint32_t i = 0; i < argc; i++, at += strlen(at) + 1, slot++)
    if (i || !is_in_main) *slot = at;
  *slot++ = NULL;
  start.argc = argc;
  pid_t thread = getpid();
  for (size_t i = 0; i < copies.count; i++) fill_copy(&copies.list[i], copies.list[i].address, argc, thread);
  /* Swift's runtime, for one, looks where the kernel put them. */
  start.kernel_argv[-1] = (char *)(uintptr_t)argc;
  memcpy(start.kernel_argv, start.argv, (argc + 1) * sizeof *slot);

  layout.arg_start = (uintptr_t)strings;
  layout.arg_end = layout.env_start = (uintptr_t)at;
  layout.env_end = (uintptr_t)end;
  layout.brk = syscall(SYS_brk, 0); /* A pause may fall before libc has noted the new end. */
  prctl(PR_SET_MM, PR_SET_MM_MAP, &layout, sizeof layout, 0); /* For /proc/self/cmdline and environ. */

  for (; at < end; at += strlen(at) + 1) {
    size_t i = find_own_variable(at);
    if (i < COUNT(OWN_VARIABLES)) strcpy(hidden_values[i], at + strlen(OWN_VARIABLES[i]));
  }
  if (!*hidden_values[0]) {
    remove_variable(start.envp, hidden_values[0] - strlen(OWN_VARIABLES[0]));
    remove_variable(environ, hidden_values[0] - strlen(OWN_VARIABLES[0])); /* A constructor may have made another. */
  }

  /* Some runtimes, such as Go's, walk from the arguments to the environment and on to the auxiliary vector. */
  if (environ == start.envp && !is_in_main) environ = slot;
  for (char **entry = start.envp; (*slot++ = *entry++);) continue;
  for (unsigned long *pair = start.auxv; *pair != AT_NULL; pair += 2) slot = mempcpy(slot, pair, 2 * sizeof *pair);
  renew_random_bytes();
}

void renew_random_bytes(void) {
  /* Not getrandom(): since glibc 2.41 it keeps a generator in our memory, which would tell the twins apart. */
  if (syscall(SYS_getrandom, getauxval(AT_RANDOM), 16, 0) < 0) _exit(127);
}
