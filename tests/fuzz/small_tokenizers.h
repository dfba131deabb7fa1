// The tokenizer.json of some small tokenizers, which between them have every component. Each lasts
// as long as the process.
#ifndef TESTS_FUZZ_SMALL_TOKENIZERS_H
#define TESTS_FUZZ_SMALL_TOKENIZERS_H

#include "fuzz/target.h"

bytes gpt2_like(void);
bytes qwen_like(void);
bytes llama_like(void);
bytes bert_like(void);
bytes oddly_built(void);

#endif
