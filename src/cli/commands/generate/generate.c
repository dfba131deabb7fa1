#include "cli/commands/generate/prompt.h"
#include "cli/commands/generate/reply.h"
#include "cli/commands/generate/sampler.h"
#include "cli/inputs/consistency.h"
#include "cli/inputs/engine.h"
#include "cli/inputs/remedies.h"
#include "cli/output/console.h"
#include "cli/output/results.h"
#include "cli/signals.h"

#include <stagecoach/ext/architecture.h>
#include <stagecoach/generation.h>

#include <inttypes.h>
#include <string.h>

typedef struct continuation {
    settings *settings;
    engine engine;
    prompt prompt; // the new tokens join its ids
    int64_t prompt_length;
    int64_t fed; // of the ids
    stc_generation *generation;
    stc_decoder *decoder;
    reply reply;
} continuation;

// Of a model with an encoder, unless --seq-len is given. Its positions set no limit.
enum { LONGEST_REPLY = 4096 };

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

// An encoder takes the prompt, and the new tokens then begin a text of their own.
static bool has_encoder(const continuation *c) {
    return c->engine.language_model.architecture->kind == STC_ENCODER_DECODER;
}

// ---- Before any work ----

// A model cannot continue nothing, so what starts a text stands in, or else a line break.
static stc_status start_a_text(const stc_tokenizer *tokenizer, stc_tokens *ids) {
    int32_t start = stc_tokenizer_role(tokenizer, STC_TOKEN_BEGIN);
    if (start == STC_NO_TOKEN)
        start = stc_tokenizer_role(tokenizer, STC_TOKEN_END);
    if (start != STC_NO_TOKEN)
        return stc_tokens_append(ids, &start, 1);
    return stc_tokenizer_encode(tokenizer, "\n", 1, STC_BARE, ids);
}

// As in training, a source that is too long loses its end, but not its frame.
static void cut_source(continuation *c) {
    stc_tokens *ids = &c->prompt.ids;
    int64_t most = c->settings->source_len ? c->settings->source_len : c->settings->seq_len;
    if (!most || ids->count <= most)
        return;
    console_warn("--prompt has %s, and the model sees only the first %" PRId64,
                 stc_format_amount(ids->count, "token").text, most);
    int64_t frame = smaller(stc_tokenizer_frame(c->engine.tokenizer).after_count, most);
    memmove(ids->ids + most - frame, ids->ids + ids->count - frame,
            (size_t)frame * sizeof *ids->ids);
    ids->count = most;
}

static stc_status take_prompt(continuation *c) {
    const engine *e = &c->engine;
    stc_tokens *ids = &c->prompt.ids;
    if (!e->language_model.has_language_head)
        return stc_fail(STC_INVALID,
                        "--model %s has a head for the task %s, and cannot continue a text; score "
                        "it with 'stagecoach eval'",
                        c->settings->model, e->language_model.task->name);
    if (e->language_model.masked)
        return stc_fail(STC_INVALID,
                        "--model %s is a %s model, which fills in masked tokens and cannot "
                        "continue a text; score it with 'stagecoach eval', or use a causal model",
                        c->settings->model, e->language_model.family);
    if (has_encoder(c) && c->settings->chat)
        return stc_fail(
            STC_INVALID,
            "--chat needs a causal model, and a %s model takes plain text; leave it out",
            e->language_model.family);
    STC_TRY(prompt_encode(&c->prompt, e, c->settings, "--prompt"));
    STC_TRY(prompt_add_stops(&c->prompt, e, c->settings));
    if (has_encoder(c))
        cut_source(c);
    else if (!c->settings->chat)
        ids->count -= stc_tokenizer_frame(e->tokenizer).after_count;
    if (!ids->count)
        STC_TRY(start_a_text(e->tokenizer, ids));
    c->prompt_length = ids->count;
    c->reply.stop = c->prompt.stop_text;
    for (int64_t at = 0; at < ids->count; at++)
        if (ids->ids[at] >= e->language_model.vocabulary)
            return stc_fail(STC_INVALID,
                            "--prompt has the token %d, which is outside the model's vocabulary of "
                            "%" PRId64 "; use the tokenizer that goes with the model",
                            ids->ids[at], e->language_model.vocabulary);
    return stc_decoder_create(e->tokenizer, true, &c->decoder);
}

// The cache is part of the model and is sized by the prompt, so the model is opened twice.
static stc_status prepare(continuation *c) {
    settings *s = c->settings;
    engine *e = &c->engine;
    STC_TRY(engine_open(e, s, (stc_language_model_options){.without_weights = true}));
    STC_TRY(stc_group_settle(e->world, take_prompt(c)));
    STC_TRY(consistency_check_tokens(e->world, "--prompt", &c->prompt.ids));
    STC_TRY(consistency_check_tokens(e->world, "the tokens that end a text", &c->prompt.stops));
    if (!s->seq_len)
        s->seq_len = has_encoder(c) ? LONGEST_REPLY : e->language_model.positions;
    s->batch_size = 1;
    s->cp = 1; // a step has one token
    stc_language_model_options cache = {.cache_rows = 1,
                                        .cache_source_positions = c->prompt_length};
    cache.cache_positions =
        smaller(s->seq_len, s->max_new_tokens + (has_encoder(c) ? 0 : c->prompt_length));
    STC_TRY(engine_open(e, s, cache));
    STC_TRY(
        stc_group_settle(e->world, stc_generation_create(&e->language_model, 1, &c->generation)));
    engine_task task = {STC_PREDICT, .example = stc_generation_example(c->generation)};
    STC_TRY(remedies_add(engine_start(e, s, STC_PREDICT, task.example), e, s, task));
    return stc_generation_start(c->generation, e->trainer);
}

// ---- Token by token ----

// A prompt that is too long loses its start. A full cache starts again from its later half, which
// costs one pass for many tokens where a sliding window would cost one for each.
static stc_status feed(continuation *c) {
    const stc_tokens *ids = &c->prompt.ids;
    if (has_encoder(c) && !c->fed) {
        c->fed = ids->count;
        return stc_generation_encode(c->generation, &(stc_token_run){ids->ids, ids->count});
    }
    int64_t capacity = stc_generation_capacity(c->generation);
    int64_t count = smaller(ids->count - c->fed, capacity);
    if (stc_generation_length(c->generation, 0) + count > capacity) {
        STC_TRY(stc_generation_truncate(c->generation, 0, 0));
        count = (capacity + 1) / 2;
    }
    c->fed = ids->count;
    return stc_generation_feed(c->generation,
                               &(stc_token_run){ids->ids + ids->count - count, count});
}

// A vocabulary may be padded with tokens that stand for nothing, and those are never drawn.
static stc_status add_token(continuation *c, int32_t *out_token) {
    const settings *s = c->settings;
    STC_TRY(feed(c));
    uint64_t key = stc_random_derive_name((uint64_t)s->seed, "sampling");
    int64_t known =
        smaller(c->engine.language_model.vocabulary, stc_tokenizer_size(c->engine.tokenizer));
    STC_TRY(sample_token((sampling){s->temperature, s->top_k, s->top_p},
                         stc_generation_logits(c->generation, 0), (int)known,
                         stc_random_uniform(key, (uint64_t)c->prompt.ids.count), out_token));
    return stc_tokens_append(&c->prompt.ids, out_token, 1);
}

// Adds the characters that these tokens make whole to the reply, and prints what is certain.
static stc_status stream_text(continuation *c, const int32_t *ids, int64_t count, bool last) {
    const char *text = NULL;
    int64_t size = 0;
    size_t printed = c->reply.certain;
    STC_TRY(stc_decoder_feed(c->decoder, ids, count, last, &text, &size));
    STC_TRY(reply_add(&c->reply, text, (size_t)size, last));
    if (c->settings->json)
        return STC_OK;
    result_print_text(c->reply.text + printed, c->reply.certain - printed);
    if (last)
        putchar('\n');
    return fflush(stdout) ? stc_file_refusal("write to", "stdout") : STC_OK;
}

static stc_status print_json(continuation *c, bool ended) {
    const int32_t *added = c->prompt.ids.ids + c->prompt_length;
    int64_t count = c->prompt.ids.count - c->prompt_length;
    return result_print(json_pack("{so so sb}", "text", result_text(c->reply.text, c->reply.size),
                                  "ids", result_integers(added, count), "ended", ended));
}

static stc_status generate(continuation *c) {
    const settings *s = c->settings;
    engine_warn_if_fresh(&c->engine, s);
    if (c->prompt_length > s->seq_len && !has_encoder(c))
        console_warn("--prompt has %s, and the model sees only the last %" PRId64,
                     stc_format_amount(c->prompt_length, "token").text, s->seq_len);
    if (s->prompt && !s->chat && !s->json && !has_encoder(c))
        result_print_text(s->prompt, strlen(s->prompt));
    fflush(stdout);
    signals_defer();
    bool ended = false;
    // A decoder that started again from its later half would lose its place in the source.
    int64_t most = has_encoder(c) ? smaller(s->seq_len, s->max_new_tokens) : s->max_new_tokens;
    for (int64_t added = 0; added < most && !ended; added++) {
        STC_TRY(signals_share(c->engine.world));
        if (signals_received())
            break;
        int32_t token = 0;
        STC_TRY(add_token(c, &token));
        ended = prompt_stops_at(&c->prompt, token);
        STC_TRY(stc_group_settle(c->engine.world, stream_text(c, &token, !ended, false)));
        ended |= c->reply.stopped;
    }
    STC_TRY(stream_text(c, NULL, 0, true));
    if (!ended && most < s->max_new_tokens && !signals_received())
        console_warn("the reply was cut at --seq-len %" PRId64, most);
    return s->json ? print_json(c, ended) : STC_OK;
}

static stc_status run(settings *s, stc_group *world) {
    continuation c = {.settings = s, .engine = {.world = world, .keeps_tokens = true}};
    stc_status status = prepare(&c);
    if (!status)
        status = stc_status_while_running(generate(&c));
    stc_generation_destroy(c.generation);
    stc_decoder_destroy(c.decoder);
    reply_clear(&c.reply);
    prompt_clear(&c.prompt);
    engine_close(&c.engine);
    return status;
}

const command generate_command = {
    .name = "generate",
    .mask = FOR_GENERATE,
    .summary = "continue a prompt, or reply to it",
    .usage = "--model MODEL [--prompt TEXT] [OPTION]...",
    .examples = "  stagecoach generate --model runs/book/model --prompt 'Once upon' --top-k 20\n"
                "  stagecoach generate --model openai-community/gpt2 --temperature 0 --json\n"
                "  stagecoach generate --model runs/chats/model --chat --prompt 'Who are you?'\n",
    .run = run,
};
