#include "device/cpu/kernels/rig.h"
#include "support/grid.h"

#include "base/integer.h"

#include <stagecoach/random.h>

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { GUARD_BYTE = 0xff }; // four of them are a NaN, so a stray read spoils the result too

// Filling and reading back every element would be most of the time under ThreadSanitizer.
#define BOOKKEEPING __attribute__((no_sanitize("thread")))

#define WHERE "%s, %d threads, case %d: "
#define WHERE_IS(rig) stc_isa_name((rig)->cpu.isa), (rig)->threads, (rig)->index

static void *guarded_bytes(test_rig *rig, int64_t bytes, bool is_scratch) {
    int64_t page = sysconf(_SC_PAGESIZE), usable = stc_round_up(bytes + 256, page);
    char *mapping =
        mmap(NULL, (size_t)(usable + 2 * page), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (rig->array_count == COUNT_OF(rig->arrays) || mapping == MAP_FAILED ||
        mprotect(mapping + page, (size_t)usable, PROT_READ | PROT_WRITE))
        cr_assert_fail(WHERE "no room for another array", WHERE_IS(rig));
    memset(mapping + page, GUARD_BYTE, (size_t)usable);
    char *data = mapping + page + (rig->threads == 2 ? 0 : usable - bytes);
    rig->arrays[rig->array_count++] =
        (guarded_array){mapping, data, (size_t)(usable + 2 * page), (size_t)bytes, is_scratch};
    return data;
}

float *blank_floats(test_rig *rig, int64_t count) {
    return guarded_bytes(rig, count * (int64_t)sizeof(float), false);
}

BOOKKEEPING float *random_floats(test_rig *rig, int64_t count, float low, float high) {
    float *array = blank_floats(rig, count);
    uint64_t key = stc_random_derive((uint64_t)rig->index, rig->draws++);
    for (int64_t i = 0; i < count; i++)
        array[i] = low + (high - low) * ((float)stc_random_bits(key, (uint32_t)i) * 0x1p-32F);
    return array;
}

float *copied_floats(test_rig *rig, int64_t count, const float *from) {
    return memcpy(blank_floats(rig, count), from, (size_t)count * sizeof(float));
}

uint64_t *random_keys(test_rig *rig, int64_t count) {
    uint64_t *keys = guarded_bytes(rig, count * (int64_t)sizeof *keys, false);
    for (int64_t i = 0; i < count; i++)
        keys[i] = stc_random_derive((uint64_t)rig->index, rig->draws++);
    return keys;
}

double *zero_doubles(test_rig *rig, int64_t count) {
    int64_t bytes = count * (int64_t)sizeof(double);
    return memset(guarded_bytes(rig, bytes, true), 0, (size_t)bytes);
}

void provide_workspace(test_rig *rig, int64_t bytes) {
    if (bytes % 64)
        cr_assert_fail(WHERE "the workspace is not whole cache lines", WHERE_IS(rig));
    rig->cpu.workspace = guarded_bytes(rig, bytes * rig->threads, true);
    rig->cpu.workspace_bytes = bytes;
}

const float *make_addend(test_rig *rig, int kind, int64_t count, float *output,
                         const float **out_values) {
    *out_values = kind == 0 ? random_floats(rig, count, 0, 0) : random_floats(rig, count, -1, 1);
    if (kind == 1)
        return memcpy(output, *out_values, (size_t)count * sizeof(float));
    return kind == 0 ? NULL : *out_values;
}

void expect_near(const test_rig *rig, const char *what, int64_t at, float actual, double expected,
                 double tolerance) {
    if (actual != expected && !(fabs(actual - expected) <= tolerance))
        cr_assert_fail(WHERE "%s[%lld] is %.9g, not %.9g within %.2g", WHERE_IS(rig), what,
                       (long long)at, actual, expected, tolerance);
}

BOOKKEEPING static uint32_t bits_of(const float *x) {
    uint32_t bits = 0;
    memcpy(&bits, x, sizeof bits);
    return bits;
}

BOOKKEEPING void expect_same_bits(const test_rig *rig, const char *what, int64_t count,
                                  const float *actual, const float *expected) {
    for (int64_t i = 0; i < count; i++)
        if (bits_of(actual + i) != bits_of(expected + i))
            cr_assert_fail(WHERE "%s[%lld] is %a, not %a", WHERE_IS(rig), what, (long long)i,
                           actual[i], expected[i]);
}

void expect_nan(const test_rig *rig, const char *what, int64_t at, float actual) {
    if (!isnan(actual))
        cr_assert_fail(WHERE "%s[%lld] is %g, not NaN", WHERE_IS(rig), what, (long long)at, actual);
}

static bool is_guard(const char *begin, const char *end) {
    return begin == end ||
           ((unsigned char)*begin == GUARD_BYTE && !memcmp(begin, begin + 1, end - begin - 1));
}

// Checks the guards, frees the arrays, and returns a digest of what they held.
BOOKKEEPING static uint64_t release_arrays(test_rig *rig) {
    uint64_t digest = 0;
    int64_t page = sysconf(_SC_PAGESIZE);
    for (int i = 0; i < rig->array_count; i++) {
        const guarded_array *array = &rig->arrays[i];
        if (!is_guard(array->mapping + page, array->data) ||
            !is_guard(array->data + array->bytes, array->mapping + array->mapping_bytes - page))
            cr_assert_fail(WHERE "something wrote outside array %d", WHERE_IS(rig), i);
        for (size_t at = 0; at < array->bytes && !array->is_scratch; at += sizeof(float)) {
            const float *x = (const float *)(array->data + at);
            digest = (digest ^ digest >> 29) * 0x9e3779b97f4a7c15U + (isnan(*x) ? 1 : bits_of(x));
        }
        munmap(array->mapping, array->mapping_bytes);
    }
    return digest;
}

// The last cases are mostly the ones large enough for threads to share, so none of them is left
// out.
static int next_case(int index, int cases) {
    enum { LAST = 12 };
    int next = grid_next_for_races(index);
    return next < cases - LAST ? next : (int)fmax(index + 1, cases - LAST);
}

void on_every_cpu(int cases, void (*check)(test_rig *rig)) {
    static const int threads[] = {1, 2, 3, 8};
    stc_pool *pools[COUNT_OF(threads)];
    for (int i = 0; i < COUNT_OF(threads); i++)
        cr_assert(!stc_pool_create(&(stc_pool_options){.threads = threads[i]}, &pools[i]));
    for (int set = 0; stc_isa_at(set); set++) {
        for (int index = 0; index < cases; index = next_case(index, cases)) {
            uint64_t alone = 0;
            for (int i = 0; i < COUNT_OF(threads) - (set > 0); i++) {
                test_rig rig = {{stc_isa_at(set), pools[i], NULL, 0}, .index = index};
                rig.threads = threads[i];
                check(&rig);
                uint64_t digest = release_arrays(&rig);
                alone = i == 0 ? digest : alone;
                if (digest != alone)
                    cr_assert_fail(WHERE "the bits differ from one thread's", WHERE_IS(&rig));
            }
        }
    }
    for (int i = 0; i < COUNT_OF(threads); i++)
        stc_pool_destroy(pools[i]);
}
