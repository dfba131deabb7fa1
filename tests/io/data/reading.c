#include "io/data/reading.h"

#include <stdio.h>

static stc_dataset *datasets[128];
static int dataset_count;
static stc_tokenizer *bytes, *bpe, *wordpiece;

void reading_leave(void) {
    while (dataset_count)
        stc_dataset_close(datasets[--dataset_count]);
    stc_tokenizer_destroy(bytes);
    stc_tokenizer_destroy(bpe);
    stc_tokenizer_destroy(wordpiece);
    scratch_leave();
}

static const stc_tokenizer *open_once(stc_tokenizer **tokenizer, const char *source,
                                      void (*put)(const char *folder)) {
    if (!*tokenizer && put)
        put(source);
    if (!*tokenizer)
        must_succeed(stc_tokenizer_open(source, tokenizer));
    return *tokenizer;
}

const stc_tokenizer *byte_tokenizer(void) {
    return open_once(&bytes, "bytes", NULL);
}

const stc_tokenizer *bpe_tokenizer(void) {
    return open_once(&bpe, "bpe", put_toy_bpe);
}

const stc_tokenizer *wordpiece_tokenizer(void) {
    return open_once(&wordpiece, "wordpiece", put_toy_wordpiece);
}

stc_status try_to_open(const char *paths, stc_dataset_options options) {
    const char *words[8];
    int count = 0;
    for (char *rest = scratch_keep(strdup(paths)); (words[count] = strtok_r(rest, " ", &rest));)
        cr_assert_lt(++count, STC_COUNT(words));
    cr_assert_lt(dataset_count, STC_COUNT(datasets));
    STC_TRY(stc_dataset_open(words, count, &options, &datasets[dataset_count]));
    dataset_count++;
    return STC_OK;
}

stc_dataset *must_open(const char *paths, stc_dataset_options options) {
    must_succeed(try_to_open(paths, options));
    return datasets[dataset_count - 1];
}

void put_json(const char *path, const char *json) {
    char *quoted = scratch_keep(strdup(json));
    for (char *at; (at = strchr(quoted, '\''));)
        *at = '"';
    put_text(path, "%s", quoted);
}

stc_dataset_options chatting(void) {
    return (stc_dataset_options){
        .vocabulary = TOY_BPE_TOKENS, .tokenizer = bpe_tokenizer(), .chat.template_name = "chatml"};
}

stc_batch batch_of(stc_dataset *dataset, int64_t first, int64_t rows) {
    stc_batch batch;
    must_succeed(stc_dataset_batch(dataset, first, rows, &batch));
    return batch;
}

static void spell(FILE *stream, const int32_t *numbers, int64_t count) {
    for (int64_t at = 0; at < count; at++) {
        fputs(at ? " " : "", stream);
        if (numbers[at] == STC_IGNORE)
            fputc('_', stream);
        else
            fprintf(stream, "%d", numbers[at]);
    }
}

const char *rows_of(stc_dataset *dataset) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    stc_dataset_facts facts = stc_dataset_describe(dataset);
    for (int64_t row = 0; row < facts.rows; row++) {
        stc_batch batch = batch_of(dataset, row, 1);
        const int32_t *targets = batch.tensors[1].data;
        int32_t length = *(const int32_t *)batch.tensors[2].data;
        fputs(row ? " | " : "", stream);
        spell(stream, batch.tensors[0].data, length);
        fputs(" > ", stream);
        spell(stream, targets, length);
        const int32_t *positions = batch.count > 3 ? batch.tensors[3].data : NULL;
        fputs(positions ? " @ " : "", stream);
        spell(stream, positions, positions ? length : 0);
        for (int64_t at = length; at < facts.row_length; at++) {
            fputs(targets[at] == STC_IGNORE ? "" : " (scored padding)", stream);
            fputs(positions && positions[at] ? " (a position in the padding)" : "", stream);
        }
    }
    fclose(stream);
    return scratch_keep(text);
}

const char *rows_in(const char *json) {
    put_json("a.jsonl", json);
    return rows_of(must_open("a.jsonl", chatting()));
}

static void spell_token(FILE *stream, const stc_tokenizer *tokenizer, int32_t id) {
    if (id < 256)
        fputc(id, stream);
    else
        fputs(stc_tokenizer_spelling(tokenizer, id), stream);
}

const char *text_of_rows(stc_dataset *dataset, const stc_tokenizer *tokenizer) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    for (int64_t row = 0; row < stc_dataset_describe(dataset).rows; row++) {
        stc_batch batch = batch_of(dataset, row, 1);
        const int32_t *inputs = batch.tensors[0].data, *targets = batch.tensors[1].data;
        int32_t length = *(const int32_t *)batch.tensors[2].data;
        fputs(row ? " | " : "", stream);
        bool within = false;
        for (int32_t at = 0; at <= length; at++) {
            bool scored = at && targets[at - 1] != STC_IGNORE;
            fputs(scored == within ? "" : scored ? "[" : "]", stream);
            within = scored;
            if (scored || at < length)
                spell_token(stream, tokenizer, scored ? targets[at - 1] : inputs[at]);
        }
        fputs(within ? "]" : "", stream);
    }
    fclose(stream);
    return scratch_keep(text);
}

const char *joined(const char *const *list) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    for (const char *const *item = list; *item; item++)
        fprintf(stream, "%s%s", item == list ? "" : " ", *item);
    fclose(stream);
    return scratch_keep(text);
}

const int32_t *ids_of(const stc_dataset *dataset) {
    int64_t count = stc_dataset_describe(dataset).tokens;
    int32_t *ids = scratch_keep(calloc((size_t)count, sizeof *ids));
    must_succeed(stc_dataset_read_tokens(dataset, 0, count, ids));
    return ids;
}

const char *tokens_of(const stc_dataset *dataset) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    spell(stream, ids_of(dataset), stc_dataset_describe(dataset).tokens);
    fclose(stream);
    return scratch_keep(text);
}

void must_refuse_files(const bad_file *files, int count, stc_dataset_options options) {
    for (const bad_file *file = files; file < files + count; file++) {
        put_bytes(file->path, file->bytes, file->size);
        stc_status status = try_to_open(file->path, options);
        cr_expect_eq(strncmp(stc_status_message(status), file->path, strlen(file->path)), 0,
                     "no refusal starts with %s", file->path);
        must_refuse(status, file->cause);
    }
}
