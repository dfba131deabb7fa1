#include "checkpoint/policy.h"
#include "io/trace/header.h"

#include "io/text/utf8.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *json_truth(bool truth) {
    return truth ? "true" : "false";
}

// A name may be a file's, and so hold any bytes. What is not UTF-8 becomes U+FFFD.
static void write_name(stc_writer *writer, const char *name) {
    for (const char *at = name, *end = name + strlen(name); at < end;) {
        int size = stc_utf8_measure(at, end - at);
        if (size <= 0 || (unsigned char)*at < ' ' || *at == '"' || *at == '\\')
            stc_writer_print(writer, "\\u%04x", size <= 0 ? 0xfffdU : (unsigned)*at);
        else
            stc_writer_write(writer, at, (size_t)size);
        at += size ? abs(size) : end - at;
    }
}

// A user's scheduler may have the name of one of ours, but it makes none of our promises.
static bool is_built_in(const stc_scheduler *scheduler) {
    const stc_scheduler *ours = stc_scheduler_find(scheduler->name);
    return ours && ours->generate == scheduler->generate;
}

static void write_layout(stc_writer *writer, stc_layout layout) {
    stc_sharding sharding = layout.sharding;
    stc_writer_print(writer, "\"version\":%d,\"schedule\":\"", STC_TRACE_VERSION);
    write_name(writer, layout.scheduler->name);
    stc_writer_print(writer,
                     "\",\"built_in\":%s,\"ranks\":%d,\"replicas\":%d,\"stages\":%d,\n"
                     "\"shard\":\"%s\",\"exact\":%s,\"recompute\":\"%s\",\"forward_prefetch\":%s,"
                     "\"backward_prefetch\":\"%s\",\"prefetch_limit\":%d",
                     json_truth(is_built_in(layout.scheduler)), layout.ranks, layout.replicas,
                     layout.stages, stc_strategy_name(sharding.strategy),
                     json_truth(sharding.exact), stc_recompute_name(layout.recompute),
                     json_truth(!sharding.no_forward_prefetch),
                     stc_prefetch_name((int)sharding.backward_prefetch), sharding.prefetch_limit);
    stc_mesh_sizes mesh = stc_mesh_of_layout(layout);
    stc_writer_print(writer, ",\"cp\":%d,\"tp\":%d", mesh.cp, mesh.tp);
}

static void write_stage_modes(stc_writer *writer, stc_layout layout) {
    for (int stage = 0; layout.recomputation && stage < layout.stages; stage++) {
        bool last = stage + 1 == layout.stages;
        stc_recompute mode = stc_mode_before_backward(layout.recompute, layout.recomputation[stage],
                                                      layout.layers_per_stage[stage], last);
        stc_writer_print(writer, "%s\"%s\"%s", stage ? "," : ",\n\"recompute_by_stage\":[",
                         stc_recompute_name(mode), last ? "]" : "");
    }
}

static void write_clocks(stc_writer *writer, const stc_rank_clock *clocks, int count) {
    for (int rank = 0; clocks && rank < count; rank++)
        stc_writer_print(writer, "%s\n{\"offset_ns\":%lld,\"uncertainty_ns\":%lld,\"lag_ns\":%lld}",
                         rank ? "," : "", llround(clocks[rank].offset * 1e9),
                         llround(ceil(clocks[rank].uncertainty * 1e9)),
                         llround(ceil(clocks[rank].lag * 1e9)));
}

// A row of PyTorch's CSV for each rank.
static void write_schedule(stc_writer *writer, stc_layout layout, int micro_batches) {
    static const char letters[] = {[STC_FORWARD] = 'F',
                                   [STC_INPUT_GRADIENT] = 'I',
                                   [STC_WEIGHT_GRADIENT] = 'W',
                                   [STC_BACKWARD] = 'B'};
    stc_schedule *schedule = NULL;
    if (!stc_writer_check(writer, stc_schedule_create(layout.scheduler, layout.ranks, micro_batches,
                                                      &schedule))) {
        stc_schedule_destroy(schedule);
        return;
    }
    stc_writer_print(writer, "\n\"%d\":[", micro_batches);
    for (int rank = 0; rank < layout.ranks; rank++) {
        int count = 0;
        const stc_action *actions = stc_schedule_actions(schedule, rank, &count);
        stc_writer_print(writer, "%s\n\"", rank ? "," : "");
        for (int i = 0; i < count; i++)
            stc_writer_print(writer, "%s%d%c%d", i ? "," : "", actions[i].stage,
                             letters[actions[i].kind], actions[i].micro_batch);
        stc_writer_print(writer, "\"");
    }
    stc_writer_print(writer, "]");
    stc_schedule_destroy(schedule);
}

static void write_schedules(stc_writer *writer, stc_timeline timeline, stc_layout layout) {
    for (int pass = 0; pass < timeline.pass_count; pass++) {
        int micro_batches = timeline.passes[pass].micro_batches, earlier = 0;
        while (timeline.passes[earlier].micro_batches != micro_batches)
            earlier++;
        if (earlier < pass)
            continue;
        stc_writer_print(writer, "%s", pass ? "," : "");
        write_schedule(writer, layout, micro_batches);
    }
}

static void write_pass(stc_writer *writer, const stc_timeline_pass *pass, int stages) {
    stc_writer_print(writer,
                     "\n{\"step\":%" PRId64 ",\"micro_batches\":%d,\"last_micro_batch\":%d,"
                     "\"last_replicas\":%d,\"updated\":%s,\"links\":\"",
                     pass->step, pass->micro_batches, pass->last_micro_batch, pass->last_replicas,
                     json_truth(pass->updated));
    for (int i = 0; i < pass->link_count; i++)
        stc_writer_print(writer, "%s%d>%d", i ? "," : "", pass->links[i].from, pass->links[i].to);
    stc_writer_print(writer, "\",\"has_backward\":\"");
    for (int stage = 0; stage < stages; stage++)
        stc_writer_print(writer, "%d", pass->has_backward[stage]);
    for (int batch = 0; pass->empty && batch < pass->micro_batches; batch++)
        stc_writer_print(writer, "%s%d", batch ? "" : "\",\"empty\":\"", pass->empty[batch]);
    stc_writer_print(writer, "\"}");
}

void stc_trace_write_header(stc_writer *writer, stc_timeline timeline, stc_layout layout) {
    stc_writer_print(writer, "{");
    write_layout(writer, layout);
    write_stage_modes(writer, layout);
    stc_writer_print(writer, ",\n\"clocks\":[");
    write_clocks(writer, timeline.clocks, stc_mesh_rank_count(stc_mesh_of_layout(layout)));
    stc_writer_print(writer, "],\n\"schedules\":{");
    write_schedules(writer, timeline, layout);
    stc_writer_print(writer, "},\n\"passes\":[");
    for (int pass = 0; pass < timeline.pass_count; pass++) {
        stc_writer_print(writer, "%s", pass ? "," : "");
        write_pass(writer, &timeline.passes[pass], layout.stages);
    }
    stc_writer_print(writer, "]}");
}
