// The report's section on each rank's layers and memory.
#include "run/report/markup.h"
#include "run/report/report.h"

#include <string.h>

typedef struct memory_table {
    const stc_trainer *trainer;
    stc_layout layout;
    stc_mesh_sizes mesh;
} memory_table;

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
static int kind_count(const memory_table *t) {
    return STC_COUNT(kinds) - (t->layout.device != STC_CPU);
}

static void print_layers(FILE *out, const memory_table *t, int pipeline_rank) {
    const stc_model *model = stc_trainer_model(t->trainer);
    const char *separator = "";
    for (int stage = 0, first = 0; stage < t->layout.stages;
         first += t->layout.layers_per_stage[stage++]) {
        int count = t->layout.layers_per_stage[stage];
        if (t->layout.rank_of_stage[stage] != pipeline_rank)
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

static void print_rank(FILE *out, const memory_table *t, int rank, int64_t most_bytes,
                       bool offloads) {
    stc_rank_memory memory = stc_trainer_memory(t->trainer, rank);
    fprintf(out, "<tr><td>%d</td><td class=\"layers\">", rank);
    print_layers(out, t, stc_coordinates_of(t->mesh, rank).pp);
    fputs("</td><td class=\"bar\"><div>", out);
    for (int kind = 0; kind < kind_count(t); kind++) {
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

void stc_print_memory_table(FILE *out, const stc_trainer *trainer) {
    enum { MOST_LISTED = 64 };
    stc_layout layout = stc_trainer_layout(trainer);
    const memory_table *t = &(memory_table){trainer, layout, stc_layout_mesh_sizes(layout)};
    int ranks = stc_mesh_rank_count(t->mesh);
    int stride = ranks > MOST_LISTED ? ranks / t->mesh.pp : 1;
    int64_t most_bytes = 1;
    bool offloads = false;
    for (int rank = 0; rank < ranks; rank++) {
        stc_rank_memory memory = stc_trainer_memory(t->trainer, rank);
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
        print_rank(out, t, rank, most_bytes, offloads);
    fputs("</table>\n<p class=\"legend\">\n", out);
    for (int kind = 0; kind < kind_count(t); kind++)
        fprintf(out, "<span><span class=\"key\" style=\"background:%s\"></span>%s</span>\n",
                kinds[kind].colour, kinds[kind].name);
    fputs("</p>\n</section>\n", out);
}
