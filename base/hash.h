/* SHA-256. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DIGEST_BYTES = 32, DIGEST_HEX_CHARS = 2 * DIGEST_BYTES };

struct digest {
    uint8_t bytes[DIGEST_BYTES];
};

struct digest_hex {
    char text[DIGEST_HEX_CHARS + 1];
};

/* Plain data: a copy goes on from the same point. */
struct hash {
    uint64_t state[16];
};

void hash_begin(struct hash *hash);
void hash_bytes(struct hash *hash, const void *data, size_t size);
/* Fields carry their label and length, so two lists of fields never give the same bytes. */
void hash_field(struct hash *hash, const char *label, const void *data, size_t size);
void hash_text(struct hash *hash, const char *label, const char *text);
void hash_int(struct hash *hash, const char *label, int64_t number);
void hash_digest(struct hash *hash, const char *label, const struct digest *digest);
struct digest hash_end(struct hash *hash);

struct digest digest_of(const void *data, size_t size);
bool digest_equal(const struct digest *a, const struct digest *b);
struct digest_hex digest_hex(const struct digest *digest);
/* Reads DIGEST_HEX_CHARS lower-case digits from the start of `text`. */
bool digest_parse(const char *text, struct digest *digest);

#endif
