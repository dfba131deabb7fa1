// What tests ask of a run's folder. Everything lives until the test ends.
#ifndef STC_TESTS_CLI_RUNS_H
#define STC_TESTS_CLI_RUNS_H

#include "cli/command.h"

// The names in its checkpoints/ that are not hidden, in order, as "step-2 step-10".
const char *steps_of(const char *run);

// 0 for none.
int newest_step_of(const char *run);

// The whole lines in its metrics.jsonl, which may be missing or growing.
int lines_of(const char *run);

// Makes `run` as `whole` would be had it been killed after saving `step`, with its later lines.
void copy_as_killed(const char *whole, const char *run, int step);

// Every file of each must be in the other, with the same bytes.
void expect_same_folder(const char *one, const char *other);

// The same model/, and the same lines of metrics but for their times.
void expect_same_run(const char *run, const char *other);

// Resumes a run that has saved step 6 and logged all its 12. Gives the most by which a loss then
// differs from the one that was logged.
double worst_error_on_resuming(const char *run, const char *options);

// Runs a program of the system's, which must succeed.
void must_run(const char *program, const char *format, ...) STC_PRINTF(2);

// Each waits up to a minute. The last two are of the folder "run", and the last gives the step.
bool await_path(const char *path);
bool await_lines(int count);
int await_a_saved_step(void);

#endif
