#include "cli/inputs/batches.h"
#include "cli/inputs/data.h"
#include "cli/inputs/mixing.h"
#include "cli/inputs/reference.h"
#include "cli/inputs/remedies.h"
#include "cli/output/progress.h"
#include "cli/output/results.h"

#include <math.h>
#include <string.h>

// ---- The reference ----

static stc_status score_with(engine *reference, settings *s, const engine *e, const references *r) {
    STC_TRY(engine_open(reference, s, (stc_language_model_options){0}));
    if (!reference->tokenizer ||
        stc_tokenizer_digest(reference->tokenizer) != stc_tokenizer_digest(e->tokenizer))
        return stc_fail(STC_INVALID, "its tokenizer is not that of --model; if training added a "
                                     "chat's markers, give the same --chat-template");
    return references_start_and_score(r, reference, s, STC_EVALUATE);
}

// It is opened as training would open it, and is gone before the model's weights are loaded.
// `asked` has the options as they were given.
static stc_status score_reference(const engine *e, const settings *s, settings asked,
                                  stc_dataset *data) {
    asked.model = s->reference;
    asked.task = s->task;
    asked.quantize = s->quantize;
    if (!stc_language_model_is_adapter(asked.model))
        asked.base_model = NULL;
    engine reference = {.world = e->world};
    references scores = {0};
    stc_status status = references_open(&scores, e, data, NULL);
    if (!status)
        status = score_with(&reference, &asked, e, &scores);
    engine_close(&reference);
    references_close(&scores);
    return stc_status_wrap(status, "--reference %s", s->reference);
}

// ---- The model ----

static stc_status prepare(engine *e, settings *s, batches *out_data) {
    s->only_scores = true;
    settings asked = *s;
    STC_TRY(data_check_paths(e, s));
    STC_TRY(engine_open(e, s, (stc_language_model_options){0}));
    if (references_are_needed(e) && !s->reference)
        return stc_fail(STC_INVALID,
                        "the task %s compares --model with the model that it was trained from; add "
                        "--reference MODEL",
                        s->task);
    STC_TRY(engine_fix_chat_date(e, s, s->chat_date));
    STC_TRY(data_open_given(e, s, &out_data->dataset, &(uint64_t){0}));
    data_adopt(e, s, out_data->dataset);
    STC_TRY(data_check_start(e, "--data", out_data->dataset, 0, s->batch_size, INT64_MAX));
    if (s->reference)
        STC_TRY(score_reference(e, s, asked, out_data->dataset));
    out_data->rows = s->batch_size;
    stc_evaluation evaluation = batches_as_evaluation(out_data, e->trainer, e->world);
    stc_status status = engine_start(e, s, STC_EVALUATE, evaluation.data.example(out_data, 1));
    STC_TRY(remedies_add(status, e, s,
                         (engine_task){.purpose = STC_EVALUATE, .data = out_data->dataset}));
    return stc_evaluation_prepare(e->trainer, &evaluation);
}

static void show_batch(void *context, const stc_evaluation_result *so_far) {
    progress *shown = context;
    progress_advance(shown, so_far->tokens ? so_far->loss : 0, &so_far->metrics,
                     so_far->tokens - shown->tokens);
}

static void show_part_of_batch(void *shown, const stc_progress *at) {
    if (at->done < (double)at->micro_batches)
        progress_show_part(shown, at);
}

static json_t *as_json(const stc_task *task, const stc_evaluation_result *scored) {
    json_t *result = json_pack("{sf so sI ss}", "loss", scored->loss, "perplexity",
                               result_number(task->unit ? NAN : exp(scored->loss)), "tokens",
                               (json_int_t)scored->tokens, "task", task->name);
    for (int index = 0; index < scored->metrics.count; index++) {
        const stc_metric *metric = &scored->metrics.items[index];
        json_object_set_new(result, metric->name, result_number(metric->value));
    }
    return result;
}

static void print_result(const stc_task *task, const stc_evaluation_result *scored) {
    if (task->format)
        printf("task        %s\n", task->name);
    printf("loss        %.4f\n", scored->loss);
    if (!task->unit)
        printf("perplexity  %.5g\n", exp(scored->loss));
    for (int index = 0; index < scored->metrics.count; index++) {
        const stc_metric *metric = &scored->metrics.items[index];
        result_printf("%-10s  %.4f\n", metric->name, metric->value);
    }
    printf("%ss%*s%s\n", task_unit(task), 11 - (int)strlen(task_unit(task)), "",
           stc_format_count(scored->tokens).text);
}

static stc_status evaluate(const engine *e, const settings *s, batches *data) {
    const stc_task *task = e->language_model.task;
    engine_warn_if_fresh(e, s);
    data_warn("--data", s, data->dataset);
    mixing_announce_split(s, data->dataset);
    stc_evaluation evaluation = batches_as_evaluation(data, e->trainer, e->world);
    progress shown = progress_start("batch", task_unit(task), 0, evaluation.batches);
    evaluation.progress = show_batch;
    evaluation.on_progress = show_part_of_batch;
    evaluation.context = &shown;
    stc_evaluation_result scored;
    STC_TRY(stc_evaluation_run(e->trainer, &evaluation, &scored));
    if (!scored.tokens)
        return stc_fail(STC_INVALID, "%s", task_format_no_targets(task).text);
    if (s->json)
        return result_print(as_json(task, &scored));
    print_result(task, &scored);
    return STC_OK;
}

static stc_status run(settings *s, stc_group *world) {
    engine e = {.world = world, .keeps_tokens = true};
    batches data = {0};
    stc_status status = prepare(&e, s, &data);
    if (!status)
        status = stc_status_while_running(evaluate(&e, s, &data));
    stc_dataset_close(data.dataset);
    engine_close(&e);
    return status;
}

const command eval_command = {
    .name = "eval",
    .mask = FOR_EVAL,
    .summary = "score a model on data",
    .usage = "--model MODEL --data PATH... [OPTION]...",
    .examples = "  stagecoach eval --model runs/book/model --data held-out.txt\n"
                "  stagecoach eval --model runs/book/model --data chapters/ --pp 2 --json\n"
                "  stagecoach eval --model openai-community/gpt2 --data notes.jsonl\n",
    .run = run,
};
