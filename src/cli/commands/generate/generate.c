#include "cli/commands/generate/batch.h"
#include "cli/inputs/consistency.h"
#include "cli/inputs/remedies.h"
#include "cli/output/console.h"
#include "cli/output/progress.h"
#include "cli/output/results.h"
#include "cli/signals.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

typedef struct generator {
    settings *settings;
    engine engine;
    prompts prompts;
    batch batch;
    size_t printed;      // of the reply to --prompt
    int64_t cut_replies; // by --seq-len
} generator;

// Of a model with an encoder, unless --seq-len is given. Its positions set no limit.
enum { LONGEST_REPLY = 4096 };

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

// ---- Before any work ----

static stc_status check_options(const settings *s) {
    if (s->prompt && s->prompts)
        return stc_fail(STC_INVALID, "--prompt and --prompts exclude each other; give one");
    if ((GIVEN(s, batch_size) || s->columns) && !s->prompts)
        return stc_fail(STC_INVALID, "--%s does nothing alone; add --prompts",
                        s->columns ? "columns" : "batch-size");
    return STC_OK;
}

static stc_status read_prompts(void *context) {
    generator *g = context;
    const stc_language_model *model = &g->engine.language_model;
    if (!model->has_language_head)
        return stc_fail(STC_INVALID,
                        "--model %s has a head for the task %s, and cannot continue a text; score "
                        "it with 'stagecoach eval'",
                        g->settings->model, model->task->name);
    if (model->masked)
        return stc_fail(STC_INVALID,
                        "--model %s is a %s model, which fills in masked tokens and cannot "
                        "continue a text; score it with 'stagecoach eval', or use a causal model",
                        g->settings->model, model->family);
    return prompts_read(&g->prompts, &g->engine, g->settings);
}

static stc_status take_prompts(generator *g) {
    stc_group *world = g->engine.world;
    const char *flag = g->settings->prompts ? "--prompts" : "--prompt";
    STC_TRY(stc_group_run_patiently(world, "reading the prompts", read_prompts, g));
    STC_TRY(consistency_check_tokens(world, flag, &g->prompts.ids));
    STC_TRY(consistency_check_tokens(world, flag, &g->prompts.ends));
    return consistency_check_tokens(world, "the tokens that end a text", &g->prompts.current.stops);
}

// A pass costs little more for many rows than for one, so the batch is split only among the ranks
// that were asked for.
static void size_batch(settings *s, int64_t prompt_count) {
    int64_t ranks = (s->pp ? s->pp : 1) * (s->dp ? s->dp : 1);
    s->batch_size = smaller(s->batch_size, prompt_count);
    s->micro_batch_size = (s->batch_size + ranks - 1) / ranks;
    s->cp = 1; // a step has one token of each row
}

static stc_language_model_options size_cache(const generator *g) {
    const settings *s = g->settings;
    int64_t longest = 0;
    for (int64_t index = 0; index < g->prompts.ends.count; index++) {
        int64_t count = prompts_at(&g->prompts, index).count;
        longest = count > longest ? count : longest;
    }
    int64_t most = s->max_new_tokens + (has_encoder(&g->engine) ? 0 : longest);
    return (stc_language_model_options){.cache_rows = s->batch_size,
                                        .cache_positions = smaller(s->seq_len, most),
                                        .cache_source_positions = longest};
}

// The cache is part of the model and is sized by the prompts, so the model is opened twice.
static stc_status prepare(generator *g) {
    settings *s = g->settings;
    engine *e = &g->engine;
    STC_TRY(check_options(s));
    STC_TRY(engine_open(e, s, (stc_language_model_options){.without_weights = true}));
    STC_TRY(take_prompts(g));
    prompts_warn_of_overlong(&g->prompts, e, s);
    if (!s->seq_len)
        s->seq_len = has_encoder(e) ? LONGEST_REPLY : e->language_model.positions;
    size_batch(s, g->prompts.ends.count);
    STC_TRY(engine_open(e, s, size_cache(g)));
    STC_TRY(stc_group_settle(e->world, batch_open(&g->batch)));
    engine_task task = {STC_PREDICT, .example = stc_generation_example(g->batch.generation)};
    STC_TRY(remedies_add(engine_start(e, s, STC_PREDICT, task.example), e, s, task));
    return stc_generation_start(g->batch.generation, e->trainer);
}

// ---- Output ----

static stc_status flush_output(void) {
    return fflush(stdout) ? stc_file_refusal("write to", "stdout") : STC_OK;
}

static bool streams(const settings *s) {
    return !s->json && !s->prompts;
}

// Prints what has become certain of the reply to --prompt.
static stc_status stream_text(generator *g) {
    const reply *r = &g->batch.rows[0].reply;
    if (!streams(g->settings) || r->certain == g->printed)
        return STC_OK;
    result_print_text(r->text + g->printed, r->certain - g->printed);
    g->printed = r->certain;
    return flush_output();
}

// `asked` may be NULL.
static stc_status print_json(const continuation *c, json_t *asked) {
    return result_print(json_pack(
        "{sO* so so sb}", "prompt", asked, "text", result_text(c->reply.text, c->reply.size), "ids",
        result_integers(c->ids.ids + c->prompt_length, c->ids.count - c->prompt_length), "ended",
        c->ended));
}

static stc_status print_results(generator *g, int64_t first) {
    const settings *s = g->settings;
    STC_TRY(batch_finish(&g->batch));
    STC_TRY(stream_text(g));
    if (streams(s))
        putchar('\n');
    else if (!s->prompts)
        STC_TRY(print_json(g->batch.rows, NULL));
    for (int64_t row = 0; s->prompts && row < g->batch.count; row++)
        STC_TRY(print_json(&g->batch.rows[row],
                           json_array_get(g->prompts.texts, (size_t)(first + row))));
    return flush_output();
}

// ---- Generating ----

static stc_status add_and_stream(generator *g) {
    STC_TRY(batch_add_tokens(&g->batch));
    return stream_text(g);
}

static stc_status continue_batch(generator *g, int64_t first) {
    const settings *s = g->settings;
    stc_group *world = g->engine.world;
    // A decoder that started again from its later half would lose its place in the source.
    int64_t most =
        has_encoder(&g->engine) ? smaller(s->seq_len, s->max_new_tokens) : s->max_new_tokens;
    STC_TRY(stc_group_settle(world, batch_fill(&g->batch, first)));
    // Of a file, a text that a signal cut short would pass for a result, so none is worth the wait.
    if (s->prompts)
        signals_stop_deferring();
    for (int64_t added = 0; added < most && !batch_has_ended(&g->batch); added++) {
        STC_TRY(signals_share(world));
        if (signals_received() && s->prompts)
            return STC_OK;
        if (signals_received())
            break;
        STC_TRY(stc_group_settle(world, add_and_stream(g)));
    }
    for (int64_t row = 0; most < s->max_new_tokens && row < g->batch.count; row++)
        g->cut_replies += !g->batch.rows[row].ended;
    signals_defer();
    STC_TRY(stc_group_settle(world, print_results(g, first)));
    return signals_share(world);
}

static stc_status generate(generator *g) {
    const settings *s = g->settings;
    engine_warn_if_fresh(&g->engine, s);
    if (s->prompt && streams(s) && !s->chat && !has_encoder(&g->engine))
        result_print_text(s->prompt, strlen(s->prompt));
    fflush(stdout);
    signals_defer();
    int64_t batches = (g->prompts.ends.count + s->batch_size - 1) / s->batch_size;
    progress shown = progress_start("batch", "token", 0, batches);
    for (int64_t index = 0; index < batches; index++) {
        STC_TRY(continue_batch(g, index * s->batch_size));
        if (signals_received())
            return STC_OK;
        if (batches > 1 && !isatty(STDOUT_FILENO))
            progress_count(&shown);
    }
    if (g->cut_replies && s->prompts)
        console_warn("--seq-len %" PRId64 " cut %" PRId64 " of the replies", s->seq_len,
                     g->cut_replies);
    else if (g->cut_replies)
        console_warn("the reply was cut at --seq-len %" PRId64, s->seq_len);
    return STC_OK;
}

static stc_status run(settings *s, stc_group *world) {
    generator g = {.settings = s, .engine = {.world = world, .keeps_tokens = true}};
    g.batch = (batch){.settings = s, .engine = &g.engine, .prompts = &g.prompts};
    stc_status status = prepare(&g);
    if (!status)
        status = stc_status_while_running(generate(&g));
    batch_close(&g.batch);
    prompts_clear(&g.prompts);
    engine_close(&g.engine);
    return status;
}

const command generate_command = {
    .name = "generate",
    .mask = FOR_GENERATE,
    .summary = "continue a prompt, or reply to it",
    .usage = "--model MODEL [--prompt TEXT] [OPTION]...",
    .examples = "  stagecoach generate --model runs/book/model --prompt 'Once upon' --top-k 20\n"
                "  stagecoach generate --model openai-community/gpt2 --temperature 0 --json\n"
                "  stagecoach generate --model runs/chats/model --chat --prompt 'Who are you?'\n"
                "  stagecoach generate --model runs/chats/model --prompts chats.jsonl\n",
    .run = run,
};
