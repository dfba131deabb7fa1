#include "device/cuda/kernels/trial.h"

#include "device/cuda/binding.h"
#include "device/cuda/kernels/guarded.h"
#include "graph/graph.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

void suite_clear(suite *s) {
    if (s->device)
        stc_device_release(s->device, &s->memory);
    stc_heap_clear(&s->heap);
    memset(&s->ops, 0, sizeof s->ops);
}

// ---- The reference ----

static stc_status call_of(const trial *t, stc_call *call) {
    *call =
        (stc_call){.attributes = t->attributes, .output_count = !t->op->updates, .rank = t->rank};
    for (int i = 0; i < MOST_INPUTS; i++) {
        call->inputs[i] =
            t->inputs[i].data ? t->inputs[i] : (stc_tensor){.type = STC_TYPE(STC_F32, 0)};
        call->absent |= (uint32_t)!t->inputs[i].data << i;
        call->input_count = t->inputs[i].data ? i + 1 : call->input_count;
    }
    call->outputs[0].type = call->inputs[0].type;
    return t->op->infer ? t->op->infer(call) : STC_OK;
}

// What a call writes is its outputs, or else the inputs that it updates. Gives NULL for the rest.
static stc_tensor *result_at(const stc_op *op, stc_call *call, int i) {
    if (!op->updates)
        return i < call->output_count ? &call->outputs[i] : NULL;
    return op->updates >> i & 1U && stc_call_has(call, i) ? &call->inputs[i] : NULL;
}

static stc_tensor converted(suite *s, const stc_tensor *tensor, stc_dtype dtype) {
    if (tensor->data && dtype == tensor->type.dtype)
        return copy_of(s, *tensor);
    stc_type type = tensor->type;
    type.dtype = dtype;
    stc_tensor result = zeros(s, type);
    for (int64_t i = 0, count = stc_type_elements(type); tensor->data && i < count; i++)
        stc_tensor_set(&result, i, stc_tensor_get(tensor, i));
    return result;
}

// Results that are `unrounded` are f64, so that a kernel that rounds the wrong way is seen.
static stc_status run_reference(suite *s, const stc_op *op, bool unrounded, stc_call *call) {
    for (int i = 0; i < MOST_INPUTS; i++) {
        stc_tensor *result = result_at(op, call, i);
        if (result) {
            stc_dtype dtype = result->type.dtype;
            *result = converted(s, result, unrounded && stc_dtype_is_real(dtype) ? STC_F64 : dtype);
        }
    }
    return op->kernel(call);
}

stc_call reference_call(suite *s, const trial *t) {
    stc_call call;
    stc_status status = call_of(t, &call);
    if (status || (status = run_reference(s, t->op, false, &call))) {
        fprintf(stderr, "a trial of %s is wrong: %s\n", t->op->name, stc_status_message(status));
        exit(EXIT_FAILURE);
    }
    return call;
}

// ---- Comparing ----

static double half_last_place(stc_dtype dtype, double x) {
    int bits = dtype == STC_BF16 ? 8 : dtype == STC_F16 ? 11 : dtype == STC_F32 ? 24 : 53;
    int least = dtype == STC_F16 ? -14 : dtype == STC_F64 ? -1022 : -126;
    return ldexp(1, (int)stc_max(ilogb(x), least) - bits);
}

static stc_status differ(int64_t i, double actual, double expected) {
    return stc_fail(STC_FAILED, "element %" PRId64 " is %.9g, not %.9g", i, actual, expected);
}

// Any NaN stands for any other, since a GPU makes its own.
static stc_status require_same(const stc_tensor *actual, const stc_tensor *expected) {
    int64_t size = stc_dtype_bytes(actual->type.dtype);
    if (memcmp(actual->data, expected->data, (size_t)stc_type_bytes(actual->type)) == 0)
        return STC_OK;
    for (int64_t i = 0, count = stc_type_elements(actual->type); i < count; i++) {
        double a = stc_tensor_get(actual, i), e = stc_tensor_get(expected, i);
        if (memcmp((char *)actual->data + i * size, (char *)expected->data + i * size,
                   (size_t)size) != 0 &&
            !(isnan(a) && isnan(e)))
            return differ(i, a, e);
    }
    return STC_OK;
}

// For each addend of a matmul, the rounding of a partial sum that is as large as one can be.
static double addends_rounding(const trial *t, const stc_tensor *total, stc_dtype dtype, int64_t i,
                               double expected) {
    if (!t->is_matmul || stc_dtype_bytes(dtype) != 2)
        return 0;
    const stc_tensor *addends[] = {&t->inputs[2], &t->inputs[3], total};
    double largest = fabs(expected);
    int count = 0;
    for (int a = 0; a < STC_COUNT(addends); a++) {
        if (!addends[a] || !addends[a]->data)
            continue;
        largest += fabs(stc_tensor_get(addends[a], i % stc_type_elements(addends[a]->type)));
        count++;
    }
    return count * half_last_place(dtype, largest);
}

// `total` is what the result was accumulated onto, or NULL.
static stc_status require_close(suite *s, const trial *t, const stc_tensor *actual,
                                const stc_tensor *expected, const stc_tensor *total) {
    stc_dtype dtype = actual->type.dtype;
    if (!stc_dtype_is_real(dtype))
        return require_same(actual, expected);
    double rounding = stc_dtype_bytes(dtype) == 2 ? t->inner_rounding : 0;
    for (int64_t i = 0, count = stc_type_elements(actual->type); i < count; i++) {
        double a = stc_tensor_get(actual, i), e = stc_tensor_get(expected, i), cell = 0;
        if (!isfinite(a)) { // which is right if the reference's would round to it
            stc_tensor rounded = {STC_SCALAR(dtype), &cell};
            stc_tensor_set(&rounded, 0, e);
            e = stc_tensor_get(&rounded, 0);
        }
        if (a == e || (isnan(a) && isnan(e)))
            continue;
        double size = fabs(e) + t->unit;
        double allowed =
            half_last_place(dtype, a) + rounding * size + addends_rounding(t, total, dtype, i, e);
        double share = (fabs(a - e) - allowed) / (t->noise * size);
        if (!(share <= 1))
            return differ(i, a, e);
        s->worst = fmax(s->worst, share);
    }
    return STC_OK;
}

// With no trial, the results must be the same.
static stc_status compare(suite *s, const trial *t, stc_launch *actual, stc_call *expected) {
    for (int i = 0; i < MOST_INPUTS; i++) {
        const stc_tensor *a = result_at(actual->op, &actual->call, i);
        const stc_tensor *e = result_at(actual->op, expected, i);
        if (a)
            STC_TRY(stc_status_wrap(t && t->noise > 0 ? require_close(s, t, a, e, NULL)
                                                      : require_same(a, e),
                                    "result %d", i));
    }
    return STC_OK;
}

// ---- The ways to run a call ----

typedef struct comparison {
    suite *suite;
    const trial *trial;
    bool (*choose)(const stc_launch *launch, stc_choice *out_choice);
    stc_choice choice;
    bool ours;         // libraries may count on the alignment of an executable's tensors
    stc_launch launch; // with no results
    stc_call expected;
    stc_launch plain; // as it came out with nothing fused or moved
} comparison;

static stc_status repeat(comparison *c, placement place) {
    stc_launch launch = c->launch;
    STC_TRY(run_guarded(c->suite, &c->choice, place, &launch));
    return compare(c->suite, NULL, &launch, &c->plain.call);
}

static stc_tensor sum_of(suite *s, const stc_tensor *a, const stc_tensor *b) {
    stc_tensor sum = copy_of(s, *a);
    for (int64_t i = 0, count = stc_type_elements(sum.type); i < count; i++)
        stc_tensor_set(&sum, i, stc_tensor_get(a, i) + stc_tensor_get(b, i));
    return sum;
}

static stc_status add(comparison *c, placement place) {
    stc_launch launch = c->launch;
    stc_choice choice;
    launch.fusion = STC_FUSE_ADD;
    if (!c->choose(&launch, &choice))
        return STC_OK;
    stc_tensor extra = numbers(c->suite, launch.call.outputs[0].type);
    launch.extra = extra.data;
    STC_TRY(run_guarded(c->suite, &choice, place, &launch));
    stc_tensor sum = sum_of(c->suite, &c->plain.call.outputs[0], &extra);
    return require_same(&launch.call.outputs[0], &sum);
}

static stc_status accumulate(comparison *c, stc_dtype dtype) {
    stc_launch launch = c->launch;
    stc_choice choice;
    launch.fusion = STC_FUSE_ACCUMULATE;
    launch.call.outputs[0].type.dtype = dtype;
    if (!c->choose(&launch, &choice))
        return STC_OK;
    stc_tensor total = numbers(c->suite, launch.call.outputs[0].type);
    launch.extra = total.data;
    STC_TRY(run_guarded(c->suite, &choice, (placement){.over_extra = true}, &launch));
    stc_tensor sum = sum_of(c->suite, &c->expected.outputs[0], &total);
    return require_close(c->suite, c->trial, &launch.call.outputs[0], &sum, &total);
}

static stc_status try_every_way(comparison *c) {
    const stc_call *call = &c->launch.call;
    stc_type first = call->outputs[0].type;
    c->plain = c->launch;
    STC_TRY(run_guarded(c->suite, &c->choice, (placement){0}, &c->plain));
    STC_TRY(compare(c->suite, c->trial, &c->plain, &c->expected));
    STC_TRY(stc_status_wrap(repeat(c, (placement){.shifted = c->ours}), "a second time%s",
                            c->ours ? ", off its alignment" : ""));
    for (int i = 0; i < call->input_count; i++)
        if (c->launch.op->overwrites >> i & 1U && stc_type_equal(call->inputs[i].type, first))
            STC_TRY(
                stc_status_wrap(repeat(c, (placement){.overwrites = 1U << i}), "over input %d", i));
    STC_TRY(stc_status_wrap(add(c, (placement){0}), "with an addition"));
    STC_TRY(stc_status_wrap(add(c, (placement){.over_extra = true}), "over its addend"));
    STC_TRY(stc_status_wrap(accumulate(c, first.dtype), "accumulating"));
    if (stc_dtype_widened(first.dtype) != first.dtype)
        STC_TRY(stc_status_wrap(accumulate(c, STC_F32), "accumulating in f32"));
    return STC_OK;
}

// The reference may say more, such as which operand it was.
static stc_status require_fault(comparison *c, stc_status expected) {
    stc_status actual = run_guarded(c->suite, &c->choice, (placement){0}, &c->launch);
    bool alike = actual && strstr(stc_status_message(expected), stc_status_message(actual));
    stc_status status = alike ? STC_OK
                              : stc_fail(STC_FAILED, "it says \"%s\", and the reference \"%s\"",
                                         stc_status_message(actual), stc_status_message(expected));
    stc_status_free(actual);
    return status;
}

static bool choose_ours(const stc_launch *launch, stc_choice *out_choice) {
    return stc_cuda_choose_kernel(launch, out_choice) != NULL;
}

static stc_status try_kernels(comparison *c, stc_status fault) {
    stc_choice ours = {0};
    bool have_one = choose_ours(&c->launch, &ours);
    c->choose = c->suite->device->backend->choose;
    if (!c->choose(&c->launch, &c->choice))
        return stc_fail(STC_FAILED, "there is no kernel");
    if (!have_one || c->choice.kernel != ours.kernel)
        STC_TRY(stc_status_wrap(fault ? require_fault(c, fault) : try_every_way(c), "the library"));
    if (!have_one)
        return STC_OK;
    c->choose = choose_ours;
    c->choice = ours;
    c->ours = true;
    return fault ? require_fault(c, fault) : try_every_way(c);
}

static stc_status hold(comparison *c) {
    const trial *t = c->trial;
    STC_TRY(call_of(t, &c->launch.call));
    c->expected = c->launch.call;
    stc_status fault = run_reference(c->suite, t->op, t->noise > 0, &c->expected);
    if (!fault == t->faults)
        return fault ? fault : stc_fail(STC_FAILED, "the reference finds no fault");
    stc_status status = try_kernels(c, fault);
    stc_status_free(fault);
    return status;
}

void run_trial(suite *s, const trial *t) {
    comparison c = {
        .suite = s, .trial = t, .launch = {.op = t->op, .ignored_rows = t->ignored_rows}};
    stc_status status = !STC_PUSH(&s->heap, &s->ops, t->op) ? stc_out_of_memory()
                        : s->device                         ? hold(&c)
                                                            : STC_OK;
    s->trials++;
    s->failures += status != STC_OK;
    if (status)
        fprintf(s->log, "trial %d, %s: %s\n", s->trials,
                stc_call_describe(t->op, &c.launch.call).text, stc_status_message(status));
    stc_status_free(status);
}
