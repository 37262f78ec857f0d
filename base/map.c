#include "base/map.h"

#include <string.h>

static uint64_t mix(const char *key, size_t size) {
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, key + at, size - at < 8 ? size - at : 8);
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return hash;
}

/* The slot that holds the key, or the empty one where it would go. */
static uint32_t *slot_of(const struct map *map, const void *key, size_t key_size) {
    for (size_t at = mix(key, key_size);; at++) {
        uint32_t *slot = &map->slots[at & (map->slot_count - 1)];
        if (!*slot)
            return slot;
        const struct map_entry *entry = &map->entries.items[*slot - 1];
        if (entry->key_size == key_size && (!key_size || memcmp(entry->key, key, key_size) == 0))
            return slot;
    }
}

static void grow(struct map *map) {
    free(map->slots);
    map->slot_count = map->slot_count ? map->slot_count * 2 : 16;
    map->slots = mem_zeroed(map->slot_count, sizeof *map->slots);
    for (size_t i = 0; i < map->entries.count; i++) {
        const struct map_entry *entry = &map->entries.items[i];
        *slot_of(map, entry->key, entry->key_size) = (uint32_t)i + 1;
    }
}

struct map_entry *map_find(const struct map *map, const void *key, size_t key_size) {
    uint32_t slot = map->slot_count ? *slot_of(map, key, key_size) : 0;
    return slot ? &map->entries.items[slot - 1] : NULL;
}

struct map_entry *map_put(struct map *map, const void *key, size_t key_size) {
    if (map->entries.count * 2 >= map->slot_count)
        grow(map);
    uint32_t *slot = slot_of(map, key, key_size);
    if (!*slot) {
        const char *copy = arena_copy(&map->keys, key, key_size);
        ARRAY_PUSH(map->entries, (struct map_entry){.key = copy, .key_size = key_size});
        *slot = (uint32_t)map->entries.count;
    }
    return &map->entries.items[*slot - 1];
}

void *map_get(const struct map *map, const void *key, size_t key_size) {
    const struct map_entry *entry = map_find(map, key, key_size);
    return entry ? entry->value : NULL;
}

void map_add_text(struct map *map, const char *text) {
    map_put(map, text, strlen(text));
}

bool map_has_text(const struct map *map, const char *text) {
    return map_find(map, text, strlen(text)) != NULL;
}

void map_free(struct map *map) {
    free(map->entries.items);
    free(map->slots);
    arena_free(&map->keys);
    *map = (struct map){0};
}
