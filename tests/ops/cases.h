// A small graph for every op and every form of it.
#ifndef TESTS_OPS_CASES_H
#define TESTS_OPS_CASES_H

#include "support/rig.h"

typedef struct sizes {
    int64_t rows, length, channels, other;
} sizes;

extern const int op_case_count;

// Records case `index` into a rig of `s.rows` rows, and returns its output.
stc_value record_op_case(rig *r, int index, sizes s, const char **out_name);

#endif
