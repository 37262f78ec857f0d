#include <math.h>
#include <string.h>

#include "farm/gemm/kernel.h"
#include "farm/gemm/list.h"
#include "farm/gemm/model.h"

static const char *describe(const struct gemm_config *config, struct arena *arena) {
    const char *scheduler = config->splits > 1 ? arena_printf(arena, " split-K=%d", config->splits)
                            : config->stream_k == STREAM_K_ON ? " stream-K"
                                                              : "";
    return arena_printf(arena, "%dx%dx%d %dx%d %s%s swizzle=%d along_%c", config->tile[M],
                        config->tile[N], config->tile[K], config->cluster[M], config->cluster[N],
                        gemm_schedule_name(config->schedule), scheduler, config->swizzle,
                        config->along_n ? 'n' : 'm');
}

static size_t kernel_index(kfarm_gemms *gemms, const struct gemm_problem *problem,
                           const struct gemm_config *config) {
    struct buf text = {0};
    struct jout out = {.write = buf_write, .user = &text};
    jout_object(&out, NULL);
    gemm_put_macros(&out, gemms->target->arch, problem, config);
    jout_finish(&out);
    struct map_entry *entry = map_put(&gemms->kernel_macros, text.data, text.size);
    buf_free(&text);
    return (size_t)(entry - gemms->kernel_macros.entries.items);
}

static void add(kfarm_gemms *gemms, struct gemm_job *job, struct gemm_config config,
                size_t suggestion) {
    const char *name = describe(&config, &gemms->sheet.arena);
    size_t index = 0;
    while (index < job->candidates.count && strcmp(job->candidates.items[index].name, name) != 0)
        index++;
    config.seconds = gemm_estimate(gemms->target, &job->problem, &config);
    if (index == job->candidates.count)
        ARRAY_PUSH(job->candidates,
                   (struct gemm_candidate){
                       .config = config,
                       .name = name,
                       .kernel = kernel_index(gemms, &job->problem, &config),
                       .result = {sizeof(kfarm_result), index, index, "", .artifact = "",
                                  .symbol = "", .log = "", .binary = "", .worker = -1},
                       .timing = {sizeof(kfarm_timing), .message = "", .time_us = NAN}});
    struct gemm_candidate *candidate = &job->candidates.items[index];
    size_t known = candidate->suggestions.count;
    if (!known || candidate->suggestions.items[known - 1] != suggestion)
        ARRAY_PUSH(candidate->suggestions, suggestion);
}

/* Other run-time arguments cost no compile, so the model's are tried beside the suggested ones. */
void gemm_add_candidates(kfarm_gemms *gemms, struct gemm_job *job, bool every_schedule) {
    const struct gemm_problem *problem = &job->problem;
    for (size_t i = 0; i < problem->config_count; i++) {
        const struct gemm_config *config = &problem->configs[i];
        struct gemm_config kernels[GEMM_MOST_VARIANTS];
        size_t count = every_schedule ? gemm_variants(gemms->target->arch, problem, config, kernels)
                                      : gemm_best_variant(gemms->target, problem, config, kernels);
        if (!count)
            farm_log(gemms->farm, KFARM_LOG_WARNING,
                     "%s: [%zu].configs[%zu] is left out: CUTLASS cannot build it for this problem",
                     gemms->sheet.name, problem->field->index, i);
        for (size_t j = 0; j < count; j++) {
            if (kernels[j].swizzle)
                add(gemms, job, kernels[j], i);
            add(gemms, job, gemm_best_arguments(gemms->target, problem, &kernels[j]), i);
        }
    }
}
