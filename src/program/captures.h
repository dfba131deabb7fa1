// Which of a program's executables an accelerator replays from captures.
//
// A capture holds addresses, and micro-batches that are in flight together have different ones. So
// each phase of an executable is captured once, for the arguments that it has most often, and with
// any others its kernels are launched one by one. How many captures there are then depends on
// neither the schedule nor the count of micro-batches.
#ifndef STC_PROGRAM_CAPTURES_H
#define STC_PROGRAM_CAPTURES_H

#include "model/compiled_model.h"
#include "program/assembler.h"
#include "program/auxiliary.h"

// Sets each section's `launching`, and lists the rank's `captured`. The arguments must have their
// addresses.
STC_MUST_USE stc_status stc_choose_captures(stc_assembler *assembler, stc_program *program,
                                            int rank);

// Adds what a rank captures of a program, to run it with any of the compiled models.
void stc_count_program_captures(const stc_rank_program *own, const stc_auxiliaries *auxiliaries,
                                const stc_compiled_model *const *compiled_models,
                                int compiled_count, stc_captures *captures);

#endif
