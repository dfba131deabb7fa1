// report.html while a run goes on, and the scales of its charts.
#include "run/toy_run.h"

#include "base/memory.h"
#include "run/report/chart.h"

#include <math.h>

SCRATCH_SUITE(report);

static void copy_report(toy_run *toy, stc_run_event event, const stc_run_state *state) {
    (void)toy;
    if (event == STC_RUN_STEPPED && state->totals.last.step == state->first_step + 1)
        put_text("live.html", "%s", contents_of("run/report.html", NULL));
}

Test(report, it_is_there_after_the_first_step_of_each_start_and_reloads_until_the_run_ends) {
    toy_run toy = toy_run_in("run");
    toy.listen = copy_report;
    toy.stop_after = 4;
    must_succeed(toy_run_start(&toy));
    const char *live = contents_of("live.html", NULL);
    cr_expect(strstr(live, "was at step 1 of 8") && strstr(live, "http-equiv=\"refresh\""));
    cr_expect(strstr(live, "yet to record a step") && strstr(live, "<span>data_version</span>one"));
    cr_expect_not(strstr(contents_of("run/report.html", NULL), "http-equiv=\"refresh\""));

    toy = toy_run_resuming("run");
    toy.listen = copy_report;
    must_succeed(toy_run_start(&toy));
    live = contents_of("live.html", NULL);
    cr_expect(strstr(live, "was at step 5 of 8") && strstr(live, "<dt>held-out loss, step 3</dt>"));
    const char *page = contents_of("run/report.html", NULL);
    cr_expect_not(strstr(page, "http-equiv=\"refresh\"") || strstr(page, "was at step"));
    const char *const titles[] = {"<b>Loss</b>", "<b>Loss, log scale</b>", "<b>Learning rate</b>",
                                  "<b>Gradient norm, log scale</b>", "<b>Targets a second</b>"};
    for (int index = 0; index < STC_COUNT(titles); index++)
        cr_expect(strstr(page, titles[index]), "%s", titles[index]);
}

Test(report, options_that_are_no_object_are_refused_before_any_step) {
    toy_run toy = toy_run_in("run");
    toy.loop.options_json = "[1]";
    must_fail_with(toy_run_start(&toy), STC_INVALID, ".options_json");
    cr_expect_not(exists("run/metrics.jsonl"));
}

static const char *chart_of(stc_chart_scale scale, double first, double second, double third) {
    put_text("metrics.jsonl",
             "{\"step\": 1, \"loss\": %.17g}\n{\"step\": 2, \"loss\": %.17g}\n"
             "{\"step\": 3, \"loss\": %.17g}\n",
             first, second, third);
    stc_history *history = NULL;
    must_succeed(stc_history_read("metrics.jsonl",
                                  &(stc_run_state){.totals.last.step = 3, .initial_val_loss = NAN},
                                  &history));
    FILE *out = fopen("chart.html", "w");
    stc_chart_print(out, history, STC_LOSS, "Loss", scale);
    fclose(out);
    stc_free(history);
    return contents_of("chart.html", NULL);
}

// NaN if the chart has no such dot.
static double height_of_dot(const char *chart, int number) {
    for (; chart && number; number--)
        chart = strstr(chart + 1, "cy=\"");
    return chart ? strtod(chart + 4, NULL) : NAN;
}

// As a share of the way from the first dot to the third.
static double place_of_second_dot(const char *chart) {
    double first = height_of_dot(chart, 1);
    return (height_of_dot(chart, 2) - first) / (height_of_dot(chart, 3) - first);
}

Test(report, a_log_scale_spaces_equal_ratios_alike_and_leaves_out_what_is_not_positive) {
    cr_expect_float_eq(place_of_second_dot(chart_of(STC_LOG_SCALE, 100, 10, 1)), 0.5, 2e-3);
    cr_expect_float_eq(place_of_second_dot(chart_of(STC_LINEAR_SCALE, 100, 10, 1)), 90.0 / 99,
                       2e-3);
    const char *chart = chart_of(STC_LOG_SCALE, 2, 0, 1);
    cr_expect(height_of_dot(chart, 2) > height_of_dot(chart, 1) && isnan(height_of_dot(chart, 3)));
    cr_expect_str_empty(chart_of(STC_LOG_SCALE, -1, 0, -2));
}

Test(report, values_of_any_size_lie_within_the_chart_and_have_a_tick) {
    static const double values[][3] = {{0, 0, 0},          {3, 3, 3},           {1e-30, 1, 1e30},
                                       {2e-5, 1e-5, 1e-9}, {3.41, 3.4101, 3.4}, {-5, 2, 1e4}};
    for (int index = 0; index < STC_COUNT(values); index++)
        for (stc_chart_scale scale = STC_LINEAR_SCALE; scale <= STC_LOG_SCALE; scale++) {
            const double *of = values[index];
            if (scale == STC_LOG_SCALE && of[0] <= 0)
                continue;
            const char *chart = chart_of(scale, of[0], of[1], of[2]);
            cr_expect(strstr(chart, "text-anchor=\"end\""), "%d, scale %d", index, scale);
            for (int dot = 1; dot <= 3; dot++)
                cr_expect(height_of_dot(chart, dot) >= 12 && height_of_dot(chart, dot) <= 208,
                          "%d, scale %d", index, scale);
        }
}
