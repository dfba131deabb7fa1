#ifndef TESTS_COLLECTIVES_RANKS_CASES_H
#define TESTS_COLLECTIVES_RANKS_CASES_H

#include "collectives/conformance.h"

typedef struct rank_case {
    const char *name;
    stc_status (*run)(stc_group *world);
    double timeout;
    enum { LEAVES, FINDS_IT_BROKEN, JUST_EXITS } ending;
} rank_case;

// These need three ranks and a timeout of 2 seconds, and serve a world of threads too.
stc_status find_a_stuck_trainer(stc_group *world);
stc_status outwait_a_trainer_that_loads(stc_group *world);

extern const rank_case rank_cases[];
extern const int rank_case_count;

#endif
