#include "data.h"
#include "failure.h"
#include "job.h"
#include "results.h"
#include "score.h"
#include "spelling.h"

#include <math.h>

static stc_status prepare(job *j, settings *s, stc_dataset **out_data) {
    STC_TRY(data_check_paths(j, s));
    STC_TRY(job_open(j, s, (stc_language_model_options){0}));
    stc_dataset_options options = data_options(j, s);
    options.held_out = true;
    STC_TRY(data_open_with(j, "--data", s->data, options, out_data));
    data_adopt(j, s, *out_data);
    STC_TRY(data_check_start(j, "--data", *out_data, 0, s->batch_size, INT64_MAX));
    int64_t rows = score_batch_rows(*out_data, s->batch_size, 0);
    STC_TRY(job_start(j, s, STC_EVALUATE, stc_dataset_example(*out_data, rows)));
    return score_prepare(j->trainer, *out_data, s->batch_size);
}

static stc_status evaluate(const job *j, const settings *s, stc_dataset *data) {
    job_warn_if_fresh(j, s);
    data_warn("--data", s, data);
    score scored;
    STC_TRY(score_dataset(j, data, s->batch_size, true, &scored));
    if (s->json)
        return result_print(json_pack("{sf so sI}", "loss", scored.loss, "perplexity",
                                      result_number(exp(scored.loss)), "tokens",
                                      (json_int_t)scored.tokens));
    printf("loss        %.4f\nperplexity  %.5g\ntokens      %s\n", scored.loss, exp(scored.loss),
           spell_count(scored.tokens).text);
    return STC_OK;
}

static stc_status run(settings *s, stc_group *world) {
    job j = {.world = world, .keeps_tokens = true};
    stc_dataset *data = NULL;
    stc_status status = prepare(&j, s, &data);
    if (!status)
        status = failure_while_running(evaluate(&j, s, data));
    stc_dataset_close(data);
    job_close(&j);
    return status;
}

const command eval_command = {
    .name = "eval",
    .mask = FOR_EVAL,
    .summary = "score a model on data, in nats per token",
    .usage = "--model MODEL --data PATH... [OPTION]...",
    .examples = "  stagecoach eval --model runs/book/model --data held-out.txt\n"
                "  stagecoach eval --model runs/book/model --data chapters/ --pp 2 --json\n"
                "  stagecoach eval --model openai-community/gpt2 --data notes.jsonl\n",
    .run = run,
};
