#include "run/report/report.h"

#include "run/report/drawing_frame.h"
#include "run/report/loss_curve.h"
#include "run/report/markup.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct page {
    const stc_run *run;
    const char *failure;
    stc_layout layout;
    stc_mesh_sizes mesh;
    stc_loss_curve curve;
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
    "svg{display:block;width:100%;min-width:760px;height:auto}\n"
    "dl{display:flex;flex-wrap:wrap;gap:12px;margin:18px 0 0}\n"
    "dl div{flex:1 1 110px;padding:10px 16px}dt{color:#566170;font-size:12px}\n"
    "dd{margin:0;font-size:20px;font-weight:600;white-space:nowrap}\n"
    ".failure{margin-top:14px;padding:10px 16px;border-radius:8px;background:#fdeaea;"
    "color:#9b1c1c}\n"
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
    if (p->mesh.tp > 1)
        fprintf(out, "%d tensor-parallel ranks, ", p->mesh.tp);
    if (p->mesh.cp > 1)
        fprintf(out, "%d context-parallel ranks, ", p->mesh.cp);
    fputs("schedule ", out);
    stc_markup_text(out, p->layout.scheduler->name);
    fprintf(out, ", shard %s, recompute %s, %s in a step. Stagecoach %s</p>\n",
            stc_strategy_name(p->layout.sharding.strategy), stc_recompute_name(p->layout.recompute),
            stc_format_amount(run->batch_rows, "row").text, stc_version());
    if (stc_last_step(run) == run->loop.steps && !p->failure)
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

static void print_metrics(FILE *out, const char *which, const stc_metrics *metrics) {
    for (int i = 0; i < metrics->count; i++) {
        stc_short_text name;
        snprintf(name.text, sizeof name.text, "%s %s", which, metrics->items[i].name);
        print_figure(out, name.text, format_loss(metrics->items[i].value));
    }
}

static void print_figures(FILE *out, const stc_run *run) {
    const stc_run_totals *totals = &run->state.totals;
    stc_short_text units, rate;
    snprintf(units.text, sizeof units.text, "%ss", run->options.wording.unit);
    snprintf(rate.text, sizeof rate.text, "%ss a second", run->options.wording.unit);
    fputs("<dl>\n", out);
    print_figure(out, "last loss", format_loss(totals->last.loss));
    if (!isnan(totals->last.val_loss))
        print_figure(out, "held-out loss", format_loss(totals->last.val_loss));
    print_metrics(out, "last", &totals->last.metrics);
    print_metrics(out, "held-out", &totals->last.val_metrics);
    print_figure(out, "steps", stc_format_count(totals->last.step));
    print_figure(out, units.text, stc_format_count(totals->tokens));
    print_figure(out, rate.text,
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
    else
        fputs("<p>The run ended before the step that it was to record.</p>\n", out);
    fputs("</section>\n", out);
}

// ---- Memory ----

static const struct {
    const char *name, *colour;
    size_t offset;
} kinds[] = {
    {"weights", "#2f6fce", offsetof(stc_rank_memory, weight_bytes)},
    {"gradients", "#0f8378", offsetof(stc_rank_memory, gradient_bytes)},
    {"optimizer", "#7d55c7", offsetof(stc_rank_memory, optimizer_bytes)},
    {"prepacked weights", "#a9c8f5", offsetof(stc_rank_memory, pack_bytes)},
    {"activations", "#e3b012", offsetof(stc_rank_memory, activation_bytes)},
    {"workspace", "#66707d", offsetof(stc_rank_memory, workspace_bytes)},
    {"programs", "#c2602d", offsetof(stc_rank_memory, program_bytes)},
};

// Programs are the last kind, and take none of a GPU's memory.
static int kind_count(const page *p) {
    return STC_COUNT(kinds) - (p->layout.device != STC_CPU);
}

static void print_layers(FILE *out, const page *p, int pipeline_rank) {
    const stc_model *model = stc_trainer_model(p->run->trainer);
    const char *separator = "";
    for (int stage = 0, first = 0; stage < p->layout.stages;
         first += p->layout.layers_per_stage[stage++]) {
        int count = p->layout.layers_per_stage[stage];
        if (p->layout.rank_of_stage[stage] != pipeline_rank)
            continue;
        fputs(separator, out);
        stc_markup_text(out, stc_model_layer_name(model, first));
        if (count > 1) {
            fputs(" to ", out);
            stc_markup_text(out, stc_model_layer_name(model, first + count - 1));
        }
        separator = "<br>";
    }
}

static void print_rank(FILE *out, const page *p, int rank, int64_t most_bytes, bool offloads) {
    stc_rank_memory memory = stc_trainer_memory(p->run->trainer, rank);
    fprintf(out, "<tr><td>%d</td><td class=\"layers\">", rank);
    print_layers(out, p, stc_coordinates_of(p->mesh, rank).pp);
    fputs("</td><td class=\"bar\"><div>", out);
    for (int kind = 0; kind < kind_count(p); kind++) {
        int64_t bytes = 0;
        memcpy(&bytes, (const char *)&memory + kinds[kind].offset, sizeof bytes);
        fprintf(out, "<span style=\"width:%.2f%%;background:%s\" title=\"%s: %s\"></span>",
                100 * (double)bytes / (double)most_bytes, kinds[kind].colour, kinds[kind].name,
                stc_format_bytes(bytes).text);
    }
    fprintf(out, "</div></td><td class=\"number\">%s</td><td class=\"number\">%s</td>",
            stc_format_bytes(memory.planned_bytes).text, stc_format_bytes(memory.peak_bytes).text);
    if (offloads)
        fprintf(out, "<td class=\"number\">%s</td>", stc_format_bytes(memory.offloaded_bytes).text);
    fputs("</tr>\n", out);
}

static void print_memory(FILE *out, const page *p) {
    enum { MOST_LISTED = 64 };
    int ranks = stc_mesh_rank_count(p->mesh);
    int stride = ranks > MOST_LISTED ? ranks / p->mesh.pp : 1;
    int64_t most_bytes = 1;
    bool offloads = false;
    for (int rank = 0; rank < ranks; rank++) {
        stc_rank_memory memory = stc_trainer_memory(p->run->trainer, rank);
        most_bytes = memory.planned_bytes > most_bytes ? memory.planned_bytes : most_bytes;
        offloads |= memory.offloaded_bytes > 0;
    }
    fprintf(out,
            "<section>\n<h2>Memory%s</h2>\n<table>\n<tr><th>rank</th><th>layers</th>"
            "<th>by kind</th><th class=\"number\">planned</th><th class=\"number\">peak</th>%s"
            "</tr>\n",
            stride > 1 ? " of the first rank with each stage" : "",
            offloads ? "<th class=\"number\">on the host</th>" : "");
    for (int rank = 0; rank < ranks; rank += stride)
        print_rank(out, p, rank, most_bytes, offloads);
    fputs("</table>\n<p class=\"legend\">\n", out);
    for (int kind = 0; kind < kind_count(p); kind++)
        fprintf(out, "<span><span class=\"key\" style=\"background:%s\"></span>%s</span>\n",
                kinds[kind].colour, kinds[kind].name);
    fputs("</p>\n</section>\n", out);
}

static void print_page(FILE *out, const void *context) {
    const page *p = context;
    fputs(head, out);
    print_heading(out, p);
    print_figures(out, p->run);
    fputs("<section>\n<h2>Loss</h2>\n", out);
    stc_loss_curve_print_svg(out, &p->curve);
    fputs("</section>\n", out);
    print_timeline(out, p);
    print_memory(out, p);
    fputs("</body>\n</html>\n", out);
}

stc_status stc_write_report(const stc_run *run, const char *failure) {
    page p = {run, failure, .layout = stc_trainer_layout(run->trainer)};
    p.mesh = stc_layout_mesh_sizes(p.layout);
    STC_TRY(stc_loss_curve_read(run->folder.metrics.path.text, stc_last_step(run), &p.curve));
    return stc_markup_save(run->folder.report_path.text, print_page, &p);
}
