/* Hides params from toolkit headers, which may use the same names for other things. Each of the
 * user's #include lines that names such a header is turned to a made-up one, which sets the macros
 * aside around the real one. No line moves. */
#ifndef WORKER_COMPILE_SHIELD_H
#define WORKER_COMPILE_SHIELD_H

#include "cache/scan.h"

#define SHIELD_DIR "/kfarm-shield/"

struct shield {
    const struct search *search;
    struct kwargs hidden;
};

/* Appends a text of the folder `dir`, rewritten. Adds the paths that decided it to `paths`. */
void shield_rewrite(const struct shield *shield, const char *dir, struct bytes text,
                    struct map *paths, struct buf *out);
/* Appends a #define for each, which replaces a macro of that name. */
void shield_define(struct kwargs macros, struct buf *out);
/* If `path` is a made-up header, appends its text. */
bool shield_header(const struct shield *shield, const char *path, struct buf *out);
/* A line that compiles only if made-up headers are being served. */
#define SHIELD_CANARY "#include \"" SHIELD_DIR "?\"\n"

#endif
