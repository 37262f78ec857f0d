/* The shared libraries that a module loads, such as cuBLAS. They decide its results as much as its
 * own bytes do. */
#ifndef FARM_TUNE_LIBRARIES_H
#define FARM_TUNE_LIBRARIES_H

#include "farm/tune/tuning.h"

struct libraries {
    bool any;     /* false for a kernel, and for a module that needs only the runtimes */
    bool unknown; /* this machine lacks one, or is not the one that is answered for */
    struct digest digest;
    const char *clash; /* one that is another file for another of the tuning's modules, or null */
};

/* Of an artifact, which may be null. They are looked at once in a tuning. */
struct libraries libraries_of(kfarm_tuning *tuning, const char *artifact);

#endif
