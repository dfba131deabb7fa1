// Opens data sets, and spells out what they hold. Everything lives until the test ends.
#ifndef STC_TESTS_IO_DATA_READING_H
#define STC_TESTS_IO_DATA_READING_H

#include "io/data/toy_tokenizers.h"
#include "io/scratch.h"

#define DATA_SUITE(name) TestSuite(name, .init = scratch_enter, .fini = reading_leave)
void reading_leave(void);

const stc_tokenizer *byte_tokenizer(void);
const stc_tokenizer *bpe_tokenizer(void);
const stc_tokenizer *wordpiece_tokenizer(void);

// `paths` has spaces between them.
stc_dataset *must_open(const char *paths, stc_dataset_options options);
stc_status try_to_open(const char *paths, stc_dataset_options options);

// The tests' JSON has ' for ".
void put_json(const char *path, const char *json);

// The toy BPE, with ChatML.
stc_dataset_options chatting(void);

stc_batch batch_of(stc_dataset *dataset, int64_t first, int64_t rows);

// Each row's real inputs and their targets, with _ where there is none: "1 2 > 2 _ | 7 > 8".
// Any positions follow, as in "1 2 7 > 2 _ 8 @ 0 1 0".
const char *rows_of(stc_dataset *dataset);

// The same, of records under chatting().
const char *rows_in(const char *json);

// Each row as text, with its scored tokens in brackets: "2+2=[4<|endoftext|>] | ...".
const char *text_of_rows(stc_dataset *dataset, const stc_tokenizer *tokenizer);

// One of the facts' lists, with spaces between.
const char *joined(const char *const *list);

// All the tokens, as an array or as "1 2 3".
const int32_t *ids_of(const stc_dataset *dataset);
const char *tokens_of(const stc_dataset *dataset);

typedef struct bad_file {
    const char *path;
    const char *bytes;
    size_t size;
    const char *cause;
} bad_file;

#define BYTES(literal) literal, sizeof(literal) - 1

// Each must be refused with its path first, and then its cause.
void must_refuse_files(const bad_file *files, int count, stc_dataset_options options);

#endif
