#include "run/report/report.h"

#include "base/memory.h"
#include "run/json_values.h"
#include "run/report/chart.h"
#include "run/report/drawing_frame.h"
#include "run/report/markup.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <time.h>

enum { REFRESH_SECONDS = 10 };

typedef struct page {
    const stc_run *run;
    const char *failure;
    bool is_running;
    stc_layout layout;
    stc_history *history;
    json_t *options;
} page;

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<style>\n"
    "body{margin:0 auto;max-width:1100px;padding:28px 20px;background:#f5f6f8;color:#1c2430;"
    "font:14px/1.5 system-ui,sans-serif}\n"
    "h1{margin:0;font-size:24px}h2{margin:0;padding:14px 16px 0;font-size:16px}\n"
    "h1,p{overflow-wrap:anywhere}p{margin:2px 0;color:#566170}section p{padding:6px 16px 12px}\n"
    "section,dl div{background:#fff;border:1px solid #e0e3e8;border-radius:8px}\n"
    "section{margin-top:16px;overflow-x:auto}\n"
    "svg{display:block;width:100%;height:auto}section>svg{min-width:760px}\n"
    ".charts{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(420px,100%),1fr))}\n"
    "figure{margin:0 0 6px}figcaption{padding:14px 16px 4px;overflow-wrap:anywhere}\n"
    "figcaption b{margin-right:18px}\n"
    "ul{columns:300px;margin:0;padding:8px 16px 14px;list-style:none;font-size:13px}\n"
    "li{display:flex;padding:2px 0;break-inside:avoid;overflow-wrap:anywhere}\n"
    "li span{flex:0 0 160px;color:#566170}\n"
    "dl{display:grid;grid-template-columns:repeat(auto-fit,minmax(170px,1fr));gap:12px;"
    "margin:18px 0 0}\n"
    "dl div{padding:10px 16px}dt{color:#566170;font-size:12px}\n"
    "dd{margin:0;font-size:20px;font-weight:600;white-space:nowrap}\n"
    ".failure,.status{margin-top:14px;padding:10px 16px;border-radius:8px}\n"
    ".failure{background:#fdeaea;color:#9b1c1c}.status{background:#e6effc;color:#1c4587}\n"
    "table{width:100%;margin-top:6px;border-collapse:collapse;font-size:13px}\n"
    "th{color:#566170;font-size:12px;font-weight:400}td{border-top:1px solid #eef0f3}\n"
    "th,td{padding:6px 16px;text-align:left;white-space:nowrap}.number{text-align:right}\n"
    ".layers{min-width:200px;white-space:normal;overflow-wrap:anywhere}\n"
    ".bar{width:42%}.bar div{display:flex;min-width:200px}.bar span{height:16px}\n"
    ".key{display:inline-block;width:12px;height:12px;margin:0 5px -1px 0;border-radius:2px}\n"
    ".legend>span{margin-right:18px;font-size:12px;white-space:nowrap}\n"
    "</style>\n";

// ---- The run in brief ----

static void print_heading(FILE *out, const page *p) {
    const stc_run *run = p->run;
    fputs("<title>", out);
    stc_markup_text(out, run->folder.path.text);
    fputs("</title>\n</head>\n<body>\n<h1>", out);
    stc_markup_text(out, run->folder.path.text);
    fputs("</h1>\n", out);
    if (run->loop.description) {
        fputs("<p>", out);
        stc_markup_text(out, run->loop.description);
        fputs("</p>\n", out);
    }
    fprintf(out, "<p>%s, %s, ", stc_format_amount(p->layout.ranks, "pipeline rank").text,
            stc_format_amount(p->layout.replicas, "replica").text);
    if (p->layout.tensor_parallel > 1)
        fprintf(out, "%d tensor-parallel ranks, ", p->layout.tensor_parallel);
    if (p->layout.context_parallel > 1)
        fprintf(out, "%d context-parallel ranks, ", p->layout.context_parallel);
    fputs("schedule ", out);
    stc_markup_text(out, p->layout.scheduler->name);
    fprintf(out, ", shard %s, recompute %s, %s in a step. Stagecoach %s</p>\n",
            stc_strategy_name(p->layout.sharding.strategy), stc_recompute_name(p->layout.recompute),
            stc_format_amount(run->batch_rows, "row").text, stc_version());
}

// A run that is killed leaves this page, so it says when it was written.
static void print_progress(FILE *out, const stc_run *run) {
    const stc_run_totals *totals = &run->state.totals;
    double left =
        totals->seconds / (double)totals->last.step * (double)(run->loop.steps - totals->last.step);
    char now[64] = "";
    struct tm fields;
    if (localtime_r(&(time_t){time(NULL)}, &fields))
        (void)strftime(now, sizeof now, "%F %T %Z", &fields);
    fprintf(out,
            "<p class=\"status\">At %s the run was at step %s of %s, with about %s to go. This "
            "page reloads itself.</p>\n",
            now, stc_format_count(totals->last.step).text, stc_format_count(run->loop.steps).text,
            stc_format_duration(left).text);
}

static void print_outcome(FILE *out, const stc_run *run) {
    const stc_run_state *state = &run->state;
    bool exports_earlier = state->model_step == state->best_step && state->best_step &&
                           state->best_step < stc_last_step(run);
    if (!state->stopped_early && !exports_earlier)
        return;
    fputs("<p class=\"status\">", out);
    if (state->stopped_early)
        fprintf(out,
                "The run stopped early, after step %s of %s, since the held-out loss had stopped "
                "improving. ",
                stc_format_count(stc_last_step(run)).text, stc_format_count(run->loop.steps).text);
    if (exports_earlier)
        fprintf(out, "The model is that of step %s, whose held-out loss is %#.5g.",
                stc_format_count(state->best_step).text, state->best_val_loss);
    fputs("</p>\n", out);
}

static void print_status(FILE *out, const page *p) {
    const stc_run *run = p->run;
    if (p->is_running)
        print_progress(out, run);
    else if (!p->failure)
        print_outcome(out, run);
    if (p->is_running ||
        ((run->state.finished || stc_last_step(run) == run->loop.steps) && !p->failure))
        return;
    fprintf(out, "<p class=\"failure\">The run %s after step %" PRId64 " of %" PRId64 "%s",
            p->failure ? "failed" : "stopped", stc_last_step(run), run->loop.steps,
            p->failure ? ": " : ".");
    stc_markup_text(out, p->failure ? p->failure : "");
    fputs("</p>\n", out);
}

static void print_figure(FILE *out, const char *name, stc_short_text value) {
    fputs("<div><dt>", out);
    stc_markup_text(out, name);
    fprintf(out, "</dt><dd>%s</dd></div>\n", value.text);
}

static stc_short_text format_loss(double loss) {
    stc_short_text words;
    snprintf(words.text, sizeof words.text, "%#.5g", loss);
    return words;
}

static void print_latest(FILE *out, const page *p, const char *which, const char *key,
                         const stc_curve *curve) {
    if (!curve->last_step)
        return;
    stc_short_text name;
    if (curve->last_step == p->history->steps)
        snprintf(name.text, sizeof name.text, "%s %s", which, key);
    else
        snprintf(name.text, sizeof name.text, "%s %s, step %" PRId64, which, key, curve->last_step);
    print_figure(out, name.text, format_loss(curve->last_value));
}

static stc_short_text format_throughput_name(const stc_run *run) {
    stc_short_text name;
    snprintf(name.text, sizeof name.text, "%ss a second", run->options.wording.unit);
    return name;
}

static void print_figures(FILE *out, const page *p) {
    const stc_run *run = p->run;
    const stc_run_totals *totals = &run->state.totals;
    stc_short_text units;
    snprintf(units.text, sizeof units.text, "%ss", run->options.wording.unit);
    fputs("<dl>\n", out);
    for (int index = 0; index < p->history->count; index++) {
        const stc_quantity *each = &p->history->quantities[index];
        if (index != STC_LOSS && index < STC_FIRST_METRIC)
            continue;
        print_latest(out, p, "last", each->key, &each->training);
        print_latest(out, p, "held-out", each->key, &each->held_out);
    }
    if (!isnan(run->state.initial_val_loss))
        print_figure(out, "held-out loss at first", format_loss(run->state.initial_val_loss));
    print_figure(out, "steps", stc_format_count(totals->last.step));
    print_figure(out, units.text, stc_format_count(totals->tokens));
    print_figure(out, format_throughput_name(run).text,
                 stc_format_count(llround((double)totals->tokens / totals->seconds)));
    print_figure(out, "time", stc_format_duration(totals->seconds));
    fputs("</dl>\n", out);
}

static void print_timeline(FILE *out, const page *p) {
    stc_drawing d = {.timeline = stc_trainer_timeline(p->run->trainer),
                     .replicas = p->layout.replicas};
    fputs("<section>\n<h2>Timeline</h2>\n", out);
    if (d.timeline.count)
        stc_drawing_print_svg(out, &d);
    else if (!stc_trainer_memory(p->run->trainer, 0).recorded_steps)
        fputs("<p>A step has so many spans that it is recorded only for a trace.</p>\n", out);
    else if (p->is_running)
        fputs("<p>The run has yet to record a step.</p>\n", out);
    else
        fputs("<p>The run ended before the step that it was to record.</p>\n", out);
    fputs("</section>\n", out);
}

// ---- Curves and options ----

static void print_charts(FILE *out, const page *p) {
    const stc_history *history = p->history;
    stc_short_text throughput = format_throughput_name(p->run);
    throughput.text[0] = (char)toupper((unsigned char)throughput.text[0]);
    fputs("<section>\n<div class=\"charts\">\n", out);
    stc_chart_print(out, history, STC_LOSS, "Loss", STC_LINEAR_SCALE);
    stc_chart_print(out, history, STC_LOSS, "Loss", STC_LOG_SCALE);
    for (int index = STC_FIRST_METRIC; index < history->count; index++)
        stc_chart_print(out, history, index, history->quantities[index].key, STC_LINEAR_SCALE);
    stc_chart_print(out, history, STC_LEARNING_RATE, "Learning rate", STC_SCALE_FROM_ZERO);
    stc_chart_print(out, history, STC_GRADIENT_NORM, "Gradient norm", STC_LOG_SCALE);
    stc_chart_print(out, history, STC_THROUGHPUT, throughput.text, STC_SCALE_FROM_ZERO);
    fputs("</div>\n", out);
    if (history->steps_per_point > 1)
        fprintf(out, "<p>Each point is the mean of %s, and the band is their range.</p>\n",
                stc_format_amount(history->steps_per_point, "step").text);
    fputs("</section>\n", out);
}

static void print_value(FILE *out, json_t *value) {
    if (json_is_string(value))
        stc_markup_text(out, json_string_value(value));
    else if (json_is_number(value))
        fprintf(out, "%.15g", json_number_value(value));
    else if (json_is_boolean(value))
        fputs(json_is_true(value) ? "true" : "false", out);
    for (size_t index = 0; index < json_array_size(value); index++) {
        fputs(index ? ", " : "", out);
        print_value(out, json_array_get(value, index));
    }
}

static void print_options(FILE *out, json_t *options) {
    const char *name = NULL;
    json_t *value = NULL;
    if (!json_object_size(options))
        return;
    fputs("<section>\n<h2>Options</h2>\n<ul>\n", out);
    json_object_foreach(options, name, value) {
        if (json_is_null(value) || (json_is_array(value) && !json_array_size(value)))
            continue;
        fputs("<li><span>", out);
        stc_markup_text(out, name);
        fputs("</span>", out);
        print_value(out, value);
        fputs("</li>\n", out);
    }
    fputs("</ul>\n</section>\n", out);
}

// ---- The page ----

static void print_page(FILE *out, const void *context) {
    const page *p = context;
    fputs(head, out);
    if (p->is_running)
        fprintf(out, "<meta http-equiv=\"refresh\" content=\"%d\">\n", REFRESH_SECONDS);
    print_heading(out, p);
    print_status(out, p);
    print_figures(out, p);
    print_charts(out, p);
    print_timeline(out, p);
    stc_print_memory_table(out, p->run->trainer);
    print_options(out, p->options);
    fputs("</body>\n</html>\n", out);
}

static stc_status write_page(page p) {
    const stc_run *run = p.run;
    const char *own = run->loop.options_json;
    p.layout = stc_trainer_layout(run->trainer);
    p.options = own ? json_object() : json_incref(run->settings);
    stc_status status =
        p.options ? stc_json_add_members(p.options, own, ".options_json") : stc_out_of_memory();
    if (!status)
        status = stc_history_read(run->folder.metrics.path.text, &run->state, &p.history);
    if (!status)
        status = stc_markup_save(run->folder.report_path.text, print_page, &p);
    stc_free(p.history);
    json_decref(p.options);
    return status;
}

stc_status stc_write_report(const stc_run *run, const char *failure) {
    return write_page((page){run, .failure = failure});
}

void stc_refresh_report(stc_run *run) {
    enum { WAIT_OVER_COST = 200 };
    double began = stc_clock_seconds();
    if (began < run->report_due || stc_last_step(run) == run->loop.steps)
        return;
    stc_status_free(write_page((page){run, .is_running = true}));
    double ended = stc_clock_seconds();
    run->report_due = ended + fmax(REFRESH_SECONDS, WAIT_OVER_COST * (ended - began));
}
