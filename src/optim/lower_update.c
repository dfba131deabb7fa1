// An update, on every rank:
//
//     1. The totals of tied units go to their owners.
//     2. Each owner adds them up, and sums the squares of its pieces of the gradients.
//     3. The replicas add their sums. Rank 0 gathers those, and sends them all to everyone.
//     4. Each rank takes the norm, and updates its shards of the units that it owns.
//     5. Tied shards go from their owners to their other copies.
//     6. Running moments are copied to the host, which will blend them.
#include "pipe/lower.h"

#include "fsdp/runtime.h"

static const stc_instruction outside = {
    .stage = -1, .micro_batch = -1, .subject = -1, .span = -1, .in_update = true};

// A transfer in flight, and where its buffer then goes if it is offloaded.
typedef struct errand {
    stc_work_handle handle;
    stc_buffer_slice buffer;
    stc_buffer_slice state;
} errand;

typedef struct updater {
    stc_emitter emitter;
    const stc_lowering_context *context;
    const stc_placement *d;
    stc_buffer_slice settings;
    stc_buffer_slice grad_norm;
    STC_LIST(errand) errands;
    STC_LIST(stc_buffer_slice) arguments;
} updater;

static stc_buffer_slice sums_of(const updater *u, int first, int count) {
    return stc_sums_slice(u->d, first, count);
}

static void call(updater *u, int rank, int number, const stc_buffer_slice *arguments) {
    stc_instruction about = outside;
    about.opcode = STC_DO_CALL;
    about.subject = number;
    stc_emit_auxiliary(&u->emitter, rank, about,
                       stc_auxiliary_find(u->context->auxiliaries, number), arguments);
}

static void store(updater *u, int rank, stc_buffer_slice buffer, stc_buffer_slice state) {
    if (stc_space_is_host(state.space))
        stc_emit_copy(&u->emitter, rank, outside, buffer, state);
}

static void transfer(updater *u, int from, stc_buffer_slice source, int to,
                     stc_buffer_slice state) {
    stc_instruction send = outside, receive = outside;
    send.opcode = STC_DO_SEND;
    send.peer = to;
    receive.opcode = STC_DO_RECEIVE;
    receive.peer = from;
    STC_PUSH(&u->emitter.heap, &u->errands,
             (errand){.handle = stc_emit_transfer(&u->emitter, from, send, source)});
    stc_buffer_slice buffer = stc_space_is_host(state.space)
                                  ? stc_emit_unit_allocation(&u->emitter, to, state.bytes)
                                  : state;
    STC_PUSH(&u->emitter.heap, &u->errands,
             (errand){stc_emit_transfer(&u->emitter, to, receive, buffer), buffer, state});
}

static void wait_for_all(updater *u) {
    for (int i = 0; i < u->errands.count; i++) {
        errand *e = &u->errands.items[i];
        stc_emit_wait(&u->emitter, &e->handle);
        store(u, e->handle.rank, e->buffer, e->state);
    }
    u->errands.count = 0;
}

static void measure(updater *u, int unit) {
    const stc_unit_state *state = &u->d->states[unit];
    int owner = state->accumulators.items[0].rank;
    u->arguments.count = 0;
    STC_PUSH(&u->emitter.heap, &u->arguments, u->settings);
    STC_PUSH(&u->emitter.heap, &u->arguments, sums_of(u, 0, 1));
    for (int i = 0; i < state->accumulators.count; i++) {
        const stc_accumulator *accumulator = &state->accumulators.items[i];
        stc_buffer_slice here =
            accumulator->rank == owner
                ? accumulator->total
                : stc_emit_unit_allocation(&u->emitter, owner, accumulator->total.bytes);
        if (accumulator->rank != owner)
            transfer(u, accumulator->rank, accumulator->total, owner, here);
        STC_PUSH(&u->emitter.heap, &u->arguments, here);
    }
    wait_for_all(u);
    if (!u->emitter.heap.failed)
        call(u, owner, stc_auxiliary_number(unit, STC_UNIT_MEASURE), u->arguments.items);
    for (int i = 1; i < state->accumulators.count; i++)
        stc_emit_clear(&u->emitter, state->accumulators.items[i].rank, outside,
                       state->accumulators.items[i].total);
}

static void judge(updater *u) {
    int ranks = u->d->options.ranks;
    for (int rank = 0; u->d->options.replicas > 1 && rank < ranks; rank++)
        call(u, rank, STC_SHARE_SUM, (stc_buffer_slice[]){sums_of(u, 0, 1), sums_of(u, 0, 1)});
    for (int rank = 1; rank < ranks; rank++)
        transfer(u, rank, sums_of(u, 0, 1), 0, sums_of(u, rank, 1));
    wait_for_all(u);
    call(u, 0, STC_JUDGE, (stc_buffer_slice[]){u->settings, sums_of(u, 0, ranks), u->grad_norm});
    for (int rank = 1; rank < ranks; rank++)
        transfer(u, 0, u->grad_norm, rank, u->grad_norm);
    wait_for_all(u);
}

static void optimize(updater *u, int index) {
    const stc_unit *unit = &u->d->units.items[index];
    const stc_unit_state *state = &u->d->states[index];
    int owner = state->accumulators.items[0].rank;
    stc_buffer_slice total = state->accumulators.items[0].total;
    stc_buffer_slice states[] = {
        u->settings, u->grad_norm,     stc_find_weight_replica(u->d, index, owner)->shard,
        total,       state->states[0], state->states[1]};
    if (stc_unit_has_collective(unit, STC_AUX_GATHER_GRADIENT)) {
        int pieces = unit->shard_layout.replicas / unit->shard_layout.shards;
        states[STC_UPDATE_GRADIENT] =
            stc_emit_unit_allocation(&u->emitter, owner, total.bytes * pieces);
        call(u, owner, stc_auxiliary_number(index, STC_AUX_GATHER_GRADIENT),
             (stc_buffer_slice[]){total, states[STC_UPDATE_GRADIENT]});
        stc_emit_clear(&u->emitter, owner, outside, total);
    }
    stc_buffer_slice arguments[STC_COUNT(states)];
    for (int i = 0; i < STC_COUNT(states); i++)
        arguments[i] = stc_emit_fetch(&u->emitter, owner, outside, states[i]);
    call(u, owner, stc_auxiliary_number(index, STC_UNIT_OPTIMIZE), arguments);
    for (int i = 0; i < STC_COUNT(states); i++)
        store(u, owner, arguments[i], states[i]);
    for (int i = 0; i < state->weight_replicas.count; i++)
        if (state->weight_replicas.items[i].rank != owner)
            transfer(u, owner, arguments[STC_UPDATE_WEIGHT], state->weight_replicas.items[i].rank,
                     state->weight_replicas.items[i].shard);
}

// Tied units have other ranks to wait for, so they are measured last and updated first.
static void for_trained_units(updater *u, bool tied_first, void (*act)(updater *, int)) {
    for (int round = 0; round < 2; round++)
        for (int unit = 0; unit < u->d->units.count; unit++)
            if (u->d->states[unit].accumulators.count &&
                u->d->units.items[unit].tied == (tied_first != round))
                act(u, unit);
}

static void echo_running_moments(updater *u) {
    for (const stc_unit_state *state = u->d->states; state < u->d->states + u->d->units.count;
         state++)
        for (const stc_weight_replica *copy = state->weight_replicas.items;
             copy < state->weight_replicas.items + state->weight_replicas.count; copy++)
            if (copy->host_mirror.bytes)
                stc_emit_copy(&u->emitter, copy->rank, outside, copy->shard, copy->host_mirror);
}

static void mark_all(updater *u, stc_opcode opcode) {
    stc_instruction mark = outside;
    mark.opcode = opcode;
    for (int rank = 0; rank < u->d->options.ranks; rank++) {
        mark.span =
            opcode == STC_DO_BEGIN ? stc_emit_span(&u->emitter, rank, STC_SPAN_UPDATE, &mark) : 0;
        stc_emit(&u->emitter, rank, mark);
    }
}

static stc_status lower_update(updater *u) {
    u->grad_norm = stc_grad_norm_slice();
    u->settings = stc_settings_slice(u->d);
    mark_all(u, STC_DO_BEGIN);
    for_trained_units(u, false, measure);
    judge(u);
    for_trained_units(u, true, optimize);
    wait_for_all(u);
    echo_running_moments(u);
    mark_all(u, STC_DO_END);
    return STC_OK;
}

static stc_status lower_flush(updater *u) {
    stc_steward steward = {
        .emitter = &u->emitter, .context = u->context, .accumulation = STC_RESYNCHRONIZED};
    STC_TRY(stc_steward_start(&steward));
    stc_instruction about = outside;
    about.in_update = false;
    for (int rank = 0; rank < u->d->options.ranks; rank++)
        stc_steward_settle(&steward, rank, about);
    return STC_OK;
}

static stc_status lower(const stc_lowering_context *context, stc_status (*fill)(updater *),
                        stc_program *out_program) {
    updater u = {.context = context, .d = context->placement};
    stc_status status = stc_emitter_start(&u.emitter, &u.d->options, out_program);
    if (!status)
        status = fill(&u);
    return stc_emitter_end(&u.emitter, status);
}

stc_status stc_lower_update(const stc_lowering_context *context, stc_program *out_program) {
    return lower(context, lower_update, out_program);
}

stc_status stc_lower_flush(const stc_lowering_context *context, stc_program *out_program) {
    return lower(context, lower_flush, out_program);
}
