// The embedding's gradient. It sorts the positions by the row that they name, and one thread then
// adds all the terms of a vector in that order. Its work does not grow with the table, and it needs
// no atomics.
//
// How a row's terms are grouped depends on the entries before them. So a rank with a part of the
// table sorts the other ranks' entries too, and its rows have the bits of the whole table's.
#include "device/cuda/kernels/common/vector.cuh"

namespace stc {
namespace {

// A row in the upper half and a position in the lower, so no two are equal.
using Entry = uint64_t;
constexpr uint32_t NO_ROW = UINT32_MAX;

__device__ uint32_t row_of(Entry entry) {
    return uint32_t(entry >> 32);
}

// How many of the sorted entries are below `bound`.
__device__ int64_t count_below(const Entry *entries, int64_t count, Entry bound) {
    int64_t low = 0;
    while (low < count) {
        int64_t middle = (low + count) / 2;
        if (entries[middle] < bound)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

struct ListEntries {
    static constexpr int N = 1;
    stc_cuda_lookup lookup;
    int64_t padding;
    stc_cuda_fault *fault;
    Entry *entries;

    __device__ void operator()(Span span) const {
        int64_t row = index_at(lookup.indices, span.at);
        bool counts =
            check_index(fault, span.at, row, stc_cuda_whole_height(&lookup)) && row != padding;
        entries[span.at] = (counts ? Entry(row) : Entry(NO_ROW)) << 32 | Entry(span.at);
    }
};

// Merges each WAYS sorted runs into one. An entry's place is the number of entries below it.
struct Merge {
    static constexpr int N = 1, WAYS = 8;
    int64_t count, run;
    const Entry *from;
    Entry *to;

    __device__ void operator()(Span span) const {
        Entry entry = from[span.at];
        int64_t first = span.at - span.at % (run * WAYS), place = first;
        int64_t end = smaller(count, first + run * WAYS);
        for (; first < end; first += run)
            place += count_below(from + first, smaller(run, end - first), entry);
        to[place] = entry;
    }
};

// Padding may name one row thousands of times. So each CHUNK entries that name the same row are
// summed ahead, in parallel.
constexpr int CHUNK = 64, GRADIENT_VEC = 4;

template <class T> struct Terms {
    static constexpr int N = GRADIENT_VEC;
    const Entry *entries;
    int64_t count, width;
    int64_t first_row, height; // of this part of the table
    const T *dy;
    float *chunk_sums; // (count / CHUNK, width)

    __device__ bool holds(uint32_t row) const {
        return row != NO_ROW && row >= first_row && row < first_row + height;
    }

    template <class From>
    __device__ static void add(const From *from, Span span, float (&sums)[N]) {
        auto vec = load<N>(from + span.column, span.count);
#pragma unroll
        for (int i = 0; i < N; i++)
            sums[i] += vec[i];
    }

    __device__ void add_entries(int64_t first, int64_t end, Span span, float (&sums)[N]) const {
        for (; first < end; first++)
            add(dy + int64_t(uint32_t(entries[first])) * width, span, sums);
    }
};

template <class T> struct SumChunks {
    static constexpr int N = GRADIENT_VEC;
    Terms<T> terms;

    __device__ void operator()(Span span) const {
        int64_t first = span.row * CHUNK;
        uint32_t row = row_of(terms.entries[first]);
        if (!terms.holds(row) || row != row_of(terms.entries[first + CHUNK - 1]))
            return;
        float sums[N] = {};
        terms.add_entries(first, first + CHUNK, span, sums);
        store_each<N>(terms.chunk_sums + span.at, span.count, [&](int i) { return sums[i]; });
    }
};

// A span's row is an entry. The first entry of each row of the table does the work.
template <class T, class Total> struct Scatter {
    static constexpr int N = GRADIENT_VEC;
    Terms<T> terms;
    Total *dtable;

    __device__ void operator()(Span span) const {
        const Entry *entries = terms.entries;
        int64_t at = span.row, end = at + 1;
        uint32_t row = row_of(entries[at]);
        if (!terms.holds(row) || (at > 0 && row_of(entries[at - 1]) == row))
            return;
        if (end < terms.count && row_of(entries[end]) == row)
            end += count_below(entries + end, terms.count - end, Entry(row + 1) << 32);

        float sums[N] = {};
        int64_t boundary = smaller(end, (at + CHUNK - 1) / CHUNK * CHUNK);
        terms.add_entries(at, boundary, span, sums);
        for (at = boundary; at + CHUNK <= end; at += CHUNK)
            terms.add(terms.chunk_sums + at / CHUNK * terms.width, span, sums);
        terms.add_entries(at, end, span, sums);

        Total *total = dtable + (row - terms.first_row) * terms.width + span.column;
        auto before = load<N>(total, span.count);
        store_each<N>(total, span.count, [&](int i) { return before[i] + sums[i]; });
    }
};

// `entries` has room for two lists. Gives the one that ends up sorted.
const Entry *sort_entries(const stc_cuda_queue *queue, const stc_cuda_lookup *lookup,
                          int64_t padding, Entry *entries) {
    int64_t count = lookup->count;
    Entry *spare = entries + count;
    for_each_span(queue, 1, count, ListEntries{*lookup, padding, queue->fault, entries});
    for (int64_t run = 1; run < count; run *= Merge::WAYS) {
        for_each_span(queue, 1, count, Merge{count, run, entries, spare});
        Entry *merged = spare;
        spare = entries;
        entries = merged;
    }
    return entries;
}

} // namespace
} // namespace stc

using namespace stc;

int64_t stc_cuda_scatter_workspace(const stc_cuda_lookup *lookup) {
    return 2 * lookup->count * int64_t(sizeof(Entry)) +
           lookup->count / CHUNK * lookup->width * int64_t(sizeof(float));
}

void stc_cuda_scatter(const stc_cuda_queue *queue, const stc_cuda_lookup *lookup, int64_t padding,
                      stc_cuda_array dy, stc_cuda_array dtable, void *workspace) {
    int64_t count = lookup->count, width = lookup->width;
    if (count == 0 || width == 0)
        return;
    const Entry *entries = sort_entries(queue, lookup, padding, (Entry *)workspace);
    float *chunk_sums = (float *)((Entry *)workspace + 2 * count);
    with_types(dy.dtype, dtable.dtype, [&](auto *type, auto *total) {
        using T = Pointee<decltype(type)>;
        using Total = Pointee<decltype(total)>;
        Terms<T> terms = {entries,        count,        width,     lookup->first,
                          lookup->height, (T *)dy.data, chunk_sums};
        for_each_span(queue, count / CHUNK, width, SumChunks<T>{terms});
        for_each_span(queue, count, width, Scatter<T, Total>{terms, (Total *)dtable.data});
    });
}
