#include "cli/inputs/consistency.h"

#include "cli/inputs/chat_template.h"
#include "cli/inputs/fingerprint.h"
#include "cli/options/values.h"
#include "cli/output/string_buffer.h"

#include <stagecoach/consensus.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { SAMPLED_ROWS = 1024, PIECE_WEIGHTS = 1 << 14 };

// `describe` writes the lines that must be the same on every rank.
static stc_status compare_ranks(stc_group *world, const char *what, text_printer *describe,
                                const void *subject) {
    if (!world)
        return STC_OK;
    string_buffer lines;
    stc_status status = stc_group_settle(world, string_buffer_print(describe, subject, &lines));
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
        if (option_choices(each).text[0])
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

stc_status consistency_check_options(stc_group *world, const command *chosen, const settings *s) {
    return compare_ranks(world, "the options", describe_options, &(invocation){chosen, s});
}

// ---- The model, its tokens and the data ----

static uint64_t add_to_digest(uint64_t digest, const uint32_t *words, int64_t count) {
    for (int64_t at = 0; at < count; at++)
        digest = stc_random_derive(digest, words[at]);
    return digest;
}

static stc_status describe_digest(FILE *lines, const void *digest) {
    fprintf(lines, "digest %016" PRIx64 "\n", *(const uint64_t *)digest);
    return STC_OK;
}

// Ranks that get the same number see the very same files, and not copies.
static uint64_t identify_files(const char *folder) {
    uint64_t sum = 0;
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        struct stat facts;
        if (fstatat(dirfd(listing), entry->d_name, &facts, 0) || !S_ISREG(facts.st_mode))
            continue;
        int64_t marks[] = {(int64_t)facts.st_ino, facts.st_size, facts.st_ctim.tv_sec,
                           facts.st_ctim.tv_nsec};
        sum += XXH3_64bits(marks, sizeof marks);
    }
    if (listing)
        closedir(listing);
    return sum;
}

typedef struct digest_task {
    const void *subject;
    uint64_t digest;
} digest_task;

static stc_status digest_weights(void *context) {
    digest_task *task = context;
    const stc_language_model *model = task->subject;
    float weights[PIECE_WEIGHTS];
    for (stc_parameter each = {1}; stc_model_parameter(model->model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(model->model, each);
        int64_t elements = info->options.transient ? 0 : stc_type_elements(info->type);
        for (int64_t first = 0; first < elements; first += PIECE_WEIGHTS) {
            int64_t count = elements - first < PIECE_WEIGHTS ? elements - first : PIECE_WEIGHTS;
            STC_TRY(model->weights.read(model->weights.context, info, first, count, weights));
            task->digest =
                XXH3_64bits_withSeed(weights, (size_t)count * sizeof *weights, task->digest);
        }
    }
    return STC_OK;
}

// Reading every weight takes minutes for a large model, so only copies are read, beside rank 0's.
static stc_status consistency_check_weights(stc_group *world, const stc_language_model *model) {
    uint64_t own_files = identify_files(model->folder.text);
    uint64_t first_files = own_files;
    STC_TRY(stc_group_share(world, "the model's files", &first_files, sizeof first_files));
    bool has_a_copy = own_files != first_files;
    bool any_has = has_a_copy;
    STC_TRY(stc_group_any(world, "the model's files", &any_has));
    if (!any_has)
        return STC_OK;

    digest_task own = {.subject = model};
    STC_TRY(stc_group_run_patiently(
        world, "comparing the weights",
        has_a_copy || stc_group_rank(world) == 0 ? digest_weights : NULL, &own));
    uint64_t first = own.digest;
    STC_TRY(stc_group_share(world, "the weights' digest", &first, sizeof first));
    return compare_ranks(world, "the weights", describe_digest, has_a_copy ? &own.digest : &first);
}

stc_status consistency_check_model(stc_group *world, const stc_language_model *model) {
    STC_TRY(compare_ranks(world, "the model", fingerprint_describe_model, model));
    return world && model->weights.read ? consistency_check_weights(world, model) : STC_OK;
}

stc_status consistency_check_chat_template(stc_group *world, const settings *s,
                                           const stc_tokenizer *tokenizer) {
    if (!s->chat_template)
        return STC_OK;
    const char *name = chat_template_name(s);
    uint64_t digest = name ? XXH3_64bits(name, strlen(name)) : chat_template_digest(tokenizer);
    return compare_ranks(world, "--chat-template", describe_digest, &digest);
}

static stc_status describe_tokens(FILE *lines, const void *subject) {
    const stc_tokens *tokens = subject;
    fprintf(lines, "%" PRId64 " tokens with digest %016" PRIx64 "\n", tokens->count,
            add_to_digest(0, (const uint32_t *)tokens->ids, tokens->count));
    return STC_OK;
}

stc_status consistency_check_tokens(stc_group *world, const char *what, const stc_tokens *tokens) {
    return compare_ranks(world, what, describe_tokens, tokens);
}

static stc_status describe_data(FILE *lines, const void *subject) {
    stc_dataset *dataset = *(stc_dataset *const *)subject;
    stc_dataset_facts facts = stc_dataset_describe(dataset);
    uint64_t digest = 0;
    for (int64_t row = 0; row < facts.rows; row += 1 + facts.rows / SAMPLED_ROWS) {
        stc_batch batch;
        STC_TRY(stc_dataset_stored_batch(dataset, row, 1, &batch));
        for (const stc_batch_tensor *each = batch.tensors; each < batch.tensors + batch.count;
             each++)
            digest = XXH3_64bits_withSeed(each->data, (size_t)stc_type_bytes(each->type), digest);
    }
    fprintf(lines, "%" PRId64 " tokens with digest %016" PRIx64 "\n", facts.tokens, digest);
    fprintf(lines, "%" PRId64 " rows of %" PRId64 "\n", facts.rows, facts.row_length);
    return STC_OK;
}

static stc_status digest_data(void *context) {
    digest_task *task = context;
    return stc_dataset_fingerprint(task->subject, &task->digest);
}

stc_status consistency_check_data(stc_group *world, const char *flag, stc_dataset *dataset,
                                  uint64_t *out_fingerprint) {
    *out_fingerprint = 0;
    if (!world || stc_group_size(world) == 1)
        return STC_OK;
    STC_TRY(compare_ranks(world, flag, describe_data, &dataset));
    digest_task own = {.subject = dataset};
    STC_TRY(stc_group_run_patiently(world, "comparing the data", digest_data, &own));
    *out_fingerprint = own.digest;
    return compare_ranks(world, flag, describe_digest, &own.digest);
}
