// The CPU's fast kernels: plain functions on f32 arrays, which know nothing of graphs.
//
// None allocates or fails. The bits of every result depend on the shapes, the data and the
// instruction set alone: never on the thread count, on alignment, or on whether a weight was
// prepacked. Arrays are dense and row-major unless they come with strides, which count elements.
//
// An `addend` may be NULL, the output itself, or another array of its size. The kernel then stores
// addend + result, which is how residuals and gradient accumulation are fused.
#ifndef STC_DEVICE_CPU_KERNELS_H
#define STC_DEVICE_CPU_KERNELS_H

#include "base/chunks.h"
#include "base/threads/pool.h"

#include <stdbool.h>
#include <stdint.h>

// The kernels of one instruction set.
typedef struct stc_isa stc_isa;

// Those that this processor can run, fastest first, then NULL. The last is "portable".
const stc_isa *stc_isa_at(int index);
const char *stc_isa_name(const stc_isa *isa);

// What a kernel runs on.
typedef struct stc_cpu {
    const stc_isa *isa;
    stc_pool *pool;  // with NULL, a conversion, elementwise kernel or matmul runs on the caller
    char *workspace; // aligned to 64; `workspace_bytes` for each worker in turn
    int64_t workspace_bytes; // a multiple of 64, and at least what the kernel asks for below
} stc_cpu;

// ---- Conversions. Other kernels take 16-bit arrays only where they name a format. ----

typedef enum stc_cpu_format {
    STC_CPU_F32,
    STC_CPU_BF16,
    STC_CPU_F16,

    // The blocks of ops/storage/blocks.h. Only a conversion's x and a matmul's b may be these.
    STC_CPU_NF4,
    STC_CPU_INT8,
} stc_cpu_format;

typedef struct stc_cpu_array {
    stc_cpu_format format;
    void *data;
} stc_cpu_array;

// y = x, and total += x with the sum in f32. Both round to the nearest, with ties to even; what is
// too large becomes infinite, and a NaN stays one. The two arrays are the same or do not overlap.
void stc_cpu_convert(const stc_cpu *cpu, int64_t count, stc_cpu_array x, stc_cpu_array y);
void stc_cpu_accumulate(const stc_cpu *cpu, int64_t count, stc_cpu_array x, stc_cpu_array total);

// ---- Element by element. An output may be one of the inputs. ----

typedef enum stc_cpu_activation {
    STC_CPU_RELU,
    STC_CPU_GELU,
    STC_CPU_GELU_TANH,
    STC_CPU_SILU,
    STC_CPU_SIGMOID,
    STC_CPU_TANH,
} stc_cpu_activation;

// y = f(x), and dx = dy * f'(x).
void stc_cpu_activate(const stc_cpu *cpu, stc_cpu_activation f, int64_t count, const float *x,
                      float *y);
void stc_cpu_activate_gradient(const stc_cpu *cpu, stc_cpu_activation f, int64_t count,
                               const float *dy, const float *x, float *dx);

// y = silu(gate) * up, and its two gradients. dup is no input.
void stc_cpu_swiglu(const stc_cpu *cpu, int64_t count, const float *gate, const float *up,
                    float *y);
void stc_cpu_swiglu_gradient(const stc_cpu *cpu, int64_t count, const float *dy, const float *gate,
                             const float *up, float *dgate, float *dup);

typedef enum stc_cpu_operator { STC_CPU_ADD, STC_CPU_MULTIPLY } stc_cpu_operator;

// y (rows, columns) = a (rows, columns) op b (columns).
void stc_cpu_combine(const stc_cpu *cpu, stc_cpu_operator op, int64_t rows, int64_t columns,
                     const float *a, const float *b, float *y);

// y (columns) = addend + the sum of the rows of x (rows, columns).
void stc_cpu_sum_rows(const stc_cpu *cpu, int64_t rows, int64_t columns, const float *x,
                      const float *addend, float *y);

// y = addend + x / (1 - rate) where stc_random_bits(keys[row], column) is at least
// stc_dropout_threshold(rate), and addend + 0 elsewhere.
void stc_cpu_dropout(const stc_cpu *cpu, int64_t rows, int64_t columns, const uint64_t *keys,
                     double rate, const float *x, const float *addend, float *y);

// ---- The packed matmul ----

// Element (i, j) is data[i * row_stride + j * column_stride]. One of the strides is 1.
typedef struct stc_matrix {
    const float *data;
    int64_t row_stride;
    int64_t column_stride;
} stc_matrix;

typedef enum stc_cpu_epilogue {
    STC_CPU_STORE,             // c alone
    STC_CPU_ACTIVATE,          // also activated = f(c)
    STC_CPU_ACTIVATE_GRADIENT, // c is multiplied by f'(operand) before it is stored
    STC_CPU_ADD_RESIDUAL,      // operand is added to the finished c, as a separate addition would
} stc_cpu_epilogue;

// c (m, n) = addend + bias + a (m, k) b (k, n). Each output starts from addend + bias and is one
// chain of fused multiply-adds in order of k, so tiling cannot change it. Only the portable set on
// a target without that instruction, such as baseline x86-64, rounds each product as well.
typedef struct stc_cpu_matmul {
    int64_t m, n, k;
    stc_matrix a, b;
    stc_cpu_format b_format;  // of what b.data really points to; it is decoded as it is packed
    const float *prepacked_b; // from stc_cpu_prepack, or NULL to pack b on the way
    const float *bias;        // (n), or NULL
    const float *addend;
    float *c;

    stc_cpu_epilogue epilogue;
    stc_cpu_activation activation;
    float *activated;     // (m, n); may be c itself
    const float *operand; // (m, n); never c itself
} stc_cpu_matmul;

// A thin matmul has so few rows that reading b is all of its cost. It gains nothing from
// prepacking.
static inline bool stc_cpu_is_thin(const stc_cpu_matmul *matmul) {
    return matmul->m <= 8 && matmul->a.column_stride == 1;
}

int64_t stc_cpu_matmul_workspace(const stc_isa *isa, int64_t m, int64_t n, int64_t k);
void stc_cpu_multiply(const stc_cpu *cpu, const stc_cpu_matmul *matmul);

// Lays b (k, n) out for any number of matmuls, with any m. `packed` is aligned to 64 bytes.
int64_t stc_cpu_prepack_bytes(const stc_isa *isa, int64_t k, int64_t n);
void stc_cpu_prepack(const stc_cpu *cpu, int64_t k, int64_t n, stc_matrix b, float *packed);

// ---- Layer norm and RMS norm ----

typedef struct stc_cpu_norm {
    int64_t rows, columns;
    bool centered; // layer norm; RMS norm takes the mean as 0
    float epsilon;
    const float *x;    // (rows, columns)
    const float *gain; // (columns)
    const float *bias; // (columns), or NULL
    float *statistics; // (rows, 2): the mean, and 1 / sqrt(variance + epsilon); forward writes it
} stc_cpu_norm;

void stc_cpu_normalize(const stc_cpu *cpu, const stc_cpu_norm *norm, float *y);

// The terms of dgain and dbias, added up over each chunk of rows.
typedef struct stc_cpu_norm_sums {
    stc_chunks chunks;  // also the units in which threads share the rows
    float *gain, *bias; // (chunks, columns), or NULL; the second only beside the first
} stc_cpu_norm_sums;

// dx may be dy.
void stc_cpu_norm_gradient(const stc_cpu *cpu, const stc_cpu_norm *norm, const float *dy,
                           const float *addend, float *dx, stc_cpu_norm_sums sums);

// ---- Rotary position embedding ----

// In each head, elements i and i + D / 2 turn by the f32 product of the token's position and
// frequencies[i].
typedef struct stc_cpu_rope {
    int64_t tokens, heads, head_size;
    const int32_t *positions; // (period); token t has positions[t % period]
    int64_t period;
    const float *frequencies; // (D / 2)
    const float *x;           // (tokens, heads * D)
    float *y;                 // it may be x
} stc_cpu_rope;

void stc_cpu_rotate(const stc_cpu *cpu, const stc_cpu_rope *rope);

// ---- Attention, in tiles, keeping nothing that is quadratic in the length ----

// Position t of row b, head h starts at query[(b * T + t) * query_stride + h * D], and likewise for
// key and value with S and key_stride. Head h reads key head h / (heads / key_heads). The masks,
// the biases and dropout are those of stc_op_attention. A document has the bits that it has alone
// in a row, and no query reads a source of another.
typedef struct stc_cpu_attention {
    int64_t rows, queries, sources, heads, key_heads, head_size; // B, T, S, H, key heads, D
    bool causal; // query t sees sources up to t + past
    float scale;
    double dropout;
    const uint64_t *keys; // (B), or NULL with no dropout
    bool has_query_keys;  // they are (B, T, H)
    float soft_cap;       // or 0
    int64_t window;       // or 0

    // Each is (B), or NULL for what follows it.
    const int32_t *lengths; // how many of its sources the row may read, from 0 to S; all
    const int32_t *past;    // at least 0; S - T
    const int32_t *slots;   // the row of key and value, in the forward pass only; b

    const int32_t *positions; // (B, T), or NULL. They must be valid within the lengths

    // One at most is not NULL.
    const float *score_bias;    // (bias_rows, bias_heads, T, S)
    const float *distance_bias; // (2 * bias_reach + 1, H)
    int64_t bias_rows, bias_heads, bias_reach;

    const float *query;
    const void *key, *value;
    stc_cpu_format source_format; // of those two; the backward pass takes only f32
    int64_t query_stride, key_stride;
    float *output;      // (B, T, H * D); forward writes it
    float *log_sum_exp; // (B, H, T), of the scores, or 0 if there is none; likewise
} stc_cpu_attention;

// Enough for every pass. It reads only the sizes.
int64_t stc_cpu_attention_workspace(const stc_isa *isa, const stc_cpu_attention *attention);
void stc_cpu_attend(const stc_cpu *cpu, const stc_cpu_attention *attention);

// The three gradients have the strides of their values, and are overwritten.
void stc_cpu_attention_gradient(const stc_cpu *cpu, const stc_cpu_attention *attention,
                                const float *doutput, float *dquery, float *dkey, float *dvalue);

// `dbias` has the shape of the bias, and is overwritten.
void stc_cpu_attention_bias_gradient(const stc_cpu *cpu, const stc_cpu_attention *attention,
                                     const float *doutput, float *dbias);

// ---- Cross-entropy ----

typedef struct stc_cpu_logits {
    int64_t rows, columns;
    int64_t classes; // the columns from here on are padding, and are never read
    const float *data;
} stc_cpu_logits;

// log_sum_exp is (rows).
void stc_cpu_log_sum_exp(const stc_cpu *cpu, stc_cpu_logits logits, float *log_sum_exp);

// dlogits = scale * (exp(logits - log_sum_exp) - one_hot(target)), and 0 in the padding and in a
// row whose target is negative. dlogits may be the logits.
void stc_cpu_cross_entropy_gradient(const stc_cpu *cpu, stc_cpu_logits logits,
                                    const float *log_sum_exp, const int32_t *targets, float scale,
                                    float *dlogits);

// ---- Optimizers. Each makes one pass over memory, and leaves the gradient zero. ----

// squares[i] is the sum of the squares of block i of 1,024 elements; the last may be shorter.
void stc_cpu_block_squares(const stc_cpu *cpu, int64_t count, const float *x, float *squares);

//     g = gradient * gradient_scale
//     mean = beta1 * mean + rest1 * g
//     square = beta2 * square + rest2 * g * g
//     weight = weight * shrink - step_size * mean / (sqrt(square) * correction + epsilon)
typedef struct stc_cpu_adamw_step {
    float gradient_scale, beta1, rest1, beta2, rest2, shrink, step_size, correction, epsilon;
} stc_cpu_adamw_step;

void stc_cpu_adamw(const stc_cpu *cpu, const stc_cpu_adamw_step *step, int64_t count, float *weight,
                   float *gradient, float *mean, float *square);

//     g = gradient * gradient_scale + weight_decay * weight
//     g = velocity = momentum * velocity + g        unless velocity is NULL
//     weight -= rate * g
typedef struct stc_cpu_sgd_step {
    float gradient_scale, weight_decay, momentum, rate;
} stc_cpu_sgd_step;

void stc_cpu_sgd(const stc_cpu *cpu, const stc_cpu_sgd_step *step, int64_t count, float *weight,
                 float *gradient, float *velocity);

#endif
