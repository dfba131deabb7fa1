// A good trace, damaged in one way at a time.
#include "io/trace/recorded.h"

#include <stdio.h>

SCRATCH_SUITE(damage);

static json_t *trace, *events;

static void begin(const char *schedule, stc_recompute recompute, stc_sharding sharding) {
    record_dense(sharding.strategy ? 8 : 2, sharding.strategy ? 2 : 4,
                 (stc_trainer_options){.ranks = sharding.strategy ? 1 : 2,
                                       .replicas = sharding.strategy ? 2 : 1,
                                       .scheduler = stc_scheduler_find(schedule),
                                       .recompute = recompute,
                                       .sharding = sharding});
    expect_clean("before the damage");
    trace = load_trace();
    events = json_object_get(trace, "traceEvents");
}

static void begin_pipeline(const char *schedule) {
    begin(schedule, STC_RECOMPUTE_NEVER, (stc_sharding){0});
}

static void begin_sharded(stc_prefetch prefetch, int limit) {
    begin("1f1b", STC_RECOMPUTE_NEVER,
          (stc_sharding){STC_SHARD_FULL, .backward_prefetch = prefetch, .prefetch_limit = limit});
}

// The first event with a name such as "1B0", or, of rank 0, "GATHER F 3": action and layer.
static size_t place_of(const char *name) {
    for (size_t index = 0; index < json_array_size(events); index++) {
        const char *action = NULL, *during = NULL;
        int stage = 0, micro_batch = 0, layer = 0;
        if (json_unpack(json_array_get(events, index), "{s{ss s?s s?i s?i s?i}}", "args", "action",
                        &action, "during", &during, "stage", &stage, "micro_batch", &micro_batch,
                        "layer", &layer))
            continue;
        char own[64];
        if (during)
            snprintf(own, sizeof own, "%s %s %d", action, during, layer);
        else
            snprintf(own, sizeof own, "%d%s%d", stage, action, micro_batch);
        if (strcmp(own, name) == 0)
            return index;
    }
    cr_assert_fail("the trace has no %s", name);
    return 0;
}

static json_t *event(const char *name) {
    return json_array_get(events, place_of(name));
}

// Of an async event.
static json_t *ending(const char *name) {
    return json_array_get(events, place_of(name) + 1);
}

static double start_of(const char *name) {
    return json_number_value(json_object_get(event(name), "ts"));
}

static double end_of(const char *name) {
    return start_of(name) + json_number_value(json_object_get(event(name), "dur"));
}

static void move(json_t *moved, double time) {
    json_object_set_new(moved, "ts", json_real(time));
}

// The two actions change places, and every time stays as it was.
static void exchange(const char *one, const char *other) {
    json_t *a = event(one), *b = event(other), *kept = json_incref(json_object_get(a, "args"));
    json_object_set(a, "args", json_object_get(b, "args"));
    json_object_set_new(b, "args", kept);
}

static void claim(const char *key, json_t *value) {
    json_object_set_new(json_object_get(trace, "otherData"), key, value);
}

static stc_audit audit_damaged(void) {
    stc_audit audit = {0};
    store_trace(trace);
    EXPECT_OK(try_audit(&audit));
    return audit;
}

static stc_audit expect_caught(const char *rule, const char *words) {
    stc_audit audit = audit_damaged();
    bool caught = false;
    for (int i = 0; i < audit.listed; i++)
        caught |= strcmp(audit.violations[i].rule, rule) == 0 &&
                  strstr(audit.violations[i].message, words);
    cr_expect(caught, "no %s: %s; the first is '%s'", rule, words, audit.violations[0].message);
    return audit;
}

Test(damage, none_is_done_by_rewriting_the_file_with_its_events_reversed_and_its_header_last) {
    begin_pipeline("zb1p");
    json_t *reversed = json_array();
    for (size_t index = json_array_size(events); index--;)
        json_array_append(reversed, json_array_get(events, index));
    json_object_set_new(trace, "traceEvents", reversed);
    json_t *header = json_incref(json_object_get(trace, "otherData"));
    json_object_del(trace, "otherData");
    json_object_set_new(trace, "otherData", header);
    cr_expect_eq(audit_damaged().violation_count, 0);
}

Test(damage, a_missing_action) {
    const char *names[] = {"1F2", "1I3", "1W0"};
    for (int i = 0; i < STC_COUNT(names); i++) {
        begin_pipeline("zb1p");
        json_array_remove(events, place_of(names[i]));
        char words[32];
        snprintf(words, sizeof words, "%s ran 0 times", names[i]);
        expect_caught("once", words);
    }
}

Test(damage, a_missing_update_or_transfer) {
    begin_pipeline("1f1b");
    json_array_remove(events, place_of("0UPDATE0"));
    cr_expect_eq(expect_caught("once", "the update ran 0 times").violation_count, 1);

    begin_pipeline("1f1b");
    size_t place = place_of("0RECV_B1");
    json_array_remove(events, place);
    json_array_remove(events, place);
    cr_expect_eq(expect_caught("once", "0RECV_B1 ran 0 times").violation_count, 1);
}

Test(damage, a_repeated_action) {
    begin_pipeline("1f1b");
    json_array_append(events, event("1B2"));
    stc_audit audit = expect_caught("once", "1B2 ran 2 times");
    cr_expect(audit.violations[0].rank == 1 && audit.violations[0].step == 1);
}

Test(damage, an_action_on_another_stages_rank) {
    begin_pipeline("1f1b");
    json_object_set_new(event("1F0"), "pid", json_integer(0));
    expect_caught("once", "1F0 ran here");
}

Test(damage, an_overlap_of_two_nanoseconds) {
    begin_pipeline("1f1b");
    json_object_set_new(event("0B2"), "dur", json_real(start_of("0B3") - start_of("0B2") + 0.002));
    cr_expect_eq(expect_caught("overlap", "0B3 starts 2e-09 s before 0B2").violation_count, 1);
}

Test(damage, an_order_that_is_sound_but_not_the_schedules) {
    begin_pipeline("zb1p");
    exchange("1W2", "1W3");
    expect_caught("order", "1W3 ran where the schedule has 1W2");
}

// As if rank 1's clock were 100 seconds slow, and nobody had made up for it.
static void hasten_rank_1(json_int_t uncertainty) {
    for (size_t index = 0; index < json_array_size(events); index++) {
        json_t *each = json_array_get(events, index);
        if (json_integer_value(json_object_get(each, "pid")) == 0)
            move(each, json_number_value(json_object_get(each, "ts")) + 1e8);
    }
    json_t *clocks = json_object_get(json_object_get(trace, "otherData"), "clocks");
    json_object_set_new(json_array_get(clocks, 1), "uncertainty_ns", json_integer(uncertainty));
}

Test(damage, an_input_used_before_another_rank_made_it_by_more_than_their_clocks_differ) {
    begin_pipeline("1f1b");
    hasten_rank_1(50000000000);
    cr_expect_eq(expect_caught("data", "before 0F3 has made its input").violation_count, 4);

    begin_pipeline("1f1b");
    hasten_rank_1(100000000000);
    cr_expect_eq(audit_damaged().violation_count, 0);
}

Test(damage, a_gradient_used_before_it_was_made_or_had_arrived) {
    begin_pipeline("1f1b");
    move(event("0B3"), start_of("1B3"));
    expect_caught("data", "before 1B3 has made its input");

    begin_pipeline("1f1b");
    move(ending("0RECV_B1"), start_of("0B1") + 0.01);
    cr_expect_eq(expect_caught("data", "0B1 starts before 0RECV_B1 ends").violation_count, 1);
}

Test(damage, a_result_sent_before_it_was_made) {
    begin_pipeline("1f1b");
    move(event("0SEND_F1"), start_of("0F1"));
    cr_expect_eq(expect_caught("data", "0SEND_F1 starts before 0F1 ends").violation_count, 1);
}

Test(damage, a_stages_own_actions_out_of_order) {
    begin_pipeline("zb1p");
    exchange("1I1", "1W1");
    expect_caught("data", "1W1 starts before 1I1 ends");

    begin_pipeline("1f1b");
    exchange("1F1", "1B1");
    expect_caught("data", "1B1 starts before 1F1 ends");

    begin_pipeline("1f1b");
    exchange("0B3", "0UPDATE0");
    expect_caught("data", "the update starts before 0B3 ends");
}

Test(damage, gpipes_backwards_out_of_order) {
    begin_pipeline("gpipe");
    exchange("0B1", "0B0");
    expect_caught("gpipe", "0B1 ran after 0B0");
}

// The trace agrees with its own schedule, so only what the name promises is broken.
Test(damage, a_schedule_that_is_not_what_its_name_promises) {
    begin_pipeline("1f1b");
    claim("schedule", json_string("gpipe"));
    expect_caught("gpipe", "0F2 ran after 0B0");

    begin_pipeline("gpipe");
    claim("schedule", json_string("1f1b"));
    stc_audit audit = expect_caught("activations", "4 were in flight, but the schedule allows 2");
    cr_expect_eq(audit.violation_count, 2);
}

Test(damage, one_activation_too_many) {
    begin_pipeline("1f1b");
    claim("built_in", json_false());
    exchange("0B0", "0F2");
    expect_caught("activations", "3 were in flight, but the schedule allows 2");
}

Test(damage, recomputation_that_is_late_missing_or_needless) {
    begin("1f1b", STC_RECOMPUTE_ALWAYS, (stc_sharding){0});
    exchange("0R2", "0B2");
    expect_caught("recompute", "0B2 starts before 0R2 ends");

    begin("gpipe", STC_RECOMPUTE_EXCEPT_LAST, (stc_sharding){0});
    json_array_remove(events, place_of("0R1"));
    cr_expect_eq(expect_caught("recompute", "0R1 ran 0 times").violation_count, 1);

    begin("gpipe", STC_RECOMPUTE_ALWAYS, (stc_sharding){0});
    claim("recompute_by_stage", json_pack("[ss]", "except-last", "except-last"));
    cr_expect_eq(expect_caught("recompute", "0R3 ran 1 times").violation_count, 1);

    // A trace that lists no stages' modes has the run's in each.
    begin("gpipe", STC_RECOMPUTE_ALWAYS, (stc_sharding){0});
    json_object_del(json_object_get(trace, "otherData"), "recompute_by_stage");
    cr_expect_eq(expect_caught("recompute", "1R3 ran 0 times").violation_count, 1);
}

Test(damage, gathers_out_of_order_or_late) {
    begin_sharded(STC_PREFETCH_BEFORE, 2);
    move(event("GATHER F 5"), start_of("GATHER F 4") - 0.002);
    expect_caught("prefetch", "which it needs first");

    begin_sharded(STC_PREFETCH_BEFORE, 1);
    move(event("GATHER F 4"), end_of("LAYER F 3"));
    cr_expect_eq(expect_caught("prefetch", "runs layer 3 before it has begun").violation_count, 1);

    begin_sharded(STC_PREFETCH_BEFORE, 1);
    move(ending("GATHER B 4"), start_of("LAYER B 4") + 0.002);
    expect_caught("data", "runs layer 4 before unit");
}

Test(damage, a_missing_gather) {
    begin_sharded(STC_PREFETCH_OFF, 1);
    size_t place = place_of("GATHER F 4");
    json_array_remove(events, place);
    json_array_remove(events, place);
    expect_caught("once", "0F0 has 7 gathers, but 8 on rank 1");
}

Test(damage, replicas_that_reduce_in_different_orders) {
    begin_sharded(STC_PREFETCH_OFF, 1);
    exchange("REDUCE B 4", "REDUCE B 5");
    expect_caught("order", "0B0 has its reductions in another order on rank 1");
}

Test(damage, a_reduction_before_its_gradient) {
    begin_sharded(STC_PREFETCH_BEFORE, 1);
    move(event("REDUCE B 4"), start_of("LAYER B 4"));
    expect_caught("data", "before layer 4 has ended");
}

Test(damage, each_prefetch_passes_for_no_other) {
    const char *names[] = {"before", "after", "off"};
    for (int real = 0; real < 3; real++) {
        for (int claimed = 0; claimed < 3; claimed++) {
            if (claimed == real)
                continue;
            begin_sharded((stc_prefetch)real, 1);
            claim("backward_prefetch", json_string(names[claimed]));
            expect_caught("prefetch", "0B0");
        }
    }
    begin_sharded(STC_PREFETCH_BEFORE, 2);
    claim("prefetch_limit", json_integer(1));
    expect_caught("prefetch", "more than 1 ahead");
}

Test(damage, a_rank_without_events_makes_the_trace_partial) {
    begin_pipeline("1f1b");
    for (size_t index = json_array_size(events); index--;)
        if (json_integer_value(json_object_get(json_array_get(events, index), "pid")) == 1)
            json_array_remove(events, index);
    store_trace(trace);
    EXPECT_ERROR(try_audit(&(stc_audit){0}), STC_INVALID,
                 "partial: rank 1 has no action in step 1");
}

Test(damage, and_so_does_a_transfer_that_never_ends) {
    begin_pipeline("1f1b");
    json_array_remove(events, place_of("0SEND_F1") + 1);
    store_trace(trace);
    EXPECT_ERROR(try_audit(&(stc_audit){0}), STC_INVALID, "partial");
}
