/* Constructors run once for all commands, so they must neither see nor change anything that is a command's own.
 * The process splits in two, and the parent traces the child's system calls until it is ready to serve.
 * A call that is not known to be harmless ends the child before it takes effect. */
#include "shim.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { END_OF_WATCH = -0x0d871 }; /* Given to close(), as no real descriptor can be. */

static pid_t tool;

static _Noreturn void stop_tool(const char *why) {
  kill(tool, SIGKILL);
  waitpid(tool, NULL, 0);
  refuse(why);
}

static bool starts_with(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

static bool is_own_file(uint64_t fd) { return (int)fd > SHIM_FD; }

/* LLVM, for one, asks whether stderr can seek. The server then only gets commands whose stream is of the same kind. */
static bool may_inspect(uint64_t fd) {
  if (fd > STDERR_FILENO) return is_own_file(fd);
  report(STREAM_INSPECTED, (char[]){'0' + fd, 0});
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
  static int draws[2];
  switch (call) {
  case SYS_brk: case SYS_munmap: case SYS_mprotect: case SYS_mremap: case SYS_futex:
  case SYS_rt_sigaction: case SYS_rt_sigprocmask: case SYS_sigaltstack:
  case SYS_uname: case SYS_sysinfo: case SYS_sched_getaffinity:
  case SYS_getuid: case SYS_geteuid: case SYS_getgid: case SYS_getegid:
    return true;
  case SYS_prlimit64:
    return !args[2];
  case SYS_getrandom: /* malloc draws one word, and GnuTLS tries one byte. A seed would be the same in every command. */
    return args[2] == GRND_NONBLOCK && (args[1] == 1 || args[1] == sizeof(long)) && !draws[args[1] == 1]++;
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
  case SYS_getcwd:
    return "it reads its working folder before main";
  case SYS_read: case SYS_write: case SYS_writev: case SYS_lseek: case SYS_ioctl: case SYS_fstat:
  case SYS_newfstatat: case SYS_statx: case SYS_openat:
    return "it uses its streams, a device or a file of its own before main";
  }
  snprintf(text, sizeof text, "it makes system call %d before main", (int)call);
  return text;
}

static _Noreturn void trace(void) {
  static const char forbidden[] = "this system does not let us trace its start";
  int status;
  if (waitpid(tool, &status, 0) < 0 || !WIFSTOPPED(status)) refuse(forbidden);
  ptrace(PTRACE_SETOPTIONS, tool, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);
  for (;;) {
    ptrace(PTRACE_SYSCALL, tool, 0, 0);
    if (waitpid(tool, &status, 0) < 0 || !WIFSTOPPED(status)) refuse("it ends before main");
    if (WSTOPSIG(status) == SIGSEGV) stop_tool("it reads its arguments or the name of the test before main");
    if (WSTOPSIG(status) != (SIGTRAP | 0x80)) stop_tool("it gets a signal before main");
    struct __ptrace_syscall_info call;
    if (ptrace(PTRACE_GET_SYSCALL_INFO, tool, sizeof call, &call) < 0) stop_tool(forbidden);
    if (call.op != PTRACE_SYSCALL_INFO_ENTRY) continue;
    if (call.entry.nr == SYS_close && (int)call.entry.args[0] == END_OF_WATCH) break;
    if (!is_harmless(call.entry.nr, call.entry.args)) stop_tool(describe(call.entry.nr));
  }
  ptrace(PTRACE_DETACH, tool, 0, 0);
  _exit(0); /* The guardian adopts the server. */
}

void start_watch(void) {
  tool = _Fork();
  if (tool < 0) refuse("it could not be forked");
  if (tool > 0) trace();
  if (ptrace(PTRACE_TRACEME, 0, 0, 0) < 0) _exit(1);
  kill(getpid(), SIGSTOP);
}

void end_watch(void) {
  syscall(SYS_close, END_OF_WATCH);
  errno = 0;
}
