/* The ELF container of an artifact: a shared object with two blobs, no code and no relocations. */
#ifndef CACHE_ELF_H
#define CACHE_ELF_H

#include "base/buf.h"
#include "protocol/unpack.h"

/* Replaces `out` with a library that exports kfarm_image, kfarm_meta and their _size. */
void elf_write(struct buf *out, struct bytes image, struct bytes meta);
/* Finds the blobs in what elf_write made, on a host of any processor. */
bool elf_read(struct bytes file, struct bytes *image, struct bytes *meta);

#endif
