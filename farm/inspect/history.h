/* The stored entries that a program's misses can be compared with: those of a source with the same
 * name or the same text, in any layer. */
#ifndef FARM_INSPECT_HISTORY_H
#define FARM_INSPECT_HISTORY_H

#include "farm/inspect/changes.h"

struct past_list {
    struct digest family;
    struct inputs inputs;
    int64_t used_us;        /* the last use of any of its entries */
    struct changes changes; /* against what history_aim was last given */
};

/* The kernel's name and each macro, sorted by name, as text. */
struct config {
    const char *kernel;
    struct kwargs macros;
    const char *signature; /* equal for equal configs */
};

struct past_entry {
    struct config config;
    struct past_list *list;
    struct past_entry *same_config;
};

struct history {
    struct map lists;   /* by name, to a struct past_list */
    struct map configs; /* by signature, to a struct past_entry */
    struct map facts;   /* "NAME=VALUE" of each entry whose list has no changes */
    ARRAY(struct past_entry *) entries;
    struct arena arena;
};

struct config config_make(const char *kernel, struct kwargs macros, struct arena *arena);

void history_read(struct history *history, struct strings layers, const struct program *program);
/* Compares every list with the program as it is now, for one architecture. */
void history_aim(struct history *history, const struct search *search, const char *arch);
/* Adds how the config differs from the nearest entry, among `reach` at most if none has the same
 * config. Adds nothing if all of it has been built before in other combinations, or none of it. */
void history_compare(const struct history *history, const struct config *config, size_t reach,
                     struct changes *changes);
void history_free(struct history *history);

#endif
