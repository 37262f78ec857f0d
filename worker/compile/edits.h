/* Finds the entries of earlier versions of a program that had the same tokens, in the source and in
 * the user's headers. A digest of those tokens names a few twin records. Each points at one entry,
 * and so tells of a family and an input list that were built from such tokens. */
#ifndef WORKER_COMPILE_EDITS_H
#define WORKER_COMPILE_EDITS_H

#include "cache/source/tokens.h"
#include "cache/store.h"
#include "worker/compile/lines.h"

struct version {
    struct digest family;
    struct inputs_id id;
    struct inputs inputs; /* its list, with the user's files as they are now */
    enum tokens_form form;
    bool has_lines;
    struct lines lines;
};

/* For one session. Zeroed is empty. */
struct edits {
    bool is_begun;
    struct digest tokens[TOKENS_FORMS];
    struct probes scanned; /* the user's files that those cover */
    ARRAY(struct version) versions;
    struct map recorded; /* input lists */
    struct arena arena;
};

/* Reads the config's entry from an earlier version, and returns that version; or null. */
const struct version *edits_find(struct edits *edits, struct lookup *lookup,
                                 const struct scan *scan, const struct compile_request *request,
                                 struct kwargs macros, struct found *found);
/* Lets later versions find the entries that have this one's family and input list. Returns how
 * many damaged records it replaced. */
int64_t edits_record(struct edits *edits, struct lookup *lookup, struct claims *claims,
                     const struct artifact *entry);
void edits_free(struct edits *edits);

#endif
