// A group is an ordered set of ranks that communicate. Each rank holds a handle of its own, which
// one thread at a time may use. A program may exit without destroying its groups.
#ifndef STAGECOACH_GROUP_H
#define STAGECOACH_GROUP_H

#include <stagecoach/status.h>

#include <stdbool.h>

STC_BEGIN_DECLARATIONS

typedef struct stc_group stc_group;
struct stc_transport;

// All the ranks of a transport, which must outlive the group. A wait for another rank fails after
// `timeout` seconds; 0 stands for 600.
STC_MUST_USE stc_status stc_group_create(struct stc_transport *transport, double timeout,
                                         stc_group **out_group);

// A group with no transport. Collectives can be recorded on it, for their shapes, but not run.
STC_MUST_USE stc_status stc_group_create_unconnected(int size, int rank, stc_group **out_group);

// The listed ranks of `parent`, numbered in that order. Every rank of the parent makes the same
// calls in the same order, and those that are not listed get NULL. Nothing is communicated,
// unless the parent comes from stc_group_on_gpu.
STC_MUST_USE stc_status stc_group_select(stc_group *parent, const int *ranks, int count,
                                         stc_group **out_group);

// Lays the parent's ranks out in rows of `columns`, and gives this rank's row and its column.
// A trainer's mesh has a row for each pipeline rank and a column for each replica, so the ranks
// that shard a stage, which talk the most, are neighbours. Every rank of the parent calls it.
STC_MUST_USE stc_status stc_group_mesh(stc_group *parent, int columns, stc_group **out_row,
                                       stc_group **out_column);

// The ranks of `world`, each with a GPU of its own, on which this rank's runners then compute.
// Device memory travels over NCCL, in this group and in those made from it. All else still travels
// over `world`, which must outlive it. Every rank calls this, and all succeed or all fail.
//
// Every rank destroys the result too, which waits for the others. Groups that were made from it can
// then only be destroyed. Their communicators last until then.
STC_MUST_USE stc_status stc_group_on_gpu(stc_group *world, int gpu, stc_group **out_world);

// Groups may be destroyed in any order.
void stc_group_destroy(stc_group *group);

int stc_group_rank(const stc_group *group); // 0 for NULL
int stc_group_size(const stc_group *group);

// This rank's number among those of its world that are on this machine: the usual choice of a GPU.
int stc_group_local_rank(const stc_group *group);

// Returns once every rank of the group has called it.
STC_MUST_USE stc_status stc_group_barrier(stc_group *group);

// Succeeds on every rank if all give the same text. Otherwise it fails on every rank with
// STC_INVALID, and quotes the first line in which a rank differs from rank 0. `what` names the
// text.
STC_MUST_USE stc_status stc_group_agree(stc_group *group, const char *what, const char *text);

// Takes `cause`, and ends the waits of every rank of the transport with it, if it is the first.
// Collectives do this themselves. Call it when a rank gives up for a reason of its own.
void stc_group_fail(stc_group *group, stc_status cause);

// Whether any rank is known to have failed, so that long work can end early. Any thread may call
// it, and `group` may be NULL.
bool stc_group_has_failed(const stc_group *group);

typedef stc_status stc_rank_main(stc_group *world, void *context);

// Runs `rank_main` on `ranks` threads, and returns the first failure, which ends the others' waits.
// A thread that has not returned `timeout` seconds after a failure is abandoned, and may still be
// using `context`.
STC_MUST_USE stc_status stc_run_ranks(int ranks, double timeout, stc_rank_main *rank_main,
                                      void *context);

STC_END_DECLARATIONS

#endif
