#include "cli/report/report.h"

#include "cli/output/number_format.h"
#include "cli/output/string_buffer.h"
#include "cli/report/drawing.h"
#include "cli/report/loss_curve.h"
#include "cli/report/markup.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct page {
    const engine *engine;
    const settings *settings;
    const run_totals *totals;
    const char *failure;
    stc_layout layout;
    loss_curve curve;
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

static void compose_heading(FILE *out, const page *p) {
    const settings *s = p->settings;
    const stc_language_model *model = &p->engine->language_model;
    fputs("<title>", out);
    markup_text(out, s->out);
    fputs("</title>\n</head>\n<body>\n<h1>", out);
    markup_text(out, s->out);
    fputs("</h1>\n<p>", out);
    markup_text(out, s->model);
    fprintf(out, " (%s, %s) on ", model->family,
            format_amount(model->parameter_elements, "parameter").text);
    markup_text(out, s->data.items[0]);
    if (s->data.count > 1)
        fprintf(out, " and %d more", s->data.count - 1);
    fprintf(out, "</p>\n<p>%s, %s, schedule ", format_amount(p->layout.ranks, "pipeline rank").text,
            format_amount(p->layout.replicas, "replica").text);
    markup_text(out, p->layout.scheduler->name);
    fprintf(out, ", shard %s, recompute %s, %s in a step. Stagecoach %s</p>\n",
            stc_strategy_name(p->layout.sharding.strategy), stc_recompute_name(p->layout.recompute),
            format_amount(s->batch_size, "row").text, stc_version());
    if (p->totals->last.step == s->steps && !p->failure)
        return;
    fprintf(out, "<p class=\"failure\">The run %s after step %" PRId64 " of %" PRId64 "%s",
            p->failure ? "failed" : "stopped", p->totals->last.step, s->steps,
            p->failure ? ": " : ".");
    markup_text(out, p->failure ? p->failure : "");
    fputs("</p>\n", out);
}

static void compose_figure(FILE *out, const char *name, short_text value) {
    fprintf(out, "<div><dt>%s</dt><dd>%s</dd></div>\n", name, value.text);
}

static short_text format_loss(double loss) {
    short_text words;
    snprintf(words.text, sizeof words.text, "%#.5g", loss);
    return words;
}

static void compose_figures(FILE *out, const run_totals *totals) {
    fputs("<dl>\n", out);
    compose_figure(out, "last loss", format_loss(totals->last.loss));
    if (!isnan(totals->last.val_loss))
        compose_figure(out, "held-out loss", format_loss(totals->last.val_loss));
    compose_figure(out, "steps", format_count(totals->last.step));
    compose_figure(out, "tokens", format_count(totals->tokens));
    compose_figure(out, "tokens a second",
                   format_count(llround((double)totals->tokens / totals->seconds)));
    compose_figure(out, "time", format_duration(totals->seconds));
    fputs("</dl>\n", out);
}

static void compose_timeline(FILE *out, const page *p) {
    drawing d = {.timeline = stc_trainer_timeline(p->engine->trainer),
                 .replicas = p->layout.replicas};
    fputs("<section>\n<h2>Timeline</h2>\n", out);
    if (d.timeline.count)
        drawing_compose_svg(out, &d);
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
    {"packed weights", "#a9c8f5", offsetof(stc_rank_memory, pack_bytes)},
    {"activations", "#e3b012", offsetof(stc_rank_memory, activation_bytes)},
    {"workspace", "#66707d", offsetof(stc_rank_memory, workspace_bytes)},
};

static void compose_layers(FILE *out, const page *p, int pipeline_rank) {
    const stc_model *model = stc_trainer_model(p->engine->trainer);
    const char *separator = "";
    for (int stage = 0, first = 0; stage < p->layout.stages;
         first += p->layout.layers_per_stage[stage++]) {
        int count = p->layout.layers_per_stage[stage];
        if (p->layout.rank_of_stage[stage] != pipeline_rank)
            continue;
        fputs(separator, out);
        markup_text(out, stc_model_layer_name(model, first));
        if (count > 1) {
            fputs(" to ", out);
            markup_text(out, stc_model_layer_name(model, first + count - 1));
        }
        separator = "<br>";
    }
}

static void compose_rank(FILE *out, const page *p, int rank, int64_t most_bytes, bool offloads) {
    stc_rank_memory memory = stc_trainer_memory(p->engine->trainer, rank);
    fprintf(out, "<tr><td>%d</td><td class=\"layers\">", rank);
    compose_layers(out, p, rank / p->layout.replicas);
    fputs("</td><td class=\"bar\"><div>", out);
    for (int kind = 0; kind < STC_COUNT(kinds); kind++) {
        int64_t bytes = 0;
        memcpy(&bytes, (const char *)&memory + kinds[kind].offset, sizeof bytes);
        fprintf(out, "<span style=\"width:%.2f%%;background:%s\" title=\"%s: %s\"></span>",
                100 * (double)bytes / (double)most_bytes, kinds[kind].colour, kinds[kind].name,
                format_bytes(bytes).text);
    }
    fprintf(out, "</div></td><td class=\"number\">%s</td><td class=\"number\">%s</td>",
            format_bytes(memory.planned_bytes).text, format_bytes(memory.peak_bytes).text);
    if (offloads)
        fprintf(out, "<td class=\"number\">%s</td>", format_bytes(memory.offloaded_bytes).text);
    fputs("</tr>\n", out);
}

static void compose_memory(FILE *out, const page *p) {
    enum { MOST_LISTED = 64 };
    int ranks = p->layout.ranks * p->layout.replicas;
    int stride = ranks > MOST_LISTED ? p->layout.replicas : 1;
    int64_t most_bytes = 1;
    bool offloads = false;
    for (int rank = 0; rank < ranks; rank++) {
        stc_rank_memory memory = stc_trainer_memory(p->engine->trainer, rank);
        most_bytes = memory.planned_bytes > most_bytes ? memory.planned_bytes : most_bytes;
        offloads |= memory.offloaded_bytes > 0;
    }
    fprintf(out,
            "<section>\n<h2>Memory%s</h2>\n<table>\n<tr><th>rank</th><th>layers</th>"
            "<th>by kind</th><th class=\"number\">planned</th><th class=\"number\">peak</th>%s"
            "</tr>\n",
            stride > 1 ? " of the first replica" : "",
            offloads ? "<th class=\"number\">on the host</th>" : "");
    for (int rank = 0; rank < ranks; rank += stride)
        compose_rank(out, p, rank, most_bytes, offloads);
    fputs("</table>\n<p class=\"legend\">\n", out);
    for (int kind = 0; kind < STC_COUNT(kinds); kind++)
        fprintf(out, "<span><span class=\"key\" style=\"background:%s\"></span>%s</span>\n",
                kinds[kind].colour, kinds[kind].name);
    fputs("</p>\n</section>\n", out);
}

static stc_status compose(FILE *out, const void *context) {
    const page *p = context;
    fputs(head, out);
    compose_heading(out, p);
    compose_figures(out, p->totals);
    fputs("<section>\n<h2>Loss</h2>\n", out);
    loss_curve_compose(out, &p->curve);
    fputs("</section>\n", out);
    compose_timeline(out, p);
    compose_memory(out, p);
    fputs("</body>\n</html>\n", out);
    return STC_OK;
}

stc_status report_write(const engine *e, const settings *s, const run_totals *totals,
                        const run_folder *folder, const char *failure) {
    page p = {e, s, totals, failure, .layout = stc_trainer_layout(e->trainer)};
    STC_TRY(loss_curve_read(folder->metrics.path.text, totals->last.step, &p.curve));
    return string_buffer_save(compose, &p, folder->report_path.text);
}
