/* Holds a farm's cache to `cache_max_size`. Any thread may call these. */
#ifndef FARM_CORE_CAP_H
#define FARM_CORE_CAP_H

#include <pthread.h>

#include "base/map.h"
#include "kfarm.h"

struct cap {
    pthread_mutex_t lock;
    struct map spared; /* the entries that this farm has handed out */
    bool has_written;
    int64_t applied_ms;
};

void cap_init(struct cap *cap);
void cap_free(struct cap *cap);
/* The farm has given out the entry at `path`; `is_new` if it wrote it. */
void cap_note(kfarm_farm *farm, const char *path, bool is_new);
/* It has written entries in another way than by compiling. */
void cap_note_write(kfarm_farm *farm);
/* Evicts if the farm has written since the last time. That takes a walk over the cache, so it is
 * done once a minute at most, unless `is_last`. */
void cap_apply(kfarm_farm *farm, bool is_last);

#endif
