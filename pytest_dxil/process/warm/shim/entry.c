/* Takes over the start of the process. */
#include "shim.h"

#include <dirent.h>
#include <dlfcn.h>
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
  syscall(SYS_writev, CONTROL_FD, parts, 2);
}

void refuse(const char *why) {
  report(REFUSED, why);
  for (;;) syscall(SYS_exit_group, 1);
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
  if (library->dlpi_name[0] != '/' && strchr(library->dlpi_name, '/'))
    refuse("it loads a library by a relative path");
  if (library->dlpi_name[0] == '/') report(FILE_READ, library->dlpi_name);
  return 0;
}

/* Forks would share the position in such a file. */
static void refuse_open_files(void) {
  DIR *folder = opendir("/proc/self/fd");
  if (!folder) refuse("/proc is not mounted");
  for (struct dirent *entry; (entry = readdir(folder));) {
    int fd = atoi(entry->d_name);
    if (fd > SHIM_FD && fd != dirfd(folder)) refuse("it keeps a file open from before main");
  }
  closedir(folder);
}

static void become_server(void) {
  end_watch();
  refuse_open_files();
  struct sigaction on_child;
  sigaction(SIGCHLD, NULL, &on_child);
  if (on_child.sa_handler != SIG_DFL) refuse("it handles SIGCHLD before main");
  prepare_arguments();
  dl_iterate_phdr(report_library, NULL);
  char pid[16];
  snprintf(pid, sizeof pid, "%d", getpid());
  report(READY, pid);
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
