// cuBLASLt's stand-in: a plain column-major matmul, with the promises that the real one relies on.
#include "device/cuda/standin/state.h"

#include <stagecoach/tensor.h>

#include <cublasLt.h>
#include <stdlib.h>
#include <string.h>

typedef struct layout {
    stc_dtype dtype;
    int64_t rows, columns, stride;
    int32_t matrices;
    int64_t matrix_stride;
} layout;

typedef struct description {
    cublasComputeType_t compute;
    int32_t a_operation, b_operation;
    uint32_t epilogue;
    const void *bias;
} description;

enum { A, B, C, D, OPERANDS };

// An algorithm is the preference that it was chosen under.
typedef struct preference {
    uint64_t workspace_bytes;
    uint32_t alignments[OPERANDS];
    uint32_t bias_alignment;
    uint32_t reductions;
} preference;

struct cublasLtContext {
    int gpu;
};

#define BLAS_CALL                                                                                  \
    LOCKED;                                                                                        \
    if (standin_must_fail(__func__))                                                               \
    return CUBLAS_STATUS_EXECUTION_FAILED

#define BLAS_RULE(condition, ...)                                                                  \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            standin_violate(__VA_ARGS__);                                                          \
            return CUBLAS_STATUS_INVALID_VALUE;                                                    \
        }                                                                                          \
    } while (0)

const char *cublasLtGetStatusName(cublasStatus_t status) {
    (void)status;
    return standin_violation() ? standin_violation() : "CUBLAS_STATUS_EXECUTION_FAILED";
}

// ---- Objects ----

static cublasStatus_t destroy(void *object) {
    standin_destroy(object);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t set(void *field, size_t bytes, const void *value, size_t given) {
    BLAS_RULE(bytes == given, "an attribute of %zu bytes is set with %zu", bytes, given);
    memcpy(field, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

#define SET(field) set(&(field), sizeof(field), buf, sizeInBytes)

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle) {
    BLAS_CALL;
    if (standin_check_not_capturing(__func__) ||
        standin_check_quiet(standin_current_gpu(), __func__))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *lightHandle =
        standin_create(&(struct cublasLtContext){standin_current_gpu()}, sizeof **lightHandle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle) {
    LOCKED;
    standin_check_quiet(lightHandle->gpu, __func__);
    return destroy(lightHandle);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
    BLAS_CALL;
    BLAS_RULE(rows && cols && ld >= (int64_t)rows, "a layout is empty, or its columns overlap");
    stc_dtype dtype = type == CUDA_R_16BF  ? STC_BF16
                      : type == CUDA_R_16F ? STC_F16
                      : type == CUDA_R_64F ? STC_F64
                                           : STC_F32;
    BLAS_RULE(dtype != STC_F32 || type == CUDA_R_32F, "the stand-in has no data type %d", type);
    *matLayout =
        standin_create(&(layout){dtype, (int64_t)rows, (int64_t)cols, ld, 1, 0}, sizeof(layout));
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
    return destroy(matLayout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr,
                                                const void *buf, size_t sizeInBytes) {
    BLAS_CALL;
    layout *l = (layout *)matLayout;
    if (attr == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
        return SET(l->matrices);
    BLAS_RULE(attr == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
              "the stand-in has no layout attribute %d", attr);
    return SET(l->matrix_stride);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc,
                                        cublasComputeType_t computeType, cudaDataType_t scaleType) {
    BLAS_CALL;
    BLAS_RULE((computeType == CUBLAS_COMPUTE_32F && scaleType == CUDA_R_32F) ||
                  (computeType == CUBLAS_COMPUTE_64F && scaleType == CUDA_R_64F),
              "a matmul must be computed and scaled in full f32 or f64");
    description fresh = {.compute = computeType, .epilogue = CUBLASLT_EPILOGUE_DEFAULT};
    *matmulDesc = standin_create(&fresh, sizeof fresh);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
    return destroy(matmulDesc);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes) {
    BLAS_CALL;
    description *d = (description *)matmulDesc;
    if (attr == CUBLASLT_MATMUL_DESC_TRANSA)
        return SET(d->a_operation);
    if (attr == CUBLASLT_MATMUL_DESC_TRANSB)
        return SET(d->b_operation);
    if (attr == CUBLASLT_MATMUL_DESC_EPILOGUE)
        return SET(d->epilogue);
    BLAS_RULE(attr == CUBLASLT_MATMUL_DESC_BIAS_POINTER, "the stand-in has no attribute %d", attr);
    return SET(d->bias);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref) {
    BLAS_CALL;
    preference fresh = {.alignments = {256, 256, 256, 256},
                        .reductions = CUBLASLT_REDUCTION_SCHEME_MASK};
    *pref = standin_create(&fresh, sizeof fresh);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
    return destroy(pref);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes) {
    BLAS_CALL;
    preference *p = (preference *)pref;
    if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
        return SET(p->workspace_bytes);
    if (attr == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
        return SET(p->reductions);
    int operand = (int)attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
    BLAS_RULE(operand >= 0 && operand < OPERANDS, "the stand-in has no preference %d", attr);
    return SET(p->alignments[operand]);
}

// ---- Matmuls ----

typedef struct matmul {
    description description;
    layout layouts[OPERANDS];
    const void *data[OPERANDS];
    double alpha, beta;
    void *workspace;
    size_t workspace_bytes;
} matmul;

static matmul matmul_of(cublasLtMatmulDesc_t desc, cublasLtMatrixLayout_t a,
                        cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c,
                        cublasLtMatrixLayout_t d) {
    return (matmul){.description = *(description *)desc,
                    .layouts = {*(layout *)a, *(layout *)b, *(layout *)c, *(layout *)d}};
}

static bool is_biased(const matmul *p) {
    return p->description.epilogue == CUBLASLT_EPILOGUE_BIAS;
}

static int64_t depth_of(const matmul *p) {
    return p->description.a_operation ? p->layouts[A].rows : p->layouts[A].columns;
}

// The elements from a matrix's first to its last.
static int64_t extent_of(const layout *l) {
    return (l->columns - 1) * l->stride + l->rows;
}

static cublasStatus_t check_batch(const layout *l) {
    BLAS_RULE(l[D].matrices >= 1 && l[D].matrices <= UINT16_MAX,
              "a batch has %d matrices, and a grid has room for 1 to 65535", l[D].matrices);
    for (int i = 0; i < OPERANDS; i++)
        BLAS_RULE(l[i].matrices == l[D].matrices && l[i].matrix_stride >= 0,
                  "the operands of a batch have different counts, or one runs backwards");
    BLAS_RULE(l[D].matrices == 1 || l[D].matrix_stride >= extent_of(&l[D]),
              "the results of a batch overlap");
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t check_shapes(cublasLtHandle_t handle, const matmul *p) {
    const layout *l = p->layouts;
    const description *d = &p->description;
    BLAS_RULE(handle->gpu == standin_current_gpu(), "a cuBLASLt handle is used on another GPU");
    BLAS_RULE((d->a_operation ? l[A].columns : l[A].rows) == l[D].rows &&
                  (d->b_operation ? l[B].rows : l[B].columns) == l[D].columns &&
                  (d->b_operation ? l[B].columns : l[B].rows) == depth_of(p) &&
                  l[C].rows == l[D].rows && l[C].columns == l[D].columns,
              "the sizes of a matmul do not agree");
    BLAS_RULE(l[A].dtype == l[B].dtype && l[C].dtype == l[D].dtype &&
                  (l[D].dtype == l[A].dtype || l[D].dtype == stc_dtype_widened(l[A].dtype)) &&
                  (l[A].dtype == STC_F64) == (d->compute == CUBLAS_COMPUTE_64F),
              "cuBLASLt has no matmul of these dtypes");
    BLAS_RULE(is_biased(p) || d->epilogue == CUBLASLT_EPILOGUE_DEFAULT,
              "the stand-in has no epilogue %u", d->epilogue);
    return check_batch(l);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int *returnAlgoCount) {
    BLAS_CALL;
    matmul p = matmul_of(operationDesc, Adesc, Bdesc, Cdesc, Ddesc);
    struct preference chosen = *(struct preference *)preference;
    if (check_shapes(lightHandle, &p))
        return CUBLAS_STATUS_INVALID_VALUE;
    BLAS_RULE(requestedAlgoCount == 1, "more than one algorithm invites a choice by timing");
    BLAS_RULE(stc_dtype_bytes(p.layouts[D].dtype) > 2 ||
                  !(chosen.reductions & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE),
              "the heuristic may split k and add the parts in 16 bits");
    *returnAlgoCount = !(is_biased(&p) && standin_settings.no_epilogues);
    if (!*returnAlgoCount)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    uintptr_t bias = (uintptr_t)p.description.bias | 256;
    chosen.bias_alignment = (uint32_t)(bias & -bias);
    heuristicResultsArray[0] =
        (cublasLtMatmulHeuristicResult_t){.workspaceSize = chosen.workspace_bytes};
    memcpy(heuristicResultsArray[0].algo.data, &chosen, sizeof chosen);
    return CUBLAS_STATUS_SUCCESS;
}

static stc_tensor tensor_of(const matmul *p, int operand) {
    return (stc_tensor){{.dtype = p->layouts[operand].dtype}, (void *)p->data[operand]};
}

// An operand as doubles, in `count` runs of k each.
static double *gather(const matmul *p, int operand, int64_t count, bool runs_are_columns) {
    stc_tensor tensor = tensor_of(p, operand);
    int64_t depth = depth_of(p);
    int64_t stride = p->layouts[operand].stride;
    double *values = standin_allocate(count * depth * sizeof *values);
    for (int64_t run = 0; run < count; run++)
        for (int64_t k = 0; k < depth; k++)
            values[run * depth + k] =
                stc_tensor_get(&tensor, runs_are_columns ? run * stride + k : k * stride + run);
    return values;
}

// Sanitizers would make this most of a test's time, and it touches only the stand-in's own memory.
__attribute__((no_sanitize("address", "thread", "undefined"))) static double
dot(const double *a, const double *b, int64_t depth) {
    double sum = 0;
    for (int64_t k = 0; k < depth; k++)
        sum += a[k] * b[k];
    return sum;
}

static void multiply_once(const matmul *p) {
    const layout *l = p->layouts;
    int64_t depth = depth_of(p);
    standin_counters.multiply_adds += l[D].rows * l[D].columns * depth;
    memset(p->workspace, 0xff, p->workspace_bytes < 1024 ? p->workspace_bytes : 1024);
    double *a = gather(p, A, l[D].rows, p->description.a_operation);
    double *b = gather(p, B, l[D].columns, !p->description.b_operation);
    stc_tensor c = tensor_of(p, C);
    stc_tensor d = tensor_of(p, D);
    stc_tensor bias = {d.type, (void *)p->description.bias};
    for (int64_t j = 0; j < l[D].columns; j++) {
        for (int64_t i = 0; i < l[D].rows; i++) {
            double sum = p->alpha * dot(a + i * depth, b + j * depth, depth);
            sum = l[D].dtype == STC_F64 ? sum : (float)sum;
            sum += p->beta ? p->beta * stc_tensor_get(&c, j * l[C].stride + i) : 0;
            sum += is_biased(p) ? stc_tensor_get(&bias, i) : 0;
            stc_tensor_set(&d, j * l[D].stride + i, sum);
        }
    }
    free(a);
    free(b);
}

static int64_t matrix_stride_bytes(const layout *l) {
    return l->matrices > 1 ? l->matrix_stride * stc_dtype_bytes(l->dtype) : 0;
}

static bool run_matmul(void *closure) {
    const matmul *batch = closure;
    matmul one = *batch;
    for (int32_t matrix = 0; matrix < batch->layouts[D].matrices; matrix++) {
        for (int i = 0; i < OPERANDS; i++)
            one.data[i] =
                (const char *)batch->data[i] + matrix * matrix_stride_bytes(&batch->layouts[i]);
        multiply_once(&one);
    }
    return true;
}

static cublasStatus_t check_promises(const matmul *p, const preference *promised) {
    for (int i = 0; i < OPERANDS; i++)
        BLAS_RULE(((uintptr_t)p->data[i] | (uintptr_t)matrix_stride_bytes(&p->layouts[i])) %
                          promised->alignments[i] ==
                      0,
                  "operand %c of a matmul is not on the %u bytes that were promised", 'A' + i,
                  promised->alignments[i]);
    BLAS_RULE(!is_biased(p) || (uintptr_t)p->description.bias % promised->bias_alignment == 0,
              "a bias is less aligned than the heuristic was shown");
    BLAS_RULE((uintptr_t)p->workspace % 256 == 0 && p->workspace_bytes >= promised->workspace_bytes,
              "a matmul's workspace is not on 256 bytes, or is smaller than was promised");
    return CUBLAS_STATUS_SUCCESS;
}

static bool overlap(standin_access x, standin_access y) {
    return (uintptr_t)x.data - (uintptr_t)y.data < (uint64_t)y.bytes ||
           (uintptr_t)y.data - (uintptr_t)x.data < (uint64_t)x.bytes;
}

static cublasStatus_t queue_matmul(const matmul *p, cudaStream_t stream) {
    standin_access accesses[OPERANDS + 2] = {
        [OPERANDS] = {p->workspace, (int64_t)p->workspace_bytes, true},
        {p->description.bias,
         is_biased(p) * p->layouts[D].rows * stc_dtype_bytes(p->layouts[D].dtype), false}};
    bool unaligned = false;
    for (int i = 0; i < OPERANDS; i++) {
        const layout *l = &p->layouts[i];
        int64_t bytes = stc_dtype_bytes(l->dtype);
        accesses[i] = (standin_access){
            p->data[i], (l->matrices - 1) * matrix_stride_bytes(l) + extent_of(l) * bytes, i == D};
        unaligned |= (l->rows | l->stride) * bytes % 16 != 0;
        BLAS_RULE(!overlap(accesses[i], accesses[OPERANDS]), "an operand lies in the workspace");
    }
    BLAS_RULE(!overlap(accesses[A], accesses[D]) && !overlap(accesses[B], accesses[D]),
              "a matmul overwrites one of its factors");
    standin_counters.matmuls++;
    standin_counters.unaligned_matmuls += unaligned && stc_dtype_bytes(p->layouts[A].dtype) == 2;
    standin_counters.launches += !stream->capture;
    task *t = standin_task(&(standin_work){"cublasLtMatmul", run_matmul, p, sizeof *p, accesses,
                                           STC_COUNT(accesses), false});

    // Each shape may have a kernel of its own.
    const layout *l = p->layouts;
    const int64_t traits[] = {l[D].rows,
                              l[D].columns,
                              depth_of(p),
                              l[D].dtype,
                              l[D].matrices,
                              is_biased(p),
                              p->description.a_operation,
                              p->description.b_operation};
    for (int i = 0; i < STC_COUNT(traits); i++)
        t->kernel = t->kernel * 1000003 + (uint64_t)traits[i];
    return standin_submit(stream, t) ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *A, cublasLtMatrixLayout_t Adesc,
                              const void *B, cublasLtMatrixLayout_t Bdesc, const void *beta,
                              const void *C, cublasLtMatrixLayout_t Cdesc, void *D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspaceSizeInBytes, cudaStream_t stream) {
    BLAS_CALL;
    matmul p = matmul_of(computeDesc, Adesc, Bdesc, Cdesc, Ddesc);
    bool wide = p.description.compute == CUBLAS_COMPUTE_64F;
    memcpy(p.data, (const void *[]){A, B, C, D}, sizeof p.data);
    p.alpha = wide ? *(const double *)alpha : *(const float *)alpha;
    p.beta = wide ? *(const double *)beta : *(const float *)beta;
    p.workspace = workspace;
    p.workspace_bytes = workspaceSizeInBytes;
    BLAS_RULE(algo, "with no algorithm, cuBLASLt chooses one by the addresses");
    preference promised;
    memcpy(&promised, algo->data, sizeof promised);
    if (check_shapes(lightHandle, &p) || check_promises(&p, &promised) ||
        standin_check_stream(stream, __func__))
        return CUBLAS_STATUS_INVALID_VALUE;
    return queue_matmul(&p, stream);
}
