// --dp and its options, on threads.
#include "cli/command.h"

#include <math.h>
#include <stdio.h>

COMMAND_SUITE(sharding);

// No count of replicas divides the 11 rows, and 5 and 7 divide no parameter either.
#define RUN TRAIN "--steps 2 --batch-size 11 --micro-batch-size 2 --threads 1 "
#define CLIPPED RUN "--clip 0.1 --weight-decay 0.1 "

// Adam and clipping would hide a wrong scale.
#define PLAIN RUN "--optimizer sgd --lr 0.1 --clip 0 "

static const char *const strategies[] = {"none", "grad-op", "full", "hybrid"};

// Groups of the smallest factor, so that 4, 6 and 8 replicas have several groups of several.
static const char *size_option(const char *strategy, int dp) {
    static char text[32];
    snprintf(text, sizeof text, "--shard-size %d", dp % 2 ? dp : 2);
    return strcmp(strategy, "hybrid") == 0 ? text : "";
}

Test(sharding, exact_gives_the_same_bytes_for_every_mesh_of_up_to_8_ranks_and_every_strategy) {
    put_text("config.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"n_positions\": 16, "
                            "\"n_embd\": 24, \"n_head\": 2, \"n_layer\": 3}");
    stagecoach_json(CLIPPED "--exact --pp 1 --out reference");
    int index = 0;
    for (int pp = 1; pp <= 8; pp++) {
        for (int each = 0; each < 8 / pp * STC_COUNT(strategies); each++) {
            int dp = 1 + each / STC_COUNT(strategies);
            const char *strategy = strategies[each % STC_COUNT(strategies)];
            if (index++ % GRID_STRIDE)
                continue;
            json_t *summary = stagecoach_json(
                CLIPPED "--exact --pp %d --dp %d --shard %s %s --out run --overwrite", pp, dp,
                strategy, size_option(strategy, dp));
            cr_expect(same_weights("run", "reference"), "pp %d, dp %d, %s", pp, dp, strategy);
            cr_expect_eq(json_array_size(value_at(summary, "ranks")), (size_t)(pp * dp));
            if (dp > 1)
                cr_expect_str_eq(STRING_AT(summary, "layout.shard"), strategy);
        }
    }
}

// The largest difference between two runs' weights, whose files have the same header.
static double distance(const char *one, const char *other) {
    size_t size = 0;
    uint64_t header = 0;
    const char *files[] = {contents_of(one, &size), contents_of(other, NULL)};
    memcpy(&header, files[0], sizeof header);
    double largest = 0;
    for (size_t at = sizeof header + header; at < size; at += sizeof(float)) {
        float weights[2];
        memcpy(&weights[0], files[0] + at, sizeof(float));
        memcpy(&weights[1], files[1] + at, sizeof(float));
        largest = fmax(largest, fabs((double)weights[0] - weights[1]));
    }
    return largest;
}

#define WEIGHTS(run) run "/model/model.safetensors"

// The largest weights are gains near 1, and each of two updates may round one the other way.
Test(sharding, without_exact_the_weights_agree_to_rounding) {
    stagecoach_json(PLAIN "--pp 1 --out reference");
    stagecoach_json(PLAIN "--pp 1 --lr 0.1001 --out mistaken");
    const double limit = 2 * 0x1p-23;
    cr_assert_gt(distance(WEIGHTS("mistaken"), WEIGHTS("reference")), 10 * limit);
    for (int index = 0; index < 2 * STC_COUNT(strategies); index = grid_next(index)) {
        int dp = 4 + index / STC_COUNT(strategies);
        const char *strategy = strategies[index % STC_COUNT(strategies)];
        stagecoach_json(PLAIN "--dp %d --shard %s %s --out run --overwrite", dp, strategy,
                        size_option(strategy, dp));
        cr_expect_leq(distance(WEIGHTS("run"), WEIGHTS("reference")), limit, "dp %d, %s", dp,
                      strategy);
    }
}

Test(sharding, without_exact_the_pipeline_still_changes_nothing) {
    for (int index = 0; index < 3; index++) {
        stagecoach_json(CLIPPED "--dp 3 --shard %s --out reference --overwrite", strategies[index]);
        for (int pp = 2 + index % GRID_STRIDE; pp <= 6; pp += GRID_STRIDE) {
            stagecoach_json(CLIPPED "--dp 3 --shard %s --pp %d --out run --overwrite",
                            strategies[index], pp);
            cr_expect(same_weights("run", "reference"), "%s, pp %d", strategies[index], pp);
        }
    }
}

Test(sharding, offload_moves_memory_and_changes_nothing) {
    json_t *kept = stagecoach_json(CLIPPED "--dp 2 --shard full --schedule gpipe --out reference");
    cr_expect_eq(NUMBER_AT(kept, "ranks.1.offloaded_bytes"), 0);
    static const char *const lists[] = {"activations", "optimizer", "parameters",
                                        "optimizer,parameters"};
    for (int index = 0; index < STC_COUNT(lists); index++) {
        json_t *moved = stagecoach_json(
            CLIPPED "--dp 2 --shard full --schedule gpipe --offload %s --out run --overwrite",
            lists[index]);
        cr_expect_gt(NUMBER_AT(moved, "ranks.1.offloaded_bytes"), 0, "%s", lists[index]);
        cr_expect(same_weights("run", "reference"), "%s", lists[index]);
    }
}

Test(sharding, sixteen_bits_round_the_loss_and_keep_the_promise_of_exact) {
    double loss = NUMBER_AT(stagecoach_json(PLAIN "--out fp32"), "loss");
    static const char *const precisions[] = {"bf16", "fp16"};
    for (int index = 0; index < STC_COUNT(precisions); index++) {
        const char *name = precisions[index];
        json_t *summary = stagecoach_json(
            PLAIN "--exact --precision %s --pp 1 --out reference --overwrite", name);
        double error = fabs(NUMBER_AT(summary, "loss") - loss);
        cr_expect(error > 0 && error < loss * 0x1p-8, "%s is off by %g", name, error);
        stagecoach_json(
            PLAIN "--exact --precision %s --pp 2 --dp 2 --shard full --out run --overwrite", name);
        cr_expect(same_weights("run", "reference"), "%s", name);
        stagecoach_json("eval --model run/model --data text.txt --precision %s", name);
        stagecoach_json("generate --model run/model --max-new-tokens 2 --precision %s", name);
    }
    cr_expect_eq(NUMBER_AT(json_lines_in_file("run/metrics.jsonl"), "0.loss_scale"), 65536);
}

Test(sharding, the_summary_and_the_trace_describe_the_mesh) {
    json_t *summary = stagecoach_json(RUN "--dp 2 --trace t.json");
    cr_expect(NUMBER_AT(summary, "layout.pp") == 1 && NUMBER_AT(summary, "layout.dp") == 2);
    cr_expect_str_eq(STRING_AT(summary, "options.shard"), STRING_AT(summary, "layout.shard"));
    cr_expect_str_eq(STRING_AT(summary, "layout.transport"), "threads");
    json_t *trace = json_in_file("t.json");
    cr_expect_eq(NUMBER_AT(trace, "otherData.replicas"), 2);
    cr_expect_str_eq(STRING_AT(trace, "traceEvents.2.args.name"),
                     "rank 1 (pipeline rank 0, replica 1)");
}
