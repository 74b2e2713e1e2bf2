/* The fork server. channel.py describes the requests and the replies. */
#include "shim.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STDIN, STDOUT, STDERR, FOLDER, REPLY, DESCRIPTORS };
enum { MAX_CHILDREN = 256, FORKS_BEFORE_BINDING = 16 };

static struct {
  int32_t umask;
  uint32_t argc; /* 0 if it is no command, but brings an image as its input. */
  union {
    char strings[MAX_REQUEST];
    struct {
      uint64_t address, size, protection;
    } image;
  };
} request;
static uint32_t request_size;

/* Entry 0 is the control socket. */
static struct pollfd watched[1 + MAX_CHILDREN] = {{CONTROL_FD, POLLIN, 0}};
static struct child {
  pid_t pid;
  int reply;
} children[1 + MAX_CHILDREN];
static nfds_t count = 1;

static bool receive(int fds[DESCRIPTORS]) {
  _Alignas(struct cmsghdr) char space[CMSG_SPACE(DESCRIPTORS * sizeof(int))];
  struct iovec head = {&request_size, sizeof request_size};
  struct msghdr message = {.msg_iov = &head, .msg_iovlen = 1, .msg_control = space, .msg_controllen = sizeof space};
  if (recvmsg(CONTROL_FD, &message, MSG_WAITALL) != sizeof request_size || message.msg_flags & MSG_CTRUNC) return false;
  if (!CMSG_FIRSTHDR(&message) || request_size > sizeof request) return false;
  memcpy(fds, CMSG_DATA(CMSG_FIRSTHDR(&message)), DESCRIPTORS * sizeof(int));
  return recv(CONTROL_FD, &request, request_size, MSG_WAITALL) == (ssize_t)request_size;
}

static void reply(int socket, int32_t value) { send(socket, &value, sizeof value, MSG_NOSIGNAL); }

static void reap(nfds_t index) {
  int status;
  if (waitpid(children[index].pid, &status, 0) > 0)
    reply(children[index].reply, WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
  close(children[index].reply);
  close(watched[index].fd);
  count--;
  watched[index] = watched[count];
  children[index] = children[count];
}

static void enter_command(const int fds[DESCRIPTORS]) {
  if (fchdir(fds[FOLDER]) < 0) _exit(127);
  for (int stream = STDIN; stream <= STDERR; stream++) dup2(fds[stream], stream);
  closefrom(CONTROL_FD);
  if (request.umask >= 0) umask(request.umask);
  set_arguments(request.argc, request.strings, (char *)&request + request_size - request.strings);
  errno = 0;
}

/* images.py says why. The image has the very bytes that it replaces. */
static void map_image(const int fds[DESCRIPTORS]) {
  size_t size = request.image.size;
  void *image = mmap(NULL, size, request.image.protection, MAP_PRIVATE, fds[STDIN], 0);
  if (image != MAP_FAILED &&
      mremap(image, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)request.image.address) == MAP_FAILED)
    _exit(1); /* The old pages may be gone. */
  for (int i = 0; i < DESCRIPTORS; i++) close(fds[i]);
}

void serve(void) {
  for (uint64_t forks = 0;;) {
    watched[0].events = count < COUNT(watched) ? POLLIN : 0;
    if (poll(watched, count, -1) < 0) continue;
    for (nfds_t index = count - 1; index > 0; index--)
      if (watched[index].revents) reap(index);
    if (!watched[0].revents) continue;

    int fds[DESCRIPTORS];
    if (count == COUNT(watched) || !receive(fds)) {
      while (count > 1) reap(count - 1);
      _exit(0);
    }
    if (!request.argc) {
      map_image(fds);
      continue;
    }
    reply(fds[REPLY], 0);
    if (++forks == FORKS_BEFORE_BINDING) bind_functions();
    pid_t pid = _Fork(); /* Not fork(): the tool's pthread_atfork handlers would see a fork that it never made. */
    if (pid == 0) return enter_command(fds);
    for (int i = STDIN; i <= FOLDER; i++) close(fds[i]);
    int pidfd = pid < 0 ? -1 : syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0) {
      close(fds[REPLY]);
      continue;
    }
    watched[count] = (struct pollfd){pidfd, POLLIN, 0};
    children[count++] = (struct child){pid, fds[REPLY]};
  }
}
