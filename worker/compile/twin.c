/* Twins are configs that the front end turns into the same IR. With the same options, the optimizer
 * and the assembler then make the same cubin of them, so they run once. */
#include "cache/key.h"
#include "worker/compile/build.h"
#include "worker/compile/log.h"

bool twin_options_allow(const struct program *program) {
    static const char *const parts[] = {"rdc",        "relocatable", "-dc",   "device-c", "-dw",
                                        "device-w",   "dlto",        "dlink", "optix",    "-ewp",
                                        "extensible", "RDC",         "LTO"};
    for (size_t i = 0; i < program->options.count; i++)
        for (size_t p = 0; p < COUNT_OF(parts); p++)
            if (strstr(program->options.items[i], parts[p]))
                return false;
    return !key_has_debug_info(program);
}

static bool can_look(struct build *build) {
    const struct session *session = build->pass.session;
    return build->request->twins && !session->ir_misleads &&
           twin_options_allow(&build->request->program) &&
           !map_has_text(&session->scan.words, "__CUDACC_RDC__") &&
           pass_front_end_is_cheap(&build->pass);
}

/* From just after `extern`. It says yes to what it cannot make out, as in a macro. */
static bool may_be_variable(struct lexer lexer) {
    struct token last = lexer_next(&lexer);
    bool is_linkage = last.text.size && last.text.data[0] == '"';
    for (struct token next;; last = next) {
        if (token_is(last, "__shared__") || token_is(last, "__global__") || token_is(last, "{"))
            return false;
        if (last.kind == TOKEN_END || last.kind == TOKEN_DIRECTIVE_END)
            return true;
        next = lexer_next(&lexer);
        if (token_is(next, ";"))
            return !token_is(last, ")");
        if (is_linkage && next.kind == TOKEN_DIRECTIVE_END)
            return false;
        is_linkage = false;
    }
}

static bool has_extern_variable(struct bytes text) {
    if (!text.size || !memmem(text.data, text.size, "extern", strlen("extern")))
        return false;
    struct lexer lexer = lexer_begin(text);
    for (struct token token, last = {0}; (token = lexer_next(&lexer)).kind != TOKEN_END;
         last = token)
        if (token_is(token, "extern") && !token_is(last, "__shared__") && may_be_variable(lexer))
            return true;
    return false;
}

/* A full compile gives storage to an `extern __constant__` or `__device__` variable. With -dlto it
 * is another module's, and one that is not used leaves no mark in the IR. */
static bool ir_may_lack_storage(const struct build *build) {
    const struct program *program = &build->request->program;
    const struct search *search = &build->lookup->search;
    bool found = has_extern_variable(program->text);
    for (size_t i = 0; i < program->options.count; i++)
        found |= lexer_mentions(bytes_of(program->options.items[i]), "extern");
    for (size_t i = 0; i < build->pass.macros.count; i++) {
        struct value value = build->pass.macros.items[i].value;
        found |= value.kind == VALUE_STRING && lexer_mentions(bytes_of(value.text), "extern");
    }
    for (size_t i = 0; i < build->pass.paths.entries.count && !found; i++) {
        const struct source_file *file =
            snapshot_get(search->snapshot, build->pass.paths.entries.items[i].key);
        found = !search_is_toolkit(search, file->path) &&
                has_extern_variable((struct bytes){file->text.data, file->text.size});
    }
    return found;
}

static struct digest fingerprint_of(const struct build *build) {
    const struct compile_request *request = build->request;
    const struct nvrtc_output *output = &build->pass.output;
    struct hash hash;
    hash_begin(&hash);
    hash_digest(&hash, "compiler", &request->toolchain.digest);
    hash_text(&hash, "arch", request->arch);
    for (size_t i = 0; i < request->program.options.count; i++)
        hash_text(&hash, "option", request->program.options.items[i]);
    hash_text(&hash, "symbol", buf_text(&output->symbol));
    hash_field(&hash, "ir", output->product.data, output->product.size);
    return hash_end(&hash);
}

void twin_suspend(struct build *build) {
    struct pack pack = {.out = &build->resume};
    pack_map(&pack, NULL);
    pack_digest(&pack, "key", &build->key);
    pack_digest(&pack, "inputs", &build->inputs.list);
    pack_digest(&pack, "fingerprint", &build->fingerprint);
    pack_text(&pack, "log", buf_text(&build->log));
    pack_end(&pack);
    build->reply.resume = (struct bytes){build->resume.data, build->resume.size};
}

/* Another worker may have taken the fingerprint, so it counts only if its inputs hold here. */
static bool resume(struct build *build) {
    struct document saved;
    struct digest key, list;
    struct bytes bytes = build->request->resume;
    if (!bytes.size || !document_parse(&saved, bytes.data, bytes.size))
        return false;
    const struct inputs_id *inputs =
        unpack_digest(&saved.root, "inputs", &list) ? lookup_list(build->lookup, &list) : NULL;
    bool ok = inputs && unpack_digest(&saved.root, "key", &key) &&
              digest_equal(&key, &build->key) &&
              unpack_digest(&saved.root, "fingerprint", &build->fingerprint);
    if (ok) {
        build->inputs = *inputs;
        buf_puts(&build->log, unpack_text(&saved.root, "log", build->arena, ""));
    }
    document_free(&saved);
    return ok;
}

bool twin_fingerprint(struct build *build, struct error *error) {
    build->has_fingerprint = resume(build);
    if (build->has_fingerprint || !can_look(build))
        return true;
    struct pass *pass = &build->pass;
    pass_run(pass, NVRTC_IR);
    build->reply.fingerprint_us = pass->compiler_us;
    /* The full compile says what is wrong, in its own words. */
    if (pass->output.result != NVRTC_SUCCESS || pass->trouble || !pass->output.product.size)
        return true;
    pass->session->ir_misleads = ir_may_lack_storage(build);
    if (pass->session->ir_misleads)
        return true;
    build->fingerprint = fingerprint_of(build);
    build->has_fingerprint = true;
    return entry_note_pass(build, error);
}

bool twin_adopt(struct build *build) {
    if (!store_find_twin(build->lookup, &build->fingerprint, &build->found) ||
        log_has_optimizer_lines(build->found.artifact.log))
        return false;
    build->entry = build->found.artifact;
    build->reply.origin = ORIGIN_SHARED;
    log_append_assembler_lines(&build->log, build->entry.log);
    return true;
}

static bool has_front_end_messages(const char *log) {
    struct buf kept = {0};
    log_append_assembler_lines(&kept, log);
    bool has_more = strspn(log, " \n") < strlen(log) && strcmp(buf_text(&kept), log) != 0;
    buf_free(&kept);
    return has_more;
}

bool twin_adopt_from_before_edit(struct build *build, bool *is_adopted, struct error *error) {
    struct pass *pass = &build->pass;
    const struct version *version = NULL;
    if (!key_has_debug_info(&build->request->program))
        version = edits_find(&pass->session->edits, build->lookup, &pass->session->scan,
                             build->request, pass->macros, &build->found);
    const struct artifact *old = &build->found.artifact;
    *is_adopted = false;
    if (!version)
        return true;
    if (!has_front_end_messages(old->log)) {
        buf_puts(&build->log, old->log);
        if (!entry_note_inputs(build, &version->inputs, error))
            return false;
    } else {
        /* They cite and quote lines, so the front end gives them anew. */
        if (old->rejected || log_has_optimizer_lines(old->log) ||
            !twin_options_allow(&build->request->program) ||
            map_has_text(&pass->session->scan.words, "__CUDACC_RDC__"))
            return true;
        if (!nvrtc_open(&build->request->toolchain, error))
            return false;
        pass_run(pass, NVRTC_IR);
        if (pass->output.result != NVRTC_SUCCESS || pass->trouble)
            return true;
        if (!entry_note_pass(build, error))
            return false;
        log_append_assembler_lines(&build->log, old->log);
    }
    *is_adopted = true;
    build->entry = *old;
    build->reply.origin = ORIGIN_SHARED;
    return entry_publish(build, error);
}
