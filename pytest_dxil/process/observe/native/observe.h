/* What the two libraries share. `_observer` is loaded into the worker: supervisor.c, image.c and digest.c.
 * `_breakpoints` is preloaded into the tools. */
#pragma once
#define _GNU_SOURCE
#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#ifndef __x86_64__
#error "tests are observed on x86-64 only"
#endif

#define EXPORTED __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { PAGE = 4096, BREAKPOINT = 0xcc };

/* No system call that names a path has a sixth argument. A tool tells the supervisor something by passing one. */
#define MESSAGE 0x6478696c
enum message { UNSEEN = 1, WANTS_PLAN, HAS_BREAKPOINTS, SEEKS_SYMBOL };

/* A plan is a file: this, the first byte of each function, and from `code_offset` the code with its breakpoints. */
struct plan {
  uint32_t count, code_address, code_size, code_offset;
  uint32_t starts[];
};

static inline bool starts_with(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

static inline long long nanoseconds(struct timespec time) { return time.tv_sec * 1000000000LL + time.tv_nsec; }

/* Plans and hits are named after the version of the file that they describe. */
static inline void name_after(char path[static PAGE], const char *folder, const char *kind, const struct stat *file) {
  snprintf(path, PAGE, "%s/%s%lld-%lu", folder, kind, nanoseconds(file->st_ctim), file->st_ino);
}

static inline uint64_t mix(uint64_t hash, uint64_t value) {
  __uint128_t product = (__uint128_t)((hash ^ value) + 0x9e3779b97f4a7c15) * 0xe7037ed1a0b428db;
  return ((uint64_t)product ^ (uint64_t)(product >> 64)) + hash;
}

static inline uint64_t mix_bytes(uint64_t hash, const void *bytes, size_t size) {
  uint64_t word;
  for (hash = mix(hash, size); size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
    memcpy(&word, bytes, sizeof word);
    hash = mix(hash, word);
  }
  word = 0;
  memcpy(&word, bytes, size);
  return mix(hash, word);
}

static inline uint64_t hash_text(const char *text) { return mix_bytes(0, text, strlen(text)); }

/* image.c. An image is an executable or a shared library. */
struct symbol {
  uint32_t start, end, name, file; /* `name` and `file` are places in the image's `names`. */
  bool is_function;
};

struct image {
  int fd;
  Elf64_Ehdr head;
  Elf64_Phdr code, stack;
  Elf64_Shdr *sections;
  char *section_names, *names;
  uint32_t top; /* The end of its addresses. */
  struct symbol *symbols; /* By address. Of those with one address, only one is kept. */
  size_t symbol_count, function_count;
  bool has_files; /* The names of its source files, which go when local symbols are removed. */
};

const char *open_image(struct image *image, const char *path);
void close_image(struct image *image);
void *read_section(const struct image *image, size_t index);
void write_plan(const char *path, const char *plan_path);

/* x86.c */
struct instruction {
  uint8_t size; /* 0 if it is not known. */
  uint8_t field, field_size; /* Where it holds a distance from its own end, if it does. */
  uint8_t reads; /* At most so many bytes at that distance. 0 if it jumps there, or takes the address. */
  bool is_padding, takes_address;
};

struct instruction decode(const uint8_t *code);
