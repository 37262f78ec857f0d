/* The two ELF containers of an artifact: a shared object with two blobs, no code and no
 * relocations; and a linked library with a blob after its end, which the loader does not read. */
#ifndef CACHE_ELF_H
#define CACHE_ELF_H

#include "base/buf.h"
#include "protocol/unpack.h"

/* Replaces `out` with a library that exports kfarm_image, kfarm_meta and their _size. */
void elf_write(struct buf *out, struct bytes image, struct bytes meta);
/* Finds the blobs in what elf_write made, on a host of any processor. */
bool elf_read(struct bytes file, struct bytes *image, struct bytes *meta);

/* Replaces `out` with the library, the metadata, its size and a mark. */
void elf_write_library(struct buf *out, struct bytes library, struct bytes meta);
/* False for any other file, such as one that elf_write made. */
bool elf_read_library(struct bytes file, struct bytes *library, struct bytes *meta);

#endif
