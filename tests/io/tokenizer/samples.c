#include "samples.h"

#include <stagecoach/random.h>

#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>
#include <utf8proc.h>

static stc_tokenizer *tokenizers[256];
static stc_tokens arrays[1024];
static int tokenizer_count, array_count;

void samples_leave(void) {
    while (tokenizer_count)
        stc_tokenizer_destroy(tokenizers[--tokenizer_count]);
    while (array_count)
        stc_tokens_clear(&arrays[--array_count]);
    scratch_leave();
}

char *formatted(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return scratch_keep(length < 0 ? NULL : text);
}

char *repeated(const char *text, int64_t times) {
    char *all = scratch_keep(calloc(strlen(text) * (size_t)times + 1, 1));
    for (char *end = all; times > 0; times--)
        end = stpcpy(end, text);
    return all;
}

stc_tokens *new_tokens(void) {
    cr_assert_lt(array_count, STC_COUNT(arrays));
    return &arrays[array_count++];
}

const stc_tokenizer *opened(const char *source) {
    cr_assert_lt(tokenizer_count, STC_COUNT(tokenizers));
    must_succeed(stc_tokenizer_open(source, &tokenizers[tokenizer_count]));
    return tokenizers[tokenizer_count++];
}

int draw(int limit) {
    static uint64_t draws;
    return (int)(stc_random_derive(1, draws++) % (uint64_t)limit);
}

// ---- Files ----

static char *with_double_quotes(const char *json) {
    char *copy = formatted("%s", json);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return copy;
}

void put_json(const char *path, const char *json) {
    put_text(path, "%s", with_double_quotes(json));
}

static json_t *object_of(const char *members) {
    json_error_t error;
    json_t *object = json_loads(with_double_quotes(formatted("{%s}", members)), 0, &error);
    cr_assert(object, "%s in %s", error.text, members);
    return object;
}

static void put_changed(json_t *root, json_t *model, const char *changes) {
    json_t *replacements = object_of(changes);
    json_object_update(model, json_object_get(replacements, "model"));
    json_object_update(root, replacements);
    json_object_set_new(root, "model", model);
    put_text("tokenizer.json", "%s\n", (char *)scratch_keep(json_dumps(root, JSON_INDENT(1))));
    json_decref(replacements);
    json_decref(root);
}

static void add_token(json_t *vocabulary, const char *spelling) {
    json_int_t id = (json_int_t)json_object_size(vocabulary);
    if (!json_object_get(vocabulary, spelling))
        cr_assert_eq(json_object_set_new(vocabulary, spelling, json_integer(id)), 0);
}

static void add_merges(json_t *model, const char *merges) {
    for (char *rest = formatted("%s", merges), *merge; (merge = strtok_r(rest, ",", &rest));) {
        json_array_append_new(json_object_get(model, "merges"), json_string(merge));
        char *space = merge + strcspn(merge, " ");
        memmove(space, space + 1, strlen(space));
        add_token(json_object_get(model, "vocab"), merge);
    }
}

void put_bpe(const char *merges, const char *changes) {
    json_t *model = object_of("'type': 'BPE', 'vocab': {}, 'merges': []");
    json_t *vocabulary = json_object_get(model, "vocab");
    for (int byte = 0, stand_in = 256; byte < 256; byte++) {
        bool visible = (byte > ' ' && byte <= '~') || (byte > 0xa0 && byte != 0xad);
        uint8_t spelling[3] = {0};
        utf8proc_encode_char(visible ? byte : stand_in++, spelling);
        add_token(vocabulary, (char *)spelling);
    }
    add_merges(model, merges);
    put_changed(object_of("'pre_tokenizer': {'type': 'ByteLevel', 'add_prefix_space': false},"
                          "'decoder': {'type': 'ByteLevel'}"),
                model, changes);
}

void put_sentencepiece(const char *merges, const char *changes) {
    static const char *const others[] = {"<unk>", "<s>", "</s>", "▁", "a", "b", "c", "é"};
    json_t *model = object_of("'type': 'BPE', 'vocab': {}, 'merges': [], 'unk_token': '<unk>',"
                              "'fuse_unk': true, 'byte_fallback': true");
    for (int id = 0; id < 256 + STC_COUNT(others); id++)
        add_token(json_object_get(model, "vocab"),
                  id < 256 ? formatted("<0x%02X>", id) : others[id - 256]);
    add_merges(model, merges);
    put_changed(object_of("'added_tokens': ['<unk>', '<s>', '</s>'],"
                          "'normalizer': {'type': 'Sequence', 'normalizers': ["
                          "  {'type': 'Prepend', 'prepend': '▁'},"
                          "  {'type': 'Replace', 'pattern': {'String': ' '}, 'content': '▁'}]},"
                          "'decoder': {'type': 'Sequence', 'decoders': ["
                          "  {'type': 'Replace', 'pattern': {'String': '▁'}, 'content': ' '},"
                          "  {'type': 'ByteFallback'}, {'type': 'Fuse'},"
                          "  {'type': 'Strip', 'content': ' ', 'start': 1, 'stop': 0}]}"),
                model, changes);
}

const stc_tokenizer *sample_sentencepiece(const char *merges, const char *changes) {
    put_sentencepiece(merges, changes);
    return opened(".");
}

void put_wordpiece(const char *tokens, const char *changes) {
    json_t *model = object_of("'type': 'WordPiece', 'max_input_chars_per_word': 100,"
                              "'vocab': {'[UNK]': 0, '[CLS]': 1, '[SEP]': 2}");
    for (char *rest = formatted("%s", tokens), *token; (token = strtok_r(rest, ",", &rest));)
        add_token(json_object_get(model, "vocab"), token);
    put_changed(object_of("'added_tokens': [{'content': '[CLS]', 'special': true},"
                          "                 {'content': '[SEP]', 'special': true}],"
                          "'normalizer': {'type': 'BertNormalizer'},"
                          "'pre_tokenizer': {'type': 'BertPreTokenizer'},"
                          "'post_processor': {'type': 'BertProcessing',"
                          "                   'cls': ['[CLS]', 1], 'sep': ['[SEP]', 2]},"
                          "'decoder': {'type': 'WordPiece'}"),
                model, changes);
}

void put_unigram(const char *pieces, const char *changes) {
    put_changed(object_of("'added_tokens': ['</s>'], 'pre_tokenizer': {'type': 'Metaspace'},"
                          "'decoder': {'type': 'Metaspace'}"),
                object_of(formatted("'type': 'Unigram', 'unk_id': 1,"
                                    "'vocab': [['</s>', 0], ['<unk>', 0], ['▁', -1]%s%s]",
                                    *pieces ? ", " : "", pieces)),
                changes);
}

const stc_tokenizer *sample_unigram(const char *pieces, const char *changes) {
    put_unigram(pieces, changes);
    return opened(".");
}

const stc_tokenizer *sample_bpe(const char *merges, const char *changes) {
    put_bpe(merges, changes);
    return opened(".");
}

const stc_tokenizer *sample_wordpiece(const char *tokens, const char *changes) {
    put_wordpiece(tokens, changes);
    return opened(".");
}

const stc_tokenizer *sample_qwen(void) {
    return sample_bpe(
        "Ċ Ċ,Ġ Ġ,a a,aa aa,h e,t he,Ġ the,Ã ©",
        "'normalizer': {'type': 'NFC'},"
        "'added_tokens': ['<|im_start|>', '<|im_end|>', '<|begin_of_text|>', '<|eot_id|>',"
        "                 '<|start_header_id|>', '<|end_header_id|>'],"
        "'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': ["
        "  {'type': 'Split', 'behavior': 'Isolated', 'pattern': {'Regex':"
        "   '[^\\\\r\\\\n\\\\p{L}\\\\p{N}]?\\\\p{L}+|\\\\p{N}| "
        "?[^\\\\s\\\\p{L}\\\\p{N}]+[\\\\r\\\\n]*"
        "|\\\\s*[\\\\r\\\\n]+|\\\\s+(?!\\\\S)|\\\\s+'}},"
        "  {'type': 'ByteLevel', 'add_prefix_space': false, 'use_regex': false}]}");
}

void expect_refused(const char *cause) {
    stc_tokenizer *tokenizer = NULL;
    must_refuse(stc_tokenizer_open(".", &tokenizer), with_double_quotes(cause));
    cr_expect_null(tokenizer);
    stc_tokenizer_destroy(tokenizer);
}

// ---- Texts ----

stc_tokens *encoded(const stc_tokenizer *tokenizer, const char *text, stc_framing framing) {
    stc_tokens *tokens = new_tokens();
    must_succeed(stc_tokenizer_encode(tokenizer, text, (int64_t)strlen(text), framing, tokens));
    return tokens;
}

bool same_ids(const stc_tokens *one, const stc_tokens *other) {
    return one->count == other->count &&
           (!one->count || !memcmp(one->ids, other->ids, (size_t)one->count * sizeof *one->ids));
}

char *decoded(const stc_tokenizer *tokenizer, const stc_tokens *tokens, bool skip_special) {
    stc_decoder *decoder = NULL;
    const char *text = NULL;
    int64_t size = 0;
    must_succeed(stc_decoder_create(tokenizer, skip_special, &decoder));
    must_succeed(stc_decoder_feed(decoder, tokens->ids, tokens->count, true, &text, &size));
    cr_expect_eq(size, (int64_t)strlen(text));
    char *copy = formatted("%s", text);
    stc_decoder_destroy(decoder);
    return copy;
}

// The first piece has `first` bytes, and the others have `later`.
static stc_status feed_pieces(stc_encoder *encoder, const char *text, int64_t first, int64_t later,
                              stc_tokens *tokens) {
    tokens->count = 0;
    for (int64_t size = first; *text; text += size, size = (int64_t)strnlen(text, (size_t)later))
        STC_TRY(stc_encoder_feed(encoder, text, size, false, tokens));
    return stc_encoder_feed(encoder, NULL, 0, true, tokens);
}

static void expect_same_in_pieces(const stc_tokenizer *tokenizer, const char *text,
                                  const stc_tokens *whole) {
    stc_encoder *encoder = NULL;
    stc_tokens *tokens = new_tokens();
    int64_t size = (int64_t)strlen(text), cut = 0;
    stc_status status = stc_encoder_create(tokenizer, STC_BARE, &encoder);
    for (; cut <= size && !status; cut++) {
        status = feed_pieces(encoder, text, cut, cut ? size : 1, tokens);
        if (!same_ids(tokens, whole))
            break;
    }
    must_succeed(status);
    cr_expect_gt(cut, size, "'%s' gives other ids when cut at byte %d", text, (int)cut);
    stc_encoder_destroy(encoder);
}

// With `as_words`, a token that starts with ## joins the one before it.
static void expect_spelled(const stc_tokenizer *tokenizer, const char *text, const char *expected,
                           bool as_words) {
    const stc_tokens *tokens = encoded(tokenizer, text, STC_BARE);
    char found[1024] = "";
    for (int64_t index = 0; index < tokens->count; index++) {
        const char *spelling = stc_tokenizer_spelling(tokenizer, tokens->ids[index]);
        bool joins = as_words && strncmp(spelling, "##", 2) == 0;
        snprintf(found + strlen(found), sizeof found - strlen(found), "%s%s",
                 index && !joins ? "|" : "", spelling + (joins ? 2 : 0));
    }
    cr_expect_str_eq(found, expected, "'%s' gives '%s', not '%s'", text, found, expected);
    expect_same_in_pieces(tokenizer, text, tokens);
}

void expect_tokens(const stc_tokenizer *tokenizer, const char *text, const char *spellings) {
    expect_spelled(tokenizer, text, spellings, false);
}

// A WordPiece model that has each expected character, and nothing longer, shows where words start.
void expect_words(const char *normalizer, const char *pre_tokenizer, const char *text,
                  const char *words) {
    char *tokens = scratch_keep(calloc(6 * strlen(words) + 1, 1)), *end = tokens;
    for (const char *at = words; *at;) {
        int32_t point = 0;
        int size = (int)utf8proc_iterate((const uint8_t *)at, -1, &point);
        end += sprintf(end, "%.*s,##%.*s,", size, at, size, at);
        at += size;
    }
    char *changes = formatted("'normalizer': %s, 'pre_tokenizer': %s", normalizer, pre_tokenizer);
    expect_spelled(sample_wordpiece(tokens, changes), text, words, true);
}
