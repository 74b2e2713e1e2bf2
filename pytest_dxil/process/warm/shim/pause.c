/* An MLIR tool's main registers every pass and dialect before it reads its arguments. So the server may go on into main
 * for as long as that only asks for memory. A first run, the probe, counts those calls. After the last of them the
 * server gets a signal and serves in the handler, from which each fork returns.
 *
 * The twins pause at the same call. Besides their memory, they must agree on their stack and their registers. */
#include "shim.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { RED_ZONE = 128 };

struct range live_state[3];
static struct sigaction usual_action;

bool is_for_memory(uint64_t call, const uint64_t *args) {
  return call == SYS_brk || call == SYS_munmap || call == SYS_mremap ||
         (call == SYS_mmap && args[3] == (MAP_PRIVATE | MAP_ANONYMOUS));
}

/* It has as a rule interrupted malloc(), so nothing here may call that. */
static void serve_in_pause(int number, siginfo_t *info, void *context) {
  int error = errno;
#ifdef __x86_64__
  mcontext_t *saved = &((ucontext_t *)context)->uc_mcontext;
  live_state[0] = (struct range){context, (char *)&saved->fpregs};
  live_state[1] = (struct range){(char *)saved->fpregs, (char *)(saved->fpregs->_xmm + COUNT(saved->fpregs->_xmm))};
  live_state[2].first = (char *)saved->gregs[REG_RSP] - RED_ZONE;
#endif
  become_server();
  sigaction(PAUSE_SIGNAL, &usual_action, NULL);
  errno = error;
}

void await_pause(void *end_of_stack) {
  live_state[2].end = end_of_stack;
  struct sigaction action = {.sa_sigaction = serve_in_pause, .sa_flags = SA_SIGINFO};
  sigaction(PAUSE_SIGNAL, &action, &usual_action);
  syscall(SYS_close, START_OF_MAIN);
  errno = 0;
}
