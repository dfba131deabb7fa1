// Each member offers the best of its entries, and the group takes the best offer. Only the member
// that made it looks through its entries again.
#include "device/cuda/kernels/reduction/line.cuh"

namespace stc {
namespace {

// An entry and its index as one number above 0, which is higher for the entry that comes first.
__device__ __forceinline__ uint64_t rank_of(float x, int64_t index) {
    uint32_t bits = __float_as_uint(x + 0.0F); // both zeros rank alike
    uint32_t key = x != x ? ~0U : bits >> 31 ? ~bits : bits | 1U << 31;
    return uint64_t(key) << 32 | uint32_t(INT32_MAX - index);
}

struct Higher {
    __device__ uint64_t operator()(uint64_t a, uint64_t b) const {
        return larger(a, b);
    }
};

template <class T> struct TopK {
    stc_cuda_top_k top;

    __device__ void operator()(Line line) const {
        const T *x = (const T *)top.x.data;
        uint64_t offer = ~0ULL, taken = offer;
        for (int64_t place = 0; place < top.k; place++) {
            if (offer == taken) {
                offer = 0;
                line.each_run([&](Run run) {
                    auto vec = run.read(x);
#pragma unroll
                    for (int i = 0; i < RUN; i++) {
                        uint64_t rank = rank_of(vec[i], run.first + i);
                        offer = i < run.count && rank < taken ? larger(offer, rank) : offer;
                    }
                });
            }
            taken = line.fold(offer, Higher());
            if (line.leads()) {
                int32_t index = INT32_MAX - int32_t(uint32_t(taken));
                ((T *)top.values)[line.element(place, top.k)] = x[line.element(index, line.length)];
                top.indices[line.element(place, top.k)] = index;
            }
        }
    }
};

template <class T> struct TopKGradient {
    stc_cuda_top_k top;

    __device__ void operator()(Line line) const {
        T *dx = (T *)top.x.data;
        line.each_run([&](Run run) { run.write(dx, [](int) { return 0.0F; }); });
        __syncthreads();
        for (int64_t place = line.member; line.exists && place < top.k; place += line.members) {
            int64_t at = line.element(place, top.k);
            dx[line.element(top.indices[at], line.length)] = ((const T *)top.values)[at];
        }
    }
};

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_choose_top_k(const stc_cuda_queue *queue, const stc_cuda_top_k *top) {
    with_type(top->x.dtype, [&](auto *type) {
        for_each_line(queue, top->lines, TopK<Pointee<decltype(type)>>{*top});
    });
}

void stc_cuda_top_k_gradient(const stc_cuda_queue *queue, const stc_cuda_top_k *top) {
    with_type(top->x.dtype, [&](auto *type) {
        for_each_line(queue, top->lines, TopKGradient<Pointee<decltype(type)>>{*top});
    });
}
