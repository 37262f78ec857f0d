/* The checksum that ends a cache file: the SHA-256 of every byte before it. */
#ifndef CACHE_SEAL_H
#define CACHE_SEAL_H

#include "protocol/pack.h"
#include "protocol/unpack.h"

enum { SEALED_VERSION = 1, SEALED_LIMIT_BYTES = 64 * 1024 * 1024 };

void seal_append(struct buf *file);
/* Drops the checksum from `file` if it is right. */
bool seal_check(struct bytes *file);

/* A sealed map is msgpack with a `version`, then the checksum. These write one into `out`... */
struct pack sealed_begin(struct buf *out);
void sealed_end(struct pack *pack);
/* ...and parse one. */
bool sealed_parse(struct bytes file, struct document *document);

#endif
