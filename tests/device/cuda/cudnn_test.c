// Which attention goes to cuDNN, and that it gets the right operands.
#include "device/cuda/launcher.h"

#include "device/cuda/cudnn/chunk.h"
#include "device/cuda/standin/standin.h"
#include "device/meta.h"
#include "ops/ops.h"
#include "support/rig.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

extern const stc_cuda_binding attention_in_chunks[];

typedef struct example {
    stc_dtype dtype;
    int rows, queries, sources, head_size; // with no sources, the three are packed
    bool causal, ragged;
    bool single; // a row has one document at most
    double dropout;
    int window;
    int longest; // of the documents; 0 for none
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

// Documents of the longest size and of 3 tokens take turns. The first row is empty, the second is
// full, and the others end in padding, where a single document has NaN.
static void give_documents(example e, stc_tensor *inputs) {
    inputs[STC_ATTENTION_LENGTHS] = lasting_tensor(STC_TYPE(STC_I32, e.rows));
    inputs[STC_ATTENTION_POSITIONS] = lasting_tensor(STC_TYPE(STC_I32, e.rows, e.queries));
    int32_t *lengths = inputs[STC_ATTENTION_LENGTHS].data;
    int32_t *positions = inputs[STC_ATTENTION_POSITIONS].data;
    for (int row = 0; row < e.rows; row++) {
        lengths[row] = row ? e.queries / row : 0;
        for (int t = 0; t < lengths[row]; t++)
            positions[row * e.queries + t] = t % (e.longest + 3) % e.longest;
        int64_t width = stc_type_columns(inputs[STC_ATTENTION_QUERY].type);
        for (int64_t i = lengths[row] * width; e.single && i < e.queries * width; i++)
            stc_tensor_set(&inputs[STC_ATTENTION_QUERY], width * row * e.queries + i, NAN);
    }
}

// The padding between their fields stays zero, as it is in a graph.
static stc_attention_attributes *attributes_of(example e) {
    static stc_attention_attributes attributes;
    memset(&attributes, 0, sizeof attributes);
    attributes.options.heads = 4;
    attributes.options.key_heads = 2;
    attributes.options.causal = e.causal;
    attributes.options.scale = 0.3;
    attributes.options.dropout = e.dropout;
    attributes.options.window = e.window;
    attributes.most = e.single ? 1 : e.longest ? 2 * stc_divide_up(e.queries, e.longest + 3) : 0;
    attributes.longest = e.longest;
    return &attributes;
}

static stc_launch attention_of(example e) {
    stc_tensor inputs[STC_ATTENTION_OUTPUT] = {random_tensor(
        STC_TYPE(e.dtype, e.rows, e.queries, (e.sources ? 4L : 8L) * e.head_size), 1)};
    for (int i = STC_ATTENTION_KEY; e.sources && i <= STC_ATTENTION_VALUE; i++)
        inputs[i] = random_tensor(STC_TYPE(e.dtype, e.rows, e.sources, 2L * e.head_size), 1 + i);
    if (e.ragged)
        give_lengths(e, inputs);
    if (e.longest)
        give_documents(e, inputs);
    if (e.dropout > 0)
        inputs[STC_ATTENTION_RANDOM_KEYS] = random_indices(STC_TYPE(STC_I64, e.rows), 1 << 30, 6);
    return launch_of(&stc_op_attention, attributes_of(e), inputs, STC_COUNT(inputs));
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
        for (int j = 0; j < expected.output_count; j++) { // what is left unwritten must show
            stc_tensor *output = &launches[i].call.outputs[j];
            *output = random_tensor(output->type, 7);
        }
        stc_call actual = run_on_gpu(device, launches[i], bindings).call;
        for (int j = 0; j < actual.output_count; j++)
            expect_close(&actual.outputs[j], &expected.outputs[j], rounding_of(e.dtype),
                         launches[i].op->name);
    }
    close_gpu(device);
    cr_assert(standin_count().objects == 0 && !standin_violation());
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
    example with_lengths = {STC_F16, 3, 130, 130, 8, .ragged = true};
    cr_assert_eq(expect_reference(with_lengths, attention_in_chunks), 1 + 6);
}

Test(cudnn, so_does_a_row_of_odd_length_whose_log_sum_exps_are_not_aligned) {
    start(true, "1");
    example e = {STC_BF16, 1, 131, 0, 8, .causal = true};
    cr_assert_eq(expect_reference(e, attention_in_chunks), 1 + 2);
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

Test(cudnn, it_takes_windows_on_one_side_and_on_both) {
    start(true, "1");
    cr_assert_eq(
        expect_reference((example){STC_BF16, 2, 11, 0, 8, .causal = true, .window = 4}, NULL), 2);
    cr_assert_eq(expect_reference((example){STC_F16, 2, 11, 11, 8, .window = 3}, NULL), 2);
    example wider_than_a_row = {STC_BF16, 3, 6, 6, 8, .ragged = true, .window = 6};
    cr_assert_eq(expect_reference(wider_than_a_row, NULL), 2);
}

Test(cudnn,
     it_takes_the_forward_of_documents_a_row_at_a_time_and_their_padding_comes_out_as_zeros) {
    start(true, "1");
    example packed = {STC_BF16, 3, 21, 0, 8, .causal = true, .longest = 5};
    cr_assert_eq(expect_reference(packed, NULL), 3);
    example long_ones = {STC_BF16, 3, 131, 0, 8, .causal = true, .longest = 70};
    cr_assert_eq(expect_reference(long_ones, NULL), 3);
    example apart = {STC_F16, 4, 27, 27, 16, .window = 4, .longest = 9};
    cr_assert_eq(expect_reference(apart, NULL), 4);
}

Test(cudnn, causal_rows_of_one_document_are_dense_and_so_it_takes_them_both_ways_on_any_gpu) {
    standin_reset((standin_options){.cudnn = true, .capability = 80});
    setenv("STAGECOACH_CUDNN", "1", 1);
    example e = {STC_BF16, 3, 21, 0, 8, .causal = true, .longest = 21, .single = true};
    cr_assert_eq(expect_reference(e, NULL), 2);
    e.window = 4;
    cr_assert_eq(expect_reference(e, NULL), 2);
    e.causal = false;
    cr_assert_eq(expect_reference(e, NULL), 0);
    e = (example){STC_F16, 3, 131, 131, 8, .causal = true, .longest = 131, .single = true};
    cr_assert_eq(expect_reference(e, attention_in_chunks), 1 + 6);
}

Test(cudnn, documents_beyond_their_bounds_are_reported_and_kept_from_it) {
    start(true, "1");
    const char *const messages[] = {"more than the 4 given as `most`", "longer than the 4 tokens",
                                    "token 7 of row 1 has position 900"};
    for (int i = 0; i < STC_COUNT(messages); i++) {
        stc_device *device = open_gpu(0);
        example e = {STC_BF16, 2, 21, 0, 8, .longest = 5};
        stc_launch launch = attention_of(e);
        stc_attention_attributes *attributes = attributes_of(e);
        attributes->most = i == 0 ? 4 : attributes->most;
        attributes->longest = i == 1 ? 4 : attributes->longest;
        if (i == 2)
            ((int32_t *)launch.call.inputs[STC_ATTENTION_POSITIONS].data)[21 + 7] = 900;
        stc_choice choice = prepare_launch(device, &launch);
        EXPECT_OK(device->backend->launch(device, &choice, &launch));
        EXPECT_ERROR(device->backend->synchronize(device), STC_FAILED, messages[i]);
        close_gpu(device);
    }
    cr_assert(!standin_violation() && standin_count().fused_attentions == 2L * STC_COUNT(messages));
}

Test(cudnn, a_plan_and_a_run_agree_on_the_gpus_that_take_documents) {
    const int capabilities[] = {80, 89, 90, 100, 120};
    example e = {STC_BF16, 2, 9, 0, 8, .causal = true, .longest = 5};
    for (int i = 0; i < STC_COUNT(capabilities); i++) {
        standin_reset((standin_options){.cudnn = true, .capability = capabilities[i]});
        setenv("STAGECOACH_CUDNN", "1", 1);
        bool takes = capabilities[i] == 90 || capabilities[i] == 100;
        cr_assert_eq(expect_reference(e, NULL), takes ? 2 : 0);
        stc_launch launch = attention_of(e);
        stc_status status =
            stc_meta_backend.accelerator->check_cudnn(NULL, capabilities[i], &launch);
        if (takes)
            EXPECT_OK(status);
        else
            EXPECT_ERROR(status, STC_INVALID, "documents only on Hopper");
    }
}

// ---- Nothing is ignored in silence ----

static bool matters(const stc_launch *launch, const stc_cudnn_chunk *before) {
    stc_cudnn_chunk after = stc_cudnn_chunk_of(launch);
    const stc_cudnn_shape *x = &before->shape, *y = &after.shape;
    return after.obstacle || x->rows != y->rows || x->queries != y->queries ||
           x->heads != y->heads || x->key_heads != y->key_heads || x->scale != y->scale ||
           x->causal != y->causal || x->window != y->window;
}

static bool lies_in(size_t byte, size_t offset, size_t bytes) {
    return byte >= offset && byte < offset + bytes;
}

Test(cudnn, every_byte_of_the_attributes_changes_what_it_is_given_or_keeps_attention_from_it) {
    const example e = {STC_BF16, 1, 256, 0, 8, .window = 9, .longest = 128};
    for (size_t byte = 0; byte < sizeof(stc_attention_attributes); byte++) {
        stc_launch launch = attention_of(e);
        stc_cudnn_chunk before = stc_cudnn_chunk_of(&launch);
        cr_assert_null(before.obstacle);
        ((unsigned char *)attributes_of(e))[byte] ^= 1U;
        // f32 loses the low bytes of the first, and the second is only for the op's cost.
        bool noticed = lies_in(byte, offsetof(stc_attention_options, scale), 4) ||
                       lies_in(byte, offsetof(stc_attention_attributes, usual), 8) ||
                       matters(&launch, &before);
        cr_expect(noticed, "cuDNN would ignore byte %zu of attention's attributes", byte);
    }
}

Test(cudnn, an_operand_that_is_not_listed_keeps_attention_from_it) {
    for (int input = STC_ATTENTION_PAST; input < STC_MAX_OPERANDS; input++) {
        if (input == STC_ATTENTION_POSITIONS ||
            (input >= STC_ATTENTION_OUTPUT && input <= STC_ATTENTION_DOUTPUT))
            continue;
        stc_launch launch = attention_of(usual);
        for (int i = launch.call.input_count; i <= input; i++)
            launch.call.absent |= 1U << launch.call.input_count++;
        launch.call.absent &= ~(1U << input);
        cr_expect_not_null(stc_cudnn_chunk_of(&launch).obstacle, "operand %d", input);
    }
}

// ---- Real sizes, which have no memory ----

// One row of a Llama.
static stc_launch llama_attention(int heads, int64_t tokens, int64_t most, int64_t longest) {
    stc_attention_attributes *attributes = attributes_of(usual);
    attributes->options.heads = heads;
    attributes->options.key_heads = 8;
    attributes->most = most;
    attributes->longest = longest;
    stc_tensor inputs[STC_ATTENTION_OUTPUT] = {
        {.type = STC_TYPE(STC_BF16, 1, tokens, 128L * (heads + 16))}};
    if (most)
        inputs[STC_ATTENTION_POSITIONS].type = STC_TYPE(STC_I32, 1, tokens);
    return launch_of(&stc_op_attention, attributes, inputs, STC_COUNT(inputs));
}

static stc_launch llama_gradient(int heads, int64_t tokens, int64_t most, int64_t longest) {
    stc_call call = llama_attention(heads, tokens, most, longest).call;
    call.inputs[STC_ATTENTION_OUTPUT].type = call.inputs[STC_ATTENTION_DOUTPUT].type =
        call.outputs[0].type;
    call.inputs[STC_ATTENTION_LOG_SUM_EXP].type = call.outputs[1].type;
    return launch_of(&stc_op_attention_gradient, call.attributes, call.inputs,
                     STC_ATTENTION_DOUTPUT + 1);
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
    EXPECT_OK(prepare_and_check(llama_gradient(32, 8192, 0, 0)));
    EXPECT_OK(prepare_and_check(llama_gradient(64, 8192, 0, 0)));
    EXPECT_OK(prepare_and_check(llama_gradient(56, 13001, 0, 0)));
    EXPECT_ERROR(prepare_and_check(llama_gradient(32, 32768, 0, 0)), STC_INVALID,
                 "STAGECOACH_CUDNN is 1, but for rows this long");
    start(true, "");
    EXPECT_ERROR(prepare_and_check(llama_gradient(32, 32768, 0, 0)), STC_INVALID, "over 4 GiB");
}

// Whoever insists on cuDNN gets a reason from the check, and no failure before it.
static void expect_own_kernel(stc_launch launch, const char *reason) {
    stc_device *device = open_gpu(0);
    stc_choice chosen, own;
    cr_assert(device->backend->choose(&launch, &chosen) && stc_cuda_choose_kernel(&launch, &own));
    cr_expect(chosen.kernel == own.kernel && chosen.shared_bytes == own.shared_bytes);
    cr_expect_eq(stc_cudnn_chunk_of(&launch).workspace_bytes, 0);
    EXPECT_ERROR(device->backend->accelerator->check_cudnn(device, 90, &launch), STC_INVALID,
                 reason);
    EXPECT_ERROR(stc_meta_backend.accelerator->check_cudnn(NULL, 90, &launch), STC_INVALID, reason);
    close_gpu(device);
}

Test(cudnn, llamas_documents_take_little_workspace_and_none_where_it_does_not_run) {
    start(true, "1");
    stc_launch forward = llama_attention(32, 8192, 128, 2048);
    cr_expect_lt(stc_cudnn_chunk_of(&forward).workspace_bytes, 4 << 20);
    EXPECT_OK(prepare_and_check(forward));
    EXPECT_OK(prepare_and_check(llama_gradient(32, 8192, 1, 8192)));
    expect_own_kernel(llama_gradient(32, 8192, 2, 2048), "only the forward of documents");
    expect_own_kernel(llama_attention(32, 8192, 129, 2048), "so far beyond the row's tokens");
    expect_own_kernel(llama_attention(32, 8192, 4, 0), "needs bounds");
}

Test(cudnn, documents_in_rows_of_sixteen_lengths_share_a_few_plans) {
    start(true, "1");
    stc_device *device = open_gpu(0);
    int64_t before = standin_count().objects;
    for (int64_t tokens = 4352; tokens <= 8192; tokens += 256) {
        stc_launch launch = llama_attention(32, tokens, tokens / 256, 1000);
        stc_choice choice;
        cr_assert(device->backend->choose(&launch, &choice));
        EXPECT_OK(device->backend->accelerator->prepare(device, &choice, &launch));
    }
    cr_assert_eq(standin_count().objects - before, 2);
    close_gpu(device);
}

// ---- Falling back ----

Test(cudnn, a_plan_counts_most_of_the_workspace_of_our_own_gradient_for_large_groups) {
    start(true, "1");
    stc_device *device = open_gpu(0);
    stc_launch launch = llama_gradient(64, 8192, 32, 1000);
    stc_choice real, described;
    cr_assert(device->backend->choose(&launch, &real));
    cr_assert(stc_meta_backend.choose(&launch, &described));
    cr_assert_eq(described.shared_bytes, 512 << 20);
    cr_assert_geq(real.shared_bytes, described.shared_bytes);
    cr_assert_lt(real.shared_bytes, 521 << 20);
    close_gpu(device);
}

Test(cudnn, our_own_kernels_take_what_it_cannot_be_given) {
    start(true, "1");
    const example others[] = {
        {STC_F32, 2, 6, 0, 8, .causal = true},  {STC_BF16, 2, 6, 0, 12, .causal = true},
        {STC_BF16, 2, 3, 6, 8, .causal = true}, {STC_BF16, 2, 1, 6, 8, .causal = false},
        {STC_BF16, 2, 3, 6, 8, .window = 2},    {STC_BF16, 2, 6, 6, 8, .ragged = true, .window = 2},
    };
    for (int i = 0; i < STC_COUNT(others); i++)
        cr_assert_eq(expect_reference(others[i], NULL), 0, "example %d", i);
}

Test(cudnn, dropout_keeps_both_directions_from_it_even_for_whoever_insists) {
    start(true, "1");
    const example examples[] = {
        {STC_BF16, 6, 11, 0, 8, .causal = true},
        {STC_F16, 2, 5, 19, 8, .causal = false},
        {STC_BF16, 3, 6, 6, 8, .ragged = true},
        {STC_BF16, 2, 6, 0, 8, .window = 2},
        {STC_BF16, 2, 9, 0, 8, .longest = 4},
        {STC_BF16, 2, 9, 0, 8, .causal = true, .longest = 9, .single = true},
    };
    for (int i = 0; i < STC_COUNT(examples); i++) {
        example e = examples[i];
        cr_assert_eq(expect_reference(e, NULL), 2, "example %d", i);
        e.dropout = 0.3;
        cr_assert_eq(expect_reference(e, NULL), 0, "example %d", i);
        expect_own_kernel(attention_of(e), "cuDNN is not given dropout");
        expect_own_kernel(gradient_of(attention_of(e)), "cuDNN is not given dropout");
    }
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
