// The module that speaks to cuDNN. NVIDIA's frontend is C++, and the library stays C without it.
#ifndef STC_DEVICE_CUDA_CUDNN_MODULE_H
#define STC_DEVICE_CUDA_CUDNN_MODULE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Attention reads the first three and writes the next two. Its gradient reads the first six and
// writes the next three. Both read the rest if the shape asks for them. An unused one is NULL.
typedef enum stc_cudnn_operand {
    STC_CUDNN_QUERY,
    STC_CUDNN_KEY,
    STC_CUDNN_VALUE,
    STC_CUDNN_OUTPUT,
    STC_CUDNN_LOG_SUM_EXP,
    STC_CUDNN_DOUTPUT,
    STC_CUDNN_DQUERY,
    STC_CUDNN_DKEY,
    STC_CUDNN_DVALUE,
    STC_CUDNN_QUERY_LENGTHS,  // i32 (rows)
    STC_CUDNN_SOURCE_LENGTHS, // likewise, and at least 1 where there are queries
    STC_CUDNN_QUERY_OFFSETS,  // i64 (rows + 1): where each ragged row starts, in elements
    STC_CUDNN_KEY_OFFSETS,
    STC_CUDNN_VALUE_OFFSETS,
    STC_CUDNN_OUTPUT_OFFSETS,
    STC_CUDNN_LOG_SUM_EXP_OFFSETS,
    STC_CUDNN_OPERANDS,
} stc_cudnn_operand;

enum { STC_CUDNN_ALIGNMENT = 16, STC_CUDNN_WORKSPACE_ALIGNMENT = 256 };

// Operands are (rows, positions, heads, head_size), and the log-sum-exp is a dense f32 (rows,
// heads, queries). A gradient has the layout of its value, but for `dkey_stride`.
//
// Ragged rows, which cuDNN calls THD, have lengths and lie end to end. `queries` and `sources` then
// only bound their lengths, and the log-sum-exp is (tokens, heads). Nothing else is written. They
// have no gradient.
typedef struct stc_cudnn_shape {
    int64_t rows, queries, sources, heads, key_heads, head_size;
    int64_t query_stride, key_stride, output_stride; // in elements, from one position to the next
    float scale;
    int64_t dkey_stride; // of the gradients of both key and value
    int64_t window;      // as in stc_attention_options
    bool bf16;           // or else f16
    bool causal;
    bool has_lengths;
    bool ragged;
    bool gradient;
} stc_cudnn_shape;

// Why a GPU of this capability is not given ragged rows, or NULL. Not all of the others take a
// ragged log-sum-exp.
static inline const char *stc_cudnn_ragged_obstacle(int capability) {
    return capability / 10 == 9 || capability / 10 == 10
               ? NULL
               : "cuDNN takes documents only on Hopper and on data-center Blackwell";
}

typedef struct stc_cudnn_problem {
    char text[512];
} stc_cudnn_problem;

// Each gives NULL or false with a problem. The handle's GPU is the thread's.
typedef struct stc_cudnn_module {
    void *(*open)(stc_cudnn_problem *out_problem);
    void (*close)(void *handle);

    // What the frontend can tell with no GPU, for one of this capability.
    bool (*check)(const stc_cudnn_shape *shape, int capability, stc_cudnn_problem *out_problem);

    // The heuristic's first plan, if it fits the workspace. A plan repeats its bits. It may
    // compile, allocate, use `idle_stream` and wait for the GPU, so no stream may be capturing.
    void *(*plan)(void *handle, const stc_cudnn_shape *shape, int64_t workspace_bytes,
                  void *idle_stream, stc_cudnn_problem *out_problem);
    void (*discard)(void *plan);

    bool (*run)(void *handle, void *plan, void *const operands[STC_CUDNN_OPERANDS], void *workspace,
                void *stream, stc_cudnn_problem *out_problem);
} stc_cudnn_module;

// The module's one symbol.
#ifdef __cplusplus
extern "C" {
#endif
extern __attribute__((visibility("default"))) const stc_cudnn_module stc_cudnn_functions;
#ifdef __cplusplus
}
#endif

#endif
