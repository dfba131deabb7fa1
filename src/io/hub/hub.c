// Which commit a name stands for, and which of its files we need.
#include <stagecoach/safetensors.h>
#include <stagecoach/tokenizer.h>

#include "base/memory.h"
#include "base/status.h"
#include "io/hub/download.h"
#include "io/safetensors/weight_index.h"

#include <string.h>

struct stc_hub_snapshot {
    stc_hub_settings settings;
    stc_hub_name name;
    stc_cache cache;
    stc_remote remote;
    stc_status unreachable; // why we have only the cache, or NULL
    bool asked;             // the hub has been asked for the commit
    bool pinned;            // the hub is asked for `commit`, and not for the name's revision
    stc_http_word commit;
    stc_path folder;
};

static const char config_file[] = "config.json";

static bool has(const stc_hub_snapshot *s, const char *file) {
    return stc_cache_has(&s->cache, s->commit.text, file);
}

static bool has_weights(const stc_hub_snapshot *s, const char *commit) {
    return stc_cache_has(&s->cache, commit, STC_WEIGHTS_FILE) ||
           stc_cache_has(&s->cache, commit, STC_WEIGHTS_INDEX) ||
           stc_cache_has(&s->cache, commit, STC_ADAPTER_WEIGHTS);
}

static stc_status explain_not_cached(const stc_hub_snapshot *s, const char *file) {
    if (s->unreachable)
        return stc_fail(stc_status_code(s->unreachable) == STC_INVALID ? STC_INVALID
                                                                       : STC_IO_FAILED,
                        "%s is not in the cache, and the hub cannot give it: %s", file,
                        stc_status_message(s->unreachable));
    return stc_fail(STC_INVALID,
                    "%s is not in the cache %s, and we are to stay offline; unset HF_HUB_OFFLINE, "
                    "or fill the cache with `stagecoach download` where there is a network",
                    file, s->settings.cache.text);
}

// ---- The commit ----

// As in Python, any failure falls back on the cache: a gated model that is there needs no token.
static stc_status fall_back(stc_hub_snapshot *s, stc_status cause) {
    stc_code code = stc_status_code(cause);
    if (code == STC_FAILED || code == STC_OUT_OF_MEMORY)
        return cause;
    s->unreachable = cause;
    return stc_hub_report(&s->settings, (stc_hub_progress){.activity = STC_HUB_UNREACHABLE,
                                                           .file = config_file,
                                                           .cause = stc_status_message(cause)});
}

static stc_status ask_for_commit(stc_hub_snapshot *s, bool retries) {
    stc_remote_file config;
    const char *revision = s->pinned ? s->commit.text : s->name.revision;
    if (!s->remote.http)
        STC_TRY(stc_http_create(&s->settings, &s->remote.http));
    STC_TRY(stc_remote_ask(&s->remote, revision, config_file, retries, &config));
    STC_REQUIRE(config.commit.text[0], "the hub has no such model; check the name");
    STC_REQUIRE(!s->pinned || strcmp(config.commit.text, revision) == 0,
                "the hub offers the commit %s in its place; check HF_ENDPOINT", config.commit.text);
    s->commit = config.commit;
    return STC_OK;
}

static bool is_cached(const stc_hub_snapshot *s) {
    return has(s, config_file) || has(s, STC_ADAPTER_CONFIG) || has(s, stc_tokenizer_files()[0]);
}

// The first request also tells whether the hub is there at all.
static stc_status ask_hub(stc_hub_snapshot *s) {
    if (s->settings.offline || s->asked)
        return STC_OK;
    bool cached = is_cached(s);
    stc_status status = ask_for_commit(s, !cached);
    STC_TRY(status && cached ? fall_back(s, status) : status);
    s->asked = true;
    return STC_OK;
}

// A commit never changes, so the hub has nothing to say of one that the cache has.
static stc_status find_commit(stc_hub_snapshot *s, const char *given) {
    STC_REQUIRE(!given || stc_is_hexadecimal(given, STC_COMMIT_DIGITS),
                "the commit \"%s\" is not %d hexadecimal digits", given, STC_COMMIT_DIGITS);
    const char *revision = given ? given : s->name.revision;
    s->pinned = stc_is_hexadecimal(revision, STC_COMMIT_DIGITS);
    s->commit = stc_cache_commit(&s->cache, revision);
    if (s->settings.offline && !s->commit.text[0])
        return explain_not_cached(s, "it");
    return s->pinned && is_cached(s) ? STC_OK : ask_hub(s);
}

static stc_status start(stc_hub_snapshot *s, const char *name, const stc_hub_options *options) {
    STC_REQUIRE(stc_hub_name_parse(name, &s->name),
                "that is no hub name; give one such as openai-community/gpt2, with @REVISION after "
                "it for a branch, a tag or a commit");
    s->remote = (stc_remote){.settings = &s->settings, .name = &s->name};
    STC_TRY(stc_hub_settings_read(options, &s->settings));
    STC_TRY(stc_path_join("", name, &s->settings.name));
    STC_TRY(stc_cache_locate(s->settings.cache.text, &s->name, &s->cache));
    STC_TRY(find_commit(s, options->commit));
    return stc_path_format(&s->folder, "%s/snapshots/%s", s->cache.folder.text, s->commit.text);
}

stc_status stc_hub_open(const char *name, const stc_hub_options *options,
                        stc_hub_snapshot **out_snapshot) {
    *out_snapshot = NULL;
    stc_hub_snapshot *snapshot = stc_allocate(1, sizeof *snapshot);
    if (!snapshot)
        return stc_out_of_memory();
    stc_status status = start(snapshot, name, options ? options : &(stc_hub_options){0});
    if (status)
        stc_hub_close(snapshot);
    else
        *out_snapshot = snapshot;
    return stc_status_wrap(status, "%s", name);
}

void stc_hub_close(stc_hub_snapshot *snapshot) {
    if (!snapshot)
        return;
    stc_http_destroy(snapshot->remote.http);
    stc_status_free(snapshot->unreachable);
    stc_free(snapshot);
}

const char *stc_hub_folder(const stc_hub_snapshot *snapshot) {
    return snapshot->folder.text;
}

// ---- The files ----

static bool is_online(const stc_hub_snapshot *s) {
    return !s->settings.offline && !s->unreachable;
}

// Asks about a file that the cache does not have. Without the hub, it does not exist.
static stc_status look_up(stc_hub_snapshot *s, const char *name, stc_remote_file *out_file) {
    *out_file = (stc_remote_file){.name = name};
    if (stc_cache_lacks(&s->cache, s->commit.text, name))
        return STC_OK;
    STC_TRY(ask_hub(s));
    if (!is_online(s))
        return STC_OK;
    STC_TRY(stc_remote_ask(&s->remote, s->commit.text, name, true, out_file));
    bool of_this_commit = strcmp(out_file->commit.text, s->commit.text) == 0;
    if (out_file->exists && !of_this_commit)
        return stc_fail(STC_IO_FAILED, "the hub gives %s of another commit than %s; try again",
                        name, s->commit.text);
    if (!out_file->exists && of_this_commit)
        stc_cache_note_lack(&s->cache, s->commit.text, name);
    return STC_OK;
}

static stc_status fetch_if_there(stc_hub_snapshot *s, const char *name) {
    if (has(s, name))
        return STC_OK;
    stc_remote_file file;
    STC_TRY(look_up(s, name, &file));
    return file.exists ? stc_download(&s->remote, &s->cache, &file) : STC_OK;
}

static stc_status fetch_file(stc_hub_snapshot *s, const char *name) {
    STC_TRY(fetch_if_there(s, name));
    if (has(s, name))
        return STC_OK;
    if (!is_online(s) && !stc_cache_lacks(&s->cache, s->commit.text, name))
        return explain_not_cached(s, name);
    return stc_fail(STC_INVALID, "it has no %s, so it is not a whole transformers model", name);
}

// Some adapters come with their base's config.json, and some models with the adapter that was
// merged into them. So an adapter is what has no model's weights.
static stc_status fetch_adapter_config(stc_hub_snapshot *s) {
    if (has(s, STC_ADAPTER_CONFIG) || has(s, STC_WEIGHTS_FILE) || has(s, STC_WEIGHTS_INDEX))
        return STC_OK;
    stc_remote_file config, weights, index;
    STC_TRY(look_up(s, STC_ADAPTER_CONFIG, &config));
    if (!config.exists)
        return STC_OK;
    STC_TRY(look_up(s, STC_WEIGHTS_FILE, &weights));
    STC_TRY(look_up(s, STC_WEIGHTS_INDEX, &index));
    return weights.exists || index.exists ? STC_OK : fetch_file(s, STC_ADAPTER_CONFIG);
}

static stc_status fetch_config(stc_hub_snapshot *s) {
    STC_TRY(fetch_if_there(s, config_file));
    STC_TRY(fetch_adapter_config(s));
    return has(s, STC_ADAPTER_CONFIG) ? STC_OK : fetch_file(s, config_file);
}

// A file that we do not read, but pass on to an export. A cache that only others may write serves
// without it.
static stc_status fetch_extra(stc_hub_snapshot *s, const char *name) {
    return stc_cache_is_read_only(&s->cache) ? STC_OK : fetch_if_there(s, name);
}

static stc_status fetch_licence(stc_hub_snapshot *s) {
    static const char *const names[] = {"LICENSE",    "LICENSE.txt", "LICENSE.md",   "NOTICE",
                                        "NOTICE.txt", "NOTICE.md",   "USE_POLICY.md"};
    for (int index = 0; index < STC_COUNT(names); index++)
        STC_TRY(fetch_extra(s, names[index]));
    return STC_OK;
}

// tokenizer.json comes last, so a folder that has it does not lack a file that changes its meaning.
static stc_status fetch_tokenizer(stc_hub_snapshot *s) {
    const char *const *files = stc_tokenizer_files();
    STC_TRY(fetch_if_there(s, "generation_config.json"));
    for (const char *const *file = files + 1; *file; file++)
        STC_TRY(strstr(*file, ".model") ? fetch_extra(s, *file) : fetch_if_there(s, *file));
    if (has(s, "chat_template.jinja")) // beside which transformers saves the named ones
        STC_TRY(fetch_extra(s, "additional_chat_templates/tool_use.jinja"));
    STC_TRY(fetch_if_there(s, files[0]));

    // Another client may have fetched tokenizer.json alone, which would lose the special tokens.
    static const char settings[] = "tokenizer_config.json";
    bool known = has(s, settings) || stc_cache_lacks(&s->cache, s->commit.text, settings);
    return s->unreachable && has(s, files[0]) && !known ? explain_not_cached(s, settings) : STC_OK;
}

static stc_status fetch_shards(stc_hub_snapshot *s) {
    stc_path path;
    stc_weight_index index;
    STC_TRY(stc_path_join(s->folder.text, STC_WEIGHTS_INDEX, &path));
    STC_TRY(stc_weight_index_open(path.text, &index));
    stc_status status = STC_OK;
    for (int at = 0; at < index.file_count && !status; at++)
        status = fetch_file(s, index.files[at]);
    stc_weight_index_close(&index);
    return status;
}

// The weights come last, so a folder that has them does not lack the record of their base.
static stc_status fetch_adapter(stc_hub_snapshot *s) {
    STC_TRY(fetch_if_there(s, STC_ADAPTER_BASE));
    STC_TRY(fetch_if_there(s, STC_ADAPTER_WEIGHTS));
    if (has(s, STC_ADAPTER_WEIGHTS))
        return STC_OK;
    STC_REQUIRE(!is_online(s),
                "it has no " STC_ADAPTER_WEIGHTS ", and we do not read pickles; load "
                "the adapter with PEFT, and write it again with save_pretrained");
    return explain_not_cached(s, STC_ADAPTER_WEIGHTS);
}

static stc_status fetch_weights(stc_hub_snapshot *s) {
    STC_TRY(fetch_if_there(s, STC_WEIGHTS_FILE));
    if (has(s, STC_WEIGHTS_FILE))
        return STC_OK;
    STC_TRY(fetch_if_there(s, STC_WEIGHTS_INDEX));
    if (has(s, STC_WEIGHTS_INDEX))
        return fetch_shards(s);
    if (has(s, STC_ADAPTER_CONFIG))
        return fetch_adapter(s);

    static const char *const pickles[] = {"pytorch_model.bin", "pytorch_model.bin.index.json"};
    for (int index = 0; index < STC_COUNT(pickles); index++) {
        stc_remote_file pickle;
        STC_TRY(look_up(s, pickles[index], &pickle));
        STC_REQUIRE(!pickle.exists && !has(s, pickles[index]),
                    "it has only %s, and we do not read pickles; load the model with transformers, "
                    "and write it again with save_pretrained",
                    pickles[index]);
    }
    return is_online(s) ? stc_fail(STC_INVALID, "it has no " STC_WEIGHTS_FILE " or index of such")
                        : explain_not_cached(s, STC_WEIGHTS_FILE);
}

// A revision keeps its old commit until the new one has weights too, so that a download which is
// cut off does not take a whole model from those who work offline.
static stc_status record_commit(const stc_hub_snapshot *s, int parts) {
    stc_http_word old = stc_cache_commit(&s->cache, s->name.revision);
    if (!is_online(s) || (has_weights(s, old.text) && !(parts & STC_HUB_WEIGHTS)))
        return STC_OK;
    return stc_cache_set_commit(&s->cache, s->name.revision, s->commit.text);
}

static stc_status fetch(stc_hub_snapshot *s, int parts) {
    if (parts & STC_HUB_CONFIG)
        STC_TRY(fetch_config(s));
    if (parts & STC_HUB_TOKENIZER)
        STC_TRY(fetch_tokenizer(s));
    if (parts & STC_HUB_WEIGHTS) {
        STC_TRY(fetch_weights(s));
        STC_TRY(fetch_licence(s));
    }
    return record_commit(s, parts);
}

// The hub got one attempt because the cache seemed to have the model. It gets all of them now.
static stc_status fetch_after_all(stc_hub_snapshot *s, int parts) {
    stc_status_free(s->unreachable);
    s->pinned = true;
    s->unreachable = ask_for_commit(s, true);
    if (stc_status_code(s->unreachable) == STC_FAILED)
        return stc_status_copy(s->unreachable);
    return fetch(s, parts);
}

stc_status stc_hub_fetch(stc_hub_snapshot *snapshot, int parts) {
    stc_status status = fetch(snapshot, parts);
    if (status && stc_status_code(snapshot->unreachable) == STC_TIMED_OUT) {
        stc_status_free(status);
        status = fetch_after_all(snapshot, parts);
    }
    return stc_status_wrap(status, "%s", snapshot->settings.name.text);
}
