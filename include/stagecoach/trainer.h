// A trainer cuts a model into stages, starts a thread for each rank, and runs batches through them.
//
// One thread at a time may use a trainer. Every call returns once all ranks have finished, and
// none keeps a pointer to its arguments. After STC_INVALID or STC_NOT_FINITE from the trainer's own
// checks, it can go on. If a rank fails, every rank stops, and that call and all later ones return
// the first cause.
//
// The ranks are a mesh, which <stagecoach/mesh.h> describes. Given a `world`, the trainer is
// one of them and starts no others. Every rank then makes the same calls in the same order, with
// the same model, options and batches, and gets the same results. A batch is whole, unless it is
// partial as <stagecoach/batch.h> describes.
#ifndef STAGECOACH_TRAINER_H
#define STAGECOACH_TRAINER_H

#include <stagecoach/batch.h>
#include <stagecoach/checkpoint.h>
#include <stagecoach/gpu.h>
#include <stagecoach/group.h>
#include <stagecoach/model.h>
#include <stagecoach/optimizer.h>
#include <stagecoach/schedule.h>
#include <stagecoach/sharding.h>
#include <stagecoach/timeline.h>

STC_BEGIN_DECLARATIONS

typedef struct stc_trainer stc_trainer;
struct stc_dataset;

// Where weights come from, in place of their initializers. `read` stores `count` elements from
// `first` on, in the parameter's dtype. Ranks call it from their own threads, at once, and only
// during stc_trainer_create.
typedef struct stc_weight_source {
    stc_status (*read)(void *context, const stc_parameter_info *parameter, int64_t first,
                       int64_t count, void *out_data);
    void *context;

    // NULL, unless the ranks of a world must read the source in step. Then whoever reads it calls
    // this after anything that one rank may fail at alone. It is their stc_group_settle.
    stc_status (*settle)(void *context, stc_status status);

    // NULL, unless the source lacks some parameters. Those start from their initializers.
    bool (*has)(void *context, const stc_parameter_info *parameter);

    // NULL, or a source that `read` reads in turn. Its `settle` serves if this one has none.
    const struct stc_weight_source *inner;
} stc_weight_source;

// Takes a status through the `settle` that serves the source. Without one it gives the status back.
STC_MUST_USE stc_status stc_weight_source_settle(const stc_weight_source *source,
                                                 stc_status status);

// A layer has been through its forward, or its backward, for one micro-batch.
typedef struct stc_hook_event {
    int rank;
    int layer;
    bool backward;

    // Of the micro-batch, which no other has. Under `balance_micro_batches` its other rows may lie
    // anywhere in the batch, also before this one.
    int64_t first_row;
} stc_hook_event;

// `fire` runs on the rank's own thread, once for each such event, and not for recomputation.
typedef struct stc_hook {
    void (*fire)(void *context, const stc_hook_event *event);
    void *context;
} stc_hook;

// What the stages are cut by, where their layers are not given.
typedef enum stc_balance_kind {
    STC_BALANCE_COST,    // the shortest step, by the ops' own costs
    STC_BALANCE_PROFILE, // the same, after each kind of layer has been run a few times on zeros
    STC_BALANCE_MEMORY,  // the least memory on the worst rank
} stc_balance_kind;

// Whatever is left open of the layout is chosen by the planner: of those that fit in memory, the
// fastest by its estimate.
typedef struct stc_trainer_options {
    // With STC_TRAIN the trainer serves every mode. Otherwise it holds no gradients or optimizer
    // state, and cannot train. The example batch is compiled for this mode, in every variant.
    stc_mode purpose;
    int variants; // how many stc_graph_variant can give; 1

    // These decide the result.
    uint64_t seed;
    int64_t first_step;       // 1
    int64_t micro_batch_rows; // 1; the last micro-batch of a batch may be smaller
    stc_optimizer optimizer;  // without one, an update is refused
    const stc_optimizer_group *groups;
    int group_count;
    stc_weight_source weights; // the parameters' initializers
    stc_precision precision;

    // Goes on from a saved step, which takes the place of `weights` and `first_step`. It also sets
    // the learning rate, the optimizer's state, the loss scale, the named scalars, the variant and
    // what was frozen while training. Another kind of optimizer needs `fresh_optimizer`, which
    // leaves out the first two.
    const struct stc_saved *resume;
    bool fresh_optimizer;

    // Saved steps hold only a checksum of each frozen weight, as suits LoRA. Resuming takes those
    // from `weights` or their initializers, and refuses any that have changed. A trainer that got
    // its frozen weights from a step or from stc_trainer_write saves them all the same.
    bool omit_frozen;

    // Names an i32[rows] tensor of each row's real positions, in batches that are padded at the
    // end. Every tensor that is split along axis 0 and has an axis 1 must then be (rows, T, ...),
    // and in training and evaluation each micro-batch is shortened to the next of at most eight
    // lengths, which depend on T alone. Padding must add nothing to a loss.
    //
    // With STC_SOURCE_LENGTHS, the source's tensors are (rows, S, ...) instead. A micro-batch then
    // takes the first of at most eight pairs of lengths that holds both. They are in the ratio of
    // the means in `row_statistics`, as far as T and S allow, and without those of T and S.
    const char *row_lengths;

    // With `row_lengths`, lays the rows of each micro-batch end to end as one row, in training and
    // evaluation. Every other tensor that is split must be (rows, T, ...). Layers find each token's
    // position in STC_POSITIONS, and must give stc_batch_documents to attention. A short tail of
    // padding has STC_IGNORE in tensors of targets, and 0 in all others. Dropout draws what it
    // would for the padded rows.
    bool padding_free;

    // With `padding_free`, shares a batch's rows among its micro-batches so that they cost about
    // the same, and `micro_batch_rows` is only their average. The order of their sums changes.
    bool balance_micro_batches;

    // Looks at all that every op writes, which is slow and changes no bit. A step that fails with
    // STC_NOT_FINITE then names the op, batch tensor or parameter that gave the first NaN. So do an
    // evaluation whose loss is not finite and a prediction with a NaN, which otherwise succeed.
    bool detect_anomaly;

    // Ranks that are threads share one GPU. The ranks of a world take those of their machine in
    // turn, or each the only one that it sees.
    stc_device_kind device;
    const int *gpus; // the first for threads, and all for a world
    int gpu_count;

    // These change its rounding, unless the sharding is exact.
    int replicas; // of each pipeline rank; 1, or what a world leaves
    stc_sharding sharding;

    // These never change a bit of it.
    int ranks;                      // of the pipeline; given `replicas`, 1 or what a world leaves
    int threads;                    // for each rank; the cores, shared out
    const stc_scheduler *scheduler; // it must outlive the trainer
    const int *layers_per_stage;
    int stage_count; // the length of `layers_per_stage`
    stc_balance_kind balance;
    stc_recompute recompute;
    unsigned offload;     // stc_offload bits
    int64_t memory_limit; // in bytes for each rank's device; the machine's memory for all together
    double timeout;       // seconds that a rank may stay silent; 600. A world has its own too
    stc_group *world;     // it must outlive the trainer; NULL makes all ranks threads
    stc_hook hook;

    // Hears, during stc_trainer_create and on rank 0, of what is allowed but is mostly a mistake,
    // such as a parameter that nothing trains. Without it each warning is a line on stderr.
    void (*warn)(void *context, const char *warning);
    void *warn_context;

    // With `row_lengths`, says that few rows are longer than this. In training, a round of
    // micro-batches that has such a row then goes through the stages alone, so the others in flight
    // need memory only for this length, which may be a ninth that rows are shortened to. It can
    // change the rounding, alike under every layout.
    int64_t usual_row_length;

    // The same for rows' sources. Where only one of the two is set, the other counts as full.
    int64_t usual_source_length;

    // The steps that stc_trainer_record will be on for, whose timeline the plan then has room for.
    // With 0 it has room for one, unless that takes more than 1 MiB and more than a 32nd of rank
    // 0's weights, gradients and optimizer state.
    int64_t recorded_steps;

    // Host memory that the plan is to count in each process, beside two of the largest batch:
    // for those of held-out data, say.
    int64_t reserved_bytes;

    // They size micro-batches that are padding-free or have sources, and give the step's estimate.
    // Without them every length counts as equally likely. Rows that belie them only cost time, but
    // a row with more than `most_documents` is refused. They can change the rounding, alike under
    // every layout.
    stc_row_statistics row_statistics;

    // Evaluation allows a row so many documents, if that is more than `most_documents`. So held-out
    // rows have no say in how training is compiled.
    int64_t most_evaluated_documents;

    // The sizes of the mesh's tp and cp axes; 1, or the planner's choice in a world whose
    // `replicas` are left open, for a model with placements. Given `ranks` and neither of these, it
    // chooses them only if replicas do not fit. They change the rounding, unless the sharding is
    // exact. Sharding spans the replicas and their cp ranks.
    int tensor_parallel;
    int context_parallel;
} stc_trainer_options;

typedef struct stc_rank_memory {
    int64_t weight_bytes; // its shards, and the units that stay gathered
    int64_t gradient_bytes;
    int64_t optimizer_bytes;
    int64_t pack_bytes;       // weights prepacked for matmuls
    int64_t activation_bytes; // all that lives within one step
    int64_t workspace_bytes;  // for kernels, and the step's few scalars
    int64_t planned_bytes;    // the sum of those, known before anything was allocated
    int64_t peak_bytes;       // the most that the rank's device has had allocated
    int64_t offloaded_bytes;  // in host memory, beside all that

    // On a GPU, the driver holds more beside `planned_bytes`. These bytes are estimates.
    int64_t graphs; // the CUDA graphs that the rank captures, at most
    int64_t graph_bytes;
    int64_t kernel_bytes; // loaded code and the libraries' handles, once for each GPU

    // Host memory for its instructions, and its share of the compiled model, the batches and the
    // timeline; or more, if planning took more than all these and the tensors. On the CPU it is
    // part of `planned_bytes` and `peak_bytes`, and counts against the memory limit.
    int64_t program_bytes;
    int64_t timeline_bytes; // of a recorded step, in each process
    int64_t recorded_steps; // that `program_bytes` has room for
} stc_rank_memory;

// What the trainer runs with: the options that were given, and what the planner chose for the rest.
typedef struct stc_layout {
    int ranks; // of the pipeline
    int replicas;
    int threads;
    int stages;
    const int *layers_per_stage;
    const stc_scheduler *scheduler;
    stc_recompute recompute;
    int64_t micro_batch_rows;
    stc_sharding sharding;

    // False once a schedule has run whose stages add their weight gradients in different orders.
    // The results are then right, but their last bits may depend on the layout.
    bool same_bits;

    const int *rank_of_stage; // in the pipeline

    // As the planner simulated a step on the example. Without a profile the time is a rough one.
    double step_seconds;
    double bubble;

    // By the planner's estimate, no other cut saves more than this share of `step_seconds`, or of
    // the worst rank's memory under STC_BALANCE_MEMORY. It comes from a loose bound, so a cut with
    // a gap may well be the best. It is 0 for a cut that was given, and 1 if no bound is known.
    double cut_gap;

    // "cudnn" if cuDNN runs all of the example's attention, and otherwise "own", with the reason.
    const char *attention;
    const char *attention_reason;

    // The FLOP/s of all the run's GPUs in its precision, as their maker gives them; 0 if not known.
    double peak_flops;

    stc_device_kind device;

    // What is recomputed. Where the planner chose `recompute`, that may be less than if it had been
    // asked for, and EXCEPT_LAST may come on top of SELECTIVE.
    const stc_stage_recomputation *recomputation; // by stage
    bool selective;

    // Micro-batches take rows by their cost, and `micro_batch_rows` is only their average.
    bool balanced_micro_batches;

    int tensor_parallel;
    int context_parallel;
} stc_layout;

typedef struct stc_loss_term {
    const char *name;
    double sum;
    int64_t count;
} stc_loss_term;

typedef struct stc_result {
    int64_t step;         // the step that this was, or that comes next; they count from 1
    double loss;          // over all terms, sum / count; a term with a count of 0 adds nothing
    double gradient_norm; // before clipping; set by stc_trainer_step and stc_trainer_update
    bool skipped;         // no term had anything to count, so the weights were left as they were
    bool overflowed;      // likewise, because scaled gradients overflowed
    double loss_scale;    // that this step had; 1 without f16
    const stc_loss_term *terms; // valid until the trainer's next call
    int term_count;

    // What the model's matmuls and attention needed, on all ranks, without recomputation. Over the
    // seconds and the layout's `peak_flops`, it is the model FLOPs utilization.
    double model_flops;

    const stc_loss_term *metrics; // of stc_add_metric; valid as long as `terms`
    int metric_count;
} stc_result;

// Plans, verifies, allocates, and initializes the weights. `example` has the shapes of the largest
// batch, and needs no data. A plan that does not fit in memory is refused before it is allocated,
// with the nearest options that do.
STC_MUST_USE stc_status stc_trainer_create(stc_model *model, stc_batch example,
                                           const stc_trainer_options *options,
                                           stc_trainer **out_trainer);
void stc_trainer_destroy(stc_trainer *trainer);

// Compiles and allocates for a batch's shapes, which the first batch of those shapes otherwise
// does. After that, running such a batch allocates nothing. `example` needs no data.
STC_MUST_USE stc_status stc_trainer_prepare(stc_trainer *trainer, stc_mode mode, stc_batch example);

// Sets a flag for each row of a batch: whether this process needs its data, in that mode and the
// present variant. In a world those are the rows of its replica's micro-batches, and otherwise all.
// `outline` needs data only in `row_lengths`, STC_SOURCE_LENGTHS and STC_SQUARED_LENGTHS. It
// communicates nothing.
STC_MUST_USE stc_status stc_trainer_needed_rows(stc_trainer *trainer, stc_mode mode,
                                                stc_batch outline, bool *out_needed);

// stc_dataset_batch, but it reads only the rows that this process needs. Unless the process has all
// replicas, the batch is partial, and has STC_LENGTHS for every row. It communicates nothing.
STC_MUST_USE stc_status stc_trainer_load_batch(stc_trainer *trainer, stc_mode mode,
                                               struct stc_dataset *dataset, int64_t first,
                                               int64_t rows, stc_batch *out_batch);

// One step: stc_trainer_backward, then stc_trainer_update, with no wait in between. If the loss or
// a gradient is not finite, it fails with STC_NOT_FINITE and leaves the weights and the optimizer
// as they were.
STC_MUST_USE stc_status stc_trainer_step(stc_trainer *trainer, stc_batch batch,
                                         stc_result *out_result);

// The two halves of a step. Gradients can be read in between.
STC_MUST_USE stc_status stc_trainer_backward(stc_trainer *trainer, stc_batch batch,
                                             stc_result *out_result);
STC_MUST_USE stc_status stc_trainer_update(stc_trainer *trainer, stc_result *out_result);

// A step may take several batches. Announce them all, so that each loss term's count is known, then
// give each to stc_trainer_backward, and then update. The results cover the batches so far.
STC_MUST_USE stc_status stc_trainer_announce(stc_trainer *trainer, stc_batch batch);

// With synchronization off, a backward reduces nothing: each replica keeps whole gradients, which
// the next backward with it on, or else the update, reduces. Exact sharding always synchronizes.
void stc_trainer_synchronize(stc_trainer *trainer, bool on);

// Chooses the path that the layers take from now on. A parameter that gets no gradient in a step is
// left alone by its update.
STC_MUST_USE stc_status stc_trainer_set_variant(stc_trainer *trainer, int variant);

// Leaves a parameter out of the norm and the updates from now on, or takes it back. Its gradient is
// still computed, unlike that of one which was declared frozen.
STC_MUST_USE stc_status stc_trainer_freeze(stc_trainer *trainer, stc_parameter parameter,
                                           bool frozen);

// The loss with dropout off.
STC_MUST_USE stc_status stc_trainer_evaluate(stc_trainer *trainer, stc_batch batch,
                                             stc_result *out_result);

// Fills the caller's tensors with the last layer's tuple, the micro-batches joined along axis 0.
STC_MUST_USE stc_status stc_trainer_predict(stc_trainer *trainer, stc_batch batch,
                                            const stc_tensor *outputs, int output_count);

// For the updates from now on.
STC_MUST_USE stc_status stc_trainer_set_learning_rate(stc_trainer *trainer, double learning_rate);

// Sets one of the model's named scalars, for the passes from now on.
STC_MUST_USE stc_status stc_trainer_set_scalar(stc_trainer *trainer, const char *name,
                                               double value);

// stc_trainer_read of <stagecoach/state.h>, for STC_WEIGHTS.
STC_MUST_USE stc_status stc_trainer_read_weights(stc_trainer *trainer, stc_parameter parameter,
                                                 int64_t first, int64_t count, void *out_data);

// Writes the f32 parameters and buffers as a safetensors file, a slice at a time. In a world rank 0
// writes it. stc_safetensors_bind makes such a file a new trainer's weights.
STC_MUST_USE stc_status stc_trainer_save_weights(stc_trainer *trainer, const char *path);

// The step that is under way, or that comes next.
int64_t stc_trainer_next_step(const stc_trainer *trainer);

const stc_model *stc_trainer_model(const stc_trainer *trainer);
stc_layout stc_trainer_layout(const stc_trainer *trainer);
stc_rank_memory stc_trainer_memory(const stc_trainer *trainer, int rank);

// While it is on, training steps add their spans to the timeline, which allocates. The plan counts
// only its `recorded_steps`.
void stc_trainer_record(stc_trainer *trainer, bool on);

// Valid until the trainer's next step.
stc_timeline stc_trainer_timeline(const stc_trainer *trainer);

STC_END_DECLARATIONS

#endif
