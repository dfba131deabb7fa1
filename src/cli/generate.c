// Each token takes one forward pass over a window of the latest ones. The window is padded on the
// right to a power of two, so few shapes are compiled, and the causal mask hides the padding.
#include "console.h"
#include "failure.h"
#include "job.h"
#include "results.h"
#include "sampler.h"
#include "signals.h"
#include "team.h"
#include "utf8.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { SHORTEST_WINDOW = 16 };

typedef struct generation {
    settings *settings;
    job job;
    int *tokens; // the prompt's, then the new ones
    char *text;  // a byte for each token
    int64_t prompt_length;
    int64_t length;
    int64_t printed;
    int32_t *window;
    float *logits; // (window, vocabulary)
    stc_batch_tensor input;
} generation;

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

// The batch for predicting what follows `length` tokens.
static stc_batch window_batch(generation *g, int64_t length) {
    int64_t padded = SHORTEST_WINDOW;
    while (padded < length)
        padded *= 2;
    stc_type type = STC_TYPE(STC_I32, 1, smaller(padded, g->settings->seq_len));
    g->input = (stc_batch_tensor){STC_INPUT_IDS, type, g->window, 0};
    return (stc_batch){&g->input, 1};
}

static void append(generation *g, int token) {
    g->text[g->length] = (char)token;
    g->tokens[g->length++] = token;
}

static stc_status take_prompt(generation *g) {
    // Bytes have no token that starts a text, so with no prompt a line break stands in, unprinted.
    bool empty = !g->settings->prompt || !*g->settings->prompt;
    const char *prompt = empty ? "\n" : g->settings->prompt;
    g->printed = empty;
    g->prompt_length = (int64_t)strlen(prompt);
    size_t capacity = (size_t)(g->prompt_length + g->settings->max_new_tokens);
    g->tokens = calloc(capacity, sizeof *g->tokens);
    g->text = calloc(capacity, 1);
    if (!g->tokens || !g->text)
        return failure_no_memory();
    int64_t vocabulary = g->job.language_model.vocabulary;
    for (const unsigned char *byte = (const unsigned char *)prompt; *byte; byte++) {
        if (*byte >= vocabulary)
            return stc_fail(STC_INVALID,
                            "--prompt has the byte %d, which is outside the model's vocabulary of "
                            "%" PRId64,
                            *byte, vocabulary);
        append(g, *byte);
    }
    return STC_OK;
}

static stc_status prepare(generation *g) {
    STC_TRY(job_open(&g->job, g->settings));
    STC_TRY(take_prompt(g));
    stc_batch largest = window_batch(g, g->prompt_length + g->settings->max_new_tokens - 1);
    STC_TRY(job_start(&g->job, g->settings, STC_PREDICT, largest));
    int64_t width = stc_type_columns(g->input.type);
    g->window = calloc((size_t)width, sizeof *g->window);
    g->logits = calloc((size_t)(width * g->job.language_model.vocabulary), sizeof *g->logits);
    return g->window && g->logits ? STC_OK : failure_no_memory();
}

static stc_status add_token(generation *g) {
    const settings *s = g->settings;
    int64_t vocabulary = g->job.language_model.vocabulary;
    int64_t seen = smaller(g->length, s->seq_len);
    for (int64_t at = 0; at < seen; at++)
        g->window[at] = g->tokens[g->length - seen + at];
    stc_batch batch = window_batch(g, seen);
    int64_t width = stc_type_columns(g->input.type);
    stc_tensor logits = {STC_TYPE(STC_F32, 1, width, vocabulary), g->logits};
    STC_TRY(stc_trainer_predict(g->job.trainer, batch, &logits, 1));

    uint64_t key = stc_random_derive_name((uint64_t)s->seed, "sampling");
    int decodable = (int)smaller(vocabulary, STC_BYTE_TOKENS);
    int token = 0;
    STC_TRY(sample_token((sampling){s->temperature, s->top_k, s->top_p},
                         g->logits + (seen - 1) * vocabulary, decodable,
                         stc_random_uniform(key, (uint64_t)g->length), &token));
    append(g, token);
    return STC_OK;
}

// Whether a character would command a terminal instead of showing on it.
static bool is_control(const char *character) {
    unsigned char first = (unsigned char)character[0];
    if (first == 0xc2)
        return (unsigned char)character[1] < 0xa0;
    return (first < ' ' && first != '\n' && first != '\t') || first == 0x7f;
}

// Prints the characters that have become whole. False if they cannot be written.
static bool stream_text(generation *g, bool more_to_come) {
    bool terminal = isatty(STDOUT_FILENO);
    while (g->printed < g->length) {
        utf8_character character =
            utf8_first(g->text + g->printed, (size_t)(g->length - g->printed), more_to_come);
        if (!character.consumed)
            break;
        if (terminal && is_control(character.text))
            fputs(UTF8_REPLACEMENT, stdout);
        else
            fwrite(character.text, 1, character.size, stdout);
        g->printed += (int64_t)character.consumed;
    }
    return fflush(stdout) == 0;
}

static stc_status generate(generation *g) {
    const settings *s = g->settings;
    job_warn_if_fresh(&g->job, s);
    if (g->prompt_length > s->seq_len)
        console_warn("--prompt has %s, and the model sees only the last %" PRId64,
                     spell_amount(g->prompt_length, "token").text, s->seq_len);
    signals_defer();
    while (g->length - g->prompt_length < s->max_new_tokens) {
        bool signalled = false;
        STC_TRY(team_check_signals(g->job.world, &signalled));
        if (signalled)
            break;
        bool shown = s->json || stream_text(g, true);
        STC_TRY(team_settle(g->job.world, shown ? STC_OK : failure_to("write to", "stdout")));
        STC_TRY(add_token(g));
    }
    int64_t added = g->length - g->prompt_length;
    if (s->json)
        return result_print(json_pack("{so so}", "text",
                                      result_text(g->text + g->prompt_length, (size_t)added), "ids",
                                      result_integers(g->tokens + g->prompt_length, added)));
    stream_text(g, false);
    putchar('\n');
    return STC_OK;
}

static stc_status run(settings *s, stc_group *world) {
    generation g = {.settings = s, .job.world = world};
    stc_status status = prepare(&g);
    if (!status)
        status = failure_while_running(generate(&g));
    job_close(&g.job);
    free(g.tokens);
    free(g.text);
    free(g.window);
    free(g.logits);
    return status;
}

const command generate_command = {
    .name = "generate",
    .mask = FOR_GENERATE,
    .summary = "continue a prompt",
    .usage = "--model MODEL [--prompt TEXT] [OPTION]...",
    .examples = "  stagecoach generate --model runs/book/model --prompt 'Once upon' --top-k 20\n"
                "  stagecoach generate --model runs/book/model --temperature 0 --json\n",
    .run = run,
};
