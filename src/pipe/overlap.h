// Lets an accelerator's offloading run beside its compute.
#ifndef STC_PIPE_OVERLAP_H
#define STC_PIPE_OVERLAP_H

#include "pipe/plan.h"

// How many instructions a copy may begin early: about two layers' worth. To make room for that, and
// for ending late, the emitter holds back the reuse of a buffer that has crossed the bus.
enum { STC_OVERLAP_SLACK = 8 };

// Turns each COPY, whose operands have their addresses, into a SHIP as early and a LAND as late as
// the instructions around it allow:
//
//     before             RUN, COPY in, RUN, COPY out, RUN
//     after     SHIP in, RUN, LAND,    RUN, SHIP out, RUN, LAND
STC_MUST_USE stc_status stc_overlap_copies(stc_rank_plan *own, stc_heap *plan_heap,
                                           stc_heap *scratch);

#endif
