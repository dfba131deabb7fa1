#include "device/cuda/kernels/reduction/line.cuh"

namespace stc {
namespace {

// A line may be too long a chain for f32, so its runs are added in f64.
template <class T> struct SumLine {
    bool mean;
    const T *x;
    T *y;

    __device__ void operator()(Line line) const {
        double sum = 0;
        line.each_run([&](Run run) {
            auto vec = run.read(x);
            sum += run.sum([&](int i) { return vec[i]; });
        });
        sum = line.fold(sum, Plus());
        if (line.leads())
            y[line.number] = T(float(mean ? sum / double(line.length) : sum));
    }
};

template <class T> struct FillLine {
    bool mean;
    const T *dy;
    T *dx;

    __device__ void operator()(Line line) const {
        float slope = line.exists ? float(dy[line.number]) : 0;
        slope = mean ? slope / float(line.length) : slope;
        line.each_run([&](Run run) { run.write(dx, [&](int) { return slope; }); });
    }
};

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_sum_lines(const stc_cuda_queue *queue, stc_lines lines, bool mean, stc_cuda_array x,
                        void *y) {
    with_type(x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        for_each_line(queue, lines, SumLine<T>{mean, (const T *)x.data, (T *)y});
    });
}

void stc_cuda_sum_lines_gradient(const stc_cuda_queue *queue, stc_lines lines, bool mean,
                                 stc_cuda_array dy, void *dx) {
    with_type(dy.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        for_each_line(queue, lines, FillLine<T>{mean, (const T *)dy.data, (T *)dx});
    });
}
