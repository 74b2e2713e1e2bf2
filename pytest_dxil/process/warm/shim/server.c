/* Takes over the start of the process, and forks it for each command. channel.py describes the protocol. */
#include "shim.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

typedef int main_function(int, char **, char **);
typedef int start_function(main_function *, int, char **, void *, void *, void *, void *);

extern void __sanitizer_set_report_path(const char *) __attribute__((weak, visibility("default")));

__attribute__((used)) static const char BUILT_FROM[] = EDITION;
static const char STOP_AFTER[] = "PYTEST_DXIL_STOP_AFTER=";

struct start start;
static main_function *real_main;
static bool fork_before_own_constructors;

void report(enum record kind, const char *text) {
  char letter = kind;
  struct iovec parts[] = {{&letter, 1}, {(void *)text, __builtin_strlen(text) + 1}};
  syscall(SYS_writev, RECORDS_FD, parts, 2);
}

void report_number(enum record kind, int number) {
  char text[16];
  snprintf(text, sizeof text, "%d", number);
  report(kind, text);
}

void refuse(const char *why) {
  report(REFUSED, why);
  for (;;) syscall(SYS_exit_group, 1);
}

/* Returns whether the whole file fitted. A NUL then ends the text. */
bool read_file(const char *path, char *text, size_t size) {
  int fd = open(path, O_RDONLY);
  ssize_t length;
  while ((length = read(fd, text, size - 1)) > 0) text += length, size -= length;
  close(fd);
  *text = 0;
  return !length && size > 1;
}

/* Linked with -z initfirst, this runs before any other constructor, libc's too. */
__attribute__((constructor)) static void before_constructors(int argc, char **argv, char **envp) {
  if (__sanitizer_set_report_path) refuse("it is built with a sanitizer");
  if (environ) refuse("one of its libraries must be initialised first");
  char **end = envp;
  while (*end) end++;
  start = (struct start){argc, argv, envp, (unsigned long *)(end + 1), 0, NULL, 0};
  /* native.py puts its variables last, and this one is the first of them. */
  while (strncmp(*--end, STOP_AFTER, sizeof STOP_AFTER - 1)) *end = NULL;
  fork_before_own_constructors = strstr(*end, "=libraries");
  if (CAN_PAUSE && strstr(*end, "=main")) start.calls_before_pause = -1;
  *end = NULL;
  note_libraries();
  hide_arguments();
  start_watch();
}

enum { STDIN, STDOUT, STDERR, FOLDER, REPLY, DESCRIPTORS };
enum { MAX_CHILDREN = 256, FORKS_BEFORE_BINDING = 6 };

static struct {
  int32_t umask, core; /* Either may be -1. */
  uint32_t argc; /* 0 if it is no command, but brings an image as its input. */
  union {
    char strings[MAX_REQUEST];
    struct {
      uint64_t address, size;
    } image;
  };
} request;
static uint32_t request_size;

/* Entry 0 is the control socket. */
static struct pollfd watched[1 + MAX_CHILDREN] = {{CONTROL_FD, POLLIN, 0}};
static struct child {
  pid_t pid;
  int reply;
} children[1 + MAX_CHILDREN];
static nfds_t count = 1;

static bool receive(int fds[DESCRIPTORS]) {
  _Alignas(struct cmsghdr) char space[CMSG_SPACE(DESCRIPTORS * sizeof(int))];
  struct iovec head = {&request_size, sizeof request_size};
  struct msghdr message = {.msg_iov = &head, .msg_iovlen = 1, .msg_control = space, .msg_controllen = sizeof space};
  if (recvmsg(CONTROL_FD, &message, MSG_WAITALL) != sizeof request_size || message.msg_flags & MSG_CTRUNC) return false;
  if (!CMSG_FIRSTHDR(&message) || request_size > sizeof request) return false;
  memcpy(fds, CMSG_DATA(CMSG_FIRSTHDR(&message)), DESCRIPTORS * sizeof(int));
  return recv(CONTROL_FD, &request, request_size, MSG_WAITALL) == (ssize_t)request_size;
}

static void reply(int socket, int32_t value) { send(socket, &value, sizeof value, MSG_NOSIGNAL); }

static void reap(nfds_t index) {
  int status;
  if (waitpid(children[index].pid, &status, 0) > 0)
    reply(children[index].reply, WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
  close(children[index].reply);
  close(watched[index].fd);
  count--;
  watched[index] = watched[count];
  children[index] = children[count];
}

/* cores.py says why. The server keeps to its worker's core, and a command only begins there. */
static cpu_set_t all_cores;
static int own_core = -1;

static void move_to(int core) {
  if (core == own_core || core < 0 || !CPU_ISSET(core, &all_cores)) return;
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(core, &one);
  if (!sched_setaffinity(0, sizeof one, &one)) own_core = core;
}

static void enter_command(const int fds[DESCRIPTORS]) {
  if (own_core >= 0) sched_setaffinity(0, sizeof all_cores, &all_cores);
  if (fchdir(fds[FOLDER]) < 0) _exit(127);
  for (int stream = STDIN; stream <= STDERR; stream++) dup2(fds[stream], stream);
  closefrom(CONTROL_FD);
  if (request.umask >= 0) umask(request.umask);
  set_arguments(request.argc, request.strings, (char *)&request + request_size - request.strings);
  if (is_observed()) dxil_after_fork();
  errno = 0;
}

/* images.py says why. The image has the very bytes that it replaces. */
static void map_image(const int fds[DESCRIPTORS]) {
  size_t size = request.image.size;
  void *image = mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fds[STDIN], 0);
  if (image != MAP_FAILED &&
      mremap(image, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)request.image.address) == MAP_FAILED)
    _exit(1); /* The old pages may be gone. */
  for (int i = 0; i < DESCRIPTORS; i++) close(fds[i]);
}

static void serve(void) {
  sched_getaffinity(0, sizeof all_cores, &all_cores); /* With over 1,024 cores it stays empty. */
  for (uint64_t forks = 0;;) {
    watched[0].events = count < COUNT(watched) ? POLLIN : 0;
    if (poll(watched, count, -1) < 0) continue;
    for (nfds_t index = count - 1; index > 0; index--)
      if (watched[index].revents) reap(index);
    if (!watched[0].revents) continue;

    int fds[DESCRIPTORS];
    if (count == COUNT(watched) || !receive(fds)) {
      while (count > 1) reap(count - 1);
      _exit(0);
    }
    if (!request.argc) {
      map_image(fds);
      continue;
    }
    reply(fds[REPLY], 0);
    move_to(request.core);
    if (++forks == FORKS_BEFORE_BINDING && !start.calls_before_pause) bind_functions();
    if (is_observed()) dxil_before_fork();
    pid_t pid = _Fork(); /* Not fork(): the tool's pthread_atfork handlers would see a fork that it never made. */
    if (pid == 0) return enter_command(fds);
    for (int i = STDIN; i <= FOLDER; i++) close(fds[i]);
    int pidfd = pid < 0 ? -1 : syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0) {
      close(fds[REPLY]);
      continue;
    }
    watched[count] = (struct pollfd){pidfd, POLLIN, 0};
    children[count++] = (struct child){pid, fds[REPLY]};
  }
}

static int report_library(struct dl_phdr_info *library, size_t size, void *unused) {
  const char *name = library->dlpi_name;
  if (name[0] == '/') report(FILE_READ, name);
  else if (name[0] && !access(name, F_OK)) refuse("it loads a library by a relative path"); /* The vDSO is no file. */
  return 0;
}

/* Forks would share the position in such a file. */
static void refuse_open_files(void) {
  _Alignas(struct dirent64) static char entries[1024];
  int folder = open("/proc/self/fd", O_RDONLY);
  ssize_t size = getdents64(folder, entries, sizeof entries);
  if (size < 0) refuse("/proc is not mounted");
  for (char *at = entries; at < entries + size; at += ((struct dirent64 *)at)->d_reclen) {
    int fd = atoi(((struct dirent64 *)at)->d_name);
    if (fd > RECORDS_FD && fd != folder) refuse("it keeps a file open from before main");
  }
  close(folder);
}

void become_server(void) {
  end_watch();
  refuse_open_files();
  struct sigaction on_child;
  sigaction(SIGCHLD, NULL, &on_child);
  if (on_child.sa_handler != SIG_DFL) refuse("it handles SIGCHLD before main");
  prepare_arguments();
  dl_iterate_phdr(report_library, NULL);
  report_number(CALLS_IN_MAIN, start.calls_before_pause);
  report_number(SERVER, getpid());
  report(DONE, "");
  close(RECORDS_FD);
  serve();
}

static int serve_then_main(int argc, char **argv, char **envp) {
  if (start.calls_before_pause) await_pause(__builtin_dwarf_cfa());
  else become_server();
  return real_main(start.argc, start.argv, environ);
}

__attribute__((visibility("default"))) int __libc_start_main(main_function *main, int argc, char **argv, void *init,
                                                            void *fini, void *loader_fini, void *stack_end) {
  start_function *real_start = dlsym(RTLD_NEXT, "__libc_start_main");
  if (fork_before_own_constructors) {
    become_server();
    return real_start(main, start.argc, start.argv, init, fini, loader_fini, stack_end);
  }
  real_main = main;
  return real_start(serve_then_main, start.argc, start.argv, init, fini, loader_fini, stack_end);
}
