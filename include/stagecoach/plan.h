// Planning a run without starting it, for this machine or for a cluster that is only described.
#ifndef STAGECOACH_PLAN_H
#define STAGECOACH_PLAN_H

#include <stagecoach/trainer.h>

STC_BEGIN_DECLARATIONS

// Machines with one process for each GPU. A figure that is 0 is the usual one for the kind.
typedef struct stc_cluster {
    const char *gpu; // one of stc_gpu_kind, or NULL for GPUs like this machine's
    int gpus;        // in each node; 1
    int nodes;       // 1
    int64_t memory_bytes;
    double link_bandwidth;    // bytes a second that a GPU can send to others in its node
    double network_bandwidth; // and to other nodes
} stc_cluster;

// The kinds of GPU that can be described, as "h100-80gb". NULL past the last.
const char *stc_gpu_kind(int index);

// Chooses the layout and checks it as stc_trainer_create does, and stops before it would
// allocate. The trainer serves stc_trainer_layout and stc_trainer_memory, to which
// stc_trainer_prepare adds what other batches need, and it refuses to run. No weights are read, and
// only STC_BALANCE_PROFILE computes anything. `cluster` may be NULL; with one, the options'
// `device` is ignored, and they can have no world.
STC_MUST_USE stc_status stc_trainer_plan(stc_model *model, stc_batch example,
                                         const stc_trainer_options *options,
                                         const stc_cluster *cluster, stc_trainer **out_trainer);

// The same planning, only to learn whether any layout fits in memory. That none does is no error
// here, and costs no search for options that would. A program can thus try out changes of its own.
STC_MUST_USE stc_status stc_trainer_fits(stc_model *model, stc_batch example,
                                         const stc_trainer_options *options,
                                         const stc_cluster *cluster, bool *out_fits);

// What the messages below call things, for a program whose users know them as flags. Set them all.
typedef struct stc_layout_wording {
    const char *ranks, *replicas, *layers_per_stage, *shard_size, *micro_batch_rows;
    const char *batch_rows;                         // goes before a count of them
    const char *open_cut;                           // what leaves the cut to the planner
    const char *hybrid;                             // what asks for STC_SHARD_HYBRID
    const char *starter;                            // of the ranks, as "the launcher"
    const char *layers_remark;                      // follows the count of the model's layers
    const char *tensor_parallel, *context_parallel; // NULL names the fields
} stc_layout_wording;

// The planner's checks of the mesh, the cut and the shard size, for a program that would refuse
// them before it reads any data. `started` counts the ranks of a world or a cluster, and is 0 for
// threads. With no scheduler, each rank has one stage. It fills in `ranks` and `replicas` as far as
// the other options fix them, with 1 for a tp or cp that is left open. With a NULL `wording`,
// messages name the fields.
STC_MUST_USE stc_status stc_layout_check(stc_trainer_options *options, int layers, int started,
                                         const stc_layout_wording *wording);

// In its place, this also checks tp and cp against the model's placements and the options' exact
// sharding and precision. It leaves `replicas` 0 where the planner may give their ranks to tp or
// cp. Compiling can still refuse a degree, as it does a cp that does not divide the heads.
STC_MUST_USE stc_status stc_layout_check_model(stc_trainer_options *options, const stc_model *model,
                                               int started, const stc_layout_wording *wording);

// Its checks of a fixed schedule, which need no model. It fills in `ranks`. Where `replicas` are
// given and `batch_rows` is not 0, a training batch of that many must make the schedule's count of
// micro-batches. Any other scheduler passes.
STC_MUST_USE stc_status stc_layout_check_schedule(stc_trainer_options *options, int64_t batch_rows,
                                                  const stc_layout_wording *wording);

STC_END_DECLARATIONS

#endif
