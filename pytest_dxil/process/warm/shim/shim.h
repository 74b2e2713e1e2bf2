/* The shim is preloaded into an unmodified tool. It stops the tool before main and forks it for each command.
 * native.py starts it and speaks the other end of the protocol. */
#pragma once
#define _GNU_SOURCE
#include <features.h>
#include <stdbool.h>
#include <stdint.h>

#if !defined(__GLIBC__) || !__GLIBC_PREREQ(2, 34) || defined(__powerpc__)
#error "the shim needs glibc 2.34, and the usual signature of __libc_start_main"
#endif

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { CONTROL_FD = 3, SHIM_FD = 4, MAX_REQUEST = 64 << 10 };

/* What the kernel put on the stack. */
struct start {
  int argc;
  char **argv, **envp;
  unsigned long *auxv;
};

/* entry.c. While it starts, the server reports records: a letter, a text and a NUL. */
enum record { FILE_READ = 'F', STREAM_INSPECTED = 'S', REFUSED = 'R', READY = 'P' };
void report(enum record kind, const char *text);
_Noreturn void refuse(const char *why);

/* watch.c */
void start_watch(void);
void end_watch(void);

/* arguments.c */
void hide_arguments(struct start *start);
void prepare_arguments(const struct start *start);
void set_arguments(struct start *start, uint32_t argc, char *strings, uint32_t size);

/* memory.c */
void use_huge_pages(void);

/* serve.c. Returns only in a child, which then has a command's arguments, folder and streams. */
void serve(struct start *start);
