// The bindings of stc_op_linear, stc_op_linear_add and their weight gradient.
//
// cuBLASLt's fast 16-bit kernels need rows that are a multiple of 16 bytes long, and any other
// matmul would get a kernel that is several times slower. So it is made wider with zeros: it runs
// on padded copies in the workspace, a chunk of the batch at a time. A weight from stc_use_padded
// needs no such copies.
#include "device/cuda/binding.h"

#include "base/integer.h"
#include "device/cuda/blas.h"
#include "device/cuda/context.h"
#include "device/cuda/kernels/kernels.h"
#include "device/cuda/kernels/pad.h"
#include "ops/ops.h"

enum {
    LEAST_PADDED = 32,    // with a smaller size than this, large copies cost more than they gain
    PADDED_MULTIPLE = 64, // elements: a cache line
    CHUNK_MULTIPLE = 256, // rows: a tile
};

// A test makes this small.
#ifndef MOST_CHUNK_BYTES
#define MOST_CHUNK_BYTES (1 << 30)
#endif

// An operand as it is stored, and as cuBLASLt gets it.
typedef struct matrix {
    stc_cuda_rows own, padded;
    bool batched;   // its rows are the batch's, so that a chunk has only some of them
    int64_t offset; // of the padded copy, in the workspace
} matrix;

enum { A, B, C, BIAS, MATRICES };

typedef struct matmul {
    matrix matrices[MATRICES];
    stc_blas_shape shape; // of the whole, when padded
    bool is_gradient;     // the batch's rows are k, and not m
    const char *addend;   // a residual or an accumulator, laid out as C's own memory, or NULL
    int64_t rows, chunk_rows;
    int64_t workspace_bytes;
} matmul;

// ---- Planning ----

// Rounds up a count of 16-bit elements, unless it is aligned already.
static int64_t aligned(int64_t width, int64_t multiple) {
    return 2 * width % STC_BLAS_ALIGNMENT ? stc_round_up(width, multiple) : width;
}

static stc_blas_shape shape_of(const stc_launch *launch) {
    const stc_call *call = &launch->call;
    bool is_gradient = launch->op == &stc_op_linear_gradient;
    stc_type a = call->inputs[0].type;
    stc_type c = call->outputs[0].type;
    stc_blas_shape shape = {
        .m = stc_type_rows(c),
        .n = stc_type_columns(c),
        .k = is_gradient ? stc_type_rows(a) : stc_type_columns(a),
        .dtype = a.dtype,
        .c_dtype = c.dtype,
        .a_transposed = is_gradient,
        .b_transposed = !is_gradient && *(const stc_weight_layout *)call->attributes == STC_OUT_IN,
        .biased = stc_call_has(call, 2),
    };
    if (stc_dtype_bytes(a.dtype) != 2 || stc_type_rows(a) < LEAST_PADDED)
        return shape;
    int64_t *other = is_gradient ? &shape.m : &shape.k;
    int64_t *narrow = shape.n < *other ? &shape.n : other,
            *wide = narrow == other ? &shape.n : other;
    if (*narrow >= LEAST_PADDED) {
        *narrow = aligned(*narrow, PADDED_MULTIPLE);
        *wide = aligned(*wide, PADDED_MULTIPLE);
    } else if (*wide >= LEAST_PADDED && *wide == aligned(*wide, PADDED_MULTIPLE)) {
        *narrow = aligned(*narrow, STC_BLAS_ALIGNMENT / 2); // as LoRA's rank; the copies are thin
    }
    return shape;
}

// For a tensor that is (rows, columns) in the padded matmul.
static matrix matrix_of(const stc_tensor *tensor, int64_t rows, int64_t columns, bool transposed,
                        bool batched) {
    int64_t bytes = stc_dtype_bytes(tensor->type.dtype);
    return (matrix){
        .own = {.data = tensor->data,
                .count = stc_type_rows(tensor->type),
                .row_bytes = stc_type_columns(tensor->type) * bytes},
        .padded = {.count = transposed ? columns : rows,
                   .row_bytes = (transposed ? rows : columns) * bytes},
        .batched = batched,
    };
}

static bool is_padded(const matrix *x) {
    return x->own.count != x->padded.count || x->own.row_bytes != x->padded.row_bytes;
}

// The chunks are nearly equal. A gradient is cut only where its parts can be added up in f32.
static int64_t choose_chunk_rows(const matmul *p) {
    int64_t row_bytes = 0;
    for (const matrix *x = p->matrices; x < p->matrices + MATRICES; x++)
        if (x->batched && is_padded(x))
            row_bytes += x->padded.row_bytes;
    int64_t chunks = stc_divide_up(stc_size_multiply(p->rows, row_bytes), MOST_CHUNK_BYTES);
    if (chunks <= 1 || (p->is_gradient && p->shape.c_dtype != STC_F32))
        return p->rows;
    return stc_min(p->rows, stc_round_up(stc_divide_up(p->rows, chunks), CHUNK_MULTIPLE));
}

static matmul matmul_of(const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_blas_shape s = shape_of(launch);
    bool accumulates = launch->fusion == STC_FUSE_ACCUMULATE;
    matmul p = {
        .matrices = {matrix_of(&call->inputs[0], s.m, s.k, s.a_transposed, true),
                     matrix_of(&call->inputs[1], s.k, s.n, s.b_transposed, s.a_transposed),
                     matrix_of(&call->outputs[0], s.m, s.n, false, !s.a_transposed)},
        .shape = s,
        .is_gradient = s.a_transposed,
        .addend = accumulates             ? call->outputs[0].data
                  : stc_call_has(call, 3) ? call->inputs[3].data
                                          : NULL,
        .rows = stc_type_rows(call->inputs[0].type),
        .workspace_bytes = stc_blas_workspace_bytes(&s),
    };
    if (s.biased)
        p.matrices[BIAS] = matrix_of(&call->inputs[2], 1, s.n, false, false);
    p.chunk_rows = choose_chunk_rows(&p);
    for (matrix *x = p.matrices; x < p.matrices + MATRICES; x++) {
        x->offset = p.workspace_bytes;
        int64_t bytes = (x->batched ? p.chunk_rows : x->padded.count) * x->padded.row_bytes;
        if (is_padded(x))
            p.workspace_bytes += stc_round_up(bytes, STC_BLAS_WORKSPACE_ALIGNMENT);
    }
    return p;
}

static bool plan(const stc_launch *launch, stc_choice *choice) {
    matmul p = matmul_of(launch);
    choice->shared_bytes = p.workspace_bytes + STC_BLAS_WORKSPACE_ALIGNMENT;
    return !(launch->fusion == STC_FUSE_ACCUMULATE && p.shape.biased) &&
           stc_max(p.shape.m, stc_max(p.shape.n, p.shape.k)) <= INT32_MAX;
}

// ---- Running ----

// Narrows a matmul to the chunk that begins at row `first`, and gives every matrix its memory.
static matmul chunk_of(matmul p, int64_t first, char *workspace) {
    int64_t rows = stc_min(p.chunk_rows, p.rows - first);
    *(p.is_gradient ? &p.shape.k : &p.shape.m) = rows;
    if (p.addend && p.matrices[C].batched)
        p.addend += first * p.matrices[C].own.row_bytes;
    for (matrix *x = p.matrices; x < p.matrices + MATRICES; x++) {
        if (x->batched) {
            x->own.data = (char *)x->own.data + first * x->own.row_bytes;
            x->own.count = x->padded.count = rows;
        }
        x->padded.data = is_padded(x) ? workspace + x->offset : x->own.data;
    }
    return p;
}

// Stores in `c` what a matmul with no terms gives: its addend, its bias, both or zeros. `addend`
// has the layout of `c`.
static void start_without_matmul(const stc_cuda_queue *queue, stc_dtype dtype, stc_cuda_rows c,
                                 const void *addend, stc_cuda_rows bias) {
    if (addend && bias.data)
        stc_cuda_combine(queue, STC_CUDA_ADD, c.count, c.row_bytes / stc_dtype_bytes(dtype),
                         (stc_cuda_array){dtype, (void *)addend},
                         (stc_cuda_array){dtype, bias.data}, c.data);
    else if (!addend)
        stc_cuda_pad(queue, c, (stc_cuda_rows){bias.data, c.count, bias.row_bytes, true});
    else if (addend != c.data)
        stc_cuda_pad(queue, c, (stc_cuda_rows){(void *)addend, c.count, c.row_bytes, false});
}

// Copies in what the chunk needs of the padded matrices, and gives what its matmul is added to.
static const void *pad_operands(const stc_cuda_queue *queue, const matmul *chunk, bool is_first) {
    const matrix *x = chunk->matrices;
    for (int i = 0; i < MATRICES; i++) {
        stc_cuda_rows from = x[i].own;
        from.data = i == C ? (void *)chunk->addend : from.data;
        if (is_padded(&x[i]) && (x[i].batched || is_first) && from.data)
            stc_cuda_pad(queue, x[i].padded, from);
    }
    bool continues = chunk->is_gradient && !is_first;
    return continues || (chunk->addend && is_padded(&x[C])) ? x[C].padded.data : chunk->addend;
}

static stc_status multiply_chunk(const stc_cuda_queue *queue, const matmul *whole, int64_t first,
                                 char *workspace) {
    stc_blas *blas = stc_context_of_queue(queue)->blas;
    matmul p = chunk_of(*whole, first, workspace);
    const matrix *x = p.matrices;
    stc_blas_operands operands = {
        .a = x[A].padded.data,
        .b = x[B].padded.data,
        .c = x[C].padded.data,
        .bias = x[BIAS].padded.data,
        .addend = pad_operands(queue, &p, first == 0),
        .workspace = workspace,
    };
    if (p.shape.biased)
        STC_TRY(stc_blas_offers(blas, &p.shape, &p.shape.biased));
    if (whole->shape.biased && !p.shape.biased) {
        start_without_matmul(queue, p.shape.c_dtype, x[C].padded, operands.addend, x[BIAS].padded);
        operands.addend = operands.c;
    }
    STC_TRY(stc_cuda_status(cudaGetLastError(), "cudaLaunchKernel"));
    STC_TRY(stc_blas_multiply(blas, &p.shape, &operands, queue->stream));
    if (is_padded(&x[C]) && (x[C].batched || first + p.chunk_rows >= p.rows))
        stc_cuda_pad(queue, x[C].own, x[C].padded);
    return STC_OK;
}

static stc_status multiply(const stc_cuda_queue *queue, const stc_launch *launch) {
    matmul p = matmul_of(launch);
    if (!p.shape.k)
        start_without_matmul(queue, p.shape.c_dtype, p.matrices[C].own, p.addend,
                             p.matrices[BIAS].own);
    if (!p.shape.m || !p.shape.n || !p.shape.k)
        return STC_OK;
    char *workspace = launch->shared;
    workspace += -(uintptr_t)workspace % STC_BLAS_WORKSPACE_ALIGNMENT;
    for (int64_t first = 0; first < p.rows; first += p.chunk_rows)
        STC_TRY(multiply_chunk(queue, &p, first, workspace));
    return STC_OK;
}

static stc_status run(const stc_cuda_queue *queue, const stc_launch *launch) {
    return stc_cuda_run_relaxed(multiply, queue, launch);
}

// Whether cuBLASLt rounds a product before it adds to it depends on the kernel that it picks, so
// as a fusion an addition could change bits.
const stc_cuda_binding stc_cuda_matmul_bindings[] = {
    {.op = &stc_op_linear, .run = run, .plan = plan, .fusions = 1U << STC_FUSE_ACCUMULATE},
    {.op = &stc_op_linear_add, .run = run, .plan = plan},
    {.op = &stc_op_linear_gradient, .run = run, .plan = plan, .fusions = 1U << STC_FUSE_ACCUMULATE},
    {0},
};
