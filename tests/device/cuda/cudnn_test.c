// Which attention goes to cuDNN, and that it gets the right operands.
#include "device/cuda/launcher.h"

#include "device/cuda/standin/standin.h"
#include "ops/ops.h"
#include "support/rig.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

extern const stc_cuda_binding attention_in_chunks[];

typedef struct example {
    stc_dtype dtype;
    int rows, queries, sources, head_size; // with no sources, the three are packed
    bool causal, ragged;
    double dropout;
} example;

static const example usual = {STC_BF16, .rows = 2, .queries = 6, .head_size = 8, .causal = true};

// The first row is empty and the second is full. What lies beyond a length is NaN.
static void give_lengths(example e, stc_tensor *inputs) {
    inputs[STC_ATTENTION_LENGTHS] = random_indices(STC_TYPE(STC_I32, e.rows), e.sources, 4);
    int32_t *lengths = inputs[STC_ATTENTION_LENGTHS].data;
    lengths[0] = 0;
    lengths[1] = e.sources;
    int64_t width = 2L * e.head_size;
    for (int64_t i = 0; i < width * e.rows * e.sources; i++) {
        if (i / width % e.sources >= lengths[i / width / e.sources]) {
            stc_tensor_set(&inputs[STC_ATTENTION_KEY], i, NAN);
            stc_tensor_set(&inputs[STC_ATTENTION_VALUE], i, NAN);
        }
    }
}

static stc_launch attention_of(example e) {
    static stc_attention_options options;
    options = (stc_attention_options){
        .heads = 4, .key_heads = 2, .causal = e.causal, .scale = 0.3, .dropout = e.dropout};
    stc_tensor inputs[STC_ATTENTION_OUTPUT] = {random_tensor(
        STC_TYPE(e.dtype, e.rows, e.queries, (e.sources ? 4L : 8L) * e.head_size), 1)};
    for (int i = STC_ATTENTION_KEY; e.sources && i <= STC_ATTENTION_VALUE; i++)
        inputs[i] = random_tensor(STC_TYPE(e.dtype, e.rows, e.sources, 2L * e.head_size), 1 + i);
    if (e.ragged)
        give_lengths(e, inputs);
    if (e.dropout > 0)
        inputs[STC_ATTENTION_RANDOM_KEYS] = random_indices(STC_TYPE(STC_I64, e.rows), 1 << 30, 6);
    return launch_of(&stc_op_attention, &options, inputs, STC_COUNT(inputs));
}

static stc_launch gradient_of(stc_launch forward) {
    stc_call call = run_reference(forward).call;
    call.inputs[STC_ATTENTION_OUTPUT] = call.outputs[0];
    call.inputs[STC_ATTENTION_LOG_SUM_EXP] = call.outputs[1];
    call.inputs[STC_ATTENTION_DOUTPUT] = random_tensor(call.outputs[0].type, 5);
    return launch_of(&stc_op_attention_gradient, call.attributes, call.inputs,
                     STC_ATTENTION_DOUTPUT + 1);
}

// Runs attention and its gradient against the reference, and gives how often cuDNN ran.
static int64_t expect_reference(example e, const stc_cuda_binding *bindings) {
    int64_t before = standin_count().fused_attentions;
    stc_device *device = open_gpu(0);
    stc_launch launches[] = {attention_of(e), gradient_of(attention_of(e))};
    for (int i = 0; i < STC_COUNT(launches); i++) {
        stc_call expected = run_reference(launches[i]).call;
        stc_call actual = run_on_gpu(device, launches[i], bindings).call;
        for (int j = 0; j < actual.output_count; j++)
            expect_close(&actual.outputs[j], &expected.outputs[j], rounding_of(e.dtype),
                         launches[i].op->name);
    }
    close_gpu(device);
    cr_assert_eq(standin_count().objects, 0);
    return standin_count().fused_attentions - before;
}

static void start(bool has_module, const char *wish) {
    standin_reset((standin_options){.cudnn = has_module});
    setenv("STAGECOACH_CUDNN", wish, 1);
}

Test(cudnn, it_takes_packed_and_separate_operands_in_both_16_bit_dtypes) {
    start(true, "1");
    cr_assert_eq(expect_reference(usual, NULL), 2);
    cr_assert_eq(expect_reference((example){STC_F16, 2, 5, 5, 16, .causal = true}, NULL), 2);
    cr_assert_eq(expect_reference((example){STC_BF16, 3, 4, 7, 8, .causal = false}, NULL), 2);
}

Test(cudnn, a_gradient_too_large_for_the_workspace_runs_in_equal_chunks) {
    start(true, "1");
    example e = usual;
    e.rows = 6;
    cr_assert_eq(expect_reference(e, attention_in_chunks), 1 + 3);
}

Test(cudnn, a_row_too_large_for_the_workspace_runs_a_key_head_at_a_time) {
    start(true, "1");
    cr_assert_eq(
        expect_reference((example){STC_BF16, 2, 130, 0, 8, .causal = true}, attention_in_chunks),
        1 + 4);
    example with_all = {STC_F16, 3, 130, 130, 8, .ragged = true, .dropout = 0.25};
    cr_assert_eq(expect_reference(with_all, attention_in_chunks), 1 + 6);
}

// The second needs so large a mask that its forward is cut too.
Test(cudnn, so_does_a_row_of_odd_length_whose_log_sum_exps_are_not_aligned) {
    start(true, "1");
    example e = {STC_BF16, 1, 131, 0, 8, .causal = true};
    cr_assert_eq(expect_reference(e, attention_in_chunks), 1 + 2);
    e.queries = 401;
    e.dropout = 0.1;
    cr_assert_eq(expect_reference(e, attention_in_chunks), 2 + 2);
}

Test(cudnn, it_takes_rows_with_lengths_and_never_sees_what_lies_beyond) {
    start(true, "1");
    cr_assert_eq(expect_reference((example){STC_BF16, 5, 6, 9, 8, .ragged = true}, NULL), 2);
    example causal = {STC_F16, 6, 7, 7, 16, .causal = true, .ragged = true};
    cr_assert_eq(expect_reference(causal, attention_in_chunks), 1 + 3);
}

Test(cudnn, a_length_out_of_range_is_reported_and_kept_from_it) {
    start(true, "1");
    stc_device *device = open_gpu(0);
    stc_launch launch = attention_of((example){STC_BF16, 3, 6, 6, 8, .ragged = true});
    ((int32_t *)launch.call.inputs[STC_ATTENTION_LENGTHS].data)[2] = 77;
    stc_choice choice = prepare_launch(device, &launch);
    EXPECT_OK(device->backend->launch(device, &choice, &launch));
    EXPECT_ERROR(device->backend->synchronize(device), STC_FAILED, "position 2 is 77");
    cr_assert(!standin_violation() && standin_count().fused_attentions == 1);
    close_gpu(device);
}

Test(cudnn, it_drops_what_the_reference_drops) {
    start(true, "1");
    example e = {STC_BF16, 6, 11, 0, 8, .causal = true, .dropout = 0.3};
    cr_assert_eq(expect_reference(e, NULL), 2);
    cr_assert_eq(expect_reference(e, attention_in_chunks), 1 + 3);
    cr_assert_eq(expect_reference((example){STC_F16, 2, 5, 19, 8, .dropout = 0.5}, NULL), 2);
}

// The gradient of one row of a Llama, which has no memory.
static stc_launch llama_gradient(int heads, int64_t tokens) {
    static stc_attention_options options;
    options = (stc_attention_options){.heads = heads, .key_heads = 8, .causal = true, .scale = 1};
    stc_tensor inputs[STC_ATTENTION_DOUTPUT + 1] = {
        {.type = STC_TYPE(STC_BF16, 1, tokens, 128L * (heads + 16))}};
    inputs[STC_ATTENTION_OUTPUT].type = inputs[STC_ATTENTION_DOUTPUT].type =
        STC_TYPE(STC_BF16, 1, tokens, 128L * heads);
    inputs[STC_ATTENTION_LOG_SUM_EXP].type = STC_TYPE(STC_F32, 1, heads, tokens);
    return launch_of(&stc_op_attention_gradient, &options, inputs, STC_COUNT(inputs));
}

static stc_status prepare_and_check(stc_launch launch) {
    stc_device *device = open_gpu(0);
    const stc_accelerator *accelerator = device->backend->accelerator;
    stc_choice choice;
    cr_assert(device->backend->choose(&launch, &choice));
    cr_assert_leq(choice.shared_bytes, 4L << 30);
    stc_status status = accelerator->prepare(device, &choice, &launch);
    status = status ? status : accelerator->check_cudnn(device, 90, &launch);
    close_gpu(device);
    return status;
}

Test(cudnn, llamas_long_rows_stay_on_it_and_longer_ones_say_why_not) {
    start(true, "1");
    EXPECT_OK(prepare_and_check(llama_gradient(32, 8192)));
    EXPECT_OK(prepare_and_check(llama_gradient(64, 8192)));
    EXPECT_OK(prepare_and_check(llama_gradient(56, 13001)));
    EXPECT_ERROR(prepare_and_check(llama_gradient(32, 32768)), STC_INVALID,
                 "STAGECOACH_CUDNN is 1, but for rows this long");
    start(true, "");
    EXPECT_ERROR(prepare_and_check(llama_gradient(32, 32768)), STC_INVALID, "over 4 GiB");
}

Test(cudnn, our_own_kernels_take_what_it_cannot_be_given) {
    start(true, "1");
    const example others[] = {
        {STC_F32, 2, 6, 0, 8, .causal = true},
        {STC_BF16, 2, 6, 0, 12, .causal = true},
        {STC_BF16, 2, 3, 6, 8, .causal = true},
        {STC_BF16, 2, 1, 6, 8, .causal = false},
    };
    for (int i = 0; i < STC_COUNT(others); i++)
        cr_assert_eq(expect_reference(others[i], NULL), 0, "example %d", i);
}

Test(cudnn, our_own_kernels_step_in_where_it_is_absent_unwanted_or_has_no_plan) {
    start(false, "");
    cr_assert_eq(expect_reference(usual, NULL), 0);
    start(true, "0");
    cr_assert_eq(expect_reference(usual, NULL), 0);
    start(true, "");
    cr_assert_eq(expect_reference(usual, NULL), 2);
    standin_fail_call("cudnnCreate", 1);
    cr_assert_eq(expect_reference(usual, NULL), 0);
    standin_fail_call("build_plans", 2);
    cr_assert_eq(expect_reference(usual, NULL), 1);
}

static stc_status open_and_attend(void) {
    const stc_backend *backend = NULL;
    stc_device *device = NULL;
    STC_TRY(stc_find_backend(STC_CUDA, &backend));
    STC_TRY(backend->open(&(stc_device_options){0}, &device));
    stc_launch launch = attention_of(usual);
    stc_choice choice = prepare_launch(device, &launch);
    stc_status status = backend->launch(device, &choice, &launch);
    close_gpu(device);
    return status;
}

Test(cudnn, an_executable_has_its_plans_made_before_it_is_captured) {
    start(true, "1");
    rig *r = rig_create(STC_BF16, 1);
    stc_value y =
        stc_self_attention(r->graph, VARIABLE(r, 2, 6, 24), (stc_attention_options){.heads = 1});
    rig_differentiate(r, y);
    stc_runner *runner = rig_runner(r, y, (stc_runner_options){.device = STC_CUDA});
    EXPECT_OK(stc_runner_forward(runner));
    EXPECT_OK(stc_runner_backward(runner));
    cr_assert_eq(standin_count().fused_attentions, 2);
    stc_runner_destroy(runner);
    rig_destroy(r);
}

static void *attend_on_thread(void *unused) {
    (void)unused;
    return open_and_attend();
}

Test(cudnn, a_plan_is_not_made_while_another_rank_captures) {
    start(true, "1");
    stc_device *device = open_gpu(0);
    const stc_accelerator *accelerator = device->backend->accelerator;
    accelerator->begin_capture(device);
    pthread_t other;
    cr_assert_eq(pthread_create(&other, NULL, attend_on_thread, NULL), 0);
    nanosleep(&(struct timespec){.tv_nsec = 300000000}, NULL); // time enough to make it too early
    stc_replay *replay = NULL;
    EXPECT_OK(accelerator->end_capture(device, &replay));
    void *status = NULL;
    pthread_join(other, &status);
    EXPECT_OK(status);
    cr_assert_eq(standin_count().fused_attentions, 1);
    accelerator->discard(device, replay);
    close_gpu(device);
}

Test(cudnn, whoever_insists_on_it_is_told_why_it_does_not_run) {
    start(false, "1");
    EXPECT_ERROR(open_and_attend(), STC_INVALID, "the cuDNN module cannot be loaded");
    start(true, "yes");
    EXPECT_ERROR(open_and_attend(), STC_INVALID, "make it 0 or 1");
    start(true, "1");
    standin_fail_call("cudnnCreate", 1);
    EXPECT_ERROR(open_and_attend(), STC_INVALID, "does not start: cudnnCreate failed");
    standin_fail_call("build_plans", 1);
    EXPECT_ERROR(open_and_attend(), STC_FAILED, "has no plan: build_plans failed");
    standin_fail_call("cudnnBackendExecute", 1);
    EXPECT_ERROR(open_and_attend(), STC_FAILED, "cudnnBackendExecute failed");
    cr_assert_eq(standin_count().objects, 0);
}
