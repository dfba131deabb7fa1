// Attention, with no matrix of scores in memory. A block owns some queries of one head, and makes
// one pass over their keys. It rescales what it has summed whenever the largest score grows.
#include "device/cuda/kernels/attention/attention.cuh"

#include <float.h>

namespace stc {
namespace {

// The softmax so far of a lane's two rows.
template <class Tiles> struct Softmax {
    float largest[2] = {-FLT_MAX, -FLT_MAX}; // finite, so that a hidden score weighs 0
    float total[2] = {};                     // of this lane's columns alone
    typename Tiles::Sums sums = {};

    // Turns scores into weights, on the scale that it brings the sums to.
    __device__ __forceinline__ void weigh(typename Tiles::Scores &scores) {
        float before[2] = {largest[0], largest[1]}, shrink[2];
        scores.each(
            [&](float &score, int half, int) { largest[half] = fmaxf(largest[half], score); });
#pragma unroll
        for (int half = 0; half < 2; half++) {
            largest[half] = across_lanes<4>(largest[half], Largest());
            shrink[half] = power_of_two(before[half] - largest[half]);
            total[half] *= shrink[half];
        }
        sums.each([&](float &sum, int half, int) { sum *= shrink[half]; });
        scores.each([&](float &score, int half, int) {
            score = power_of_two(score - largest[half]);
            total[half] += score;
        });
    }
};

template <class Tiles> struct Attend {
    using T = typename Tiles::T;
    using Row = typename Tiles::Row;

    struct Shared {
        Row queries[Tiles::OWN];
        Sources<Tiles> sources;
    };

    static constexpr int THREADS = Tiles::THREADS, SHARED_BYTES = sizeof(Shared);
    stc_cuda_attention a;
    Tasks<Tiles> tasks;
    stc_cuda_fault *fault;

    __device__ __forceinline__ void finish(Task task, Softmax<Tiles> &softmax) const {
        float factors[2];
#pragma unroll
        for (int half = 0; half < 2; half++) {
            int t = task.first + warp_row() + lane_row(half);
            float total = across_lanes<4>(softmax.total[half], Plus());
            bool sees = total != 0;
            factors[half] = sees ? a.gain / total : 0;
            if (t < a.queries && lane() % 4 == 0 && task.column == 0)
                a.log_sum_exp[statistic_at(a, task.row, task.head, t)] =
                    sees ? (softmax.largest[half] + log2f(total)) * LN_2 : 0;
        }
        Tiles::write((T *)a.output + output_at(a, task.row, task.head, task.first),
                     output_stride(a), task.column, {a.queries - task.first, a.head_size},
                     softmax.sums, factors[0], factors[1]);
    }

    __device__ __forceinline__ void run(Task task) const {
        Shared &tiles = *shared<Shared>();
        Mask mask = mask_of(a, task.row, fault);
        Tiles::fetch(tiles.queries,
                     (const T *)a.query + query_at(a, task.row, task.head, task.first),
                     a.query_stride, {mask.queries - task.first, a.head_size});
        WarpMask warp(ByQuery{a, mask}, task.first);
        int own = task.first + warp_row();
        uint64_t random_keys[2] = {random_key_of(a, mask, task.row, task.head, own + lane_row(0)),
                                   random_key_of(a, mask, task.row, task.head, own + lane_row(1))};
        Softmax<Tiles> softmax;
        tiles.sources.stream(
            a, task, mask, warp, [&](int first, const Row *keys, const Row *values, Extent extent) {
                auto scores = Tiles::dots(tiles.queries + warp_row(), keys, extent);
                make_scores<T>(a, Corner<false>{task.row, task.head, mask.past, task.first, first},
                               scores);
                warp.hide(scores, first);
                softmax.weigh(scores);
                if (a.random_keys)
                    scores.each([&](float &weight, int half, int column) {
                        weight = is_kept(a, random_keys[half], first + column) ? weight : 0;
                    });
                Tiles::mix(softmax.sums, scores, values, task.column, extent);
            });
        if (own < a.queries)
            finish(task, softmax);
    }

    __device__ void operator()() const {
        for (int64_t number = blockIdx.x; number < tasks.count; number += gridDim.x)
            run(tasks.at(number, true));
    }
};

} // namespace
} // namespace stc

using namespace stc;

int64_t stc_cuda_attention_workspace(const stc_cuda_attention *attention) {
    return attention->has_documents
               ? stc_cuda_documents_workspace(attention->rows, attention->queries)
               : 0;
}

void stc_cuda_attend(const stc_cuda_queue *queue, const stc_cuda_attention *attention,
                     void *workspace) {
    stc_cuda_attention a = stc_cuda_find_documents(queue, attention, workspace);
    with_tiling(a, [&](auto tiling) {
        using Tiles = decltype(tiling);
        Tasks<Tiles> tasks(a.rows, a.heads, a.queries);
        launch(queue, Attend<Tiles>{a, tasks, queue->fault}, tasks.count);
    });
}
