// --tp and --cp on one of the stand-ins' GPUs, which the ranks share as threads.
#include "cli/mesh/families.h"

#include <math.h>

static void enter(void) {
    command_enter();
    unsetenv("CUDA_VISIBLE_DEVICES");
    setenv("STANDIN_GPUS", "1", true);
}

TestSuite(gpu_mesh, .init = enter, .fini = command_leave, .timeout = 300);

#define RUN "train " RAGGED "--batch-size 3 --steps 2 --save-every never --overwrite "

// Adam and clipping would hide a gradient of the wrong scale.
#define PLAIN RUN "--optimizer sgd --lr 0.1 --clip 0 --dropout 0.1 --precision fp32 "

static const char *const meshes[] = {"--tp 2 --pp 2", "--tp 4 --dp 2 --shard full",
                                     "--cp 2 --dp 2 --shard full", "--cp 4 --pp 2 --shard none"};

// The second step's figures depend on all of the first one's gradients.
static double worst_error(const char *run) {
    stc_path path;
    must_succeed(stc_path_join(run, "metrics.jsonl", &path));
    json_t *ours = json_lines_in_file(path.text), *theirs = json_lines_in_file("cpu/metrics.jsonl");
    static const char *const figures[] = {"0.loss", "0.grad_norm", "1.loss", "1.grad_norm"};
    double worst = 0;
    for (int index = 0; index < STC_COUNT(figures); index++) {
        const char *figure = figures[index];
        worst =
            fmax(worst, fabs(NUMBER_AT(ours, "%s", figure) / NUMBER_AT(theirs, "%s", figure) - 1));
    }
    return worst;
}

Test(gpu_mesh, every_family_trains_as_on_one_rank_of_the_cpu) {
    const double tolerance = 32 * 0x1p-23;
    for (int family = 0; family < FAMILY_COUNT; family++) {
        put_family(family);
        stagecoach_json(PLAIN "--device cpu --pp 1 --out cpu");
        stagecoach_json(PLAIN "--device cpu --pp 1 --lr 0.101 --out mistaken");
        cr_expect_gt(worst_error("mistaken"), tolerance, "%s", family_name(family));
        for (int index = family % GRID_STRIDE; index < STC_COUNT(meshes); index += GRID_STRIDE) {
            stagecoach_json(PLAIN "--device cuda %s --out run", meshes[index]);
            cr_expect_lt(worst_error("run"), tolerance, "%s %s is off by %g", family_name(family),
                         meshes[index], worst_error("run"));
        }
    }
}

// Each family has tp in one precision, and cp in the other.
Test(gpu_mesh, exact_gives_every_family_the_bytes_of_one_rank) {
    for (int index = 0; index < 2 * FAMILY_COUNT; index = grid_next(index)) {
        int family = index / 2;
        const char *precision = index % 2 ? "bf16" : "fp32";
        put_family(family);
        stagecoach_json(RUN EXACT "--precision %s --pp 1 --dp 1 --out reference", precision);
        const char *mesh = meshes[(family + 2 * index) % STC_COUNT(meshes)];
        stagecoach_json(RUN EXACT "--precision %s %s --out run", precision, mesh);
        cr_expect(same_weights("run", "reference"), "%s in %s, %s", family_name(family), precision,
                  mesh);
    }
}
