// Lets an accelerator's offloading run beside its compute.
#ifndef STC_PROGRAM_OVERLAP_H
#define STC_PROGRAM_OVERLAP_H

#include "program/assembler.h"

// How many instructions a copy may begin early: about two layers' worth. To allow for that, and
// for ending late, a buffer that has crossed the bus keeps its address for twice as many.
enum { STC_OVERLAP_SLACK = 8 };

// Turns each COPY, whose arguments have their addresses, into an ASYNC_COPY as early and a
// WAIT_COPY as late as the instructions around it allow:
//
//     before                  RUN, COPY in,   RUN, COPY out,       RUN
//     after    ASYNC_COPY in, RUN, WAIT_COPY, RUN, ASYNC_COPY out, RUN, WAIT_COPY
STC_MUST_USE stc_status stc_overlap_copies(stc_assembler *assembler, stc_needs *needs);

#endif
