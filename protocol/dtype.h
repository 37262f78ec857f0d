/* Element types. */
#ifndef PROTOCOL_DTYPE_H
#define PROTOCOL_DTYPE_H

#include <stdbool.h>
#include <stddef.h>

enum dtype {
    DTYPE_F64,
    DTYPE_F32,
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_E4M3,
    DTYPE_E5M2,
    DTYPE_I8,
    DTYPE_I16,
    DTYPE_I32,
    DTYPE_I64,
    DTYPE_U8,
    DTYPE_U16,
    DTYPE_U32,
    DTYPE_U64,
    DTYPE_BOOL,
    DTYPE_COUNT,
};

enum dtype_class { DTYPE_FLOATING, DTYPE_SIGNED, DTYPE_UNSIGNED, DTYPE_BOOLEAN };

struct dtype_info {
    const char *name;
    size_t bytes;
    enum dtype_class class;
    const char *cxx_type;
    const char *header;  /* the toolkit header that declares cxx_type, or null */
    const char *aliases; /* separated by commas */
};

const struct dtype_info *dtype_info(enum dtype dtype);
/* Takes a name or an alias in any case, with or without a module: "torch.bfloat16". */
bool dtype_parse(const char *text, enum dtype *dtype);

#endif
