/* Takes over the start of the process. */
#include "shim.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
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
  start = (struct start){argc, argv, envp, (unsigned long *)(end + 1), 0, NULL};
  /* native.py puts its variables last, and this one is the first of them. */
  while (strncmp(*--end, STOP_AFTER, sizeof STOP_AFTER - 1)) *end = NULL;
  fork_before_own_constructors = strstr(*end, "=libraries");
  *end = NULL;
  note_libraries();
  hide_arguments();
  start_watch();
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

static void become_server(void) {
  end_watch();
  refuse_open_files();
  struct sigaction on_child;
  sigaction(SIGCHLD, NULL, &on_child);
  if (on_child.sa_handler != SIG_DFL) refuse("it handles SIGCHLD before main");
  prepare_arguments();
  dl_iterate_phdr(report_library, NULL);
  report_number(SERVER, getpid());
  report(DONE, "");
  close(RECORDS_FD);
  serve();
}

static int serve_then_main(int argc, char **argv, char **envp) {
  become_server();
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
