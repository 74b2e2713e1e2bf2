/* Keeps the objects of a Python server in huge pages, which each fork copies at once.
 *
 * Python's exit writes to nearly every object. Copied on demand, they would cost a fault for each 4 kB.
 * Only the server runs this allocator. A command has Python's own, which unmaps an empty arena as ever. */
#define _GNU_SOURCE
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

enum { ARENA = 1 << 20, HUGE_PAGE = 2 * ARENA, MOST_PAGES = 256 };

/* PyObjectArenaAllocator. Python's headers show it only to a build for one version. */
struct allocator {
  void *context;
  void *(*allocate)(void *context, size_t size);
  void (*release)(void *context, void *block, size_t size);
};
void PyObject_GetArenaAllocator(struct allocator *), PyObject_SetArenaAllocator(struct allocator *);

static struct allocator usual;
static char *pages[MOST_PAGES], *second_half; /* A page is listed while it is mapped whole. */
static size_t count;

static char *map_huge_page(void) {
  char *room = mmap(NULL, 2 * HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) return NULL;
  size_t before = -(uintptr_t)room % HUGE_PAGE;
  if (before) munmap(room, before);
  munmap(room + before + HUGE_PAGE, HUGE_PAGE - before);
  madvise(room + before, HUGE_PAGE, MADV_HUGEPAGE);
  return room + before;
}

static void *allocate(void *context, size_t size) {
  if (size != ARENA) return usual.allocate(context, size); /* Python's stack comes from here too. */
  char *arena = second_half;
  second_half = NULL;
  if (!arena && count < MOST_PAGES && (arena = map_huge_page())) second_half = (pages[count++] = arena) + ARENA;
  return arena ? arena : usual.allocate(context, size);
}

static void release(void *context, void *block, size_t size) {
  for (size_t i = 0; i < count; i++)
    if ((uintptr_t)block - (uintptr_t)pages[i] < HUGE_PAGE) pages[i] = pages[--count];
  usual.release(context, block, size);
}

void use_huge_pages(void) {
  PyObject_GetArenaAllocator(&usual);
  PyObject_SetArenaAllocator(&(struct allocator){usual.context, allocate, release});
}

/* In a fork, while it has one thread. A page that cannot be copied now is copied on demand. */
void leave_server(int copies) {
  PyObject_SetArenaAllocator(&usual);
  for (char *copy; copies && count && (copy = map_huge_page()); count--) {
    char *page = pages[count - 1];
    if (mremap(memcpy(copy, page, HUGE_PAGE), HUGE_PAGE, HUGE_PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, page) != page)
      munmap(copy, HUGE_PAGE);
  }
}
