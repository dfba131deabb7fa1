// Computes any formula of ops/elementwise/formulas.h, on operands that broadcast. The formula and
// the dtypes are branches that all threads take alike, so one kernel serves them all.
#include "device/cuda/kernels/common/vector.cuh"
#include "device/cuda/kernels/formula.h"
#include "ops/elementwise/scalar.h"

namespace stc {
namespace {

template <class real, int N>
__device__ __forceinline__ void compute(const stc_formula &formula,
                                        const real (&x)[STC_FORMULA_OPERANDS][N], real (&y)[N]) {
    const real p = real(formula.p), q = real(formula.q);
#define STC_COMPUTE(expression)                                                                    \
    _Pragma("unroll") for (int i = 0; i < N; i++) {                                                \
        [[maybe_unused]] const real a = x[0][i], b = x[1][i], c = x[2][i], dy = c;                 \
        y[i] = (expression);                                                                       \
    }
    STC_SWITCH_ON_FORMULA(formula)
}

template <class T, int N>
__device__ __forceinline__ void load_floats(const void *data, int64_t at, int count,
                                            float (&x)[N]) {
    const T *from = static_cast<const T *>(data) + at;
    if constexpr (std::is_same_v<T, uint8_t>) {
#pragma unroll
        for (int i = 0; i < N; i++)
            x[i] = i < count ? from[i] : 0;
    } else if (count == 1) {
        x[0] = float(*from);
    } else {
        auto vec = load<N>(from, count);
#pragma unroll
        for (int i = 0; i < N; i++)
            x[i] = vec[i];
    }
}

// A span's row is a run.
struct Compute {
    static constexpr int N = 4;
    stc_cuda_formula call;

    __device__ __forceinline__ void load_operand(int operand, int64_t start, Span span,
                                                 float (&x)[N]) const {
        stc_cuda_array array = call.operands[operand];
        bool repeats = !call.strides.of[operand][0];
        int64_t at = repeats ? start : start + span.column;
        int count = repeats ? 1 : span.count;
        if (array.dtype == STC_F32)
            load_floats<float>(array.data, at, count, x);
        else if (array.dtype == STC_BF16)
            load_floats<bf16>(array.data, at, count, x);
        else if (array.dtype == STC_F16)
            load_floats<f16>(array.data, at, count, x);
        else
            load_floats<uint8_t>(array.data, at, count, x);
#pragma unroll
        for (int i = 1; i < N; i++)
            x[i] = repeats ? x[0] : x[i];
    }

    __device__ void operator()(Span span) const {
        int64_t starts[STC_FORMULA_OPERANDS];
        stc_run_starts(&call.strides, span.row, starts);
        float x[STC_FORMULA_OPERANDS][N] = {}, y[N] = {};
#pragma unroll
        for (int i = 0; i < STC_FORMULA_OPERANDS; i++)
            if (call.operands[i].data)
                load_operand(i, starts[i], span, x[i]);
        compute(call.formula, x, y);

        auto element = [&](int i) { return y[i]; };
        if (call.y.dtype == STC_F32) {
            store_each<N>(static_cast<float *>(call.y.data) + span.at, span.count, element);
        } else if (call.y.dtype == STC_BF16) {
            store_each<N>(static_cast<bf16 *>(call.y.data) + span.at, span.count, element);
        } else if (call.y.dtype == STC_F16) {
            store_each<N>(static_cast<f16 *>(call.y.data) + span.at, span.count, element);
        } else {
#pragma unroll
            for (int i = 0; i < N; i++)
                if (i < span.count)
                    static_cast<uint8_t *>(call.y.data)[span.at + i] = uint8_t(y[i]);
        }
    }
};

struct ComputeInDoubles {
    static constexpr int N = 1;
    stc_cuda_formula call;

    __device__ void operator()(Span span) const {
        int64_t starts[STC_FORMULA_OPERANDS];
        stc_run_starts(&call.strides, span.row, starts);
        double x[STC_FORMULA_OPERANDS][N] = {}, y[N] = {};
#pragma unroll
        for (int i = 0; i < STC_FORMULA_OPERANDS; i++)
            if (call.operands[i].data)
                x[i][0] = get(call.operands[i], starts[i] + span.column * call.strides.of[i][0]);
        compute(call.formula, x, y);
        set(call.y, span.at, y[0]);
    }
};

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_compute(const stc_cuda_queue *queue, const stc_cuda_formula *call) {
    int64_t columns = call->strides.shape[0];
    int64_t rows = columns ? call->strides.elements / columns : 0;
    if (call->in_f32)
        for_each_span(queue, rows, columns, Compute{*call});
    else
        for_each_span(queue, rows, columns, ComputeInDoubles{*call});
}
