#include "io/data/shuffle.h"

#include <stagecoach/random.h>

enum { ROUNDS = 8 };

// A Feistel network permutes the numbers of 2 * half_bits bits, whatever its round function.
static uint64_t permute(uint64_t key, int half_bits, uint64_t number) {
    uint64_t mask = (UINT64_C(1) << half_bits) - 1;
    uint64_t left = number >> half_bits;
    uint64_t right = number & mask;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t mixed = left ^ (stc_random_derive(key, right * ROUNDS + round) & mask);
        left = right;
        right = mixed;
    }
    return left << half_bits | right;
}

// Following a cycle until it comes back below `count` permutes the smaller range too.
int64_t stc_shuffle(uint64_t key, int64_t count, int64_t index) {
    int half_bits = 3; // narrower halves mix poorly
    while (half_bits < 31 && INT64_C(1) << 2 * half_bits < count)
        half_bits++;
    uint64_t number = (uint64_t)index;
    do
        number = permute(key, half_bits, number);
    while (number >= (uint64_t)count);
    return (int64_t)number;
}
