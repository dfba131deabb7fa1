#include "cli/inputs/chat_template.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <string.h>

static const char saved_name[] = "chat_template.jinja";

bool chat_template_is_file(const settings *s) {
    for (int index = 0; s->chat_template && option_chat_template_at(index); index++)
        if (strcmp(s->chat_template, option_chat_template_at(index)) == 0)
            return false;
    return s->chat_template != NULL;
}

const char *chat_template_name(const settings *s) {
    return chat_template_is_file(s) ? NULL : s->chat_template;
}

static stc_status read_saved(engine *e) {
    stc_path path;
    STC_TRY(stc_path_join(stc_saved_attachments(e->resumed.step), saved_name, &path));
    return stc_tokenizer_read_chat_template(e->tokenizer, path.text);
}

// A family's name may give the own template of a --tokenizer, where the run had the plain one.
static bool may_replace_saved(const engine *e, const settings *s) {
    return chat_template_name(s) && e->resumed.named_tokenizer && !e->resumed.named_template &&
           stc_tokenizer_chat_template(e->tokenizer) &&
           stc_path_holds(stc_saved_attachments(e->resumed.step), saved_name);
}

stc_status chat_template_read(engine *e, const settings *s) {
    if (e->tokenizer && may_replace_saved(e, s))
        return read_saved(e);
    // An engine that is only for shapes has no step, and the file may be gone.
    if (!e->tokenizer || !chat_template_is_file(s) || (e->has_no_text && s->resume))
        return STC_OK;
    if (e->resumed.step && !e->resumed.named_template)
        return read_saved(e);
    stc_path_kind kind = stc_path_look(s->chat_template);
    if (kind == STC_PATH_MISSING || kind == STC_PATH_FOLDER)
        return stc_fail(STC_INVALID,
                        "--chat-template: %s is no file; give chatml, llama3, or a file of Jinja "
                        "such as a model's chat_template.jinja",
                        s->chat_template);
    return stc_status_wrap(stc_tokenizer_read_chat_template(e->tokenizer, s->chat_template),
                           "--chat-template");
}

// Jinja drops a last line end, which an editor may add.
uint64_t chat_template_digest(const stc_tokenizer *tokenizer) {
    const char *text = tokenizer ? stc_tokenizer_chat_template(tokenizer) : NULL;
    size_t size = text ? strlen(text) : 0;
    return size ? XXH3_64bits(text, size - (text[size - 1] == '\n')) : 0;
}
