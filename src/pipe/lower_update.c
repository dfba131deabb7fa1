// An update, on every rank:
//
//     1. The totals of tied units go to their owners.
//     2. Each owner adds them up, and sums the squares of its pieces of the gradients.
//     3. The replicas add their sums. Rank 0 gathers those, and sends them all to everyone.
//     4. Each rank takes the norm, and updates its shards of the units that it owns.
//     5. Tied shards go from their owners to their other copies.
//     6. Running moments are copied to the host, which will blend them.
#include "pipe/lower.h"

#include "pipe/steward.h"

static const stc_instruction outside = {
    .stage = -1, .micro_batch = -1, .subject = -1, .span = -1, .in_update = true};

// A transfer in flight, and where its buffer then goes if it is offloaded.
typedef struct errand {
    stc_ticket ticket;
    stc_operand buffer;
    stc_operand home;
} errand;

typedef struct updater {
    stc_emitter emitter;
    const stc_site *site;
    const stc_deployment *d;
    stc_operand settings;
    stc_operand verdict;
    STC_LIST(errand) errands;
    STC_LIST(stc_operand) operands;
} updater;

static stc_operand sums_of(const updater *u, int first, int count) {
    return stc_sums_operand(u->d, first, count);
}

static void call(updater *u, int rank, int number, const stc_operand *operands) {
    stc_instruction about = outside;
    about.opcode = STC_DO_CALL;
    about.subject = number;
    stc_emit_routine(&u->emitter, rank, about, stc_routine_program(u->site->routines, number),
                     operands);
}

static void store(updater *u, int rank, stc_operand buffer, stc_operand home) {
    if (stc_space_is_host(home.space))
        stc_emit_copy(&u->emitter, rank, outside, buffer, home);
}

static void transfer(updater *u, int from, stc_operand source, int to, stc_operand home) {
    stc_instruction send = outside, receive = outside;
    send.opcode = STC_DO_SEND;
    send.peer = to;
    receive.opcode = STC_DO_RECEIVE;
    receive.peer = from;
    STC_PUSH(&u->emitter.heap, &u->errands,
             (errand){.ticket = stc_emit_post(&u->emitter, from, send, source)});
    stc_operand buffer =
        stc_space_is_host(home.space) ? stc_emit_unit_buffer(&u->emitter, to, home.bytes) : home;
    STC_PUSH(&u->emitter.heap, &u->errands,
             (errand){stc_emit_post(&u->emitter, to, receive, buffer), buffer, home});
}

static void wait_for_all(updater *u) {
    for (int i = 0; i < u->errands.count; i++) {
        errand *e = &u->errands.items[i];
        stc_emit_wait(&u->emitter, &e->ticket);
        store(u, e->ticket.rank, e->buffer, e->home);
    }
    u->errands.count = 0;
}

static void measure(updater *u, int unit) {
    const stc_home *home = &u->d->homes[unit];
    int owner = home->tallies.items[0].rank;
    u->operands.count = 0;
    STC_PUSH(&u->emitter.heap, &u->operands, u->settings);
    STC_PUSH(&u->emitter.heap, &u->operands, sums_of(u, 0, 1));
    for (int i = 0; i < home->tallies.count; i++) {
        const stc_tally *tally = &home->tallies.items[i];
        stc_operand here = tally->rank == owner
                               ? tally->total
                               : stc_emit_unit_buffer(&u->emitter, owner, tally->total.bytes);
        if (tally->rank != owner)
            transfer(u, tally->rank, tally->total, owner, here);
        STC_PUSH(&u->emitter.heap, &u->operands, here);
    }
    wait_for_all(u);
    if (!u->emitter.heap.failed)
        call(u, owner, stc_routine_number(unit, STC_UNIT_MEASURE), u->operands.items);
    for (int i = 1; i < home->tallies.count; i++)
        stc_emit_clear(&u->emitter, home->tallies.items[i].rank, outside,
                       home->tallies.items[i].total);
}

static void judge(updater *u) {
    int ranks = u->d->options.ranks;
    for (int rank = 0; u->d->options.replicas > 1 && rank < ranks; rank++)
        call(u, rank, STC_SHARE_SUM, (stc_operand[]){sums_of(u, 0, 1), sums_of(u, 0, 1)});
    for (int rank = 1; rank < ranks; rank++)
        transfer(u, rank, sums_of(u, 0, 1), 0, sums_of(u, rank, 1));
    wait_for_all(u);
    call(u, 0, STC_JUDGE, (stc_operand[]){u->settings, sums_of(u, 0, ranks), u->verdict});
    for (int rank = 1; rank < ranks; rank++)
        transfer(u, 0, u->verdict, rank, u->verdict);
    wait_for_all(u);
}

static void optimize(updater *u, int index) {
    const stc_unit *unit = &u->d->units.items[index];
    const stc_home *home = &u->d->homes[index];
    int owner = home->tallies.items[0].rank;
    stc_operand total = home->tallies.items[0].total;
    stc_operand homes[] = {u->settings, u->verdict,      stc_find_copy(u->d, index, owner)->shard,
                           total,       home->states[0], home->states[1]};
    if (stc_unit_has_traffic(unit, STC_UNIT_SPREAD)) {
        int pieces = unit->arrangement.replicas / unit->arrangement.shards;
        homes[STC_UPDATE_GRADIENT] = stc_emit_unit_buffer(&u->emitter, owner, total.bytes * pieces);
        call(u, owner, stc_routine_number(index, STC_UNIT_SPREAD),
             (stc_operand[]){total, homes[STC_UPDATE_GRADIENT]});
        stc_emit_clear(&u->emitter, owner, outside, total);
    }
    stc_operand operands[STC_COUNT(homes)];
    for (int i = 0; i < STC_COUNT(homes); i++)
        operands[i] = stc_emit_fetch(&u->emitter, owner, outside, homes[i]);
    call(u, owner, stc_routine_number(index, STC_UNIT_OPTIMIZE), operands);
    for (int i = 0; i < STC_COUNT(homes); i++)
        store(u, owner, operands[i], homes[i]);
    for (int i = 0; i < home->copies.count; i++)
        if (home->copies.items[i].rank != owner)
            transfer(u, owner, operands[STC_UPDATE_WEIGHT], home->copies.items[i].rank,
                     home->copies.items[i].shard);
}

// Tied units have other ranks to wait for, so they are measured last and updated first.
static void for_trained_units(updater *u, bool tied_first, void (*act)(updater *, int)) {
    for (int round = 0; round < 2; round++)
        for (int unit = 0; unit < u->d->units.count; unit++)
            if (u->d->homes[unit].tallies.count &&
                u->d->units.items[unit].tied == (tied_first != round))
                act(u, unit);
}

static void echo_running_moments(updater *u) {
    for (const stc_home *home = u->d->homes; home < u->d->homes + u->d->units.count; home++)
        for (const stc_copy *copy = home->copies.items;
             copy < home->copies.items + home->copies.count; copy++)
            if (copy->echo.bytes)
                stc_emit_copy(&u->emitter, copy->rank, outside, copy->shard, copy->echo);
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
    u->verdict = stc_verdict_operand();
    u->settings = stc_settings_operand(u->d);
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
        .emitter = &u->emitter, .site = u->site, .accumulation = STC_RESYNCHRONIZED};
    STC_TRY(stc_steward_start(&steward));
    stc_instruction about = outside;
    about.in_update = false;
    for (int rank = 0; rank < u->d->options.ranks; rank++)
        stc_steward_settle(&steward, rank, about);
    return STC_OK;
}

static stc_status lower(const stc_site *site, stc_status (*fill)(updater *), stc_plan *out_plan) {
    updater u = {.site = site, .d = site->deployment};
    stc_status status = stc_emitter_start(&u.emitter, &u.d->options, out_plan);
    if (!status)
        status = fill(&u);
    return stc_emitter_end(&u.emitter, status);
}

stc_status stc_lower_update(const stc_site *site, stc_plan *out_plan) {
    return lower(site, lower_update, out_plan);
}

stc_status stc_lower_flush(const stc_site *site, stc_plan *out_plan) {
    return lower(site, lower_flush, out_plan);
}
