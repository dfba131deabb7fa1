#include "cli/commands/generate/batch.h"

#include "cli/commands/generate/sampler.h"

#include <stdlib.h>

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

// ---- Rows ----

stc_status batch_open(batch *b) {
    int64_t rows = b->settings->batch_size;
    b->rows = calloc((size_t)rows, sizeof *b->rows);
    b->runs = calloc((size_t)rows, sizeof *b->runs);
    if (!b->rows || !b->runs)
        return stc_out_of_memory();
    return stc_generation_create(&b->engine->language_model, rows, &b->generation);
}

static void empty_rows(batch *b) {
    for (int64_t row = 0; row < b->count; row++) {
        stc_tokens_clear(&b->rows[row].ids);
        stc_decoder_destroy(b->rows[row].decoder);
        reply_clear(&b->rows[row].reply);
        b->rows[row] = (continuation){0};
        b->runs[row] = (stc_token_run){0};
    }
}

// A decoder drops the space that starts a text, but not one that follows the prompt.
static stc_status pass_prompt(stc_decoder *decoder, stc_token_run given) {
    const char *text = NULL;
    int64_t size = 0;
    STC_TRY(stc_decoder_feed(decoder, given.ids, given.count, false, &text, &size));
    return stc_decoder_flush(decoder, &text, &size);
}

// Each prompt has draws of its own, so that one that is repeated gets other texts.
static stc_status begin_row(batch *b, int64_t row, int64_t number) {
    continuation *c = &b->rows[row];
    stc_token_run given = prompts_at(b->prompts, number);
    uint64_t key = stc_random_derive_name((uint64_t)b->settings->seed, "sampling");
    c->key = number ? stc_random_derive(key, (uint64_t)number) : key;
    c->prompt_length = given.count;
    c->reply.stop = b->prompts->current.stop_text;
    STC_TRY(stc_tokens_append(&c->ids, given.ids, given.count));
    STC_TRY(stc_generation_truncate(b->generation, row, 0));
    STC_TRY(stc_decoder_create(b->engine->tokenizer, true, &c->decoder));
    return has_encoder(b->engine) || b->settings->chat ? STC_OK : pass_prompt(c->decoder, given);
}

stc_status batch_fill(batch *b, int64_t first) {
    empty_rows(b);
    b->count = smaller(b->settings->batch_size, b->prompts->ends.count - first);
    for (int64_t row = 0; row < b->count; row++)
        STC_TRY(begin_row(b, row, first + row));
    return STC_OK;
}

bool batch_has_ended(const batch *b) {
    for (int64_t row = 0; row < b->count; row++)
        if (!b->rows[row].ended)
            return false;
    return true;
}

void batch_close(batch *b) {
    empty_rows(b);
    stc_generation_destroy(b->generation);
    free(b->rows);
    free(b->runs);
}

// ---- Token by token ----

// A prompt that is too long loses its start. A full cache starts again from its later half, which
// costs one pass for many tokens where a sliding window would cost one for each.
static stc_status choose_run(batch *b, int64_t row, bool is_source) {
    continuation *c = &b->rows[row];
    int64_t capacity = stc_generation_capacity(b->generation);
    int64_t count = c->ended ? 0 : c->ids.count - c->fed;
    if (!is_source)
        count = smaller(count, capacity);
    if (!is_source && stc_generation_length(b->generation, row) + count > capacity) {
        STC_TRY(stc_generation_truncate(b->generation, row, 0));
        count = (capacity + 1) / 2;
    }
    c->fed = c->ids.count;
    b->runs[row] = (stc_token_run){c->ids.ids + c->ids.count - count, count};
    return STC_OK;
}

static stc_status feed(batch *b) {
    bool are_sources = has_encoder(b->engine) && !b->rows[0].fed;
    for (int64_t row = 0; row < b->count; row++)
        STC_TRY(choose_run(b, row, are_sources));
    return (are_sources ? stc_generation_encode : stc_generation_feed)(b->generation, b->runs);
}

static stc_status add_text(continuation *c, const int32_t *ids, int64_t count, bool last) {
    const char *text = NULL;
    int64_t size = 0;
    STC_TRY(stc_decoder_feed(c->decoder, ids, count, last, &text, &size));
    return reply_add(&c->reply, text, (size_t)size, last);
}

// A vocabulary may be padded with tokens that stand for nothing, and those are never drawn.
static stc_status draw_token(batch *b, int64_t row) {
    const settings *s = b->settings;
    continuation *c = &b->rows[row];
    int64_t known =
        smaller(b->engine->language_model.vocabulary, stc_tokenizer_size(b->engine->tokenizer));
    int32_t token = 0;
    STC_TRY(sample_token((sampling){s->temperature, s->top_k, s->top_p},
                         stc_generation_logits(b->generation, row), (int)known,
                         stc_random_uniform(c->key, (uint64_t)c->ids.count), &token));
    STC_TRY(stc_tokens_append(&c->ids, &token, 1));
    c->ended = prompt_stops_at(&b->prompts->current, token);
    STC_TRY(add_text(c, &token, !c->ended, false));
    c->ended |= c->reply.stopped;
    return STC_OK;
}

stc_status batch_add_tokens(batch *b) {
    STC_TRY(feed(b));
    for (int64_t row = 0; row < b->count; row++)
        if (!b->rows[row].ended)
            STC_TRY(draw_token(b, row));
    return STC_OK;
}

stc_status batch_finish(batch *b) {
    for (int64_t row = 0; row < b->count; row++)
        STC_TRY(add_text(&b->rows[row], NULL, 0, true));
    return STC_OK;
}
