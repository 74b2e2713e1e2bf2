/* Not all that a process can learn needs a system call: RDSEED and RDTSC do not, nor does argc. So the constructors
 * also run in a twin of the server for each argc that commands have. All must end up with the same memory, but for
 * copies of argc, which each fork sets. Clang's library makes such copies by accident, in the padding of its tables. */
#include "shim.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

enum { CHUNK = 1 << 16, MOST_BYTES = 1 << 30 };

static const char DIFFERENT[] = "it takes a random seed, the time or the number of its arguments before main";

extern char __ehdr_start[] __attribute__((visibility("hidden"))), _end[] __attribute__((visibility("hidden")));

static const uint32_t *thread_size;
static bool knows_copies;

/* A search leaves traces in the loader's memory, so there can be none between two forks. */
void prepare_twins(void) { thread_size = dlsym(RTLD_DEFAULT, "_thread_db_sizeof_pthread"); }

static bool is_bookkeeping(const char *address) {
  const char *thread = (char *)pthread_self(); /* It holds the thread's id, and the number of its processor. */
  return (address >= __ehdr_start && address < _end) ||
         (thread_size && address >= thread && address < thread + *thread_size);
}

static bool read_memory(pid_t pid, char *address, unsigned char *copy, size_t size) {
  return process_vm_readv(pid, &(struct iovec){copy, size}, 1, &(struct iovec){address, size}, 1, 0) == (ssize_t)size;
}

static const char *compare_range(pid_t model, pid_t twin, int argc, char *first, char *end) {
  static unsigned char expected[CHUNK], found[CHUNK];
  if (end - first > MOST_BYTES) return "it takes over 1 GB of memory before main";
  for (; first < end; first += CHUNK) {
    size_t size = end - first < CHUNK ? end - first : CHUNK;
    if (first >= __ehdr_start && first + size <= _end) continue;
    if (!read_memory(model, first, expected, size)) return CANNOT_TRACE;
    if (!read_memory(twin, first, found, size)) return DIFFERENT;
    for (size_t i = 0; i < argc_copies.count; i++) {
      size_t at = (char *)argc_copies.low_bytes[i] - first;
      if (at < size) expected[at] = argc;
    }
    if (!memcmp(expected, found, size)) continue;
    for (size_t at = 0; at < size; at++) {
      if (expected[at] == found[at] || is_bookkeeping(first + at)) continue;
      bool is_copy = !knows_copies && expected[at] == SERVER_ARGC && found[at] == argc;
      if (!is_copy || argc_copies.count == COUNT(argc_copies.low_bytes)) return DIFFERENT;
      argc_copies.low_bytes[argc_copies.count++] = (unsigned char *)first + at;
    }
  }
  return NULL;
}

/* Returns why the two stopped processes are not alike, or NULL. The first model is the server, which is then told
 * where the copies of argc are. */
const char *compare_twins(pid_t model, pid_t twin, int argc) {
  static char path[32], maps[1 << 20];
  snprintf(path, sizeof path, "/proc/%d/maps", model);
  if (!read_file(path, maps, sizeof maps)) return CANNOT_TRACE;
  for (char *lines = maps, *line; *(line = strsep(&lines, "\n"));) {
    char *rest, *first = (char *)strtoull(line, &rest, 16), *end = (char *)strtoull(rest + 1, &rest, 16);
    bool is_written = rest[2] == 'w' || (rest[1] == 'r' && !strpbrk(rest, "/["));
    const char *fault = is_written && !strstr(rest, " [stack]") ? compare_range(model, twin, argc, first, end) : NULL;
    if (fault) return fault;
  }
  struct iovec copies = {&argc_copies, sizeof argc_copies};
  if (!knows_copies && process_vm_writev(model, &copies, 1, &copies, 1, 0) < 0) return CANNOT_TRACE;
  knows_copies = true;
  return NULL;
}
