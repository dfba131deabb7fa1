#include "job.h"

#include "agreement.h"
#include "console.h"
#include "layout.h"
#include "schedule_choice.h"
#include "source.h"
#include "spelling.h"
#include "team.h"
#include "vocabulary.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// ---- The model ----

typedef struct opening {
    job *job;
    settings *settings;
    stc_language_model_options options;
} opening;

// Where the tokenizer that goes with the weights lies, if they have one.
static const char *own_folder(const job *j) {
    return j->resumed.step ? stc_saved_attachments(j->resumed.step) : j->language_model.folder.text;
}

static stc_status take_own_tokenizer(job *j, settings *s) {
    j->why_no_tokenizer = source_open_own_tokenizer(s->model, own_folder(j),
                                                    j->language_model.vocabulary, &j->tokenizer);
    if (!s->tokenizer && j->tokenizer)
        s->tokenizer = stc_tokenizer_is_bytes(j->tokenizer) ? "bytes" : s->model;
    return vocabulary_add_markers(j, s, NULL);
}

// --tokenizer is the way out where the model's cannot be read. A resumed run compares the two by
// its own rules.
static stc_status take_named_tokenizer(job *j, const settings *s) {
    stc_tokenizer *own = NULL;
    stc_status status = *own_folder(j) ? stc_tokenizer_open(own_folder(j), &own) : STC_OK;
    if (stc_status_code(status) == STC_INVALID) {
        stc_status_free(status);
        status = STC_OK;
    }
    if (!status)
        status = vocabulary_add_markers(j, s, own);
    if (!status && own && !j->resumed.step)
        status = vocabulary_check(j, s, own);
    stc_tokenizer_destroy(own);
    return status;
}

static stc_status open_sources(void *context) {
    const opening *asked = context;
    job *j = asked->job;
    settings *s = asked->settings;
    const stc_saved *step = j->resumed.step;
    // The markers of a template may add to the parameters, so even a plan needs the tokenizer then.
    bool wants_tokenizer =
        !j->tokenizer && !j->why_no_tokenizer && (!j->has_no_text || s->chat_template);
    bool is_named = step ? j->resumed.named_tokenizer : GIVEN(s, tokenizer);
    if (wants_tokenizer && is_named)
        STC_TRY(source_open_tokenizer(j->world, s->tokenizer, &j->tokenizer));

    stc_language_model *model = &j->language_model;
    stc_language_model_options options = asked->options;
    options.saved = j->resumed.other_model ? NULL : step;
    stc_language_model_close(model);
    STC_TRY(source_open_model(j->world, s->model, options, model));
    if (!wants_tokenizer)
        return STC_OK;
    if (options.without_weights && stc_hub_is_name(s->model))
        STC_TRY(source_fetch(j->world, s->model, STC_HUB_TOKENIZER, &model->folder));
    return is_named ? take_named_tokenizer(j, s) : take_own_tokenizer(j, s);
}

static stc_status check_row_length(const stc_language_model *model, const settings *s) {
    if (s->seq_len <= model->positions)
        return STC_OK;
    return stc_fail(STC_INVALID,
                    "--seq-len %" PRId64 " is more than this model's %" PRId64
                    " positions; use --seq-len %" PRId64 " or less",
                    s->seq_len, model->positions, model->positions);
}

stc_status job_open(job *j, settings *s, stc_language_model_options options) {
    const stc_language_model *model = &j->language_model;
    options.replace_dropout = GIVEN(s, dropout);
    options.dropout = s->dropout;
    options.freeze = s->freeze.items;
    options.freeze_count = s->freeze.count;
    STC_TRY(source_open_in_turns(j->world, s, open_sources, &(opening){j, s, options}));
    STC_TRY(agree_on_model(j->world, model));
    STC_TRY(check_row_length(model, s));
    if (options.without_weights)
        return STC_OK;
    STC_TRY(layout_check(s, stc_model_layer_count(model->model),
                         j->world ? stc_group_size(j->world) : 0));
    if (model->unused_tensor)
        console_warn("%s holds tensors that its config.json has no place for in a language model, "
                     "such as %s; they are neither run nor trained",
                     s->model, model->unused_tensor);
    if (j->added_tokens && !j->resumed.step)
        console_note("tokens  added %s for %s, so the model has %s",
                     spell_amount(j->added_tokens, "marker").text, s->chat_template,
                     spell_amount(model->vocabulary, "token").text);
    return STC_OK;
}

stc_status job_open_tokenizer(job *j, const settings *s) {
    STC_TRY(source_open_tokenizer(j->world, s->tokenizer ? s->tokenizer : "bytes", &j->tokenizer));
    return vocabulary_add_markers(j, s, NULL);
}

stc_status job_need_tokenizer(const job *j, const char *what) {
    if (j->tokenizer)
        return STC_OK;
    return stc_fail(STC_INVALID, "%s needs a tokenizer, but %s", what,
                    stc_status_message(j->why_no_tokenizer));
}

stc_status job_fix_chat_date(job *j, const settings *s, const char *earlier) {
    stc_chat *chat = NULL;
    stc_chat_options options = {.template_name = s->chat_template, .date = earlier};
    stc_status status = j->tokenizer ? stc_chat_create(j->tokenizer, &options, &chat) : STC_OK;
    // With no template that we know, there are no chats.
    if (stc_status_code(status) == STC_INVALID) {
        stc_status_free(status);
        status = STC_OK;
    }
    if (chat && stc_chat_date(chat))
        snprintf(j->chat_date.text, sizeof j->chat_date.text, "%s", stc_chat_date(chat));
    stc_chat_destroy(chat);
    return team_settle(j->world, status);
}

const char *job_chat_date(const job *j) {
    return j->chat_date.text[0] ? j->chat_date.text : NULL;
}

// ---- The trainer ----

static stc_optimizer chosen_optimizer(const settings *s) {
    stc_optimizer optimizer = stc_sgd(s->lr);
    if (strcmp(s->optimizer, "adamw") == 0) {
        optimizer = stc_adamw(s->lr);
        memcpy(optimizer.betas, s->betas, sizeof optimizer.betas);
        optimizer.epsilon = s->eps;
    } else {
        optimizer.momentum = s->momentum;
    }
    optimizer.weight_decay = s->weight_decay;
    optimizer.clip = s->clip;
    return optimizer;
}

static stc_trainer_options request(const job *j, settings *s, stc_mode purpose) {
    stc_trainer_options options = {
        .purpose = purpose,
        .seed = (uint64_t)s->seed,
        .optimizer = chosen_optimizer(s),
        .weights = j->language_model.weights,
        .resume = j->resumed.step,
        .fresh_optimizer = j->resumed.other_optimizer,
        .row_lengths = j->ragged ? STC_LENGTHS : NULL,
        .world = j->world,
    };
    layout_suit_device(s, &j->language_model, j->gpus);
    layout_request(s, &options);
    return options;
}

// Takes what came of making the trainer.
static stc_status adopt(const job *j, settings *s, stc_status status) {
    if (stc_status_code(status) == STC_INVALID && s->memory_limit)
        status = stc_status_wrap(status, "cannot plan this run with --memory-limit %s",
                                 spell_bytes(s->memory_limit).text);
    STC_TRY(team_settle(j->world, status));
    layout_adopt(s, stc_trainer_layout(j->trainer));
    if (!stc_trainer_layout(j->trainer).same_bits)
        console_warn("the stages of %s add their weight gradients in different orders, so the "
                     "last bits of the result differ from those of other schedules",
                     s->schedule);
    return STC_OK;
}

// The ranks alone would not do, since --pp decides how many the command starts. Under a launcher
// they may be more than a machine's GPUs, and each may see another count of those.
static stc_status count_gpus(job *j, const settings *s) {
    int ranks = j->world ? stc_group_size(j->world) : 1;
    j->gpus = s->device.count > ranks ? s->device.count : ranks;
    return j->world ? stc_group_maximum(j->world, "the count of GPUs", &j->gpus) : STC_OK;
}

stc_status job_start(job *j, settings *s, stc_mode purpose, stc_batch example) {
    STC_TRY(count_gpus(j, s));
    stc_trainer_options options = request(j, s, purpose);
    if (purpose == STC_TRAIN)
        STC_TRY(schedule_check_batch(s));
    return adopt(j, s, stc_trainer_create(j->language_model.model, example, &options, &j->trainer));
}

stc_status job_plan(job *j, settings *s, stc_batch example, const stc_cluster *cluster) {
    j->gpus = cluster ? (int64_t)cluster->gpus * cluster->nodes : 1;
    stc_trainer_options options = request(j, s, STC_TRAIN);
    STC_TRY(schedule_check_batch(s));
    return adopt(
        j, s, stc_trainer_plan(j->language_model.model, example, &options, cluster, &j->trainer));
}

stc_export_options job_export_options(const settings *s) {
    bool replaces = GIVEN(s, export_dtype);
    return (stc_export_options){.replace_dtype = replaces,
                                .dtype = replaces ? layout_dtype(s->export_dtype) : STC_F32,
                                .most_shard_bytes = s->max_shard_size};
}

stc_status job_save(const job *j, const settings *s, const char *folder) {
    bool writes = team_leads(j->world);
    stc_export_options options = job_export_options(s);
    options.tokenizer = j->tokenizer;
    options.chat_template = s->chat_template;
    stc_status status =
        stc_language_model_export(&j->language_model, j->trainer, writes ? folder : NULL, &options);
    if (writes && status)
        rmdir(folder); // only if it is empty
    return team_settle(j->world, status);
}

void job_warn_if_fresh(const job *j, const settings *s) {
    if (!j->language_model.weights.read)
        console_warn("--model %s has random weights; for trained ones, give a run's model/ folder",
                     s->model);
}

void job_close(job *j) {
    stc_trainer_destroy(j->trainer);
    stc_language_model_close(&j->language_model);
    stc_tokenizer_destroy(j->tokenizer);
    stc_status_free(j->why_no_tokenizer);
    *j = (job){0};
}
