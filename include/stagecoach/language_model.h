// The built-in language models, from a preset, a config.json or a Hugging Face folder.
//
// Their layers read STC_INPUT_IDS and STC_TARGETS from the batch, and add one loss term, the mean
// cross-entropy of the targets. In STC_PREDICT they read no targets, and give the logits as
// f32[rows, T, vocabulary].
#ifndef STAGECOACH_LANGUAGE_MODEL_H
#define STAGECOACH_LANGUAGE_MODEL_H

#include <stagecoach/config.h>
#include <stagecoach/safetensors.h>

STC_BEGIN_DECLARATIONS

typedef struct stc_language_model_options {
    bool replace_dropout; // every rate of the config becomes `dropout`
    double dropout;
} stc_language_model_options;

// The caller holds it and reads it. Zero is a closed one.
typedef struct stc_language_model {
    stc_model *model;
    stc_weight_source weights; // for stc_trainer_options; zero for fresh weights
    const char *family;        // the config's model_type
    const char *preset;        // NULL unless it is one
    int64_t vocabulary;
    int64_t positions; // the most tokens in a row
    int64_t parameter_elements;
    const char *unused_tensor; // one that the folder holds and its config has no place for, or NULL

    stc_config *config;
    stc_safetensors *file; // NULL for fresh weights
} stc_language_model;

// The names of the presets, "tiny" and "small". NULL past the last.
const char *stc_language_model_preset(int index);

// `source` is a preset or a config.json, for fresh weights, or a folder with config.json and
// model.safetensors. A config value that would change the arithmetic, and that we do not implement,
// is refused by name. `options` may be NULL.
STC_MUST_USE stc_status stc_language_model_open(const char *source,
                                                const stc_language_model_options *options,
                                                stc_language_model *out_language_model);
void stc_language_model_close(stc_language_model *language_model);

// Writes config.json and model.safetensors, with the weights of a trainer of this model, into a
// folder, which it makes. The config comes last, so a new folder that has one is whole. Weights
// that are not finite fail with STC_NOT_FINITE, and leave the folder's files as they were.
// Under a world every rank calls this, and all but one give NULL for the folder.
STC_MUST_USE stc_status stc_language_model_save(const stc_language_model *language_model,
                                                stc_trainer *trainer, const char *folder);

STC_END_DECLARATIONS

#endif
