/* While a compile is observed, NVRTC reads its headers from a snapshot, and each path that it
 * tries is noted. So an entry is keyed by the very bytes it was built from. */
#ifndef WORKER_COMPILE_OBSERVE_H
#define WORKER_COMPILE_OBSERVE_H

#include <stdio.h>

#include "worker/compile/shield.h"

struct observation {
    const struct shield *shield;
    const char *own_dir; /* holds the compiler's own files, which are not inputs; may be null */
    struct map *paths;   /* gets the absolute paths that were tried */
    int trouble;         /* an errno, if a file could not be served */
};

void observe_begin(struct observation *observation);
void observe_end(void);

/* For interpose.c. False means that the call is libc's to answer. */
bool observe_fopen(const char *path, const char *mode, FILE **stream);
bool observe_stat(const char *path, struct stat *status, int *result);

#endif
