// A model's metrics, from its layers to the run's folder and back.
#include "model/metric_name.h"
#include "run/metrics.h"
#include "run/toy_run.h"

#include <math.h>

SCRATCH_SUITE(metrics);

// It would be read as the mark of a skipped step, if a key were only searched for.
#define ODD_NAME "<é\\> \"skipped"

static void report(stc_graph *g, const void *data, stc_tuple *tuple) {
    (void)data;
    stc_add_metric(g, "input", stc_sum(g, stc_batch_input(g, "x")), STC_PER_ELEMENT, "x");
    stc_add_metric(g, ODD_NAME, stc_sum(g, tuple->values[0]), STC_PER_ROW, NULL);
    stc_add_metric(g, "void", stc_fill(g, STC_SCALAR(STC_F32), NAN), STC_PER_STEP, NULL);
}

static toy_run reporting(toy_run toy) {
    toy.last_layer = report;
    return toy;
}

static double mean_input(int64_t first_batch, int64_t last_batch) {
    toy_run toy = toy_run_in(NULL);
    double sum = 0;
    for (int64_t number = first_batch; number <= last_batch; number++) {
        must_succeed(toy_run_batch(&toy, number, &(stc_batch){0}));
        for (int at = 0; at < TOY_ROWS * TOY_WIDTH; at++)
            sum += (double)toy.x[at / TOY_WIDTH][at % TOY_WIDTH];
    }
    return sum / (TOY_ROWS * TOY_WIDTH) / (double)(last_batch - first_batch + 1);
}

static double number_at(const json_t *object, const char *key) {
    cr_assert(json_is_number(json_object_get(object, key)), "%s", key);
    return json_number_value(json_object_get(object, key));
}

static void count_losses(void *count, int64_t step, const char *line) {
    (void)step;
    *(int *)count += isfinite(stc_metrics_loss(line)) != 0;
}

Test(metrics, they_reach_the_state_the_log_the_summary_and_the_report) {
    toy_run toy = reporting(toy_run_in("run"));
    must_succeed(toy_run_start(&toy));
    const stc_step_metrics *last = &toy.state.totals.last;
    cr_assert(last->metrics.count == 3 && last->val_metrics.count == 3);
    cr_expect(isnan(stc_metric_value(&last->metrics, "absent")));

    int64_t step = 0;
    char *rest = contents_of("run/metrics.jsonl", NULL);
    for (char *text; (text = strtok_r(rest, "\n", &rest));) {
        json_t *line = json_loads(text, 0, NULL);
        step++;
        cr_expect_float_eq(number_at(line, "input"), mean_input(step, step), 1e-7);
        cr_expect(json_is_null(json_object_get(line, "void")));
        if (json_object_get(line, "val_loss"))
            cr_expect_float_eq(number_at(line, "val_input"), mean_input(1, 2), 1e-7);
        else
            cr_expect_null(json_object_get(line, "val_input"));
        if (step == TOY_STEPS)
            cr_expect_eq(number_at(line, ODD_NAME), stc_metric_value(&last->metrics, ODD_NAME));
        json_decref(line);
    }
    int losses = 0;
    must_succeed(stc_metrics_read_lines("run/metrics.jsonl", count_losses, &losses));
    cr_expect(step == TOY_STEPS && losses == TOY_STEPS);

    json_t *summary = json_load_file("run/summary.json", 0, NULL);
    const json_t *metrics = json_object_get(summary, "metrics");
    cr_expect_eq(number_at(metrics, "input"), last->metrics.items[0].value);
    cr_expect_eq(number_at(metrics, "val_" ODD_NAME), last->val_metrics.items[1].value);
    json_decref(summary);
    const char *page = contents_of("run/report.html", NULL);
    cr_expect(strstr(page, "<dt>last input</dt>") && strstr(page, "<dt>held-out &#60;é"));
    cr_expect(strstr(page, "<b>input</b>") && strstr(page, "<b>&#60;é") &&
              !strstr(page, "<b>void"));
}

// Step 6 is both evaluated and saved, and its line is written again from the saved step.
Test(metrics, a_resumed_run_logs_what_a_whole_one_does) {
    toy_run whole = reporting(toy_run_in("whole")), first = reporting(toy_run_in("run"));
    must_succeed(toy_run_start(&whole));
    first.loop.steps = 6;
    must_succeed(toy_run_start(&first));
    char *log = contents_of("run/metrics.jsonl", NULL);
    put_bytes("run/metrics.jsonl", log, (size_t)(strstr(log, "{\"step\": 6") - log));
    toy_run second = reporting(toy_run_resuming("run"));
    must_succeed(toy_run_start(&second));
    expect_same_as_whole("run");
    cr_expect_str_empty(second.warnings);
}

Test(metrics, no_metric_may_take_a_key_that_the_run_logs) {
    stc_metrics_log log = {.options = &(stc_run_options){0}, .path = {"metrics.jsonl"}};
    stc_step_metrics all = {.step = 1, .ideal_seconds = 1, .overflowed = true, .skipped = true};
    must_succeed(stc_metrics_open(&log, 0, true));
    must_succeed(stc_metrics_append(&log, &all));
    stc_metrics_close(&log);
    json_t *line = json_load_file("metrics.jsonl", 0, NULL);
    cr_assert_geq(json_object_size(line), 13);
    for (void *at = json_object_iter(line); at; at = json_object_iter_next(line, at))
        must_refuse(stc_check_metric_name(json_object_iter_key(at)), json_object_iter_key(at));
    json_decref(line);
}
