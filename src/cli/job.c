#include "job.h"

#include "agreement.h"
#include "console.h"
#include "layout.h"
#include "team.h"
#include "words.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_ROW_LENGTH = 1024 };

// ---- The model ----

static bool looks_like_a_hub_name(const char *name) {
    const char *slash = strchr(name, '/');
    if (!slash || slash == name || !slash[1] || strchr(slash + 1, '/') || strstr(name, ".json"))
        return false;
    phrase owner;
    snprintf(owner.text, sizeof owner.text, "%.*s", (int)(slash - name), name);
    return stc_path_look(owner.text) == STC_PATH_MISSING;
}

static stc_status check_model_exists(const char *name) {
    suggestion best = {.typed = name};
    for (int index = 0; stc_language_model_preset(index); index++) {
        if (strcmp(stc_language_model_preset(index), name) == 0)
            return STC_OK;
        suggestion_consider(&best, stc_language_model_preset(index));
    }
    if (stc_path_look(name) != STC_PATH_MISSING)
        return STC_OK;
    if (looks_like_a_hub_name(name))
        return stc_fail(STC_INVALID,
                        "--model %s: there is no such folder, and this version does not download "
                        "from the hub; give a folder on this machine",
                        name);
    if (best.word.text[0] && !strpbrk(name, "./"))
        return stc_fail(STC_INVALID, "--model %s: there is no such preset; did you mean %s?", name,
                        best.word.text);
    return stc_fail(STC_INVALID,
                    "--model %s: there is no such file or folder; give tiny, small, a config.json "
                    "or a Hugging Face folder",
                    name);
}

// Weights that were trained on other tokens give nonsense on bytes, and nothing else would tell.
static stc_status check_trained_on_bytes(const char *folder, int64_t vocabulary) {
    static const char *const files[] = {"tokenizer.json", "vocab.json", "merges.txt", "vocab.txt",
                                        "tokenizer.model"};
    for (int index = 0; index < STC_COUNT(files); index++) {
        stc_path path;
        STC_TRY(stc_path_join(folder, files[index], &path));
        if (stc_path_look(path.text) == STC_PATH_MISSING)
            continue;
        return index == 0 ? stc_byte_tokenizer_check(path.text)
                          : stc_fail(STC_INVALID, "this version cannot read %s", path.text);
    }
    if (vocabulary == STC_BYTE_TOKENS)
        return STC_OK;
    return stc_fail(STC_INVALID, "%s has no tokenizer to say what its %" PRId64 " tokens are",
                    folder, vocabulary);
}

static stc_status resolve_tokenizer(const stc_language_model *model, settings *s) {
    if (s->tokenizer && strcmp(s->tokenizer, "bytes") != 0)
        return stc_fail(STC_INVALID,
                        "this version does not have --tokenizer %s; use --tokenizer bytes",
                        s->tokenizer);
    s->tokenizer = "bytes";
    if (GIVEN(s, tokenizer) || !model->file)
        return STC_OK;
    stc_status cause = check_trained_on_bytes(s->model, model->vocabulary);
    if (!cause)
        return STC_OK;
    stc_status status =
        stc_fail(stc_status_code(cause), "%s; add --tokenizer bytes to feed the model bytes anyway",
                 stc_status_message(cause));
    stc_status_free(cause);
    return status;
}

static stc_status resolve_row_length(const stc_language_model *model, settings *s) {
    if (!s->seq_len)
        s->seq_len = model->positions < DEFAULT_ROW_LENGTH ? model->positions : DEFAULT_ROW_LENGTH;
    if (s->seq_len <= model->positions)
        return STC_OK;
    return stc_fail(STC_INVALID,
                    "--seq-len %" PRId64 " is more than this model's %" PRId64
                    " positions; use --seq-len %" PRId64 " or less",
                    s->seq_len, model->positions, model->positions);
}

static stc_status open_model(stc_language_model *model, settings *s) {
    stc_language_model_options options = {GIVEN(s, dropout), s->dropout};
    STC_TRY(check_model_exists(s->model));
    STC_TRY(stc_status_wrap(stc_language_model_open(s->model, &options, model), "--model"));
    return resolve_tokenizer(model, s);
}

stc_status job_open(job *j, settings *s) {
    stc_language_model *model = &j->language_model;
    STC_TRY(team_settle(j->world, open_model(model, s)));
    STC_TRY(agree_on_model(j->world, model));
    STC_TRY(resolve_row_length(model, s));
    STC_TRY(layout_check(s, stc_model_layer_count(model->model), j->world));
    if (model->unused_tensor)
        console_warn("%s holds tensors that its config.json has no place for, such as %s", s->model,
                     model->unused_tensor);
    return STC_OK;
}

// ---- The data ----

stc_status job_open_data(const job *j, const settings *s, const char *flag, path_list paths,
                         bool shuffle, stc_dataset **out_dataset) {
    if (!paths.count)
        return stc_fail(STC_INVALID, "%s is missing; give it a text file, several, or a folder",
                        flag);
    stc_dataset_options options = {.row_length = s->seq_len,
                                   .batch_rows = s->batch_size,
                                   .vocabulary = j->language_model.vocabulary,
                                   .shuffle = shuffle,
                                   .seed = (uint64_t)s->seed};
    stc_status status = stc_dataset_open(paths.items, paths.count, &options, out_dataset);
    STC_TRY(team_settle(j->world, stc_status_wrap(status, "%s", flag)));
    return agree_on_data(j->world, flag, *out_dataset);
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

stc_status job_start(job *j, settings *s, stc_mode purpose, stc_batch example) {
    stc_trainer_options options = {
        .purpose = purpose,
        .seed = (uint64_t)s->seed,
        .optimizer = chosen_optimizer(s),
        .weights = j->language_model.weights,
        .world = j->world,
    };
    layout_request(s, &options);
    stc_status status = stc_trainer_create(j->language_model.model, example, &options, &j->trainer);
    if (stc_status_code(status) == STC_INVALID && s->memory_limit)
        status = stc_status_wrap(status, "cannot plan this run with --memory-limit %s",
                                 spell_bytes(s->memory_limit).text);
    STC_TRY(team_settle(j->world, status));
    layout_adopt(s, stc_trainer_layout(j->trainer));
    return STC_OK;
}

stc_status job_save(const job *j, const char *folder) {
    bool writes = team_leads(j->world);
    stc_status status =
        stc_language_model_save(&j->language_model, j->trainer, writes ? folder : NULL);
    if (writes && status)
        rmdir(folder); // only if it is empty
    else if (writes)
        status = stc_byte_tokenizer_save(folder);
    return team_settle(j->world, status);
}

void job_warn_if_fresh(const job *j, const settings *s) {
    if (!j->language_model.file)
        console_warn("--model %s has random weights; for trained ones, give a run's model/ folder",
                     s->model);
}

void job_close(job *j) {
    stc_trainer_destroy(j->trainer);
    stc_language_model_close(&j->language_model);
    *j = (job){0};
}
