// Permuting, gathering, scattering, constants and batched matmuls.
#include "base/integer.h"
#include "device/cpu/cpu.h"
#include "device/executable.h"
#include "graph/graph.h"
#include "graph/sum.h"
#include "ops/batched_matmul.h"
#include "support/rig.h"

#include <string.h>

// ---- Seeded problems ----

typedef enum kind { PERMUTE, GATHER, SCATTER_ADD, MATMUL, KINDS } kind;
static const char *const kind_names[] = {"permute", "gather", "scatter_add", "batched_matmul"};

typedef struct problem {
    kind kind;
    int axis, order[STC_MAX_AXES];
    bool transposes[2];
    int count;
    stc_tensor inputs[3];
    uint64_t key;
    uint32_t draws;
} problem;

static int draw(problem *p, int64_t limit) {
    return (int)(stc_random_bits(p->key, p->draws++) % limit);
}

// Two of the axes are up to `longest` long, and the others up to 3.
static stc_type draw_type(problem *p, stc_dtype dtype, int axes, int longest) {
    stc_type type = {dtype, axes, {0}};
    for (int axis = 0; axis < axes; axis++)
        type.shape[axis] = 1 + draw(p, 3);
    for (int i = 0; i < 2; i++) {
        int axis = draw(p, axes);
        type.shape[axis] = 1 + draw(p, longest);
    }
    return type;
}

static void add_input(problem *p, stc_type type) {
    uint64_t seed = p->key + (uint64_t)p->count;
    p->inputs[p->count++] =
        stc_dtype_is_real(type.dtype) ? random_tensor(type, seed) : random_indices(type, 99, seed);
}

static void draw_permutation(problem *p, stc_dtype dtype, int longest) {
    int axes = 1 + draw(p, STC_MAX_AXES);
    add_input(p, draw_type(p, dtype, axes, longest));
    for (int axis = 0; axis < axes; axis++) {
        int other = draw(p, axis + 1);
        p->order[axis] = p->order[other];
        p->order[other] = axis - axes * draw(p, 2);
    }
}

static stc_type grown(problem *p, stc_type type, stc_dtype dtype) {
    type.dtype = dtype;
    for (int axis = 0; axis < type.axes; axis++)
        type.shape[axis] += draw(p, 5) == 0;
    return type;
}

static void draw_lookup(problem *p, stc_dtype dtype, int longest) {
    int axes = 1 + draw(p, 4), axis = draw(p, axes);
    stc_type indices = draw_type(p, draw(p, 2) ? STC_I32 : STC_I64, axes, longest);
    stc_type x = grown(p, indices, dtype);
    x.shape[axis] = 1 + draw(p, stc_min(longest, 9));
    p->axis = axis - axes * draw(p, 2);
    add_input(p, x);
    p->inputs[p->count++] = random_indices(indices, x.shape[axis], p->key);
    if (p->kind == SCATTER_ADD)
        add_input(p, grown(p, indices, dtype));
}

static void draw_matmul(problem *p, stc_dtype dtype, int longest) {
    stc_type leading = draw_type(p, dtype, 3, 3);
    int64_t inner = 1 + draw(p, longest);
    for (int i = 0; i < 2; i++) {
        stc_type type = {dtype, 1 + draw(p, 5), {inner}};
        p->transposes[i] = type.axes > 1 && draw(p, 2);
        for (int axis = 0; axis < type.axes - 2; axis++)
            type.shape[axis] = draw(p, 3) ? leading.shape[axis + 5 - type.axes] : 1;
        if (type.axes > 1) {
            bool inner_is_last = (i == 0) != p->transposes[i];
            type.shape[type.axes - 1 - !inner_is_last] = inner;
            type.shape[type.axes - 1 - inner_is_last] = 1 + draw(p, longest);
        }
        add_input(p, type);
    }
}

static problem draw_problem(kind k, stc_dtype dtype, int longest, int seed) {
    problem p = {k, .key = stc_random_derive((uint64_t)k, (uint64_t)seed)};
    (k == PERMUTE ? draw_permutation : k == MATMUL ? draw_matmul : draw_lookup)(&p, dtype, longest);
    return p;
}

static stc_value record(stc_graph *g, const stc_value *x, void *context) {
    const problem *p = context;
    if (p->kind == PERMUTE)
        return stc_permute(g, x[0], p->order);
    if (p->kind == GATHER)
        return stc_gather(g, x[0], p->axis, x[1]);
    if (p->kind == SCATTER_ADD)
        return stc_scatter_add(g, x[0], p->axis, x[1], x[2]);
    return stc_batched_matmul(g, p->transposes[0] ? stc_transpose(g, x[0], -1, -2) : x[0],
                              p->transposes[1] ? stc_transpose(g, x[1], -2, -1) : x[1]);
}

Test(indexing, gradients_agree_with_finite_differences_on_random_shapes) {
    for (int seed = 0; seed < 40 * KINDS; seed++) {
        problem p = draw_problem(seed % KINDS, STC_F64, 3, seed);
        EXPECT_OK(stc_check_gradient(record, &p, p.inputs, p.count));
    }
}

static void expect_kernels_to_agree(problem p, stc_dtype dtype) {
    rig *r = rig_create(dtype, 1);
    for (int i = 0; i < p.count; i++)
        rig_input(r, STC_INPUT_VARIABLE, p.inputs[i]);
    stc_value y = record(r->graph, r->inputs, &p);
    rig_differentiate(r, y);
    const outcome *compiled = rig_run(r, y, (stc_runner_options){0});
    expect_same_outcome(compiled, rig_run(r, y, (stc_runner_options){.eager = true}),
                        p.kind == MATMUL ? rounding_of(dtype) : 0, kind_names[p.kind]);
    expect_same_outcome(rig_run(r, y, (stc_runner_options){.threads = 3}), compiled, 0,
                        kind_names[p.kind]);
    rig_destroy(r);
}

Test(indexing, kernels_agree_with_the_reference_in_every_dtype_on_random_shapes) {
    const stc_dtype dtypes[] = {STC_F32, STC_BF16, STC_F16, STC_F64, STC_I32, STC_I64, STC_U8};
    for (int seed = 0; seed < 14 * STC_COUNT(dtypes) * KINDS; seed++) {
        stc_dtype dtype = dtypes[seed % STC_COUNT(dtypes)];
        kind k = seed % KINDS;
        if (k == MATMUL ? stc_dtype_is_real(dtype) : k != SCATTER_ADD || dtype != STC_U8)
            expect_kernels_to_agree(draw_problem(k, dtype, k == MATMUL ? 20 : 80, seed), dtype);
    }
}

static const outcome *run_large(stc_dtype dtype, int form, int threads) {
    rig *r = rig_create(dtype, 1);
    stc_graph *g = r->graph;
    stc_value x = VARIABLE(r, 3, 170, 150), y;
    stc_value indices =
        rig_input(r, STC_INPUT_CONSTANT, random_indices(STC_TYPE(STC_I32, 3, 170, 150), 20, 1));
    if (form == 0)
        y = stc_permute(g, x, (int[]){2, 0, 1});
    else if (form <= 2)
        y = stc_scatter_add(g, x, form, indices, stc_gather(g, x, 3 - form, indices));
    else if (form == 3) // few matrices, which the threads cut
        y = stc_batched_matmul(g, x, PARAMETER(r, 1, 150, 180));
    else // and many, which they share out
        y = stc_batched_matmul(g, stc_reshape(g, x, STC_TYPE(dtype, 3, 17, 10, 150)),
                               PARAMETER(r, 17, 150, 40));
    rig_differentiate(r, y);
    const outcome *run = rig_run(r, y, (stc_runner_options){.threads = threads});
    rig_destroy(r);
    return run;
}

Test(indexing, work_that_is_large_enough_to_share_has_the_same_bits_on_any_count_of_threads) {
    for (int variant = 0; variant < 10; variant++) {
        stc_dtype dtype = variant % 2 ? STC_BF16 : STC_F32;
        const outcome *alone = run_large(dtype, variant / 2, 1);
        for (int threads = 2; threads <= 5; threads += 3)
            expect_same_outcome(run_large(dtype, variant / 2, threads), alone, 0, "shared");
    }
}

// ---- Values that are known ----

#define F32S(g, type, ...) stc_constant(g, type, (float[]){__VA_ARGS__})
#define I32S(g, type, ...) stc_constant(g, type, (int32_t[]){__VA_ARGS__})
#define F32(...) STC_TYPE(STC_F32, __VA_ARGS__)
#define I32(...) STC_TYPE(STC_I32, __VA_ARGS__)

static void expect_result(rig *r, stc_value y, stc_type type, const void *expected) {
    rig_differentiate(r, y);
    for (int eager = 0; eager < 2; eager++)
        expect_close(&rig_run(r, y, (stc_runner_options){.eager = eager})->output,
                     &(stc_tensor){type, (void *)expected}, 0, "the result");
    rig_destroy(r);
}

#define GIVES(expression, type, ...)                                                               \
    do {                                                                                           \
        rig *r = rig_create(STC_F32, 1);                                                           \
        stc_graph *g = r->graph;                                                                   \
        expect_result(r, (expression), type, (float[]){__VA_ARGS__});                              \
    } while (0)

#define SIX(...) F32S(g, F32(__VA_ARGS__), 1, 2, 3, 4, 5, 6)

Test(indexing, small_examples_give_what_their_formulas_do) {
    GIVES(stc_transpose(g, SIX(2, 3), 0, 1), F32(3, 2), 1, 4, 2, 5, 3, 6);
    GIVES(stc_permute(g, SIX(1, 2, 3), (int[]){2, 0, 1}), F32(3, 1, 2), 1, 4, 2, 5, 3, 6);
    GIVES(stc_gather(g, SIX(2, 3), 1, I32S(g, I32(2, 2), 2, 0, 1, 1)), F32(2, 2), 3, 1, 5, 5);
    GIVES(stc_gather(g, SIX(2, 3), 0, I32S(g, I32(1, 2), 1, 0)), F32(1, 2), 4, 2);
    GIVES(stc_scatter_add(g, SIX(2, 3), -1, I32S(g, I32(1, 2), 2, 2), SIX(2, 3)), F32(2, 3), 1, 2,
          6, 4, 5, 6);
    GIVES(stc_batched_matmul(g, SIX(2, 1, 3), SIX(2, 3, 1)), F32(2, 1, 1), 14, 77);
    GIVES(stc_batched_matmul(g, SIX(2, 1, 1, 3), SIX(2, 3, 1)), F32(2, 2, 1, 1), 14, 32, 32, 77);
    GIVES(stc_batched_matmul(g, SIX(6), SIX(6)), STC_SCALAR(STC_F32), 91);
    GIVES(stc_batched_matmul(g, F32S(g, F32(2), 1, 10), SIX(1, 2, 3)), F32(1, 3), 41, 52, 63);
    GIVES(stc_batched_matmul(g, SIX(2, 1, 0), SIX(2, 0, 1)), F32(2, 1, 1), 0, 0);
}

// Any other order of these terms leaves a 1 or a 2 behind.
Test(indexing, terms_that_meet_add_up_in_the_order_of_the_source) {
    GIVES(stc_scatter_add(g, F32S(g, F32(1), 1), 0, I32S(g, I32(3), 0, 0, 0),
                          F32S(g, F32(3), 0x1p30F, 1, -0x1p30F)),
          F32(1), 0);
}

Test(indexing, an_operand_that_meets_an_empty_batch_has_a_gradient_of_zeros) {
    rig *r = rig_create(STC_BF16, 1);
    stc_value b = PARAMETER(r, 1, 3, 2), y = stc_batched_matmul(r->graph, VARIABLE(r, 0, 4, 3), b);
    rig_differentiate(r, y);
    stc_tensor zeros = lasting_tensor(r->data[0].type);
    for (int eager = 0; eager < 2; eager++)
        expect_close(&rig_run(r, y, (stc_runner_options){.eager = eager})->gradients[0], &zeros, 0,
                     "the gradient");
    rig_destroy(r);
}

Test(indexing, indices_may_be_empty_along_any_axis) {
    for (int variant = 0; variant < 12; variant++) {
        stc_dtype dtype = variant % 2 ? STC_BF16 : STC_F32;
        problem p = {variant / 2 % 2 ? GATHER : SCATTER_ADD, .axis = 1};
        stc_type indices = STC_TYPE(STC_I32, 2, 3, 4);
        indices.shape[variant / 4] = 0;
        add_input(&p, STC_TYPE(dtype, 2, 3, 4));
        add_input(&p, indices);
        add_input(&p, STC_TYPE(dtype, 2, 3, 4));
        expect_kernels_to_agree(p, dtype);
    }
}

Test(indexing, a_constant_is_copied_when_it_is_recorded_and_is_part_of_the_digest) {
    uint64_t digests[3];
    for (int i = 0; i < 3; i++) {
        int64_t data[] = {INT64_MAX, i / 2}, expected[] = {INT64_MAX, i / 2};
        rig *r = rig_create(STC_F32, 1);
        stc_value y = stc_constant(r->graph, STC_TYPE(STC_I64, 2), data);
        memset(data, 0, sizeof data);
        digests[i] = stc_graph_digest(r->graph);
        expect_result(r, y, STC_TYPE(STC_I64, 2), expected);
    }
    cr_assert_eq(digests[0], digests[1]);
    cr_assert_neq(digests[0], digests[2]);
}

// ---- What runs ----

Test(indexing, a_matmul_copies_no_transpose_and_leaves_a_weights_gradient_to_w) {
    rig *r = rig_create(STC_F32, 1);
    stc_graph *g = r->graph;
    stc_value x = VARIABLE(r, 2, 3, 5, 4), weight = PARAMETER(r, 3, 6, 5);
    stc_value y =
        stc_batched_matmul(g, stc_transpose(g, x, -1, -2), stc_transpose(g, weight, 1, 2));
    rig_differentiate(r, y);
    stc_value total = stc_input(g, STC_INPUT_CONSTANT, r->data[1].type);
    stc_accumulate(g, total, stc_gradient(g, weight));
    const stc_argument arguments[] = {{.value = x},
                                      {.value = weight},
                                      {.value = r->inputs[2]},
                                      {.value = total},
                                      {y, true, STC_PHASE_FORWARD},
                                      {stc_gradient(g, x), true, STC_PHASE_INPUT}};
    stc_heap heap = {0};
    stc_executable executable;
    stc_compile_options options = {&stc_cpu_backend, arguments, STC_COUNT(arguments),
                                   .split = true};
    EXPECT_OK(stc_compile(g, &options, &heap, &executable));
    for (int phase = 0; phase < STC_PHASE_COUNT; phase++) {
        cr_assert_eq(executable.start[phase + 1], phase + 1);
        cr_assert_eq(executable.steps[phase].node->op, &stc_op_batched_matmul);
        cr_assert_eq(executable.cost[phase], 2 * 2 * 3 * 4 * 5 * 6);
    }
    cr_assert_eq(executable.steps[STC_PHASE_WEIGHT].fusion, STC_FUSE_ACCUMULATE);
    stc_heap_clear(&heap);
    rig_destroy(r);
}

Test(indexing, a_matmul_sees_a_table_as_it_was_when_it_was_transposed) {
    rig *r = rig_create(STC_F32, 1);
    stc_graph *g = r->graph;
    float table[] = {1, 2, 3, 4};
    stc_value x = rig_input(r, STC_INPUT_CONSTANT, (stc_tensor){F32(1, 2, 2), table});
    stc_value before = stc_transpose(g, x, 1, 2);
    stc_store_rows(g, x, I32S(g, I32(1), 0), F32S(g, F32(1, 2), 0, 0));
    stc_value y = stc_batched_matmul(g, before, F32S(g, F32(2), 1, 1));
    rig_differentiate(r, y);
    expect_close(&rig_run(r, y, (stc_runner_options){0})->output,
                 &(stc_tensor){F32(1, 2), (float[]){4, 6}}, 0, "the product");
    rig_destroy(r);
}

Test(indexing, moving_only_axes_of_size_1_is_a_view) {
    rig *r = rig_create(STC_F32, 1);
    stc_value x = VARIABLE(r, 3, 1, 4), y = stc_permute(r->graph, x, (int[]){1, 0, 2});
    cr_assert_eq(stc_info(r->graph, y)->storage.id, x.id);
    rig_destroy(r);
}

// ---- Mistakes ----

Test(indexing, an_index_outside_the_axis_fails_the_run_and_is_named) {
    for (int variant = 0; variant < 8; variant++) {
        rig *r = rig_create(variant & 4 ? STC_BF16 : STC_F32, 1);
        stc_graph *g = r->graph;
        stc_value x = VARIABLE(r, 2, 3), indices = I32S(g, I32(2, 2), 0, 2, -1, 3);
        stc_value y =
            variant & 1 ? stc_gather(g, x, 1, indices) : stc_scatter_add(g, x, 1, indices, x);
        stc_runner *runner = rig_runner(r, y, (stc_runner_options){.eager = variant & 2});
        EXPECT_ERROR(stc_runner_forward(runner), STC_FAILED,
                     "the index at position 2 is -1, outside 0 to 2");
        stc_runner_destroy(runner);
        rig_destroy(r);
    }
}

#define REFUSED(expression, words)                                                                 \
    do {                                                                                           \
        rig *r = rig_create(STC_F32, 1);                                                           \
        stc_graph *g = r->graph;                                                                   \
        cr_assert_eq((expression).id, 0);                                                          \
        EXPECT_ERROR(stc_graph_status(g), STC_INVALID, words);                                     \
        rig_destroy(r);                                                                            \
    } while (0)

#define V(...) VARIABLE(r, __VA_ARGS__)
#define ZEROS(dtype, ...) stc_fill(g, STC_TYPE(dtype, __VA_ARGS__), 0)

Test(indexing, operands_that_do_not_fit_are_refused_under_the_name_of_the_op) {
    REFUSED(stc_permute(g, V(2, 3), (int[]){1, -1}),
            "permute(f32[2, 3]): the order names axis 1 twice");
    REFUSED(stc_permute(g, V(2, 3), (int[]){0, 2}), "permute(f32[2, 3]): there is no axis 2");
    REFUSED(stc_permute(g, V(2, 3), NULL), "the order is NULL");
    REFUSED(stc_permute(g, STC_ABSENT, NULL), "input 0 is absent");
    REFUSED(stc_transpose(g, V(2, 3), 0, -3), "transpose(f32[2, 3]): there is no axis -3");

    REFUSED(stc_gather(g, V(2, 3), 1, ZEROS(STC_I32, 2)),
            "gather(f32[2, 3], i32[2]): the indices must have as many axes as x");
    REFUSED(stc_gather(g, V(2, 3), 1, ZEROS(STC_I32, 4, 1)),
            "along axis 0 there are 4 indices, but x has only 2 entries");
    REFUSED(stc_gather(g, V(2, 3), 1, V(1, 1)),
            "gather(f32[2, 3], f32[1, 1]): the indices must be i32 or i64");
    REFUSED(stc_gather(g, V(2, 0), 1, ZEROS(STC_I32, 2, 1)), "axis 1 is empty");
    REFUSED(stc_gather(g, V(2), 0, STC_ABSENT), "the indices are absent");
    REFUSED(
        stc_scatter_add(g, V(3), 0, ZEROS(STC_I64, 5), V(4)),
        "scatter_add(f32[3], i64[5], f32[4]): along axis 0 there are 5 indices, but the source");
    REFUSED(stc_scatter_add(g, V(3), 0, ZEROS(STC_I32, 1), STC_ABSENT), "the source is absent");
    REFUSED(stc_scatter_add(g, V(3), 0, ZEROS(STC_I32, 1), ZEROS(STC_F16, 1)), "the dtype of x");
    REFUSED(stc_scatter_add(g, ZEROS(STC_U8, 3), 0, ZEROS(STC_I32, 1), ZEROS(STC_U8, 1)), "not u8");

    REFUSED(stc_constant(g, F32(-1), ""), "a constant cannot have the type f32[-1]");
    REFUSED(stc_constant(g, F32(2), NULL), "the data of a constant of f32[2] is NULL");

    REFUSED(stc_batched_matmul(g, V(2, 3), V(4)),
            "batched_matmul(f32[2, 3], f32[4]): a has 3 columns, but b has 4 rows");
    REFUSED(stc_batched_matmul(g, V(2, 1, 3), V(5, 4, 3, 1)), "axis -3 is 2 in a and 4 in b");
    REFUSED(stc_batched_matmul(g, V(2), ZEROS(STC_BF16, 2)), "one real dtype");
    REFUSED(stc_batched_matmul(g, V(2), stc_sum(g, V(2))), "each operand needs an axis");
    REFUSED(stc_batched_matmul(g, V(2), STC_ABSENT), "input 1 is absent");
}
