/* Whether a binary may depend on the lines and columns where the user's code stands. It follows
 * the user's words through the toolkit's macros to __LINE__ and its kin, whatever the conditions
 * around them say. */
#ifndef WORKER_COMPILE_LINES_H
#define WORKER_COMPILE_LINES_H

#include "base/map.h"
#include "cache/source/lexer.h"

/* Zeroed is empty. */
struct lines {
    struct map words;           /* those that an expansion in the user's code can come upon */
    ARRAY(struct lexer) macros; /* not reached yet; each stands before its name */
    size_t words_followed;
    bool pastes, matter;
};

void lines_add_user_text(struct lines *lines, struct bytes text);
/* The text is borrowed. Add all of these before the first question. */
void lines_add_toolkit_text(struct lines *lines, struct bytes text);
bool lines_may_matter(struct lines *lines);
void lines_free(struct lines *lines);

#endif
