#include "cache/seal.h"

void seal_append(struct buf *file) {
    struct digest checksum = digest_of(file->data, file->size);
    buf_append(file, checksum.bytes, DIGEST_BYTES);
}

bool seal_check(struct bytes *file) {
    if (file->size < DIGEST_BYTES)
        return false;
    size_t size = file->size - DIGEST_BYTES;
    struct digest checksum = digest_of(file->data, size);
    if (memcmp(checksum.bytes, file->data + size, DIGEST_BYTES) != 0)
        return false;
    file->size = size;
    return true;
}

struct pack sealed_begin(struct buf *out) {
    buf_truncate(out, 0);
    struct pack pack = {.out = out};
    pack_map(&pack, NULL);
    pack_int(&pack, "version", SEALED_VERSION);
    return pack;
}

void sealed_end(struct pack *pack) {
    pack_end(pack);
    seal_append(pack->out);
}

bool sealed_parse(struct bytes file, struct document *document) {
    *document = (struct document){0};
    if (!seal_check(&file) || !document_parse(document, file.data, file.size))
        return false;
    if (unpack_int(&document->root, "version", 0) == SEALED_VERSION)
        return true;
    document_free(document);
    return false;
}
