// Under --exact, neither --tp nor --cp changes a byte of the weights.
#include "cli/mesh/families.h"

COMMAND_SUITE(exact_mesh);

#define RUN "train " RAGGED EXACT "--steps 2 --threads 1 --save-every never --overwrite "

static const struct {
    int tp, cp;
} degrees[] = {{2, 1}, {4, 1}, {1, 2}, {1, 4}, {2, 2}, {4, 2}, {2, 4}};

// There is one fewer of these, so each family meets the degrees with other ones.
static const char *const other_axes[] = {
    "--pp 1 --dp 1 --shard full",
    "--pp 2 --dp 1 --shard none --schedule zbv",
    "--pp 1 --dp 3 --shard grad-op --recompute selective",
    "--pp 2 --dp 2 --shard full --schedule 1f1b --recompute always",
    "--pp 1 --dp 2 --shard hybrid --shard-size 2",
    "--pp 3 --dp 1 --shard grad-op --schedule gpipe",
};

static void expect_same_bytes(int family, const char *options, int turn) {
    const char *file =
        strstr(options, "--lora") ? "adapter_model.safetensors" : "model.safetensors";
    stc_path ours, theirs;
    must_succeed(stc_path_join("run/model", file, &ours));
    must_succeed(stc_path_join("reference/model", file, &theirs));
    put_family(family);
    stagecoach_json(RUN "%s --pp 1 --dp 1 --out reference", options);
    cr_assert_gt(NUMBER_AT(json_lines_in_file("reference/metrics.jsonl"), "1.grad_norm"), 0.05);
    for (int index = turn % GRID_STRIDE; index < STC_COUNT(degrees); index += GRID_STRIDE) {
        const char *others = other_axes[(index + turn) % STC_COUNT(other_axes)];
        int tp = degrees[index].tp, cp = degrees[index].cp;
        json_t *summary =
            stagecoach_json(RUN "%s --tp %d --cp %d %s --out run", options, tp, cp, others);
        cr_expect(NUMBER_AT(summary, "layout.tp") == tp && NUMBER_AT(summary, "layout.cp") == cp);
        cr_expect(same_contents(ours.text, theirs.text), "%s %s --tp %d --cp %d %s",
                  family_name(family), options, tp, cp, others);
    }
}

Test(exact_mesh, every_family_has_the_same_bytes_in_fp32) {
    for (int family = 0; family < FAMILY_COUNT; family++)
        expect_same_bytes(family, "--precision fp32", family);
}

Test(exact_mesh, and_in_bf16) {
    for (int family = 0; family < FAMILY_COUNT; family++)
        expect_same_bytes(family, "--precision bf16", family + 3);
}

Test(exact_mesh, and_on_packed_rows_with_a_loss_scale) {
    expect_same_bytes(3, "--pack --precision fp16", 0);
}

Test(exact_mesh, and_with_gradients_that_travel_in_bf16) {
    expect_same_bytes(0, "--reduce-dtype bf16", 1);
}

Test(exact_mesh, so_has_an_adapter) {
    expect_same_bytes(1, "--lora-rank 3 --lora-dropout 0.1 --lr 1e-2", 2);
}

Test(exact_mesh, without_it_the_degree_shows_in_the_bytes_but_the_pipeline_does_not) {
    static const char line[] = "train " RAGGED "--steps 2 --dropout 0.1 --threads 1 --dp 1";
    put_family(1);
    stagecoach_json("%s --out whole", line);
    stagecoach_json("%s --tp 2 --cp 2 --shard none --pp 1 --out split", line);
    stagecoach_json("%s --tp 2 --cp 2 --shard none --pp 2 --recompute always --out staged", line);
    cr_expect_not(same_weights("split", "whole"));
    cr_expect(same_weights("split", "staged"));
}
