// Writing an op. An op is one constant descriptor, and the built-in ones use this same struct.
#ifndef STAGECOACH_EXT_OP_H
#define STAGECOACH_EXT_OP_H

#include <stagecoach/gpu.h>
#include <stagecoach/graph.h>

STC_BEGIN_DECLARATIONS

#define STC_MAX_OPERANDS 32

// One application of an op. While the graph is recorded, tensors have types and no data.
// An absent input has no elements: test for it with stc_call_has.
typedef struct stc_call {
    const void *attributes;
    int input_count;
    int output_count;
    stc_tensor inputs[STC_MAX_OPERANDS];
    stc_tensor outputs[STC_MAX_OPERANDS];
    uint32_t absent;    // bit i is set if input i was left out
    bool checkpointing; // this run's results are dropped, and will be made again
    bool recomputing;   // this run makes them again
    stc_device *device; // the GPU whose memory the tensors are in; NULL on the host
    const struct stc_rank_context *rank; // the library's own
} stc_call;

static inline bool stc_call_has(const stc_call *call, int input) {
    return input < call->input_count && !(call->absent >> input & 1U);
}

// What a gradient rule is given, and where it puts its results.
typedef struct stc_backward {
    const void *attributes;
    int input_count;
    stc_value inputs[STC_MAX_OPERANDS];
    stc_value outputs[STC_MAX_OPERANDS];
    stc_value output_gradients[STC_MAX_OPERANDS]; // absent where none arrived; one at least did
    bool wanted[STC_MAX_OPERANDS];                // which inputs need a gradient
    stc_value input_gradients[STC_MAX_OPERANDS];  // the results; absent stands for zero
} stc_backward;

typedef struct stc_op {
    const char *name;

    // Attributes are constants of one application, copied into the graph. Whatever changes from
    // step to step must be an input.
    size_t attributes_size;

    // Checks the inputs, and sets `output_count` and the outputs' types. On entry there is one
    // output, with the type of the first input. NULL accepts that. An op saves more for its
    // backward by giving more outputs.
    stc_status (*infer)(stc_call *call);

    // Records the ops that compute the inputs' gradients. Record the gradient of each input with
    // an op of its own where you can: weight gradients can then run later than input gradients.
    // NULL makes it an error for a gradient to reach the op.
    void (*gradient)(stc_graph *graph, stc_backward *backward);

    // Floating-point operations, for balancing stages. NULL takes the cost from the bytes it
    // touches.
    double (*cost)(const stc_call *call);

    // The reference kernel, on host memory. Several ranks' threads may run it at once. It must
    // write every element of every output, and give the same bits for the same inputs.
    stc_status (*kernel)(const stc_call *call);

    // The kernel for GPUs, without which the op cannot be planned for one. It only queues work on
    // stc_cuda_stream(call->device), and never waits or allocates: it may be called while that
    // stream is captured, and the work is then replayed without it.
    stc_status (*cuda_kernel)(const stc_call *call);

    // The CUDA kernel has work for the host at every run, as collectives do, and is never captured.
    bool on_host;

    // Bit i is set if input i may be absent.
    uint32_t optional;

    // Bit i is set if the first output may take the memory of input i, when they have one size and
    // nothing else needs the input. The kernel must then read each element before it writes it.
    uint32_t overwrites;

    // Bit i is set if the kernel changes input i, which must be an input of the graph. Such an op
    // has no outputs, always runs, keeps its place among the ops that touch that input, and is left
    // out of recomputation. In a trainer's layer it may change only a buffer.
    uint32_t updates;

    // The ranks of a world must agree on so many of the attributes' first bytes, which may hold no
    // address and no padding.
    size_t compared_size;
} stc_op;

// Records an op and returns its first output. `out_outputs` may be NULL, or has room for all of
// them. `op` must outlive the graph.
stc_value stc_apply(stc_graph *graph, const stc_op *op, const void *attributes,
                    const stc_value *inputs, int input_count, stc_value *out_outputs);

// stc_apply for an op whose first output is all that matters: STC_APPLY(g, &op, NULL, x, y).
#ifdef __cplusplus
extern "C++" template <typename... values>
stc_value stc_apply_to(stc_graph *graph, const stc_op *op, const void *attributes, values... each) {
    const stc_value inputs[] = {each...};
    return stc_apply(graph, op, attributes, inputs, sizeof...(each), nullptr);
}
#define STC_APPLY stc_apply_to
#else
#define STC_APPLY(graph, op, attributes, ...)                                                      \
    stc_apply((graph), (op), (attributes), (stc_value[]){__VA_ARGS__},                             \
              (int)(sizeof((stc_value[]){__VA_ARGS__}) / sizeof(stc_value)), NULL)
#endif

// One key for stc_random_bits per row of the batch, as i64. Each is a function of the seed, the
// step, the row's place in the whole batch, the graph's name, and how many keys the graph has given
// out before. An op that takes them as an input draws the same numbers in any layout, in its
// backward, and when it is recomputed.
stc_value stc_random_keys(stc_graph *graph);

STC_END_DECLARATIONS

#endif
