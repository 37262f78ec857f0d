#include "worker/compile/compile.h"

#include <inttypes.h>
#include <unistd.h>

#include "cache/key.h"
#include "worker/compile/build.h"
#include "worker/compile/log.h"
#include "worker/device/device.h"

enum { MOST_ARCHS = 64 };

static bool refuse_options(struct build *build, struct error *error) {
    const char *log = buf_text(&build->pass.output.log);
    int version = nvrtc_version();
    if (!strstr(log, "gpu-architecture"))
        return error_set(error, ERROR_INPUT, "NVRTC %d.%d refuses the options for %s: %.*s",
                         version / 100, version % 100, build->request->program.name,
                         (int)strcspn(log, "\n"), log);
    int64_t archs[MOST_ARCHS];
    struct buf known = {0};
    for (size_t i = 0, count = nvrtc_archs(archs, MOST_ARCHS); i < count; i++)
        buf_printf(&known, "%ssm_%" PRId64, i ? ", " : "", archs[i]);
    error_format(error, ERROR_INPUT, "NVRTC %d.%d does not know the architecture %s; it has %s",
                 version / 100, version % 100, build->request->arch, buf_text(&known));
    buf_free(&known);
    return false;
}

/* Fails where every other config would fail in the same way. */
static bool check_setup(struct build *build, struct error *error) {
    const struct nvrtc_output *output = &build->pass.output;
    const char *log = buf_text(&output->log);
    if (output->result == NVRTC_BUILTINS_FAILURE)
        return error_set(error, ERROR_MACHINE,
                         "%s cannot work without the libnvrtc-builtins of its version, which "
                         "belongs in the same folder",
                         build->request->toolchain.nvrtc);
    if (output->result == NVRTC_INVALID_OPTION ||
        (output->result != NVRTC_SUCCESS && log_blames_options(log)))
        return refuse_options(build, error);
    return output->result != NVRTC_SUCCESS || output->product.size ||
           error_set(error, ERROR_INPUT, "the options for %s leave NVRTC with no cubin to give",
                     build->request->program.name);
}

/* Null if the pass ended in a verdict on the source, which is then worth remembering. */
static const char *why_broken(struct build *build) {
    const struct pass *pass = &build->pass;
    const char *log = buf_text(&pass->output.log);
    int result = pass->output.result;
    if (pass->trouble)
        return arena_printf(build->arena, "a header could not be read: %s\n%s",
                            strerror(pass->trouble), log);
    if (result == NVRTC_SUCCESS || (result == NVRTC_COMPILATION && !log_blames_compiler(log)))
        return NULL;
    return arena_printf(build->arena, "the compiler failed with %s\n%s", nvrtc_result_name(result),
                        log);
}

static bool compile_fully(struct build *build, struct error *error) {
    const struct nvrtc_output *output = &build->pass.output;
    pass_run(&build->pass, NVRTC_CUBIN);
    build->reply.compile_us = build->pass.compiler_us;
    build->reply.used_pch = build->pass.used_pch;
    if (!check_setup(build, error))
        return false;
    if ((build->reply.log = why_broken(build))) {
        build->reply.status = COMPILE_BROKE;
        return true;
    }
    build->entry = (struct artifact){
        .rejected = output->result != NVRTC_SUCCESS,
        .image = {output->product.data, output->product.size},
        .symbol = buf_text(&output->symbol),
        .resources = log_resources(buf_text(&output->log), buf_text(&output->symbol))};
    struct digest fingerprinted = build->inputs.list;
    if (!entry_note_pass(build, error))
        return false;
    /* A resumed fingerprint must not name what was built from other files. */
    build->has_fingerprint &= digest_equal(&fingerprinted, &build->inputs.list);
    return entry_publish(build, error) && (!build->request->dump_dir || dump_pass(build, error));
}

static bool take_cached(struct build *build) {
    lookup_refresh(build->lookup);
    if (!lookup_find(build->lookup, &build->key, &build->found))
        return false;
    build->entry = build->found.artifact;
    build->reply.origin = ORIGIN_CACHED;
    build->reply.artifact = build->found.path;
    return true;
}

static bool claim(struct build *build, const struct digest *what) {
    if (claims_take(&build->claims, what) || build->request->impatient)
        return true;
    build->reply.status = COMPILE_BUSY;
    return false;
}

/* Each claim comes before its look in the cache: a holder publishes before it lets go. */
static bool produce(struct build *build, struct error *error) {
    if (build->request->rebuild)
        return nvrtc_open(&build->request->toolchain, error) && compile_fully(build, error);
    if (!claim(build, &build->key) || take_cached(build))
        return true;
    build->lookup->damaged = 0; /* the parent has looked at the same files, and counted them */
    if (!nvrtc_open(&build->request->toolchain, error) || !twin_fingerprint(build, error))
        return false;
    if (!build->has_fingerprint)
        return compile_fully(build, error);
    bool is_ours = claim(build, &build->fingerprint);
    bool has_twin = twin_adopt(build);
    build->reply.damaged = (int64_t)build->lookup->damaged;
    if (has_twin) {
        build->reply.status = COMPILE_OK;
        return entry_publish(build, error);
    }
    if (!is_ours)
        twin_suspend(build);
    return !is_ours || compile_fully(build, error);
}

static bool check_load(struct build *build, struct error *error) {
    const struct artifact *entry = &build->entry;
    if (device_load_check((int)build->request->load_device, entry->image, entry->symbol,
                          entry->arch, error))
        return true;
    build->reply.status = COMPILE_UNLOADABLE;
    build->reply.log = arena_strdup(build->arena, error->message);
    return error->kind == ERROR_FAILED;
}

static bool conclude(struct build *build, struct error *error) {
    struct compile_reply *reply = &build->reply;
    if (build->claims.trouble && !reply->notice)
        reply->notice = arena_printf(
            build->arena, "cannot lock files in the cache (%s); some work may be done twice",
            strerror(build->claims.trouble));
    if (reply->status != COMPILE_OK)
        return true;
    reply->status = build->entry.rejected ? COMPILE_REJECTED : COMPILE_OK;
    reply->symbol = build->entry.symbol;
    reply->log = build->entry.log;
    reply->key = build->key;
    reply->binary = build->entry.binary;
    reply->resources = build->entry.resources;
    return build->entry.rejected || build->request->load_device < 0 || check_load(build, error);
}

bool compile_handle(struct call *call, struct error *error) {
    struct compile_request request;
    if (!compile_request_unpack(call->request, call->arena, &request))
        return error_set(error, ERROR_FAILED, "the compile request lacks a field or has a bad one");
    if (chdir(request.program.dir) != 0)
        return error_errno(error, ERROR_INPUT, "cannot enter %s", request.program.dir);
    struct session *session = session_get(&request);
    struct kwargs macros = key_macros(&request.variant, &session->scan, call->arena);
    struct build build = {.request = &request,
                          .arena = call->arena,
                          .lookup = &session->lookup,
                          .key = key_config(&session->lookup.family, &request.variant, macros),
                          .pass = {.request = &request, .session = session, .macros = macros},
                          .claims = claims_open(request.layers.items[request.layers.count - 1])};
    bool ok = produce(&build, error);
    claims_close(&build.claims);
    ok = ok && conclude(&build, error);
    if (ok)
        compile_reply_pack(call->reply, &build.reply);
    pass_free(&build.pass);
    found_free(&build.found);
    buf_free(&build.log);
    buf_free(&build.resume);
    return ok;
}

bool compile_handle_info(struct call *call, struct error *error) {
    struct toolchain toolchain = {.nvrtc = unpack_text(call->request, "nvrtc", call->arena, ""),
                                  .builtins =
                                      unpack_text(call->request, "builtins", call->arena, NULL)};
    if (!nvrtc_open(&toolchain, error))
        return false;
    int64_t archs[MOST_ARCHS];
    pack_int(call->reply, "major", nvrtc_version() / 100);
    pack_int(call->reply, "minor", nvrtc_version() % 100);
    pack_ints(call->reply, "archs", archs, nvrtc_archs(archs, MOST_ARCHS));
    return true;
}
