/* A hash table from bytes to a pointer. Zeroed is empty. It copies keys and does not own values.
 * `entries` lists everything in the order it was added. */
#ifndef BASE_MAP_H
#define BASE_MAP_H

#include <stdint.h>

#include "base/arena.h"

struct map_entry {
    const char *key; /* followed by a NUL; valid until map_free */
    size_t key_size;
    void *value;
};

struct map {
    ARRAY(struct map_entry) entries;
    uint32_t *slots; /* an index into `entries` plus one, or 0 */
    size_t slot_count;
    struct arena keys;
};

/* Null when absent. An entry's address is valid until the next map_put. */
struct map_entry *map_find(const struct map *map, const void *key, size_t key_size);
/* Finds the key's entry, or adds one whose value is null. */
NEVER_NULL struct map_entry *map_put(struct map *map, const void *key, size_t key_size);
/* The key's value, or null. */
void *map_get(const struct map *map, const void *key, size_t key_size);
/* For a map used as a set of strings. */
void map_add_text(struct map *map, const char *text);
bool map_has_text(const struct map *map, const char *text);
void map_free(struct map *map);

#endif
