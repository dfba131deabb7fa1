// What a tokenizer holds, and the parts that load it.
#ifndef STC_IO_TOKENIZER_TOKENIZER_H
#define STC_IO_TOKENIZER_TOKENIZER_H

#include "base/heap.h"
#include "io/tokenizer/components/decoder_steps.h"
#include "io/tokenizer/components/filter.h"
#include "io/tokenizer/fields.h"
#include "io/tokenizer/vocabulary.h"

// We read those up to the chat template. The rest are only carried along, for other programs.
enum {
    STC_TOKENIZER_JSON,
    STC_TOKENIZER_CONFIG,
    STC_SPECIAL_TOKENS_MAP,
    STC_CHAT_TEMPLATE,
    STC_ADDED_TOKENS_JSON,
    STC_TOKENIZER_FILES = 10
};
enum { STC_JSON_FILES = STC_SPECIAL_TOKENS_MAP + 1, STC_TOKEN_ROLES = STC_TOKEN_MASK + 1 };

// A token that is found in a text before the model sees it.
typedef struct stc_added_token {
    const char *content;
    int32_t id;
    bool special;
    bool normalized;  // it is sought in the normalized text
    bool single_word; // it does not match within a word
    bool takes_space_before, takes_space_after;
} stc_added_token;

typedef struct stc_token_entry {
    const char *spelling; // as it is sought and decoded; NULL for an id that no token has
    const char *content;  // as the files have it, which differs if it is normalized
    bool special;
} stc_token_entry;

// What the post-processor makes of one text, or of two.
enum { STC_FIRST_TEXT = -2, STC_SECOND_TEXT = -3 };

typedef struct stc_template_item {
    int32_t id; // of a special token, or one of the two above
    int32_t type;
} stc_template_item;

typedef struct stc_text_template {
    STC_LIST(stc_template_item) items;
    int special_count;
} stc_text_template;

typedef enum stc_decoding {
    STC_DECODE_SPACED, // as the package does with no decoder
    STC_DECODE_BYTES,
    STC_DECODE_WORD_PIECES,
    STC_DECODE_IN_STEPS,
} stc_decoding;

// The settings of a Metaspace pre-tokenizer or decoder.
#define STC_METASPACE "\u2581"

typedef struct stc_metaspace {
    char replacement[5]; // of a space
    int64_t size;
    enum { STC_PREPEND_ALWAYS, STC_PREPEND_FIRST, STC_PREPEND_NEVER } scheme;
    bool splits;
} stc_metaspace;

struct stc_tokenizer {
    stc_heap heap;
    const char *source;
    stc_buffer files[STC_TOKENIZER_FILES]; // with no bytes if absent
    uint64_t digest;

    stc_vocabulary vocabulary;
    STC_LIST(stc_added_token) added;
    json_t *added_places; // in that list, by content
    int32_t next_added_id;
    stc_token_entry *entries; // by id
    int32_t size;
    int32_t roles[STC_TOKEN_ROLES];

    STC_LIST(stc_filter) filters;
    STC_LIST(stc_pattern *) patterns;
    uint64_t prefix_filters; // a bit for each that may start a piece with a dummy prefix
    int64_t growth;          // the most bytes that the filters' replacements make of one, or 0
    bool byte_level;         // the pre-tokenizers end by spelling each byte as a character
    bool hides_start; // after the filters so far, the first piece may not start where the text does
    bool has_replace; // whose match at the start leaves a space that is not at the start's offset
    bool has_prepend; // which gives each normalized added token a prefix too
    bool is_character_bpe;
    bool ids_are_bytes;
    bool truncates_left;
    stc_text_template single, pair;
    STC_LIST(int32_t) before, after; // the frame: the special tokens of `single`

    const char *continuation_prefix;
    STC_LIST(stc_decoder_step) decoder_steps;
    stc_decoding decoding;
    bool tidies_spaces;    // within each token
    bool cleans_up_spaces; // in the whole text, as the config asks of transformers

    const char *chat_template;      // or NULL
    const char *chat_template_path; // of the file that replaced its own, or NULL
};

// Appends a filter to the chain. `settings` must live as long as the tokenizer.
STC_MUST_USE stc_status stc_tokenizer_add_filter(stc_tokenizer *tokenizer, stc_filter_run *run,
                                                 const void *settings);

// Likewise for one that adds a prefix only while its state has not `begun`.
STC_MUST_USE stc_status stc_tokenizer_add_prefix_filter(stc_tokenizer *tokenizer,
                                                        stc_filter_run *run, const void *settings);

// Counts a filter that makes up to `factor` bytes of one, and refuses a chain that makes too many.
STC_MUST_USE stc_status stc_tokenizer_allow_growth(stc_tokenizer *tokenizer, int64_t factor);

// Each gives a pattern that the tokenizer owns. The second takes a component's "pattern".
STC_MUST_USE stc_status stc_tokenizer_add_pattern(stc_tokenizer *tokenizer, const char *source,
                                                  bool literal, const stc_pattern **out_pattern);
STC_MUST_USE stc_status stc_tokenizer_load_pattern(stc_tokenizer *tokenizer, const json_t *object,
                                                   const stc_pattern **out_pattern);

// ---- tokenizer.json ----

extern const stc_component stc_normalizers[], stc_pre_tokenizers[], stc_decoders[];

// Those of them that have files of their own.
STC_MUST_USE stc_status stc_precompiled_load(stc_tokenizer *tokenizer, const json_t *object);
STC_MUST_USE stc_status stc_prepend_load(stc_tokenizer *tokenizer, const json_t *object);
STC_MUST_USE stc_status stc_replace_load(stc_tokenizer *tokenizer, const json_t *object);
STC_MUST_USE stc_status stc_strip_load(stc_tokenizer *tokenizer, const json_t *object);
STC_MUST_USE stc_status stc_metaspace_load(stc_tokenizer *tokenizer, const json_t *object);
STC_MUST_USE stc_status stc_metaspace_read(const json_t *object, stc_metaspace *settings);

// Refuses a Sequence that mixes ByteLevel or WordPiece with other decoders.
STC_MUST_USE stc_status stc_decoding_choose(stc_tokenizer *tokenizer, stc_decoding decoding);

// Sets the templates and the frame. `object` may be NULL.
STC_MUST_USE stc_status stc_post_processor_load(stc_tokenizer *tokenizer, const json_t *object);

// How many of a template's items have this id.
int stc_template_count(const stc_text_template *template, int32_t id);

// Each adds the chain's last filter, and needs the vocabulary and the pre-tokenizers.
STC_MUST_USE stc_status stc_bpe_load(stc_tokenizer *tokenizer, const json_t *object);
STC_MUST_USE stc_status stc_unigram_load(stc_tokenizer *tokenizer, const json_t *model);
STC_MUST_USE stc_status stc_wordpiece_load(stc_tokenizer *tokenizer, const json_t *model);

// Adds a token that is given as an object, or as a string if it is special. One that is there
// already takes the new flags only if `overrides`. `out_id` may be NULL.
STC_MUST_USE stc_status stc_added_token_load(stc_tokenizer *tokenizer, const json_t *token,
                                             bool overrides, int32_t *out_id);

// The id that a token would get if it were added now.
int32_t stc_added_token_next_id(const stc_tokenizer *tokenizer);

// NULL if there is none.
stc_added_token *stc_added_token_find(const stc_tokenizer *tokenizer, const char *content);

// Adds the filter that finds the added tokens of one kind, if there are any. Those that are
// `normalized` are first put through the filters from `first_normalizer` on.
STC_MUST_USE stc_status stc_added_tokens_chain(stc_tokenizer *tokenizer, bool normalized,
                                               int first_normalizer);

// ---- The other files ----

// The text of one template in a config's list of named ones, or NULL.
const char *stc_named_template(const json_t *list, const char *name);

// Takes further added tokens, the roles and a chat template. Either object may be NULL.
STC_MUST_USE stc_status stc_tokenizer_configure(stc_tokenizer *tokenizer, json_t *config,
                                                const json_t *special_tokens_map);

// One of the first STC_JSON_FILES as an object, which the caller releases. NULL if it is absent.
STC_MUST_USE stc_status stc_tokenizer_parse_file(const stc_tokenizer *tokenizer, int file,
                                                 json_t **out_object);

// Makes an object the contents of a file. A NULL one stands for want of memory.
STC_MUST_USE stc_status stc_tokenizer_set_file(stc_tokenizer *tokenizer, int file,
                                               const json_t *object);

// Makes a tokenizer that has its files ready for use. The arguments are stc_tokenizer_build's.
STC_MUST_USE stc_status stc_tokenizer_finish(stc_tokenizer *tokenizer, const char *source,
                                             json_t *const objects[], const char *const names[]);

// Builds all but the files and the digest. `objects` are the three JSON files, the first not NULL,
// and `names` stand for them in errors.
STC_MUST_USE stc_status stc_tokenizer_build(stc_tokenizer *tokenizer, json_t *const objects[],
                                            const char *const names[]);

// The first two files of the tokenizer "bytes", or NULL if there is no memory.
json_t *stc_byte_tokenizer_json(void);
json_t *stc_byte_tokenizer_config(void);

// ---- Encoding ----

// Appends the ids of a pair's second text, which goes on from the first without changing that one's
// own ids. Under SentencePiece's BPE it gets no dummy prefix, unless the two as one text would have
// one there. Under Unigram it is a text of its own, as T5's targets are and saved runs rely on.
STC_MUST_USE stc_status stc_tokenizer_encode_continuation(const stc_tokenizer *tokenizer,
                                                          stc_text_pair pair, stc_tokens *tokens);

// The next text gets no dummy prefix at its very start.
void stc_encoder_omit_prefix(stc_encoder *encoder);

// Appends the ids that an encoder would still give if its text ended here. `scratch` is another
// encoder of the same tokenizer and framing, between texts, which does the work.
STC_MUST_USE stc_status stc_encoder_peek(const stc_encoder *encoder, stc_encoder *scratch,
                                         stc_tokens *tokens);

// Puts `copy`, which is as that `scratch`, at the encoder's place in its text.
STC_MUST_USE stc_status stc_encoder_copy(const stc_encoder *encoder, stc_encoder *copy);

// Starts a text at an offset, so its first ids may not be those of the whole.
void stc_encoder_skip(stc_encoder *encoder, int64_t size);

// As stc_encoder_feed, but it holds back as little as it can. So two encoders that were last fed
// the same few words are mostly equal. After a failure, only destroy it.
STC_MUST_USE stc_status stc_encoder_feed_eagerly(stc_encoder *encoder, const char *piece,
                                                 int64_t size, bool last, stc_tokens *tokens);

// Whether two of one tokenizer and framing would make the same ids of whatever follows.
bool stc_encoder_equal(const stc_encoder *one, const stc_encoder *other);

#endif
