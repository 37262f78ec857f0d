/* Reads msgpack that may be damaged. Every getter takes a map and a key, or a value and a null
 * key; a null map, an absent key or another type gives the fallback. */
#ifndef PROTOCOL_UNPACK_H
#define PROTOCOL_UNPACK_H

#include <msgpack.h>

#include "base/hash.h"
#include "base/text.h"

struct bytes {
    const char *data;
    size_t size;
};

/* Parsed msgpack. It points into the bytes that it was parsed from. Zeroed is empty. */
struct document {
    msgpack_object root;
    msgpack_zone *zone;
};

/* False unless the bytes are exactly one map. Memory used is proportional to `size`. */
bool document_parse(struct document *document, const void *data, size_t size);
void document_free(struct document *document);

const msgpack_object *unpack_find(const msgpack_object *map, const char *key);
int64_t unpack_int(const msgpack_object *map, const char *key, int64_t fallback);
/* Takes integers too. */
double unpack_float(const msgpack_object *map, const char *key, double fallback);
bool unpack_bool(const msgpack_object *map, const char *key, bool fallback);
/* Borrows a string's or a binary's bytes; `data` is null otherwise. */
struct bytes unpack_bytes(const msgpack_object *map, const char *key);
const char *unpack_text(const msgpack_object *map, const char *key, struct arena *arena,
                        const char *fallback);
bool unpack_is(const msgpack_object *map, const char *key, const char *text);
bool unpack_digest(const msgpack_object *map, const char *key, struct digest *digest);
/* Empty where there is no array. */
msgpack_object_array unpack_array(const msgpack_object *map, const char *key);
/* Members that are not strings become "". */
struct strings unpack_strings(const msgpack_object *map, const char *key, struct arena *arena);
/* Reads up to `capacity` integers and returns how many the array has. */
size_t unpack_ints(const msgpack_object *map, const char *key, int64_t *numbers, size_t capacity);

#endif
