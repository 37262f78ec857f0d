/* Most params are hidden from toolkit headers (shield.h). A switch is one that the toolkit is meant
 * to see, such as NDEBUG: it goes on the command line, as -D. They are learnt from the headers
 * that compiles read. */
#ifndef WORKER_COMPILE_SWITCHES_H
#define WORKER_COMPILE_SWITCHES_H

#include "cache/scan.h"

/* For one program and one list of macro names. Zeroed is empty. */
struct switches {
    struct map params;
    struct map names; /* the params that are switches whatever is read */
    bool all;
    /* The user's macros that lead to a param and are defined ahead of a toolkit header. */
    struct map carriers;

    struct map learnt;   /* the params and carriers that the headers of a compile look for */
    struct map wants;    /* from a header's path to the set of those that it looks for */
    struct scan reached; /* the user's headers that the toolkit's include */
};

void switches_begin(struct switches *switches, const struct search *search, struct kwargs macros);
/* Splits the macros into those to hide and those to pass as -D. */
void switches_split(const struct switches *switches, struct kwargs macros, struct arena *arena,
                    struct kwargs *hidden, struct kwargs *exposed);
/* Takes in the switches of the compile that read `paths` and wrote `log`. */
void switches_learn(struct switches *switches, const struct search *search, const struct map *paths,
                    const char *log);
void switches_forget(struct switches *switches);
void switches_free(struct switches *switches);

#endif
