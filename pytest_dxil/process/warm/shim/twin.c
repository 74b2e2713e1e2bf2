/* Not all that a process can learn needs a system call: RDSEED and RDTSC do not, nor does argc. So the constructors
 * also run in a twin of the server, which has another argc. The two must end up with the same memory. */
#include "shim.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { CHUNK = 1 << 16, MOST_BYTES = 1 << 30 };

static const char DIFFERENT[] = "it takes a random seed, the time or the number of its arguments before main";

extern char __ehdr_start[] __attribute__((visibility("hidden"))), _end[] __attribute__((visibility("hidden")));

static bool is_bookkeeping(const char *address) {
  const uint32_t *thread_size = dlsym(RTLD_DEFAULT, "_thread_db_sizeof_pthread");
  const char *thread = (char *)pthread_self(); /* It holds the thread's id, and the number of its processor. */
  return (address >= __ehdr_start && address < _end) ||
         (thread_size && address >= thread && address < thread + *thread_size);
}

static bool read_memory(pid_t pid, char *address, unsigned char *copy, size_t size) {
  return process_vm_readv(pid, &(struct iovec){copy, size}, 1, &(struct iovec){address, size}, 1, 0) == (ssize_t)size;
}

static const char *compare_range(pid_t server, pid_t twin, char *first, char *end) {
  static unsigned char ours[CHUNK], theirs[CHUNK];
  if (end - first > MOST_BYTES) return "it takes over 1 GB of memory before main";
  for (; first < end; first += CHUNK) {
    size_t size = end - first < CHUNK ? end - first : CHUNK;
    if (!read_memory(server, first, ours, size)) return CANNOT_TRACE;
    if (!read_memory(twin, first, theirs, size)) return DIFFERENT;
    if (!memcmp(ours, theirs, size)) continue;
    for (size_t at = 0; at < size; at++) {
      if (ours[at] == theirs[at] || is_bookkeeping(first + at)) continue;
      /* A copy of argc, whether kept on purpose or left in some padding, can be set in each fork. */
      if (ours[at] != MAX_ARGC || theirs[at] != TWIN_ARGC || argc_copies.count == COUNT(argc_copies.low_bytes))
        return DIFFERENT;
      argc_copies.low_bytes[argc_copies.count++] = (unsigned char *)first + at;
    }
  }
  return NULL;
}

const char *compare_twins(pid_t server, pid_t twin) {
  static char line[8192];
  snprintf(line, sizeof line, "/proc/%d/maps", server);
  FILE *maps = fopen(line, "r");
  if (!maps) return CANNOT_TRACE;
  while (fgets(line, sizeof line, maps)) {
    char *rest, *first = (char *)strtoull(line, &rest, 16), *end = (char *)strtoull(rest + 1, &rest, 16);
    bool is_written = rest[2] == 'w' || (rest[1] == 'r' && !strpbrk(rest, "/["));
    const char *fault = is_written && !strstr(rest, " [stack]") ? compare_range(server, twin, first, end) : NULL;
    if (fault) return fault;
  }
  struct iovec copies = {&argc_copies, sizeof argc_copies};
  return process_vm_writev(server, &copies, 1, &copies, 1, 0) < 0 ? CANNOT_TRACE : NULL;
}
