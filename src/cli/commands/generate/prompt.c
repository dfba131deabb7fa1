#include "cli/commands/generate/prompt.h"

#include <string.h>

static stc_status add_stop(prompt *p, int32_t token) {
    return token < 0 ? STC_OK : stc_tokens_append(&p->stops, &token, 1);
}

static stc_message message_of(const char *role, const char *content) {
    return (stc_message){.role = role, .content = content, .size = (int64_t)strlen(content)};
}

static stc_status encode_chat(prompt *p, const engine *e, const settings *s) {
    stc_message turns[2];
    int count = 0;
    if (s->system)
        turns[count++] = message_of("system", s->system);
    turns[count++] = message_of("user", s->prompt);
    stc_chat *chat = NULL;
    stc_chat_options options = {.template_name = s->chat_template};
    STC_TRY(stc_chat_create(e->tokenizer, &options, &chat));
    stc_status status = stc_chat_encode(chat, turns, count, true, &p->ids, NULL);
    if (!status)
        status = add_stop(p, stc_chat_end_of_turn(chat));
    if (stc_chat_end_of_turn(chat) == STC_NO_TOKEN)
        p->stop_text = stc_chat_end_of_turn_text(chat);
    stc_chat_destroy(chat);
    return status;
}

stc_status prompt_encode(prompt *p, const engine *e, const settings *s, const char *flag) {
    STC_TRY(engine_need_tokenizer(e, flag));
    if (s->chat && !s->prompt)
        return stc_fail(STC_INVALID, "--chat needs something to reply to; add %s", flag);
    if (s->chat)
        return stc_status_wrap(encode_chat(p, e, s), "--chat");
    if (s->system || s->chat_template)
        return stc_fail(STC_INVALID, "--%s does nothing alone; add --chat",
                        s->system ? "system" : "chat-template");
    const char *text = s->prompt ? s->prompt : "";
    stc_status status =
        stc_tokenizer_encode(e->tokenizer, text, (int64_t)strlen(text), STC_FRAMED, &p->ids);
    return stc_status_wrap(status, "%s", flag);
}

// As in transformers, config.json speaks only where there are no generation settings.
static stc_status add_configured_stops(prompt *p, const stc_language_model *model) {
    static const char key[] = "eos_token_id", settings_file[] = "generation_config.json";
    bool takes_the_bases = model->lora_rank && !stc_path_holds(model->folder.text, settings_file);
    const char *folder = takes_the_bases ? model->base_folder.text : model->folder.text;
    if (!*folder)
        return STC_OK;
    stc_path path;
    STC_TRY(stc_path_join(folder, settings_file, &path));
    if (stc_path_look(path.text) == STC_PATH_MISSING)
        STC_TRY(stc_path_join(folder, "config.json", &path));
    stc_config *config = NULL;
    STC_TRY(stc_config_read(path.text, &config));
    stc_status status = STC_OK;
    for (int index = 0; !status && stc_config_token(config, key, index) >= 0; index++)
        status = add_stop(p, stc_config_token(config, key, index));
    stc_config_destroy(config);
    return status;
}

stc_status prompt_add_stops(prompt *p, const engine *e, const settings *s) {
    STC_TRY(add_stop(p, stc_tokenizer_role(e->tokenizer, STC_TOKEN_END)));
    if (GIVEN(s, tokenizer) || stc_tokenizer_is_bytes(e->tokenizer))
        return STC_OK; // the files' ids may be those of another tokenizer
    return add_configured_stops(p, &e->language_model);
}

bool prompt_stops_at(const prompt *p, int32_t token) {
    for (int64_t at = 0; at < p->stops.count; at++)
        if (p->stops.ids[at] == token)
            return true;
    return false;
}

void prompt_clear(prompt *p) {
    stc_tokens_clear(&p->ids);
    stc_tokens_clear(&p->stops);
}
