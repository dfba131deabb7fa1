// The head that is split by vocabulary, against the whole head and against itself in other parts.
#include "device/cpu/cpu.h"
#include "ops/head_parts.h"
#include "support/expect.h"

#include <math.h>

enum { ALL = STC_HEAD_DX | STC_HEAD_DWEIGHT | STC_HEAD_DBIAS };

typedef struct sizes {
    int64_t tokens, width, columns, classes;
    int slices, token_slices;
    uint32_t flags;
    int64_t prompt; // the first so many tokens have no target, nor has every fifth
} sizes;

static head_problem problem_of(stc_dtype dtype, sizes z) {
    stc_dtype stored = z.flags & STC_HEAD_WIDENS ? STC_BF16 : dtype;
    head_problem p = {
        {z.classes, z.slices, z.token_slices, z.flags},
        .x = random_tensor(STC_TYPE(dtype, 1, z.tokens, z.width), 1),
        .weight = random_tensor(STC_TYPE(stored, z.columns, z.width), 2),
        .targets =
            random_indices(STC_TYPE(z.width % 2 ? STC_I32 : STC_I64, 1, z.tokens), z.classes, 3),
        .dlosses = random_tensor(STC_TYPE(stc_dtype_widened(dtype), 1, z.tokens), 4),
    };
    if (z.flags & (STC_HEAD_DBIAS | STC_HEAD_WIDENS))
        p.bias = random_tensor(STC_TYPE(dtype, z.columns), 5);
    for (int64_t i = 0; i < z.tokens * z.width; i++)
        stc_tensor_set(&p.x, i, stc_tensor_get(&p.x, i) * 2 / sqrt((double)z.width));
    for (int64_t token = 0; token < z.tokens; token++) {
        if (token >= z.prompt && (!z.prompt || token % 5))
            continue;
        stc_tensor_set(&p.targets, token, STC_IGNORE);
        stc_tensor_set(&p.x, token * z.width, NAN); // it is never read
    }
    return p;
}

// With no threads, it runs the reference kernels.
static head_runner open_runner(int threads, bool fuses) {
    head_runner runner = {lasting(sizeof(stc_heap)), NULL, threads, .fuses = fuses};
    if (threads)
        EXPECT_OK(stc_cpu_backend.open(&(stc_device_options){.threads.threads = threads},
                                       &runner.device));
    return runner;
}

static void close_runner(head_runner runner) {
    stc_heap_clear(runner.heap);
    if (runner.device)
        stc_cpu_backend.close(runner.device);
}

static stc_tensor widened(const stc_tensor *narrow) {
    stc_type type = narrow->type;
    type.dtype = stc_dtype_widened(type.dtype);
    stc_tensor wide = lasting_tensor(type);
    for (int64_t i = 0, count = stc_type_elements(type); i < count; i++)
        stc_tensor_set(&wide, i, stc_tensor_get(narrow, i));
    return wide;
}

static void expect_as_whole(const head_runner *runner, const head_problem *p,
                            const head_results *results) {
    stc_head_attributes attributes = {p->whole.classes, .flags = p->whole.flags};
    stc_tensor inputs[] = {p->x, p->weight, p->bias, p->targets, p->dlosses};
    stc_call whole;
    EXPECT_OK(run_head_op(runner, &stc_op_head_gradient, &attributes, inputs, 5, 0, &whole));
    const int order[] = {HEAD_DWEIGHT, HEAD_DBIAS, HEAD_LOSSES, HEAD_DX};
    const char *names[] = {"dweight", "dbias", "the losses", "dx"};
    int output = 0;
    for (int i = 0; i < STC_COUNT(order); i++) {
        if (!results->all[order[i]].data)
            continue;
        stc_tensor expected = widened(&whole.outputs[output]);
        expect_close(&results->all[order[i]], &expected,
                     rounding_of(whole.outputs[output++].type.dtype), names[i]);
    }
    cr_assert_eq(output, whole.output_count);
}

static const stc_dtype dtypes[] = {STC_F32, STC_BF16, STC_F16, STC_F64};

// Padding fills slices, and the prompt token slices.
static const sizes small[] = {
    {24, 7, 40, 27, 8, 8, ALL, .prompt = 7},
    {20, 12, 76, 76, 4, 4, STC_HEAD_DX | STC_HEAD_DWEIGHT, .prompt = 0},
    {8, 3, 6, 1, 2, 2, STC_HEAD_DBIAS, .prompt = 1},
    {6, 5, 12, 10, 4, 1, STC_HEAD_DX, .prompt = 2},
    {8, 4, 8, 7, 2, 4, ALL, .prompt = 8},
    {0, 4, 8, 7, 2, 2, ALL, .prompt = 0},
};

static void expect_same_in_all_parts(int threads, const head_problem *p) {
    head_runner runner = open_runner(threads, false);
    head_results whole;
    EXPECT_OK(run_head_in_parts(&runner, p, 1, 1, &whole));
    expect_as_whole(&runner, p, &whole);
    for (int tp = 1; tp <= p->whole.slices; tp *= 2) {
        for (int cp = 1; cp <= p->whole.token_slices; cp *= 2) {
            runner.fuses = p->x.type.dtype != STC_F64 && (tp == cp || tp == 2 * cp);
            EXPECT_OK(require_same_in_parts(&runner, p, tp, cp, &whole));
        }
    }
    close_runner(runner);
}

Test(sliced_head, has_the_values_of_the_whole_head_and_the_same_bits_in_any_parts) {
    for (int i = 0; i < STC_COUNT(small); i++) {
        for (int d = 0; d < STC_COUNT(dtypes); d++) {
            head_problem p = problem_of(dtypes[d], small[i]);
            expect_same_in_all_parts(1, &p);
            if (d < 2)
                expect_same_in_all_parts(0, &p);
        }
    }
    head_problem frozen = problem_of(
        STC_F32, (sizes){24, 7, 40, 27, 4, 2, STC_HEAD_DX | STC_HEAD_DBIAS | STC_HEAD_WIDENS, 3});
    for (int threads = 0; threads < 2; threads++)
        expect_same_in_all_parts(threads, &frozen);
}

Test(sliced_head, one_slice_a_rank_serves_a_degree_that_is_no_power_of_two) {
    for (int threads = 0; threads < 2; threads++) {
        head_runner runner = open_runner(threads, true);
        head_problem p = problem_of(STC_F32, (sizes){33, 9, 51, 30, 1, 1, ALL, .prompt = 4});
        head_results results;
        EXPECT_OK(run_head_in_parts(&runner, &p, 3, 3, &results));
        expect_as_whole(&runner, &p, &results);
        close_runner(runner);
    }
}

// The first has several blocks in a slice. The second has chunks that end inside token slices.
Test(sliced_head, neither_threads_nor_tiles_change_a_bit) {
    const sizes large[] = {{48, 1400, 420, 415, 2, 4, ALL, .prompt = 13},
                           {400, 2, 33000, 32990, 1, 4, ALL, .prompt = 30}};
    for (int variant = 0; variant < 4; variant++) {
        head_problem p = problem_of(dtypes[variant % 3], large[variant / 3]);
        head_runner alone = open_runner(1, false), shared = open_runner(3, true);
        head_results whole;
        EXPECT_OK(run_head_in_parts(&alone, &p, 1, 1, &whole));
        expect_as_whole(&alone, &p, &whole);
        EXPECT_OK(require_same_in_parts(&shared, &p, 1, 1, &whole));
        EXPECT_OK(require_same_in_parts(&shared, &p, p.whole.slices, 4, &whole));
        close_runner(alone);
        close_runner(shared);
    }
}

Test(sliced_head, a_target_outside_the_classes_fails_the_run_on_every_rank) {
    for (int way = 0; way < 8; way++) {
        head_runner runner = open_runner(way % 2, false);
        head_problem p = problem_of(STC_F32, (sizes){4, 3, 6, 9, 2, 2, STC_HEAD_DX, 0});
        stc_tensor_set(&p.targets, 3, way & 2 ? 9 : -1);
        stc_tensor inputs[] = {p.x, p.weight, p.bias, p.targets};
        stc_call call;
        EXPECT_ERROR(
            run_head_op(&runner, &stc_op_head_statistics, &p.whole, inputs, 4, way / 4, &call),
            STC_FAILED, way & 2 ? "is 9, outside" : "is -1, outside");
        close_runner(runner);
    }
}

Test(sliced_head, a_fused_gradient_is_added_to_what_the_accumulator_holds) {
    for (int variant = 0; variant < 4; variant++) {
        head_problem p = problem_of(STC_F32, (sizes){12, 5, 14, 11, 2, variant % 2 ? 4 : 1,
                                                     variant / 2 ? STC_HEAD_DBIAS : ALL, 4});
        int first = variant / 2 ? HEAD_DBIAS : HEAD_DWEIGHT;
        head_runner runner = open_runner(1, true);
        head_results plain, added;
        EXPECT_OK(run_head_in_parts(&runner, &p, 1, 1, &plain));
        runner.held = 3;
        EXPECT_OK(run_head_in_parts(&runner, &p, 1, 1, &added));
        for (int64_t i = 0; i < stc_type_elements(plain.all[first].type); i++)
            stc_tensor_set(&plain.all[first], i, stc_tensor_get(&plain.all[first], i) + 3);
        for (int i = 0; i < HEAD_RESULTS; i++)
            if (plain.all[i].data)
                expect_close(&added.all[i], &plain.all[i], i == first ? rounding_of(STC_F32) : 0,
                             "a result");
        close_runner(runner);
    }
}

Test(sliced_head, the_workspace_is_a_small_part_of_the_weight) {
    enum { TOKENS = 4096, WIDTH = 512, CLASSES = 1 << 17 };
    for (int slices = 1; slices <= 8; slices *= 8) {
        stc_sliced_head attributes = {CLASSES, slices, slices, STC_HEAD_DX | STC_HEAD_DWEIGHT};
        stc_type each = STC_TYPE(STC_F32, 1, TOKENS);
        stc_launch launch = {&stc_op_sliced_head_gradient,
                             {&attributes, STC_HEAD_OPERANDS,
                              .inputs = {[STC_HEAD_X].type = STC_TYPE(STC_F32, 1, TOKENS, WIDTH),
                                         [STC_HEAD_WEIGHT].type = STC_TYPE(STC_F32, CLASSES, WIDTH),
                                         [STC_HEAD_TARGETS].type = STC_TYPE(STC_I32, 1, TOKENS),
                                         [STC_HEAD_DLOSSES].type = each,
                                         [STC_HEAD_LOG_SUM_EXP].type = each},
                              .absent = 1U << STC_HEAD_BIAS | 1U << STC_HEAD_LOGITS},
                             .fusion = STC_FUSE_ACCUMULATE};
        stc_choice choice = {0};
        EXPECT_OK(launch.op->infer(&launch.call));
        cr_assert(stc_cpu_backend.choose(&launch, &choice));
        cr_expect_lt(choice.shared_bytes, (int64_t)sizeof(float) * CLASSES * WIDTH / 4);
    }
}

static void expect_refusal(sizes z, const char *words) {
    head_runner runner = open_runner(0, false);
    head_problem p = problem_of(STC_F32, z);
    p.bias.data = NULL;
    head_results results;
    EXPECT_ERROR(run_head_in_parts(&runner, &p, 1, 1, &results), STC_INVALID, words);
    close_runner(runner);
}

Test(sliced_head, a_bad_shape_is_named) {
    expect_refusal((sizes){6, 2, 6, 6, 3, 1, STC_HEAD_DX, 0}, "powers of two");
    expect_refusal((sizes){16, 2, 6, 6, 1, 16, STC_HEAD_DX, 0}, "up to 8");
    expect_refusal((sizes){6, 2, 6, 6, 4, 1, STC_HEAD_DX, 0}, "must be equal");
    expect_refusal((sizes){6, 2, 6, 6, 1, 4, STC_HEAD_DX, 0}, "must be equal");
    expect_refusal((sizes){6, 2, 6, 6, 1, 1, 0, 0}, "must name a gradient");
    expect_refusal((sizes){6, 2, 6, 6, 1, 1, STC_HEAD_DBIAS, 0}, "an absent bias");
}
