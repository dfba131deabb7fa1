// Kernels that slide a window. A thread makes a vector of channels of one place or pixel, and
// gathers all of its terms itself, so nothing is added atomically.
#include "device/cuda/kernels/common/vector.cuh"

namespace stc {
namespace {

template <class T> struct Unfold {
    static constexpr int N = WIDEST<T>;
    stc_window_geometry geometry;
    const T *x;
    T *patches;

    __device__ void operator()(Span span) const {
        int taps = stc_window_taps(&geometry);
        T *patch = patches + span.row * taps * geometry.channels + span.column;
        stc_walk w = stc_pixels_under(&geometry, span.row);
        if (stc_walk_meets_padding(&geometry, &w))
            for (int tap = 0; tap < taps; tap++)
                store(patch + tap * geometry.channels, span.count, Vec<T>{});
        while (stc_walk_on(&w))
            store(patch + w.tap * geometry.channels, span.count,
                  load<N>(x + w.at * geometry.channels + span.column, span.count));
    }
};

// A fold, a mean, or the gradient of a pool.
template <class T> struct AddUp {
    static constexpr int N = WIDEST<T>;
    stc_window_geometry geometry;
    bool by_place;          // the output is
    bool patches;           // x has a row for each tap
    const int32_t *choices; // null, or the one tap that each element of x counts for
    const T *x;
    T *y;

    __device__ void operator()(Span span) const {
        int taps = stc_window_taps(&geometry);
        float sums[N] = {};
        stc_walk w =
            by_place ? stc_pixels_under(&geometry, span.row) : stc_places_over(&geometry, span.row);
        while (stc_walk_on(&w)) {
            int64_t at = (patches ? w.at * taps + w.tap : w.at) * geometry.channels + span.column;
            auto vec = load<N>(x + at, span.count);
#pragma unroll
            for (int i = 0; i < N; i++)
                if (!choices || (i < span.count && choices[at + i] == w.tap))
                    sums[i] += vec[i];
        }
        float divisor = patches || choices ? 1 : float(taps);
        store_each<N>(y + span.at, span.count, [&](int i) { return sums[i] / divisor; });
    }
};

template <class T> struct TakeLargest {
    static constexpr int N = WIDEST<T>;
    stc_window_geometry geometry;
    const T *x;
    T *y;
    int32_t *choices;

    __device__ void operator()(Span span) const {
        float largest[N];
        int32_t taps[N];
#pragma unroll
        for (int i = 0; i < N; i++) {
            largest[i] = -INFINITY;
            taps[i] = -1;
        }
        for (stc_walk w = stc_pixels_under(&geometry, span.row); stc_walk_on(&w);) {
            auto vec = load<N>(x + w.at * geometry.channels + span.column, span.count);
#pragma unroll
            for (int i = 0; i < N; i++) {
                if (taps[i] < 0 || vec[i] > largest[i] || vec[i] != vec[i]) {
                    largest[i] = vec[i];
                    taps[i] = w.tap;
                }
            }
        }
        store_each<N>(y + span.at, span.count, [&](int i) { return largest[i]; });
#pragma unroll
        for (int i = 0; i < N; i++)
            if (i < span.count)
                choices[span.at + i] = taps[i];
    }
};

void add_up(const stc_cuda_queue *queue, const stc_window_geometry *geometry, bool by_place,
            bool patches, const int32_t *choices, stc_cuda_array x, void *y) {
    with_type(x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        for_each_span(queue, by_place ? stc_window_places(geometry) : stc_window_pixels(geometry),
                      geometry->channels,
                      AddUp<T>{*geometry, by_place, patches, choices, (const T *)x.data, (T *)y});
    });
}

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_unfold(const stc_cuda_queue *queue, const stc_window_geometry *geometry,
                     stc_cuda_array x, void *patches) {
    with_type(x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        for_each_span(queue, stc_window_places(geometry), geometry->channels,
                      Unfold<T>{*geometry, (const T *)x.data, (T *)patches});
    });
}

void stc_cuda_fold(const stc_cuda_queue *queue, const stc_window_geometry *geometry,
                   stc_cuda_array patches, void *y) {
    add_up(queue, geometry, false, true, nullptr, patches, y);
}

void stc_cuda_pool(const stc_cuda_queue *queue, const stc_window_geometry *geometry,
                   stc_cuda_array x, void *y, int32_t *choices) {
    if (!geometry->largest)
        return add_up(queue, geometry, true, false, nullptr, x, y);
    with_type(x.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        for_each_span(queue, stc_window_places(geometry), geometry->channels,
                      TakeLargest<T>{*geometry, (const T *)x.data, (T *)y, choices});
    });
}

void stc_cuda_pool_gradient(const stc_cuda_queue *queue, const stc_window_geometry *geometry,
                            stc_cuda_array dy, const int32_t *choices, void *dx) {
    add_up(queue, geometry, false, false, choices, dy, dx);
}
