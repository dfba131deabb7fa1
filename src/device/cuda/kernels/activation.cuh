// The activation functions, each with its derivative. Whichever goes unused is optimized away.
#ifndef STC_DEVICE_CUDA_KERNELS_ACTIVATION_CUH
#define STC_DEVICE_CUDA_KERNELS_ACTIVATION_CUH

#include "device/cuda/kernels/kernels.h"

namespace stc {

struct Curve {
    float value, slope;
};

// The exponent is never positive, so nothing overflows and neither tail cancels.
__device__ __forceinline__ Curve logistic(float x) {
    float decay = expf(-fabsf(x));
    float upper = __fdividef(1, 1 + decay), lower = decay * upper;
    return {x < 0 ? lower : upper, lower * upper};
}

// x g(x), for a gate g.
__device__ __forceinline__ Curve gated(float x, Curve gate) {
    return {x * gate.value, fmaf(x, gate.slope, gate.value)};
}

template <stc_activation F> __device__ __forceinline__ Curve curve(float x) {
    if constexpr (F == STC_RELU) {
        return x <= 0 ? Curve{0, 0} : Curve{x, 1};
    } else if constexpr (F == STC_GELU) {
        const float root_of_half = 0.707106781F, peak = 0.398942280F; // 1 / sqrt(2 pi)
        return gated(x, {0.5F * erfcf(-x * root_of_half), peak * expf(-0.5F * x * x)});
    } else if constexpr (F == STC_GELU_TANH) {
        // (1 + tanh(u / 2)) / 2 is the logistic function of u = sqrt(8 / pi) (x + 0.044715 x^3).
        const float linear = 1.59576912F, cubic = linear * 0.044715F;
        // The gate is flat long before |x| = 100. Left to overflow, x^2 would give 0 * inf.
        float square = fminf(x * x, 1e4F);
        Curve gate = logistic(x * fmaf(square, cubic, linear));
        return gated(x, {gate.value, gate.slope * fmaf(square, 3 * cubic, linear)});
    } else if constexpr (F == STC_SILU) {
        return gated(x, logistic(x));
    } else if constexpr (F == STC_SIGMOID) {
        return logistic(x);
    } else {
        return {tanhf(x), 4 * logistic(2 * x).slope};
    }
}

} // namespace stc

#endif
