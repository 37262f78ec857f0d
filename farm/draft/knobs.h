/* Suggests the params of a first spec, with one value for each. */
#ifndef FARM_DRAFT_KNOBS_H
#define FARM_DRAFT_KNOBS_H

#include "farm/draft/outline.h"
#include "farm/spec/datum.h"

struct knob {
    const char *name;
    enum { KNOB_TEMPLATE, KNOB_MACRO, KNOB_CONSTANT } kind;
    struct datum value; /* an integer, a boolean or a string */
    bool is_guess;      /* the source gave no value */
};

/* Set the first two. The caller frees `list.items`. */
struct knobs {
    const struct outline *outline;
    const struct outline_kernel *kernel;
    ARRAY(struct knob) list; /* the template's come first, in order */
};

/* Adds the kernel's template parameters, then the macros and constants that look like knobs.
 * `given` is the template arguments that the user named. */
void knobs_find(struct knobs *knobs, struct token_list given);
/* Adds the macros that a compiler's log shows the source to expect. False if there are none. */
bool knobs_add_undefined(struct knobs *knobs, const char *log);
/* Removes the constant that a compiler's log shows to be in a dead branch. False if there is none.
 */
bool knobs_drop_dead(struct knobs *knobs, const char *log);
/* Null if there is none. */
const struct knob *knobs_named(const struct knobs *knobs, const char *name);
/* The param or the number that likely gives the threads of a block. */
struct datum knobs_block_size(const struct knobs *knobs);

#endif
