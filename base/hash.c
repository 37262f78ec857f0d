#include "base/hash.h"

/* The direct SHA256 calls run the same code as EVP, without loading providers and a
 * configuration file at start-up or allocating for each digest. */
#define OPENSSL_API_COMPAT 0x10100000L
#include <endian.h>
#include <openssl/sha.h>
#include <string.h>

_Static_assert(sizeof(SHA256_CTX) <= sizeof(struct hash), "struct hash must hold a SHA256_CTX");

void hash_begin(struct hash *hash) {
    SHA256_Init((SHA256_CTX *)hash->state);
}

void hash_bytes(struct hash *hash, const void *data, size_t size) {
    SHA256_Update((SHA256_CTX *)hash->state, data, size);
}

void hash_field(struct hash *hash, const char *label, const void *data, size_t size) {
    uint64_t length = htole64(size);
    hash_bytes(hash, label, strlen(label) + 1);
    hash_bytes(hash, &length, sizeof length);
    hash_bytes(hash, data, size);
}

void hash_text(struct hash *hash, const char *label, const char *text) {
    hash_field(hash, label, text, strlen(text));
}

void hash_int(struct hash *hash, const char *label, int64_t number) {
    uint64_t bits = htole64((uint64_t)number);
    hash_field(hash, label, &bits, sizeof bits);
}

void hash_digest(struct hash *hash, const char *label, const struct digest *digest) {
    hash_field(hash, label, digest->bytes, DIGEST_BYTES);
}

struct digest hash_end(struct hash *hash) {
    struct digest digest;
    SHA256_Final(digest.bytes, (SHA256_CTX *)hash->state);
    return digest;
}

struct digest digest_of(const void *data, size_t size) {
    struct hash hash;
    hash_begin(&hash);
    hash_bytes(&hash, data, size);
    return hash_end(&hash);
}

bool digest_equal(const struct digest *a, const struct digest *b) {
    return memcmp(a->bytes, b->bytes, DIGEST_BYTES) == 0;
}

static const char hex_digits[] = "0123456789abcdef";

struct digest_hex digest_hex(const struct digest *digest) {
    struct digest_hex hex = {{0}};
    for (size_t i = 0; i < DIGEST_BYTES; i++) {
        hex.text[2 * i] = hex_digits[digest->bytes[i] >> 4];
        hex.text[2 * i + 1] = hex_digits[digest->bytes[i] & 15];
    }
    return hex;
}

bool digest_parse(const char *text, struct digest *digest) {
    *digest = (struct digest){{0}};
    for (size_t i = 0; i < DIGEST_HEX_CHARS; i++) {
        const char *digit = text[i] ? strchr(hex_digits, text[i]) : NULL;
        if (!digit)
            return false;
        digest->bytes[i / 2] |= (uint8_t)((digit - hex_digits) << (i % 2 ? 0 : 4));
    }
    return true;
}
