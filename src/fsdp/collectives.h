// What a unit sends between its replicas, as auxiliaries. Gathers are the differentiable all-gather
// op, and reductions are the nodes that its gradient rule emits.
#ifndef STC_FSDP_COLLECTIVES_H
#define STC_FSDP_COLLECTIVES_H

#include "fsdp/storage.h"
#include "program/auxiliary.h"

// Whether a unit's gradients need a collective: any kind of FSDP's but STC_AUX_ALL_GATHER.
bool stc_unit_has_collective(const stc_unit *unit, stc_auxiliary_kind kind);

// The ranks of a node that sum first, in STC_AUX_REDUCE_SCATTER or STC_AUX_REDUCE_ACROSS; or 1.
int stc_ranks_in_node(const stc_unit *unit, stc_auxiliary_kind kind);

// Of what STC_AUX_REDUCE_IN_NODE gives.
int64_t stc_node_sum_bytes(const stc_unit *unit);

// Those of one pipeline rank, or of all with -1.
STC_MUST_USE stc_status stc_compile_fsdp_collectives(stc_auxiliary_builder *builder,
                                                     const stc_parameter_storage *storage,
                                                     const stc_mesh *mesh, int rank);

#endif
