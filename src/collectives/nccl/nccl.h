// The NCCL transport, as the rest of the library sees it. It needs no header of NVIDIA's.
#ifndef STC_COLLECTIVES_NCCL_NCCL_H
#define STC_COLLECTIVES_NCCL_NCCL_H

#include "collectives/group.h"

// Puts the NCCL transport between a new group and the transport that it has, and makes the group
// its owner. Every rank of the group calls it, and all succeed or all fail.
STC_MUST_USE stc_status stc_nccl_attach(stc_group *group, int gpu);

#endif
