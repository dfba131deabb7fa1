// Attention's gradient, in two kernels. In the first a block owns queries, and in the second keys.
// So every sum has one owner and one order, at the cost of seven matmuls where atomics would need
// five. Where the heads that share keys have blocks of their own, a third kernel adds their terms.
#include "device/cuda/kernels/attention/gradient.cuh"

namespace stc {
namespace {

struct Operands {
    stc_cuda_attention a;
    stc_cuda_attention_gradients gradients;
    QueryStatistics *all_statistics; // the first kernel leaves them for the second
    stc_cuda_fault *fault;
};

// Each head's terms of the gradients of key and value, as (rows, sources, heads, head size).
struct Terms {
    float *key, *value; // null unless the groups are split
};

template <class Tiles> struct QueryGradient : Operands {
    using T = typename Tiles::T;
    using Row = typename Tiles::Row;

    struct Shared {
        Row queries[Tiles::OWN], doutputs[Tiles::OWN];
        Sources<Tiles> sources;
    };

    static constexpr int THREADS = Tiles::THREADS, SHARED_BYTES = sizeof(Shared);
    Tasks<Tiles> tasks;

    __device__ __forceinline__ QueryStatistics make_statistics(Task task, const Mask &mask,
                                                               int half) const {
        int t = task.first + warp_row() + lane_row(half);
        auto statistics = statistics_of<T>(a, mask, gradients.output, task.row, task.head, t);
        if (t < mask.queries && lane() % 4 == 0 && task.column == 0)
            all_statistics[statistic_at(a, task.row, task.head, t)] = statistics;
        return statistics;
    }

    __device__ __forceinline__ void run(Task task) const {
        Shared &tiles = *shared<Shared>();
        Mask mask = mask_of(a, task.row, fault);
        Extent seeing = {mask.queries - task.first, a.head_size};
        int64_t start = query_at(a, task.row, task.head, task.first);
        Tiles::fetch(tiles.queries, (const T *)a.query + start, a.query_stride, seeing);
        Tiles::fetch(tiles.doutputs,
                     (const T *)gradients.output + output_at(a, task.row, task.head, task.first),
                     output_stride(a), seeing);
        WarpMask warp(ByQuery{a, mask}, task.first);
        QueryStatistics two[2] = {make_statistics(task, mask, 0), make_statistics(task, mask, 1)};
        typename Tiles::Sums dquery = {};
        tiles.sources.stream(
            a, task, mask, warp, [&](int first, const Row *keys, const Row *values, Extent extent) {
                auto weights = Tiles::dots(tiles.queries + warp_row(), keys, extent);
                auto slopes = Tiles::dots(tiles.doutputs + warp_row(), values, extent);
                Corner<false> corner = {task.row, task.head, mask.past, task.first, first};
                auto statistics = [&](int half, int) -> const QueryStatistics & {
                    return two[half];
                };
                differentiate<T, true>(a, warp, corner, statistics, weights, slopes);
                Tiles::mix(dquery, slopes, keys, task.column, extent);
            });
        Tiles::write((T *)gradients.query + start, a.query_stride, task.column,
                     {a.queries - task.first, a.head_size}, dquery, a.scale, a.scale);
    }

    __device__ void operator()() const {
        for (int64_t number = blockIdx.x; number < tasks.count; number += gridDim.x)
            run(tasks.at(number, true));
    }
};

// Here the scores are transposed: a row is a key and a column a query. The queries of all heads
// that share the keys stream past, one head after another, or if groups are split, those of one.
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
    Terms terms;
    int parts, heads_in_part; // of a group

    __device__ __forceinline__ void fetch(Stage &stage, Corner<true> corner, Extent extent) const {
        int64_t row = corner.row;
        int head = corner.head, first = corner.other;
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

    __device__ __forceinline__ void run(Task task, int first_head) const {
        Shared &tiles = *shared<Shared>();
        ByKey by_key = {a, mask_of(a, task.row, fault)};
        Extent seen = {by_key.count - task.first, a.head_size}; // no other keys may be read
        int64_t start = key_at(a, task.row, task.head, task.first);
        Tiles::fetch(tiles.keys, (const T *)a.key + start, a.key_stride, seen);
        Tiles::fetch(tiles.values, (const T *)a.value + start, a.key_stride, seen);

        WarpMask warp(by_key, task.first);
        Range seeing = union_of(by_key, task.first, Tiles::OWN);
        int steps = steps_over(seeing, STEP);
        auto corner_of = [&](int step) {
            return Corner<true>{task.row, first_head + step / steps, by_key.mask.past, task.first,
                                seeing.first + step % steps * STEP};
        };
        typename Tiles::Sums dkey = {}, dvalue = {};
        Tiles::stream(
            heads_in_part * steps,
            [&](int step, int stage) {
                Corner<true> corner = corner_of(step);
                fetch(tiles.stages[stage], corner, {seeing.end - corner.other, a.head_size});
            },
            [&](int step, int stage) {
                Corner<true> corner = corner_of(step);
                if (!warp.sees_any(corner.other, STEP))
                    return;
                const Stage &other = tiles.stages[stage];
                Extent extent = {seeing.end - corner.other, a.head_size};
                auto weights = Tiles::dots(tiles.keys + warp_row(), other.queries, extent);
                auto slopes = Tiles::dots(tiles.values + warp_row(), other.doutputs, extent);
                auto statistics = [&](int, int column) -> const QueryStatistics & {
                    return other.all_statistics[column];
                };
                differentiate<T, true>(a, warp, corner, statistics, weights, slopes);
                Tiles::mix(dvalue, weights, other.doutputs, task.column, extent);
                Tiles::mix(dkey, slopes, other.queries, task.column, extent);
            });
        Extent owned = {a.sources - task.first, a.head_size};
        auto write = [&](auto *key, auto *value, int64_t at, int64_t stride) {
            Tiles::write(key + at, stride, task.column, owned, dkey, a.scale, a.scale);
            Tiles::write(value + at, stride, task.column, owned, dvalue, a.gain, a.gain);
        };
        if (terms.key)
            write(terms.key, terms.value,
                  ((task.row * a.sources + task.first) * a.heads + first_head) * a.head_size,
                  output_stride(a));
        else
            write((T *)gradients.key, (T *)gradients.value, start, a.key_stride);
    }

    // The parts are neighbours, so under a causal mask a group's longest blocks all start first.
    __device__ void operator()() const {
        for (int64_t number = blockIdx.x; number < tasks.count * parts; number += gridDim.x) {
            Task task = tasks.at(number / parts, false);
            run(task, (task.head * parts + int(number % parts)) * heads_in_part);
        }
    }
};

// Adds a group's terms in the order of its heads. A span's row is a key head of a source.
template <class T> struct AddTerms {
    static constexpr int N = WIDEST<float>;
    Terms terms;
    T *dkey, *dvalue;
    int64_t key_stride;
    int key_heads, group, head_size;

    __device__ void operator()(Span span) const {
        float of_key[N] = {}, of_value[N] = {};
        for (int head = 0; head < group; head++) {
            int64_t from = (span.row * group + head) * head_size + span.column;
            auto key = load<N>(terms.key + from, span.count);
            auto value = load<N>(terms.value + from, span.count);
#pragma unroll
            for (int i = 0; i < N; i++) {
                of_key[i] += key[i];
                of_value[i] += value[i];
            }
        }
        int64_t to =
            span.row / key_heads * key_stride + span.row % key_heads * head_size + span.column;
        store_each<N>(dkey + to, span.count, [&](int i) { return of_key[i]; });
        store_each<N>(dvalue + to, span.count, [&](int i) { return of_value[i]; });
    }
};

int64_t statistics_bytes(const stc_cuda_attention &a) {
    return a.rows * a.heads * a.queries * int64_t(sizeof(QueryStatistics));
}

} // namespace
} // namespace stc

using namespace stc;

int64_t stc_cuda_attention_gradient_workspace(const stc_cuda_attention *attention) {
    return stc_cuda_attention_workspace(attention) + statistics_bytes(*attention) +
           stc_cuda_group_terms_bytes(attention);
}

void stc_cuda_attention_gradient(const stc_cuda_queue *queue, const stc_cuda_attention *attention,
                                 const stc_cuda_attention_gradients *gradients, void *workspace) {
    stc_cuda_attention a = stc_cuda_find_documents(queue, attention, workspace);
    char *statistics = (char *)workspace + stc_cuda_attention_workspace(attention);
    Operands operands = {a, *gradients, (QueryStatistics *)statistics, queue->fault};
    char *of_keys = statistics + statistics_bytes(a);
    int64_t bytes = stc_cuda_group_terms_bytes(&a);
    Terms terms = bytes ? Terms{(float *)of_keys, (float *)(of_keys + bytes / 2)} : Terms{};
    int group = a.heads / a.key_heads, parts = bytes ? group : 1;
    with_tiling(a, [&](auto tiling) {
        using Tiles = decltype(tiling);
        using T = typename Tiles::T;
        Tasks<Tiles> queries(a.rows, a.heads, a.queries);
        Tasks<Tiles> sources(a.rows, a.key_heads, a.sources);
        launch(queue, QueryGradient<Tiles>{operands, queries}, queries.count);
        launch(queue, SourceGradient<Tiles>{operands, sources, terms, parts, group / parts},
               sources.count * parts);
        if (parts > 1)
            for_each_span(queue, a.rows * a.sources * a.key_heads, a.head_size,
                          AddTerms<T>{terms, (T *)gradients->key, (T *)gradients->value,
                                      a.key_stride, a.key_heads, group, a.head_size});
    });
}
