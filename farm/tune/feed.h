/* Compiles one problem's configs a few at a time, while earlier ones are still compiling. Each
 * handful is a sweep, which is freed as soon as its results are in. */
#ifndef FARM_TUNE_FEED_H
#define FARM_TUNE_FEED_H

#include "farm/sweep/probe_policy.h"
#include "farm/sweep/twin_policy.h"
#include "farm/tune/run.h"

struct feed_part {
    kfarm_sweep *sweep;
    size_t taken; /* of its results */
};

/* A config that has been submitted, and has no result yet. */
struct feed_wait {
    struct tune_config *config;
    int64_t since_us;
};

struct feed {
    kfarm_tuning *tuning;
    struct problem *problem;
    size_t workers;
    kfarm_sweep *reference; /* one that has the problem's reference, once any config is built */
    config_list failed;     /* those that did not build; the caller empties it */
    struct probe_policy probes;
    struct twin_policy twins;
    ARRAY(struct feed_wait) waits;
    ARRAY(int64_t) compiles_us; /* from submission to binary, in ascending order */

    ARRAY(struct feed_part) parts;
    struct pool *pool;
    int64_t workers_before;
    int wake_fd;
};

bool feed_open(struct feed *feed, kfarm_tuning *tuning, struct problem *problem);
bool feed_submit(struct feed *feed, const size_t *points, size_t count);
/* Moves finished results to the problem's `arrived` or to `failed`, waiting briefly if told to. */
bool feed_collect(struct feed *feed, bool wait);
/* The median of `compiles_us`, or 0 if that is empty. */
int64_t feed_usual_us(const struct feed *feed);
/* Cancels what is still compiling. Call it even if opening failed. */
void feed_close(struct feed *feed);

#endif
