/* Most params are hidden from toolkit headers (shield.h). A switch is one that the toolkit is meant
 * to see, such as NDEBUG: it goes on the command line, as -D. They are learnt from the headers
 * that compiles read. */
#ifndef WORKER_COMPILE_SWITCHES_H
#define WORKER_COMPILE_SWITCHES_H

#include "cache/source/scan.h"

/* For one program and one list of macro names. Zeroed is empty. */
struct switches {
    struct map names;
    bool all;
    /* The user's macros that lead to a param and are defined ahead of a toolkit header. */
    struct map carriers;
    struct map checked; /* paths */
};

void switches_begin(struct switches *switches, const struct search *search, struct kwargs macros);
/* Splits the macros into those to hide and those to pass as -D. */
void switches_split(const struct switches *switches, struct kwargs macros, struct arena *arena,
                    struct kwargs *hidden, struct kwargs *exposed);
/* True if the compile that read `paths` and wrote `log` hid a switch, and so must be run again. */
bool switches_learn(struct switches *switches, const struct search *search, struct kwargs hidden,
                    const struct map *paths, const char *log);
void switches_free(struct switches *switches);

#endif
