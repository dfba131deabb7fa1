// The gradient of attention's bias. A block owns one tile of sums, and adds to it, in order, the
// gradients of every tile of scores that shares its bias.
//
// For a bias of the scores, those are the tile's rows and heads along the axes that are broadcast.
// By distance, they are the tiles of one head that lie equally far from the diagonal. The sums then
// go to a band (heads, OWN, 2 * reach), in which element (i, c) is at the distance c - reach - i,
// and a second kernel adds up its diagonals.
#include "device/cuda/kernels/attention/gradient.cuh"

namespace stc {
namespace {

// No tile that is seen starts further from the diagonal, and it is a multiple of every STEP.
int reach_of(const stc_cuda_attention &a) {
    return int(stc_round_up(a.queries + a.sources, 64));
}

template <class Tiles> struct BiasGradient {
    using T = typename Tiles::T;
    using Row = typename Tiles::Row;
    using Scores = typename Tiles::Scores;
    static constexpr int OWN = Tiles::OWN, STEP = Tiles::STEP;

    struct Shared {
        Row queries[OWN], doutputs[OWN], keys[STEP], values[STEP];
    };

    static constexpr int THREADS = Tiles::THREADS, SHARED_BYTES = sizeof(Shared);
    stc_cuda_attention a;
    stc_cuda_fault *fault;
    const void *doutput;
    void *sums;       // dbias, or the band
    int64_t shape[4]; // theirs, as (rows, heads, queries, columns)
    int64_t query_tiles, column_tiles;

    __device__ __forceinline__ void add(Scores &sum, const Mask &mask, Corner<false> corner) const {
        ByQuery by_query = {a, mask};
        Range seen =
            common(union_of(by_query, corner.own, OWN), {corner.other, corner.other + STEP});
        if (seen.end <= seen.first)
            return;
        Shared &tiles = *shared<Shared>();
        int64_t row = corner.row;
        int head = corner.head, own = corner.own + warp_row();
        Extent seeing = {mask.queries - corner.own, a.head_size};
        Extent extent = {seen.end - corner.other, a.head_size, seen.first - corner.other};
        int64_t source = key_at(a, row, head / (a.heads / a.key_heads), corner.other);
        Tiles::fetch(tiles.queries, (const T *)a.query + query_at(a, row, head, corner.own),
                     a.query_stride, seeing);
        Tiles::fetch(tiles.doutputs, (const T *)doutput + output_at(a, row, head, corner.own),
                     output_stride(a), seeing);
        Tiles::fetch(tiles.keys, (const T *)a.key + source, a.key_stride, extent);
        Tiles::fetch(tiles.values, (const T *)a.value + source, a.key_stride, extent);
        WarpMask warp(by_query, corner.own);
        QueryStatistics two[2] = {statistics_of<T>(a, mask, doutput, row, head, own + lane_row(0)),
                                  statistics_of<T>(a, mask, doutput, row, head, own + lane_row(1))};
        finish_copies();
        __syncthreads();
        if (warp.sees_any(corner.other, STEP)) {
            auto weights = Tiles::dots(tiles.queries + warp_row(), tiles.keys, extent);
            auto slopes = Tiles::dots(tiles.doutputs + warp_row(), tiles.values, extent);
            auto statistics = [&](int half, int) -> const QueryStatistics & { return two[half]; };
            differentiate<T, false>(a, warp, corner, statistics, weights, slopes);
            sum.each_with(slopes, [](float &total, float &slope, int, int) { total += slope; });
        }
        __syncthreads(); // the next call writes the same memory
    }

    // The tile of `sums` that starts at this query and column of a matrix.
    __device__ __forceinline__ void run(int64_t matrix, int first, int column) const {
        int64_t first_row = matrix / shape[1], rows = shape[0] == 1 ? a.rows : 1;
        int first_head = int(matrix % shape[1]), heads = shape[1] == 1 ? a.heads : 1;
        int end = a.bias.by_distance ? a.queries : first + 1, reach = int(shape[3] / 2);
        Scores sum = {};
        for (int64_t row = first_row; row < first_row + rows; row++) {
            Mask mask = mask_of(a, row, fault);
            for (int head = first_head; head < first_head + heads; head++)
                for (int own = first; own < end; own += OWN) {
                    int shift = a.bias.by_distance ? mask.past + own - reach : 0;
                    add(sum, mask, {row, head, mask.past, own, column + shift});
                }
        }
        sum.each([&](float &total, int half, int offset) {
            int t = first + warp_row() + lane_row(half);
            int64_t at = (matrix * shape[2] + t) * shape[3] + column + offset;
            if (a.bias.by_distance)
                static_cast<float *>(sums)[at] = total;
            else if (t < shape[2] && column + offset < shape[3])
                static_cast<T *>(sums)[at] = T(total);
        });
    }

    __host__ __device__ int64_t tasks() const {
        return shape[0] * shape[1] * query_tiles * column_tiles;
    }

    __device__ void operator()() const {
        for (int64_t number = blockIdx.x; number < tasks(); number += gridDim.x)
            run(number / column_tiles / query_tiles, int(number / column_tiles % query_tiles) * OWN,
                int(number % column_tiles) * STEP);
    }
};

// A block makes one element of the table. Those at its ends also take every distance beyond.
struct SumDiagonals {
    static constexpr int THREADS = 256, SHARED_BYTES = ACROSS_BLOCK_BYTES;
    const float *band;
    int band_rows, reach;
    stc_cuda_array table;
    int64_t table_rows, heads;

    __device__ void operator()() const {
        for (int64_t at = blockIdx.x; at < table_rows * heads; at += gridDim.x) {
            int64_t row = at / heads, distance = row - table_rows / 2;
            int64_t lowest = row == 0 ? -reach - band_rows : distance;
            int64_t count = (row == table_rows - 1 ? reach : distance) - lowest + 1;
            const float *of_head = band + at % heads * band_rows * 2 * reach;
            float sum = 0;
            for (int64_t item = threadIdx.x; item < count * band_rows; item += THREADS) {
                int64_t i = item / count, column = lowest + item % count + reach + i;
                if (column >= 0 && column < 2 * reach)
                    sum += of_head[i * 2 * reach + column];
            }
            sum = across_block(sum, Plus());
            if (threadIdx.x == 0)
                set(table, at, sum);
        }
    }
};

} // namespace
} // namespace stc

using namespace stc;

int64_t stc_cuda_bias_gradient_workspace(const stc_cuda_attention *attention) {
    int64_t bytes = stc_cuda_attention_workspace(attention);
    if (attention->bias.by_distance)
        with_tiling(*attention, [&](auto tiling) {
            bytes +=
                int64_t(sizeof(float)) * attention->heads * tiling.OWN * 2 * reach_of(*attention);
        });
    return bytes;
}

void stc_cuda_bias_gradient(const stc_cuda_queue *queue, const stc_cuda_attention *attention,
                            const void *doutput, const stc_tensor *dbias, void *workspace) {
    stc_cuda_attention a = stc_cuda_find_documents(queue, attention, workspace);
    const int64_t *shape = dbias->type.shape;
    with_tiling(a, [&](auto tiling) {
        using Tiles = decltype(tiling);
        auto add_up = [&](void *sums, int64_t rows, int64_t heads, int queries, int columns) {
            BiasGradient<Tiles> functor = {a,
                                           queue->fault,
                                           doutput,
                                           sums,
                                           {rows, heads, queries, columns},
                                           stc_divide_up(queries, Tiles::OWN),
                                           stc_divide_up(columns, Tiles::STEP)};
            launch(queue, functor, functor.tasks());
        };
        if (!a.bias.by_distance)
            return add_up(dbias->data, shape[0], shape[1], a.queries, a.sources);
        auto *band = (float *)((char *)workspace + stc_cuda_attention_workspace(attention));
        add_up(band, 1, a.heads, Tiles::OWN, 2 * reach_of(a));
        launch(
            queue,
            SumDiagonals{band, Tiles::OWN, reach_of(a), {a.dtype, dbias->data}, shape[0], a.heads},
            shape[0] * a.heads);
    });
}
