#ifndef TESTS_COLLECTIVES_RANKS_CASES_H
#define TESTS_COLLECTIVES_RANKS_CASES_H

#include "collectives/conformance.h"

typedef struct rank_case {
    const char *name;
    stc_status (*run)(stc_group *world);
    double timeout;
    enum { LEAVES, FINDS_IT_BROKEN, JUST_EXITS } ending;
} rank_case;

extern const rank_case rank_cases[];
extern const int rank_case_count;

#endif
