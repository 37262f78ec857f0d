/* T1's Generator fills: an expression over the index `i`, written out as a raw file. */
#ifndef FARM_SPEC_GENERATOR_H
#define FARM_SPEC_GENERATOR_H

#include "farm/spec/formula.h"
#include "protocol/tensor.h"

enum { GENERATOR_MAX_ELEMENTS = 1 << 28 };

/* The files made so far. Any thread may add to them. */
struct generated;

extern const struct scope generator_scope;

NEVER_NULL struct generated *generated_new(void);
/* Removes the files. */
void generated_free(struct generated *generated);
/* Writes the tensor's data on first need. The path lives as long as `generated`. */
bool generated_path(struct generated *generated, struct formula generator,
                    const struct tensor *tensor, const char **path, struct error *error);

#endif
