// The stand-in for the cuDNN module: plain attention over strided operands. Where cuDNN promises
// nothing it does its worst: it reads values beyond a row's length, and leaves their gradients NaN.
// Of ragged rows it takes only what TransformerEngine is known to give: no gaps, and empty rows
// only at the end. It writes nothing beyond them.
#include "device/cuda/standin/state.h"

#include <stagecoach/tensor.h>

#include "base/integer.h"
#include "device/cuda/cudnn/module.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDEST_HEAD = 128 };

typedef struct attention {
    stc_cudnn_shape shape;
    int64_t workspace_bytes;
    void *operands[STC_CUDNN_OPERANDS];
} attention;

static void *refuse(stc_cudnn_problem *out_problem, const char *call, const char *cause) {
    snprintf(out_problem->text, sizeof out_problem->text, "%s failed: %s", call,
             standin_violation() ? standin_violation() : cause);
    return NULL;
}

// ---- Handles and plans ----

static void *create(const void *value, size_t bytes, const char *call, stc_cudnn_problem *problem) {
    LOCKED;
    if (standin_must_fail_by_name(call) || standin_check_not_capturing(call) ||
        standin_check_quiet(standin_current_gpu(), call))
        return refuse(problem, call, "a test has failed this call");
    return standin_create(value, bytes);
}

static void *open_handle(stc_cudnn_problem *out_problem) {
    return create(&(int){standin_current_gpu()}, sizeof(int), "cudnnCreate", out_problem);
}

static bool check(const stc_cudnn_shape *shape, int capability, stc_cudnn_problem *out_problem) {
    const char *cause = NULL;
    if (shape->head_size % 8 || shape->head_size > WIDEST_HEAD)
        cause = "the head size is not supported";
    else if (shape->ragged && !shape->has_lengths)
        cause = "ragged offsets need a padding mask";
    else if (shape->ragged && capability / 10 != 9 && capability / 10 != 10)
        cause = "a ragged log-sum-exp is not supported";
    return !cause || refuse(out_problem, "validate", cause);
}

static void *make_plan(void *handle, const stc_cudnn_shape *shape, int64_t workspace_bytes,
                       void *idle_stream, stc_cudnn_problem *out_problem) {
    (void)handle, (void)idle_stream;
    LOCKED;
    for (cudaStream_t s = standin_streams; s < standin_streams + standin_stream_slots; s++)
        if (s->capture)
            standin_violate("build_plans while a stream is capturing");
    int64_t scores = shape->rows * shape->heads * stc_round_up(shape->queries, 64) *
                     stc_round_up(shape->sources, 128);
    attention plan = {*shape, shape->gradient ? 2 * scores : 16, {0}};
    if (plan.workspace_bytes > workspace_bytes)
        standin_violate("the workspace has no room for the gradients of the scores");
    if (shape->ragged && shape->gradient) // TransformerEngine saw 64 times that, for two rows
        standin_violate("no workspace is known to be enough for the gradient of ragged rows");
    if (!check(shape, standin_settings.capability, out_problem))
        return NULL;
    return create(&plan, sizeof plan, "build_plans", out_problem);
}

// ---- Attention ----

static bool is_of_queries(int operand) {
    return operand != STC_CUDNN_KEY && operand != STC_CUDNN_VALUE && operand < STC_CUDNN_DKEY;
}

static int64_t stride_of(const stc_cudnn_shape *s, int operand) {
    if (operand == STC_CUDNN_OUTPUT || operand == STC_CUDNN_DOUTPUT)
        return s->output_stride;
    if (operand == STC_CUDNN_LOG_SUM_EXP)
        return s->heads;
    if (operand >= STC_CUDNN_DKEY)
        return s->dkey_stride;
    return is_of_queries(operand) ? s->query_stride : s->key_stride;
}

// In elements.
static int64_t start_of(const attention *a, int operand, int64_t row) {
    const stc_cudnn_shape *s = &a->shape;
    if (!s->ragged || operand > STC_CUDNN_LOG_SUM_EXP)
        return row * (is_of_queries(operand) ? s->queries : s->sources) * stride_of(s, operand);
    return ((const int64_t *)a->operands[STC_CUDNN_QUERY_OFFSETS + operand])[row];
}

// One head of one position. `head` counts the queries' heads.
static stc_tensor head_of(const attention *a, int operand, int64_t row, int64_t position,
                          int64_t head) {
    const stc_cudnn_shape *s = &a->shape;
    bool of_queries = is_of_queries(operand);
    int64_t first = start_of(a, operand, row) + position * stride_of(s, operand) +
                    (of_queries ? head : head * s->key_heads / s->heads) * s->head_size;
    return (stc_tensor){STC_TYPE(s->bf16 ? STC_BF16 : STC_F16, s->head_size),
                        (uint16_t *)a->operands[operand] + first};
}

static double dot(stc_tensor x, stc_tensor y) {
    double sum = 0;
    for (int64_t d = 0; d < x.type.shape[0]; d++)
        sum += stc_tensor_get(&x, d) * stc_tensor_get(&y, d);
    return sum;
}

static void add(double *sums, double factor, stc_tensor x) {
    for (int64_t d = 0; d < x.type.shape[0]; d++)
        sums[d] += factor * stc_tensor_get(&x, d);
}

static void store(stc_tensor x, const double *sums) {
    for (int64_t d = 0; d < x.type.shape[0]; d++)
        stc_tensor_set(&x, d, sums[d]);
}

static int64_t length_of(const attention *a, int operand, int64_t row) {
    if (a->shape.has_lengths)
        return ((const int32_t *)a->operands[operand])[row];
    return operand == STC_CUDNN_QUERY_LENGTHS ? a->shape.queries : a->shape.sources;
}

static bool is_sound(const attention *a, int64_t row) {
    const stc_cudnn_shape *s = &a->shape;
    int64_t length = length_of(a, STC_CUDNN_SOURCE_LENGTHS, row);
    bool sound = length >= (s->ragged && row > 0 ? 0 : 1) && length <= s->sources &&
                 length_of(a, STC_CUDNN_QUERY_LENGTHS, row) == (s->ragged ? length : s->queries);
    if (s->ragged && row > 0 && length > 0)
        sound &= length_of(a, STC_CUDNN_SOURCE_LENGTHS, row - 1) > 0;
    for (int operand = 0; s->ragged && operand <= STC_CUDNN_LOG_SUM_EXP; operand++)
        sound &= start_of(a, operand, 0) == 0 &&
                 start_of(a, operand, row + 1) - start_of(a, operand, row) ==
                     length * stride_of(s, operand);
    if (!sound)
        standin_violate("cuDNN is given a length or an offset that is out of range");
    return sound;
}

// It adds to `source_sums`, which are the gradients of each source's key and value.
static void attend_once(const attention *a, int64_t row, int64_t position, int64_t head,
                        double (*source_sums)[2][WIDEST_HEAD]) {
#define HEAD(operand, position) head_of(a, STC_CUDNN_##operand, row, position, head)
    const stc_cudnn_shape *s = &a->shape;
    int64_t query = (row * s->heads + head) * s->queries + position;
    float *log_sum_exp = a->operands[STC_CUDNN_LOG_SUM_EXP];
    log_sum_exp +=
        s->ragged ? start_of(a, STC_CUDNN_LOG_SUM_EXP, row) + position * s->heads + head : query;
    int64_t length = length_of(a, STC_CUDNN_SOURCE_LENGTHS, row);
    int64_t window = s->window ? s->window : INT32_MAX, first = stc_max(position - window + 1, 0);
    int64_t seen = stc_min(position + (s->causal ? 1 : window), length);
    double total = 0;
    for (int64_t source = first; !s->gradient && source < seen; source++)
        total += exp(s->scale * dot(HEAD(QUERY, position), HEAD(KEY, source)));
    if (!s->gradient)
        *log_sum_exp = (float)log(total);

    double sums[WIDEST_HEAD] = {0};
    for (int64_t source = length; !s->ragged && source < s->sources; source++) {
        add(sums, 0, HEAD(KEY, source));
        add(sums, 0, HEAD(VALUE, source));
        source_sums[source][0][0] = source_sums[source][1][0] = NAN;
    }
    for (int64_t source = first; source < seen; source++) {
        double p = exp(s->scale * dot(HEAD(QUERY, position), HEAD(KEY, source)) - *log_sum_exp);
        if (!s->gradient) {
            add(sums, p, HEAD(VALUE, source));
            continue;
        }
        stc_tensor dy = HEAD(DOUTPUT, position);
        double dscore =
            s->scale * p * (dot(dy, HEAD(VALUE, source)) - dot(dy, HEAD(OUTPUT, position)));
        add(sums, dscore, HEAD(KEY, source));
        add(source_sums[source][0], dscore, HEAD(QUERY, position));
        add(source_sums[source][1], p, dy);
    }
    store(s->gradient ? HEAD(DQUERY, position) : HEAD(OUTPUT, position), sums);
#undef HEAD
}

static bool attend(void *closure) {
    const attention *a = closure;
    const stc_cudnn_shape *s = &a->shape;
    int64_t group = s->heads / s->key_heads;
    for (int64_t index = 0; index < s->rows * s->key_heads; index++) {
        int64_t row = index / s->key_heads;
        int64_t head = index % s->key_heads * group;
        if (!is_sound(a, row))
            break;
        int64_t queries = length_of(a, STC_CUDNN_QUERY_LENGTHS, row);
        int64_t sources = s->ragged ? queries : s->sources;
        double(*sums)[2][WIDEST_HEAD] = standin_allocate(s->sources * sizeof *sums);
        for (int64_t query = 0; query < group * queries; query++)
            attend_once(a, row, query / group, head + query % group, sums);
        for (int64_t i = 0; s->gradient && i < 2 * sources; i++)
            store(head_of(a, STC_CUDNN_DKEY + (int)(i % 2), row, i / 2, head), sums[i / 2][i % 2]);
        free(sums);
    }
    return true;
}

// The back end has declared the operands, and so only the workspace is declared here.
static bool run(void *handle, void *plan, void *const operands[], void *workspace, void *stream,
                stc_cudnn_problem *out_problem) {
    LOCKED;
    attention a = *(attention *)plan;
    memcpy(a.operands, operands, sizeof a.operands);
    if (*(int *)handle != standin_current_gpu())
        standin_violate("a cuDNN handle is used on another GPU");
    if ((uintptr_t)workspace % 256)
        standin_violate("cuDNN's workspace is not on 256 bytes");
    standin_work work = {.name = "cudnnBackendExecute",
                         .poll = attend,
                         .closure = &a,
                         .closure_bytes = sizeof a,
                         .accesses = &(standin_access){workspace, a.workspace_bytes, true},
                         .access_count = 1};
    if (standin_must_fail(work.name) || standin_enqueue(stream, &work))
        return refuse(out_problem, work.name, "a test has failed this call");
    standin_counters.fused_attentions++;
    return true;
}

const stc_cudnn_module stc_cudnn_functions = {open_handle, standin_destroy, check,
                                              make_plan,   standin_destroy, run};
