/* The shim is preloaded into an unmodified tool. It stops the tool before that reads its arguments, and forks it for
 * each command. native.py starts it and speaks the other end of the protocol.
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
  long calls_before_pause; /* 0 if the server stops before main, and negative until the probe has counted them. */
} start;

/* server.c. A record is a letter, a text and a NUL. tool.py reads them. */
enum record {
  FILE_READ = 'F', STREAM_INSPECTED = 'S', CALLS_IN_MAIN = 'M', SERVER = 'P', HELPER = 'H', REFUSED = 'R', DONE = 'D'
};
void report(enum record kind, const char *text);
void report_number(enum record kind, int number);
_Noreturn void refuse(const char *why);
bool read_file(const char *path, char *text, size_t size);
void become_server(void); /* Returns only in a child, which then has a command's arguments, folder and streams. */

/* In observe/native/breakpoints.c, which is preloaded too while footprints are recorded. */
__attribute__((weak, visibility("default"))) void dxil_before_fork(void), dxil_after_fork(void);
static inline bool is_observed(void) { return dxil_after_fork; }

/* watch.c. The marks are given to close(), as no real descriptor can be. */
enum mark { END_OF_WATCH = -0x0d871, START_OF_MAIN };
void start_watch(void);
void end_watch(void);

/* pause.c */
#ifdef __x86_64__
enum { CAN_PAUSE = true };
#else
enum { CAN_PAUSE = false }; /* It knows no other machine's registers. */
#endif
enum { PAUSE_SIGNAL = 63 }; /* A real-time signal. */
extern struct range {
  char *first, *end;
} live_state[3];
bool is_for_memory(uint64_t call, const uint64_t *args);
void await_pause(void *end_of_stack);

/* arguments.c */
extern struct copies { /* The places that hold argc's low byte, or the thread's id, as a recursive lock does. */
  size_t count;
  struct copy {
    char *address;
    bool is_thread;
  } list[255];
} copies;
void hide_arguments(void);
void show_constructors(int argc);
void prepare_arguments(void);
void fill_copy(const struct copy *copy, void *place, int argc, pid_t thread);
void set_arguments(uint32_t argc, char *strings, uint32_t size);
void renew_random_bytes(void);

/* binding.c */
void note_libraries(void);
void bind_functions(void);
bool can_bind_before_constructors(void);
