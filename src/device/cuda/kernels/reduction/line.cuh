// Kernels along one axis give each line a group of threads, whose size follows from the length
// alone. Member m takes the runs m, m + size, ... of RUN entries, and the members' results are
// folded in halves. So a line's bits depend on nothing but its entries.
//
// A block has several groups where lines are short. Neighbouring threads take neighbouring memory:
// runs of one line if its entries lie side by side, and otherwise the same run of several lines.
#ifndef STC_DEVICE_CUDA_KERNELS_REDUCTION_LINE_CUH
#define STC_DEVICE_CUDA_KERNELS_REDUCTION_LINE_CUH

#include "device/cuda/kernels/common/reduce.cuh"
#include "device/cuda/kernels/common/vector.cuh"
#include "device/cuda/kernels/reduction/reduction.h"

namespace stc {

constexpr int RUN = 4, MOST_MEMBERS = 512;

// Entries of a line from `first` on, which is element `at`.
struct Run {
    int64_t first, at, inner;
    int count;

    // Those from `count` on are zero.
    template <class T> __device__ __forceinline__ Vec<T, RUN> read(const T *array) const {
        if (inner == 1)
            return load<RUN>(array + at, count);
        constexpr int PER_WORD = 4 / sizeof(T);
        Vec<T, RUN> vec = {};
#pragma unroll
        for (int i = 0; i < RUN; i++)
            if (i < count)
                vec.words[i / PER_WORD] |=
                    uint32_t(reinterpret_cast<const Bits<T> *>(array)[at + i * inner])
                    << i % PER_WORD * 16;
        return vec;
    }

    template <class T, class Element>
    __device__ __forceinline__ void write(T *array, Element element) const {
        if (inner == 1)
            return store_each<RUN>(array + at, count, element);
#pragma unroll
        for (int i = 0; i < RUN; i++)
            if (i < count)
                array[at + i * inner] = T(element(i));
    }

    template <class Term> __device__ __forceinline__ float sum(Term term) const {
        float total = 0;
#pragma unroll
        for (int i = 0; i < RUN; i++)
            total += i < count ? term(i) : 0.0F;
        return total;
    }
};

// A line as one member of its group sees it.
struct Line {
    bool exists; // the last block may have spare groups, whose lines have no entries
    int64_t number, outer, column;
    int64_t length, inner;
    int member, members;
    int spacing; // of the members among the block's threads

    __device__ __forceinline__ bool leads() const {
        return exists && member == 0;
    }

    // Where entry i lies, in an array whose lines have that many.
    __device__ __forceinline__ int64_t element(int64_t i, int64_t entries) const {
        return (outer * entries + i) * inner + column;
    }

    template <class Visit> __device__ __forceinline__ void each_run(Visit visit) const {
        for (int64_t first = member * RUN; exists && first < length; first += members * RUN)
            visit(Run{first, element(first, length), inner,
                      int(smaller<int64_t>(RUN, length - first))});
    }

    // Gives every member the result. The whole block must call it.
    template <class V, class Combine>
    __device__ __forceinline__ V fold(V value, Combine combine) const {
        if (members == 1)
            return value;
        V *own = shared<V>() + threadIdx.x;
        *own = value;
        __syncthreads();
        for (int half = members / 2; half > 0; half /= 2) {
            if (member < half)
                *own = combine(*own, own[half * spacing]);
            __syncthreads();
        }
        value = own[-member * spacing];
        __syncthreads(); // the next call writes the same memory
        return value;
    }
};

template <class Body> struct EachLine {
    static constexpr int THREADS = MOST_MEMBERS, SHARED_BYTES = THREADS * sizeof(double);
    Body body;
    stc_lines lines;
    int members;

    __device__ void operator()() const {
        bool along = lines.inner == 1;
        int groups = int(blockDim.x) / members, thread = int(threadIdx.x);
        int group = along ? thread / members : thread % groups;
        int member = along ? thread % members : thread / groups;
        int64_t count = lines.outer * lines.inner;
        for (int64_t first = int64_t(blockIdx.x) * groups; first < count;
             first += int64_t(gridDim.x) * groups) {
            int64_t number = first + group, outer = along ? number : number / lines.inner;
            body(Line{number < count, number, outer, number - outer * lines.inner, lines.length,
                      lines.inner, member, members, along ? 1 : groups});
        }
    }
};

// Calls `body` on every thread of each line's group. A member has about four runs, or more.
template <class Body>
void for_each_line(const stc_cuda_queue *queue, stc_lines lines, const Body &body) {
    int members = 1;
    while (members < MOST_MEMBERS && members * 4 * RUN < lines.length)
        members *= 2;
    int64_t count = stc_line_count(lines);
    int threads = threads_for<EachLine<Body>>(count * members);
    launch(queue, EachLine<Body>{body, lines, members}, stc_divide_up(count, threads / members),
           threads);
}

} // namespace stc

#endif
