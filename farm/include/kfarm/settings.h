/* Settings: what is set here, then KFARM_<NAME> in the environment, then the default.
 * See docs/settings.md. */
#ifndef KFARM_SETTINGS_H
#define KFARM_SETTINGS_H

#include "common.h"

typedef struct kfarm_settings kfarm_settings;

KFARM_API kfarm_status kfarm_settings_create(kfarm_settings **settings);
/* As in kfarm_settings_set(settings, "workers", "8"). Both strings are copied. */
KFARM_API kfarm_status kfarm_settings_set(kfarm_settings *settings, const char *name,
                                          const char *value);
KFARM_API void kfarm_settings_free(kfarm_settings *settings);

#endif
