/* The shim is preloaded into an unmodified tool. It stops the tool before main and forks it for each command.
 * native.py starts it and speaks the other end of the protocol.
 *
 * It takes nothing from malloc(), so that a fork's heap is laid out as a new process's would be. */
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

enum { CONTROL_FD = 3, SHIM_FD, RECORDS_FD };
enum { MAX_REQUEST = 64 << 10, SERVER_ARGC = 255 }; /* Every command has fewer arguments. */

/* What the kernel put on the stack, and the arguments that the tool gets in place of the kernel's. */
extern struct start {
  int kernel_argc;
  char **kernel_argv, **envp;
  unsigned long *auxv;
  int argc;
  char **argv;
} start;

/* server.c. A record is a letter, a text and a NUL. tool.py reads them. */
enum record { FILE_READ = 'F', STREAM_INSPECTED = 'S', SERVER = 'P', HELPER = 'H', REFUSED = 'R', DONE = 'D' };
void report(enum record kind, const char *text);
void report_number(enum record kind, int number);
_Noreturn void refuse(const char *why);
bool read_file(const char *path, char *text, size_t size);

/* In observe/native/breakpoints.c, which is preloaded too while footprints are recorded. */
__attribute__((weak, visibility("default"))) void dxil_before_fork(void), dxil_after_fork(void);
static inline bool is_observed(void) { return dxil_after_fork; }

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

/* binding.c */
void note_libraries(void);
void bind_functions(void);
