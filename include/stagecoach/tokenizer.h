// Text to token ids and back, as Hugging Face's tokenizers package does it. A tokenizer never
// changes once it is open, so any number of threads may use one at once.
#ifndef STAGECOACH_TOKENIZER_H
#define STAGECOACH_TOKENIZER_H

#include <stagecoach/status.h>

#include <stdbool.h>
#include <stdint.h>

STC_BEGIN_DECLARATIONS

typedef struct stc_tokenizer stc_tokenizer;

// The size of the tokenizer "bytes", under which a token's id is its byte.
#define STC_BYTE_TOKENS 256

#define STC_NO_TOKEN (-1)

// `source` is "bytes", a tokenizer.json, or a folder with one. tokenizer_config.json,
// special_tokens_map.json and the chat template are read from that folder, or from beside a file
// that is named tokenizer.json. A component that we do not implement is refused by name.
STC_MUST_USE stc_status stc_tokenizer_open(const char *source, stc_tokenizer **out_tokenizer);
void stc_tokenizer_destroy(stc_tokenizer *tokenizer);

// The names of the files that a tokenizer may consist of, tokenizer.json first and NULL last.
const char *const *stc_tokenizer_files(void);

// Writes the source's files, as they were when it was opened, into a folder that exists, and
// removes those of another tokenizer. Those that we read become UTF-8 with LF and no byte-order
// mark. "bytes" becomes a byte-level BPE with no merges.
STC_MUST_USE stc_status stc_tokenizer_save(const stc_tokenizer *tokenizer, const char *folder);

// Writes a tokenizer_config.json into `folder`, beside the tokenizer's other files, with which
// transformers 4 and 5 give our ids: it has them run tokenizer.json as it is, and spells out the
// roles and the chat template. `masked` says that the model is an encoder, which takes token types.
STC_MUST_USE stc_status stc_tokenizer_export_config(const stc_tokenizer *tokenizer, bool masked,
                                                    const char *folder);

typedef struct stc_token_addition {
    const char *text;
    bool special; // so a decoder may skip it, and it is sought before a text is normalized
} stc_token_addition;

// A tokenizer of its own that finds each of these as one token, as after transformers' add_tokens.
// Those that are new take the next ids, in order, and no other token's id changes.
STC_MUST_USE stc_status stc_tokenizer_add_tokens(const stc_tokenizer *tokenizer,
                                                 const stc_token_addition *tokens, int count,
                                                 stc_tokenizer **out_extended);

// The same for special tokens, of which the last is NULL.
STC_MUST_USE stc_status stc_tokenizer_extend(const stc_tokenizer *tokenizer,
                                             const char *const *special_tokens,
                                             stc_tokenizer **out_extended);

// One more than the largest id. A model's vocabulary may be larger.
int64_t stc_tokenizer_size(const stc_tokenizer *tokenizer);

// Whether every id is its byte, as under "bytes" and what that saves. Only such a tokenizer takes
// text that is not UTF-8.
bool stc_tokenizer_is_bytes(const stc_tokenizer *tokenizer);

// Changes with whatever may change ids, and stays across saving and opening. For naming caches.
uint64_t stc_tokenizer_digest(const stc_tokenizer *tokenizer);

// ---- Tokens ----

typedef enum stc_token_role {
    STC_TOKEN_END,     // of a text: eos_token, or else sep_token
    STC_TOKEN_BEGIN,   // bos_token, or else cls_token
    STC_TOKEN_PADDING, // pad_token
    STC_TOKEN_MASK,    // mask_token
} stc_token_role;

// Each gives an id, or STC_NO_TOKEN. A spelling is the vocabulary's, as "Ġthe" or "<|im_end|>".
int32_t stc_tokenizer_role(const stc_tokenizer *tokenizer, stc_token_role role);
int32_t stc_tokenizer_find(const stc_tokenizer *tokenizer, const char *spelling);

// NULL for an id that the tokenizer does not have.
const char *stc_tokenizer_spelling(const stc_tokenizer *tokenizer, int32_t id);
bool stc_tokenizer_is_special(const stc_tokenizer *tokenizer, int32_t id);

// A growing array of ids. Zero is an empty one, and setting `count` to 0 empties it for reuse.
typedef struct stc_tokens {
    int32_t *ids;
    int64_t count;
    int64_t capacity;
} stc_tokens;

STC_MUST_USE stc_status stc_tokens_append(stc_tokens *tokens, const int32_t *ids, int64_t count);

// Frees the ids, and leaves the array empty.
void stc_tokens_clear(stc_tokens *tokens);

// ---- Encoding ----

// Special tokens that are spelled out in a text are found either way.
typedef enum stc_framing {
    STC_BARE,   // the text's own tokens
    STC_FRAMED, // and around them those of the post-processor, as BERT's [CLS] and [SEP]
} stc_framing;

// Appends a text's ids to `tokens`, or nothing if it fails. Text that is not UTF-8 is refused, with
// the offset of the first bad byte.
STC_MUST_USE stc_status stc_tokenizer_encode(const stc_tokenizer *tokenizer, const char *text,
                                             int64_t size, stc_framing framing, stc_tokens *tokens);

// What STC_FRAMED puts before and after a text. It lives as long as the tokenizer.
typedef struct stc_token_frame {
    const int32_t *before, *after;
    int before_count, after_count;
} stc_token_frame;

stc_token_frame stc_tokenizer_frame(const stc_tokenizer *tokenizer);

// A text, and a second one unless that is NULL or empty.
typedef struct stc_text_pair {
    const char *first;
    int64_t first_size;
    const char *second;
    int64_t second_size;
} stc_text_pair;

// As transformers' tokenizer(text, text_pair, truncation=True, max_length=N). Appends the ids in
// the post-processor's template, as BERT's [CLS] first [SEP] second [SEP], to `tokens`, and each
// one's type id to `types`, or nothing if it fails. Beyond `max_length`, unless that is 0, the
// longer text loses tokens first, and the template's own all stay. `types` and `out_truncated` may
// be NULL.
STC_MUST_USE stc_status stc_tokenizer_encode_pair(const stc_tokenizer *tokenizer,
                                                  stc_text_pair pair, int64_t max_length,
                                                  stc_tokens *tokens, stc_tokens *types,
                                                  bool *out_truncated);

// Encodes a text piece by piece, into the very ids of the whole. It holds back only what the next
// piece could still change, which is about a word. It borrows its tokenizer, and is for one thread.
typedef struct stc_encoder stc_encoder;

STC_MUST_USE stc_status stc_encoder_create(const stc_tokenizer *tokenizer, stc_framing framing,
                                           stc_encoder **out_encoder);
void stc_encoder_destroy(stc_encoder *encoder);

// Appends the ids that are now certain. A piece may end anywhere, even within a character. After
// the `last` piece, which may be empty, or after a failure, the encoder is ready for another text.
STC_MUST_USE stc_status stc_encoder_feed(stc_encoder *encoder, const char *piece, int64_t size,
                                         bool last, stc_tokens *tokens);

// ---- Decoding ----

// Turns ids into valid UTF-8, at once or as they come. Bytes that form no character become U+FFFD,
// and an id that the tokenizer does not have gives nothing. It borrows its tokenizer, and is for
// one thread.
typedef struct stc_decoder stc_decoder;

STC_MUST_USE stc_status stc_decoder_create(const stc_tokenizer *tokenizer, bool skip_special,
                                           stc_decoder **out_decoder);
void stc_decoder_destroy(stc_decoder *decoder);

// Gives the text that these ids add, with a zero after it, valid until the decoder's next call. An
// unfinished character is held back, and so are a run of tokens such as <0x0A> and a space that a
// later token may remove, unless they are the `last`: then another text may follow.
STC_MUST_USE stc_status stc_decoder_feed(stc_decoder *decoder, const int32_t *ids, int64_t count,
                                         bool last, const char **out_text, int64_t *out_size);

// Gives the whole characters that are held back, whatever follows, and goes on with the same text.
// So a decoder that was fed a prompt and flushed gives just what continues it, first space and all.
STC_MUST_USE stc_status stc_decoder_flush(stc_decoder *decoder, const char **out_text,
                                          int64_t *out_size);

STC_END_DECLARATIONS

#endif
