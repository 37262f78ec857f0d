/* Digests of a source that its comments do not affect. */
#ifndef CACHE_SOURCE_TOKENS_H
#define CACHE_SOURCE_TOKENS_H

#include "cache/source/lexer.h"

enum tokens_form {
    TOKENS_PLACED, /* the tokens, each with its line and column */
    TOKENS_LOOSE,  /* the tokens, and where there is space between them */
    TOKENS_FORMS,
};

/* Where the compiler might see other comments than the lexer does, or warn of one, every byte
 * counts. */
struct digest tokens_digest(struct bytes text, enum tokens_form form);

#endif
