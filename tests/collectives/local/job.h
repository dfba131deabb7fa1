// Launches a job from a test that is in a scratch folder.
#ifndef TESTS_COLLECTIVES_LOCAL_JOB_H
#define TESTS_COLLECTIVES_LOCAL_JOB_H

#include "io/scratch.h"

typedef struct job_outcome {
    int exit_status;
    char error[512];     // the launcher's own
    const char *printed; // on stdout, by all ranks
    int passed;          // how many lines of that are "ok"
} job_outcome;

job_outcome job_launch(int ranks, char *const *words);

#define LAUNCH(ranks, ...) job_launch((ranks), (char *[]){__VA_ARGS__, NULL})

// Every rank must print "ok", and exit with 0.
void job_must_pass(job_outcome outcome, int ranks, const char *name);

#endif
