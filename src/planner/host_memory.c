#include "planner/host_memory.h"

#include "base/integer.h"
#include "pipe/executor/executor.h"
#include "planner/plan.h"

enum {
    // So much of lowering belongs to the constant that no plan counts, with the code and the
    // stacks.
    UNCOUNTED_LOWERING_BYTES = 1 << 20,

    // Lowering is never given up below this, so the refusal of a small run has exact figures.
    LEAST_LOWERING_LIMIT = 4 << 20,

    // Forwards alone are steady under any schedule. So an evaluation's programs are small, and to
    // lower them takes up to so much for each stage and micro-batch.
    MOST_EVALUATION_BYTES = 2 << 20,
    LOWERING_BYTES_OF_A_FORWARD = 320,

    SMALL_TIMELINE_BYTES = 1 << 20,
};

// ---- Programs ----

static int64_t bucket_bytes(const stc_shape_bucket *bucket, int rank, int replicas) {
    int64_t bytes = 0;
    for (const stc_pass *pass = bucket->passes; pass < bucket->passes + bucket->pass_count; pass++)
        bytes +=
            pass->program.ranks[rank].bytes + replicas * pass->scalar_bytes +
            pass->key.rounds * (int64_t)(sizeof(int) + (size_t)replicas * sizeof(stc_micro_batch));
    return bytes;
}

static bool is_replaced(const stc_shape_bucket *bucket, const stc_shape_bucket *extra) {
    return extra && stc_shape_bucket_suits(bucket, &extra->signature, extra->long_rows);
}

static int64_t pass_bytes(const stc_plan *plan, int rank, const stc_shape_bucket *extra) {
    int replicas = plan->layout.degrees.replicas;
    int64_t bytes = extra ? bucket_bytes(extra, rank, replicas) : 0;
    for (int i = 0; i < plan->buckets.count; i++) {
        const stc_shape_bucket *bucket = plan->buckets.items[i];
        if (!is_replaced(bucket, extra))
            bytes += bucket_bytes(bucket, rank, replicas);
    }
    return bytes;
}

static int64_t update_bytes(const stc_plan *plan, int rank) {
    return plan->update.ranks ? plan->update.ranks[rank].bytes + plan->flush.ranks[rank].bytes : 0;
}

void stc_plan_leave_room_for_passes(stc_plan *plan) {
    for (int rank = 0; rank < plan->layout.degrees.ranks; rank++) {
        int64_t bytes = pass_bytes(plan, rank, NULL);
        plan->host.pass_room[rank] = bytes + stc_min(bytes, MOST_EVALUATION_BYTES);
    }
    for (int i = 0; i < plan->buckets.count; i++) {
        int64_t forwards =
            (int64_t)plan->buckets.items[i]->passes->key.rounds * plan->layout.stages;
        plan->host.later_lowering =
            stc_max(plan->host.later_lowering, forwards * LOWERING_BYTES_OF_A_FORWARD);
    }
}

static bool is_in_use(const stc_plan *plan, const stc_compiled_model *compiled) {
    for (int i = 0; i < plan->buckets.count; i++)
        if (stc_shape_bucket_has(plan->buckets.items[i], compiled))
            return true;
    return false;
}

void stc_plan_cover_later_bucket(stc_plan *plan, const stc_batch_splitter *splitter,
                                 const stc_shape_bucket *extra, const stc_batch_split *split,
                                 const stc_memory_meter *lowering) {
    int64_t compiled = 0;
    for (int i = 0; i < splitter->compiled_models.count; i++) {
        const stc_compiled_model *each = splitter->compiled_models.items[i];
        compiled += stc_shape_bucket_has(extra, each) || is_in_use(plan, each) ? each->bytes : 0;
    }
    stc_host_memory *host = &plan->host;
    host->process.compiled = stc_max(host->process.compiled, compiled);
    host->process.batches = stc_max(host->process.batches, stc_size_multiply(2, split->bytes));
    host->later_lowering = stc_max(host->later_lowering, lowering->peak);
}

// ---- The timeline ----

stc_timeline_room stc_plan_timeline_room(const stc_plan *plan) {
    int64_t usual_passes = 1, added_by_long_row = 0, spans = 0;
    for (int i = 0; i < plan->buckets.count; i++) {
        const stc_shape_bucket *bucket = plan->buckets.items[i];
        if (bucket->signature.mode == STC_TRAIN)
            usual_passes = stc_max(usual_passes, bucket->most_passes);
        if (bucket->long_rows)
            added_by_long_row = 2; // one with it, and one after it
    }
    int64_t passes = usual_passes + added_by_long_row;
    for (int rank = 0; rank < plan->layout.degrees.ranks; rank++)
        spans +=
            (plan->needs[rank].spans + INT64_C(1)) * stc_ranks_of_a_stage(plan->layout.degrees);
    int64_t description = 512 + 64 * (int64_t)plan->layout.stages; // of a pass
    stc_timeline_room room = {.steps = plan->host.recorded_steps,
                              .step_spans = passes * spans,
                              .step_bytes =
                                  passes * (spans * (int64_t)sizeof(stc_span) + description) +
                                  spans * (int64_t)sizeof(stc_time_range)};
    const int64_t *bytes = plan->needs[0].bytes;
    int64_t state =
        bytes[STC_SPACE_WEIGHTS] + bytes[STC_SPACE_GRADIENTS] + bytes[STC_SPACE_OPTIMIZER_STATES];
    if (!room.steps && plan->update.ranks)
        room.steps = room.step_bytes <= stc_max(SMALL_TIMELINE_BYTES, state / 32);
    return room;
}

// ---- The two phases ----

static int64_t counted(int64_t lowering_bytes) {
    return stc_max(lowering_bytes - UNCOUNTED_LOWERING_BYTES, 0);
}

static int64_t held_while_planning(const stc_host_memory *host) {
    return host->compiled_to_plan + host->process.batches + host->process.other;
}

stc_memory_meter stc_plan_meter(const stc_plan *plan, const stc_hardware *hardware) {
    int64_t room = stc_room_in_process(hardware, stc_world_size(plan->layout.degrees)) -
                   held_while_planning(&plan->host);
    stc_memory_meter meter = {.limit =
                                  stc_max(room + UNCOUNTED_LOWERING_BYTES, LEAST_LOWERING_LIMIT),
                              .peak = plan->host.first_lowering};
    for (int rank = 0; rank < plan->layout.degrees.ranks; rank++)
        meter.held += update_bytes(plan, rank) + pass_bytes(plan, rank, NULL);
    return meter;
}

// Replicas that are threads share their instructions too, but each is counted with its own.
int64_t stc_plan_program_bytes(const stc_plan *plan, int rank, const stc_shape_bucket *extra) {
    const stc_host_memory *host = &plan->host;
    stc_needs needs = stc_plan_needs(plan, rank, extra);
    int64_t gathered_scalars =
        needs.bytes[STC_SPACE_SCALARS] * stc_world_size(plan->layout.degrees);
    int64_t own = stc_executor_host_bytes(&needs) + gathered_scalars + host->auxiliaries +
                  update_bytes(plan, rank) +
                  stc_max(pass_bytes(plan, rank, extra), host->pass_room[rank]);
    stc_timeline_room timeline = stc_plan_timeline_room(plan);
    int64_t shared =
        stc_size_multiply(timeline.steps, timeline.step_bytes) + counted(host->later_lowering);
    int64_t running = own + stc_share_of_process(host->process) + shared / host->process.ranks;

    int64_t planning = stc_divide_up(held_while_planning(host) + counted(host->first_lowering),
                                     host->process.ranks);
    int64_t tensors = stc_needs_bytes(&needs, true);
    if (!plan->placement.options.compiled.backend->accelerator)
        tensors += stc_needs_bytes(&needs, false);
    return stc_max(running, planning - tensors);
}
