// The trials under the shim, and some that must fail.
#include "device/cuda/kernels/families.h"

#include "device/cuda/standin/standin.h"
#include "ops/head_parts.h"
#include "support/expect.h"

#include <math.h>
#include <string.h>

static suite open_suite(FILE *log) {
    const stc_backend *backend = NULL;
    suite s = {.log = log};
    EXPECT_OK(stc_find_backend(STC_CUDA, &backend));
    EXPECT_OK(backend->open(&(stc_device_options){0}, &s.device));
    return s;
}

static void close_suite(suite *s) {
    suite_clear(s);
    s->device->backend->close(s->device);
}

// A GPU's exponentials and divisions are a little worse than the shim's, and need the other half.
static void expect_to_pass(family *trials) {
    suite s = open_suite(stderr);
    run_family(&s, trials);
    close_suite(&s);
    cr_assert_gt(s.trials, 0);
    cr_assert_eq(s.failures, 0, "%d of %d trials failed", s.failures, s.trials);
    cr_assert_leq(s.worst, 0.5, "the noise reaches %.2f of its limit", s.worst);
}

#define TEST_FAMILY(name)                                                                          \
    Test(kernels, match_the_reference_in_##name) {                                                 \
        expect_to_pass(try_##name);                                                                \
    }
FAMILIES(TEST_FAMILY)

// A real GPU's bits follow the shape of a matmul, but the stand-in's do not.
Test(kernels, a_sliced_head_makes_the_same_matmuls_on_any_mesh) {
    suite s = open_suite(stderr);
    head_problem p = {{60, 4, 4, STC_HEAD_DX | STC_HEAD_DWEIGHT},
                      numbers(&s, STC_TYPE(STC_BF16, 1, 16, 8)),
                      numbers(&s, STC_TYPE(STC_BF16, 64, 8)),
                      .targets = CYCLE(&s, STC_TYPE(STC_I32, 1, 16), 3, STC_IGNORE, 59),
                      .dlosses = numbers(&s, STC_TYPE(STC_F32, 1, 16))};
    for (int degree = 1; degree <= 4; degree *= 2) {
        standin_counts before = standin_count();
        head_results results;
        EXPECT_OK(run_head_in_parts(&(head_runner){&s.heap, s.device, .threads = 1}, &p, degree,
                                    degree, &results));
        cr_expect_eq(standin_count().matmuls - before.matmuls, 4L * 4 * 4);
        cr_expect_eq(standin_count().multiply_adds - before.multiply_adds, 4L * 16 * 64 * 8);
    }
    close_suite(&s);
}

// ---- An op that copies its input, and whose GPU kernel makes the mistake in its attributes ----

typedef enum mistake { NONE, SHORT, LONG, SPOILS_INPUT, SPOILS_INPUT_FIRST, IMPRECISE } mistake;

static stc_status copy_on_host(const stc_call *call) {
    double factor = *(const mistake *)call->attributes == IMPRECISE ? 1 + 2 * F32_NOISE : 1;
    for (int64_t i = 0; i < stc_type_elements(call->inputs[0].type); i++)
        stc_tensor_set(&call->outputs[0], i, factor * stc_tensor_get(&call->inputs[0], i));
    return STC_OK;
}

static stc_status copy_on_gpu(const stc_call *call) {
    mistake m = *(const mistake *)call->attributes;
    char *x = call->inputs[0].data, *y = call->outputs[0].data;
    int64_t bytes = stc_type_bytes(call->inputs[0].type);
    const stc_backend *backend = call->device->backend;
    if (m == SPOILS_INPUT_FIRST)
        backend->copy(call->device, y, NULL, 4);
    if (x != y)
        backend->copy(call->device, y, x, m == SHORT ? bytes - 4 : bytes);
    if (m == LONG || m == SPOILS_INPUT)
        backend->copy(call->device, m == LONG ? y + bytes : x + 5, NULL, 1);
    return STC_OK;
}

static const stc_op copy_op = {
    .name = "copy", .kernel = copy_on_host, .cuda_kernel = copy_on_gpu, .overwrites = 1};

static void expect_log(mistake m, bool faults, const char *words) {
    char *log = lasting(1000);
    suite s = open_suite(fmemopen(log, 1000, "w"));
    TRIAL(&s, &copy_op, &m, {CYCLE(&s, STC_TYPE(STC_F32, 9), M_PI)}, F32_NOISE, .faults = faults);
    fclose(s.log);
    close_suite(&s);
    cr_expect_eq(s.failures, words != NULL, "%s", log);
    cr_expect(!words || strstr(log, words), "\"%s\" lacks \"%s\"", log, words);
}

Test(trial, tells_each_kind_of_mistake) {
    expect_log(NONE, false, NULL);
    expect_log(NONE, true, "the reference finds no fault");
    expect_log(SHORT, false, "result 0: element 8 is");
    expect_log(IMPRECISE, false, "result 0: element 0 is");
    expect_log(SPOILS_INPUT, false, "it wrote byte 5 of input 0");
    expect_log(SPOILS_INPUT_FIRST, false, "over input 0: result 0: element 0 is 0,");
#ifndef __SANITIZE_ADDRESS__ // which would end the test first
    expect_log(LONG, false, "it wrote byte 36 of output 0, which has 36");
#endif
}
