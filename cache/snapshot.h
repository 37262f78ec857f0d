/* Files as they were when first asked for. Whatever is hashed, scanned or compiled from one
 * snapshot saw the same bytes, however the files change meanwhile. Zeroed is empty. */
#ifndef CACHE_SNAPSHOT_H
#define CACHE_SNAPSHOT_H

#include <sys/stat.h>

#include "base/buf.h"
#include "base/hash.h"
#include "base/map.h"

enum { SOURCE_LIMIT_BYTES = 256 * 1024 * 1024 };

struct source_file {
    const char *path;
    bool present; /* a regular file that could be read */
    int trouble;  /* the errno, if it could not be read for a reason that may pass */
    struct buf
        text; /* after text_mend_line_ends, since GCC ends a line at a CR and NVRTC does not */
    struct digest digest; /* of the file's own bytes */
    struct stat status;
};

struct snapshot {
    struct map files;
    struct arena arena;
    /* A cache that remembers the digests of large programs and libraries, or null. Such a file has
     * no `text`. */
    const char *notes_dir;
};

/* `path` is absolute. The result lives as long as the snapshot. */
NEVER_NULL const struct source_file *snapshot_get(struct snapshot *snapshot, const char *path);
NEVER_NULL const struct source_file *snapshot_get_in(struct snapshot *snapshot, const char *dir,
                                                     const char *name);
/* Whether an errno is of the moment, rather than saying that no file can be had by that name. */
bool snapshot_may_pass(int code);
void snapshot_free(struct snapshot *snapshot);

#endif
