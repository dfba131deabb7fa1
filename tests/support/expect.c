#include "support/expect.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

void expect_ok(stc_status status, const char *call, const char *file, int line) {
    if (status) {
        cr_assert_fail("%s:%d: %s: %s", file, line, call, stc_status_message(status));
        abort();
    }
}

void expect_error(stc_status status, stc_code code, const char *words, const char *file, int line) {
    cr_assert(stc_status_code(status) == code && strstr(stc_status_message(status), words),
              "%s:%d: expected code %d with \"%s\", but got code %d with \"%s\"", file, line, code,
              words, stc_status_code(status), stc_status_message(status));
    stc_status_free(status);
}

void expect_close(const stc_tensor *actual, const stc_tensor *expected, double tolerance,
                  const char *what) {
    cr_assert(stc_type_equal(actual->type, expected->type), "%s is %s, not %s", what,
              stc_type_describe(actual->type).text, stc_type_describe(expected->type).text);
    int64_t count = stc_type_elements(expected->type);
    double largest = 1;
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(stc_tensor_get(expected, i)));
    for (int64_t i = 0; i < count; i++) {
        double a = stc_tensor_get(actual, i);
        double e = stc_tensor_get(expected, i);
        if (!(fabs(a - e) <= tolerance * largest))
            cr_assert_fail("%s: element %lld is %.17g, not %.17g", what, (long long)i, a, e);
    }
    if (tolerance == 0 && count)
        cr_assert(memcmp(actual->data, expected->data, (size_t)stc_type_bytes(actual->type)) == 0,
                  "%s differs in the sign of a zero", what);
}

double rounding_of(stc_dtype dtype) {
    if (dtype == STC_BF16 || dtype == STC_F16)
        return dtype == STC_BF16 ? 2 * 0x1p-7 : 2 * 0x1p-10;
    return dtype == STC_F64 ? 1e-13 : 1e-5;
}

void *lasting(int64_t bytes) {
    // Chained from here, so that the leak checker sees them as in use.
    struct block {
        struct block *next;
        max_align_t data[];
    };
    static _Atomic(struct block *) blocks;
    struct block *block = calloc(1, sizeof *block + (size_t)bytes);
    if (!block)
        abort();
    block->next = atomic_exchange(&blocks, block);
    return block->data;
}

stc_tensor lasting_tensor(stc_type type) {
    return (stc_tensor){type, lasting(stc_type_bytes(type))};
}

stc_tensor lasting_copy(const stc_tensor *tensor) {
    stc_tensor copy = lasting_tensor(tensor->type);
    memcpy(copy.data, tensor->data, (size_t)stc_type_bytes(copy.type));
    return copy;
}

stc_tensor random_tensor(stc_type type, uint64_t seed) {
    stc_tensor tensor = lasting_tensor(type);
    for (int64_t i = 0; i < stc_type_elements(type); i++)
        stc_tensor_set(&tensor, i, stc_random_normal(seed, (uint64_t)i));
    return tensor;
}

stc_tensor random_indices(stc_type type, int64_t limit, uint64_t seed) {
    stc_tensor tensor = lasting_tensor(type);
    for (int64_t i = 0; i < stc_type_elements(type); i++)
        stc_tensor_set(&tensor, i,
                       (double)(stc_random_derive(seed, (uint64_t)i) % (uint64_t)limit));
    return tensor;
}
