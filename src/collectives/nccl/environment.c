// A rank has several communicators at work. If two GPUs start their kernels in different orders,
// and neither has room for both, each waits for the other. The variable makes a GPU start them in
// the host's order; before CUDA 12.3, each also waits for the one before it to end.
//
// Our order is safe under both. The verifier proves a plan with a rank's transfers run one at a
// time, and all replicas have their collectives at the same places among those.
#include "collectives/nccl/environment.h"

#include "collectives/launch/variables.h"

stc_status stc_nccl_order_launches(void) {
    return stc_set_default_variable("NCCL_LAUNCH_ORDER_IMPLICIT", "1");
}
