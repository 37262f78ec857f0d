#include "protocol/value.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>

/* The digits and the switch to an exponent are those of Python's repr. */
static void format_real(struct buf *out, double real) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    locale_t hosts = uselocale(plain);
    char text[40];
    int decimals = 0;
    for (; decimals <= 16; decimals++) {
        snprintf(text, sizeof text, "%.*e", decimals, real);
        if (!isfinite(real) || strtod(text, NULL) == real)
            break;
    }
    long exponent = isfinite(real) ? strtol(strchr(text, 'e') + 1, NULL, 10) : 99;
    if (exponent < -4 || exponent >= 16)
        buf_puts(out, text);
    else
        buf_printf(out, "%.*f", decimals > exponent ? decimals - (int)exponent : 1, real);
    uselocale(hosts);
    if (plain)
        freelocale(plain);
}

void value_format(struct buf *out, struct value value) {
    switch (value.kind) {
    case VALUE_INT:
        buf_printf(out, "%" PRId64, value.integer);
        break;
    case VALUE_FLOAT:
        format_real(out, value.real);
        break;
    case VALUE_BOOL:
        buf_puts(out, value.integer ? "true" : "false");
        break;
    case VALUE_STRING:
        buf_puts(out, value.text);
        break;
    }
}

void value_pack(struct pack *pack, const char *key, struct value value) {
    switch (value.kind) {
    case VALUE_INT:
        pack_int(pack, key, value.integer);
        break;
    case VALUE_FLOAT:
        pack_float(pack, key, value.real);
        break;
    case VALUE_BOOL:
        pack_bool(pack, key, value.integer);
        break;
    case VALUE_STRING:
        pack_text(pack, key, value.text);
        break;
    }
}

bool value_unpack(const msgpack_object *object, struct arena *arena, struct value *value) {
    switch (object ? object->type : MSGPACK_OBJECT_NIL) {
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        *value = (struct value){VALUE_INT, .integer = object->via.i64};
        return object->type == MSGPACK_OBJECT_NEGATIVE_INTEGER || value->integer >= 0;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        *value = (struct value){VALUE_FLOAT, .real = object->via.f64};
        return true;
    case MSGPACK_OBJECT_BOOLEAN:
        *value = (struct value){VALUE_BOOL, .integer = object->via.boolean};
        return true;
    case MSGPACK_OBJECT_STR:
        *value = (struct value){VALUE_STRING, .text = unpack_text(object, NULL, arena, "")};
        return true;
    default:
        return false;
    }
}

void kwargs_format(struct buf *out, struct kwargs kwargs) {
    for (size_t i = 0; i < kwargs.count; i++) {
        buf_printf(out, "%s%s=", i ? " " : "", kwargs.items[i].name);
        value_format(out, kwargs.items[i].value);
    }
}

void kwargs_pack(struct pack *pack, const char *key, struct kwargs kwargs) {
    pack_map(pack, key);
    for (size_t i = 0; i < kwargs.count; i++)
        value_pack(pack, kwargs.items[i].name, kwargs.items[i].value);
    pack_end(pack);
}

bool kwargs_unpack(const msgpack_object *map, const char *key, struct arena *arena,
                   struct kwargs *kwargs) {
    *kwargs = (struct kwargs){0};
    const msgpack_object *object = unpack_find(map, key);
    if (!object || object->type != MSGPACK_OBJECT_MAP)
        return !object;
    struct kwarg *items = arena_alloc(arena, object->via.map.size, sizeof *items);
    for (uint32_t i = 0; i < object->via.map.size; i++) {
        items[i].name = unpack_text(&object->via.map.ptr[i].key, NULL, arena, NULL);
        if (!items[i].name || !value_unpack(&object->via.map.ptr[i].val, arena, &items[i].value))
            return false;
    }
    *kwargs = (struct kwargs){items, object->via.map.size};
    return true;
}
