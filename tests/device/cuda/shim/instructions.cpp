// Shuffles, and what kernels/instructions.cuh has in PTX. The layouts are written as the PTX manual
// gives them, by the element and not by the word, and share nothing with the kernels'.
#include "device/cuda/shim/grid.h"

#include "device/cuda/kernels/common/instructions.cuh"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <float.h>
#include <math.h>
#include <string.h>

using shim::LANES;

namespace {

struct Shuffle {
    uint64_t given, taken;
    int source;
};

void shuffle(void *const operands[LANES]) {
    for (int lane = 0; lane < LANES; lane++) {
        auto &own = *static_cast<Shuffle *>(operands[lane]);
        own.taken = static_cast<Shuffle *>(operands[unsigned(own.source) % LANES])->given;
    }
}

struct Load {
    const uint16_t *row;
    uint32_t *words;
};

// ldmatrix.m8n8.x4: four neighbouring lanes get a row of each matrix, or with .trans a column.
template <bool TRANSPOSED> void load(void *const operands[LANES]) {
    for (int matrix = 0; matrix < 4; matrix++) {
        uint16_t elements[8][8];
        for (int row = 0; row < 8; row++)
            memcpy(elements[row], static_cast<Load *>(operands[8 * matrix + row])->row, 16);
        for (int lane = 0; lane < LANES; lane++) {
            int line = lane / 4, first = lane % 4 * 2;
            uint32_t low = TRANSPOSED ? elements[first][line] : elements[line][first];
            uint32_t high = TRANSPOSED ? elements[first + 1][line] : elements[line][first + 1];
            static_cast<Load *>(operands[lane])->words[matrix] = low | high << 16;
        }
    }
}

template <bool TRANSPOSED> void meet_to_load(uint32_t *words, const void *row) {
    shim::require_shared(row);
    Load operand = {static_cast<const uint16_t *>(row), words};
    shim::meet_warp(load<TRANSPOSED>, &operand, 0);
}

template <class T> struct Matmul {
    T a[8], b[4];
    float *c;
};

// mma.m16n8k16.row.col
template <class T> void multiply(void *const operands[LANES]) {
    float a[16][16], b[16][8], d[16][8] = {};
    for (int lane = 0; lane < LANES; lane++) {
        const auto &own = *static_cast<Matmul<T> *>(operands[lane]);
        int group = lane >> 2, member = lane % 4;
        for (int i = 0; i < 8; i++) {
            int row = i < 2 || (i >= 4 && i < 6) ? group : group + 8;
            a[row][member * 2 + (i & 1) + (i >= 4 ? 8 : 0)] = float(own.a[i]);
        }
        for (int i = 0; i < 4; i++)
            b[member * 2 + (i & 1) + (i >= 2 ? 8 : 0)][group] = float(own.b[i]);
    }
    for (int row = 0; row < 16; row++)
        for (int k = 0; k < 16; k++)
            for (int column = 0; column < 8; column++)
                d[row][column] += a[row][k] * b[k][column];
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < 4; i++)
            static_cast<Matmul<T> *>(operands[lane])->c[i] +=
                d[(lane >> 2) + (i >= 2 ? 8 : 0)][lane % 4 * 2 + (i & 1)];
}

template <class T> void meet_to_multiply(float *c, const uint32_t *a, uint32_t b0, uint32_t b1) {
    Matmul<T> operand;
    const uint32_t b[2] = {b0, b1};
    memcpy(static_cast<void *>(operand.a), a, sizeof operand.a);
    memcpy(static_cast<void *>(operand.b), b, sizeof operand.b);
    operand.c = c;
    shim::meet_warp(multiply<T>, &operand, 0);
}

} // namespace

uint64_t shim::shuffle_bits(unsigned mask, uint64_t bits, int source, int line) {
    if (mask != UINT32_MAX)
        complain("the shim has shuffles for whole warps only");
    Shuffle operand = {bits, 0, source};
    meet_warp(shuffle, &operand, line);
    return operand.taken;
}

namespace stc {

float power_of_two(float x) {
    return x < FLT_MIN_EXP - 1 ? 0 : exp2f(x);
}

void start_copy(void *to, const void *from) {
    shim::require_shared(to);
    if (uintptr_t(from) % 16)
        shim::complain("the source of a copy is not aligned to 16 bytes");
    shim::defer_copy(to, from);
}

void finish_copies() {
    shim::complete_copies();
}

void load_matrices(uint32_t (&words)[4], const void *row) {
    meet_to_load<false>(words, row);
}

void load_transposed(uint32_t (&words)[4], const void *row) {
    meet_to_load<true>(words, row);
}

void multiply_bf16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    meet_to_multiply<__nv_bfloat16>(c, a, b0, b1);
}

void multiply_f16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    meet_to_multiply<__half>(c, a, b0, b1);
}

} // namespace stc
