/* How long a source's configs last took to compile, so that after an edit the longest can start
 * first. They decide only an order, so they are named loosely and the last writer wins. */
#ifndef CACHE_DURATIONS_H
#define CACHE_DURATIONS_H

#include "base/map.h"
#include "protocol/unpack.h"

enum { DURATIONS_MOST = 4096 };

/* Zeroed is empty. */
struct durations {
    struct digest identity;
    struct map stored, added; /* from a config's number to an int64_t */
    struct arena arena;
};

/* From the last layer that has them. What cannot be read is passed over. */
void durations_load(struct durations *durations, struct strings layers,
                    const struct digest *identity);
bool durations_parse(struct durations *durations, struct bytes file);
/* The stored time, or 0. */
int64_t durations_get_us(const struct durations *durations, const char *config);
void durations_add(struct durations *durations, const char *config, int64_t time_us);
/* Writes those added, and as many of the stored ones as fit. A failure loses only them. */
void durations_save(const struct durations *durations, const char *cache_dir);
void durations_free(struct durations *durations);

#endif
