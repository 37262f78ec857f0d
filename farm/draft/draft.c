/* The source's text gives the kernel's name, its knobs and its parameters' names. Their types come
 * from the compiler, through the probe of a spec with "pass". */
#include "base/file.h"
#include "cache/artifact.h"
#include "compilers/cxx/overloaded.h"
#include "farm/api/api.h"
#include "farm/core/farm.h"
#include "farm/core/installation.h"
#include "farm/draft/document.h"
#include "farm/spec/spec.h"
#include "farm/spec/words.h"
#include "farm/sweep/target.h"

/* Without a GPU or --arch, it takes the most of today's instructions. */
#define FALLBACK_ARCH "sm_90a"

#define NO_KERNEL "kfarm_no_kernel" /* names a kernel where a spec needs one, and none is known */

enum { MOST_COMPILES = 8, MOST_LISTED = 20 };

/* The keys that say what to compile. Null if a text is not one that JSON can hold. */
static json_t *start_spec(kfarm_farm *farm, const kfarm_draft_options *options,
                          struct arena *arena) {
    const char *folder = installation_folder(farm_settings(farm), arena, "share/kfarm");
    const struct strings lists[] = {{options->includes, options->include_count},
                                    {options->options, options->option_count}};
    static const char *const KEYS[] = {"include", "options"};
    json_t *spec = json_pack("{so* ss}", "$schema",
                             folder ? json_sprintf("%s/spec.schema.json", folder) : NULL, "source",
                             options->source);
    for (size_t l = 0; spec && l < COUNT_OF(lists); l++) {
        if (lists[l].count)
            json_object_set_new(spec, KEYS[l], json_array());
        for (size_t i = 0; i < lists[l].count; i++) {
            if (!lists[l].items || json_array_append_new(json_object_get(spec, KEYS[l]),
                                                         json_string(lists[l].items[i]))) {
                json_decref(spec);
                return NULL;
            }
        }
    }
    return spec;
}

/* Takes `json`. */
static kfarm_status parse(json_t *json, kfarm_spec **spec) {
    char *text = document_text(json);
    kfarm_status status = kfarm_spec_parse(text, NULL, NULL, spec);
    free(text);
    json_decref(json);
    return status;
}

static kfarm_status parse_start(json_t *start, kfarm_spec **spec) {
    json_t *json = json_copy(start);
    json_object_set_new(json, "kernel", json_string(NO_KERNEL));
    return parse(json, spec);
}

static kfarm_status read_outline(json_t *start, struct outline *outline) {
    kfarm_spec *spec;
    kfarm_status status = parse_start(start, &spec);
    if (status != KFARM_OK)
        return status;
    struct snapshot snapshot = {0};
    outline_read(outline, &(struct search){&snapshot, spec_program(spec), &(struct toolchain){0}});
    snapshot_free(&snapshot);
    kfarm_spec_free(spec);
    return KFARM_OK;
}

static const char *list_kernels(const struct outline *outline, const struct outline_kernel *but) {
    const char *list = "";
    for (size_t i = 0, listed = 0; i < outline->kernels.count; i++) {
        if (&outline->kernels.items[i] == but)
            continue;
        if (listed++ == MOST_LISTED)
            return arena_printf(outline->tokens.arena, "%s and more", list);
        list = arena_printf(outline->tokens.arena, "%s%s%s", list, *list ? ", " : "",
                            outline->kernels.items[i].full_name);
    }
    return list;
}

/* The first with that name, or with any if it is null. The source's come before its headers'. */
static const struct outline_kernel *find_kernel(const struct outline *outline, const char *name) {
    const struct outline_kernel *found = NULL;
    for (size_t i = 0; i < outline->kernels.count; i++) {
        const struct outline_kernel *kernel = &outline->kernels.items[i];
        if (name && strcmp(kernel->full_name, name) == 0)
            return kernel;
        if ((!name || strcmp(kernel->name, name) == 0) &&
            (!found || (kernel->is_in_source && !found->is_in_source)))
            found = kernel;
    }
    return found;
}

static const char *first_error(const char *log, struct arena *arena) {
    struct strings lines = text_split(arena, log, "\n");
    for (size_t i = 0; i < lines.count; i++)
        if (*lines.items[i] != ' ' && strstr(lines.items[i], "error"))
            return lines.items[i];
    return lines.count ? lines.items[0] : "the compiler gave no reason";
}

static void read_layout(const char *path, struct draft *draft, struct arena *arena) {
    struct buf file = {0};
    struct artifact artifact;
    struct error error;
    struct layout layout = {0};
    if (artifact_load(path, &file, arena, &artifact, &error))
        layout = layout_read(artifact.image, arena);
    if (layout.step_count)
        draft->layout = layout.steps[0];
    else
        draft->trouble = "its binary could not be read";
    buf_free(&file);
}

/* Sets the draft's layout or its trouble. Returns the log of a compile that failed, or "". */
static const char *compile(kfarm_farm *farm, const kfarm_spec *spec, struct draft *draft,
                           struct arena *arena) {
    struct strings archs;
    struct error ignored;
    kfarm_sweep_options options = {
        .size = sizeof options,
        .arch = sweep_archs(farm, NULL, arena, &archs, &ignored) ? archs.items[0] : FALLBACK_ARCH,
        .points = &(size_t){0},
        .point_count = 1};
    kfarm_sweep *sweep = NULL;
    kfarm_result result = {.size = sizeof result};
    const char *log = "";
    draft->trouble = NULL;
    if (kfarm_submit(farm, spec, &options, &sweep) != KFARM_OK ||
        kfarm_sweep_wait(sweep, KFARM_FOREVER) != KFARM_OK ||
        kfarm_sweep_result(sweep, 0, 0, &result) != KFARM_OK)
        draft->trouble = arena_strdup(arena, kfarm_last_error());
    else if (result.outcome == KFARM_OUTCOME_OK)
        read_layout(result.artifact, draft, arena);
    else
        draft->trouble = first_error(log = arena_strdup(arena, result.log), arena);
    kfarm_sweep_free(sweep);
    return log;
}

/* Compiles again for as long as the result shows something to change. */
static kfarm_status ask_compiler(kfarm_farm *farm, json_t *start, struct draft *draft,
                                 struct arena *arena) {
    for (int round = 1;; round++) {
        json_t *json = json_copy(start);
        draft->layout = (struct step_layout){0};
        document_fill(json, draft);
        json_object_set_new(json, "pass", document_blanks(draft));
        json_object_del(json, "todo");
        kfarm_spec *spec;
        kfarm_status status = parse(json, &spec);
        if (status != KFARM_OK)
            return status;
        const char *log = compile(farm, spec, draft, arena);
        kfarm_spec_free(spec);
        if (knobs_drop_dead(&draft->knobs, log))
            continue;
        if (round < MOST_COMPILES && knobs_add_undefined(&draft->knobs, log))
            continue;
        if (!draft->spells_params && draft->knobs.kernel->end &&
            (strstr(log, OVERLOADED_ERROR) || strstr(log, OVERLOADED_KERNELS))) {
            draft->spells_params = true;
            continue;
        }
        /* The members were misread if the probe is at fault, and so may be if the parameters were.
         */
        bool is_misread = draft->trouble
                              ? text_starts_with(draft->trouble, "kfarm-pass")
                              : draft->layout.param_count != draft->knobs.kernel->params.count;
        bool is_last = !is_misread || draft->skips_members;
        draft->skips_members |= is_misread || draft->trouble;
        if (is_last)
            return KFARM_OK;
    }
}

/* The cause may be one that only the compiler can name, such as a no-break space in pasted code. */
static kfarm_status refuse_source(kfarm_farm *farm, const char *source, json_t *start,
                                  struct draft *draft, struct arena *arena) {
    kfarm_spec *spec;
    kfarm_status status = parse_start(start, &spec);
    if (status != KFARM_OK)
        return status;
    bool is_at_fault = *compile(farm, spec, draft, arena) && !strstr(draft->trouble, NO_KERNEL);
    kfarm_spec_free(spec);
    return api_misuse(
        "found no __global__ function in %s or the headers that it includes; %s%s", source,
        is_at_fault ? "compiling it gave: " : "if a macro defines the kernel, name it",
        is_at_fault ? draft->trouble : "");
}

/* A kernel that a macro or a toolkit's header defines is not in the outline, and is known only if
 * it compiles. */
static kfarm_status make_draft(kfarm_farm *farm, const kfarm_draft_options *options, json_t *spec,
                               struct draft *draft) {
    const struct outline *outline = draft->knobs.outline;
    struct arena *arena = outline->tokens.arena;
    const char *written = options->kernel, *name = NULL;
    struct token_list given = {0};
    if (written) {
        size_t size = strcspn(written, "<");
        name = tokens_join(tokens_of(arena_copy(arena, written, size), arena), arena);
        given = tokens_split(tokens_of(written + size, arena), arena);
        if (!*name || strpbrk(written, "{}\r\n") || (written[size] && !given.token_count))
            return api_misuse("'%.200s' is not a kernel's name", written);
    }
    const struct outline_kernel *kernel = find_kernel(outline, name);
    if (!kernel && !written)
        return refuse_source(farm, options->source, spec, draft, arena);
    struct outline_kernel unseen = {.name = written, .full_name = written};
    draft->knobs.kernel = kernel ? kernel : &unseen;
    knobs_find(&draft->knobs, given);
    kfarm_status status = ask_compiler(farm, spec, draft, arena);
    if (status != KFARM_OK)
        return status;
    if (!kernel && draft->trouble)
        return api_misuse("found no kernel named %.200s in %s%s%s; compiling it gave: %s", written,
                          options->source, outline->kernels.count ? ", which has " : "",
                          list_kernels(outline, NULL), draft->trouble);
    if (!written && outline->kernels.count > 1)
        farm_notice(farm, arena_printf(arena, "took the kernel %s; name another if you want it: %s",
                                       kernel->full_name, list_kernels(outline, kernel)));
    if (draft->trouble)
        farm_notice(farm,
                    arena_printf(arena, "the kernel does not compile yet: %s", draft->trouble));
    document_fill(spec, draft);
    return KFARM_OK;
}

kfarm_status kfarm_draft_spec(kfarm_farm *farm, const kfarm_draft_options *given, char **json) {
    API_REQUIRE(farm);
    API_REQUIRE(json);
    *json = NULL;
    kfarm_draft_options options;
    struct error error;
    if (!api_read_struct(&options, sizeof options, given, &error))
        return api_fail(&error);
    API_REQUIRE(options.source);
    struct arena arena = {0};
    struct outline outline = {.tokens.arena = &arena};
    struct draft draft = {.knobs.outline = &outline};
    json_t *spec = start_spec(farm, &options, &arena);
    kfarm_status status = spec ? read_outline(spec, &outline)
                               : api_misuse("a path or an option is null, or is not UTF-8");
    if (status == KFARM_OK)
        status = make_draft(farm, &options, spec, &draft);
    if (status == KFARM_OK)
        *json = document_text(spec);
    json_decref(spec);
    free(draft.knobs.list.items);
    outline_free(&outline);
    arena_free(&arena);
    return status;
}
