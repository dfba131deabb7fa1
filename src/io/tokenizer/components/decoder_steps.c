#include "io/tokenizer/components/decoder_steps.h"

#include "base/memory.h"
#include "io/text/utf8.h"
#include "io/tokenizer/components/byte_fallback.h"
#include "io/tokenizer/limits.h"
#include "io/tokenizer/tokenizer.h"

#include <string.h>

typedef struct step_state {
    stc_buffer text; // the token that is being made
    stc_matcher *matcher;
    int64_t stripped, withheld; // characters at the token's start, and at its end so far
    bool begun;                 // a token has passed, or under Strip a character of this one
} step_state;

struct stc_step_chain {
    const stc_decoder_step *steps;
    stc_buffer *out;
    int count;
    step_state states[];
};

static stc_status pass(stc_step_chain *chain, int index, const char *text, int64_t size);

// Hands the next step what this one has made.
static stc_status pass_on(stc_step_chain *chain, int index) {
    stc_buffer *made = &chain->states[index].text;
    int64_t size = made->size;
    made->size = 0;
    return pass(chain, index + 1, size ? made->bytes : "", size);
}

static stc_status replace(stc_step_chain *chain, int index, const char *text, int64_t size) {
    const stc_decoder_step *step = &chain->steps[index];
    step_state *state = &chain->states[index];
    if (!state->matcher)
        STC_TRY(stc_matcher_create(step->pattern, &state->matcher));
    const char *content = step->drops_in_first && !state->begun ? "" : step->content;
    state->begun = true;
    stc_match match;
    for (int64_t at = 0; at < size; at = match.end) {
        STC_TRY(stc_matcher_find(state->matcher, text, size, at, true, &match));
        STC_TRY(stc_buffer_append(&state->text, text + at, match.start - at));
        if (match.found)
            STC_TRY(stc_buffer_append(&state->text, content, (int64_t)strlen(content)));
    }
    return pass_on(chain, index);
}

// As in the package, one bad byte makes a U+FFFD of every byte of its run.
static stc_status end_byte_run(stc_step_chain *chain, int index) {
    stc_buffer *run = &chain->states[index].text;
    if (!run->size)
        return STC_OK;
    if (stc_utf8_valid_size(run->bytes, run->size) == run->size)
        return pass_on(chain, index);
    for (; run->size > 0; run->size--)
        STC_TRY(pass(chain, index + 1, "\ufffd", sizeof "\ufffd" - 1));
    return STC_OK;
}

static stc_status join_bytes(stc_step_chain *chain, int index, const char *text, int64_t size) {
    int byte = stc_byte_of_token(text, size);
    if (byte >= 0)
        return stc_buffer_append(&chain->states[index].text, &(char){(char)byte}, 1);
    STC_TRY(end_byte_run(chain, index));
    return pass(chain, index + 1, text, size);
}

static void restart(step_state *state) {
    state->stripped = state->withheld = 0;
    state->begun = false;
}

static stc_status strip(stc_step_chain *chain, int index, const char *text, int64_t size) {
    const stc_decoder_step *step = &chain->steps[index];
    step_state *state = &chain->states[index];
    int64_t width = (int64_t)strlen(step->content);
    for (int64_t at = 0, end = 0; at < size; at = end) {
        stc_utf8_next(text, &end);
        bool matches = end - at == width && memcmp(text + at, step->content, (size_t)width) == 0;
        state->begun |= !matches || state->stripped == step->start;
        if (!state->begun) {
            state->stripped++;
        } else if (matches && state->withheld < step->stop) {
            state->withheld++;
        } else {
            for (; !matches && state->withheld > 0; state->withheld--)
                STC_TRY(stc_buffer_append(&state->text, step->content, width));
            STC_TRY(stc_buffer_append(&state->text, text + at, end - at));
        }
    }
    if (!step->fused)
        restart(state);
    return pass_on(chain, index);
}

static stc_status pass(stc_step_chain *chain, int index, const char *text, int64_t size) {
    if (index == chain->count)
        return stc_buffer_append(chain->out, text, size);
    switch (chain->steps[index].kind) {
    case STC_STEP_REPLACE:
        return replace(chain, index, text, size);
    case STC_STEP_BYTE_FALLBACK:
        return join_bytes(chain, index, text, size);
    case STC_STEP_STRIP:
        return strip(chain, index, text, size);
    case STC_STEP_FUSE:
        break;
    }
    return pass(chain, index + 1, text, size);
}

// ---- The chain ----

stc_status stc_step_chain_create(const stc_tokenizer *tokenizer, stc_buffer *out,
                                 stc_step_chain **out_chain) {
    int count = tokenizer->decoder_steps.count;
    stc_step_chain *chain = stc_allocate(1, sizeof *chain + (size_t)count * sizeof(step_state));
    *out_chain = chain;
    if (!chain)
        return stc_out_of_memory();
    chain->steps = tokenizer->decoder_steps.items;
    chain->out = out;
    chain->count = count;
    return STC_OK;
}

void stc_step_chain_destroy(stc_step_chain *chain) {
    for (int index = 0; chain && index < chain->count; index++) {
        stc_buffer_clear(&chain->states[index].text);
        stc_matcher_destroy(chain->states[index].matcher);
    }
    stc_free(chain);
}

stc_status stc_step_chain_feed(stc_step_chain *chain, const char *token) {
    return pass(chain, 0, token, (int64_t)strlen(token));
}

stc_status stc_step_chain_flush(stc_step_chain *chain, bool ends) {
    for (int index = 0; index < chain->count; index++) {
        if (chain->steps[index].kind == STC_STEP_BYTE_FALLBACK)
            STC_TRY(end_byte_run(chain, index));
        if (ends)
            restart(&chain->states[index]);
    }
    return STC_OK;
}

// ---- Loading ----

static stc_status add_step(stc_tokenizer *tokenizer, stc_decoder_step step) {
    int count = tokenizer->decoder_steps.count;
    STC_TRY(stc_decoding_choose(tokenizer, STC_DECODE_IN_STEPS));
    STC_REQUIRE(count < STC_MOST_FILTERS, "the tokenizer has more than %d steps from ids to text",
                STC_MOST_FILTERS);
    for (int index = 0; index < count; index++)
        step.fused |= tokenizer->decoder_steps.items[index].kind == STC_STEP_FUSE;
    STC_REQUIRE(!step.fused || step.kind == STC_STEP_STRIP || step.kind == STC_STEP_FUSE,
                "of the decoders after Fuse only Strip is implemented");
    STC_PUSH(&tokenizer->heap, &tokenizer->decoder_steps, step);
    return stc_heap_status(&tokenizer->heap);
}

stc_status stc_replace_step_load(stc_tokenizer *tokenizer, const json_t *object) {
    stc_decoder_step step = {.kind = STC_STEP_REPLACE};
    STC_TRY(stc_field_string(object, "content", &step.content));
    STC_REQUIRE(step.content, "there is no \"content\" to put in place of the pattern");
    STC_TRY(stc_tokenizer_allow_growth(tokenizer, (int64_t)strlen(step.content)));
    STC_TRY(stc_tokenizer_load_pattern(tokenizer, object, &step.pattern));
    step.content = stc_heap_string(&tokenizer->heap, step.content);
    return add_step(tokenizer, step);
}

// As in the package, the first token loses all of its spaces, and not only one at its start.
stc_status stc_metaspace_step_load(stc_tokenizer *tokenizer, const json_t *object) {
    stc_metaspace settings;
    STC_TRY(stc_metaspace_read(object, &settings));
    stc_decoder_step step = {.kind = STC_STEP_REPLACE,
                             .drops_in_first = settings.scheme != STC_PREPEND_NEVER,
                             .content = " "};
    STC_TRY(stc_tokenizer_add_pattern(tokenizer, settings.replacement, true, &step.pattern));
    return add_step(tokenizer, step);
}

stc_status stc_byte_fallback_step_load(stc_tokenizer *tokenizer, const json_t *object) {
    (void)object;
    return add_step(tokenizer, (stc_decoder_step){.kind = STC_STEP_BYTE_FALLBACK});
}

stc_status stc_fuse_step_load(stc_tokenizer *tokenizer, const json_t *object) {
    (void)object;
    return add_step(tokenizer, (stc_decoder_step){.kind = STC_STEP_FUSE});
}

static stc_status read_count(const json_t *object, const char *key, int64_t *out_count) {
    const json_t *value = stc_field(object, key);
    *out_count = json_integer_value(value);
    STC_REQUIRE(json_is_integer(value) && *out_count >= 0, "\"%s\" must be a whole number from 0",
                key);
    return STC_OK;
}

stc_status stc_strip_step_load(stc_tokenizer *tokenizer, const json_t *object) {
    stc_decoder_step step = {.kind = STC_STEP_STRIP, .content = ""};
    STC_TRY(stc_field_string(object, "content", &step.content));
    int64_t size = (int64_t)strlen(step.content);
    STC_REQUIRE(size && stc_utf8_measure(step.content, size) == size,
                "\"content\" must be one character");
    STC_TRY(read_count(object, "start", &step.start));
    STC_TRY(read_count(object, "stop", &step.stop));
    step.content = stc_heap_string(&tokenizer->heap, step.content);
    return add_step(tokenizer, step);
}
