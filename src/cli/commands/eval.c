#include "cli/failure.h"
#include "cli/inputs/data.h"
#include "cli/inputs/engine.h"
#include "cli/output/number_format.h"
#include "cli/output/results.h"
#include "cli/run/score.h"

#include <math.h>

static stc_status prepare(engine *e, settings *s, stc_dataset **out_data) {
    STC_TRY(data_check_paths(e, s));
    STC_TRY(engine_open(e, s, (stc_language_model_options){0}));
    stc_dataset_options options = data_options(e, s);
    options.held_out = true;
    STC_TRY(data_open_with(e, "--data", s->data, options, out_data));
    data_adopt(e, s, *out_data);
    STC_TRY(data_check_start(e, "--data", *out_data, 0, s->batch_size, INT64_MAX));
    int64_t rows = score_batch_rows(*out_data, s->batch_size, 0);
    STC_TRY(engine_start(e, s, STC_EVALUATE, stc_dataset_example(*out_data, rows)));
    return score_prepare(e->trainer, *out_data, s->batch_size);
}

static stc_status evaluate(const engine *e, const settings *s, stc_dataset *data) {
    engine_warn_if_fresh(e, s);
    data_warn("--data", s, data);
    score scored;
    STC_TRY(score_dataset(e, data, s->batch_size, true, &scored));
    if (s->json)
        return result_print(json_pack("{sf so sI}", "loss", scored.loss, "perplexity",
                                      result_number(exp(scored.loss)), "tokens",
                                      (json_int_t)scored.tokens));
    printf("loss        %.4f\nperplexity  %.5g\ntokens      %s\n", scored.loss, exp(scored.loss),
           format_count(scored.tokens).text);
    return STC_OK;
}

static stc_status run(settings *s, stc_group *world) {
    engine e = {.world = world, .keeps_tokens = true};
    stc_dataset *data = NULL;
    stc_status status = prepare(&e, s, &data);
    if (!status)
        status = failure_while_running(evaluate(&e, s, data));
    stc_dataset_close(data);
    engine_close(&e);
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
