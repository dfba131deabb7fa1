#include "device/cuda/kernels/pad.h"

#include "device/cuda/kernels/common/vector.cuh"

namespace stc {
namespace {

// The rows of the two sides are not aligned alike. Each thread stores 16 aligned bytes of the flat
// destination, and gathers them two at a time, which the cache turns into whole lines.
struct Pad {
    static constexpr int N = 8;
    stc_cuda_rows to, from;

    struct alignas(16) Units {
        uint16_t at[N];
    };

    __device__ void operator()(Span span) const {
        int64_t columns = to.row_bytes / 2;
        int64_t row = span.at / columns;
        int64_t column = span.at - row * columns;
        int64_t source_columns = from.row_bytes / 2;
        int64_t source_stride = from.repeated ? 0 : source_columns;
        const uint16_t *source = static_cast<const uint16_t *>(from.data);

        // All but the ends of rows. It spares each element its own checks and address.
        if (span.count == N && row < from.count && column + N <= smaller(columns, source_columns))
            return store(
                static_cast<bf16 *>(to.data) + span.at, N,
                load<N>(static_cast<const bf16 *>(from.data) + row * source_stride + column, N));

        Units units;
        for (int i = 0; i < N; i++) {
            bool inside = i < span.count && row < from.count && column < source_columns;
            units.at[i] = inside ? source[row * source_stride + column] : uint16_t(0);
            if (++column == columns) {
                column = 0;
                row++;
            }
        }

        uint16_t *destination = static_cast<uint16_t *>(to.data) + span.at;
        if (span.count == N && reinterpret_cast<uintptr_t>(destination) % sizeof units == 0) {
            *reinterpret_cast<Units *>(destination) = units;
            return;
        }
        for (int i = 0; i < N; i++)
            if (i < span.count)
                destination[i] = units.at[i];
    }
};

} // namespace
} // namespace stc

void stc_cuda_pad(const stc_cuda_queue *queue, stc_cuda_rows to, stc_cuda_rows from) {
    stc::for_each_span(queue, 1, to.count * to.row_bytes / 2, stc::Pad{to, from});
}
