/* Lets a param set a constant that the source defines for itself. The file is not changed: in the
 * spec's copy of its text, the constant's value is replaced with the name of a macro. */
#ifndef FARM_SPEC_CONSTANTS_H
#define FARM_SPEC_CONSTANTS_H

#include "base/text.h"
#include "protocol/unpack.h"

/* That macro's name is this and the constant's. */
#define CONSTANT_PREFIX "KFARM_CONSTANT_"

/* The compile's error for a constant whose definitions are all skipped. Its name follows. */
#define CONSTANT_DEAD_ERROR "the preprocessor skips every definition of "

/* Replaces the value in every `#define NAME VALUE`, and in every const or constexpr declaration of
 * `NAME = VALUE`. Lines keep their numbers. A macro that ends up with another value fails the
 * compile, and so does a constant that is defined only in dead branches, unless their conditions
 * depend on one of the macros in `varying`. Returns false if there is none. */
bool constants_replace(struct bytes *text, const char *name, struct strings varying,
                       struct arena *arena);

#endif
