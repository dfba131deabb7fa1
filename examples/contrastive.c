// A contrastive loss whose negatives are gathered from all replicas, as CLIP's are. Two encoders
// learn to match two views of each point. All the rows are one round of micro-batches, so any count
// of replicas gives the same loss, also one that leaves the last micro-batch short.
//
//     contrastive [REPLICAS]
#include <stagecoach/stagecoach.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 62, VIEW = 16, EMBEDDING = 8 };

typedef struct encoders {
    stc_parameter left, right;
} encoders;

static void encode(stc_graph *g, const void *data, stc_tuple *tuple) {
    const encoders *e = data;
    stc_value left = stc_linear(g, stc_batch_input(g, "left"), stc_use(g, e->left), STC_ABSENT);
    stc_value right = stc_linear(g, stc_batch_input(g, "right"), stc_use(g, e->right), STC_ABSENT);
    *tuple = (stc_tuple){2, {stc_tanh(g, left), stc_tanh(g, right)}};
}

// InfoNCE: each left view must pick its own right view out of those of all replicas. The gradient
// of the all-gather takes each view's share back to the replica that made it.
static void match(stc_graph *g, const void *data, stc_tuple *tuple) {
    (void)data;
    stc_group *replicas = stc_mesh_group(g, STC_AXIS_DP);
    stc_value views = stc_all_gather(g, replicas, tuple->values[1], 0);
    stc_value own =
        stc_local_part(g, STC_AXIS_DP, stc_range(g, stc_value_type(g, views).shape[0]), 0);

    // Rows that only fill up a micro-batch are no candidates, and have no loss.
    stc_value is_real = stc_batch_row_mask(g);
    stc_value all_real = stc_all_gather(g, replicas, is_real, 0);
    stc_value ones = stc_fill(g, stc_value_type(g, all_real), 1);
    stc_value penalty = stc_scale(g, stc_subtract(g, all_real, ones), 1e4);

    stc_value losses = stc_linear_cross_entropy(g, tuple->values[0], views, penalty, own, 0);
    stc_add_loss(g, "info_nce", stc_sum(g, stc_multiply(g, losses, is_real)), STC_PER_ROW, NULL);
    tuple->count = 0;
}

int main(int argc, char **argv) {
    static float left[ROWS][VIEW], right[ROWS][VIEW];
    for (int i = 0; i < ROWS * VIEW; i++) {
        left[i / VIEW][i % VIEW] = (float)stc_random_normal(1, (uint64_t)i);
        right[i / VIEW][VIEW - 1 - i % VIEW] = sinf(left[i / VIEW][i % VIEW]);
    }
    stc_type view = STC_TYPE(STC_F32, ROWS, VIEW);
    stc_batch batch = {(stc_batch_tensor[]){{"left", view, left, 0}, {"right", view, right, 0}}, 2};

    stc_model *model = NULL;
    stc_status status = stc_model_create(&model);
    if (!status) {
        stc_type weight = STC_TYPE(STC_F32, EMBEDDING, VIEW);
        stc_parameter_options fresh = {.deviation = 0.25};
        encoders e;
        e.left = stc_model_add_parameter(model, weight, fresh, "left.weight");
        e.right = stc_model_add_parameter(model, weight, fresh, "right.weight");
        stc_model_add_layer(model, encode, &e, sizeof e, "encoders");
        stc_model_add_layer(model, match, NULL, 0, "match");
    }

    stc_trainer_options options = {.optimizer = stc_adamw(0.02), .device = stc_default_device()};
    options.replicas = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 2;
    options.micro_batch_rows = options.replicas > 0 ? (ROWS - 1) / options.replicas + 1 : ROWS;
    stc_trainer *trainer = NULL;
    stc_result result = {0};
    status = status ? status : stc_launcher_join(0, &options.world);
    status = status ? status : stc_trainer_create(model, batch, &options, &trainer);
    while (!status && result.step < 100)
        status = stc_trainer_step(trainer, batch, &result);
    if (stc_group_rank(options.world) == 0)
        printf("loss %.3f, of %.3f by chance %s\n", result.loss, log(ROWS),
               stc_status_message(status));

    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
    stc_status_free(status);
    return status != STC_OK;
}
