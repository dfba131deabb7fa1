// Small tokenizers, written into the test's folder. In the JSON here, ' stands for ".
#ifndef STC_TESTS_IO_TOKENIZER_SAMPLES_H
#define STC_TESTS_IO_TOKENIZER_SAMPLES_H

#include <stagecoach/chat.h>

#include "io/scratch.h"

#define TOKENIZER_SUITE(name) TestSuite(name, .init = scratch_enter, .fini = samples_leave)
void samples_leave(void);

// Each lasts until the test ends.
char *formatted(const char *format, ...) STC_PRINTF(1);
char *repeated(const char *text, int64_t times);
stc_tokens *new_tokens(void);
const stc_tokenizer *opened(const char *source);

void put_json(const char *path, const char *json);

// Each writes tokenizer.json. `changes` are members that replace the file's, but for those within
// 'model', which replace the model's.
//
// GPT-2's pipeline. A byte's id is its value, and merges, as "a b,ab c", make the ids from 256 on.
void put_bpe(const char *merges, const char *changes);
// BERT's pipeline. The ids count from 0 through [UNK], [CLS], [SEP] and `tokens`, as "a,##b".
void put_wordpiece(const char *tokens, const char *changes);
// T5's pipeline, with no normalizer. The ids count from 0 through </s>, <unk>, ▁ and `pieces`, as
// "['a', -2], ['b', -3]".
void put_unigram(const char *pieces, const char *changes);
// Llama 2's pipeline. A byte's token has its value as its id, and <unk>, <s>, </s>, ▁, the letters
// a to c, é and those that `merges` make follow.
void put_sentencepiece(const char *merges, const char *changes);

const stc_tokenizer *sample_sentencepiece(const char *merges, const char *changes);
const stc_tokenizer *sample_bpe(const char *merges, const char *changes);
const stc_tokenizer *sample_wordpiece(const char *tokens, const char *changes);
const stc_tokenizer *sample_unigram(const char *pieces, const char *changes);

// Qwen's pipeline with a few merges, and the special tokens of both families of chats.
const stc_tokenizer *sample_qwen(void);

stc_tokens *encoded(const stc_tokenizer *tokenizer, const char *text, stc_framing framing);
bool same_ids(const stc_tokens *one, const stc_tokens *other);
char *decoded(const stc_tokenizer *tokenizer, const stc_tokens *tokens, bool skip_special);

// The text gives these spellings, with | between them. It must give the same in two pieces, cut at
// any byte, and byte by byte.
void expect_tokens(const stc_tokenizer *tokenizer, const char *text, const char *spellings);

// The same for the words that a normalizer and a pre-tokenizer, each JSON, give to the model.
void expect_words(const char *normalizer, const char *pre_tokenizer, const char *text,
                  const char *words);

// Opening the test's folder is refused, with `cause` in the message.
void expect_refused(const char *cause);

// A number below `limit`, the same in every run.
int draw(int limit);

#endif
