// Conversations as token ids, laid out by running a model's own chat template as transformers does.
#ifndef STAGECOACH_CHAT_H
#define STAGECOACH_CHAT_H

#include <stagecoach/tokenizer.h>

STC_BEGIN_DECLARATIONS

// A template, bound to a tokenizer that it borrows. Any number of threads may use one at once.
typedef struct stc_chat stc_chat;

typedef struct stc_chat_options {
    // NULL for the tokenizer's own. "chatml" and "llama3" give that too if it starts and ends a
    // reply as they do, and otherwise the family's plain format, with no default system prompt.
    const char *template_name;

    // For a template that writes a date, as "26 Jul 2024". NULL for the template's own, which is
    // today if it calls strftime_now. The time is always 00:00.
    const char *date;
} stc_chat_options;

// The text of the tokenizer's own template, or NULL.
const char *stc_tokenizer_chat_template(const stc_tokenizer *tokenizer);

// Makes the Jinja in a file the tokenizer's only template, which is then saved with it. A failure
// changes nothing. No other thread may be using the tokenizer.
STC_MUST_USE stc_status stc_tokenizer_read_chat_template(stc_tokenizer *tokenizer,
                                                         const char *path);

// `options` may be NULL. It fails if no template is named and the tokenizer has none that we can
// run, so call it only once there is a chat to lay out.
STC_MUST_USE stc_status stc_chat_create(const stc_tokenizer *tokenizer,
                                        const stc_chat_options *options, stc_chat **out_chat);
void stc_chat_destroy(stc_chat *chat);

// The family: "chatml" or "llama3", or else "custom".
const char *stc_chat_name(const stc_chat *chat);

// The date in its header, or NULL if it has none. A resumed run passes it back in the options.
const char *stc_chat_date(const stc_chat *chat);

// The token at which generation stops, or STC_NO_TOKEN if the tokenizer spells it with several.
int32_t stc_chat_end_of_turn(const stc_chat *chat);

// The text that ends a turn, as "<|im_end|>". Where it is no one token, generation stops at this.
// It is empty if the template has none.
const char *stc_chat_end_of_turn_text(const stc_chat *chat);

// The token that ends a turn of calls where that is not the end of other turns, or STC_NO_TOKEN.
int32_t stc_chat_end_of_calls(const stc_chat *chat);

// The texts that set turns apart, as "<|im_start|>", and then NULL. A model that is to learn the
// format needs each as one token, which stc_tokenizer_extend gives. Those of a "custom" template,
// and the text above, last only as long as the chat.
const char *const *stc_chat_markers(const stc_chat *chat);

// After stc_tokenizer_save, makes this the template of the tokenizer in `folder`, for us and for
// transformers. If it is the tokenizer's own, nothing changes.
STC_MUST_USE stc_status stc_chat_save(const stc_chat *chat, const char *folder);

// As the tokenizer's digest, and it covers the template and its date too.
uint64_t stc_chat_digest(const stc_chat *chat);

typedef struct stc_message {
    const char *role; // "system", "user" or "assistant"; any other is refused
    const char *content;
    int64_t size;          // of `content`
    const char *reasoning; // an assistant's reasoning_content, which some templates write, or NULL
} stc_message;

// The label of a token that is not scored.
#define STC_NOT_SCORED (-100)

// Appends a conversation's ids to `tokens`, or nothing if it fails. A `generation_prompt` opens a
// turn for the assistant at the end. `labels` may be NULL; it gets one label for each id, which is
// that id within an assistant's turn and at its end-of-turn token, and else STC_NOT_SCORED. Where
// only the next turn's header ends a reply, a last reply gets that header.
STC_MUST_USE stc_status stc_chat_encode(const stc_chat *chat, const stc_message *messages,
                                        int64_t count, bool generation_prompt, stc_tokens *tokens,
                                        stc_tokens *labels);

// The same for a JSON object with "messages", and optionally "tools", "documents" and
// "chat_template_kwargs". Messages may have "tool_calls", the role "tool", and any other keys. A
// tool, a call or a result that the template would leave out is refused, but "tools" are ignored if
// it never reads them.
STC_MUST_USE stc_status stc_chat_encode_json(const stc_chat *chat, const char *json, int64_t size,
                                             bool generation_prompt, stc_tokens *tokens,
                                             stc_tokens *labels);

STC_END_DECLARATIONS

#endif
