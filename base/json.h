/* Writes JSON of any length through a small buffer. The output is valid whatever it is given: bytes
 * that are not UTF-8 become U+FFFD, and a float that is not finite becomes null. Every writer takes
 * the member's key, which is null inside an array and for the outermost value. */
#ifndef BASE_JSON_H
#define BASE_JSON_H

#include <stdint.h>

#include "base/buf.h"
#include "base/text.h"

/* Start with `{.write = ..., .user = ...}`. The names avoid Jansson's json_ prefix. */
struct jout {
    bool (*write)(void *user, const char *data, size_t size);
    void *user;
    bool failed; /* `write` refused; the rest is dropped */
    struct buf pending, closers;
    bool needs_comma;
};

void jout_object(struct jout *out, const char *key);
void jout_array(struct jout *out, const char *key);
/* Closes the innermost object or array. */
void jout_end(struct jout *out);

void jout_int(struct jout *out, const char *key, int64_t number);
void jout_float(struct jout *out, const char *key, double number);
void jout_bool(struct jout *out, const char *key, bool truth);
/* A null text is written as null. */
void jout_text(struct jout *out, const char *key, const char *text);
void jout_strings(struct jout *out, const char *key, struct strings list);

/* Closes what is open, ends the line, flushes and frees. False if any write was refused. */
bool jout_finish(struct jout *out);

#endif
