/* One compile request on its way to an entry. Shared by the files that take it there. */
#ifndef WORKER_COMPILE_BUILD_H
#define WORKER_COMPILE_BUILD_H

#include "cache/store.h"
#include "worker/compile/pass.h"

struct build {
    const struct compile_request *request;
    struct arena *arena;
    struct lookup *lookup;
    struct digest key;
    struct pass pass;
    struct claims claims;

    struct inputs_id inputs; /* of the last pass */
    struct buf log;          /* its diagnostics */
    bool has_fingerprint;
    struct digest fingerprint;

    struct found found;
    struct artifact entry; /* the result */
    struct compile_reply reply;
    struct buf resume;
};

/* entry.c */

/* Stores the last pass's input list, and sets `inputs` and `log`. */
bool entry_note_pass(struct build *build, struct error *error);
/* Completes `entry`, whose image, symbol, resources and verdict are set, and stores it. */
bool entry_publish(struct build *build, struct error *error);

/* twin.c */

/* Sets the fingerprint if the request asks for one and one can be trusted. */
bool twin_fingerprint(struct build *build, struct error *error);
/* Fills in `entry` from a stored twin, if there is one. */
bool twin_adopt(struct build *build);
/* Sets the reply's `resume`, which spares the next attempt the front end's run. */
void twin_suspend(struct build *build);

/* dump.c */

/* Writes the last pass's source, options, PTX, cubin and log to the request's dump folder. */
bool dump_pass(struct build *build, struct error *error);

#endif
