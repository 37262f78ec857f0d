/* The `compile` request and its reply. All pointers are borrowed. See docs/protocol.md. */
#ifndef PROTOCOL_COMPILE_H
#define PROTOCOL_COMPILE_H

#include "protocol/tensor.h"
#include "protocol/value.h"

/* What a spec's configs have in common. */
struct program {
    const char *dir;         /* absolute; where `name` and quoted includes are found */
    const char *name;        /* the file's name, as logs show it */
    struct bytes text;       /* the source as it was when the spec was read */
    struct strings options;  /* for the compiler; include folders are in `includes` instead */
    struct strings includes; /* absolute */
};

/* What differs from one config to the next. */
struct variant {
    const char *kernel;    /* a C++ name with its template arguments filled in */
    struct kwargs macros;  /* the params that the source sees as macros */
    struct kwargs unrolls; /* Kernel Tuner's loop_unroll_factor params: each is a constexpr int,
                              and 0 deletes the `#pragma unroll NAME` lines */
    const struct tensor *tensors;
    size_t tensor_count;
};

/* An installation of NVRTC. */
struct toolchain {
    const char *nvrtc;       /* the library's absolute path; null on a node with no compiler */
    const char *builtins;    /* libnvrtc-builtins' absolute path, or null if it was not found */
    struct strings includes; /* the toolkit's header folders, then kfarm's standard headers */
    struct digest digest;    /* of both libraries' contents */
};

/* What one kernel needs, by the assembler's account. */
struct resources {
    int64_t registers, shared_bytes, stack_bytes, spill_store_bytes, spill_load_bytes;
};

/* As members of the open map. */
void resources_pack(struct pack *pack, const struct resources *resources);
struct resources resources_unpack(const msgpack_object *map);

#endif
