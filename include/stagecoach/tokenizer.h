// The byte tokenizer, under which a token's id is its byte, in Hugging Face's files.
#ifndef STAGECOACH_TOKENIZER_H
#define STAGECOACH_TOKENIZER_H

#include <stagecoach/status.h>

STC_BEGIN_DECLARATIONS

#define STC_BYTE_TOKENS 256

// Writes tokenizer.json and tokenizer_config.json into a folder, as a byte-level BPE with no
// merges. transformers then gives the same ids as we do.
STC_MUST_USE stc_status stc_byte_tokenizer_save(const char *folder);

// Succeeds if the tokenizer.json at `path` is that one.
STC_MUST_USE stc_status stc_byte_tokenizer_check(const char *path);

STC_END_DECLARATIONS

#endif
