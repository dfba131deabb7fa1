// What is known of the ranks when a deadline has passed, as a few sentences however many they are.
// Those that explain the wait come first, each in full, and the rest are listed by their state:
//
//     Rank 1 is waiting for rank 2 to send in a barrier. Rank 2 has been silent for 2.1 s (stage 2,
//     micro-batch 0, forward of layer 'head'). Ranks 3-511 are waiting.
#ifndef STC_COLLECTIVES_HEALTH_TIMEOUT_REPORT_H
#define STC_COLLECTIVES_HEALTH_TIMEOUT_REPORT_H

#include <stagecoach/ext/transport.h>

typedef struct stc_timeout_report {
    int size;
    stc_rank_health *ranks; // by rank; NULL if there is nothing to tell
} stc_timeout_report;

// It is empty if the transport has no `query_health`, or there is no memory.
stc_timeout_report stc_timeout_report_collect(stc_transport *transport, double timeout);

// Takes an error and a report, and gives the error with the sentences after its message. They leave
// out the rank `own`, and begin with the one that it is waiting for. It may be -1.
STC_MUST_USE stc_status stc_timeout_report_append(stc_timeout_report report, int own,
                                                  stc_status error);

// Both, if `status` is a deadline that has passed on this rank. Deadlines tend to pass together,
// and a failure cuts a query short, so if a rank has failed by then it gives that rank's cause.
STC_MUST_USE stc_status stc_timeout_explain(stc_transport *transport, double timeout,
                                            stc_status status);

#endif
