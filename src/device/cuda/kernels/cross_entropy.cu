#include "device/cuda/kernels/softmax.cuh"
#include "device/cuda/kernels/sum.cuh"

namespace stc {
namespace {

// What turns a row's logits into their gradient.
struct Slope {
    int64_t target, classes;
    float log_sum_exp, factor;

    template <class T, int N>
    __device__ __forceinline__ void store(T *dlogits, Span span, Vec<T, N> logits) const {
        int hit = int(smaller<uint64_t>(N, uint64_t(target) - uint64_t(span.column)));
        int scored = int(smaller<int64_t>(N, classes - span.column));
        if (hit == N && scored == N) // nearly all are such
            return store_each<N>(dlogits + span.at, span.count, [&](int i) {
                return factor * exponential(logits[i], log_sum_exp);
            });
        store_each<N>(dlogits + span.at, span.count, [&](int i) {
            float error = exponential(logits[i], log_sum_exp) - float(i == hit);
            return i < scored ? factor * error : 0.0F;
        });
    }
};

template <class T> struct CrossEntropy {
    static constexpr int N = WIDEST<T>, THREADS = 512, SHARED_BYTES = ACROSS_BLOCK_BYTES;
    stc_cuda_classes c;
    stc_cuda_fault *fault;
    float *losses;

    __device__ void operator()() const {
        const T *logits = (const T *)c.logits.data;
        for (int64_t row = blockIdx.x; row < c.rows; row += gridDim.x) {
            Denominator sum;
            each_span<N>(row, c.columns, c.classes, [&](Span span) {
                sum.add(load<N>(logits + span.at, span.count), span.count);
            });
            sum.combine();
            if (threadIdx.x == 0) {
                int64_t target = index_at(c.targets, row);
                bool counts = target != STC_IGNORE && check_index(fault, row, target, c.classes);
                float log_total = logf(sum.total);
                c.log_sum_exp[row] = sum.largest + log_total;
                losses[row] =
                    counts ? (sum.largest - float(logits[row * c.columns + target])) + log_total
                           : 0;
            }
        }
    }
};

__device__ __forceinline__ int64_t token_of(const stc_cuda_tokens &t, int64_t row) {
    return t.order ? t.order[t.first_row + row] : t.first_row + row;
}

template <class T> struct CrossEntropyGradient {
    static constexpr int N = WIDEST<T>, THREADS = 512, SHARED_BYTES = 0;
    stc_cuda_classes c;
    stc_cuda_tokens t;
    bool by_token; // or one of the dlosses serves all

    __device__ void operator()() const {
        T *dlogits = (T *)t.dlogits;
        for (int64_t row = blockIdx.x; row < c.rows; row += gridDim.x) {
            int64_t token = token_of(t, row), target = index_at(c.targets, token);
            Slope slope = {target - t.first_class, c.classes, c.log_sum_exp[token],
                           t.dlosses[by_token ? token : 0]};
            each_span<N>(row, c.columns, c.columns, [&](Span span) {
                if (target == STC_IGNORE)
                    return store(dlogits + span.at, span.count, Vec<T>{});
                slope.store(dlogits, span, load<N>((const T *)c.logits.data + span.at, span.count));
            });
        }
    }
};

// The loss of each row, and then perhaps its gradient. Between the two, the first CACHED vectors
// of the row wait in shared memory, each for the thread that brought it. The gradient reads the
// rest again, first and from the end, while the second-level cache still has them.
template <class T, int CACHED, int MOST_THREADS, int BATCH> struct TokenLosses {
    static constexpr int N = WIDEST<T>, THREADS = MOST_THREADS;
    static constexpr int SHARED_BYTES = ACROSS_BLOCK_BYTES + CACHED * int(sizeof(Vec<T>));
    stc_cuda_classes c;
    stc_cuda_tokens t;
    stc_cuda_fault *fault;

    // A row's vectors, which are cut as in each_span.
    struct Vectors {
        int64_t row, start;
        unsigned lead, end;

        __device__ __forceinline__ unsigned count() const {
            return (end + N - 1) / N;
        }

        __device__ __forceinline__ Span operator[](unsigned v) const {
            unsigned from = larger(v * N, lead);
            return {row, from - lead, start + (from - lead), int(smaller(v * N + N, end) - from)};
        }
    };

    __device__ __forceinline__ Vectors vectors_of(int64_t row) const {
        unsigned lead = unsigned(row * c.columns % N);
        return {row, row * c.columns, lead, lead + unsigned(c.columns)};
    }

    template <class Visit>
    __device__ __forceinline__ void each_cached(int64_t row, Visit visit) const {
        Vectors vectors = vectors_of(row);
        for (unsigned v = threadIdx.x; v < smaller<unsigned>(vectors.count(), CACHED);
             v += blockDim.x)
            visit(vectors[v], (Vec<T> *)(shared<char>() + ACROSS_BLOCK_BYTES) + v);
    }

    // It starts a batch of loads before it waits for any.
    template <class Visit>
    __device__ __forceinline__ void each_other(int64_t row, bool backwards, Visit visit) const {
        Vectors vectors = vectors_of(row);
        unsigned count = larger<unsigned>(vectors.count(), CACHED) - CACHED;
        auto span = [&](unsigned i) { return vectors[CACHED + (backwards ? count - 1 - i : i)]; };
        for (unsigned first = threadIdx.x; first < count; first += BATCH * blockDim.x) {
            Vec<T> batch[BATCH] = {};
#pragma unroll
            for (unsigned k = 0; k < BATCH; k++)
                if (unsigned i = first + k * blockDim.x; i < count)
                    batch[k] = load<N>((const T *)c.logits.data + span(i).at, span(i).count);
#pragma unroll
            for (unsigned k = 0; k < BATCH; k++)
                if (unsigned i = first + k * blockDim.x; i < count)
                    visit(span(i), batch[k]);
        }
    }

    __device__ __forceinline__ Denominator read_row(int64_t row) const {
        const T *logits = (const T *)c.logits.data;
        Denominator sum;
        auto add = [&](Span span, Vec<T> vec) {
            int scored = int(smaller<int64_t>(span.count, c.classes - span.column));
            if (scored == N)
                sum.add(vec, N);
            else
                sum.add(vec, scored);
        };
        each_cached(row, [&](Span span, Vec<T> *slot) {
            if (is_whole<N>(logits + span.at, span.count))
                start_copy(slot, logits + span.at);
            else
                *slot = load_apart<N>(logits + span.at, span.count);
        });
        each_other(row, false, add);
        if (CACHED)
            finish_copies();
        each_cached(row, [&](Span span, Vec<T> *slot) { add(span, *slot); });
        sum.combine();
        return sum;
    }

    __device__ __forceinline__ void put(int64_t token, float loss, float log_sum_exp) const {
        if (threadIdx.x == 0)
            t.losses[token] = loss;
        if (threadIdx.x == 0 && c.log_sum_exp)
            c.log_sum_exp[token] = log_sum_exp;
    }

    __device__ void operator()() const {
        const T *logits = (const T *)c.logits.data;
        T *dlogits = (T *)t.dlogits;
        for (int64_t row = blockIdx.x; row < c.rows; row += gridDim.x) {
            int64_t token = token_of(t, row), target = index_at(c.targets, token);
            if (target == STC_IGNORE || !check_index(fault, token, target, c.classes)) {
                put(token, 0, 0);
                if (t.dlosses)
                    each_span<N>(row, c.columns, c.columns, [&](Span span) {
                        store(dlogits + span.at, span.count, Vec<T>{});
                    });
                continue;
            }
            float chosen = float(logits[row * c.columns + target]);
            float factor = t.dlosses ? t.dlosses[token] : 0;
            Denominator sum = read_row(row);
            float log_total = logf(sum.total);
            Slope slope = {target, c.classes, sum.largest + log_total, factor};
            put(token, (sum.largest - chosen) + log_total, slope.log_sum_exp);
            if (!t.dlosses)
                continue;
            __syncthreads(); // the chosen logit has been read
            each_other(row, true, [&](Span span, Vec<T> vec) { slope.store(dlogits, span, vec); });
            each_cached(row, [&](Span span, Vec<T> *slot) { slope.store(dlogits, span, *slot); });
        }
    }
};

// One block, in which each thread takes a run of the tokens.
struct OrderByTarget {
    static constexpr int THREADS = 256, SHARED_BYTES = THREADS * sizeof(int32_t);
    int64_t count;
    stc_cuda_array targets;
    int32_t *order;

    __device__ void operator()() const {
        int64_t each = (count + blockDim.x - 1) / blockDim.x;
        int64_t first = smaller(count, each * threadIdx.x), end = smaller(count, first + each);
        int32_t *by_thread = shared<int32_t>(), own = 0, before = 0, all = 0;
        for (int64_t token = first; token < end; token++)
            own += index_at(targets, token) != STC_IGNORE;
        by_thread[threadIdx.x] = own;
        __syncthreads();
        for (unsigned thread = 0; thread < blockDim.x; thread++) {
            before += thread < threadIdx.x ? by_thread[thread] : 0;
            all += by_thread[thread];
        }
        int64_t scored = before, ignored = all + (first - before);
        for (int64_t token = first; token < end; token++)
            order[index_at(targets, token) != STC_IGNORE ? scored++ : ignored++] = int32_t(token);
    }
};

// All the shared memory that a block has on every GPU. It holds GPT-2's 16-bit row, and an H100
// runs two such blocks side by side. A row that is much shorter stays in the first-level cache.
// Longer ones get one block of twice the threads, so that the second-level cache holds their rest.
constexpr int MOST_CACHED = (99 * 1024 - ACROSS_BLOCK_BYTES) / 16, LEAST_CACHED = 2048;

template <class Functor> void launch_on_rows(const stc_cuda_queue *queue, const Functor &functor) {
    launch(queue, functor, functor.c.rows,
           threads_for<Functor>(stc_divide_up(functor.c.classes, 4 * Functor::N)));
}

int64_t bytes_of_losses(int64_t rows) {
    return stc_round_up(rows * int64_t(sizeof(float)), 16);
}

} // namespace
} // namespace stc

using namespace stc;

int64_t stc_cuda_cross_entropy_workspace(int64_t rows) {
    return bytes_of_losses(rows) + stc_cuda_sum_workspace(rows, 1);
}

void stc_cuda_cross_entropy(const stc_cuda_queue *queue, const stc_cuda_classes *classes,
                            float *sum, void *workspace) {
    int64_t rows = classes->rows;
    with_type(classes->logits.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        launch_on_rows(queue, CrossEntropy<T>{*classes, queue->fault, (float *)workspace});
    });
    stc_cuda_sum_rows(queue, rows, 1, {STC_F32, workspace}, {{STC_F32, sum}, nullptr, false},
                      rows ? (char *)workspace + bytes_of_losses(rows) : nullptr);
}

void stc_cuda_cross_entropy_gradient(const stc_cuda_queue *queue, const stc_cuda_classes *classes,
                                     const float *dsum, void *dlogits) {
    with_type(classes->logits.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        stc_cuda_tokens tokens = {*classes, 0, nullptr, nullptr, dsum, dlogits, 0};
        launch_on_rows(queue, CrossEntropyGradient<T>{*classes, tokens, false});
    });
}

void stc_cuda_token_losses(const stc_cuda_queue *queue, const stc_cuda_tokens *tokens) {
    const stc_cuda_classes &c = tokens->classes;
    with_type(c.logits.dtype, [&](auto *type) {
        using T = Pointee<decltype(type)>;
        if (!tokens->losses)
            launch_on_rows(queue, CrossEntropyGradient<T>{c, *tokens, true});
        else if (!tokens->dlosses || c.columns <= LEAST_CACHED * WIDEST<T>)
            launch_on_rows(queue, TokenLosses<T, 0, 512, 1>{c, *tokens, queue->fault});
        else if (c.columns <= MOST_CACHED * WIDEST<T>)
            launch_on_rows(queue, TokenLosses<T, MOST_CACHED, 512, 1>{c, *tokens, queue->fault});
        else
            launch_on_rows(queue, TokenLosses<T, MOST_CACHED, 1024, 4>{c, *tokens, queue->fault});
    });
}

void stc_cuda_order_by_target(const stc_cuda_queue *queue, int64_t count, stc_cuda_array targets,
                              int32_t *order) {
    launch(queue, OrderByTarget{count, targets, order}, count > 0,
           threads_for<OrderByTarget>(count));
}
