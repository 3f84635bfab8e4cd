/* Preloaded into a writer: stops it at the STOP_AT-th call that changes a file or a folder.
 *
 * STOP_BY is a signal's number, or 0 for a disk that is full at this call and takes no more data.
 * A process that gets as far as that call says so on its standard error.
 * With FAIL_EARLY_SYNC, the syncs during writing fail and the last ones do not.
 * With NO_LOCKS, the file system has none. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int fails(int adds_data) {
    static int calls;
    int past = ++calls - atoi(getenv("STOP_AT")), signal = atoi(getenv("STOP_BY"));
    if (past == 0) {
        fputs("stopped\n", stderr);
        if (signal) raise(signal);
    }
    if (signal || past < 0 || (past > 0 && !adds_data)) return 0;
    errno = ENOSPC;
    return 1;
}

#define WRAP(type, name, parameters, arguments, failing) \
    type name parameters { return (failing) ? -1 : ((type(*) parameters)dlsym(RTLD_NEXT, #name))arguments; }

WRAP(ssize_t, write, (int f, const void *b, size_t n), (f, b, n), f > 2 && fails(1))
WRAP(ssize_t, pwrite64, (int f, const void *b, size_t n, off64_t at), (f, b, n, at), fails(1))
WRAP(int, ftruncate64, (int f, off64_t n), (f, n), fails(0))
WRAP(int, fsync, (int f), (f), fails(0))
WRAP(int, fdatasync, (int f), (f), getenv("FAIL_EARLY_SYNC") && (errno = EIO))
WRAP(int, flock, (int f, int o), (f, o), getenv("NO_LOCKS") && (errno = ENOSYS))
WRAP(int, mkdir, (const char *p, mode_t m), (p, m), fails(0))
WRAP(int, rename, (const char *a, const char *b), (a, b), fails(0))
WRAP(int, linkat, (int f, const char *a, int g, const char *b, int o), (f, a, g, b, o), fails(0))
WRAP(int, unlink, (const char *p), (p), fails(0))
WRAP(int, unlinkat, (int f, const char *p, int o), (f, p, o), fails(0))
