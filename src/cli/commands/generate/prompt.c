#include "cli/commands/generate/prompt.h"

#include "cli/inputs/chat_template.h"

#include <string.h>

static stc_status add_stop(prompt *p, int32_t token) {
    return token < 0 ? STC_OK : stc_tokens_append(&p->stops, &token, 1);
}

stc_chat_options prompt_chat_options(const settings *s) {
    return (stc_chat_options){.template_name = chat_template_name(s)};
}

stc_status prompt_open_chat(prompt *p, const engine *e, const settings *s) {
    if (p->chat)
        return STC_OK;
    stc_chat_options options = prompt_chat_options(s);
    STC_TRY(stc_chat_create(e->tokenizer, &options, &p->chat));
    if (stc_chat_end_of_turn(p->chat) == STC_NO_TOKEN && *stc_chat_end_of_turn_text(p->chat))
        p->stop_text = stc_chat_end_of_turn_text(p->chat);
    return add_stop(p, stc_chat_end_of_turn(p->chat));
}

static stc_status encode_chat(prompt *p, const engine *e, const settings *s, prompt_text given) {
    stc_message turns[2];
    int count = 0;
    if (given.system)
        turns[count++] = (stc_message){
            .role = "system", .content = given.system, .size = (int64_t)strlen(given.system)};
    turns[count++] = (stc_message){.role = "user", .content = given.text, .size = given.size};
    STC_TRY(prompt_open_chat(p, e, s));
    return stc_chat_encode(p->chat, turns, count, true, &p->ids, NULL);
}

static stc_status check_plain(const settings *s) {
    if (s->system || s->chat_template)
        return stc_fail(STC_INVALID, "--%s does nothing alone; add --chat",
                        s->system ? "system" : "chat-template");
    return STC_OK;
}

stc_status prompt_encode_text(prompt *p, const engine *e, const settings *s, prompt_text given) {
    if (s->chat)
        return encode_chat(p, e, s, given);
    STC_TRY(check_plain(s));
    if (given.system)
        return stc_fail(STC_INVALID,
                        "a system prompt has no place before a plain text; add --chat");
    return stc_tokenizer_encode(e->tokenizer, given.text, given.size, STC_FRAMED, &p->ids);
}

stc_status prompt_encode(prompt *p, const engine *e, const settings *s, const char *flag) {
    STC_TRY(engine_need_tokenizer(e, flag));
    if (s->chat && !s->prompt)
        return stc_fail(STC_INVALID, "--chat needs something to reply to; add %s", flag);
    if (!s->chat)
        STC_TRY(check_plain(s));
    const char *text = s->prompt ? s->prompt : "";
    stc_status status =
        prompt_encode_text(p, e, s, (prompt_text){text, (int64_t)strlen(text), s->system});
    return stc_status_wrap(status, "%s", s->chat ? "--chat" : flag);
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
    stc_chat_destroy(p->chat);
}
