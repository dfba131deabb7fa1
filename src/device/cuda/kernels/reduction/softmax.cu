// Softmax, its logarithm and the cross-entropy of each row. A member writes only the entries that
// it alone reads, so all may run in place.
#include "device/cuda/kernels/reduction/line.cuh"
#include "device/cuda/kernels/softmax.cuh"
#include "ops/loss/cross_entropy_each.h"

namespace stc {
namespace {

template <class T> __device__ __forceinline__ Denominator denominator_of(Line line, const T *x) {
    Denominator sum;
    line.each_run([&](Run run) { sum.add(run.read(x), run.count); });
    float largest = line.fold(sum.largest, Largest());
    return {largest, line.fold(sum.total * exponential(sum.largest, largest), Plus())};
}

template <class T> struct Softmax {
    bool logarithm;
    const T *x;
    T *y;

    __device__ void operator()(Line line) const {
        Denominator sum = denominator_of(line, x);
        float log_total = logf(sum.total), share = 1 / sum.total;
        line.each_run([&](Run run) {
            auto vec = run.read(x);
            run.write(y, [&](int i) {
                return logarithm ? (vec[i] - sum.largest) - log_total
                                 : exponential(vec[i], sum.largest) * share;
            });
        });
    }
};

template <class T> struct SoftmaxGradient {
    bool logarithm;
    const T *dy, *y;
    T *dx;

    __device__ void operator()(Line line) const {
        float sum = 0;
        line.each_run([&](Run run) {
            auto slopes = run.read(dy), results = logarithm ? slopes : run.read(y);
            sum += run.sum([&](int i) { return logarithm ? slopes[i] : slopes[i] * results[i]; });
        });
        sum = line.fold(sum, Plus());
        line.each_run([&](Run run) {
            auto slopes = run.read(dy), results = run.read(y);
            run.write(dx, [&](int i) {
                return logarithm ? slopes[i] - exponential(results[i], 0) * sum
                                 : results[i] * (slopes[i] - sum);
            });
        });
    }
};

// The logits are T, and targets that are probabilities are P. A class has the weight
// target * kept + uniform.
template <class T, class P> struct RowLosses {
    stc_cuda_row_losses l;
    bool soft;
    float kept, uniform;
    stc_cuda_fault *fault;

    __device__ __forceinline__ void losses(Line line, int64_t target) const {
        const T *logits = (const T *)l.logits.data;
        bool leads = line.leads();
        line.exists = line.exists && target != STC_IGNORE &&
                      check_index(fault, line.number, target, l.classes);
        Denominator sum = denominator_of(line, logits);
        float mass = 0, gaps = 0; // the sums of the weights, and of weight * (largest - logit)
        if (soft || l.smoothing != 0) {
            line.each_run([&](Run run) {
                auto vec = run.read(logits);
                auto targets = soft ? run.read((const P *)l.targets.data) : Vec<P, RUN>{};
                auto weight = [&](int i) { return targets[i] * kept + uniform; };
                mass += run.sum(weight);
                gaps += run.sum([&](int i) { return weight(i) * (sum.largest - vec[i]); });
            });
            gaps = line.fold(gaps, Plus());
        }
        mass = soft ? line.fold(mass, Plus()) : 1;
        if (!leads)
            return;
        if (line.exists && !soft && kept != 0)
            gaps += kept * (sum.largest - float(logits[line.element(target, l.classes)]));
        float log_total = logf(sum.total);
        float *statistics = l.statistics + line.number * STC_ROW_STATISTICS;
        statistics[0] = line.exists ? sum.largest : 0;
        statistics[1] = line.exists ? log_total : 0;
        statistics[2] = line.exists ? mass : 0;
        ((float *)l.output)[line.number] = line.exists ? gaps + mass * log_total : 0;
    }

    __device__ __forceinline__ void gradient(Line line, int64_t target) const {
        const float *statistics = l.statistics + line.number * STC_ROW_STATISTICS;
        float largest = statistics[0], log_total = statistics[1], mass = statistics[2];
        float dloss = l.dlosses[line.number];
        line.each_run([&](Run run) {
            if (target == STC_IGNORE)
                return run.write((T *)l.output, [](int) { return 0.0F; });
            auto vec = run.read((const T *)l.logits.data);
            auto targets = soft ? run.read((const P *)l.targets.data) : Vec<P, RUN>{};
            run.write((T *)l.output, [&](int i) {
                float wanted = soft ? targets[i] : float(run.first + i == target);
                float p = exponential(vec[i] - largest, log_total);
                return dloss * (mass * p - (wanted * kept + uniform));
            });
        });
    }

    __device__ void operator()(Line line) const {
        int64_t target = line.exists && !soft ? index_at(l.targets, line.number) : 0;
        if (!l.dlosses)
            losses(line, target);
        else if (line.exists)
            gradient(line, target);
    }
};

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_softmax(const stc_cuda_queue *queue, stc_lines lines, bool logarithm,
                      stc_cuda_array x, void *y) {
    with_type(x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        for_each_line(queue, lines, Softmax<T>{logarithm, (const T *)x.data, (T *)y});
    });
}

void stc_cuda_softmax_gradient(const stc_cuda_queue *queue, stc_lines lines, bool logarithm,
                               stc_cuda_array dy, const void *y, void *dx) {
    with_type(dy.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        for_each_line(queue, lines,
                      SoftmaxGradient<T>{logarithm, (const T *)dy.data, (const T *)y, (T *)dx});
    });
}

void stc_cuda_cross_entropy_each(const stc_cuda_queue *queue, const stc_cuda_row_losses *losses) {
    const stc_cuda_row_losses &l = *losses;
    with_types(l.logits.dtype, l.targets.dtype, [&](auto *logit, auto *probability) {
        using Body = RowLosses<Pointee<decltype(logit)>, Pointee<decltype(probability)>>;
        for_each_line(queue, {l.rows, l.classes, 1},
                      Body{l, is_vectorizable(l.targets.dtype), float(1 - l.smoothing),
                           float(l.smoothing / double(l.classes)), queue->fault});
    });
}
