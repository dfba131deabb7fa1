// The optimizers. Each reads its settings on the device.
#include "device/cuda/kernels/common/vector.cuh"

namespace stc {
namespace {

constexpr int N = WIDEST<float>;

template <class T> __device__ __forceinline__ Vec<T, N> read(const T *operand, Span span) {
    return load<N>(operand + span.at, span.count);
}

template <class T>
__device__ __forceinline__ void write(T *operand, Span span, const float (&values)[N]) {
    store_each<N>(operand + span.at, span.count, [&](int i) { return values[i]; });
}

struct Sgd {
    template <class T>
    __device__ __forceinline__ static void step(const stc_cuda_update &u, Span span) {
        float scale = float(u.grad_norm->scale), decay = float(u.settings->weight_decay);
        float momentum = float(u.settings->momentum), rate = float(u.settings->learning_rate);
        auto gradient = read(u.gradient, span);
        auto weight = read((T *)u.weight.data, span);
        auto velocity = u.states[0] ? read(u.states[0], span) : Vec<float>{};
        float directions[N], weights[N];
#pragma unroll
        for (int i = 0; i < N; i++) {
            directions[i] =
                fmaf(momentum, velocity[i], fmaf(decay, weight[i], gradient[i] * scale));
            weights[i] = fmaf(-rate, directions[i], weight[i]);
        }
        if (u.states[0])
            write(u.states[0], span, directions);
        write((T *)u.weight.data, span, weights);
    }
};

struct AdamW {
    template <class T>
    __device__ __forceinline__ static void step(const stc_cuda_update &u, Span span) {
        auto gradient = read(u.gradient, span);
        auto weight = read((T *)u.weight.data, span);
        auto mean = read(u.states[0], span), square = read(u.states[1], span);
        // Only what would cancel is done in f64, which most GPUs are slow at.
        const stc_update_settings &s = *u.settings;
        float scale = float(u.grad_norm->scale), epsilon = float(s.epsilon);
        float beta1 = float(s.betas[0]), rest1 = float(1 - s.betas[0]);
        float beta2 = float(s.betas[1]), rest2 = float(1 - s.betas[1]);
        float shrink = float(1 - s.learning_rate * s.weight_decay);
        float step_size = float(s.learning_rate) / float(s.corrections[0]);
        float correction = 1 / sqrtf(float(s.corrections[1]));
        float means[N], squares[N], weights[N];
#pragma unroll
        for (int i = 0; i < N; i++) {
            float g = gradient[i] * scale;
            means[i] = fmaf(beta1, mean[i], rest1 * g);
            squares[i] = fmaf(beta2, square[i], rest2 * g * g);
            float size = fmaf(sqrtf(squares[i]), correction, epsilon);
            weights[i] = fmaf(weight[i], shrink, -step_size * means[i] / size);
        }
        write(u.states[0], span, means);
        write(u.states[1], span, squares);
        write((T *)u.weight.data, span, weights);
    }
};

__device__ __forceinline__ bool is_idle(const stc_cuda_update &update) {
    return update.settings->idle != 0 || !isfinite(update.grad_norm->norm);
}

template <class T> struct StoreUpdate {
    static constexpr int N = WIDEST<float>;
    stc_cuda_update update;
    const T *source;

    __device__ void operator()(Span span) const {
        if (!is_idle(update))
            store((T *)update.weight.data + span.at, span.count, read(source, span));
    }
};

template <class Rule, class T> struct Update {
    static constexpr int N = WIDEST<float>;
    stc_cuda_update update;

    __device__ void operator()(Span span) const {
        if (!is_idle(update))
            Rule::template step<T>(update, span);
        store(update.gradient + span.at, span.count, Vec<float>{});
    }
};

template <class Rule> void update_by(const stc_cuda_queue *queue, const stc_cuda_update *update) {
    with_type(update->weight.dtype, [&](auto *type) {
        for_each_span(queue, 1, update->count, Update<Rule, Pointee<decltype(type)>>{*update});
    });
}

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_store_update(const stc_cuda_queue *queue, const stc_cuda_update *update,
                           const void *source) {
    with_type(update->weight.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        for_each_span(queue, 1, update->count, StoreUpdate<T>{*update, (const T *)source});
    });
}

void stc_cuda_sgd(const stc_cuda_queue *queue, const stc_cuda_update *update) {
    update_by<Sgd>(queue, update);
}

void stc_cuda_adamw(const stc_cuda_queue *queue, const stc_cuda_update *update) {
    update_by<AdamW>(queue, update);
}
