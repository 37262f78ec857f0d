/* What every exported function uses to meet the API's conventions. */
#ifndef FARM_API_API_H
#define FARM_API_API_H

#include "base/error.h"
#include "kfarm.h"

/* Keeps the message for kfarm_last_error and returns the error's status. */
kfarm_status api_fail(const struct error *error);
/* The same, for a caller's mistake. */
kfarm_status api_misuse(const char *format, ...) PRINTF_LIKE(1, 2);

/* Returns from the exported function with an error that names it and the argument. */
#define API_REQUIRE(pointer)                                                                       \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return api_misuse("%s: %s is null", __func__, #pointer);                               \
    } while (0)

/* Copy a struct that begins with its size from and to a caller built against any version. Fields
 * that the caller does not know read as zero; a null `theirs` reads as all defaults. */
bool api_read_struct(void *ours, size_t our_size, const void *theirs, struct error *error);
bool api_write_struct(void *theirs, const void *ours, size_t our_size, struct error *error);

#endif
