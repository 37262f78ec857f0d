/* An expression's tokens. */
#ifndef FARM_SPEC_EXPR_LEX_H
#define FARM_SPEC_EXPR_LEX_H

#include "farm/spec/datum.h"

enum token_kind { TOKEN_END, TOKEN_LITERAL, TOKEN_NAME, TOKEN_SYMBOL };

struct token {
    enum token_kind kind; /* a keyword is a symbol */
    size_t offset, size;
    struct datum literal;
};

/* Replaces `token`, which starts zeroed, with the next one. On failure its offset is the place. */
bool lex_next(const char *text, struct token *token, struct arena *arena, struct error *error);

#endif
