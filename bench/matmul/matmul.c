// Times the packed matmul against OpenBLAS on one thread, at the shapes of a transformer's layers.
//
//     bench_product [WORKLOAD]
//
// As in training, activations are warm, while weights and their gradients come from memory: each
// call takes the next stretch of a store much larger than the caches. The two libraries take turns,
// and each is given its best turn. The exit status is 1 if they disagree on a result.
#include "base/integer.h"
#include "base/memory.h"
#include "device/cpu/kernels/kernels.h"

#include <stagecoach/random.h>

#include <cblas.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { STORE_FLOATS = 96 << 20, ARRAY_FLOATS = 40 << 20, WORKSPACE_BYTES = 4 << 20 };
enum { LEAST_TURNS = 5, FLOP_PER_TURN = 200 << 20 };
static const double seconds_per_shape = 0.4;

static const struct workload {
    const char *name;
    int64_t tokens, width, vocabulary;
} workloads[] = {{"tiny", 64, 128, 256}, {"small", 256, 384, 4096}, {"gpt2", 128, 768, 50257}};

// y (tokens, out) = x (tokens, in) W. A tied head holds W as (out, in), and the others as (in,
// out).
typedef struct linear_layer {
    const char *name;
    int64_t tokens, in, out;
    bool tied;
} linear_layer;

typedef enum matmul_form {
    FORWARD,
    INPUT_GRADIENT,
    WEIGHT_GRADIENT,
    NOT_PREPACKED,
    FORMS
} matmul_form;

typedef struct bench {
    stc_cpu cpu;
    float *store;
    int64_t stored; // where the next cold operand starts
    float *left, *right, *ours, *theirs;
} bench;

// The matmul of one form. Its cold operand is c if it has an addend, and b otherwise.
static stc_cpu_matmul describe(const bench *b, linear_layer layer, matmul_form form) {
    stc_cpu_matmul matmul = {.c = b->ours};
    if (form == WEIGHT_GRADIENT) {
        matmul.m = layer.tied ? layer.out : layer.in;
        matmul.n = layer.tied ? layer.in : layer.out;
        matmul.k = layer.tokens;
        matmul.a = (stc_matrix){b->left, 1, matmul.m};
        matmul.b = (stc_matrix){b->right, matmul.n, 1};
        matmul.addend = matmul.c;
        return matmul;
    }
    bool forward = form == FORWARD || (form == NOT_PREPACKED && layer.tied);
    bool transposed = forward == layer.tied;
    matmul.m = layer.tokens;
    matmul.n = forward ? layer.out : layer.in;
    matmul.k = forward ? layer.in : layer.out;
    matmul.a = (stc_matrix){b->left, matmul.k, 1};
    matmul.b =
        transposed ? (stc_matrix){b->right, 1, matmul.k} : (stc_matrix){b->right, matmul.n, 1};
    matmul.prepacked_b = transposed && form != NOT_PREPACKED ? b->store : NULL;
    return matmul;
}

static void multiply_with_openblas(const stc_cpu *cpu, const stc_cpu_matmul *matmul) {
    (void)cpu;
    stc_matrix a = matmul->a, b = matmul->b;
    cblas_sgemm(CblasRowMajor, a.column_stride == 1 ? CblasNoTrans : CblasTrans,
                b.column_stride == 1 ? CblasNoTrans : CblasTrans, (int)matmul->m, (int)matmul->n,
                (int)matmul->k, 1, a.data, (int)(a.row_stride * a.column_stride), b.data,
                (int)(b.row_stride * b.column_stride), matmul->addend ? 1 : 0, matmul->c,
                (int)matmul->n);
}

static bool results_agree(const bench *b, stc_cpu_matmul matmul) {
    int64_t count = matmul.m * matmul.n;
    memcpy(b->ours, b->right, (size_t)count * sizeof(float));
    memcpy(b->theirs, b->right, (size_t)count * sizeof(float));
    if (matmul.prepacked_b)
        stc_cpu_prepack(&b->cpu, matmul.k, matmul.n, matmul.b, b->store);
    stc_cpu_multiply(&b->cpu, &matmul);
    matmul.c = b->theirs;
    multiply_with_openblas(&b->cpu, &matmul);

    // The operands are within 1, so rounding leaves an error of about k * 2^-24.
    for (int64_t i = 0; i < count; i++)
        if (!(fabsf(b->ours[i] - b->theirs[i]) <= 5e-7F * (float)matmul.k))
            return false;
    return true;
}

// Time on the processor, so that other programs on the machine count against neither side.
static double thread_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static float *take_cold(bench *b, int64_t floats) {
    floats = stc_round_up(floats, 1024);
    if (b->stored + floats > STORE_FLOATS)
        b->stored = 0;
    b->stored += floats;
    return b->store + b->stored - floats;
}

// GFLOP/s over one turn. Any floats will do for a prepacked b, when only the time matters.
static double time_turn(bench *b, stc_cpu_matmul matmul,
                        void (*multiply)(const stc_cpu *, const stc_cpu_matmul *)) {
    int64_t flop = 2 * matmul.m * matmul.n * matmul.k;
    int64_t calls = stc_divide_up(FLOP_PER_TURN, flop);
    int64_t b_floats = stc_cpu_prepack_bytes(b->cpu.isa, matmul.k, matmul.n) / 4;
    double start = thread_seconds();
    for (int64_t call = 0; call < calls; call++) {
        if (matmul.addend)
            matmul.addend = matmul.c = take_cold(b, matmul.m * matmul.n);
        else
            matmul.b.data = take_cold(b, b_floats);
        if (matmul.prepacked_b)
            matmul.prepacked_b = matmul.b.data;
        multiply(&b->cpu, &matmul);
    }
    return (double)(calls * flop) / (thread_seconds() - start) * 1e-9;
}

// Prints a row of the table, and returns whether its results were right.
static bool compare_layer(bench *b, const char *workload, linear_layer layer, double *least_ratio) {
    bool right = true;
    printf("| `%s` %s | %d, %d, %d |", workload, layer.name, (int)layer.tokens, (int)layer.in,
           (int)layer.out);
    for (matmul_form form = FORWARD; form < FORMS; form++) {
        stc_cpu_matmul matmul = describe(b, layer, form);
        if (!results_agree(b, matmul)) {
            printf(" wrong result |");
            right = false;
            continue;
        }
        double ours = 0, theirs = 0, end = thread_seconds() + seconds_per_shape;
        for (int turn = 0; turn < LEAST_TURNS || thread_seconds() < end; turn++) {
            ours = fmax(ours, time_turn(b, matmul, stc_cpu_multiply));
            theirs = fmax(theirs, time_turn(b, matmul, multiply_with_openblas));
        }
        printf(" %.0f / %.0f = %.2f |", ours, theirs, ours / theirs);
        *least_ratio = fmin(*least_ratio, ours / theirs);
    }
    printf("\n");
    return fflush(stdout) == 0 && right;
}

static bool compare_workload(bench *b, const struct workload *workload, double *least_ratio) {
    int64_t tokens = workload->tokens, width = workload->width;
    const linear_layer layers[] = {
        {"attention in", tokens, width, 3 * width, false},
        {"attention out", tokens, width, width, false},
        {"MLP up", tokens, width, 4 * width, false},
        {"MLP down", tokens, 4 * width, width, false},
        {"tied head", tokens, width, workload->vocabulary, true},
    };
    bool right = true;
    for (size_t i = 0; i < sizeof layers / sizeof *layers; i++)
        right &= compare_layer(b, workload->name, layers[i], least_ratio);
    return right;
}

static int compare(bench *b, const struct workload *first, const struct workload *end) {
    openblas_set_num_threads(1);
    printf("GFLOP/s on one thread: Stagecoach (%s) / %s (core type %s)\n\n",
           stc_isa_name(b->cpu.isa), openblas_get_config(), openblas_get_corename());
    printf("| layer | tokens, in, out | forward | input gradient | weight gradient "
           "| transposed, not prepacked |\n| --- | --- | --- | --- | --- | --- |\n");
    bool right = true;
    double least_ratio = INFINITY;
    for (const struct workload *workload = first; workload < end; workload++)
        right &= compare_workload(b, workload, &least_ratio);
    printf("\nLeast ratio: %.2f\n", least_ratio);
    return right ? 0 : 1;
}

// Every array is a part of `memory`, which starts as random numbers between -1 and 1.
static bench make_bench(stc_pool *pool, float *memory, int64_t floats) {
    for (int64_t i = 0; i < floats; i++)
        memory[i] = (float)stc_random_bits(1, (uint32_t)i) * 0x1p-31F - 1;
    bench b = {.store = memory, .left = memory + STORE_FLOATS};
    b.right = b.left + ARRAY_FLOATS;
    b.ours = b.right + ARRAY_FLOATS;
    b.theirs = b.ours + ARRAY_FLOATS;
    b.cpu = (stc_cpu){stc_isa_at(0), pool, (char *)(b.theirs + ARRAY_FLOATS), WORKSPACE_BYTES};
    return b;
}

int main(int count, char **arguments) {
    const struct workload *first = workloads, *end = first + sizeof workloads / sizeof *workloads;
    while (count == 2 && first < end && strcmp(first->name, arguments[1]) != 0)
        first++;
    if (count > 2 || first == end) {
        fputs("usage: bench_product [tiny | small | gpt2]\n", stderr);
        return 2;
    }
    int64_t floats = STORE_FLOATS + 4 * (int64_t)ARRAY_FLOATS, bytes = 4 * floats + WORKSPACE_BYTES;
    float *memory = stc_allocate_pages(bytes);
    stc_pool *pool = NULL;
    stc_status status = stc_pool_create(&(stc_pool_options){.threads = 1}, &pool);
    int exit_status = 2;
    if (memory && !status) {
        bench b = make_bench(pool, memory, floats);
        exit_status = compare(&b, first, count == 2 ? first + 1 : end);
    } else {
        fputs("bench_product needs 1 GiB of memory\n", stderr);
    }
    stc_status_free(status);
    stc_pool_destroy(pool);
    stc_free_pages(memory, bytes);
    return exit_status;
}
