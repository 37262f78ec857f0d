/* The leading directives of a source that no hidden param can affect: what can go in a precompiled
 * header, ahead of the params' definitions. */
#ifndef WORKER_COMPILE_PRELUDE_H
#define WORKER_COMPILE_PRELUDE_H

#include "cache/scan.h"

/* Zeroed is empty. */
struct prelude {
    struct buf head;   /* the directives, each on its own line of the source */
    struct buf rest;   /* the source with those blanked */
    struct map misses; /* paths whose absence decided what is in it */
    bool is_heavy;     /* parsing it takes long enough for a precompiled header to pay */
};

/* `extra` are toolkit headers to put first. */
void prelude_find(struct prelude *prelude, const struct search *search, struct bytes text,
                  struct kwargs hidden, struct strings extra);
void prelude_free(struct prelude *prelude);

#endif
