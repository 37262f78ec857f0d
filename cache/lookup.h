/* Finds the entries of one family. A hit takes no lock and needs no write. */
#ifndef CACHE_LOOKUP_H
#define CACHE_LOOKUP_H

#include "cache/artifact.h"
#include "cache/inputs.h"

/* Set the first three and zero the rest. */
struct lookup {
    struct search search;
    struct strings layers; /* cache folders in the order they are tried; the last is writable */
    struct digest family;

    ARRAY(struct inputs_id) lists; /* those that hold */
    struct map read;               /* the paths of the lists that need no second look */
    size_t damaged;
};

/* An entry that was read. Zeroed is empty, and it can be used for one find after another. */
struct found {
    struct artifact artifact;
    const char *path;
    struct buf file;
    struct arena arena;
};

/* Takes in the input lists that have appeared since the last call. */
void lookup_refresh(struct lookup *lookup);
bool lookup_find(struct lookup *lookup, const struct digest *key, struct found *found);
/* Reads and verifies one entry from any layer, counting it if it is damaged. */
bool lookup_entry(struct lookup *lookup, const struct digest *request,
                  const struct digest *toolchain, struct found *found);
/* The list of that name, if it holds. */
const struct inputs_id *lookup_list(const struct lookup *lookup, const struct digest *list);
/* Replaces `file` with the entry's input list, from any layer that has it undamaged. */
bool lookup_list_file(struct strings layers, const struct artifact *entry, struct buf *file);
void lookup_free(struct lookup *lookup);
void found_free(struct found *found);

#endif
