/* What this process may use of the machine. */
#ifndef FARM_POOL_CAPACITY_H
#define FARM_POOL_CAPACITY_H

#include <stdint.h>

enum { CAPACITY_MAX_CPUS = 8192 };

struct capacity {
    int cpus;             /* at least 1 */
    int64_t memory_bytes; /* that can still be taken; 0 if unknown */
};

/* Fills in the ids of the CPUs that this thread may run on, and returns how many: at least 1. */
int capacity_cpu_ids(int ids[CAPACITY_MAX_CPUS]);
/* Narrows `cpus` by the cgroup limits and reads free memory, from /proc and /sys under `root`,
 * which is "" for the machine's own. */
struct capacity capacity_read(const char *root, int cpus);
int capacity_workers(struct capacity capacity);

#endif
