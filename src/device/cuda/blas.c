// cuBLASLt is column-major, where a row-major matrix reads as its transpose. So it is asked for
// cᵀ = bᵀ aᵀ: its A is our b, and its B our a.
#include "device/cuda/blas.h"

#include "base/heap.h"
#include "base/library.h"
#include "base/memory.h"

#include <cublasLt.h>

#define FUNCTIONS(X)                                                                               \
    X(cublasLtCreate)                                                                              \
    X(cublasLtDestroy)                                                                             \
    X(cublasLtGetStatusName)                                                                       \
    X(cublasLtMatmul)                                                                              \
    X(cublasLtMatmulAlgoGetHeuristic)                                                              \
    X(cublasLtMatmulDescCreate)                                                                    \
    X(cublasLtMatmulDescDestroy)                                                                   \
    X(cublasLtMatmulDescSetAttribute)                                                              \
    X(cublasLtMatmulPreferenceCreate)                                                              \
    X(cublasLtMatmulPreferenceDestroy)                                                             \
    X(cublasLtMatmulPreferenceSetAttribute)                                                        \
    X(cublasLtMatrixLayoutCreate)                                                                  \
    X(cublasLtMatrixLayoutDestroy)                                                                 \
    X(cublasLtMatrixLayoutSetAttribute)

#define TEXT(token) #token
#define FILE_OF(major) "libcublasLt.so." TEXT(major)

static const stc_library cublas = {"cuBLASLt", FILE_OF(CUBLAS_VER_MAJOR), STC_CUBLAS_FOLDER,
                                   FUNCTIONS(STC_LIBRARY_NAME)};

typedef struct plan {
    stc_blas_shape shape;
    cublasLtMatmulDesc_t matmul;
    cublasLtMatrixLayout_t a, b, c;
    bool offered;
    cublasLtMatmulAlgo_t algorithm;
} plan;

struct stc_blas {
    struct {
        FUNCTIONS(STC_LIBRARY_POINTER)
    } library;
    cublasLtHandle_t handle;
    stc_heap heap;
    STC_LIST(plan) plans;
};

static stc_status check(const stc_blas *blas, cublasStatus_t code, const char *call) {
    if (code == CUBLAS_STATUS_SUCCESS)
        return STC_OK;
    return stc_fail(code == CUBLAS_STATUS_ALLOC_FAILED ? STC_OUT_OF_MEMORY : STC_FAILED,
                    "%s failed: %s", call, blas->library.cublasLtGetStatusName(code));
}

#define CALL(function, ...) check(blas, blas->library.function(__VA_ARGS__), #function)

#define DESCRIBE(matmul, attribute, type, value)                                                   \
    CALL(cublasLtMatmulDescSetAttribute, matmul, attribute, &(type){value}, sizeof(type))

#define PREFER(preference, attribute, type, value)                                                 \
    CALL(cublasLtMatmulPreferenceSetAttribute, preference, attribute, &(type){value}, sizeof(type))

stc_status stc_blas_open(stc_blas **out_blas) {
    stc_blas *blas = stc_allocate(1, sizeof *blas);
    if (!blas)
        return stc_out_of_memory();
    stc_status status = stc_library_load(&cublas, &blas->library);
    if (!status)
        status = CALL(cublasLtCreate, &blas->handle);
    if (status)
        stc_free(blas);
    else
        *out_blas = blas;
    return status;
}

static void destroy_plan(const stc_blas *blas, const plan *p) {
    cublasLtMatrixLayout_t layouts[] = {p->a, p->b, p->c};
    for (int i = 0; i < STC_COUNT(layouts); i++)
        if (layouts[i])
            blas->library.cublasLtMatrixLayoutDestroy(layouts[i]);
    if (p->matmul)
        blas->library.cublasLtMatmulDescDestroy(p->matmul);
}

void stc_blas_close(stc_blas *blas, bool idle) {
    if (!blas)
        return;
    for (int i = 0; i < blas->plans.count; i++)
        destroy_plan(blas, &blas->plans.items[i]);
    if (idle)
        blas->library.cublasLtDestroy(blas->handle);
    stc_heap_clear(&blas->heap);
    stc_free(blas);
}

// ---- Plans ----

static cudaDataType data_type(stc_dtype dtype) {
    return dtype == STC_BF16  ? CUDA_R_16BF
           : dtype == STC_F16 ? CUDA_R_16F
           : dtype == STC_F64 ? CUDA_R_64F
                              : CUDA_R_32F;
}

// For a matrix that is (rows, columns) in the matmul.
static stc_status lay_out(const stc_blas *blas, stc_dtype dtype, int64_t rows, int64_t columns,
                          bool transposed, cublasLtMatrixLayout_t *out_layout) {
    int64_t stride = transposed ? rows : columns;
    return CALL(cublasLtMatrixLayoutCreate, out_layout, data_type(dtype), (uint64_t)stride,
                (uint64_t)(transposed ? columns : rows), stride);
}

static stc_status repeat(const stc_blas *blas, cublasLtMatrixLayout_t layout, int64_t count,
                         int64_t stride) {
    STC_TRY(CALL(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                 &(int32_t){(int32_t)count}, sizeof(int32_t)));
    return CALL(cublasLtMatrixLayoutSetAttribute, layout,
                CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof stride);
}

// CUBLAS_COMPUTE_32F accumulates 16-bit operands in f32, and does not round f32 ones to TF32.
static stc_status describe(const stc_blas *blas, plan *p) {
    const stc_blas_shape *s = &p->shape;
    bool wide = s->dtype == STC_F64;
    STC_TRY(CALL(cublasLtMatmulDescCreate, &p->matmul,
                 wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, wide ? CUDA_R_64F : CUDA_R_32F));
    STC_TRY(DESCRIBE(p->matmul, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
                     s->b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
    STC_TRY(DESCRIBE(p->matmul, CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
                     s->a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
    if (s->biased) {
        // The heuristic reads the bias's alignment off its address, so it gets the least aligned.
        STC_TRY(
            DESCRIBE(p->matmul, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, CUBLASLT_EPILOGUE_BIAS));
        STC_TRY(
            DESCRIBE(p->matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER, uintptr_t, STC_BLAS_ALIGNMENT));
    }
    STC_TRY(lay_out(blas, s->dtype, s->m, s->k, s->a_transposed, &p->a));
    STC_TRY(lay_out(blas, s->dtype, s->k, s->n, s->b_transposed, &p->b));
    STC_TRY(lay_out(blas, s->c_dtype, s->m, s->n, false, &p->c));
    if (s->batch.count <= 1)
        return STC_OK;
    STC_TRY(repeat(blas, p->a, s->batch.count, s->batch.a_stride));
    STC_TRY(repeat(blas, p->b, s->batch.count, s->batch.b_stride));
    return repeat(blas, p->c, s->batch.count, s->batch.c_stride);
}

// What holds for the start of every row.
static uint32_t row_alignment(stc_dtype dtype, int64_t stride) {
    int64_t bytes = stride * stc_dtype_bytes(dtype) | STC_BLAS_ALIGNMENT;
    return (uint32_t)(bytes & -bytes);
}

static stc_status ask_heuristic(const stc_blas *blas, cublasLtMatmulPreference_t preference,
                                plan *p) {
    const stc_blas_shape *s = &p->shape;
    uint32_t c_alignment = row_alignment(s->c_dtype, s->n);
    STC_TRY(PREFER(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t,
                   row_alignment(s->dtype, s->b_transposed ? s->k : s->n)));
    STC_TRY(PREFER(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, uint32_t,
                   row_alignment(s->dtype, s->a_transposed ? s->m : s->k)));
    STC_TRY(PREFER(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, uint32_t, c_alignment));
    STC_TRY(PREFER(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, uint32_t, c_alignment));
    STC_TRY(PREFER(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t,
                   (uint64_t)stc_blas_workspace_bytes(s)));

    // The other ways to split k add the parts in the output's dtype.
    STC_TRY(PREFER(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
                   CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));

    cublasLtMatmulHeuristicResult_t best = {0};
    int count = 0;
    cublasStatus_t code = blas->library.cublasLtMatmulAlgoGetHeuristic(
        blas->handle, p->matmul, p->b, p->a, p->c, p->c, preference, 1, &best, &count);
    if (code == CUBLAS_STATUS_NOT_SUPPORTED)
        return STC_OK;
    p->offered = count > 0 && best.state == CUBLAS_STATUS_SUCCESS;
    p->algorithm = best.algo;
    return check(blas, code, "cublasLtMatmulAlgoGetHeuristic");
}

static stc_status make_plan(const stc_blas *blas, plan *p) {
    cublasLtMatmulPreference_t preference = NULL;
    STC_TRY(describe(blas, p));
    STC_TRY(CALL(cublasLtMatmulPreferenceCreate, &preference));
    stc_status status = ask_heuristic(blas, preference, p);
    blas->library.cublasLtMatmulPreferenceDestroy(preference);
    return status;
}

static bool same_shape(const stc_blas_shape *x, const stc_blas_shape *y) {
    return x->m == y->m && x->n == y->n && x->k == y->k && x->dtype == y->dtype &&
           x->c_dtype == y->c_dtype && x->a_transposed == y->a_transposed &&
           x->b_transposed == y->b_transposed && x->biased == y->biased &&
           x->batch.count == y->batch.count && x->batch.a_stride == y->batch.a_stride &&
           x->batch.b_stride == y->batch.b_stride && x->batch.c_stride == y->batch.c_stride;
}

static stc_status find_plan(stc_blas *blas, const stc_blas_shape *shape, plan *out_plan) {
    for (int index = 0; index < blas->plans.count; index++) {
        if (same_shape(&blas->plans.items[index].shape, shape)) {
            *out_plan = blas->plans.items[index];
            return STC_OK;
        }
    }
    *out_plan = (plan){.shape = *shape};
    stc_status status = make_plan(blas, out_plan);
    if (!status && !STC_PUSH(&blas->heap, &blas->plans, *out_plan))
        status = stc_out_of_memory();
    if (status)
        destroy_plan(blas, out_plan);
    return status;
}

// ---- Matmuls ----

stc_status stc_blas_offers(stc_blas *blas, const stc_blas_shape *shape, bool *out_offered) {
    plan p;
    STC_TRY(find_plan(blas, shape, &p));
    *out_offered = p.offered;
    return STC_OK;
}

stc_status stc_blas_multiply(stc_blas *blas, const stc_blas_shape *shape,
                             const stc_blas_operands *operands, void *stream) {
    plan p;
    STC_TRY(find_plan(blas, shape, &p));
    if (!p.offered)
        return stc_fail(STC_FAILED, "cublasLtMatmulAlgoGetHeuristic offers no algorithm");
    const void *addend = operands->addend ? operands->addend : operands->c;
    uintptr_t bias = shape->biased ? (uintptr_t)operands->bias : 0;
    uintptr_t addresses = (uintptr_t)operands->a | (uintptr_t)operands->b | (uintptr_t)operands->c |
                          (uintptr_t)addend | bias;
    if (!shape->batch.count && addresses % STC_BLAS_ALIGNMENT)
        return stc_fail(STC_INVALID, "a matmul's operands must lie on multiples of %d bytes",
                        STC_BLAS_ALIGNMENT);
    if (shape->biased)
        STC_TRY(DESCRIBE(p.matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER, uintptr_t, bias));

    const float factors[] = {1, operands->addend ? 1.0F : 0.0F};
    const double wide_factors[] = {1, operands->addend != NULL};
    bool wide = shape->dtype == STC_F64;
    const void *alpha = wide ? (const void *)&wide_factors[0] : &factors[0];
    const void *beta = wide ? (const void *)&wide_factors[1] : &factors[1];
    return CALL(cublasLtMatmul, blas->handle, p.matmul, alpha, operands->b, p.b, operands->a, p.a,
                beta, addend, p.c, operands->c, p.c, &p.algorithm, operands->workspace,
                (size_t)stc_blas_workspace_bytes(shape), stream);
}
