// Permuting, gathering, scattering without atomics, and constants.
#include "device/cuda/kernels/indexing.h"

#include "device/cuda/kernels/common/unit.cuh"
#include "device/cuda/kernels/common/vector.cuh"

namespace stc {
namespace {

// ---- Permuting ----

// A span's row is a run, and its column a unit of that.
template <class Unit> struct CopyRun {
    static constexpr int N = 1;
    stc_transposition shape;
    int64_t units; // in a run
    const Unit *x;
    Unit *y;

    __device__ void operator()(Span span) const {
        int64_t line = span.row / shape.columns, column = span.row - line * shape.columns;
        int64_t matrix = line / shape.rows, row = line - matrix * shape.rows;
        stc_offsets at = stc_nest_at(&shape.matrices, matrix);
        y[(at.y + row * shape.y_stride + column) * units + span.column] =
            x[(at.a + column * shape.x_stride + row) * units + span.column];
    }
};

// Where a run is one unit, a tile goes through shared memory, so that a warp both reads and writes
// neighbours. A line of the tile has a spare unit, which spreads its columns over the banks.
template <class Unit> struct TransposeTiles {
    static constexpr int THREADS = 256, LINE = WARP + 1, SHARED_BYTES = WARP * LINE * sizeof(Unit);
    stc_transposition shape;
    int64_t down, across, tiles;
    const Unit *x;
    Unit *y;

    __device__ void operator()() const {
        Unit *tile = shared<Unit>();
        int lane = int(threadIdx.x) % WARP, warp = int(threadIdx.x) / WARP;
        for (int64_t index = blockIdx.x; index < tiles; index += gridDim.x) {
            int64_t band = index / across;
            int64_t row = band % down * WARP, column = (index - band * across) * WARP;
            stc_offsets at = stc_nest_at(&shape.matrices, band / down);
            for (int i = warp; i < WARP; i += THREADS / WARP)
                if (column + i < shape.columns && row + lane < shape.rows)
                    tile[i * LINE + lane] = x[at.a + (column + i) * shape.x_stride + row + lane];
            __syncthreads();
            for (int i = warp; i < WARP; i += THREADS / WARP)
                if (row + i < shape.rows && column + lane < shape.columns)
                    y[at.y + (row + i) * shape.y_stride + column + lane] = tile[lane * LINE + i];
            __syncthreads();
        }
    }
};

constexpr int LEAST_TILED = 8; // rows and columns; with fewer, most of a tile's threads are idle

// ---- Gathering ----

template <class Unit> struct Gather {
    static constexpr int N = 1;
    stc_gather_shape shape;
    stc_cuda_array indices;
    stc_cuda_fault *fault;
    const Unit *x;
    Unit *y;

    __device__ void operator()(Span span) const {
        int64_t index = index_at(indices, span.at);
        int64_t first_row = span.row / shape.count * shape.size;
        y[span.at] = check_index(fault, span.at, index, shape.size)
                         ? x[(first_row + index) * shape.inner + span.column]
                         : Unit();
    }
};

// ---- Scattering ----

template <class T> using Total = std::conditional_t<sizeof(T) == 2, float, T>;

// The terms that have one outer and one inner entry are a lane.
template <class T> struct Lanes {
    stc_gather_shape shape;
    stc_cuda_array indices;
    stc_cuda_fault *fault;
    const T *source;

    // Calls `add` with each term whose index is from `first` to `end` - 1, in order. The thread of
    // the first output checks the lane's indices.
    template <class Add>
    __device__ void visit(int64_t outer, int64_t inner, int64_t first, int64_t end, Add add) const {
        int64_t at = outer * shape.count * shape.inner + inner;
        for (int64_t term = 0; term < shape.count; term++, at += shape.inner) {
            int64_t index = index_at(indices, at);
            if (index >= first && index < end)
                add(index, Total<T>(source[at]));
            else if (first == 0)
                check_index(fault, at, index, shape.size);
        }
    }
};

// A span is an output.
template <class T> struct SumEach {
    static constexpr int N = 1;
    Lanes<T> lanes;
    const T *x;
    T *y;

    __device__ void operator()(Span span) const {
        int64_t outer = span.row / lanes.shape.size, own = span.row - outer * lanes.shape.size;
        Total<T> sum = x ? Total<T>(x[span.at]) : Total<T>();
        lanes.visit(outer, span.column, own, own + 1, [&](int64_t, Total<T> term) { sum += term; });
        y[span.at] = T(sum);
    }
};

// A span is one of the parts of a lane's outputs.
template <class T> struct AddToParts {
    static constexpr int N = 1;
    Lanes<T> lanes;
    int64_t parts, part_size;
    Total<T> *totals;

    __device__ void operator()(Span span) const {
        const stc_gather_shape &shape = lanes.shape;
        int64_t outer = span.row / parts, first = (span.row - outer * parts) * part_size;
        Total<T> *lane = totals + outer * shape.size * shape.inner + span.column;
        lanes.visit(outer, span.column, first, smaller(first + part_size, shape.size),
                    [&](int64_t index, Total<T> term) { lane[index * shape.inner] += term; });
    }
};

// With no x, it stores zeros.
template <class From, class To> struct Convert {
    static constexpr int N = 1;
    const From *x;
    To *y;

    __device__ void operator()(Span span) const {
        y[span.at] = x ? To(x[span.at]) : To();
    }
};

template <class T>
void scatter(const stc_cuda_queue *queue, const Lanes<T> &lanes, const T *x, T *y,
             void *workspace) {
    const stc_gather_shape &shape = lanes.shape;
    int64_t threads = stc_cuda_threads_per_lane(shape);
    if (threads == shape.size)
        return for_each_span(queue, shape.outer * shape.size, shape.inner, SumEach<T>{lanes, x, y});

    constexpr bool NARROW = sizeof(T) == 2;
    int64_t count = shape.outer * shape.size * shape.inner;
    int64_t part_size = stc_divide_up(shape.size, threads);
    int64_t parts = stc_divide_up(shape.size, part_size);
    auto *totals = static_cast<Total<T> *>(NARROW ? workspace : static_cast<void *>(y));
    if (NARROW || x != y)
        for_each_span(queue, 1, count, Convert<T, Total<T>>{x, totals});
    for_each_span(queue, shape.outer * parts, shape.inner,
                  AddToParts<T>{lanes, parts, part_size, totals});
    if (NARROW)
        for_each_span(queue, 1, count, Convert<Total<T>, T>{totals, y});
}

// ---- Constants ----

template <class Unit> struct StoreLiteral {
    static constexpr int N = 1;
    Unit units[STC_CUDA_LITERAL_BYTES / sizeof(Unit)];
    Unit *y;

    __device__ void operator()(Span span) const {
        y[span.at] = units[span.at];
    }
};

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_transpose(const stc_cuda_queue *queue, const stc_transposition *shape, const void *x,
                        void *y) {
    with_unit(uintptr_t(x) | uintptr_t(y) | uint64_t(shape->run_bytes), [&](auto unit) {
        using Unit = decltype(unit);
        int64_t units = shape->run_bytes / int64_t(sizeof unit);
        int64_t matrices = stc_nest_turns(&shape->matrices);
        int64_t down = stc_divide_up(shape->rows, WARP);
        int64_t across = stc_divide_up(shape->columns, WARP), tiles = matrices * down * across;
        if (units == 1 && stc_min(shape->rows, shape->columns) >= LEAST_TILED)
            launch(queue, TransposeTiles<Unit>{*shape, down, across, tiles, (Unit *)x, (Unit *)y},
                   tiles);
        else
            for_each_span(queue, matrices * shape->rows * shape->columns, units,
                          CopyRun<Unit>{*shape, units, (Unit *)x, (Unit *)y});
    });
}

void stc_cuda_gather(const stc_cuda_queue *queue, stc_gather_shape shape, stc_cuda_array x,
                     stc_cuda_array indices, void *y) {
    with_unit(uint64_t(stc_dtype_bytes(x.dtype)), [&](auto unit) {
        using Unit = decltype(unit);
        for_each_span(queue, shape.outer * shape.count, shape.inner,
                      Gather<Unit>{shape, indices, queue->fault, (Unit *)x.data, (Unit *)y});
    });
}

void stc_cuda_scatter_add(const stc_cuda_queue *queue, stc_gather_shape shape, const void *x,
                          stc_cuda_array indices, const void *source, stc_cuda_array y,
                          void *workspace) {
    auto use = [&](auto *type) {
        using T = Pointee<decltype(type)>;
        scatter(queue, Lanes<T>{shape, indices, queue->fault, (const T *)source}, (const T *)x,
                (T *)y.data, workspace);
    };
    if (y.dtype == STC_F64)
        use(static_cast<double *>(nullptr));
    else if (y.dtype == STC_I32)
        use(static_cast<uint32_t *>(nullptr));
    else if (y.dtype == STC_I64)
        use(static_cast<uint64_t *>(nullptr));
    else
        with_type(y.dtype, use);
}

void stc_cuda_store_literal(const stc_cuda_queue *queue, int64_t bytes, const void *data, void *y) {
    with_unit(uintptr_t(y) | uint64_t(bytes), [&](auto unit) {
        StoreLiteral<decltype(unit)> body = {{}, (decltype(unit) *)y};
        memcpy(body.units, data, size_t(bytes));
        for_each_span(queue, 1, bytes / int64_t(sizeof unit), body);
    });
}
