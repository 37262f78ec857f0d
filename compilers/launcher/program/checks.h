/* A checklist names all that one compile learnt from its surroundings. Its state is a digest of
 * what those things are now. If a line has the state that it had when it was compiled, then the
 * compiler would see the same again, and its result would be the same. */
#ifndef COMPILERS_LAUNCHER_PROGRAM_CHECKS_H
#define COMPILERS_LAUNCHER_PROGRAM_CHECKS_H

#include "cache/snapshot.h"
#include "compilers/launcher/program/line.h"
#include "compilers/observer/sighting.h"
#include "protocol/unpack.h"

/* These values are stored. */
enum check_kind {
    CHECK_FILE = 'F',     /* its bytes, or that it is a folder, or that nothing is there */
    CHECK_LISTING = 'D',  /* the names in a folder */
    CHECK_ALIAS = 'A',    /* which earlier check of this kind has the very same folder */
    CHECK_TWIN = 'S',     /* which earlier checks of this kind `#pragma once` may take it for */
    CHECK_TARGET = 'E',   /* where its links and ".." parts lead */
    CHECK_PROGRAM = 'P',  /* what PATH gives for the name */
    CHECK_LIBRARY = 'L',  /* what LD_LIBRARY_PATH gives for the name */
    CHECK_VARIABLE = 'V', /* its value */
    CHECK_ROOT = 'R',     /* the root's own path */
    CHECK_FOLDER = 'W',   /* the path of the working folder */
    CHECK_TERMINAL = 'T', /* whether stderr is one */
};

/* A file that still has this stamp need not be read again. */
struct known_file {
    struct stamp stamp;
    uint64_t volume; /* for a stamp of whole seconds, where it holds; otherwise 0 */
    struct digest digest;
};

struct check {
    enum check_kind kind;
    int root; /* of the line, whose path `name` continues; or -1 */
    const char *name;
    const struct known_file *known; /* may be null */
};

struct checklist {
    struct check *items;
    size_t count;
};

/* Sets all but the digest. False if another file could come to have the same stamp. */
bool check_stamp(const char *path, const struct stat *status, struct known_file *known);
/* The path by which the compiler knows the check's file. */
const char *check_path(const struct line *line, const struct check *check);
/* The first file of that name in the folders of a variable such as PATH, or null. */
const char *check_search(const struct line *line, const char *variable, const char *name);
/* False if a file cannot be read just now, or the list is not for this line. */
bool checklist_state(struct checklist list, const struct line *line, struct snapshot *snapshot,
                     struct digest *state);
/* Whether the lists name the same things. */
bool checklist_equal(struct checklist a, struct checklist b);
/* Both results are in the arena. */
struct bytes checklist_write(struct checklist list, struct arena *arena);
bool checklist_parse(struct bytes bytes, struct arena *arena, struct checklist *list);

#endif
