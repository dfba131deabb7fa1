// The shim alone: this file takes the place of the runtime's stand-in.
#include "device/cuda/shim/launch.h"
#include "device/cuda/shim/mistakes.h"

#include <criterion/criterion.h>
#include <string.h>

static shim_launch *launched;

int stand_in_launch(void *stream, shim_launch *launch) {
    (void)stream;
    launched = launch;
    return 0;
}

typedef struct outcome {
    const char *complaint;
    int wrong; // elements
} outcome;

static outcome reverse(mistake m, uint64_t seed) {
    _Alignas(16) float x[REVERSED_COUNT], y[REVERSED_COUNT] = {0};
    for (int i = 0; i < REVERSED_COUNT; i++)
        x[i] = (float)i;
    launch_reversal(m, x, y);
    outcome result = {launched->run(launched, seed), 0};
    launched->destroy(launched);
    for (int i = 0; i < REVERSED_COUNT; i++)
        result.wrong += y[i] != x[REVERSED_COUNT - 4 - i / 4 * 4 + i % 4];
    return result;
}

Test(shim, runs_a_sound_kernel_and_spoils_a_race_under_every_seed) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        outcome sound = reverse(NO_MISTAKE, seed);
        cr_assert(!sound.complaint && !sound.wrong);
        cr_assert_gt(reverse(NO_BARRIER, seed).wrong, 0);
        cr_assert_eq(reverse(NO_WAIT_FOR_COPY, seed).wrong, REVERSED_COUNT);
    }
}

Test(shim, complains_of_what_a_gpu_would_not_forgive_and_then_goes_on) {
    static const struct {
        mistake mistake;
        const char *words;
    } cases[] = {
        {BARRIER_IN_BRANCH, "not all threads of a block reached the same barrier"},
        {SHUFFLE_IN_BRANCH, "not all lanes of a warp reached the same instruction"},
        {MISALIGNED_LOAD, "an access is not aligned to its type"},
        {MISALIGNED_COPY, "the source of a copy is not aligned"},
        {MATRIX_IN_GLOBAL_MEMORY, "not 16 aligned bytes of shared memory"},
        {TOO_MANY_THREADS, "more threads than the launch bounds allow"},
        {SHARED_LIMIT_NOT_RAISED, "more shared memory than the kernel's attribute allows"},
        {EMPTY_GRID, "the grid is empty"},
#ifndef __SANITIZE_ADDRESS__ // which would end the test first
        {WRITE_PAST_SHARED_MEMORY, "wrote past the end of its shared memory"},
#endif
    };
    for (int i = 0; i < STC_COUNT(cases); i++) {
        const char *complaint = reverse(cases[i].mistake, (uint64_t)i).complaint;
        cr_expect(complaint && strstr(complaint, cases[i].words) && strstr(complaint, "Reverse"),
                  "\"%s\" lacks \"%s\"", complaint ? complaint : "", cases[i].words);
        outcome next = reverse(NO_MISTAKE, 0);
        cr_assert(!next.complaint && !next.wrong);
    }
}
