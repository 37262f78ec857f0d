/* The value of a param, a problem variable or a scalar argument. */
#ifndef PROTOCOL_VALUE_H
#define PROTOCOL_VALUE_H

#include "protocol/pack.h"
#include "protocol/unpack.h"

enum value_kind { VALUE_INT, VALUE_FLOAT, VALUE_BOOL, VALUE_STRING };

struct value {
    enum value_kind kind;
    union {
        int64_t integer; /* also a boolean, as 0 or 1 */
        double real;
        const char *text; /* borrowed */
    };
};

struct kwarg {
    const char *name;
    struct value value;
};

/* Borrowed, in the order that the user wrote them. */
struct kwargs {
    const struct kwarg *items;
    size_t count;
};

/* As C++ source: a boolean is `true` or `false`, a string is its own text, and a float is the
 * shortest form that reads back the same, with a point or an exponent, in any locale. */
void value_format(struct buf *out, struct value value);
void value_pack(struct pack *pack, const char *key, struct value value);
bool value_unpack(const msgpack_object *object, struct arena *arena, struct value *value);

/* "BLOCK=64 ITEMS=2" */
void kwargs_format(struct buf *out, struct kwargs kwargs);
void kwargs_pack(struct pack *pack, const char *key, struct kwargs kwargs);
/* An absent key gives none. */
bool kwargs_unpack(const msgpack_object *map, const char *key, struct arena *arena,
                   struct kwargs *kwargs);

#endif
