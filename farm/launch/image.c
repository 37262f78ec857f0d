#include "cache/artifact.h"
#include "farm/api/api.h"

kfarm_status kfarm_artifact_image(const char *artifact, void **image, size_t *size) {
    API_REQUIRE(image);
    API_REQUIRE(size);
    *image = NULL;
    *size = 0;
    API_REQUIRE(artifact);
    struct error error;
    struct arena arena = {0};
    struct buf storage = {0}, copy = {0};
    struct artifact parsed;
    bool ok = artifact_load(artifact, &storage, &arena, &parsed, &error) &&
              (!parsed.rejected ||
               error_set(&error, ERROR_INPUT, "%s holds a compile error and no cubin", artifact));
    if (ok) {
        buf_append(&copy, parsed.image.data, parsed.image.size);
        *image = copy.data;
        *size = copy.size;
    }
    buf_free(&storage);
    arena_free(&arena);
    return ok ? KFARM_OK : api_fail(&error);
}
