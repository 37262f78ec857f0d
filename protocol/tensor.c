#include "protocol/tensor.h"

bool tensor_make_contiguous(struct tensor *tensor) {
    int64_t stride = 1;
    for (size_t i = tensor->rank; i-- > 0;) {
        tensor->stride[i] = stride;
        if (__builtin_mul_overflow(stride, tensor->shape[i] > 0 ? tensor->shape[i] : 1, &stride))
            return false;
    }
    return true;
}

int64_t tensor_element_count(const struct tensor *tensor) {
    int64_t count = 1;
    for (size_t i = 0; i < tensor->rank; i++)
        if (tensor->shape[i] < 0 || __builtin_mul_overflow(count, tensor->shape[i], &count))
            return -1;
    return count;
}

int64_t tensor_span_bytes(const struct tensor *tensor) {
    int64_t count = tensor_element_count(tensor);
    if (count <= 0)
        return count;
    int64_t span = 1;
    for (size_t i = 0; i < tensor->rank; i++) {
        int64_t reach;
        if (tensor->stride[i] < 0 ||
            __builtin_mul_overflow(tensor->shape[i] - 1, tensor->stride[i], &reach) ||
            __builtin_add_overflow(span, reach, &span))
            return -1;
    }
    int64_t bytes = (int64_t)dtype_info(tensor->dtype)->bytes;
    return __builtin_mul_overflow(span, bytes, &span) ? -1 : span;
}

void tensor_pack(struct pack *pack, const char *key, const struct tensor *tensor) {
    pack_map(pack, key);
    pack_text(pack, "name", tensor->name);
    pack_text(pack, "dtype", dtype_info(tensor->dtype)->name);
    pack_ints(pack, "shape", tensor->shape, tensor->rank);
    pack_ints(pack, "stride", tensor->stride, tensor->rank);
    pack_int(pack, "align", tensor->align);
    pack_end(pack);
}

bool tensor_unpack(const msgpack_object *map, struct arena *arena, struct tensor *tensor) {
    *tensor = (struct tensor){.name = unpack_text(map, "name", arena, ""),
                              .align = unpack_int(map, "align", TENSOR_DEFAULT_ALIGN)};
    tensor->rank = unpack_ints(map, "shape", tensor->shape, TENSOR_MAX_RANK);
    return tensor->rank <= TENSOR_MAX_RANK &&
           unpack_ints(map, "stride", tensor->stride, TENSOR_MAX_RANK) == tensor->rank &&
           dtype_parse(unpack_text(map, "dtype", arena, ""), &tensor->dtype) && tensor->align > 0 &&
           (tensor->align & (tensor->align - 1)) == 0 && tensor_span_bytes(tensor) >= 0;
}
