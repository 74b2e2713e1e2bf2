/* The shim is preloaded into an unmodified tool. It stops the tool before main and forks it for each command.
 * native.py starts it and speaks the other end of the protocol. */
#pragma once
#define _GNU_SOURCE
#include <features.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#if !defined(__GLIBC__) || !__GLIBC_PREREQ(2, 34) || defined(__powerpc__)
#error "the shim needs glibc 2.34, and the usual signature of __libc_start_main"
#endif

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { CONTROL_FD = 3, SHIM_FD = 4, MAX_REQUEST = 64 << 10, MAX_ARGC = 255, TWIN_ARGC = 1 };

#define CANNOT_TRACE "this system does not let us trace its start"

/* What the kernel put on the stack, and the arguments that the tool gets in place of the kernel's. */
extern struct start {
  int kernel_argc;
  char **kernel_argv, **envp;
  unsigned long *auxv;
  int argc;
  char **argv;
} start;

/* entry.c. While it starts, the server reports records: a letter, a text and a NUL. */
enum record { FILE_READ = 'F', STREAM_INSPECTED = 'S', REFUSED = 'R', READY = 'P' };
void report(enum record kind, const char *text);
_Noreturn void refuse(const char *why);

/* watch.c */
void start_watch(void);
void end_watch(void);

/* arguments.c */
extern struct argc_copies {
  size_t count;
  unsigned char *low_bytes[255];
} argc_copies;
void hide_arguments(void);
void show_constructors(int argc);
void prepare_arguments(void);
void set_arguments(uint32_t argc, char *strings, uint32_t size);
void renew_random_bytes(void);

/* twin.c. Returns why the two stopped processes are not alike, or NULL. */
const char *compare_twins(pid_t server, pid_t twin);

/* binding.c */
void note_libraries(void);
void bind_functions(void);

/* serve.c. Returns only in a child, which then has a command's arguments, folder and streams. */
void serve(void);
