// Filling and copying, in the widest unit that the addresses and the sizes allow.
#include "device/cuda/kernels/common/unit.cuh"
#include "device/cuda/kernels/common/vector.cuh"

namespace stc {
namespace {

template <class Unit> struct Fill {
    static constexpr int N = 1;
    Unit pattern;
    Unit *y;

    __device__ void operator()(Span span) const {
        y[span.at] = pattern;
    }
};

struct CountUp {
    static constexpr int N = 1;
    int32_t *y;

    __device__ void operator()(Span span) const {
        y[span.at] = int32_t(span.at);
    }
};

template <class Unit> struct CopyRuns {
    static constexpr int N = 1;
    stc_cuda_runs runs;

    __device__ void operator()(Span span) const {
        int64_t i = span.row / runs.counts[1], j = span.row % runs.counts[1];
        char *to = (char *)runs.to + i * runs.to_strides[0] + j * runs.to_strides[1];
        const char *from =
            (const char *)runs.from + i * runs.from_strides[0] + j * runs.from_strides[1];
        reinterpret_cast<Unit *>(to)[span.column] =
            reinterpret_cast<const Unit *>(from)[span.column];
    }
};

template <class Unit> struct MoveRows {
    static constexpr int N = 1;
    stc_cuda_lookup lookup;
    stc_cuda_fault *fault;
    bool storing;
    int64_t width; // in units
    Unit *table, *rows;

    __device__ void operator()(Span span) const {
        int64_t row = index_at(lookup.indices, span.row);
        if (storing && row == STC_IGNORE)
            return;
        bool valid = check_index(fault, span.row, row, stc_cuda_whole_height(&lookup));
        row = valid ? row - lookup.first : -1;
        bool inside = row >= 0 && row < lookup.height;
        if (!storing)
            rows[span.at] = inside ? table[row * width + span.column] : Unit();
        else if (inside)
            table[row * width + span.column] = rows[span.at];
    }
};

void move_rows(const stc_cuda_queue *queue, const stc_cuda_lookup *lookup, bool storing,
               stc_cuda_array table, void *rows) {
    int64_t bytes = lookup->width * stc_dtype_bytes(table.dtype);
    with_unit(uintptr_t(table.data) | uintptr_t(rows) | uint64_t(bytes), [&](auto unit) {
        using Unit = decltype(unit);
        int64_t width = bytes / int64_t(sizeof unit);
        for_each_span(queue, lookup->count, width,
                      MoveRows<Unit>{*lookup, queue->fault, storing, width, (Unit *)table.data,
                                     (Unit *)rows});
    });
}

} // namespace
} // namespace stc

using namespace stc;

void stc_cuda_fill(const stc_cuda_queue *queue, int64_t count, const void *element,
                   stc_cuda_array y) {
    int64_t size = stc_dtype_bytes(y.dtype);
    with_unit(uintptr_t(y.data) | uint64_t(count * size), [&](auto unit) {
        for (int64_t at = 0; at + size <= int64_t(sizeof unit); at += size)
            memcpy((char *)&unit + at, element, size_t(size));
        for_each_span(queue, 1, count * size / int64_t(sizeof unit),
                      Fill<decltype(unit)>{unit, (decltype(unit) *)y.data});
    });
}

void stc_cuda_clear(const stc_cuda_queue *queue, int64_t bytes, void *y) {
    const uint8_t zero = 0;
    stc_cuda_fill(queue, bytes, &zero, {STC_U8, y});
}

void stc_cuda_count_up(const stc_cuda_queue *queue, int64_t count, int32_t *y) {
    for_each_span(queue, 1, count, CountUp{y});
}

void stc_cuda_copy_runs(const stc_cuda_queue *queue, const stc_cuda_runs *runs) {
    uint64_t sizes = uintptr_t(runs->to) | uintptr_t(runs->from) | uint64_t(runs->bytes);
    for (int axis = 0; axis < 2; axis++)
        if (runs->counts[axis] > 1)
            sizes |= uint64_t(runs->to_strides[axis] | runs->from_strides[axis]);
    with_unit(sizes, [&](auto unit) {
        for_each_span(queue, runs->counts[0] * runs->counts[1], runs->bytes / int64_t(sizeof unit),
                      CopyRuns<decltype(unit)>{*runs});
    });
}

void stc_cuda_look_up(const stc_cuda_queue *queue, const stc_cuda_lookup *lookup,
                      stc_cuda_array table, void *y) {
    move_rows(queue, lookup, false, table, y);
}

void stc_cuda_store_rows(const stc_cuda_queue *queue, const stc_cuda_lookup *lookup,
                         stc_cuda_array table, void *rows) {
    move_rows(queue, lookup, true, table, rows);
}
