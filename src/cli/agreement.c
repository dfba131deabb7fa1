#include "agreement.h"

#include "composition.h"
#include "data.h"
#include "fingerprint.h"
#include "team.h"
#include "values.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SAMPLED_ROWS = 1024 };

// `describe` writes the lines that must be the same on every rank.
static stc_status agree(stc_group *world, const char *what, composer *describe,
                        const void *subject) {
    if (!world)
        return STC_OK;
    composition lines;
    stc_status status = team_settle(world, composition_make(describe, subject, &lines));
    if (!status)
        status = stc_group_agree(world, what, lines.text);
    free(lines.text);
    return status;
}

// ---- Options ----

typedef struct invocation {
    const command *chosen;
    const settings *settings;
} invocation;

static void describe_option(FILE *lines, const option *each, const settings *s) {
    json_t *value = value_as_json(each, s);
    bool absent = json_is_null(value) || json_is_false(value) ||
                  (json_is_array(value) && !json_array_size(value));
    fprintf(lines, "%s--%s", absent ? "no " : "", each->name);
    if (!absent && each->kind != OPTION_FLAG && each->kind != OPTION_NAME &&
        each->kind != OPTION_PATHS) {
        fputc(' ', lines);
        if (each->choices)
            fputs(json_string_value(value), lines);
        else
            json_dumpf(value, lines, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15));
    }
    fputc('\n', lines);
    json_decref(value);
}

static stc_status describe_options(FILE *lines, const void *subject) {
    const invocation *given = subject;
    fprintf(lines, "stagecoach %s\n", given->chosen->name);
    for (int index = 0; option_at(index); index++)
        if (!option_at(index)->local && option_at(index)->commands & given->chosen->mask)
            describe_option(lines, option_at(index), given->settings);
    return STC_OK;
}

stc_status agree_on_options(stc_group *world, const command *chosen, const settings *s) {
    return agree(world, "the options", describe_options, &(invocation){chosen, s});
}

// ---- The model, its tokens and the data ----

static uint64_t add_to_digest(uint64_t digest, const uint32_t *words, int64_t count) {
    for (int64_t at = 0; at < count; at++)
        digest = stc_random_derive(digest, words[at]);
    return digest;
}

stc_status agree_on_model(stc_group *world, const stc_language_model *model) {
    return agree(world, "the model", fingerprint_describe_model, model);
}

static stc_status describe_tokens(FILE *lines, const void *subject) {
    const stc_tokens *tokens = subject;
    fprintf(lines, "%" PRId64 " tokens with digest %016" PRIx64 "\n", tokens->count,
            add_to_digest(0, (const uint32_t *)tokens->ids, tokens->count));
    return STC_OK;
}

stc_status agree_on_tokens(stc_group *world, const char *what, const stc_tokens *tokens) {
    return agree(world, what, describe_tokens, tokens);
}

static stc_status describe_data(FILE *lines, const void *subject) {
    stc_dataset *dataset = *(stc_dataset *const *)subject;
    stc_dataset_facts facts = stc_dataset_describe(dataset);
    uint64_t digest = 0;
    for (int64_t row = 0; row < facts.rows; row += 1 + facts.rows / SAMPLED_ROWS) {
        stc_batch batch;
        STC_TRY(stc_dataset_batch(dataset, row, 1, &batch));
        data_row read = data_row_of(batch, 0);
        digest = add_to_digest(digest, (const uint32_t *)read.inputs, read.length);
        digest = add_to_digest(digest, (const uint32_t *)read.targets, read.length);
    }
    fprintf(lines, "%" PRId64 " tokens with digest %016" PRIx64 "\n", facts.tokens, digest);
    fprintf(lines, "%" PRId64 " rows of %" PRId64 "\n", facts.rows, facts.row_length);
    return STC_OK;
}

stc_status agree_on_data(stc_group *world, const char *flag, stc_dataset *dataset) {
    return agree(world, flag, describe_data, &dataset);
}
