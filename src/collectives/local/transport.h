// The transport between the processes that stc_launch_ranks has started. It carries host memory,
// and so is also the side channel of NCCL on one machine.
#ifndef STC_COLLECTIVES_LOCAL_TRANSPORT_H
#define STC_COLLECTIVES_LOCAL_TRANSPORT_H

#include <stagecoach/ext/transport.h>

// `path` is that of the launcher's shared segment. It does not wait for the other ranks.
STC_MUST_USE stc_status stc_local_open(const char *path, int rank, stc_transport **out_transport);

// Whether every rank has opened its endpoint.
bool stc_local_is_complete(const stc_transport *transport);

// With `orderly`, this rank has met the others at the end of the job, so its exit is no failure of
// theirs.
void stc_local_close(stc_transport *transport, bool orderly);

#endif
