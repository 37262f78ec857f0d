#include "protocol/unpack.h"

#include <string.h>

/* What follows each tag from 0xc0 to 0xdf: `fixed` bytes, and a length field of `width` bytes that
 * counts bytes, or values when `values_each` is set. */
static const struct {
    uint8_t width, fixed, values_each;
} layouts[32] = {
    [0x04] = {1, 0, 0},  [0x05] = {2, 0, 0}, [0x06] = {4, 0, 0}, [0x07] = {1, 1, 0},
    [0x08] = {2, 1, 0},  [0x09] = {4, 1, 0}, [0x0a] = {0, 4, 0}, [0x0b] = {0, 8, 0},
    [0x0c] = {0, 1, 0},  [0x0d] = {0, 2, 0}, [0x0e] = {0, 4, 0}, [0x0f] = {0, 8, 0},
    [0x10] = {0, 1, 0},  [0x11] = {0, 2, 0}, [0x12] = {0, 4, 0}, [0x13] = {0, 8, 0},
    [0x14] = {0, 2, 0},  [0x15] = {0, 3, 0}, [0x16] = {0, 5, 0}, [0x17] = {0, 9, 0},
    [0x18] = {0, 17, 0}, [0x19] = {1, 0, 0}, [0x1a] = {2, 0, 0}, [0x1b] = {4, 0, 0},
    [0x1c] = {2, 0, 1},  [0x1d] = {4, 0, 1}, [0x1e] = {2, 0, 2}, [0x1f] = {4, 0, 2},
};

/* msgpack-c allocates for a container's stated count before it reads the members, so five bad
 * bytes could ask for 100 GB. This walk proves first that every stated member is there. */
static bool counts_are_honest(const uint8_t *data, size_t size) {
    uint64_t at = 0;
    for (uint64_t wanted = 1; wanted; wanted--) {
        if (at >= size || wanted > size - at)
            return false;
        uint8_t tag = data[at++];
        if (tag < 0x80 || tag >= 0xe0)
            continue;
        if (tag < 0xa0) {
            wanted += (tag & 15U) * (tag < 0x90 ? 2 : 1);
        } else if (tag < 0xc0) {
            at += tag & 31U;
        } else {
            uint64_t length = 0;
            for (size_t i = 0; i < layouts[tag - 0xc0].width; i++, at++)
                length = length << 8 | (at < size ? data[at] : 0);
            wanted += length * layouts[tag - 0xc0].values_each;
            at += layouts[tag - 0xc0].fixed + (layouts[tag - 0xc0].values_each ? 0 : length);
        }
    }
    return at == size;
}

bool document_parse(struct document *document, const void *data, size_t size) {
    *document = (struct document){0};
    if (!counts_are_honest(data, size))
        return false;
    document->zone = msgpack_zone_new(2048);
    if (document->zone &&
        msgpack_unpack(data, size, NULL, document->zone, &document->root) ==
            MSGPACK_UNPACK_SUCCESS &&
        document->root.type == MSGPACK_OBJECT_MAP)
        return true;
    document_free(document);
    return false;
}

void document_free(struct document *document) {
    if (document->zone)
        msgpack_zone_free(document->zone);
    *document = (struct document){0};
}

static bool is_text(const msgpack_object *value, const char *text, size_t size) {
    return value && value->type == MSGPACK_OBJECT_STR && value->via.str.size == size &&
           (!size || memcmp(value->via.str.ptr, text, size) == 0);
}

const msgpack_object *unpack_find(const msgpack_object *map, const char *key) {
    if (!key)
        return map;
    if (!map || map->type != MSGPACK_OBJECT_MAP)
        return NULL;
    size_t size = strlen(key);
    for (uint32_t i = 0; i < map->via.map.size; i++)
        if (is_text(&map->via.map.ptr[i].key, key, size))
            return &map->via.map.ptr[i].val;
    return NULL;
}

int64_t unpack_int(const msgpack_object *map, const char *key, int64_t fallback) {
    const msgpack_object *value = unpack_find(map, key);
    if (value && value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        return value->via.i64;
    if (value && value->type == MSGPACK_OBJECT_POSITIVE_INTEGER && value->via.u64 <= INT64_MAX)
        return (int64_t)value->via.u64;
    return fallback;
}

double unpack_float(const msgpack_object *map, const char *key, double fallback) {
    const msgpack_object *value = unpack_find(map, key);
    switch (value ? value->type : MSGPACK_OBJECT_NIL) {
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return value->via.f64;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return (double)value->via.u64;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return (double)value->via.i64;
    default:
        return fallback;
    }
}

bool unpack_bool(const msgpack_object *map, const char *key, bool fallback) {
    const msgpack_object *value = unpack_find(map, key);
    return value && value->type == MSGPACK_OBJECT_BOOLEAN ? value->via.boolean : fallback;
}

struct bytes unpack_bytes(const msgpack_object *map, const char *key) {
    const msgpack_object *value = unpack_find(map, key);
    if (value && value->type == MSGPACK_OBJECT_STR)
        return (struct bytes){value->via.str.size ? value->via.str.ptr : "", value->via.str.size};
    if (value && value->type == MSGPACK_OBJECT_BIN)
        return (struct bytes){value->via.bin.size ? value->via.bin.ptr : "", value->via.bin.size};
    return (struct bytes){0};
}

const char *unpack_text(const msgpack_object *map, const char *key, struct arena *arena,
                        const char *fallback) {
    struct bytes text = unpack_bytes(map, key);
    return text.data ? arena_copy(arena, text.data, text.size) : fallback;
}

bool unpack_is(const msgpack_object *map, const char *key, const char *text) {
    return is_text(unpack_find(map, key), text, strlen(text));
}

bool unpack_digest(const msgpack_object *map, const char *key, struct digest *digest) {
    struct bytes found = unpack_bytes(map, key);
    if (!found.data || found.size != DIGEST_BYTES)
        return false;
    memcpy(digest->bytes, found.data, DIGEST_BYTES);
    return true;
}

msgpack_object_array unpack_array(const msgpack_object *map, const char *key) {
    const msgpack_object *value = unpack_find(map, key);
    return value && value->type == MSGPACK_OBJECT_ARRAY ? value->via.array
                                                        : (msgpack_object_array){0};
}

struct strings unpack_strings(const msgpack_object *map, const char *key, struct arena *arena) {
    msgpack_object_array array = unpack_array(map, key);
    const char **items = arena_alloc(arena, array.size, sizeof *items);
    for (uint32_t i = 0; i < array.size; i++)
        items[i] = unpack_text(&array.ptr[i], NULL, arena, "");
    return (struct strings){items, array.size};
}

size_t unpack_ints(const msgpack_object *map, const char *key, int64_t *numbers, size_t capacity) {
    msgpack_object_array array = unpack_array(map, key);
    for (size_t i = 0; i < array.size && i < capacity; i++)
        numbers[i] = unpack_int(&array.ptr[i], NULL, 0);
    return array.size;
}
