#include "farm/spec/generator.h"

#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"

enum { CHUNK_BYTES = 1 << 20 };

struct generated {
    pthread_mutex_t lock;
    char *dir;
    struct map paths;
    struct arena arena;
};

const struct scope generator_scope = {.names = {(const char *const[]){"i"}, 1}};

struct generated *generated_new(void) {
    struct generated *generated = mem_zeroed(1, sizeof *generated);
    pthread_mutex_init(&generated->lock, NULL);
    return generated;
}

void generated_free(struct generated *generated) {
    if (generated->dir)
        dir_remove_all(generated->dir);
    free(generated->dir);
    map_free(&generated->paths);
    arena_free(&generated->arena);
    pthread_mutex_destroy(&generated->lock);
    free(generated);
}

static uint16_t half_bits(double real) {
    int exponent;
    frexp(real, &exponent);
    if (exponent < -13 || real == 0)
        exponent = -13; /* subnormals share the smallest exponent */
    /* A significand that rounds up to 2048 carries into the exponent by itself. */
    double bits = (exponent + 13) * 1024.0 + nearbyint(ldexp(fabs(real), 11 - exponent));
    return (uint16_t)((signbit(real) ? 0x8000 : 0) | (int)fmin(bits, 0x7c00));
}

/* For T1's types. Integers wrap, as they do in a C cast. */
static bool put_element(struct buf *out, enum dtype dtype, struct datum number) {
    union {
        int64_t integer;
        double f64;
        float f32;
        uint16_t f16;
    } element = {0};
    if (!datum_is_number(number) || !isfinite(datum_real(number)))
        return false;
    if (dtype == DTYPE_F64)
        element.f64 = datum_real(number);
    else if (dtype == DTYPE_F32)
        element.f32 = (float)datum_real(number);
    else if (dtype == DTYPE_F16)
        element.f16 = half_bits(datum_real(number));
    else if (dtype == DTYPE_BOOL)
        element.integer = datum_truth(number);
    else if (!datum_truncate(number, &element.integer))
        return false;
    buf_append(out, &element, dtype_info(dtype)->bytes); /* CUDA's hosts are little-endian */
    return true;
}

static bool write_elements(int fd, const char *path, struct formula generator,
                           const struct tensor *tensor, struct error *error) {
    struct arena scratch = {0};
    struct binding binding = {.names = generator_scope.names, .arena = &scratch, .error = error};
    struct buf chunk = {0};
    bool ok = true;
    for (int64_t i = 0, count = tensor_element_count(tensor); ok && i < count; i++) {
        struct datum element;
        binding.slots[0] = datum_int(i);
        ok = formula_datum(generator, &binding, &element) &&
             (put_element(&chunk, tensor->dtype, element) ||
              binding_fail(&binding, generator.field, "%s cannot be stored as %s",
                           datum_words(element).text, dtype_info(tensor->dtype)->name));
        arena_free(&scratch);
        if (ok && (chunk.size >= CHUNK_BYTES || i == count - 1)) {
            ok = file_write_all(fd, chunk.data, chunk.size) ||
                 error_errno(error, ERROR_MACHINE, "cannot write %s", path);
            buf_truncate(&chunk, 0);
        }
    }
    buf_free(&chunk);
    return ok;
}

static char *generate(struct generated *generated, struct formula generator,
                      const struct tensor *tensor, struct error *error) {
    if (!generated->dir)
        generated->dir = dir_make_temporary("kfarm-data", error);
    if (!generated->dir)
        return NULL;
    struct arena *arena = &generated->arena;
    char *path = path_absolute(
        arena, arena_printf(arena, "%s/%zu.raw", generated->dir, generated->paths.entries.count));
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    bool ok = fd >= 0 ? write_elements(fd, path, generator, tensor, error)
                      : error_errno(error, ERROR_MACHINE, "cannot write %s", path);
    if (fd >= 0 && close(fd) != 0 && ok)
        ok = error_errno(error, ERROR_MACHINE, "cannot write %s", path);
    return ok ? path : NULL;
}

bool generated_path(struct generated *generated, struct formula generator,
                    const struct tensor *tensor, const char **path, struct error *error) {
    int64_t count = tensor_element_count(tensor);
    if (count > GENERATOR_MAX_ELEMENTS)
        return field_fail(generator.field, error, "a generator makes at most %d elements",
                          GENERATOR_MAX_ELEMENTS);
    uint64_t key[] = {(uintptr_t)generator.expr, (uint64_t)count};
    pthread_mutex_lock(&generated->lock);
    char *made = map_get(&generated->paths, key, sizeof key);
    if (!made)
        made = generate(generated, generator, tensor, error);
    if (made)
        map_put(&generated->paths, key, sizeof key)->value = made;
    pthread_mutex_unlock(&generated->lock);
    *path = made;
    return made != NULL;
}
