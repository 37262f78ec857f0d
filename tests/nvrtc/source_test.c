#include "cache/artifact.h"
#include "compilers/cxx/lexer.h"
#include "compilers/nvrtc/farm/forecast.h"
#include "farm/sweep/twin_policy.h"
#include "tests/support/unit.h"

static void words_are_found_in_code_only(void **state) {
    (void)state;
    static const struct {
        const char *text;
        bool has_n;
    } cases[] = {
        {"int N;", true},
        {"int NN, xN, N2;", false},
        {"// N\n/* N\n N */", false},
        {"// comment \\\n N", false},
        {"\"N \\\" N\" 'N'", false},
        {"\"\\\\\" N", true},
        {"R\"x( )\" N )x\"", false},
        {"R\"(\")\" N", true},
        {"1'000 + N + 2'0", true},
        {"#error don't\nN", true},
        {"#include <a//b.h> N", true},
        {"#include <N/x.h>", false},
        {"\xef\xbb\xbfN", true},
        {"/* N", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (lexer_mentions(bytes_of(cases[i].text), "N") != cases[i].has_n)
            fail_msg("wrong about: %s", cases[i].text);
}

static void directives_begin_lines_and_span_splices(void **state) {
    (void)state;
    struct lexer lexer = lexer_begin(bytes_of("/**/ # /**/ include \\\r\n \"a.h\" // x\nb # c"));
    const enum token_kind kinds[] = {TOKEN_DIRECTIVE, TOKEN_HEADER, TOKEN_DIRECTIVE_END,
                                     TOKEN_WORD,      TOKEN_OTHER,  TOKEN_WORD,
                                     TOKEN_END};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        assert_int_equal(lexer_next(&lexer).kind, kinds[i]);
}

static void check_every_byte(bool is_module) {
    struct artifact written = {.kind = is_module ? ARTIFACT_LIBRARY : ARTIFACT_CUBIN,
                               .arch = "sm_90",
                               .kernel = "k",
                               .symbol = "_Z1kv",
                               .log = "",
                               .image = bytes_of("machine code"),
                               .resources = {.registers = 31}},
                    read;
    struct buf file = {0};
    struct arena arena = {0};
    artifact_write(&written, &file);
    assert_true(artifact_parse((struct bytes){file.data, file.size}, &arena, &read, NULL));
    assert_string_equal(read.symbol, "_Z1kv");
    assert_int_equal(read.resources.registers, 31);
    assert_int_equal(read.kind, written.kind);
    assert_int_equal(read.image.data == file.data, is_module); /* where the loader looks */
    assert_int_equal(read.image.size, written.image.size);
    assert_memory_equal(read.image.data, "machine code", read.image.size);
    for (size_t i = 0; i < file.size; i++) {
        assert_false(artifact_parse((struct bytes){file.data, i}, &arena, &read, NULL));
        file.data[i] ^= 1;
        assert_false(artifact_parse((struct bytes){file.data, file.size}, &arena, &read, NULL));
        file.data[i] ^= 1;
    }
    arena_free(&arena);
    buf_free(&file);
}

static void every_byte_of_an_artifact_is_checked(void **state) {
    (void)state;
    check_every_byte(false);
    check_every_byte(true);
}

/* The looks that a sweep makes when every nth config is a twin, or none is. */
static int64_t looks_in(int64_t jobs, int64_t look_us, int64_t compile_us, int64_t nth) {
    struct twin_policy pace = {.jobs = jobs, .scouts = 4};
    for (int64_t i = 1; i <= jobs; i++) {
        bool looks = twin_policy_should_look(&pace), finds = looks && nth && i % nth == 0;
        twin_policy_record(&pace, looks ? look_us : 0, finds ? 0 : compile_us, finds);
    }
    return pace.looks;
}

static void twins_are_sought_while_that_pays(void **state) {
    (void)state;
    assert_int_equal(looks_in(1000, 30000, 900000, 3), 1000);
    assert_int_equal(looks_in(24, 20000, 30000, 0), 24);
    assert_in_range(looks_in(1000, 20000, 30000, 0) * 20000, 1, 1000 * 30000 * 0.025);
    assert_in_range(looks_in(10000, 20000, 30000, 10), 10, 1000);
}

static void a_forecast_learns_what_makes_a_compile_long(void **state) {
    (void)state;
    const float first[FORECAST_SIZES] = {1, 0}, second[FORECAST_SIZES] = {0, 1};
    const float both[FORECAST_SIZES] = {1, 1}, neither[FORECAST_SIZES] = {0};
    struct forecast forecast = {0};
    assert_true(forecast_guess(both) > forecast_guess(first));
    forecast_add(&forecast, both, 1);
    forecast_add(&forecast, second, -1.5);
    forecast_add(&forecast, neither, 0);
    forecast_fit(&forecast);
    assert_true(forecast_surprise(&forecast, first) > forecast_surprise(&forecast, both));
    assert_true(forecast_surprise(&forecast, neither) > forecast_surprise(&forecast, second));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_are_found_in_code_only),
        cmocka_unit_test(directives_begin_lines_and_span_splices),
        cmocka_unit_test(every_byte_of_an_artifact_is_checked),
        cmocka_unit_test(a_forecast_learns_what_makes_a_compile_long),
        cmocka_unit_test(twins_are_sought_while_that_pays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
