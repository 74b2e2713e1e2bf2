// The programs that the tests' RUN lines need and Windows lacks. Its file's name, or else its first argument, picks one.
#include <fcntl.h>
#include <io.h>
#include <process.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

int _dowildcard = 0;

static int run(const char *self, const char *name, int count, char **args) {
#define IS(text) (!_stricmp(name, text))
  if (IS("true")) return 0;
  if (IS("false")) return 1;
  if (IS("exit")) return strtoul(args[0], NULL, 0);
  if (IS("crash")) return *(volatile int *)8;
  if (IS("line")) return puts(GetCommandLineA()) < 0;
  if (IS("printenv")) return !getenv(args[0]) || puts(getenv(args[0])) < 0;
  if (IS("exists")) return _access(args[0], 0) != 0;
  if (IS("bash")) return strcmp(args[0], "-c") && puts("bash was given the script") >= 0;
  if (IS("head")) return putchar(getchar()) < 0;
  if (IS("sleep")) {
    Sleep(1000 * atof(args[0]));
  } else if (IS("echo")) {
    for (int i = 0; i < count; i++) printf(i ? " %s" : "%s", args[i]);
    puts("");
  } else if (IS("args")) {
    for (int i = 0; i < count; i++) printf("<%s>\n", args[i]);
  } else if (IS("seq")) {
    for (int i = 1; i <= atoi(args[0]); i++) fprintf(count > 1 ? stderr : stdout, "%d\n", i);
  } else if (IS("copy")) {
    char buffer[4096];
    for (size_t size; (size = fread(buffer, 1, sizeof buffer, stdin));) fwrite(buffer, 1, size, stdout);
  } else if (IS("both")) {
    fputs("out\n", stdout), fflush(stdout), fputs("err\n", stderr);
  } else if (IS("write")) {
    FILE *file = fopen(strchr(args[0], '=') ? strchr(args[0], '=') + 1 : args[0], "wb");
    return !file || fputs("written\n", file) < 0;
  } else if (IS("stay")) {
    printf("%d\n", _getpid()), fflush(stdout), Sleep(200000);
  } else if (IS("leave-orphan")) {
    _spawnl(_P_NOWAIT, self, "tool", "stay", NULL);
  } else if (IS("family")) {  // It, its child and an orphan each print their id and stay.
    _spawnl(_P_WAIT, self, "tool", "leave-orphan", NULL);
    _spawnl(_P_NOWAIT, self, "tool", "stay", NULL);
    return run(self, "stay", 0, NULL);
  } else {
    return fprintf(stderr, "there is no tool %s\n", name), 2;
  }
  return 0;
}

int main(int argc, char **argv) {
  char self[MAX_PATH], name[MAX_PATH];
  SetErrorMode(SEM_NOGPFAULTERRORBOX);
  for (int descriptor = 0; descriptor < 3; descriptor++) _setmode(descriptor, _O_BINARY);
  GetModuleFileNameA(NULL, self, sizeof self);
  _splitpath(self, NULL, NULL, name, NULL);
  return _stricmp(name, "tool") ? run(self, name, argc - 1, argv + 1) : run(self, argv[1], argc - 2, argv + 2);
}
