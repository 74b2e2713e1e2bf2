/* Is preloaded into a tool, and notes which of its functions run. Each starts with a breakpoint, until that is hit.
 *
 * The supervisor sees every file that is loaded, and each counts as a whole unless this library says that it has set
 * its breakpoints. So wherever it is absent or gives up, tests only run more often. */
#include "observe.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

extern void *__libc_stack_end;
extern void __sanitizer_set_report_path(const char *) __attribute__((weak, visibility("default")));

static struct library {
  uintptr_t base;
  uint64_t name;
  const struct plan *plan; /* NULL if it has no breakpoints. */
  /* Each has a bit for each function. All the processes of a worker share `hits`. In a warm tool, `own_hits` is what ran
   * before it served, `usual` is what it no longer watches, and `sample` is what the last sampled fork ran. */
  uint8_t *hits, *own_hits, *usual, *sample;
  uint16_t *history; /* For each function, which of the last samples ran it. */
} libraries[2048];
static size_t library_count;
static char folder[64], variable[128];
static uint64_t forks;
static bool is_started, may_break, has_breakpoints;
static struct sigaction their_action;

__attribute__((used)) static void *(*real_dlsym)(void *, const char *);
#define REPLACED(X) X(sigaction) X(signal) X(__sysv_signal) X(sigprocmask) X(pthread_sigmask) X(sigsuspend) \
  X(posix_spawn) X(posix_spawnp) X(execve)
#define DECLARE(name) static __typeof__(name) *real_##name;
#define FIND(name) if (!real_##name) real_##name = next_named(#name);
#define REAL(name) ({ FIND(name) real_##name; })
REPLACED(DECLARE)

static void *next_named(const char *name) {
  if (!real_dlsym) real_dlsym = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  void *volatile found = real_dlsym(RTLD_NEXT, name); /* No tail call: dlsym looks at who calls it. */
  return found;
}

/* The register is cleared afterwards, or it would mark the tool's next call too. */
static long tell(enum message message, long number, const void *path, long second, long third) {
  long result;
  __asm__ volatile("mov %5, %%r9; syscall; xor %%r9d, %%r9d" : "=a"(result)
                   : "0"(number), "D"(path), "S"(second), "d"(third), "r"((long)MESSAGE << 32 | message)
                   : "rcx", "r9", "r11", "memory");
  return result;
}

static ssize_t read_start(const char *path, void *into, size_t size) {
  int fd = tell(UNSEEN, SYS_open, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK, 0);
  ssize_t done = fd < 0 ? -1 : syscall(SYS_read, fd, into, size);
  if (fd >= 0) syscall(SYS_close, fd);
  return done;
}

/* Traps. */

static const uint8_t *first_bytes(const struct plan *plan) { return (const uint8_t *)(plan->starts + plan->count); }
static size_t size_of_bits(const struct plan *plan) { return (plan->count / 64 + 1) * 8; }
static bool has_bit(const uint8_t *bits, size_t index) { return bits[index / 8] >> index % 8 & 1; }

static void pass_on(int number, siginfo_t *info, ucontext_t *context) {
  struct sigaction action = their_action;
  if (action.sa_handler == SIG_IGN && info->si_code != SI_KERNEL) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    REAL(sigaction)(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    raise(number);
    return;
  }
  if (action.sa_flags & SA_RESETHAND) their_action = (struct sigaction){.sa_handler = SIG_DFL};
  sigorset(&action.sa_mask, &action.sa_mask, &context->uc_sigmask);
  pthread_sigmask(SIG_SETMASK, &action.sa_mask, NULL);
  action.sa_sigaction(number, info, context);
}

static void on_trap(int number, siginfo_t *info, void *context) {
  greg_t *next = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
  uint8_t *address = (uint8_t *)*next - 1;
  for (const struct library *library = libraries + library_count; info->si_code == SI_KERNEL && library-- > libraries;) {
    const struct plan *plan = library->plan;
    uintptr_t start = (uintptr_t)address - library->base;
    if (!plan || start - plan->code_address >= plan->code_size) continue;
    size_t index = 0;
    for (size_t left = plan->count; left > 1; left -= left / 2)
      if (plan->starts[index + left / 2] <= start) index += left / 2;
    if (plan->starts[index] != start) break;
    __atomic_fetch_or(library->hits + index / 8, 1 << index % 8, __ATOMIC_RELAXED);
    if (library->own_hits) __atomic_fetch_or(library->own_hits + index / 8, 1 << index % 8, __ATOMIC_RELAXED);
    uint8_t first_byte = first_bytes(plan)[index];
    if (first_byte == BREAKPOINT) break;
    *address = first_byte;
    --*next;
    return;
  }
  pass_on(number, info, context);
}

static void take_traps(void) {
  struct sigaction ours = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_RESTART};
  sigset_t traps;
  sigfillset(&ours.sa_mask);
  REAL(sigaction)(SIGTRAP, &ours, &their_action);
  sigemptyset(&traps), sigaddset(&traps, SIGTRAP);
  REAL(pthread_sigmask)(SIG_UNBLOCK, &traps, NULL);
  has_breakpoints = true;
}

/* Warm tools, whose shim calls these. Traps are most of the cost, so a function that each of the last samples has
 * run loses its breakpoint, and counts for all. A sample is one of every few forks, which gets all of them back. */

enum { SAMPLES = 16, SAMPLE_EVERY = 6, LEAST_FUNCTIONS = 5000 };

static bool is_sampled(void) { return forks <= SAMPLES + 1 || forks % SAMPLE_EVERY == 0; }

static void learn_from_sample(struct library *library) {
  const struct plan *plan = library->plan;
  size_t size = size_of_bits(plan);
  if (!library->sample) {
    uint8_t *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint8_t *own = mmap(NULL, size + 2 * plan->count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED || own == MAP_FAILED) return;
    library->sample = shared, library->usual = own, library->history = (uint16_t *)(own + size);
  }
  for (size_t index = 0; index < plan->count; index++) {
    if (!library->history[index] && !has_bit(library->sample, index)) continue;
    library->history[index] = library->history[index] << 1 | has_bit(library->sample, index);
    bool is_usual = library->history[index] == UINT16_MAX;
    if (is_usual == has_bit(library->usual, index)) continue;
    library->usual[index / 8] ^= 1 << index % 8;
    *(uint8_t *)(library->base + plan->starts[index]) = is_usual ? first_bytes(plan)[index] : BREAKPOINT;
  }
  memset(library->sample, 0, size);
}

EXPORTED void dxil_before_fork(void) {
  if (forks++, !is_sampled()) return;
  for (struct library *library = libraries; library < libraries + library_count; library++)
    if (library->own_hits && library->plan->count >= LEAST_FUNCTIONS) learn_from_sample(library);
}

/* A fork depends on all that has run before it. */
EXPORTED void dxil_after_fork(void) {
  bool is_sample = is_sampled();
  for (struct library *library = libraries; library < libraries + library_count; library++) {
    for (size_t word = 0; library->own_hits && word < size_of_bits(library->plan) / 8; word++) {
      uint64_t usual = library->usual ? ((uint64_t *)library->usual)[word] : 0;
      for (; is_sample && usual; usual &= usual - 1)
        *(uint8_t *)(library->base + library->plan->starts[64 * word + __builtin_ctzll(usual)]) = BREAKPOINT;
      __atomic_fetch_or((uint64_t *)library->hits + word, ((uint64_t *)library->own_hits)[word] | usual, __ATOMIC_RELAXED);
    }
    library->own_hits = is_sample ? library->sample : NULL;
  }
}

/* Setting the breakpoints. */

static bool map_plan(struct library *library, const struct dl_phdr_info *info, int plan_fd, int hits_fd) {
  struct plan head;
  bool fits = false;
  if (pread(plan_fd, &head, sizeof head, 0) != sizeof head || !head.count) return false;
  for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++)
    if (part->p_type == PT_LOAD && part->p_flags & PF_X)
      fits = (part->p_vaddr & -PAGE) == head.code_address && ((part->p_vaddr + part->p_filesz + PAGE - 1) & -PAGE) == head.code_address + head.code_size;
  size_t size = size_of_bits(&head);
  if (!fits || posix_fallocate(hits_fd, 0, size)) return false;
  int all = PROT_READ | PROT_WRITE | PROT_EXEC;
  void *plan = mmap(NULL, head.code_offset, PROT_READ, MAP_PRIVATE, plan_fd, 0);
  void *code = mmap(NULL, head.code_size, all, MAP_PRIVATE, plan_fd, head.code_offset);
  library->hits = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, hits_fd, 0);
  library->own_hits = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (plan == MAP_FAILED || code == MAP_FAILED || library->hits == MAP_FAILED || library->own_hits == MAP_FAILED) {
    library->own_hits = NULL;
    return false;
  }
  if (!has_breakpoints) take_traps();
  library->plan = plan;
  return mremap(code, head.code_size, head.code_size, MREMAP_MAYMOVE | MREMAP_FIXED, library->base + head.code_address) != MAP_FAILED;
}

/* Nobody rebuilds the system's libraries or Python, and a test's own programs are made anew each time. */
static bool is_worth_breaking(const char *path) {
  return !starts_with(path, "/usr/lib") && !starts_with(path, "/usr/bin/") && !starts_with(path, "/lib") &&
         !starts_with(path, folder) && !strstr(path, "/Output/") && !strstr(path, "/libpython") &&
         !strstr(path, "/lib-dynload/") && !strstr(path, "/bin/python") && !starts_with(path, "/proc/self/fd/");
}

static int visit_library(struct dl_phdr_info *info, size_t size, void *unused) {
  uint64_t name = hash_text(info->dlpi_name);
  for (size_t i = 0; i < library_count; i++)
    if (libraries[i].base == info->dlpi_addr && libraries[i].name == name) return 0;
  if (library_count == COUNT(libraries)) return 1;
  struct library *library = libraries + library_count++;
  *library = (struct library){info->dlpi_addr, name};
  const char *path = *info->dlpi_name ? info->dlpi_name : "/proc/self/exe";
  char text[PAGE] = "";
  struct stat file;
  if (!*info->dlpi_name) tell(UNSEEN, SYS_readlink, path, (long)text, sizeof text - 1);
  if (!strchr(path, '/') || !is_worth_breaking(*text ? text : path) || tell(UNSEEN, SYS_stat, path, (long)&file, 0)) return 0;
  tell(WANTS_PLAN, SYS_access, path, F_OK, 0);
  name_after(text, folder, "plans/", &file);
  int plan_fd = tell(UNSEEN, SYS_open, text, O_RDONLY | O_CLOEXEC, 0);
  name_after(text, folder, "hits-", &file);
  int hits_fd = tell(UNSEEN, SYS_open, text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (map_plan(library, info, plan_fd, hits_fd)) tell(HAS_BREAKPOINTS, SYS_access, path, F_OK, 0);
  close(plan_fd), close(hits_fd);
  return 0;
}

/* The library is named by a path in the worker's folder. It takes itself out of the environment, which is the test's. */
__attribute__((constructor)) static void start(void) {
  Dl_info self;
  if (is_started || !dladdr(start, &self) || strlen(self.dli_fname) >= sizeof folder) return;
  is_started = true;
  snprintf(variable, sizeof variable, "LD_PRELOAD=%s", self.dli_fname);
  *strrchr(strcpy(folder, self.dli_fname), '/') = 0;
  char **envp = (char **)__libc_stack_end + *(long *)__libc_stack_end + 2, **last = envp;
  while (*last && last[1]) last++;
  if (*last && !strcmp(*last, variable)) *last = NULL;
  char status[1024] = "";
  read_start("/proc/self/status", status, sizeof status - 1);
  may_break = strstr(status, "TracerPid:\t0\n") && !__sanitizer_set_report_path; /* A debugger would stop at each. */
  REPLACED(FIND) /* Now, since dlsym is not safe in a signal handler or after vfork. */
}

/* The C library's start files call this before the constructors of each library, also after dlopen. */
EXPORTED void __gmon_start__(void) {
  int error = errno;
  start();
  if (may_break) dl_iterate_phdr(visit_library, NULL);
  errno = error;
}

/* Otherwise GCC's AddressSanitizer refuses to be the second library. */
EXPORTED const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

/* A symbol that is sought by name is an input that no relocation shows. dlsym must still see its real caller. */
__attribute__((used)) static void note_symbol(void *handle, const char *name) {
  if (!real_dlsym) next_named("dlsym");
  if (has_breakpoints) tell(SEEKS_SYMBOL, SYS_access, "/proc/self/exe", F_OK, (long)name); /* A warm tool may make this call. */
}
__asm__(".pushsection .text; .globl dlsym; .type dlsym, @function; dlsym: endbr64; push %rdi; push %rsi; push %rax;"
        "call note_symbol; pop %rax; pop %rsi; pop %rdi; jmp *real_dlsym(%rip); .popsection");

/* Signals. A breakpoint that is hit while SIGTRAP is blocked, or has another handler, would end the tool. */

static const sigset_t *without_traps(const sigset_t *set, sigset_t *copy) {
  if (!set || !has_breakpoints) return set;
  *copy = *set;
  sigdelset(copy, SIGTRAP);
  return copy;
}

EXPORTED int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
  struct sigaction copy;
  if (action) {
    copy = *action;
    without_traps(&action->sa_mask, &copy.sa_mask);
    /* A shell's `stat` is not to be cut short by a child that ends while the call waits for the supervisor. */
    if (number == SIGCHLD) copy.sa_flags |= SA_RESTART;
  }
  if (number != SIGTRAP || !has_breakpoints) return REAL(sigaction)(number, action ? &copy : NULL, old);
  if (old) *old = their_action;
  if (action) their_action = copy;
  return 0;
}

#define SETS_HANDLER(name, flags) \
  EXPORTED sighandler_t name(int number, sighandler_t handler) { \
    struct sigaction old, action = {.sa_handler = handler, .sa_flags = flags}; \
    if (number != SIGTRAP || !has_breakpoints) return REAL(name)(number, handler); \
    return sigaction(number, &action, &old), old.sa_handler; \
  }
SETS_HANDLER(signal, SA_RESTART)
SETS_HANDLER(__sysv_signal, SA_RESETHAND)

EXPORTED int sigprocmask(int how, const sigset_t *set, sigset_t *old) { return REAL(sigprocmask)(how, without_traps(set, &(sigset_t){0}), old); }
EXPORTED int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) { return REAL(pthread_sigmask)(how, without_traps(set, &(sigset_t){0}), old); }
EXPORTED int sigsuspend(const sigset_t *set) { return REAL(sigsuspend)(without_traps(set, &(sigset_t){0})); }

/* Other programs, such as the tool behind a wrapper. */

/* Whether this system's loader will start the file. Another would show the variable, or complain of it. */
static bool takes_preload(const char *path, int depth) {
  static const char LOADER[] = "/lib64/ld-linux-x86-64.so.2";
  char head[2048] = "", *rest;
  ssize_t size = read_start(path, head, sizeof head - 1);
  if (starts_with(head, "#!")) return depth < 4 && (path = strtok_r(head + 2, " \t\n", &rest)) && takes_preload(path, depth + 1);
  return size > 0 && starts_with(head, ELFMAG) && memmem(head, size, LOADER, sizeof LOADER);
}

static const char *search(const char *name, char path[static PAGE]) {
  for (const char *next = strchr(name, '/') ? NULL : getenv("PATH"); next; next = strchr(next, ':') ? strchr(next, ':') + 1 : NULL) {
    int size = strcspn(next, ":");
    snprintf(path, PAGE, "%.*s%s%s", size, next, size ? "/" : "", name);
    if (!tell(UNSEEN, SYS_access, path, X_OK, 0)) return path;
  }
  return name;
}

static size_t count_of(char *const *envp) {
  size_t count = 0;
  while (envp && envp[count]) count++;
  return count;
}

static char *const *with_preload(const char *path, char *const *envp, char **copy) {
  size_t count = count_of(envp);
  for (size_t i = 0; i < count; i++)
    if (starts_with(copy[i] = envp[i], "LD_PRELOAD=") || starts_with(envp[i], "LD_TRACE_") || starts_with(envp[i], "LD_DEBUG")) return envp;
  if (!may_break || !takes_preload(path, 0) || tell(UNSEEN, SYS_access, strchr(variable, '=') + 1, R_OK, 0)) return envp;
  copy[count] = variable, copy[count + 1] = NULL;
  return copy;
}

#define WITH_PRELOAD(path, envp) with_preload(path, envp, alloca((count_of(envp) + 2) * sizeof(char *)))
#define SPAWNS(name, found) \
  EXPORTED int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *options, \
                    char *const argv[], char *const envp[]) { \
    char *const *extended = WITH_PRELOAD(found, envp); \
    return REAL(name)(pid, path, actions, options, argv, extended); \
  }
SPAWNS(posix_spawn, path)
SPAWNS(posix_spawnp, search(path, (char[PAGE]){0}))

EXPORTED int execve(const char *path, char *const argv[], char *const envp[]) {
  char *const *extended = WITH_PRELOAD(path, envp);
  return REAL(execve)(path, argv, extended);
}

EXPORTED int execvp(const char *name, char *const argv[]) {
  char *const *extended = WITH_PRELOAD(search(name, (char[PAGE]){0}), environ);
  return execvpe(name, argv, extended);
}

EXPORTED int execv(const char *path, char *const argv[]) { return execve(path, argv, environ); }
