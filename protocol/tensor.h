/* A fake tensor: metadata with no memory behind it. */
#ifndef PROTOCOL_TENSOR_H
#define PROTOCOL_TENSOR_H

#include "protocol/dtype.h"
#include "protocol/pack.h"
#include "protocol/unpack.h"

enum { TENSOR_MAX_RANK = 8, TENSOR_DEFAULT_ALIGN = 256 };

struct tensor {
    const char *name; /* borrowed */
    enum dtype dtype;
    size_t rank;
    int64_t shape[TENSOR_MAX_RANK];
    int64_t stride[TENSOR_MAX_RANK]; /* in elements, never negative */
    int64_t align;                   /* of the first element, in bytes; a power of two */
};

/* Sets row-major strides for the shape. False on overflow. */
bool tensor_make_contiguous(struct tensor *tensor);
/* The product of the shape, or -1 if a size is negative or the product overflows. */
int64_t tensor_element_count(const struct tensor *tensor);
/* From the first element to the end of the last, or -1 as above. */
int64_t tensor_span_bytes(const struct tensor *tensor);

void tensor_pack(struct pack *pack, const char *key, const struct tensor *tensor);
bool tensor_unpack(const msgpack_object *map, struct arena *arena, struct tensor *tensor);

#endif
