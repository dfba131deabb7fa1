#include "train/call_check.h"

#include <stagecoach/random.h>

#include "base/integer.h"
#include "base/memory.h"
#include "collectives/host_collectives.h"
#include "io/saved/checksum.h"
#include "model/model.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char next_call[] = "the next call";

// ---- The meeting ----

// What the ranks add up. The first two come to 0 if they agree.
enum { CALL, ROWS, REFUSALS, VETOES, TARGETS, MOST_TARGETS = STC_SUMMED_AT_A_TIME - TARGETS };

typedef struct meeting {
    uint64_t sums[STC_SUMMED_AT_A_TIME];
} meeting;

// What one of `ranks` adds, so that equal digests cancel.
static uint64_t cancelling_share(uint64_t digest, bool is_first, int ranks) {
    return is_first ? digest * (1 - (uint64_t)ranks) : digest;
}

// It takes `refusal`. Success leaves the digests to be looked at.
static stc_status meet(stc_group *world, meeting *m, stc_status refusal, bool *out_vetoed) {
    m->sums[REFUSALS] = refusal != STC_OK;
    stc_status broken =
        world ? stc_group_sum(world, next_call, m->sums, STC_COUNT(m->sums)) : STC_OK;
    *out_vetoed = !broken && m->sums[VETOES];
    if (*out_vetoed)
        broken = stc_fail(STC_INVALID, "a rank has called off %s", next_call);
    stc_keep_first(&refusal, broken);
    return !broken && m->sums[REFUSALS] ? stc_group_settle(world, refusal) : refusal;
}

stc_status stc_share_refusal(stc_group *world, stc_status refusal, bool *out_vetoed) {
    return meet(world, &(meeting){0}, refusal, out_vetoed);
}

stc_status stc_share_veto(stc_group *world, bool *out_vetoed) {
    return meet(world, &(meeting){.sums[VETOES] = 1}, STC_OK, out_vetoed);
}

// ---- Calls ----

// One line. What does not fit in it still counts in the digest.
typedef struct call_summary {
    uint64_t digest;
    char text[512];
} call_summary;

STC_PRINTF(2) static void append(call_summary *own, const char *format, ...) {
    char words[sizeof own->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    own->digest = stc_random_derive_name(own->digest, words);
    size_t used = strlen(own->text);
    memcpy(own->text + used, words, strnlen(words, sizeof own->text - 1 - used));
}

static void append_update(call_summary *own, const stc_parameter_groups *parameters) {
    const stc_model *model = parameters->model;
    append(own, "an update at the learning rate %.15g", parameters->optimizer.learning_rate);
    for (int id = 1; id <= model->parameters.count; id++) {
        own->digest = stc_random_derive(own->digest, (uint64_t)parameters->progress[id].updates);
        if (parameters->progress[id].frozen)
            append(own, ", '%s' frozen", model->parameters.items[id - 1].name);
    }
}

static call_summary summarize_pass(const stc_pass_request *request) {
    static const char *const modes[] = {
        [STC_TRAIN] = "training", [STC_EVALUATE] = "evaluation", [STC_PREDICT] = "prediction"};
    const stc_train_state *state = request->state;
    const stc_compiled_model *compiled = request->rows.split->full;
    call_summary own = {.digest = compiled->digest};
    append(&own, "%s in variant %d%s, on%s", modes[compiled->signature.mode], state->variant,
           request->unsynchronized ? " without synchronization" : "",
           request->rows.replicas > 1 ? " a partial batch of" : "");
    for (int i = 0; i < request->batch.count; i++)
        append(&own, " '%s' %s", request->batch.tensors[i].name,
               stc_type_describe(request->batch.tensors[i].type).text);
    for (int i = 0; i < state->model->scalars.count; i++)
        append(&own, ", '%s' %.15g", state->model->scalars.items[i].name, state->named_scalars[i]);
    if (request->call == STC_PASS_AND_UPDATE) {
        append(&own, ", then ");
        append_update(&own, &state->parameters);
    }
    if (request->call == STC_PREPARE_ONLY)
        append(&own, ", only to prepare");
    return own;
}

static stc_status refuse_unexplained(const call_summary *own) {
    return stc_fail(STC_INVALID, "the ranks disagree on %s, somewhere after \"%s\"", next_call,
                    own->text);
}

// ---- Batches ----

// Whether every rank has all of it, and not only its replica's rows.
static bool is_common(const stc_pass_request *request, const stc_batch_tensor *tensor) {
    return request->rows.replicas == 1 || stc_is_whole_tensor(request->rows.split, tensor);
}

static uint64_t checksum_of(const stc_pass_request *request, const stc_batch_tensor *tensor) {
    if (request->call == STC_PREPARE_ONLY)
        return 0;
    return is_common(request, tensor) ? stc_checksum(tensor->data, stc_type_bytes(tensor->type))
                                      : stc_checksum_rows(request->rows, tensor);
}

// Of the squared lengths, as far as the split has used them.
static uint64_t checksum_of_pairs(const stc_batch_split *split) {
    uint64_t sum = 0;
    for (int64_t i = 0; split->assignment && i < split->rows; i++) {
        stc_batch_row row = split->assignment->rows[i];
        sum += stc_random_derive(stc_random_derive(0, (uint64_t)row.index), (uint64_t)row.pairs);
    }
    return sum;
}

static int first_rank_of_replica(stc_mesh_sizes mesh, int rank) {
    return stc_rank_at(mesh, (stc_coordinates){.dp = stc_coordinates_of(mesh, rank).dp});
}

static stc_status compare_common(stc_group *world, const char *name, uint64_t checksum) {
    char line[256];
    snprintf(line, sizeof line, "'%.200s' with values of checksum %016" PRIx64, name, checksum);
    return stc_group_agree(world, "the batch", line);
}

static stc_status compare_within_replicas(stc_group *world, stc_mesh_sizes mesh, const char *name,
                                          uint64_t checksum) {
    uint64_t *all = stc_allocate(world->size, sizeof *all);
    stc_status status = stc_group_settle(world, all ? STC_OK : stc_out_of_memory());
    if (status || !all) {
        stc_free(all);
        return status;
    }
    all[world->rank] = checksum;
    status = stc_group_gather_bytes(world, "the batch", all, sizeof *all);
    for (int rank = 0; !status && rank < world->size; rank++)
        if (all[rank] != all[first_rank_of_replica(mesh, rank)])
            status = stc_fail(STC_INVALID,
                              "the ranks disagree on the batch: ranks %d and %d take the rows of "
                              "replica %d, but have other values of '%s' in them",
                              first_rank_of_replica(mesh, rank), rank,
                              stc_coordinates_of(mesh, rank).dp, name);
    stc_free(all);
    return status;
}

static stc_status compare_values(stc_group *world, const stc_pass_request *request) {
    for (int i = 0; i < request->batch.count; i++) {
        const stc_batch_tensor *tensor = &request->batch.tensors[i];
        uint64_t checksum = checksum_of(request, tensor);
        STC_TRY(is_common(request, tensor)
                    ? compare_common(world, tensor->name, checksum)
                    : compare_within_replicas(world, request->mesh, tensor->name, checksum));
    }
    return request->rows.replicas > 1
               ? compare_common(world, STC_SQUARED_LENGTHS, checksum_of_pairs(request->rows.split))
               : STC_OK;
}

// Each comparison runs only if the one before has found the ranks alike, so they stay in step.
static stc_status explain(stc_group *world, const stc_pass_request *request,
                          const call_summary *own) {
    char digest[64];
    STC_TRY(stc_group_agree(world, next_call, own->text));
    STC_TRY(stc_check_same_ops(world, request->state->model, request->rows.split->full));
    snprintf(digest, sizeof digest, "a call of digest %016" PRIx64, own->digest);
    STC_TRY(stc_status_wrap(stc_group_agree(world, next_call, digest), "after \"%s\"", own->text));
    STC_TRY(stc_status_wrap(compare_values(world, request), "%s",
                            request->rows.replicas > 1
                                ? "each rank must be given its rows of one and the same batch"
                                : "each rank must be given the same whole batch, and takes its own "
                                  "part of that"));
    return refuse_unexplained(own);
}

stc_status stc_check_same_pass(stc_group *world, const stc_pass_request *request,
                               bool *out_vetoed) {
    stc_replica_rows rows = request->rows;
    stc_target_counts targets = request->targets;
    int rank = stc_group_rank(world);
    bool is_partial = rows.replicas > 1;
    bool leads_replica = rank == first_rank_of_replica(request->mesh, rank);
    if (request->call != STC_PREPARE_ONLY && (!is_partial || leads_replica))
        stc_loss_count_targets(rows, request->batch, targets);
    if (!world)
        return STC_OK;

    call_summary own = summarize_pass(request);
    uint64_t common = stc_random_derive(own.digest, checksum_of_pairs(rows.split));
    uint64_t of_replica = (uint64_t)rows.replica;
    for (int i = 0; i < request->batch.count; i++) {
        const stc_batch_tensor *tensor = &request->batch.tensors[i];
        uint64_t *digest = is_common(request, tensor) ? &common : &of_replica;
        *digest = stc_random_derive(*digest, checksum_of(request, tensor));
    }
    meeting m = {.sums[CALL] = cancelling_share(common, rank == 0, world->size)};
    int carried = is_partial ? (int)stc_min(targets.count, MOST_TARGETS) : 0;
    if (is_partial)
        m.sums[ROWS] = cancelling_share(of_replica, leads_replica, world->size / rows.replicas);
    for (int i = 0; i < carried; i++)
        m.sums[TARGETS + i] = targets.items[i];

    STC_TRY(meet(world, &m, STC_OK, out_vetoed));
    if (m.sums[CALL] || m.sums[ROWS])
        return explain(world, request, &own);
    for (int i = 0; i < carried; i++)
        targets.items[i] = m.sums[TARGETS + i];
    return is_partial && carried < targets.count
               ? stc_group_sum(world, "the counts of targets", targets.items + carried,
                               targets.count - carried)
               : STC_OK;
}

stc_status stc_check_same_update(stc_group *world, const stc_parameter_groups *parameters) {
    if (!world)
        return STC_OK;
    call_summary own = {0};
    append_update(&own, parameters);
    meeting m = {.sums[CALL] = cancelling_share(own.digest, world->rank == 0, world->size)};
    STC_TRY(meet(world, &m, STC_OK, &(bool){false}));
    if (!m.sums[CALL])
        return STC_OK;
    STC_TRY(stc_group_agree(world, next_call, own.text));
    return refuse_unexplained(&own);
}
