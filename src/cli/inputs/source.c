#include "cli/inputs/source.h"

#include "cli/options/choices.h"
#include "cli/output/console.h"
#include "cli/output/paths.h"
#include "cli/output/progress.h"

#include <stagecoach/consensus.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

// ---- Commits ----

// A branch may move at any time, so the commit that a name first stood for is kept. A command has
// two names at most: the model's and the tokenizer's.
static struct {
    char name[512];
    char commit[48];
} resolved[2];

static const char *commit_of(const char *name) {
    for (int index = 0; index < STC_COUNT(resolved); index++)
        if (*name && strcmp(resolved[index].name, name) == 0)
            return resolved[index].commit;
    return NULL;
}

static void note_commit(const char *name, const char *snapshot_folder) {
    int index = resolved[0].name[0] ? 1 : 0;
    if (commit_of(name))
        return;
    snprintf(resolved[index].name, sizeof resolved[index].name, "%s", name);
    snprintf(resolved[index].commit, sizeof resolved[index].commit, "%s",
             strrchr(snapshot_folder, '/') + 1);
}

stc_status source_open_in_turns(stc_group *world, const settings *s,
                                stc_status (*open)(void *context), void *context) {
    static const char what[] = "opening the model";
    bool names_the_hub =
        stc_hub_is_name(s->model) || (s->tokenizer && stc_hub_is_name(s->tokenizer));
    STC_TRY(stc_group_any(world, what, &names_the_hub));
    if (!world || !names_the_hub)
        return stc_group_run_patiently(world, what, open, context);

    STC_TRY(stc_group_run_on_rank_0(world, what, open, context));
    STC_TRY(stc_group_share(world, "the commits on the hub", resolved, sizeof resolved));
    bool is_first_on_machine = stc_group_local_rank(world) == 0;
    STC_TRY(stc_group_run_patiently(
        world, what, is_first_on_machine && stc_group_rank(world) != 0 ? open : NULL, context));
    return stc_group_run_patiently(world, what, is_first_on_machine ? NULL : open, context);
}

// ---- Downloads ----

typedef struct download {
    const stc_group *world;
    const char *name;
    meter meter;
    stc_hub_activity told; // the last, since some are reported again and again
} download;

static bool show_download(void *context, const stc_hub_progress *news) {
    download *shown = context;
    bool fresh = news->activity != shown->told;
    shown->told = news->activity;
    if (news->activity == STC_HUB_DOWNLOADING)
        meter_show(&shown->meter, news->file, news->bytes, news->size);
    else
        meter_finish(&shown->meter);
    if (news->activity == STC_HUB_DOWNLOADED)
        console_note("fetched %s/%s, %s", news->name, news->file,
                     stc_format_bytes(news->size).text);
    if (fresh && news->activity == STC_HUB_WAITING)
        console_note("waiting for another process, which is fetching %s", news->file);
    if (fresh && news->activity == STC_HUB_RETRYING)
        console_warn("%s; trying again", news->cause);
    if (fresh && news->activity == STC_HUB_UNREACHABLE)
        console_warn("%s; using the copy of %s in the cache", news->cause, news->name);
    return !stc_group_has_failed(shown->world);
}

static stc_hub_options hub_options(download *shown) {
    return (stc_hub_options){
        .progress = show_download, .context = shown, .commit = commit_of(shown->name)};
}

stc_status source_fetch(const stc_group *world, const char *name, int parts, stc_path *out_folder) {
    download shown = {.world = world, .name = name};
    stc_hub_options options = hub_options(&shown);
    stc_hub_snapshot *snapshot = NULL;
    stc_status status = stc_hub_open(name, &options, &snapshot);
    if (!status)
        status = stc_hub_fetch(snapshot, parts);
    if (!status)
        status = stc_path_join("", stc_hub_folder(snapshot), out_folder);
    if (!status)
        note_commit(name, out_folder->text);
    stc_hub_close(snapshot);
    return status;
}

// ---- Models ----

bool source_is_at_hand(const char *name) {
    for (int index = 0; stc_language_model_preset(index); index++)
        if (strcmp(stc_language_model_preset(index), name) == 0)
            return true;
    return strcmp(name, "bytes") == 0 || stc_path_look(name) != STC_PATH_MISSING;
}

static stc_status check_model_exists(const char *name) {
    suggestion best = {.typed = name};
    for (int index = 0; stc_language_model_preset(index); index++) {
        if (strcmp(stc_language_model_preset(index), name) == 0)
            return STC_OK;
        suggestion_consider(&best, stc_language_model_preset(index));
    }
    if (stc_path_look(name) != STC_PATH_MISSING || stc_hub_is_name(name))
        return STC_OK;
    if (best.word.text[0] && !strpbrk(name, "./"))
        return stc_fail(STC_INVALID, "--model %s: there is no such preset; did you mean %s?", name,
                        best.word.text);
    return stc_fail(STC_INVALID,
                    "--model %s: there is no such file or folder; give tiny, small, a config.json, "
                    "a Hugging Face folder, or a hub name such as gpt2 or Qwen/Qwen2.5-0.5B",
                    name);
}

stc_status source_open(const stc_group *world, const char *name, stc_language_model_options options,
                       stc_language_model *out_model) {
    download shown = {.world = world, .name = name};
    options.hub = hub_options(&shown);
    return stc_language_model_open(name, &options, out_model);
}

stc_status source_open_model(const stc_group *world, const char *name,
                             stc_language_model_options options, stc_language_model *out_model) {
    if (!options.saved)
        STC_TRY(check_model_exists(name));
    STC_TRY(stc_status_wrap(source_open(world, name, options, out_model), "--model"));
    if (!options.saved && stc_hub_is_name(name))
        note_commit(name, out_model->adapter_folder.text[0] ? out_model->adapter_folder.text
                                                            : out_model->folder.text);
    return STC_OK;
}

stc_status source_is_adapter(const stc_group *world, const char *name, bool *out_is_adapter) {
    stc_path folder;
    STC_TRY(stc_hub_is_name(name) ? source_fetch(world, name, STC_HUB_CONFIG, &folder)
                                  : stc_path_join("", name, &folder));
    *out_is_adapter = stc_language_model_is_adapter(folder.text);
    return STC_OK;
}

// ---- Tokenizers ----

stc_status source_open_tokenizer(const stc_group *world, const char *name,
                                 stc_tokenizer **out_tokenizer) {
    stc_path folder;
    if (stc_hub_is_name(name)) {
        STC_TRY(
            stc_status_wrap(source_fetch(world, name, STC_HUB_TOKENIZER, &folder), "--tokenizer"));
        name = folder.text;
    } else if (strcmp(name, "bytes") != 0 && stc_path_look(name) == STC_PATH_MISSING) {
        return stc_fail(STC_INVALID,
                        "--tokenizer %s: there is no such file or folder; give bytes, a "
                        "tokenizer.json, a folder with one, or a hub name such as gpt2",
                        name);
    }
    return stc_status_wrap(stc_tokenizer_open(name, out_tokenizer), "--tokenizer");
}

bool source_has_a_tokenizer(const char *folder) {
    for (const char *const *file = stc_tokenizer_files(); *file; file++)
        if (stc_path_holds(folder, *file))
            return true;
    return false;
}

// Weights that were trained on other tokens give nonsense on bytes, and nothing else would tell.
stc_status source_open_own_tokenizer(const char *name, const char *folder, int64_t vocabulary,
                                     stc_tokenizer **out_tokenizer) {
    static const char way_out[] = "name one with --tokenizer";
    if (!*folder || (!source_has_a_tokenizer(folder) && vocabulary == STC_BYTE_TOKENS))
        return stc_tokenizer_open("bytes", out_tokenizer);
    if (!source_has_a_tokenizer(folder))
        return stc_fail(STC_INVALID, "%s has none to say what its %" PRId64 " tokens are; %s", name,
                        vocabulary, way_out);
    stc_status cause = stc_tokenizer_open(folder, out_tokenizer);
    if (!cause)
        return STC_OK;
    stc_status status = stc_fail(stc_status_code(cause), "the model's cannot be read: %s; or %s",
                                 stc_status_message(cause), way_out);
    stc_status_free(cause);
    return status;
}
