// Lets an accelerator's offloading run beside its compute.
#ifndef STC_PROGRAM_OVERLAP_H
#define STC_PROGRAM_OVERLAP_H

#include "program/program.h"

// How many instructions a copy may begin early: about two layers' worth. To allow for that, and
// for ending late, the emitter holds back the reuse of a buffer that has crossed the bus.
enum { STC_OVERLAP_SLACK = 8 };

// Turns each COPY, whose arguments have their addresses, into an ASYNC_COPY as early and a
// WAIT_COPY as late as the instructions around it allow:
//
//     before                  RUN, COPY in,   RUN, COPY out,       RUN
//     after    ASYNC_COPY in, RUN, WAIT_COPY, RUN, ASYNC_COPY out, RUN, WAIT_COPY
STC_MUST_USE stc_status stc_overlap_copies(stc_rank_program *own, stc_heap *program_heap,
                                           stc_heap *scratch);

#endif
