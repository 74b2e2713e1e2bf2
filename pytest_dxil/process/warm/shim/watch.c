/* Constructors run once for all commands, so they must neither see nor change anything that is a command's own.
 * The first process stays as the watcher. It forks the server and its twins, and traces their system calls until they
 * are ready to serve. A call that is not known to be harmless ends the child before it takes effect. */
#include "shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LEAST_CALLS_IN_MAIN = 3, PROBE_MICROSECONDS = 500000 };

static const char CANNOT_TRACE[] = "this system does not let us trace its start";

struct mallinfo __libc_mallinfo(void);

static pid_t tool;  /* The process that is being traced. */
static pid_t model; /* The stopped one that it is to be compared with: the server, and then the first twin. */
static int draws;
static long calls_in_main;

static void end_process(pid_t child) {
  if (child <= 0 || waitpid(child, NULL, WNOHANG) < 0) return; /* It has ended, and its id may be another's. */
  kill(child, SIGKILL);
  waitpid(child, NULL, 0);
}

static _Noreturn void stop_tool(const char *why) {
  end_process(model);
  end_process(tool);
  refuse(why);
}

static bool starts_with(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

static bool is_probe(void) { return start.calls_before_pause < 0; }

static bool is_own_file(uint64_t fd) { return (int)fd > RECORDS_FD; }

/* LLVM, for one, asks whether stderr can seek. The server then only gets commands whose stream is of the same kind. */
static bool may_inspect(uint64_t fd) {
  if (fd > STDERR_FILENO) return is_own_file(fd);
  report_number(STREAM_INSPECTED, fd);
  return true;
}

static bool may_read(uint64_t fd, uint64_t address) {
  static char path[PATH_MAX + sizeof(long)];
  for (size_t at = 0; at < PATH_MAX; at += sizeof(long)) {
    long word = ptrace(PTRACE_PEEKDATA, tool, address + at, 0);
    memcpy(path + at, &word, sizeof word);
    if (memchr(&word, 0, sizeof word)) break;
  }
  if (!path[0]) return may_inspect(fd);
  if (!strcmp(path, "/proc/self/exe")) return true;
  if (path[0] != '/' || starts_with(path, "/dev/") || starts_with(path, "/proc/self") ||
      starts_with(path, "/proc/thread-self") || starts_with(path, "/proc/sys/kernel/random"))
    return false;
  report(FILE_READ, path);
  return true;
}

static bool is_harmless(uint64_t call, const uint64_t *args) {
  switch (call) {
  case SYS_brk: case SYS_munmap: case SYS_mprotect: case SYS_mremap: case SYS_futex:
  case SYS_rt_sigaction: case SYS_rt_sigprocmask: case SYS_sigaltstack:
  case SYS_uname: case SYS_sysinfo: case SYS_sched_getaffinity:
  case SYS_getuid: case SYS_geteuid: case SYS_getgid: case SYS_getegid:
    return true;
  case SYS_prlimit64:
    return !args[2];
  case SYS_getrandom: /* GnuTLS tries one byte. A seed would be the same in every command. */
    return args[2] == GRND_NONBLOCK && args[1] == 1 && !draws++;
  case SYS_mmap:
    return !(args[3] & MAP_SHARED) || !(args[3] & MAP_ANONYMOUS || args[2] & PROT_WRITE);
  case SYS_madvise:
    return args[2] != MADV_DONTFORK && args[2] != MADV_WIPEONFORK;
  case SYS_read: case SYS_pread64: case SYS_getdents64: case SYS_close:
    return is_own_file(args[0]);
  case SYS_lseek:
    return is_own_file(args[0]) || (!args[1] && args[2] == SEEK_CUR && may_inspect(args[0]));
  case SYS_ioctl: /* isatty(). No warm command has a terminal. */
    return args[1] == TCGETS;
  case SYS_fstat:
    return may_inspect(args[0]);
  case SYS_openat:
    return !(args[2] & (O_ACCMODE | O_CREAT | O_TRUNC)) && may_read(args[0], args[1]);
  case SYS_newfstatat: case SYS_statx: case SYS_faccessat: case SYS_readlinkat:
    return may_read(args[0], args[1]);
#ifdef SYS_access
  case SYS_access: case SYS_readlink:
#endif
  case SYS_statfs:
    return may_read(AT_FDCWD, args[0]);
  }
  return false;
}

static const char *describe(uint64_t call) {
  static char text[64];
  switch (call) {
  case SYS_clone: case SYS_clone3:
    return "it starts a thread or a process before main";
  case SYS_getpid: case SYS_gettid: case SYS_getppid:
    return "it reads its process id before main";
  case SYS_getrandom:
    return "it draws random numbers before main";
  case SYS_clock_gettime: case SYS_gettimeofday: case SYS_times: case SYS_getrusage:
    return "it reads the clock before main";
  case SYS_getcwd:
    return "it reads its working folder before main";
  case SYS_read: case SYS_write: case SYS_writev: case SYS_lseek: case SYS_ioctl: case SYS_fstat:
  case SYS_newfstatat: case SYS_statx: case SYS_openat:
    return "it uses its streams, a device or a file of its own before main";
  }
  snprintf(text, sizeof text, "it makes system call %d before main", (int)call);
  return text;
}

/* The clock is read through the vDSO, with no system call. While that may not run, a reading faults. */
static char *vdso;
static size_t vdso_size;

static void find_vdso(void) {
  if (!(vdso = (char *)getauxval(AT_SYSINFO_EHDR))) return;
  const ElfW(Ehdr) *head = (void *)vdso; /* The kernel protects it only as a whole, and its sections come last. */
  vdso_size = head->e_shoff + head->e_shnum * head->e_shentsize;
}

/* Since glibc 2.41 this too goes through the vDSO, where the watcher could not tell a try from the draw of a seed. */
static bool is_watched = true;
static ssize_t (*real_getrandom)(void *, size_t, unsigned);

__attribute__((visibility("default"))) ssize_t getrandom(void *bytes, size_t size, unsigned flags) {
  return is_watched ? syscall(SYS_getrandom, bytes, size, flags) : real_getrandom(bytes, size, flags);
}

static const char *describe_fault(void) {
  siginfo_t fault;
  ptrace(PTRACE_GETSIGINFO, tool, 0, &fault);
  if ((size_t)((char *)fault.si_addr - vdso) < vdso_size) return "it reads the clock before main";
  return "it reads its arguments, PWD or the name of the test before main";
}

/* Leaves the process stopped at the end of its watch, or returns why it did not get there. */
static const char *follow(pid_t process) {
  int status;
  tool = process;
  draws = calls_in_main = 0;
  bool is_in_main = false;
  if (waitpid(tool, &status, 0) < 0 || !WIFSTOPPED(status)) return CANNOT_TRACE;
  ptrace(PTRACE_SETOPTIONS, tool, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);
  for (long passed_on = 0;;) {
    ptrace(PTRACE_SYSCALL, tool, 0, passed_on);
    if (waitpid(tool, &status, 0) < 0 || !WIFSTOPPED(status)) return "it ends before main";
    if (WSTOPSIG(status) == SIGSEGV) return describe_fault();
    int ours = is_in_main ? PAUSE_SIGNAL : is_observed() ? SIGTRAP : 0;
    if ((passed_on = WSTOPSIG(status) == ours ? ours : 0)) continue;
    if (WSTOPSIG(status) != (SIGTRAP | 0x80)) return "it gets a signal before main";
    struct __ptrace_syscall_info call;
    if (ptrace(PTRACE_GET_SYSCALL_INFO, tool, sizeof call, &call) < 0) return CANNOT_TRACE;
    if (call.op != PTRACE_SYSCALL_INFO_ENTRY || (call.entry.nr == SYS_rt_sigreturn && is_observed())) continue;
    int mark = call.entry.nr == SYS_close ? call.entry.args[0] : 0;
    if (mark == END_OF_WATCH) return NULL;
    bool is_allowed = (is_in_main ? is_for_memory : is_harmless)(call.entry.nr, call.entry.args);
    if (mark == START_OF_MAIN) is_in_main = true;
    else if (!is_allowed) return describe(call.entry.nr);
    else if (is_in_main && ++calls_in_main == start.calls_before_pause) kill(tool, PAUSE_SIGNAL);
  }
}

static void trace(pid_t process) {
  const char *fault = follow(process);
  if (fault) stop_tool(fault);
}

/* Not all that a process can learn needs a system call: RDSEED and RDTSC do not, nor does argc. So the constructors
 * also run in a twin of the server for each argc that commands have. All must end up with the same memory, but for
 * copies of argc or of the thread's id, which each fork sets. Clang's library copies argc into its tables' padding. */
enum { CHUNK = 1 << 16, MOST_BYTES = 1 << 30, RSEQ_BYTES = 32 };

static const char DIFFERENT[] = "it takes a random seed, the time or the number of its arguments before main";

extern char __ehdr_start[] __attribute__((visibility("hidden"))), _end[] __attribute__((visibility("hidden")));
extern const ptrdiff_t __rseq_offset __attribute__((weak, visibility("default")));

static const uint32_t *thread_size;
static bool knows_copies;

static bool is_within(const char *address, const void *first, size_t size) {
  return (size_t)(address - (const char *)first) < size;
}

/* The shim's own memory, the thread's id, and the number of its processor, which the kernel keeps up to date. */
static bool is_bookkeeping(const char *address) {
  return is_within(address, __ehdr_start, _end - __ehdr_start) ||
         (thread_size && is_within(address, (void *)pthread_self(), *thread_size)) ||
         (&__rseq_offset && is_within(address, (char *)__builtin_thread_pointer() + __rseq_offset, RSEQ_BYTES));
}

static bool read_memory(pid_t pid, char *address, unsigned char *copy, size_t size) {
  return process_vm_readv(pid, &(struct iovec){copy, size}, 1, &(struct iovec){address, size}, 1, 0) == (ssize_t)size;
}

static const char *compare_range(int argc, char *first, char *end) {
  static unsigned char expected[CHUNK], found[CHUNK];
  if ((size_t)(end - first) > MOST_BYTES) return "it takes over 1 GB of memory before main";
  for (; first < end; first += CHUNK) {
    size_t size = end - first < CHUNK ? end - first : CHUNK;
    if (first >= __ehdr_start && first + size <= _end) continue;
    if (!read_memory(model, first, expected, size)) return CANNOT_TRACE;
    if (!read_memory(tool, first, found, size)) return DIFFERENT;
    for (struct copy *copy = copies.list; copy < copies.list + copies.count; copy++)
      if (is_within(copy->address, first, size)) fill_copy(copy, expected + (copy->address - first), argc, tool);
    if (!memcmp(expected, found, size)) continue;
    for (size_t at = 0; at < size; at++) {
      if (expected[at] == found[at] || is_bookkeeping(first + at)) continue;
      size_t word = at - at % sizeof tool;
      bool is_thread = !memcmp(expected + word, &model, sizeof tool) && !memcmp(found + word, &tool, sizeof tool);
      bool is_copy = is_thread || (expected[at] == SERVER_ARGC && found[at] == argc);
      if (!is_copy || knows_copies || copies.count == COUNT(copies.list)) return DIFFERENT;
      struct copy *copy = copies.list + copies.count++;
      *copy = (struct copy){first + (is_thread ? word : at), is_thread};
      fill_copy(copy, expected + (copy->address - first), argc, tool);
    }
  }
  return NULL;
}

/* Returns why the two stopped processes are not alike, or NULL. The first model is the server, which is then told
 * where the copies are. */
static const char *compare_twins(int argc) {
  static char path[32], maps[1 << 20];
  snprintf(path, sizeof path, "/proc/%d/maps", model);
  if (!read_file(path, maps, sizeof maps)) return CANNOT_TRACE;
  for (char *lines = maps, *line; *(line = strsep(&lines, "\n"));) {
    char *rest, *first = (char *)strtoull(line, &rest, 16), *end = (char *)strtoull(rest + 1, &rest, 16);
    if (is_observed() && rest[3] == 'x' && strchr(rest, '/')) continue; /* Code, with its breakpoints. */
    bool is_written = rest[2] == 'w' || (rest[1] == 'r' && !strpbrk(rest, "/["));
    const char *fault = is_written && !strstr(rest, " [stack]") ? compare_range(argc, first, end) : NULL;
    if (fault) return fault;
  }
  if (!read_memory(model, (char *)live_state, (unsigned char *)live_state, sizeof live_state)) return CANNOT_TRACE;
  for (size_t i = 0; i < COUNT(live_state); i++) {
    const char *fault = compare_range(argc, live_state[i].first, live_state[i].end);
    if (fault) return fault;
  }
  struct iovec places = {&copies, sizeof copies};
  if (!knows_copies && process_vm_writev(model, &places, 1, &places, 1, 0) < 0) return CANNOT_TRACE;
  knows_copies = true;
  return NULL;
}

/* Returns 0 in the child, once that is traced. */
static pid_t fork_traced(int argc) {
  pid_t child = _Fork();
  if (child < 0) stop_tool("it could not be forked");
  if (child) return child;
  renew_random_bytes();
  if (is_probe()) setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = PROBE_MICROSECONDS}, NULL);
  mprotect(vdso, vdso_size, PROT_READ);
  if (ptrace(PTRACE_TRACEME, 0, 0, 1) < 0) _exit(1); /* The 1 tells observe/ that it is no debugger. */
  kill(getpid(), SIGSTOP);
  show_constructors(argc);
  errno = 0;
  return 0;
}

/* What the watcher left behind must not tell the twins apart. Constructors copy what lies on the stack into their
 * objects' padding, and a register that nothing uses keeps its value until the pause. */
static __attribute__((noinline, zero_call_used_regs("all"))) void clear_leftovers(void) {
  char used[16 << 10];
  explicit_bzero(used, sizeof used);
}

/* Returns only in a child. Each byte from native.py asks for a twin with that argc, and the first frees the server. */
static __attribute__((noinline)) void watch(void) {
  if (is_probe()) {
    pid_t probe = fork_traced(SERVER_ARGC);
    if (!probe) return;
    follow(probe);
    end_process(probe);
    start.calls_before_pause = calls_in_main < LEAST_CALLS_IN_MAIN ? 0 : calls_in_main;
    /* Binding may call malloc(), so it cannot wait until the pause. */
    if (start.calls_before_pause && can_bind_before_constructors()) bind_functions();
  }
  pid_t server = fork_traced(SERVER_ARGC);
  if (!server) return;
  dup2(SHIM_FD, CONTROL_FD); /* It must close when the server ends, and its number must stay taken. */
  trace(model = server);
  for (unsigned char argc; read(RECORDS_FD, &argc, 1) == 1;) {
    pid_t twin = fork_traced(argc);
    if (!twin) return;
    trace(twin);
    const char *fault = compare_twins(argc);
    if (fault) stop_tool(fault);
    if (model == server) {
      report_number(HELPER, getpid());
      report_number(HELPER, model = twin);
      ptrace(PTRACE_DETACH, server, 0, 0);
    } else {
      report(DONE, "");
      end_process(twin);
    }
  }
  end_process(model);
  waitpid(server, NULL, 0);
  _exit(0);
}

void start_watch(void) {
  find_vdso();
  /* Between two forks a search would leave its trace in the loader's memory. */
  real_getrandom = dlsym(RTLD_NEXT, "getrandom");
  thread_size = dlsym(RTLD_DEFAULT, "_thread_db_sizeof_pthread");
  __libc_mallinfo(); /* The allocator's first use draws a random key. */
  watch();
  clear_leftovers();
}

void end_watch(void) {
  syscall(SYS_close, END_OF_WATCH);
  is_watched = false;
  mprotect(vdso, vdso_size, PROT_READ | PROT_EXEC);
  errno = 0;
}
