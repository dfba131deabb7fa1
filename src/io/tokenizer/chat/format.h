// The chat templates that we know, each as the few facts in which it differs from the others.
#ifndef STC_IO_TOKENIZER_CHAT_FORMAT_H
#define STC_IO_TOKENIZER_CHAT_FORMAT_H

#include <stagecoach/chat.h>

// A turn is: role_start, the role, role_end, the content, end_of_turn, after_turn.
typedef struct stc_chat_family {
    const char *name;
    const char *role_start, *role_end, *end_of_turn, *after_turn;
    const char *markers[4]; // the special tokens within those, and then NULL
    bool begins_with_token; // the tokenizer's STC_TOKEN_BEGIN
    bool trims;             // white space around a content
    const char *jinja;      // the template of the family's plain format
} stc_chat_family;

typedef struct stc_chat_format {
    const char *name;
    const stc_chat_family *family;
    const char *default_system; // the content of a first turn, if that is not the system's
    const char *date;           // in a header of the system's turn; "" for today's
    const char *prompt_end;     // follows the header of a generation prompt
    bool thinks;                // the turns after the last question hold a <think> block
    bool always_prompts;        // it opens an assistant's turn at the end, asked or not
    uint64_t fingerprints[4];   // of the templates that lay a chat out so
} stc_chat_format;

// Each gives NULL if there is none. A family's plain format has the family's name.
const stc_chat_format *stc_chat_format_named(const char *name);
const stc_chat_format *stc_chat_format_of(const char *template_text);

// Equal for two templates only if they differ in no more than Jinja ignores: the spacing within
// tags, the kind of quotes, the spelling of line ends, and a last line end.
uint64_t stc_template_fingerprint(const char *template_text);

STC_MUST_USE stc_status stc_chat_create_as(const stc_tokenizer *tokenizer,
                                           const stc_chat_format *format, const char *date,
                                           stc_chat **out_chat);

#endif
