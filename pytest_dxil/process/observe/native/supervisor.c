/* Logs each path that the calling thread, or any process that descends from it, gives to the kernel.
 *
 * A seccomp filter stops those system calls until a thread of ours has looked at them, and then they go on unchanged.
 * That needs no privilege and no tracing, and it holds for static programs and for the loader too. */
#include "observe.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

/* events.py reads these. WRITE replaces a file. CHANGE depends on what was there, as appending and mkdir do. */
enum event {
  LOOK = 's', READ = 'r', LIST = 'l', RUN = 'x', WRITE = 'w', CHANGE = 'c', CONNECT = 'u',
  BREAKPOINTS = 'b', SYMBOL = 'y', NETWORK = 'n', TRACE = 't', UNKNOWN = '?', OPEN = 'o',
};
enum { NONE = -1, FOLLOWS = -1, STAYS = -2, LOG_SIZE = 64 << 20 };
enum { OPENAT2 = 437, FACCESSAT2 = 439, FCHMODAT2 = 452, IO_URING_SETUP = 425, X32_CALLS = 0x40000000 };

/* The numbers of the arguments that hold the folder, the path and the flags. A call with two paths has two rows. */
static const struct call {
  short number;
  char event, folder, path, flags;
} CALLS[] = {
  {SYS_open, OPEN, NONE, 0, 1}, {SYS_openat, OPEN, 0, 1, 2}, {OPENAT2, OPEN, 0, 1, 2},
  {SYS_stat, LOOK, NONE, 0, FOLLOWS}, {SYS_lstat, LOOK, NONE, 0, STAYS}, {SYS_newfstatat, LOOK, 0, 1, 3},
  {SYS_statx, LOOK, 0, 1, 2}, {SYS_access, LOOK, NONE, 0, FOLLOWS}, {SYS_faccessat, LOOK, 0, 1, FOLLOWS},
  {FACCESSAT2, LOOK, 0, 1, 3}, {SYS_readlink, LOOK, NONE, 0, STAYS}, {SYS_readlinkat, LOOK, 0, 1, STAYS},
  {SYS_chdir, LOOK, NONE, 0, FOLLOWS}, {SYS_statfs, LOOK, NONE, 0, FOLLOWS},
  {SYS_getdents, LIST, 0, NONE, FOLLOWS}, {SYS_getdents64, LIST, 0, NONE, FOLLOWS},
  {SYS_execve, RUN, NONE, 0, FOLLOWS}, {SYS_execveat, RUN, 0, 1, 4},
  {SYS_creat, WRITE, NONE, 0, FOLLOWS}, {SYS_truncate, CHANGE, NONE, 0, FOLLOWS},
  {SYS_mkdir, CHANGE, NONE, 0, STAYS}, {SYS_mkdirat, CHANGE, 0, 1, STAYS},
  {SYS_mknod, CHANGE, NONE, 0, STAYS}, {SYS_mknodat, CHANGE, 0, 1, STAYS},
  {SYS_unlink, CHANGE, NONE, 0, STAYS}, {SYS_unlinkat, CHANGE, 0, 1, STAYS}, {SYS_rmdir, CHANGE, NONE, 0, STAYS},
  {SYS_chmod, CHANGE, NONE, 0, FOLLOWS}, {SYS_fchmodat, CHANGE, 0, 1, FOLLOWS}, {FCHMODAT2, CHANGE, 0, 1, 3},
  {SYS_rename, CHANGE, NONE, 0, STAYS}, {SYS_rename, WRITE, NONE, 1, STAYS},
  {SYS_renameat, CHANGE, 0, 1, STAYS}, {SYS_renameat, WRITE, 2, 3, STAYS},
  {SYS_renameat2, CHANGE, 0, 1, STAYS}, {SYS_renameat2, WRITE, 2, 3, STAYS},
  {SYS_link, READ, NONE, 0, FOLLOWS}, {SYS_link, CHANGE, NONE, 1, STAYS},
  {SYS_linkat, READ, 0, 1, FOLLOWS}, {SYS_linkat, CHANGE, 2, 3, STAYS},
  {SYS_symlink, CHANGE, NONE, 1, STAYS}, {SYS_symlinkat, CHANGE, 1, 2, STAYS},
  {SYS_socket, NETWORK}, {SYS_connect, CONNECT}, {SYS_ptrace, TRACE},
  {SYS_chroot, UNKNOWN}, {SYS_pivot_root, UNKNOWN}, {SYS_mount, UNKNOWN}, {SYS_setns, UNKNOWN},
  {SYS_open_by_handle_at, UNKNOWN}, {IO_URING_SETUP, UNKNOWN},
};

/* While this is set, the filtered thread's own reads are logged as looks. */
EXPORTED volatile int only_looks;

static int listener = -1, worker_ended;
static pid_t filtered_thread;
static sem_t has_listener;
static char *folder, *log_text;
static size_t log_size;
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static struct seccomp_notif request;

static void log_event(enum event event, const struct stat *file, const char *real, const char *given) {
  static const struct stat MISSING;
  file = file ?: &MISSING;
  pthread_mutex_lock(&log_lock);
  if (log_size > LOG_SIZE - 8 * PAGE) event = UNKNOWN, real = given = "", log_size -= log_size > LOG_SIZE - 4 * PAGE ? log_size : 0;
  const struct stat *dated = S_ISREG(file->st_mode) || event == LIST ? file : &MISSING;
  log_size += 1 + sprintf(log_text + log_size, "%d%c%c %o %lld %lld %lu %ld %s%c%s", request.pid, 0, event, file->st_mode,
                          nanoseconds(dated->st_ctim), nanoseconds(dated->st_mtim), dated->st_ino, dated->st_size, real, 0, given);
  pthread_mutex_unlock(&log_lock);
}

/* Returns the size of the log. If there is room, the log is moved there. */
EXPORTED size_t take_log(char *into, size_t room) {
  pthread_mutex_lock(&log_lock);
  size_t size = log_size;
  if (size <= room) memcpy(into, log_text, size), log_size = 0;
  pthread_mutex_unlock(&log_lock);
  return size;
}

/* Returns how many bytes were read. It reads page by page, since the text may end just before one that is unmapped. */
static ssize_t read_memory(uint64_t address, void *into, size_t size) {
  size_t first = PAGE - address % PAGE < size ? PAGE - address % PAGE : size;
  struct iovec ours = {into, size}, theirs[] = {{(void *)address, first}, {(void *)address + first, size - first}};
  ssize_t done = process_vm_readv(request.pid, &ours, 1, theirs, 2, 0);
  if (done < 0 && errno != EFAULT && errno != ESRCH) log_event(UNKNOWN, NULL, "", "");
  return done;
}

static bool read_text(uint64_t address, char text[static PAGE]) {
  enum { USUAL = 256 };
  ssize_t size = read_memory(address, text, USUAL);
  if (size == USUAL && !memchr(text, 0, size)) size = read_memory(address, text, PAGE);
  return size > 0 && memchr(text, 0, size);
}

static bool read_link(char target[static PAGE], const char *format, int first, int second) {
  char link[64];
  snprintf(link, sizeof link, format, first, second);
  ssize_t size = readlink(link, target, PAGE - 1);
  target[size < 0 ? 0 : size] = 0;
  return *target == '/';
}

/* Finds where the path leads, as far as it exists. Returns whether it all does. */
static bool resolve(const char *path, bool follows, char real[static 3 * PAGE], struct stat *file, int links_left) {
  char part[3 * PAGE], target[PAGE];
  strcpy(part, path);
  int fd = open(part, O_PATH | O_CLOEXEC | (follows ? 0 : O_NOFOLLOW));
  bool exists = fd >= 0 && !fstat(fd, file);
  for (char *slash; fd < 0 && (slash = strrchr(part, '/'));) {
    ssize_t size = links_left ? readlink(part, target, PAGE - 1) : -1;
    if (size > 0 && strlen(path) < 2 * PAGE) { /* A link that leads nowhere yet. */
      int kept = *target == '/' ? 0 : slash + 1 - part;
      snprintf(part + kept, sizeof part - kept, "%.*s%s", (int)size, target, path + strlen(part));
      return resolve(part, true, real, file, links_left - 1);
    }
    *slash = 0;
    fd = open(*part ? part : "/", O_PATH | O_CLOEXEC);
  }
  bool has_name = read_link(real, "/proc/self/fd/%d", fd, 0) && (!exists || file->st_nlink);
  close(fd);
  if (has_name) strncat(real, path + strlen(part) + (!real[1] && !exists), 2 * PAGE - 1);
  else *real = 0;
  return exists;
}

/* The same number as `listing_of` in inputs.py gives. It is taken now, since the folder may change before the test ends. */
static long listing_of(const char *path) {
  static const uint64_t PRIME = (1ull << 61) - 1;
  uint64_t sum = 0;
  DIR *entries = opendir(path);
  for (struct dirent *entry; entries && (entry = readdir(entries));) {
    const char *name = entry->d_name;
    if (!strcmp(name, ".") || !strcmp(name, "..") || !strcmp(name, "Output") || !strcmp(name, "__pycache__") ||
        !strcmp(name, ".pytest_cache") || starts_with(name, ".lit_") || starts_with(name, ".dxil-"))
      continue;
    __uint128_t number = 0;
    while (*name) number = (number << 8 | (uint8_t)*name++) % PRIME;
    sum = (sum + number * number % PRIME * number) % PRIME;
  }
  if (entries) closedir(entries);
  return sum;
}

static void log_path(enum event event, int base, const char *name, bool follows, int depth) {
  char given[2 * PAGE + 32], real[3 * PAGE];
  if (starts_with(name, "/dev/") && !starts_with(name, "/dev/shm/")) return;
  if (starts_with(name, "/proc/self/")) sprintf(given, "/proc/%d/%s", request.pid, name + strlen("/proc/self/"));
  else if (*name == '/') strcpy(given, name);
  else if (!read_link(given, base == AT_FDCWD ? "/proc/%d/cwd" : "/proc/%d/fd/%d", request.pid, base)) return;
  else if (*name) strcat(strcat(given, given[1] ? "/" : ""), name);
  struct stat file;
  bool exists = resolve(given, follows, real, &file, 8);
  if (!*real || starts_with(real, "/proc/") || starts_with(real, "/sys/")) return;
  if (event == OPEN) {
    char plan[PAGE];
    if (exists) name_after(plan, folder, "plans/", &file), write_plan(real, plan);
    return;
  }
  if (event == LIST) file.st_size = listing_of(real);
  log_event(event, exists ? &file : NULL, real, strcmp(real, given) && !starts_with(given, "/proc/") ? given : "");
  if (event != RUN || !exists || !S_ISREG(file.st_mode) || depth > 4) return;
  /* The kernel itself opens a script's interpreter. */
  char head[256] = "", *rest;
  int fd = open(real, O_RDONLY | O_CLOEXEC);
  if (read(fd, head, sizeof head - 1) > 2 && starts_with(head, "#!") && (name = strtok_r(head + 2, " \t\n", &rest)))
    log_path(RUN, AT_FDCWD, name, true, depth + 1);
  close(fd);
}

static enum event event_of_open(uint64_t flags) {
  if (flags & O_PATH || (flags & O_TMPFILE) == O_TMPFILE) return LOOK;
  if (flags & O_TRUNC && flags & O_CREAT && !(flags & O_EXCL)) return WRITE;
  return flags & (O_ACCMODE | O_CREAT | O_TRUNC) ? CHANGE : READ;
}

static void log_file_call(const struct call *call, const __u64 *arguments) {
  char name[PAGE] = "";
  if (call->path != NONE && !read_text(arguments[(int)call->path], name)) return;
  uint64_t flags = call->flags < 0 ? 0 : arguments[(int)call->flags];
  if (call->number == OPENAT2 && read_memory(flags, &flags, sizeof flags) < 0) return;
  enum event event = call->event == OPEN ? event_of_open(flags) : (enum event)call->event;
  bool follows = call->flags != STAYS && !(flags & (call->event == OPEN ? O_NOFOLLOW : AT_SYMLINK_NOFOLLOW));
  if (event == READ && only_looks && (pid_t)request.pid == filtered_thread) event = LOOK;
  if (arguments[5] >> 32 == MESSAGE) {
    if ((uint32_t)arguments[5] == SEEKS_SYMBOL) return log_event(read_text(arguments[2], name) ? SYMBOL : UNKNOWN, NULL, name, "");
    event = (uint32_t)arguments[5] == WANTS_PLAN ? OPEN : BREAKPOINTS;
  }
  if (*name || event == LIST || event == RUN)
    log_path(event, call->folder == NONE ? AT_FDCWD : (int)arguments[(int)call->folder], name, follows, 0);
}

static void log_call(const struct call *call, const __u64 *arguments) {
  struct { struct sockaddr_un address; char end; } peer = {0};
  switch (call->event) {
  case CONNECT:
    read_memory(arguments[1], &peer, arguments[2] < sizeof peer.address ? arguments[2] : sizeof peer.address);
    if (peer.address.sun_family == AF_UNIX && *peer.address.sun_path) log_path(CONNECT, AT_FDCWD, peer.address.sun_path, true, 0);
    else log_event(NETWORK, NULL, "", "");
    break;
  case NETWORK:
    if (arguments[0] != AF_UNIX) log_event(NETWORK, NULL, "", "");
    break;
  case TRACE:
    if (arguments[0] != PTRACE_TRACEME || arguments[3] != 1) log_event(TRACE, NULL, "", ""); /* Not the warm shim. */
    break;
  case UNKNOWN:
    log_event(UNKNOWN, NULL, "", "");
    break;
  default:
    log_file_call(call, arguments);
  }
}

static void let_go(void) {
  struct seccomp_notif_resp response = {.id = request.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  while (ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response) < 0 && errno == EINTR) continue;
}

static bool receive(void) {
  memset(&request, 0, sizeof request);
  return !ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request);
}

/* Without a listener, every filtered call fails. So this process lets the calls go on once the worker has ended,
 * until no filtered process is left: the guardian needs them to clean up after `kill -9`. */
static int outlive_worker(void *unused) {
  setsid();
  prctl(PR_SET_NAME, "dxil-observer");
  int ended = worker_ended, low = ended < listener ? ended : listener, high = ended + listener - low;
  syscall(SYS_close_range, 0, low - 1, 0), syscall(SYS_close_range, high + 1, ~0u, 0);
  if (high > low + 1) syscall(SYS_close_range, low + 1, high - 1, 0);
  while (poll(&(struct pollfd){ended, POLLIN}, 1, -1) < 1) continue;
  let_go();
  for (struct pollfd next = {listener, POLLIN}; poll(&next, 1, -1) < 0 || !(next.revents & ~POLLIN);)
    if (next.revents && receive()) let_go();
  return 0;
}

static void *supervise(void *unused) {
  static _Alignas(16) char stack[64 << 10];
  while (sem_wait(&has_listener)) continue;
  if (listener < 0) return NULL;
  clone(outlive_worker, stack + sizeof stack, CLONE_VM, NULL);
  ioctl(listener, _IOW('!', 4, __u64), 1); /* Linux 6.6 can then hand over on one processor, which is much quicker. */
  for (;;) {
    if (!receive()) {
      if (errno == EINTR || errno == ENOENT) continue;
      return NULL;
    }
    bool is_native = request.data.arch == AUDIT_ARCH_X86_64 && request.data.nr < X32_CALLS;
    if (!is_native) log_event(UNKNOWN, NULL, "", "");
    for (const struct call *call = CALLS; is_native && call < CALLS + COUNT(CALLS); call++)
      if (call->number == request.data.nr) log_call(call, request.data.args);
    let_go();
  }
}

static int install_filter(void) {
#define LOAD(field, offset) (struct sock_filter) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field) + offset)
#define JUMP(test, value, then, otherwise) (struct sock_filter) BPF_JUMP(BPF_JMP | test | BPF_K, value, then, otherwise)
#define RETURN(action) (struct sock_filter) BPF_STMT(BPF_RET | BPF_K, action)
  enum { ROWS = COUNT(CALLS), WAIT_KILLABLE = 1 << 5 };
  struct sock_filter program[ROWS + 17] = {
    LOAD(arch, 0), JUMP(BPF_JEQ, AUDIT_ARCH_X86_64, 0, ROWS + 13), LOAD(nr, 0), JUMP(BPF_JGE, X32_CALLS, ROWS + 11, 0),
    /* Of ptrace, only the calls that start to trace. */
    JUMP(BPF_JEQ, SYS_ptrace, 0, 5), LOAD(args[0], 0), JUMP(BPF_JEQ, PTRACE_TRACEME, ROWS + 8, 0),
    JUMP(BPF_JEQ, PTRACE_ATTACH, ROWS + 7, 0), JUMP(BPF_JEQ, PTRACE_SEIZE, ROWS + 6, 0), RETURN(SECCOMP_RET_ALLOW),
    [ROWS + 10] = RETURN(SECCOMP_RET_ALLOW),
    LOAD(args[5], 4), JUMP(BPF_JEQ, MESSAGE, 0, 2), LOAD(args[5], 0), JUMP(BPF_JEQ, UNSEEN, 1, 0),
    RETURN(SECCOMP_RET_USER_NOTIF), RETURN(SECCOMP_RET_ALLOW),
  };
  for (int row = 0; row < ROWS; row++) program[10 + row] = JUMP(BPF_JEQ, CALLS[row].number, ROWS - row, 0);
  struct sock_fprog filter = {COUNT(program), program};
  int flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW | WAIT_KILLABLE, fd;
  while ((fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter)) < 0) {
    if (errno == EINVAL && flags & WAIT_KILLABLE) flags &= ~WAIT_KILLABLE; /* It came with Linux 5.19. */
    else if (errno != EACCES || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) break;
  }
  return fd;
}

/* Starts to log, for the rest of the calling thread's life. Returns 0 or an error number. */
EXPORTED int start_supervisor(const char *own_folder) {
  if (syscall(SYS_close_range, ~0u, ~0u, 0) < 0) return ENOSYS; /* Linux 5.9 has all that is needed. */
  if (folder) return EBUSY;
  folder = strdup(own_folder);
  filtered_thread = syscall(SYS_gettid);
  log_text = mmap(NULL, LOG_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (!folder || log_text == MAP_FAILED || (worker_ended = syscall(SYS_pidfd_open, getpid(), 0)) < 0) return errno;
  sigset_t all, before;
  pthread_t thread;
  sem_init(&has_listener, 0, 0);
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int error = pthread_create(&thread, NULL, supervise, NULL); /* Before the filter, which it would inherit. */
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (!error && (listener = install_filter()) < 0) error = errno;
  sem_post(&has_listener);
  return error;
}
