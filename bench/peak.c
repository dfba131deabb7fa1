// Measures the most float32 arithmetic that some threads can do at once, and prints it as JSON.
//
//     peak THREADS
//
// machine.py compiles it for the processor at hand. Each thread runs multiply-adds on the widest
// vectors, with nothing to load.
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// SUMS covers the latency of every unit, and leaves two registers for the factors.
#if defined(__AVX512F__)
enum { LANES = 16, SUMS = 16 };
#elif defined(__AVX__)
enum { LANES = 8, SUMS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, SUMS = 24 };
#else
enum { LANES = 4, SUMS = 12 };
#endif

enum { MOST_THREADS = 256, TURNS = 20, STEPS = 1 << 23 };

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void multiply_and_add(void) {
    volatile float unknown = 0.5F; // so that the compiler has to do the arithmetic
    vector factor = (vector){0} + unknown, term = (vector){0} + unknown, sums[SUMS];
    for (int i = 0; i < SUMS; i++)
        sums[i] = (vector){0} + unknown;
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
        for (int i = 0; i < SUMS; i++)
            sums[i] = sums[i] * factor + term;
    }
    vector total = {0};
#pragma GCC unroll 24
    for (int i = 0; i < SUMS; i++)
        total += sums[i];
    volatile vector kept = total;
    (void)kept;
}

// Gives the seconds of the quickest turn. A turn lasts until every thread has done its part, so
// threads that share a core are not counted twice.
static double take_turns(pthread_barrier_t *barrier) {
    double least = INFINITY;
    for (int turn = 0; turn < TURNS; turn++) {
        double start = seconds_now();
        pthread_barrier_wait(barrier);
        multiply_and_add();
        pthread_barrier_wait(barrier);
        least = fmin(least, seconds_now() - start);
    }
    return least;
}

static void *help(void *barrier) {
    take_turns(barrier);
    return NULL;
}

int main(int count, char **arguments) {
    long threads = count == 2 ? strtol(arguments[1], NULL, 10) : 0;
    if (threads < 1 || threads > MOST_THREADS) {
        fprintf(stderr, "usage: peak THREADS, from 1 to %d\n", MOST_THREADS);
        return 2;
    }
    static pthread_barrier_t barrier;
    pthread_t helpers[MOST_THREADS];
    int error = pthread_barrier_init(&barrier, NULL, (unsigned)threads);
    for (int i = 1; !error && i < threads; i++)
        error = pthread_create(&helpers[i], NULL, help, &barrier);
    if (error) {
        fprintf(stderr, "peak: cannot start %ld threads\n", threads);
        return 1;
    }
    double flops = 2.0 * LANES * SUMS * STEPS * (double)threads / take_turns(&barrier);
    for (int i = 1; i < threads; i++)
        pthread_join(helpers[i], NULL);
    printf("{\"flops\": %.0f}\n", flops);
    return 0;
}
