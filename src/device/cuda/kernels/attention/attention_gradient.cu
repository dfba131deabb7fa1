// Attention's gradient, in two kernels that each make the probabilities again. In the first a block
// owns queries, and in the second keys. So every sum has one owner and one order, at the cost of
// seven matmuls where atomics would need five.
//
// With p a probability and m its dropout mask:  dscore = p * (m * (dy · value) - dy · y).
#include "device/cuda/kernels/attention/attention.cuh"

namespace stc {
namespace {

// What the first kernel leaves for the second about each query of each head.
struct alignas(16) QueryStatistics {
    float log_total; // log_sum_exp, to base 2
    float expected;  // dy · y
    uint64_t random_key;
};

struct Operands {
    stc_cuda_attention a;
    stc_cuda_attention_gradients gradients;
    QueryStatistics *all_statistics;
    stc_cuda_fault *fault;
};

template <class Tiles> struct QueryGradient : Operands {
    using T = typename Tiles::T;
    using Row = typename Tiles::Row;

    struct Shared {
        Row queries[Tiles::OWN], doutputs[Tiles::OWN];
        Sources<Tiles> sources;
    };

    static constexpr int N = Tiles::N, THREADS = Tiles::THREADS, SHARED_BYTES = sizeof(Shared);
    Tasks<Tiles> tasks;

    // The four lanes that share a query make its statistics together.
    __device__ __forceinline__ QueryStatistics make_statistics(Task task, int t) const {
        int64_t start = output_at(a, task.row, task.head, t);
        float expected = 0;
#pragma unroll 1
        for (int d = lane() % 4 * N; t < a.queries && d < a.head_size; d += 4 * N) {
            int count = smaller(N, a.head_size - d);
            auto y = load<N>((const T *)a.output + start + d, count);
            auto dy = load<N>((const T *)gradients.output + start + d, count);
#pragma unroll
            for (int i = 0; i < N; i++)
                expected = fmaf(dy[i], y[i], expected);
        }
        expected = across_lanes<4>(expected, Plus());
        if (t >= a.queries)
            return {};
        int64_t at = statistic_at(a, task.row, task.head, t);
        QueryStatistics statistics = {a.log_sum_exp[at] * LOG2_E, expected,
                                      random_key_of(a, task.row, task.head, t)};
        if (lane() % 4 == 0 && task.column == 0)
            all_statistics[at] = statistics;
        return statistics;
    }

    __device__ __forceinline__ void run(Task task) const {
        Shared &tiles = *shared<Shared>();
        KeyRange key_range = key_range_of(a, task.row, fault);
        Extent owned = {a.queries - task.first, a.head_size};
        int64_t start = query_at(a, task.row, task.head, task.first);
        Tiles::fetch(tiles.queries, (const T *)a.query + start, a.query_stride, owned);
        Tiles::fetch(tiles.doutputs,
                     (const T *)gradients.output + output_at(a, task.row, task.head, task.first),
                     output_stride(a), owned);
        int own = task.first + warp_row();
        QueryStatistics two[2] = {make_statistics(task, own + lane_row(0)),
                                  make_statistics(task, own + lane_row(1))};
        typename Tiles::Sums dquery = {};
        tiles.sources.stream(
            a, task, key_range, [&](int first, const Row *keys, const Row *values, Extent extent) {
                auto scores = Tiles::dots(tiles.queries + warp_row(), keys, extent);
                auto slopes = Tiles::dots(tiles.doutputs + warp_row(), values, extent);
                scale_and_mask(scores, a.scale, key_range, own, first);
                if (a.random_keys)
                    slopes.each([&](float &slope, int half, int column) {
                        slope = is_kept(a, two[half].random_key, first + column) ? slope : 0;
                    });
                scores.each_with(slopes, [&](float &score, float &slope, int half, int) {
                    slope = power_of_two(score - two[half].log_total) *
                            fmaf(slope, a.gain, -two[half].expected);
                });
                Tiles::mix(dquery, slopes, keys, task.column, extent);
            });
        Tiles::write((T *)gradients.query + start, a.query_stride, task.column, owned, dquery,
                     a.scale, a.scale);
    }

    __device__ void operator()() const {
        for (int64_t number = blockIdx.x; number < tasks.count; number += gridDim.x)
            run(tasks.at(number, true));
    }
};

// Here the scores are transposed: a row is a key and a column a query. The queries of all heads
// that share the keys stream past, one head after another.
template <class Tiles> struct SourceGradient : Operands {
    using T = typename Tiles::T;
    using Row = typename Tiles::Row;
    static constexpr int STEP = Tiles::STEP;

    struct Stage {
        Row queries[STEP], doutputs[STEP];
        QueryStatistics all_statistics[STEP];
    };

    struct Shared {
        Row keys[Tiles::OWN], values[Tiles::OWN];
        Stage stages[2];
    };

    static constexpr int THREADS = Tiles::THREADS, SHARED_BYTES = sizeof(Shared);
    Tasks<Tiles> tasks;

    // Beyond the last query all is zero, which adds nothing to either gradient.
    __device__ __forceinline__ void fetch(Stage &stage, int64_t row, int head, int first) const {
        Extent extent = {a.queries - first, a.head_size};
        Tiles::fetch(stage.queries, (const T *)a.query + query_at(a, row, head, first),
                     a.query_stride, extent);
        Tiles::fetch(stage.doutputs, (const T *)gradients.output + output_at(a, row, head, first),
                     output_stride(a), extent);
        static_assert(STEP <= THREADS);
        if (int i = threadIdx.x; i < smaller(STEP, extent.rows))
            start_copy(&stage.all_statistics[i],
                       &all_statistics[statistic_at(a, row, head, first + i)]);
        else if (i < STEP)
            stage.all_statistics[i] = {};
    }

    // The terms of the queries from `first` on.
    __device__ __forceinline__ void add(typename Tiles::Sums &dkey, typename Tiles::Sums &dvalue,
                                        Task task, KeyRange key_range, const Stage &stage,
                                        int first) const {
        const Shared &tiles = *shared<Shared>();
        Extent extent = {a.queries - first, a.head_size};
        int own = task.first + warp_row();
        auto weights = Tiles::dots(tiles.keys + warp_row(), stage.queries, extent);
        float factor = a.scale * LOG2_E;
        weights.each([&](float &weight, int, int column) {
            weight = power_of_two(weight * factor - stage.all_statistics[column].log_total);
        });
        if (own + WARP_ROWS > key_range.of(first))
            weights.each([&](float &weight, int half, int column) {
                weight = own + lane_row(half) < key_range.of(first + column) ? weight : 0;
            });
        auto slopes = Tiles::dots(tiles.values + warp_row(), stage.doutputs, extent);
        if (a.random_keys)
            weights.each_with(slopes, [&](float &weight, float &slope, int half, int column) {
                QueryStatistics statistics = stage.all_statistics[column];
                bool kept = is_kept(a, statistics.random_key, own + lane_row(half));
                slope = weight * fmaf(kept ? slope : 0, a.gain, -statistics.expected);
                weight = kept ? weight : 0;
            });
        else
            weights.each_with(slopes, [&](float &weight, float &slope, int, int column) {
                slope = weight * (slope - stage.all_statistics[column].expected);
            });
        Tiles::mix(dvalue, weights, stage.doutputs, task.column, extent);
        Tiles::mix(dkey, slopes, stage.queries, task.column, extent);
    }

    __device__ __forceinline__ void run(Task task) const {
        Shared &tiles = *shared<Shared>();
        KeyRange key_range = key_range_of(a, task.row, fault);
        if (a.queries > 0)
            key_range.length = key_range.of(a.queries - 1); // no other keys may be read
        Extent seen = {a.queries > 0 ? key_range.length - task.first : 0, a.head_size};
        int64_t start = key_at(a, task.row, task.head, task.first);
        Tiles::fetch(tiles.keys, (const T *)a.key + start, a.key_stride, seen);
        Tiles::fetch(tiles.values, (const T *)a.value + start, a.key_stride, seen);

        int earliest =
            larger(0, task.first - key_range.past); // the first query that sees a key here
        int steps = seen.rows > 0 ? (a.queries - earliest + STEP - 1) / STEP : 0;
        int group = a.heads / a.key_heads;
        typename Tiles::Sums dkey = {}, dvalue = {};
        Tiles::stream(
            group * steps,
            [&](int step, int stage) {
                fetch(tiles.stages[stage], task.row, task.head * group + step / steps,
                      earliest + step % steps * STEP);
            },
            [&](int step, int stage) {
                int first = earliest + step % steps * STEP;
                if (task.first + warp_row() < key_range.of(first + STEP - 1))
                    add(dkey, dvalue, task, key_range, tiles.stages[stage], first);
            });
        Extent owned = {a.sources - task.first, a.head_size};
        Tiles::write((T *)gradients.key + start, a.key_stride, task.column, owned, dkey, a.scale,
                     a.scale);
        Tiles::write((T *)gradients.value + start, a.key_stride, task.column, owned, dvalue, a.gain,
                     a.gain);
    }

    __device__ void operator()() const {
        for (int64_t number = blockIdx.x; number < tasks.count; number += gridDim.x)
            run(tasks.at(number, false));
    }
};

} // namespace
} // namespace stc

using namespace stc;

int64_t stc_cuda_attention_gradient_workspace(const stc_cuda_attention *attention) {
    return attention->rows * attention->heads * attention->queries *
           int64_t(sizeof(QueryStatistics));
}

void stc_cuda_attention_gradient(const stc_cuda_queue *queue, const stc_cuda_attention *attention,
                                 const stc_cuda_attention_gradients *gradients, void *workspace) {
    Operands operands = {*attention, *gradients, (QueryStatistics *)workspace, queue->fault};
    with_tiling(*attention, [&](auto tiling) {
        using Tiles = decltype(tiling);
        Tasks<Tiles> queries(attention->rows, attention->heads, attention->queries);
        Tasks<Tiles> sources(attention->rows, attention->key_heads, attention->sources);
        launch(queue, QueryGradient<Tiles>{operands, queries}, queries.count);
        launch(queue, SourceGradient<Tiles>{operands, sources}, sources.count);
    });
}
