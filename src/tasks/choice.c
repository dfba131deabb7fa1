// Which of the table's tasks a model and its records call for.
#include "tasks/tasks.h"

#include <stagecoach/dataset.h>
#include <stagecoach/ext/architecture.h>

enum { ANY_BACKBONE = STC_DECODER_ONLY | STC_ENCODER_ONLY | STC_ENCODER_DECODER };

// With only one, a label that is missing there would turn all the records into plain texts.
enum { DECIDING_RECORDS = 100 };

static unsigned backbones_of(const stc_task *task) {
    return task->backbones ? task->backbones : ANY_BACKBONE;
}

// An encoder's language modeling has no use for replies.
static bool takes_keys(const stc_task *task, const stc_record *record) {
    if (!task->format && backbones_of(task) == STC_ENCODER_ONLY)
        return stc_record_has(record, "text") || stc_record_has(record, "input_ids");
    return stc_record_suits(record, task->format);
}

typedef struct matches {
    const stc_task *usual;      // the first that takes the keys, of those that are a kind's default
    const stc_task *particular; // the last of the others
} matches;

static matches find_matches(const stc_record *record, unsigned backbones) {
    matches found = {0};
    unsigned with_default = 0;
    for (const stc_task *const *each = stc_tasks(); *each; each++) {
        bool is_default = backbones_of(*each) & ~with_default;
        with_default |= backbones_of(*each);
        if (!(backbones_of(*each) & backbones) || !takes_keys(*each, record))
            continue;
        if (!is_default)
            found.particular = *each;
        else if (!found.usual)
            found.usual = *each;
    }
    return found;
}

static unsigned backbone_of(const stc_language_model *model) {
    return model ? model->architecture->kind : ANY_BACKBONE;
}

const char *stc_other_task(const stc_record *record, const void *language_model) {
    const stc_language_model *model = language_model;
    matches found = find_matches(record, backbone_of(model));
    if (!found.particular && !found.usual)
        found = find_matches(record, ANY_BACKBONE);
    const stc_task *best = found.particular ? found.particular : found.usual;
    return best && (!model || best != model->task) ? best->name : NULL;
}

typedef struct choice {
    unsigned backbone;
    const stc_task *task;
    int records;
} choice;

static bool choose_by_record(stc_record *record, void *context) {
    choice *chosen = context;
    chosen->task = find_matches(record, chosen->backbone).particular;
    return !chosen->task && ++chosen->records < DECIDING_RECORDS;
}

stc_status stc_choose_task(const stc_language_model *language_model, const char *const *paths,
                           int path_count, const stc_dataset_options *options,
                           const stc_task **out_task) {
    *out_task = language_model ? language_model->task : NULL;
    if (!path_count || (*out_task && (*out_task)->class_suffix))
        return STC_OK;
    stc_dataset_options any_format = options ? *options : (stc_dataset_options){0};
    any_format.format = NULL;
    any_format.format_context = NULL;
    any_format.other_task = stc_other_task;
    choice chosen = {.backbone = backbone_of(language_model)};
    STC_TRY(stc_dataset_visit(paths, path_count, &any_format, choose_by_record, &chosen));
    *out_task = chosen.task ? chosen.task : *out_task;
    return STC_OK;
}
