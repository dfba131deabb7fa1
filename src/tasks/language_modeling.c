// Predicting the next token, or a masked one. The two differ only in their rows' targets.
#include "tasks/tasks.h"

#include <stagecoach/dataset.h>

typedef struct head_layer {
    stc_backbone backbone;
    stc_language_head head;
} head_layer;

static void head_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const head_layer *layer = data;
    stc_value h = stc_hidden_states(g, &layer->backbone, tuple);
    if (stc_graph_mode(g) == STC_PREDICT) {
        *tuple = (stc_tuple){1, {stc_cast(g, stc_logits(g, &layer->head, h), STC_F32)}};
        return;
    }
    stc_value losses = stc_token_losses(g, &layer->head, h, stc_batch_input(g, STC_TARGETS));
    stc_add_loss(g, "cross_entropy", stc_sum(g, losses), STC_PER_TARGET, STC_TARGETS);
    tuple->count = 0;
}

void stc_add_language_modeling_head(stc_language_model *language_model) {
    head_layer layer = {language_model->backbone, stc_add_language_head(language_model)};
    stc_model_add_layer(language_model->model, head_forward, &layer, sizeof layer, "head");
}

const stc_task stc_causal_task = {
    .name = "causal",
    .backbones = STC_DECODER_ONLY,
    .padding_free = true,
    .peft_task_type = "CAUSAL_LM",
    .add_head = stc_add_language_modeling_head,
};

const stc_task stc_masked_task = {
    .name = "masked",
    .backbones = STC_ENCODER_ONLY,
    .padding_free = true,
    .add_head = stc_add_language_modeling_head,
};
