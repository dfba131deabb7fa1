#include "cli/commands/export.h"

#include "cli/inputs/adapter.h"
#include "cli/inputs/source.h"
#include "cli/options/resumed_options.h"
#include "cli/output/console.h"
#include "cli/output/paths.h"
#include "cli/output/results.h"
#include "cli/signals.h"

#include <dirent.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

// ---- Writing ----

typedef struct export_task {
    stc_group *world;
    const char *source;
    const stc_saved *saved; // NULL for an adapter's folder
    const settings *settings;
    const char *folder;
} export_task;

static stc_status write_folder(void *context) {
    const export_task *asked = context;
    const settings *s = asked->settings;
    stc_language_model model = {0};
    stc_language_model_options opening = {.saved = asked->saved, .base = s->base_model};
    if (s->merge && TYPED(s, quantize)) {
        opening.quantize = adapter_storage_format(s->quantize);
        opening.replace_quantize = true;
    }
    STC_TRY(source_open(asked->world, asked->source, opening, &model));
    stc_export_options options = engine_export_options(s);
    // The run's dtype was for its adapter. In a merged weight it would round the update away.
    options.replace_dtype &= !s->merge || TYPED(s, export_dtype);
    stc_status status = adapter_check_output(&model, s, asked->folder);
    if (!status)
        status = stc_language_model_export(&model, NULL, asked->folder, &options);
    stc_language_model_close(&model);
    return status;
}

static stc_status export_source(export_task task) {
    return stc_group_run_on_rank_0(task.world, "writing the model", write_folder, &task);
}

stc_status export_step(stc_group *world, const stc_saved *saved, const settings *s,
                       const char *folder) {
    return export_source((export_task){world, stc_saved_path(saved), saved, s, folder});
}

// ---- The subcommand ----

stc_status export_check_name(const char *out) {
    static const char *const extensions[] = {
        "gguf", "ggml", "llamafile", "safetensors", "bin",     "pt",        "pth",
        "pte",  "ckpt", "pkl",       "onnx",        "h5",      "keras",     "tflite",
        "npz",  "pb",   "json",      "msgpack",     "mlmodel", "mlpackage", "engine",
        "zip",  "tar",  "tgz",       "gz",          "xz",      "zst"};
    const char *dot = strrchr(out, '.');
    for (int index = 0; dot && index < STC_COUNT(extensions); index++)
        if (strcasecmp(dot + 1, extensions[index]) == 0 && stc_path_look(out) != STC_PATH_FOLDER)
            return stc_fail(STC_INVALID,
                            "--out %s names a %s file, but a model is written as a Hugging Face "
                            "folder; give a folder's name%s",
                            out, dot,
                            index ? "" : ", and then run llama.cpp's convert_hf_to_gguf.py on it");
    return STC_OK;
}

static stc_status check_absent(const settings *s, const char *name) {
    stc_path path;
    STC_TRY(stc_path_join(s->out, name, &path));
    if (s->overwrite || stc_path_look(path.text) == STC_PATH_MISSING)
        return STC_OK;
    return stc_fail(STC_INVALID,
                    "--out %s would replace %s; add --overwrite, or choose another folder", s->out,
                    path.text);
}

// The step's other files come along too, such as a LICENSE.
static stc_status check_attachments(const settings *s, const char *attachments) {
    DIR *folder = opendir(attachments);
    if (!folder)
        return STC_OK; // opening the model tells what the step lacks
    stc_status status = STC_OK;
    for (const struct dirent *entry = readdir(folder); entry && !status; entry = readdir(folder))
        if (entry->d_name[0] != '.')
            status = check_absent(s, entry->d_name);
    closedir(folder);
    return status;
}

static stc_status check_out(const settings *s) {
    STC_TRY(stc_path_check_writable("--out", s->out, s->out, STC_PATH_FOLDER));
    STC_TRY(export_check_name(s->out));
    model_files files = path_model_files(s->out);
    for (const char *const *name = files.names; *name; name++)
        STC_TRY(check_absent(s, *name));
    return STC_OK;
}

// Gives a step, or else leaves an adapter's folder in `place`.
static stc_status open_step(stc_path *place, stc_group *world, stc_saved **out_saved) {
    const char *source = place->text;
    if (stc_path_look(source) != STC_PATH_FOLDER)
        return stc_fail(STC_INVALID,
                        "%s is not a folder; give a run's, or one of its steps, as "
                        "runs/book/checkpoints/step-500",
                        source);
    if (stc_saved_is_step(source))
        return stc_saved_open(source, world, out_saved);
    if (stc_language_model_is_adapter(source))
        return STC_OK;
    stc_path inner;
    STC_TRY(stc_path_join(source, STC_CHECKPOINTS_NAME, &inner));
    const char *steps = stc_path_look(inner.text) == STC_PATH_FOLDER ? inner.text : source;
    STC_TRY(stc_saved_find(steps, &(stc_find_options){.world = world, .warn = console_pass_on},
                           out_saved));
    if (*out_saved)
        return STC_OK;
    STC_TRY(stc_path_join(source, "model", &inner));
    if (!stc_language_model_is_adapter(inner.text))
        return stc_fail(STC_INVALID,
                        "%s holds no saved step; give the --out of a run that has saved one",
                        source);
    *place = inner;
    return STC_OK;
}

// Sets whether to take the best step, where the run's own choice is to count, and from which step
// on its held-out losses compare. A step that another program saved tells of neither.
static void read_choice_of_step(settings *s, const stc_saved *newest, int64_t *out_val_since) {
    checkpoint_metadata metadata;
    stc_status foreign = metadata_read(newest, &metadata);
    const char *chosen = json_string_value(metadata_value(&metadata, OPTION_OF(export_step)));
    if (!s->export_step && chosen && strcmp(chosen, "best") == 0)
        s->export_step = "best";
    *out_val_since = metadata.fingerprints.val_since;
    stc_status_free(foreign);
    metadata_release(&metadata);
}

// Puts the best step of a run in the place of its newest, if that is asked for. The run's own
// choice holds only where it can, as for its model/.
static stc_status choose_step(settings *s, const char *source, stc_group *world,
                              stc_saved **saved) {
    bool is_a_run = *saved && !stc_saved_is_step(source);
    int64_t val_since = 0, best = 0;
    if (is_a_run)
        read_choice_of_step(s, *saved, &val_since);
    if (!settings_export_best(s))
        return STC_OK;
    if (!is_a_run)
        return stc_fail(STC_INVALID,
                        "--export-step best chooses among a run's saved steps; give the folder "
                        "that holds checkpoints/, in place of %s",
                        source);
    stc_status unread = stc_run_find_best_step(source, val_since, &best);
    STC_TRY(stc_group_settle(world, stc_status_wrap(unread, "--export-step best")));
    if (!best && GIVEN(s, export_step))
        return stc_fail(STC_INVALID,
                        "%s has no saved step with a held-out loss, so none is the best; leave out "
                        "--export-step",
                        source);
    if (!best || best == stc_saved_step(*saved))
        return STC_OK;
    stc_path path;
    STC_TRY(stc_path_format(&path, "%s/step-%" PRId64, stc_path_parent(stc_saved_path(*saved)).text,
                            best));
    stc_saved_close(*saved);
    *saved = NULL;
    return stc_saved_open(path.text, world, saved);
}

// Only merging makes something new of an adapter on the hub, so otherwise the name is a path.
static stc_status locate(const settings *s, const char *name, stc_group *world,
                         stc_path *out_place) {
    if (!s->merge || !stc_hub_is_name(name))
        return stc_path_join("", name, out_place);
    bool is_adapter = false;
    STC_TRY(source_is_adapter(world, name, &is_adapter));
    return is_adapter
               ? source_fetch(world, name, STC_HUB_EVERYTHING, out_place)
               : stc_fail(STC_INVALID, "--merge is for an adapter, and %s is a whole model", name);
}

// A step that another program saved has no options of ours, and needs none.
static stc_status take_options_if_ours(settings *s, const stc_saved *saved) {
    checkpoint_metadata metadata;
    stc_status foreign = metadata_read(saved, &metadata);
    stc_status status = foreign ? STC_OK : resumed_options_take(s, FOR_EXPORT, &metadata);
    stc_status_free(foreign);
    metadata_release(&metadata);
    return status;
}

static stc_status check_source(const settings *s, const char *source, const stc_saved *saved) {
    if ((s->merge || s->base_model) && !stc_language_model_is_adapter(source))
        return stc_fail(STC_INVALID,
                        "%s is for an adapter, and %s was trained without LoRA; leave it out",
                        s->merge ? "--merge" : "--base-model", source);
    if (!saved && stc_path_is_same_place(source, s->out))
        return stc_fail(STC_INVALID, "--out %s would replace the adapter; choose another folder",
                        s->out);
    return check_attachments(s, saved ? stc_saved_attachments(saved) : source);
}

static stc_status export_and_tell(settings *s, stc_group *world, const char *source,
                                  const stc_saved *saved) {
    source = saved ? stc_saved_path(saved) : source;
    STC_TRY(stc_group_settle(world,
                             stc_group_rank(world) == 0 ? check_source(s, source, saved) : STC_OK));
    if (saved)
        STC_TRY(take_options_if_ours(s, saved));
    signals_ignore_failed_writes();
    STC_TRY(export_source((export_task){world, source, saved, s, s->out}));
    if (s->json)
        return result_print(json_pack("{so so}", "step",
                                      saved ? json_integer(stc_saved_step(saved)) : json_null(),
                                      "folder", result_string(s->out)));
    if (saved)
        result_printf("step   %" PRId64 "\n", stc_saved_step(saved));
    result_printf("model  %s\n", s->out);
    return STC_OK;
}

static stc_status run(settings *s, stc_group *world) {
    if (!s->operand == !GIVEN(s, model) || !s->out)
        return stc_fail(STC_INVALID, "export needs one run or step, and a folder to write, as in "
                                     "'stagecoach export runs/book --out book-model'");
    if (GIVEN(s, quantize) && !s->merge)
        return stc_fail(STC_INVALID, "--quantize says how an adapter's base is rounded before "
                                     "merging, and does nothing alone; add --merge");
    STC_TRY(stc_group_settle(world, stc_group_rank(world) == 0 ? check_out(s) : STC_OK));
    stc_saved *saved = NULL;
    stc_path place;
    STC_TRY(stc_group_settle(world, locate(s, s->operand ? s->operand : s->model, world, &place)));
    STC_TRY(open_step(&place, world, &saved));
    stc_status status = choose_step(s, place.text, world, &saved);
    if (!status)
        status = export_and_tell(s, world, place.text, saved);
    stc_saved_close(saved);
    return status;
}

const command export_command = {
    .name = "export",
    .mask = FOR_EXPORT,
    .summary = "turn a saved step or an adapter into a Hugging Face folder",
    .usage = "RUN|STEP|ADAPTER --out FOLDER [OPTION]...\n\n"
             "An option that is left out has the value that the run was given, if any.",
    .examples =
        "  stagecoach export runs/book --out book-model\n"
        "  stagecoach export runs/book --export-step best --out best-model\n"
        "  stagecoach export runs/lora --merge --out tuned\n"
        "  stagecoach export runs/book/checkpoints/step-500 --out early --export-dtype bf16\n",
    .takes_operand = true,
    .run = run,
};
