#include "pipe/schedule/schedule.h"

#include <stagecoach/random.h>

#include "base/memory.h"
#include "pipe/schedule/topological_order.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const stc_scheduler *const schedulers[] = {&stc_gpipe,         &stc_one_forward_one_backward,
                                                  &stc_zero_bubble,   &stc_interleaved,
                                                  &stc_zero_bubble_v, &stc_v_half};

const stc_scheduler *stc_scheduler_at(int index) {
    return index >= 0 && index < STC_COUNT(schedulers) ? schedulers[index] : NULL;
}

const stc_scheduler *stc_scheduler_find(const char *name) {
    for (int i = 0; i < STC_COUNT(schedulers); i++)
        if (strcmp(schedulers[i]->name, name) == 0)
            return schedulers[i];
    return NULL;
}

stc_action_text stc_action_describe(stc_action action) {
    stc_action_text out;
    snprintf(out.text, sizeof out.text, "%d%c%d", action.stage,
             (unsigned)action.kind <= STC_BACKWARD ? "FIWB"[action.kind] : '?', action.micro_batch);
    return out;
}

int stc_place_in_v(int stage, int ranks) {
    return stage < ranks ? stage : 2 * ranks - 1 - stage;
}

stc_status stc_scheduler_place(const stc_scheduler *scheduler, int ranks, stc_heap *heap,
                               int **out_rank_of_stage) {
    STC_REQUIRE(scheduler && scheduler->name && (scheduler->generate || scheduler->fixed),
                "a scheduler needs a name, and a generate function or a fixed schedule");
    const stc_schedule *fixed = scheduler->fixed;
    if (fixed) {
        STC_REQUIRE(
            ranks == fixed->ranks,
            "schedule '%s' fixes the pipeline ranks at %d, but there are %d; change one of them",
            scheduler->name, fixed->ranks, ranks);
        *out_rank_of_stage =
            stc_heap_copy(heap, fixed->rank_of_stage, (size_t)fixed->stages * sizeof(int));
        return stc_heap_status(heap);
    }
    STC_REQUIRE(ranks >= 1 && ranks <= STC_MAX_STAGES && scheduler->stages_per_rank >= 0 &&
                    scheduler->stages_per_rank <= STC_MAX_STAGES / ranks,
                "%d ranks cannot run schedule '%s': a pipeline has 1 to %d stages", ranks,
                scheduler->name, STC_MAX_STAGES);
    int stages = stc_scheduler_stages(scheduler, ranks);
    int *placed = *out_rank_of_stage = STC_NEW(heap, int, stages);
    if (!placed)
        return stc_out_of_memory();
    for (int stage = 0; stage < stages; stage++) {
        placed[stage] = scheduler->place ? scheduler->place(stage, ranks) : stage % ranks;
        STC_REQUIRE(placed[stage] >= 0 && placed[stage] < ranks,
                    "schedule '%s' puts stage %d on rank %d, but there are %d ranks",
                    scheduler->name, stage, placed[stage], ranks);
    }
    return STC_OK;
}

void stc_schedule_append(stc_schedule *schedule, stc_action action) {
    if (action.stage < 0 || action.stage >= schedule->stages || action.micro_batch < 0 ||
        action.micro_batch >= schedule->micro_batches || (unsigned)action.kind > STC_BACKWARD)
        stc_keep_first(&schedule->error,
                       stc_fail(STC_INVALID, "%s is no action of %d stages and %d micro-batches",
                                stc_action_describe(action).text, schedule->stages,
                                schedule->micro_batches));
    else
        STC_PUSH(&schedule->heap, &schedule->actions[schedule->rank_of_stage[action.stage]],
                 action);
}

void stc_schedule_offer(stc_schedule *schedule, stc_action action) {
    if (action.micro_batch < schedule->micro_batches)
        stc_schedule_append(schedule, action);
}

const stc_action *stc_schedule_actions(const stc_schedule *schedule, int rank, int *out_count) {
    bool known = rank >= 0 && rank < schedule->ranks;
    *out_count = known ? schedule->actions[rank].count : 0;
    return known ? schedule->actions[rank].items : NULL;
}

stc_schedule_shape stc_schedule_get_shape(const stc_schedule *schedule) {
    return (stc_schedule_shape){.ranks = schedule->ranks,
                                .stages = schedule->stages,
                                .micro_batches = schedule->micro_batches,
                                .rank_of_stage = schedule->rank_of_stage};
}

// Each stage takes each micro-batch through F, I and W, once and in that order. `next` holds the
// one that is due, for every pair.
static stc_status check_actions(const stc_schedule *schedule, stc_action_kind *next,
                                stc_position *out_fault) {
    for (int rank = 0; rank < schedule->ranks; rank++) {
        for (int i = 0; i < schedule->actions[rank].count; i++) {
            stc_action action = schedule->actions[rank].items[i];
            stc_action_kind *due =
                &next[action.stage * schedule->micro_batches + action.micro_batch];
            stc_action_kind first = action.kind == STC_BACKWARD ? STC_INPUT_GRADIENT : action.kind;
            stc_action needed = {action.stage, *due, action.micro_batch};
            if (first != *due)
                *out_fault = (stc_position){rank, i};
            STC_REQUIRE(first >= *due, "%s repeats work that rank %d has done",
                        stc_action_describe(action).text, rank);
            STC_REQUIRE(first == *due, "%s comes before %s", stc_action_describe(action).text,
                        stc_action_describe(needed).text);
            *due = action.kind == STC_BACKWARD ? STC_BACKWARD : action.kind + 1;
        }
    }
    for (int i = 0; i < schedule->stages * schedule->micro_batches; i++) {
        stc_action needed = {i / schedule->micro_batches, next[i], i % schedule->micro_batches};
        STC_REQUIRE(next[i] == STC_BACKWARD, "%s is missing", stc_action_describe(needed).text);
    }
    return STC_OK;
}

stc_status stc_schedule_check(const stc_schedule *schedule, stc_position *out_fault) {
    stc_heap heap = {0};
    stc_action_kind *next =
        STC_NEW(&heap, stc_action_kind, (int64_t)schedule->stages * schedule->micro_batches);
    stc_status status = next ? check_actions(schedule, next, out_fault) : stc_out_of_memory();
    if (!status)
        status = stc_topological_sort(schedule, &heap, &(stc_action_order){0});
    stc_heap_clear(&heap);
    return status;
}

// By clock cycles: stage s takes micro-batch m at clock s + m.
static void generate_forwards(stc_schedule *schedule) {
    for (int clock = 0; clock < schedule->stages + schedule->micro_batches - 1; clock++)
        for (int stage = schedule->stages - 1; stage >= 0; stage--)
            if (clock - stage >= 0 && clock - stage < schedule->micro_batches)
                stc_schedule_append(schedule, (stc_action){stage, STC_FORWARD, clock - stage});
}

static void copy_actions(stc_schedule *schedule, const stc_schedule *fixed) {
    for (int rank = 0; rank < fixed->ranks; rank++)
        for (int i = 0; i < fixed->actions[rank].count; i++)
            stc_schedule_offer(schedule, fixed->actions[rank].items[i]);
}

static stc_status generate(stc_schedule *schedule, const stc_scheduler *scheduler, bool training) {
    STC_TRY(
        stc_scheduler_place(scheduler, schedule->ranks, &schedule->heap, &schedule->rank_of_stage));
    STC_REQUIRE(schedule->micro_batches >= 1 && schedule->micro_batches <= STC_MAX_MICRO_BATCHES,
                "a step has 1 to %d micro-batches, not %d", STC_MAX_MICRO_BATCHES,
                schedule->micro_batches);
    STC_REQUIRE(
        !training || !scheduler->fixed ||
            schedule->micro_batches <= scheduler->fixed->micro_batches,
        "schedule '%s' fixes the micro-batches at %d, but the batch gives each replica %d; use a "
        "smaller batch",
        scheduler->name, scheduler->fixed->micro_batches, schedule->micro_batches);
    schedule->stages = stc_scheduler_stages(scheduler, schedule->ranks);
    schedule->actions = STC_NEW(&schedule->heap, stc_actions, schedule->ranks);
    if (!schedule->actions)
        return stc_out_of_memory();
    if (!training)
        generate_forwards(schedule);
    else if (scheduler->fixed)
        copy_actions(schedule, scheduler->fixed);
    else
        stc_keep_first(&schedule->error,
                       scheduler->generate(schedule, schedule->ranks, schedule->micro_batches));
    STC_TRY(stc_heap_status(&schedule->heap));
    stc_status status = stc_status_copy(schedule->error);
    return stc_status_wrap(status || !training ? status
                                               : stc_schedule_check(schedule, &(stc_position){0}),
                           "schedule '%s'", scheduler->name);
}

static stc_status create(const stc_scheduler *scheduler, int ranks, int micro_batches,
                         bool training, stc_schedule **out_schedule) {
    stc_schedule *schedule = stc_allocate(1, sizeof *schedule);
    if (!schedule)
        return stc_out_of_memory();
    schedule->ranks = ranks;
    schedule->micro_batches = micro_batches;
    stc_status status = generate(schedule, scheduler, training);
    if (status)
        stc_schedule_destroy(schedule);
    else
        *out_schedule = schedule;
    return status;
}

stc_status stc_schedule_create(const stc_scheduler *scheduler, int ranks, int micro_batches,
                               stc_schedule **out_schedule) {
    return create(scheduler, ranks, micro_batches, true, out_schedule);
}

stc_status stc_schedule_forwards(const stc_scheduler *scheduler, int ranks, int micro_batches,
                                 stc_schedule **out_schedule) {
    return create(scheduler, ranks, micro_batches, false, out_schedule);
}

void stc_schedule_destroy(stc_schedule *schedule) {
    if (!schedule)
        return;
    stc_status_free(schedule->error);
    stc_free(schedule->spans);
    stc_heap_clear(&schedule->heap);
    stc_free(schedule);
}

bool stc_schedule_bind_data(const stc_schedule *schedule, int *out_data_order) {
    for (int m = 0; m < schedule->micro_batches; m++)
        out_data_order[m] = m; // it stays so where there is no backward
    bool agree = true;
    int added[STC_MAX_STAGES] = {0}; // by stage: the weight gradients that it has added
    for (int turn = -1; turn < schedule->ranks; turn++) {
        // The first turn is for stage 0 alone, which the others are then held against.
        const stc_actions *actions =
            &schedule->actions[turn < 0 ? schedule->rank_of_stage[0] : turn];
        for (int i = 0; i < actions->count; i++) {
            stc_action action = actions->items[i];
            if (action.kind < STC_WEIGHT_GRADIENT || (action.stage == 0) != (turn < 0))
                continue;
            if (action.stage == 0)
                out_data_order[action.micro_batch] = added[0];
            agree &= out_data_order[action.micro_batch] == added[action.stage]++;
        }
    }
    return agree;
}

bool stc_schedule_input_follows_data(const stc_schedule *schedule, int stage,
                                     const int *data_order) {
    const stc_actions *actions = &schedule->actions[schedule->rank_of_stage[stage]];
    int taken = 0;
    for (int i = 0; i < actions->count; i++) {
        stc_action action = actions->items[i];
        if (action.stage == stage &&
            (action.kind == STC_INPUT_GRADIENT || action.kind == STC_BACKWARD) &&
            data_order[action.micro_batch] != taken++)
            return false;
    }
    return true;
}

uint64_t stc_schedule_digest(const stc_schedule *schedule) {
    uint64_t digest = 0;
    for (int rank = 0; rank < schedule->ranks; rank++) {
        const stc_actions *actions = &schedule->actions[rank];
        digest = stc_random_derive(digest, (uint64_t)actions->count);
        for (int i = 0; i < actions->count; i++)
            digest = stc_random_derive_name(digest, stc_action_describe(actions->items[i]).text);
    }
    return digest;
}
