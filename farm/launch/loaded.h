/* A kernel in the host's context. */
#ifndef FARM_LAUNCH_LOADED_H
#define FARM_LAUNCH_LOADED_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "base/arena.h"
#include "farm/launch/context.h"
#include "kfarm.h"

struct kfarm_kernel {
    kfarm_kernel_info info;
    kfarm_kernel_options options;
    struct arena arena;
    pid_t owner;
    int device; /* whose primary context it holds, or -1 */

    pthread_mutex_t lock; /* for raising these two */
    atomic_uint opted_shared_bytes;
    atomic_bool opted_large_clusters;
};

#endif
