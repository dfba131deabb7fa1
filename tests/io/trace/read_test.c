#include "io/trace/recorded.h"

#include <math.h>
#include <unistd.h>

SCRATCH_SUITE(trace_reading);

static void record_small(const stc_scheduler *scheduler) {
    record_dense(2, 2,
                 (stc_trainer_options){.ranks = 2,
                                       .replicas = 2,
                                       .scheduler = scheduler,
                                       .sharding.strategy = STC_SHARD_FULL});
}

static void expect_refused(const char *words) {
    EXPECT_ERROR(try_audit(&(stc_audit){0}), STC_INVALID, words);
}

// The file is `good` with the first `old` in it replaced.
static void put_changed(const char *good, const char *old, const char *replacement) {
    const char *at = strstr(good, old);
    cr_assert(at, "the trace has no %s", old);
    put_text(TRACE_FILE, "%.*s%s%s", (int)(at - good), good, replacement, at + strlen(old));
}

static const char *repeated(const char *before, const char *piece, size_t count) {
    char *text = scratch_keep(malloc(strlen(before) + strlen(piece) * count + 1));
    for (char *end = stpcpy(text, before); count--;)
        end = stpcpy(end, piece);
    return text;
}

Test(trace_reading, gives_back_the_spans_that_were_written) {
    stc_batch batch = vector_batch(STC_F32, 4, 1);
    stc_trainer *trainer = net_trainer(
        dense_net(STC_F32, 4), batch,
        (stc_trainer_options){.ranks = 2, .replicas = 2, .sharding.strategy = STC_SHARD_FULL});
    stc_trainer_record(trainer, true);
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    stc_timeline written = stc_trainer_timeline(trainer);
    EXPECT_OK(stc_trace_write(TRACE_FILE, written, stc_trainer_layout(trainer)));
    stc_trace *trace = NULL;
    EXPECT_OK(stc_trace_read(TRACE_FILE, &trace));
    stc_timeline read = stc_trace_describe(trace).timeline;
    cr_assert_eq(read.count, written.count);
    double origin = written.spans[0].start - read.spans[0].start;
    for (int64_t i = 0; i < read.count; i++) {
        stc_span a = written.spans[i], b = read.spans[i];
        cr_assert(a.kind == b.kind && a.rank == b.rank && a.stage == b.stage &&
                  a.micro_batch == b.micro_batch && a.peer == b.peer && a.step == b.step &&
                  a.pass == b.pass && a.during == b.during && a.unit == b.unit &&
                  a.layer == b.layer && a.last_layer == b.last_layer);
        cr_assert(fabs(a.start - origin - b.start) < 1e-8 && fabs(a.end - origin - b.end) < 1e-8);
    }
    stc_trace_destroy(trace);
    stc_trainer_destroy(trainer);
}

Test(trace_reading, a_schedules_name_may_hold_any_bytes) {
    stc_scheduler named = *stc_scheduler_find("1f1b");
    named.name = repeated("a\"b\\c\n\033é\xff\xe2\x82", "x", 3000);
    record_small(&named);
    stc_trace *trace = NULL;
    EXPECT_OK(stc_trace_read(TRACE_FILE, &trace));
    cr_expect_str_eq(stc_trace_describe(trace).schedule,
                     repeated("a\"b\\c\n\033é\uFFFD\uFFFD", "x", 3000));
    stc_trace_destroy(trace);
}

static int64_t count_spans(void) {
    stc_trace *trace = NULL;
    EXPECT_OK(stc_trace_read(TRACE_FILE, &trace));
    int64_t count = stc_trace_describe(trace).timeline.count;
    stc_trace_destroy(trace);
    return count;
}

Test(trace_reading, a_byte_order_mark_and_the_edges_of_windows_change_nothing) {
    enum { WINDOW_BYTES = 1 << 20 };
    record_small(NULL);
    int64_t spans = count_spans();
    const char *good = contents_of(TRACE_FILE, NULL);
    for (int within = 0; within < (int)strlen(good); within += 1 + within / 2) {
        put_text(TRACE_FILE, "\xef\xbb\xbf%*s%s", WINDOW_BYTES - within, "", good);
        cr_expect_eq(count_spans(), spans, "%d bytes in the first window", within);
    }
    put_changed(good, "\"clocks\"", repeated("\"clocks\"", " ", 3UL * WINDOW_BYTES));
    cr_expect_eq(count_spans(), spans);
}

Test(trace_reading, a_file_that_is_cut_anywhere_is_partial) {
    record_small(NULL);
    size_t size = 0;
    contents_of(TRACE_FILE, &size);
    for (off_t kept = (off_t)size - 2; kept > 0; kept -= kept < 800 ? 1 : 97) {
        cr_assert_eq(truncate(TRACE_FILE, kept), 0);
        expect_refused("partial");
    }
}

Test(trace_reading, an_empty_trace_is_refused) {
    put_bytes(TRACE_FILE, "", 0);
    expect_refused("empty");
    put_text(TRACE_FILE, "{}");
    expect_refused("empty");
    stc_batch batch = vector_batch(STC_F32, 2, 1);
    save_trace(net_trainer(dense_net(STC_F32, 2), batch, (stc_trainer_options){.ranks = 2}));
    expect_refused("empty");
}

Test(trace_reading, what_is_out_of_range_or_hostile_is_named) {
    record_small(stc_scheduler_find("1f1b"));
    const char *good = contents_of(TRACE_FILE, NULL);
    const char *const cases[][3] = {
        {"\"version\":1", "\"version\":2", "\"version\" must be 1"},
        {"\"ranks\":2", "\"ranks\":65537", "\"ranks\" must be an integer from 1 to 65536"},
        {"\"replicas\":2", "\"replicas\":3", "each of the 6 ranks"},
        {"by_stage\":[\"never\",", "by_stage\":[", "one entry for each of the 2 stages"},
        {"by_stage\":[\"never\"", "by_stage\":[7", "the name of a mode for stage 0"},
        {"\"stages\":2", "\"stages\":3", "a 0 or a 1 for each stage"},
        {"\"micro_batches\":1", "\"micro_batches\":2000000", "more actions than the limit"},
        {"\"uncertainty_ns\":0", "\"uncertainty_ns\":-1", "the clock of rank 0"},
        {"0F0,0B0", "0F0,0B1", "row 1, column 2"},
        {"0F0,0B0", "0F0,0B0000000000", "row 1, column 2"},
        {"0F0,0B0", "0F0,1B0", "stage 1 is in two rows"},
        {"0>1", "0>99999999999999999999", "must join two stages"},
        {"\"pass\":0", "\"pass\":1", "\"pass\" must be an integer from 0 to 0"},
        {"\"stage\":1", "\"stage\":2", "\"stage\" must be"},
        {"\"action\":\"F\"", "\"action\":\"G\"", "\"action\" must be one of"},
        {"\"dur\":", "\"dur\":-", "\"dur\" must be from 0"},
        {"\"dur\":", "\"dur\":1e300,\"was\":", "\"dur\" must be from 0"},
        {"\"ph\":\"X\"", "\"ph\":\"B\"", "\"ph\" must be"},
        {"\"ph\":\"X\"", "\"ph\":\"X\",\"ph\":\"X\"", "not valid JSON"},
        {"\"ph\":\"X\"", "\"ph\":\"X", "an event is not valid JSON: a quote or a bracket"},
        {"\n]}", "],\"traceEvents\":[]}", "comes twice"},
        {"\"otherData\"", "\"other\"", "there is no \"otherData\""},
        {"\n]}", "]}{}", "something follows"},
        {"\"otherData\":", repeated("\"otherData\":", "[", 100000), "deeper than the limit of 16"},
        {"\"traceEvents\":", repeated("\"traceEvents\":", "[", 100000), "deeper than the limit"},
        {"\"clocks\":[", repeated("\"clocks\":[", "0,", 600000), "limit of 524288 values"},
        {"\"name\":\"F0", repeated("\"name\":\"F0", "x", 5000), "longer than the limit of 4096"},
        {"\"schedule\":\"", repeated("\"schedule\":\"", "x", 20000), "name is longer"},
        {"{", repeated("{", "\"a\":0,", 20), "limit of 16 keys"},
    };
    for (int i = 0; i < STC_COUNT(cases); i++) {
        put_changed(good, cases[i][0], cases[i][1]);
        expect_refused(cases[i][2]);
    }
}

// The sanitizers check the use of memory here.
Test(trace_reading, any_changed_digit_gives_an_audit_or_a_refusal) {
    record_small(NULL);
    size_t size = 0;
    char *text = contents_of(TRACE_FILE, &size);
    int refused = 0, faulted = 0;
    for (size_t at = 0; at < size; at += at < 800 ? 1 : 5) {
        char digit = text[at];
        if (digit < '0' || digit > '9')
            continue;
        text[at] = (char)(digit == '0' ? '1' : at % 2 ? '0' : '9');
        put_bytes(TRACE_FILE, text, size);
        text[at] = digit;
        stc_audit audit = {0};
        stc_status status = try_audit(&audit);
        cr_assert(!status || stc_status_code(status) == STC_INVALID);
        refused += status != NULL;
        faulted += audit.violation_count > 0;
        stc_status_free(status);
    }
    cr_expect(refused > 10 && faulted > 10, "%d refused, %d faulted", refused, faulted);
}
