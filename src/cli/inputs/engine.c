#include "cli/inputs/engine.h"

#include "cli/commands/train/short_batch.h"
#include "cli/inputs/adapter.h"
#include "cli/inputs/chat_template.h"
#include "cli/inputs/consistency.h"
#include "cli/inputs/degrees.h"
#include "cli/inputs/long_rows.h"
#include "cli/inputs/optimizer.h"
#include "cli/inputs/reference.h"
#include "cli/inputs/shapes.h"
#include "cli/inputs/source.h"
#include "cli/inputs/vocabulary.h"
#include "cli/options/layout.h"
#include "cli/output/console.h"

#include <stagecoach/ext/architecture.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// ---- The model ----

typedef struct opening {
    engine *engine;
    settings *settings;
    stc_language_model_options options;
} opening;

// Where the tokenizer that goes with the weights lies, if they have one.
static const char *own_folder(const engine *e) {
    return e->resumed.step ? stc_saved_attachments(e->resumed.step) : e->language_model.folder.text;
}

static stc_status take_own_tokenizer(engine *e, settings *s) {
    e->why_no_tokenizer = source_open_own_tokenizer(s->model, own_folder(e),
                                                    e->language_model.vocabulary, &e->tokenizer);
    if (!s->tokenizer && e->tokenizer)
        s->tokenizer = stc_tokenizer_is_bytes(e->tokenizer) ? "bytes" : s->model;
    STC_TRY(chat_template_read(e, s));
    return vocabulary_add_tokens(e, s, NULL);
}

// --tokenizer is the way out where the model's cannot be read. A resumed run compares the two by
// its own rules.
static stc_status take_named_tokenizer(engine *e, const settings *s) {
    stc_tokenizer *own = NULL;
    STC_TRY(chat_template_read(e, s));
    if (*own_folder(e))
        STC_TRY(stc_status_ignore(stc_tokenizer_open(own_folder(e), &own), STC_INVALID));
    stc_status status = vocabulary_add_tokens(e, s, own);
    if (!status && own && !e->resumed.step)
        status = vocabulary_check(e, s, own);
    stc_tokenizer_destroy(own);
    return status;
}

// The weights are the step's, so another model's dtype must not round those that are frozen.
static stc_status store_frozen_as_step(stc_model *model, const stc_saved *step) {
    for (stc_parameter each = {1}; stc_model_parameter(model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(model, each);
        if (info->options.storage == STC_STORAGE_BF16 || info->options.storage == STC_STORAGE_F16)
            stc_model_set_storage(model, stc_model_find_parameter(model, info->name),
                                  stc_saved_storage(step, info->name));
    }
    return stc_model_status(model);
}

static stc_status open_sources(void *context) {
    const opening *asked = context;
    engine *e = asked->engine;
    settings *s = asked->settings;
    const stc_saved *step = e->resumed.step;
    // New tokens may add to the parameters, so even a plan needs the tokenizer then.
    bool wants_tokenizer = !e->tokenizer && !e->why_no_tokenizer &&
                           (!e->has_no_text || s->chat_template || s->add_tokens.count);
    bool is_named = step ? e->resumed.named_tokenizer : GIVEN(s, tokenizer);
    if (wants_tokenizer && is_named)
        STC_TRY(source_open_tokenizer(e->world, s->tokenizer, &e->tokenizer));

    stc_language_model *model = &e->language_model;
    stc_language_model_options options = asked->options;
    options.saved = e->resumed.other_model ? NULL : step;
    stc_language_model_close(model);
    if (!step && !e->ignores_task)
        STC_TRY(task_choose(e->world, s, options));
    STC_TRY(task_ask(s, step, &e->task, &options));
    STC_TRY(source_open_model(e->world, s->model, options, model));
    if (step && e->resumed.other_model)
        STC_TRY(store_frozen_as_step(model->model, step));
    if (!wants_tokenizer)
        return STC_OK;
    if (options.without_weights && stc_hub_is_name(s->model) && !model->adapter_folder.text[0])
        STC_TRY(source_fetch(e->world, s->model, STC_HUB_TOKENIZER, &model->folder));
    return is_named ? take_named_tokenizer(e, s) : take_own_tokenizer(e, s);
}

static stc_status check_row_length(const stc_language_model *model, const settings *s) {
    if (s->seq_len <= model->positions || model->architecture->relative_positions)
        return STC_OK;
    return stc_fail(STC_INVALID,
                    "--seq-len %" PRId64 " is more than this model's %" PRId64
                    " positions; use --seq-len %" PRId64 " or less",
                    s->seq_len, model->positions, model->positions);
}

stc_status engine_open(engine *e, settings *s, stc_language_model_options options) {
    const stc_language_model *model = &e->language_model;
    STC_TRY(degrees_check_before_fetching(e, *s, options));
    options.replace_dropout = GIVEN(s, dropout);
    options.dropout = s->dropout;
    options.freeze = s->freeze.items;
    options.freeze_count = s->freeze.count;
    STC_TRY(stc_group_settle(e->world, adapter_request(e, s, &options)));
    STC_TRY(source_open_in_turns(e->world, s, open_sources, &(opening){e, s, options}));
    STC_TRY(stc_group_settle(e->world, adapter_adopt(model, s)));
    STC_TRY(stc_group_settle(e->world, e->ignores_task ? STC_OK : task_adopt(model, s)));
    STC_TRY(stc_group_settle(e->world, optimizer_adopt(model, s, &e->muon_group)));
    STC_TRY(consistency_check_model(e->world, model));
    STC_TRY(consistency_check_chat_template(e->world, s, e->tokenizer));
    STC_TRY(check_row_length(model, s));
    STC_TRY(degrees_check(e, s));
    if (options.without_weights)
        return STC_OK;
    STC_TRY(layout_check(s, model->model, e->world ? stc_group_size(e->world) : 0));
    if (model->unused_tensor)
        console_warn("%s holds tensors that its config.json has no place for in a language model, "
                     "such as %s; they are neither run nor trained",
                     s->model, model->unused_tensor);
    if (!model->adapter_folder.text[0] && model->folder.text[0] &&
        stc_path_holds(model->folder.text, STC_ADAPTER_CONFIG))
        console_warn("%s holds an adapter beside a whole model, and only the model is used; to use "
                     "the adapter, give it a folder of its own",
                     s->model);
    if (s->add_tokens.count && !e->resumed.step)
        console_note("tokens  added %s, so the model has %s",
                     stc_format_amount(e->added_tokens, "new token").text,
                     stc_format_amount(model->vocabulary, "token").text);
    else if (e->added_tokens && !e->resumed.step)
        console_note("tokens  added %s for %s, so the model has %s",
                     stc_format_amount(e->added_tokens, "marker").text, s->chat_template,
                     stc_format_amount(model->vocabulary, "token").text);
    return STC_OK;
}

stc_status engine_open_tokenizer(engine *e, const settings *s) {
    STC_TRY(source_open_tokenizer(e->world, s->tokenizer ? s->tokenizer : "bytes", &e->tokenizer));
    STC_TRY(chat_template_read(e, s));
    return vocabulary_add_tokens(e, s, NULL);
}

stc_status engine_need_tokenizer(const engine *e, const char *what) {
    if (e->tokenizer)
        return STC_OK;
    return stc_fail(STC_INVALID, "%s needs a tokenizer, but %s", what,
                    stc_status_message(e->why_no_tokenizer));
}

stc_status engine_fix_chat_date(engine *e, const settings *s, const char *earlier) {
    stc_chat *chat = NULL;
    stc_chat_options options = {.template_name = chat_template_name(s), .date = earlier};
    stc_status status = e->tokenizer ? stc_chat_create(e->tokenizer, &options, &chat) : STC_OK;
    // With no template that we can run, there are no chats, and no use for a date.
    status = s->chat_date ? stc_status_wrap(status, "--chat-date")
                          : stc_status_ignore(status, STC_INVALID);
    if (chat && stc_chat_date(chat))
        snprintf(e->chat_date.text, sizeof e->chat_date.text, "%s", stc_chat_date(chat));
    stc_chat_destroy(chat);
    STC_TRY(stc_group_settle(e->world, status));
    return stc_group_share(e->world, "the date", &e->chat_date, sizeof e->chat_date);
}

const char *engine_chat_date(const engine *e) {
    return e->chat_date.text[0] ? e->chat_date.text : NULL;
}

const stc_record_format *engine_format(const engine *e) {
    return e->ignores_task ? NULL : e->language_model.task->format;
}

// ---- The trainer ----

// Without --trace-steps a trace has the three steps after the first.
static int64_t traced_steps(const settings *s) {
    step_range range = GIVEN(s, trace_steps) ? s->trace_steps : (step_range){2, 4};
    int64_t last = s->steps && s->steps < range.last ? s->steps : range.last;
    return !s->trace ? 0 : last > range.first ? last - range.first + 1 : 1;
}

// The copy of the targets for a short last batch, and a second pair of batches for --val-data.
// Where those are the larger, the trainer counts them as its own pair.
static int64_t extra_batch_bytes(const engine *e, const settings *s) {
    batch_shapes storage;
    stc_batch row = shapes_example(e, s, 1, &storage);
    int64_t bytes = short_batch_bytes(row);
    for (int index = 0; settings_hold_out(s) && index < row.count; index++)
        bytes += 2 * stc_type_bytes(row.tensors[index].type);
    return (int64_t)fmin((double)bytes * (double)s->batch_size, 1e18);
}

micro_batch_workload engine_workload(const engine *e) {
    return (micro_batch_workload){&e->language_model, e->gpus,
                                  e->ragged ? &e->row_statistics : NULL, shapes_sequences(e)};
}

static stc_trainer_options request(const engine *e, settings *s, stc_mode purpose) {
    bool padding_free = e->ragged && e->language_model.task->padding_free;
    stc_trainer_options options = {
        .purpose = purpose,
        .seed = (uint64_t)s->seed,
        .weights = e->language_model.weights,
        .resume = e->resumed.step,
        .omit_frozen = e->language_model.lora_rank > 0,
        .fresh_optimizer = e->resumed.other_optimizer,
        .row_lengths = e->ragged ? shapes_row_lengths(e) : NULL,
        .usual_row_length = e->usual_row_length,
        .usual_source_length = e->usual_source_length,
        .padding_free = padding_free,
        .balance_micro_batches = padding_free && !GIVEN(s, micro_batch_size),
        .row_statistics = e->row_statistics,
        .most_evaluated_documents = e->most_evaluated_documents,
        .recorded_steps = traced_steps(s),
        .reserved_bytes =
            (purpose == STC_TRAIN ? extra_batch_bytes(e, s) : 0) + references_bytes(e),
        .world = e->world,
    };
    optimizer_request(s, &e->muon_group, &options);
    layout_suit_device(s, engine_workload(e));
    layout_request(s, &options);
    return options;
}

// Takes what came of making the trainer.
static stc_status adopt(const engine *e, settings *s, stc_status status) {
    if (stc_status_code(status) == STC_INVALID && s->memory_limit)
        status = stc_status_wrap(status, "cannot plan this run with --memory-limit %s",
                                 stc_format_bytes(s->memory_limit).text);
    STC_TRY(stc_group_settle(e->world, status));
    layout_adopt(s, stc_trainer_layout(e->trainer));
    if (!stc_trainer_layout(e->trainer).same_bits)
        console_warn("the stages of %s add their weight gradients in different orders, so the "
                     "last bits of the result differ from those of other schedules",
                     s->schedule);
    return STC_OK;
}

// The ranks alone would not do, since --pp decides how many the command starts. Under a launcher
// they may be more than a machine's GPUs, and each may see another count of those.
static stc_status count_gpus(engine *e, const settings *s) {
    int ranks = e->world ? stc_group_size(e->world) : 1;
    e->gpus = s->device.count > ranks ? s->device.count : ranks;
    return stc_group_maximum(e->world, "the count of GPUs", &e->gpus);
}

stc_status engine_start(engine *e, settings *s, stc_mode purpose, stc_batch example) {
    STC_TRY(count_gpus(e, s));
    trainer_request asked = {example, .options = request(e, s, purpose)};
    if (purpose == STC_TRAIN)
        STC_TRY(layout_check_schedule(s, s->batch_size));
    return adopt(e, s, long_rows_make_trainer(e, s, asked));
}

stc_status engine_plan(engine *e, settings *s, stc_batch example, const stc_cluster *cluster) {
    e->gpus = cluster ? (int64_t)cluster->gpus * cluster->nodes : 1;
    trainer_request asked = {example, request(e, s, STC_TRAIN), cluster, .is_plan = true};
    STC_TRY(layout_check_schedule(s, s->batch_size));
    return adopt(e, s, long_rows_make_trainer(e, s, asked));
}

stc_status engine_fits(const engine *e, settings s, stc_mode purpose, stc_batch example,
                       const stc_cluster *cluster, bool *out_fits) {
    trainer_request asked = {example, request(e, &s, purpose), .cluster = cluster};
    return long_rows_fit(e, &s, asked, out_fits);
}

stc_export_options engine_export_options(const settings *s) {
    bool replaces = GIVEN(s, export_dtype);
    return (stc_export_options){.replace_dtype = replaces,
                                .dtype = replaces ? layout_dtype(s->export_dtype) : STC_F32,
                                .most_shard_bytes = s->max_shard_size,
                                .merge = s->merge};
}

stc_status engine_save(const engine *e, const settings *s, const char *folder) {
    bool writes = stc_group_rank(e->world) == 0;
    stc_export_options options = engine_export_options(s);
    options.tokenizer = e->tokenizer;
    options.chat_template = chat_template_name(s);
    stc_status status =
        stc_language_model_export(&e->language_model, e->trainer, writes ? folder : NULL, &options);
    if (writes && status)
        rmdir(folder); // only if it is empty
    return stc_group_settle(e->world, status);
}

bool engine_is_fresh(const engine *e) {
    const stc_language_model *model = &e->language_model;
    return model->lora_rank ? !model->base_folder.text[0] : !model->weights.read;
}

void engine_warn_if_fresh(const engine *e, const settings *s) {
    if (engine_is_fresh(e) && e->language_model.lora_rank)
        console_warn(
            "the adapter's base has random weights, which LoRA leaves as they are and PEFT "
            "cannot load; to fine-tune, start from a trained model");
    else if (engine_is_fresh(e))
        console_warn("--model %s has random weights; for trained ones, give a run's model/ folder",
                     s->model);
    else if (s->only_scores && e->language_model.task->class_suffix &&
             !e->language_model.source_has_head)
        console_warn("--model %s has no head for --task %s, so a random one is scored", s->model,
                     s->task);
}

void engine_close(engine *e) {
    stc_trainer_destroy(e->trainer);
    stc_language_model_close(&e->language_model);
    task_release(&e->task);
    stc_tokenizer_destroy(e->tokenizer);
    stc_status_free(e->why_no_tokenizer);
    *e = (engine){0};
}
