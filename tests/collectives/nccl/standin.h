// What a test controls and sees of the stand-in for NCCL. It runs on the runtime's stand-in, whose
// violations and planned faults it shares, and it joins threads or processes of one machine.
//
// It is as strict as NCCL is allowed to be:
//
// - A send holds up its stream until it has been received. Transfers match in order, and never end
//   if their counts or types differ. Only those of one group make progress together.
// - A group of receives alone takes one peer at a time, and not in the order of the calls.
// - A communicator runs its operations one at a time, whatever their streams.
// - Two communicators may have operations under way on one GPU only under
//   NCCL_LAUNCH_ORDER_IMPLICIT, which a process reads once, for its first communicator. They then
//   begin in the host's order. For odd seeds each also waits for the last to end, as before
//   CUDA 12.3.
// - Every call gives ncclInProgress, and its work reaches the stream only during a later poll.
// - The first transfer on an edge waits for the peer's host, and allocates. So does the first
//   gather or sum of each size, for which NCCL may pick an algorithm that it has not connected.
// - A sum of reals is a violation, since NCCL's order depends on the machine.
// - An operation that has failed, or whose peer is gone, ends only when it is aborted.
//
// standin_fail_call knows NCCL's functions, and "ncclKernel" for an operation that fails as it
// runs.
#ifndef STC_TESTS_NCCL_STANDIN_H
#define STC_TESTS_NCCL_STANDIN_H

#include "device/cuda/standin/standin.h"

// This thread's Nth ncclGroupStart from now, and its ncclGroupEnd, do nothing.
void standin_nccl_drop_group(int64_t nth);

// What ncclGetVersion gives from now on.
void standin_nccl_set_version(int version);

// Of this process. Each rank counts its own side.
typedef struct standin_nccl_counts {
    int64_t communicators; // a level
    int64_t communicators_made;
    int64_t connections; // of edges, and of collectives' algorithms
    int64_t transfers;   // calls of ncclSend and ncclRecv
    int64_t gathers;
    int64_t sums;
    int64_t grouped_receives; // kernels that have several receives, and no send

    // Among the connections, those for sends and receives; and those of them that are used again.
    int64_t edges;
    int64_t reused_edges;

    // A kernel has STANDIN_NCCL_CTAS thread blocks, or its communicator's maxCTAs if that is fewer.
    int64_t narrow_communicators; // those ever made that have fewer
    int most_ctas_of_a_receive;   // among kernels that only receive; 0 for none
    int fewest_ctas_of_a_gather;  // 0 for none
} standin_nccl_counts;

enum { STANDIN_NCCL_CTAS = 32 };

standin_nccl_counts standin_nccl_count(void);

#endif
