#include "farm/core/cap.h"

#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "cache/layout.h"
#include "cache/upkeep/prune.h"
#include "farm/core/farm.h"

enum { INTERVAL_MS = 60000 };

void cap_init(struct cap *cap) {
    *cap = (struct cap){.applied_ms = clock_now_ms()};
    pthread_mutex_init(&cap->lock, NULL);
}

void cap_free(struct cap *cap) {
    map_free(&cap->spared);
    pthread_mutex_destroy(&cap->lock);
}

void cap_note(kfarm_farm *farm, const char *path, bool is_new) {
    const struct settings *settings = farm_settings(farm);
    const char *dir = settings->cache ? settings->cache_dir : NULL;
    if (!dir || !path || !text_starts_with(path, dir) ||
        !(text_ends_with(dir, "/") || text_starts_with(path + strlen(dir), "/" LAYOUT_ROOT)))
        return; /* a prebuilt folder is never written to */
    if (!is_new)
        prune_note_use(path);
    if (!settings->cache_max_bytes)
        return;
    struct cap *cap = farm_cap(farm);
    pthread_mutex_lock(&cap->lock);
    map_add_text(&cap->spared, path_name(path));
    cap->has_written |= is_new;
    pthread_mutex_unlock(&cap->lock);
}

void cap_note_write(kfarm_farm *farm) {
    const struct settings *settings = farm_settings(farm);
    struct cap *cap = farm_cap(farm);
    pthread_mutex_lock(&cap->lock);
    cap->has_written |= settings->cache && settings->cache_dir && settings->cache_max_bytes;
    pthread_mutex_unlock(&cap->lock);
}

static bool take_turn(struct cap *cap, bool is_last, struct map *spared) {
    pthread_mutex_lock(&cap->lock);
    bool is_due = cap->has_written && (is_last || clock_now_ms() - cap->applied_ms >= INTERVAL_MS);
    if (is_due) {
        cap->has_written = false;
        cap->applied_ms = clock_now_ms();
        for (size_t i = 0; i < cap->spared.entries.count; i++)
            map_add_text(spared, cap->spared.entries.items[i].key);
    }
    pthread_mutex_unlock(&cap->lock);
    return is_due;
}

void cap_apply(kfarm_farm *farm, bool is_last) {
    const struct settings *settings = farm_settings(farm);
    struct map spared = {0};
    if (!take_turn(farm_cap(farm), is_last, &spared))
        return;
    struct survey survey;
    survey_take(&survey, settings->cache_dir);
    int64_t cap_bytes = settings->cache_max_bytes, before = prune_size(&survey);
    if (before > cap_bytes) {
        /* Evicting reads every entry, so it makes room for the next runs too. */
        prune_apply(&survey,
                    (struct prune_limits){cap_bytes - cap_bytes / 10, PRUNE_NO_LIMIT, &spared});
        farm_log(farm, KFARM_LOG_INFO, "evicted %lld bytes from %s",
                 (long long)(before - prune_size(&survey)), settings->cache_dir);
    }
    if (survey.trouble.kind)
        farm_notice(farm, survey.trouble.message);
    else if (prune_size(&survey) > cap_bytes)
        farm_notice(farm, "the cache stays over cache_max_size: what is left in it is in use");
    survey_free(&survey);
    map_free(&spared);
}
