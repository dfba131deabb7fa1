// The inside of a trainer.
#ifndef STC_TRAIN_TRAINER_H
#define STC_TRAIN_TRAINER_H

#include <stagecoach/state.h>

#include "model/mixed_precision.h"
#include "optim/optimizer.h"
#include "optim/update_scalars.h"
#include "program/scalars.h"
#include "train/plan/hardware.h"
#include "train/shape_bucket.h"
#include "train/workers/worker_threads.h"

// A copy between the host and one rank's memory. Writing weights outdates what all ranks have
// gathered.
typedef struct stc_host_copy {
    int rank;
    stc_buffer_slice place;
    void *host;
    bool writing;
} stc_host_copy;

typedef struct stc_parameter_progress {
    int64_t updates;
    bool frozen;
    bool reached; // by a gradient, in this step
} stc_parameter_progress;

// The terms of a result. Its first `used` items are in use, and the rest are room.
typedef struct stc_loss_accumulator {
    STC_LIST(stc_loss_term) terms;
    int used;
    double flops;
} stc_loss_accumulator;

// What a step has seen so far for two running moments. If they are deferred, `weight` counts the
// samples and `spreads` sums their squared deviations. Otherwise the vectors are what the buffers
// will gain, and `weight` is the share of themselves that they will lose.
typedef struct stc_tracker {
    stc_running_moments running;
    int64_t channels;
    double weight; // at 0 the vectors hold nothing
    double *means;
    double *spreads;
} stc_tracker;

// The step that is under way, or comes next.
typedef struct stc_step_state {
    int64_t number;
    int announced;           // batches
    int done;                // those that have had their backward
    int64_t rows;            // in them
    uint64_t awaited_counts; // stc_count_terms of the announced batches, less that of those
    bool holds_whole_gradients;
    stc_loss_accumulator tab;
} stc_step_state;

// What a pass is wanted for.
typedef enum stc_aim {
    STC_TO_PREPARE, // so the batch needs no data
    STC_TO_RUN,
    STC_TO_STEP, // the update follows at once
} stc_aim;

struct stc_trainer {
    stc_heap heap;
    stc_model *model;
    stc_trainer_options options; // with no default left open
    stc_hardware hardware;
    double step_seconds; // as the planner expects them
    double bubble;
    double cut_gap;
    bool steals_work;
    const char *attention_reason; // NULL if cuDNN runs all of it

    stc_catalog catalog;
    stc_placement placement;
    stc_program update;
    stc_program flush;
    stc_needs *needs;    // by pipeline rank: what all the plans so far need
    stc_demand *demands; // likewise: room for a check of what fits
    bool same_bits;

    // What the crew is given lives here, where it outlasts a rank that has been abandoned.
    stc_workers *workers; // NULL if the trainer was only planned
    stc_invocation invocation;
    stc_invocation flush_invocation, update_invocation; // when they are queued behind a pass
    stc_host_copy errand;
    stc_update_scalars *update_scalars;

    int64_t *peak_bytes;      // by rank
    uint64_t *weight_digests; // likewise, where several ranks of a world read the same weights
    stc_block inbox;          // host memory, for the scalars or times of all ranks

    int variant;
    bool unsynchronized;
    stc_step_state step;
    stc_parameter_progress *parameters; // by id
    double loss_scale;                  // 1 unless it is dynamic
    int good_steps;                     // since it last changed
    stc_loss_accumulator evaluation;
    double *named_scalars;
    STC_LIST(stc_tracker) trackers;

    struct stc_saver *saving; // the last save; NULL before the first

    bool tracing;
    STC_LIST(stc_span) spans;
    STC_LIST(stc_timeline_pass) recorded_passes;
    stc_rank_clock *clocks; // by rank; NULL until a pass has been recorded
};

static inline int stc_all_ranks(const stc_trainer *trainer) {
    return trainer->options.ranks * trainer->options.replicas;
}

// Whether this process has rank 0.
static inline bool stc_leads(const stc_trainer *trainer) {
    return !trainer->options.world || trainer->options.world->rank == 0;
}

stc_workers_options stc_workers_options_of(const stc_trainer *trainer);

// ---- plan/ ----

// Settles all that the options leave open, and plans the example in every variant, and the update.
STC_MUST_USE stc_status stc_plan_run(stc_trainer *trainer, stc_batch example);
void stc_clear_plans(stc_trainer *trainer);

// ---- attention.c ----

// Finds out whether cuDNN runs the attention of the plans so far. A trainer that has started knows,
// on all ranks together, and one that was only planned foretells.
STC_MUST_USE stc_status stc_check_attention(stc_trainer *trainer);

// ---- accord.c ----

// Each of these fails on every rank of a world or on none, and leaves the ranks in step.

// Takes this rank's status, and gives the first failure of any.
STC_MUST_USE stc_status stc_share_status(const stc_trainer *trainer, stc_status status);

// These fail if the ranks differ, and quote both sides. The last allocates only then.
STC_MUST_USE stc_status stc_agree_on_run(const stc_trainer *trainer,
                                         const stc_batch_split *examples);
STC_MUST_USE stc_status stc_agree_on_units(const stc_trainer *trainer);
STC_MUST_USE stc_status stc_agree_on_update(const stc_trainer *trainer);

// Like the last. It takes what came of this rank's check of the batch, and reads the cut only if
// that was success. For a whole step it covers the update too.
STC_MUST_USE stc_status stc_agree_on_pass(const stc_trainer *trainer,
                                          const stc_compiled_model_key *key,
                                          const stc_batch_split *cut, stc_aim aim,
                                          stc_status checking);

// ---- prepare.c ----

// The plan that a cut needs, as things stand.
STC_MUST_USE stc_status stc_pass_key_of(const stc_trainer *trainer, const stc_batch_split *cut,
                                        stc_pass_key *out_key);

// Needs are by pipeline rank. The first raises them to what a family needs.
void stc_cover_family(const stc_trainer *trainer, const stc_shape_bucket *family, stc_needs *needs);
stc_demand stc_demand_of(const stc_needs *needs);

// What a pipeline rank of an accelerator keeps in order to replay all the plans so far, and an
// estimate of its bytes. `proposed` is a family that is not yet in the catalog, or NULL.
stc_captures stc_rank_captures(const stc_trainer *trainer, int rank,
                               const stc_shape_bucket *proposed);
int64_t stc_capture_bytes(stc_captures captures);

STC_MUST_USE stc_status stc_check_fit(const stc_trainer *trainer, const stc_needs *needs,
                                      const stc_shape_bucket *proposed);

// Checks again, on all ranks together, once the communicators exist and nothing is reserved yet.
STC_MUST_USE stc_status stc_check_fit_beside_nccl(stc_trainer *trainer);

// Has every rank allocate what it lacks of the trainer's needs.
STC_MUST_USE stc_status stc_reserve(stc_trainer *trainer);

// Has an accelerator capture what it lacks of all the plans so far, and drop what they do not use.
STC_MUST_USE stc_status stc_capture_graphs(stc_trainer *trainer);

// The pass for a batch, planned and allocated now if this is the first of its shapes.
STC_MUST_USE stc_status stc_find_pass(stc_trainer *trainer, stc_mode mode, stc_batch batch,
                                      stc_aim aim, stc_batch_split *out_cut, stc_pass **out_pass);

// ---- pass.c ----

// Runs a plan on all ranks, and adds to the timeline if the invocation is timed.
STC_MUST_USE stc_status stc_run_invocation(stc_trainer *trainer, stc_invocation invocation);

// Makes sure that there is room for the terms and the moments of a signature.
STC_MUST_USE stc_status stc_make_room_for_terms(stc_trainer *trainer,
                                                const stc_model_signature *signature);

// Adds a batch's counts to a tab, which may be NULL. Returns their sum, each term's with a weight
// of its own, by which two sets of batches can be compared.
uint64_t stc_count_terms(stc_loss_accumulator *tab, const stc_batch_split *cut, stc_batch batch);

// Runs a pass whose terms have been counted, and adds their sums to the tab. `next` is NULL, or is
// queued behind it.
STC_MUST_USE stc_status stc_score(stc_trainer *trainer, stc_pass *pass, const stc_batch_split *cut,
                                  stc_batch batch, const stc_invocation *next,
                                  stc_loss_accumulator *tab);

stc_result stc_result_of(const stc_trainer *trainer, const stc_loss_accumulator *tab);

// ---- record.c ----

// Each runs the trainer's invocation, which is timed, and adds it to the timeline.
STC_MUST_USE stc_status stc_record_pass(stc_trainer *trainer, const stc_pass *pass);
STC_MUST_USE stc_status stc_record_update(stc_trainer *trainer);

// ---- moments.c ----

STC_MUST_USE stc_status stc_make_room_for_moments(stc_trainer *trainer,
                                                  const stc_model_signature *signature);

// Takes in a pass whose scalars are in the inbox.
void stc_fold_moments(stc_trainer *trainer, const stc_pass *pass, int64_t micro_batches);

// Follows an update. The buffers' new values are queued, ahead of whatever reads them next.
STC_MUST_USE stc_status stc_apply_moments(stc_trainer *trainer);
void stc_forget_moments(stc_trainer *trainer);

// ---- step.c ----

// Reduces the gradients that were kept whole, if there are any.
STC_MUST_USE stc_status stc_flush_gradients(stc_trainer *trainer);

// ---- fill.c ----

// From the initializers, the weight source, or the step to resume, which has moments too.
STC_MUST_USE stc_status stc_initialize_weights(stc_trainer *trainer);

// ---- resume.c ----

// What a manifest calls the trainer's optimizer.
const char *stc_saved_optimizer_name(const stc_trainer *trainer);

// Checks the step that the options name, if any, and takes from it the options that it sets.
STC_MUST_USE stc_status stc_resume_options(stc_trainer *trainer);

// Takes all that the host keeps between steps.
void stc_resume_records(stc_trainer *trainer);
bool stc_resumes_optimizer(const stc_trainer *trainer);

// ---- save.c ----

// In a world, takes a save in the background a stage further if every rank is ready.
void stc_advance_save(stc_trainer *trainer);

// The first waits for this rank's part of one, and communicates nothing. The second follows it once
// no rank is left that could still be copying.
void stc_drop_save(stc_trainer *trainer);
void stc_free_save(stc_trainer *trainer);

#endif
