#include "io/tokenizer/chat/format.h"

#include <stagecoach/random.h>

#include <string.h>

static const stc_chat_family chatml = {
    .name = "chatml",
    .role_start = "<|im_start|>",
    .role_end = "\n",
    .end_of_turn = "<|im_end|>",
    .after_turn = "\n",
    .markers = {"<|im_start|>", "<|im_end|>"},
    .jinja = "{% for message in messages %}"
             "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>' + "
             "'\\n' }}"
             "{% endfor %}"
             "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}",
};

static const stc_chat_family llama3 = {
    .name = "llama3",
    .role_start = "<|start_header_id|>",
    .role_end = "<|end_header_id|>\n\n",
    .end_of_turn = "<|eot_id|>",
    .after_turn = "",
    .markers = {"<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"},
    .begins_with_token = true,
    .trims = true,
    .jinja = "{{ bos_token }}{% for turn in messages %}"
             "{{ '<|start_header_id|>' + turn.role + '<|end_header_id|>\\n\\n' }}"
             "{{ turn.content | trim }}<|eot_id|>"
             "{% endfor %}{% if add_generation_prompt %}"
             "{{ '<|start_header_id|>assistant<|end_header_id|>\\n\\n' }}{% endif %}",
};

// The refusal of a template gives its fingerprint. Before adding one here, hold it against
// transformers in tests/parity/tokens_chats.py.
static const stc_chat_format formats[] = {
    {"chatml", &chatml,
     .fingerprints = {0x1f99c7b1abbcfc7a, 0x3eb7da0024d998a2, 0xf951e71f3188b3db}},
    {"SmolLM2", &chatml, "You are a helpful AI assistant named SmolLM, trained by Hugging Face",
     .fingerprints = {0x6aece1bcbb96d881}},
    {"Qwen2 base", &chatml, "You are a helpful assistant", .fingerprints = {0x777525a9647bb19a}},
    {"Qwen2, Qwen2.5 base", &chatml, "You are a helpful assistant.",
     .fingerprints = {0x709f6eb3d869022d, 0x12f73ff699614fb9}},
    {"Qwen2.5", &chatml, "You are Qwen, created by Alibaba Cloud. You are a helpful assistant.",
     .fingerprints = {0x3bd45b9b8761b0ce, 0xe4945e4a2539e588}},
    {"Qwen3", &chatml, .thinks = true,
     .fingerprints = {0xd2d44cdbd6d1e475, 0x397da9441453d5fa, 0x62e730fcbeb8fb22}},
    {"Qwen3 Thinking", &chatml, .thinks = true, .prompt_end = "<think>\n",
     .fingerprints = {0x8ba635cee885ff12}},
    {"llama3", &llama3, .fingerprints = {0xce4ff654d74ec940, 0x69ab0dcb2ea76b5a}},
    {"Llama 3, as first published", &llama3, .always_prompts = true,
     .fingerprints = {0x4fa0f4e8803c9048}},
    {"Llama 3.1", &llama3, "", "26 Jul 2024", .fingerprints = {0x29e933a9e6303821}},
    {"Llama 3.2", &llama3, "", "", .fingerprints = {0x4b608c76eea51285}},
};

const stc_chat_format *stc_chat_format_named(const char *name) {
    for (int index = 0; index < STC_COUNT(formats); index++)
        if (strcmp(formats[index].name, name) == 0)
            return &formats[index];
    return NULL;
}

const stc_chat_format *stc_chat_format_of(const char *template_text) {
    uint64_t fingerprint = stc_template_fingerprint(template_text);
    for (int index = 0; index < STC_COUNT(formats); index++)
        for (int place = 0; place < STC_COUNT(formats->fingerprints); place++)
            if (fingerprint && formats[index].fingerprints[place] == fingerprint)
                return &formats[index];
    return NULL;
}

// ---- Fingerprints ----

typedef struct scan {
    const char *at;
    uint64_t digest;
} scan;

// Symbols beyond the bytes.
enum { QUOTE = 256, ESCAPE };

static void note(scan *s, int symbol) {
    s->digest = stc_random_derive(s->digest, (uint64_t)symbol);
}

static bool skip(scan *s, const char *text) {
    bool there = strncmp(s->at, text, strlen(text)) == 0;
    s->at += there ? strlen(text) : 0;
    return there;
}

static int next(scan *s) {
    return skip(s, "\r\n") ? '\n' : (uint8_t)*s->at++;
}

static void scan_string(scan *s) {
    int quote = next(s);
    note(s, QUOTE);
    while (*s->at) {
        int symbol = next(s);
        if (symbol == quote)
            symbol = QUOTE;
        if (symbol == '\\' && *s->at) {
            symbol = next(s);
            if (symbol == 'n')
                symbol = '\n';
            else if (symbol != '\'' && symbol != '"')
                note(s, ESCAPE);
        }
        note(s, symbol);
        if (symbol == QUOTE)
            return;
    }
}

// Two neighbours of the same kind, other than 0, would be one word or operator with no space.
static int kind_of(char byte) {
    if (byte && strchr("=!<>*/+-{}%", byte))
        return 1;
    return byte && strchr("'\"()[]|,:", byte) ? 0 : 2;
}

static void scan_tag(scan *s, const char *closing) {
    while (*s->at && !skip(s, closing)) {
        size_t spaces = strspn(s->at, " \t\r\n");
        if (spaces) {
            if (kind_of(s->at[-1]) && kind_of(s->at[-1]) == kind_of(s->at[spaces]))
                note(s, ' ');
            s->at += spaces;
        } else if (*s->at == '\'' || *s->at == '"') {
            scan_string(s);
        } else {
            note(s, next(s));
        }
    }
}

uint64_t stc_template_fingerprint(const char *template_text) {
    scan s = {.at = template_text};
    skip(&s, "\xef\xbb\xbf");
    while (*s.at && strcmp(s.at, "\n") != 0 && strcmp(s.at, "\r\n") != 0) {
        const char *closing = skip(&s, "{{") ? "}}" : skip(&s, "{%") ? "%}" : NULL;
        if (closing) {
            note(&s, ESCAPE + *closing);
            scan_tag(&s, closing);
            note(&s, strncmp(s.at - 2, closing, 2) == 0 ? ESCAPE + *closing : ESCAPE);
        } else {
            note(&s, next(&s));
        }
    }
    return s.digest;
}
