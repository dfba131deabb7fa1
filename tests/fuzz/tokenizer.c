// The parts are a text, and then the tokenizer's files in the order of stc_tokenizer_files.
#include "fuzz/small_tokenizers.h"

#include "io/text/utf8.h"

enum { READ_FILES = 4, MOST_TEXT_BYTES = 600 };

static void prepare(void) {
    bytes text =
        text_of("The aaaaa the  é e\u0323\u0301 猫 111.\n\n<|im_end|> [SEP] \u1100\u1161 İ ");
    ADD_SEED(text, gpt2_like());
    ADD_SEED(text, llama_like());
    ADD_SEED(text, llama2_like());
    ADD_SEED(text, mistral_like());
    ADD_SEED(text, gemma_like());
    ADD_SEED(text, oddly_built());
    ADD_SEED(text, t5_like(), formatted_json("{'clean_up_tokenization_spaces': true}"));
    ADD_SEED(text, qwen_like(),
             formatted_json("{'added_tokens_decoder': {'20': {'content': 'é', 'special': false}}, "
                            "'eos_token': {'content': '<|im_end|>'}, 'pad_token': null, "
                            "'chat_template': [{'name': 'default', 'template': '{%% for m in "
                            "messages %%}<{{ m.role }}>{{ m.content | trim }}"
                            "{{ m.tool_calls }}{{ eos_token }}{%% endfor %%}'}]}"));
    ADD_SEED(text, bert_like(), formatted_json("{'cls_token': '[CLS]'}"),
             formatted_json("{'mask_token': '[MASK]', 'additional_special_tokens': ['<x>']}"));

    stc_tokenizer *saved = NULL;
    stc_chat *chat = NULL;
    REQUIRE_OK(stc_tokenizer_open("bytes", &saved));
    REQUIRE_OK(stc_tokenizer_save(saved, "."));
    REQUIRE_OK(stc_chat_create(saved, &(stc_chat_options){.template_name = "llama3"}, &chat));
    REQUIRE_OK(stc_chat_save(chat, "."));
    const char *const *files = stc_tokenizer_files();
    ADD_SEED(text, contents(files[0]), contents(files[1]), text_of(""), contents(files[3]));
    stc_chat_destroy(chat);
    stc_tokenizer_destroy(saved);
}

static bytes bytes_of(const stc_tokens *tokens) {
    return (bytes){(const char *)tokens->ids, (size_t)tokens->count * sizeof *tokens->ids};
}

static void encode_in_pieces(const stc_tokenizer *tokenizer, bytes text, const stc_tokens *whole) {
    stc_encoder *encoder = NULL;
    stc_tokens tokens = {0};
    REQUIRE_OK(stc_encoder_create(tokenizer, STC_FRAMED, &encoder));
    bool fed = true; // a pattern may backtrack too much on a piece alone
    for (size_t at = 0, size = 0; fed && at < text.size; at += size) {
        size = 1 + (at + text.size) % 5;
        size = size < text.size - at ? size : text.size - at;
        fed = accepted(stc_encoder_feed(encoder, text.data + at, (int64_t)size, false, &tokens));
    }
    if (fed && accepted(stc_encoder_feed(encoder, NULL, 0, true, &tokens)))
        REQUIRE(same_bytes(bytes_of(&tokens), bytes_of(whole)));
    stc_tokens_clear(&tokens);
    stc_encoder_destroy(encoder);
}

// One token at a time gives the same valid text as all at once.
static void decode(const stc_tokenizer *tokenizer, const stc_tokens *tokens) {
    stc_decoder *at_once = NULL, *singly = NULL;
    REQUIRE_OK(stc_decoder_create(tokenizer, false, &at_once));
    REQUIRE_OK(stc_decoder_create(tokenizer, false, &singly));
    const char *text = NULL, *piece = NULL;
    int64_t size = 0, at = 0;
    REQUIRE_OK(stc_decoder_feed(at_once, tokens->ids, tokens->count, true, &text, &size));
    REQUIRE(stc_utf8_valid_size(text, size) == size && !text[size]);
    for (int64_t index = 0, added = 0; index < tokens->count; index++, at += added) {
        REQUIRE(tokens->ids[index] >= 0 && tokens->ids[index] < stc_tokenizer_size(tokenizer));
        bool last = index == tokens->count - 1;
        REQUIRE_OK(stc_decoder_feed(singly, tokens->ids + index, 1, last, &piece, &added));
        REQUIRE(at + added <= size && memcmp(text + at, piece, (size_t)added) == 0);
    }
    REQUIRE(at == size);
    stc_decoder_destroy(singly);
    stc_decoder_destroy(at_once);
}

bool encodes_alike_in_pieces(const stc_tokenizer *tokenizer, bytes text) {
    stc_tokens tokens = {0};
    bool encoded = accepted(
        stc_tokenizer_encode(tokenizer, text.data, (int64_t)text.size, STC_FRAMED, &tokens));
    if (encoded) {
        encode_in_pieces(tokenizer, text, &tokens);
        decode(tokenizer, &tokens);
    }
    stc_tokens_clear(&tokens);
    return encoded;
}

static void encode_pair(const stc_tokenizer *tokenizer, bytes text) {
    enum { MAX_LENGTH = 12 };
    stc_text_pair pair = {"a the", 5, text.data, (int64_t)text.size};
    stc_tokens tokens = {0}, types = {0};
    bool cut = false;
    if (accepted(stc_tokenizer_encode_pair(tokenizer, pair, MAX_LENGTH, &tokens, &types, &cut)))
        REQUIRE(cut ? tokens.count == MAX_LENGTH : tokens.count <= MAX_LENGTH);
    REQUIRE(types.count == tokens.count);
    stc_tokens_clear(&types);
    stc_tokens_clear(&tokens);
}

static void lay_out_chat(const stc_tokenizer *tokenizer, bytes text) {
    stc_chat *chat = NULL;
    if (!accepted(stc_chat_create(tokenizer, NULL, &chat)))
        REQUIRE_OK(
            stc_chat_create(tokenizer, &(stc_chat_options){.template_name = "chatml"}, &chat));
    stc_message turns[] = {{.role = "user", .content = "a", .size = 1},
                           {.role = "assistant", .content = text.data, .size = (int64_t)text.size}};
    stc_tokens tokens = {0}, labels = {0};
    if (accepted(stc_chat_encode(chat, turns, STC_COUNT(turns), true, &tokens, &labels)))
        REQUIRE(labels.count == tokens.count);
    for (int64_t index = 0; index < labels.count; index++)
        REQUIRE(labels.ids[index] == tokens.ids[index] || labels.ids[index] == STC_NOT_SCORED);
    stc_tokens_clear(&labels);
    stc_tokens_clear(&tokens);
    stc_chat_destroy(chat);
}

static bool run(const input *in) {
    for (int file = 0; file < READ_FILES; file++)
        put_optional_file(stc_tokenizer_files()[file], in->parts[1 + file]);
    stc_tokenizer *tokenizer = NULL;
    if (!accepted(stc_tokenizer_open(".", &tokenizer)))
        return false;
    bytes text = in->parts[0];
    text.size = text.size < MOST_TEXT_BYTES ? text.size : MOST_TEXT_BYTES;
    bool encoded = encodes_alike_in_pieces(tokenizer, text);
    if (encoded) {
        encode_pair(tokenizer, text);
        lay_out_chat(tokenizer, text);
    }
    stc_tokenizer_destroy(tokenizer);
    return encoded;
}

const target tokenizer_target = {
    "tokenizer",
    "BPE WordPiece Sequence BertNormalizer Lowercase NFC NFD BertPreTokenizer ByteLevel Digits "
    "Split Unigram Metaspace Replace Strip prepend_scheme always never replacement split pair B "
    "WhitespaceSplit RobertaProcessing Isolated Removed Regex String invert special normalized "
    "single_word lstrip rstrip add_prefix_space use_regex ignore_merges fuse_unk unk_token prefix "
    "continuing_subword_prefix byte_fallback dropout clean_text handle_chinese_chars lowercase "
    "strip_accents bos_token eos_token extra_special_tokens chat_template normalizer decoder "
    "Prepend ByteFallback Fuse MergedWithPrevious MergedWithNext Contiguous start stop <0x20> "
    "( ) (?: (?= (?! (?> (?i: | + * ? +? {2} {1,3} [ [^ ] . \\\\s \\\\S \\\\d \\\\p{Lu} \\\\P{M} "
    "{{ }} {% %} \u0301 \u0344 \u11a8 \u2003 \ufb03 \U0001f600 aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
    prepare,
    run,
};
