// The tokenizer.json of some small tokenizers, which between them have every component but
// Precompiled. Each lasts as long as the process.
#ifndef TESTS_FUZZ_SMALL_TOKENIZERS_H
#define TESTS_FUZZ_SMALL_TOKENIZERS_H

#include "fuzz/target.h"

bytes gpt2_like(void);
bytes qwen_like(void);
bytes llama_like(void);
bytes bert_like(void);
bytes t5_like(void);
bytes llama2_like(void);
bytes mistral_like(void);
bytes gemma_like(void);
bytes oddly_built(void);

// The members of a tokenizer.json that follow its normalizer, with ' for ".
#define UNIGRAM_PARTS                                                                              \
    "'added_tokens': ['</s>'], 'pre_tokenizer': {'type': 'Metaspace', 'prepend_scheme': 'first'}"  \
    ", 'decoder': {'type': 'Metaspace'}, 'model': {'unk_id': 1, 'vocab': [['</s>', 0], ['?', 0], " \
    "['▁', -2], ['a', -3.1], ['aa', -4.25], ['▁the', -3.9000000953674316], ['.', -2]]}"

// Whether the text is accepted. If so, it must give the same ids in pieces, which must give the
// same text one at a time. tokenizer.c has it.
bool encodes_alike_in_pieces(const stc_tokenizer *tokenizer, bytes text);

#endif
