// Conversations as token ids, laid out as a model's own chat template lays them out. We run no
// Jinja: a template is one that we know by its whole text, or it is refused.
#ifndef STAGECOACH_CHAT_H
#define STAGECOACH_CHAT_H

#include <stagecoach/tokenizer.h>

STC_BEGIN_DECLARATIONS

// A template, bound to a tokenizer that it borrows. Any number of threads may use one at once.
typedef struct stc_chat stc_chat;

typedef struct stc_chat_options {
    // NULL for the tokenizer's own. "chatml" and "llama3" give that too if we know it as one of
    // their family, and otherwise the family's plain format, with no default system prompt.
    const char *template_name;

    // For the header of Llama 3.1 and 3.2, as "26 Jul 2024". NULL for the template's own, which
    // under Llama 3.2 is today.
    const char *date;
} stc_chat_options;

// `options` may be NULL. It fails if no template is named and the tokenizer has none that we know,
// so call it only once there is a chat to lay out.
STC_MUST_USE stc_status stc_chat_create(const stc_tokenizer *tokenizer,
                                        const stc_chat_options *options, stc_chat **out_chat);
void stc_chat_destroy(stc_chat *chat);

// The family: "chatml" or "llama3".
const char *stc_chat_name(const stc_chat *chat);

// The date in its header, or NULL if it has none. A resumed run passes it back in the options.
const char *stc_chat_date(const stc_chat *chat);

// The token at which generation stops, or STC_NO_TOKEN if the tokenizer spells it with several.
int32_t stc_chat_end_of_turn(const stc_chat *chat);

// The text that ends a turn, as "<|im_end|>". Where it is no one token, generation stops at this.
const char *stc_chat_end_of_turn_text(const stc_chat *chat);

// The texts that set turns apart, as "<|im_start|>", and then NULL. A model that is to learn the
// format needs each as one token, which stc_tokenizer_extend gives.
const char *const *stc_chat_markers(const stc_chat *chat);

// After stc_tokenizer_save, makes this the template of the tokenizer in `folder`, for us and for
// transformers. If it is the tokenizer's own, nothing changes.
STC_MUST_USE stc_status stc_chat_save(const stc_chat *chat, const char *folder);

// As the tokenizer's digest, and it covers the format too.
uint64_t stc_chat_digest(const stc_chat *chat);

typedef struct stc_message {
    const char *role; // "system", "user" or "assistant"; any other is refused
    const char *content;
    int64_t size;          // of `content`
    const char *reasoning; // an assistant's reasoning_content, which only Qwen3 lays out, or NULL
} stc_message;

// The label of a token that is not scored.
#define STC_NOT_SCORED (-100)

// Appends a conversation's ids to `tokens`, or nothing if it fails. A `generation_prompt` opens a
// turn for the assistant at the end. `labels` may be NULL; it gets one label for each id, which is
// that id within an assistant's turn and at its end-of-turn token, and else STC_NOT_SCORED.
STC_MUST_USE stc_status stc_chat_encode(const stc_chat *chat, const stc_message *messages,
                                        int64_t count, bool generation_prompt, stc_tokens *tokens,
                                        stc_tokens *labels);

STC_END_DECLARATIONS

#endif
