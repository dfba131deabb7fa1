// The built-in language models, from a preset, a config.json, a Hugging Face folder, the hub, a
// PEFT adapter or a saved step.
//
// A model is a family's backbone, and the head of a task. The backbone reads STC_INPUT_IDS from the
// batch, and an encoder STC_LENGTHS too. In an encoder-decoder those ids are the decoder's, and the
// encoder reads STC_SOURCE_IDS and STC_SOURCE_LENGTHS. Where the batch has STC_POSITIONS, no
// attention reaches from one document to another.
//
// The tasks "causal", "masked" and "seq2seq" read STC_TARGETS, and add one loss term, their mean
// cross-entropy. In STC_PREDICT they read no targets, and give the logits as
// f32[rows, T, vocabulary].
#ifndef STAGECOACH_LANGUAGE_MODEL_H
#define STAGECOACH_LANGUAGE_MODEL_H

#include <stagecoach/config.h>
#include <stagecoach/file.h>
#include <stagecoach/hub.h>
#include <stagecoach/safetensors.h>
#include <stagecoach/saved.h>
#include <stagecoach/task.h>
#include <stagecoach/tokenizer.h>

STC_BEGIN_DECLARATIONS

typedef struct stc_language_model_options {
    bool replace_dropout; // every rate of the config becomes `dropout`
    double dropout;

    // Globs over the parameters' names, as transformers spells them, with or without a leading
    // "transformer.", "model." or "bert.". One that matches nothing is an error. What is frozen
    // is stored as the source has it; with none at hand, as the config's dtype says.
    const char *const *freeze;
    int freeze_count;

    // With these above 0, a causal model keeps keys and values for so many rows and positions.
    int64_t cache_rows;
    int64_t cache_positions;

    bool without_weights; // as for a plan: fetches none, and reads only the dtypes of any at hand
    stc_hub_options hub;

    // A step that is open already, and stays so for as long as the model's weights are read.
    // `source` then only names it.
    const stc_saved *saved;

    // Globs over the names of linear layers, or over their last parts, as "q_proj". One that
    // matches nothing is an error. With none, a new adapter takes every linear layer of the blocks.
    const char *const *lora_targets;
    int lora_target_count;

    // With a rank above 0 the source is frozen, and is the base of a new adapter. A source that is
    // an adapter already keeps its own rank and targets, and others are refused.
    int lora_rank;
    double lora_alpha; // an adapter's own, or twice the rank
    double lora_dropout;

    uint64_t seed;       // of a new adapter's base, if that has fresh weights
    const char *base;    // where an adapter's base is, in place of what the adapter says
    bool unchecked_base; // it is not read for its checksums, as where another rank does that

    bool replace_lora_dropout; // `lora_dropout` holds even for an adapter that has its own
    bool replace_quantize;     // `quantize` holds even if it is none

    // STC_STORAGE_NF4 or STC_STORAGE_INT8, for the frozen linear weights of the blocks. With
    // neither `freeze` nor LoRA, it freezes them all. With none, an adapter's base is stored as in
    // its run.
    stc_storage_format quantize;

    // These three must outlive the model. By default the task is the one whose head the config
    // names, and else the family's language modeling.
    const stc_task *task;
    const void *task_options; // whatever the task says; NULL for its defaults

    // Families of your own, and then NULL. They come before the built-in ones.
    const struct stc_architecture *const *architectures;

    // With `cache_rows`, the most tokens in a source of an encoder-decoder; its positions.
    int64_t cache_source_positions;
} stc_language_model_options;

// The caller holds it and reads it. Zero is a closed one.
typedef struct stc_language_model {
    stc_model *model;
    stc_weight_source weights; // for stc_trainer_options; zero for fresh weights
    const char *family;        // the config's model_type
    const char *preset;        // NULL unless it is one
    stc_path folder; // of its config and tokenizer, wherever they came from; "" for fresh weights
    bool masked;     // it is an encoder, so it predicts masked tokens and not the next one
    int64_t vocabulary;
    int64_t positions;                   // the most tokens in a row; in T5 only the usual most
    int64_t cache_rows, cache_positions; // as the options gave them
    int64_t parameter_elements;
    int64_t frozen_elements;
    stc_dtype stored_dtype;    // of the source's weights; STC_F32 for fresh ones
    const char *unused_tensor; // one that the folder holds and its config has no place for, or NULL

    stc_config *config;
    stc_safetensors *file;        // NULL unless the weights are a Hugging Face folder's
    stc_saved *saved;             // NULL unless it opened a step itself
    const stc_stored_form *forms; // of each parameter, in the first source; NULL for fresh weights
    struct stc_origin *origin;
    struct stc_new_rows *new_rows; // NULL unless tokens were added
    int64_t extra_elements; // of tensors that only pass through to an export, as BERT's pooler

    // With an adapter, `folder` is the adapter's if that has a tokenizer, and else the base's.
    int lora_rank; // 0 unless it has an adapter
    double lora_alpha, lora_dropout;
    stc_path adapter_folder; // that the adapter was loaded from; "" for a new one
    stc_path base_folder;    // of an adapter's base; "" if that has fresh weights
    stc_storage_format quantize;
    struct stc_adapter *adapter;

    const struct stc_architecture *architecture;
    stc_backbone backbone;
    const stc_task *task;
    const void *task_options;
    stc_language_head (*add_language_head)(struct stc_language_model *); // the family's

    bool has_language_head; // the task has added it
    bool source_has_head;   // the source names the task's own class, so its head is not fresh
    bool without_dropout;   // by the task's default, whatever the config says

    // Of an encoder-decoder. Its decoder begins with the one token, and reads the other in place of
    // a label that is not scored.
    int32_t start_token, padding_token;
    int64_t cache_source_positions;
} stc_language_model;

// The names of the presets, "tiny" and "small". NULL past the last.
const char *stc_language_model_preset(int index);

// Whether a path is the folder of an adapter, or a step of a run with one.
bool stc_language_model_is_adapter(const char *source);

// `source` is a preset or a config.json, for fresh weights; a folder with config.json and
// safetensors files; a hub name, whose weights are fetched only once its config has passed; or a
// step that was saved with stc_language_model_attach. The folder or the name may be a PEFT
// adapter's, whose base is opened with it, and refused if it has changed. A config value that would
// change the arithmetic, and that we do not implement, is refused by name. `options` may be NULL.
STC_MUST_USE stc_status stc_language_model_open(const char *source,
                                                const stc_language_model_options *options,
                                                stc_language_model *out_language_model);
void stc_language_model_close(stc_language_model *language_model);

typedef struct stc_new_token {
    int32_t id;
    int32_t like; // the token whose weights it starts with, or STC_NO_TOKEN for the mean of all

    // The tokens that spelled it so far, if any. Their mean then makes three quarters of its
    // weights, and `like` the rest, which sets it apart from another token of the same pieces.
    const int32_t *pieces;
    int64_t piece_count;
} stc_new_token;

// Gives tokens that the weights were not trained on their rows of the embedding and the head, and
// grows the vocabulary to hold them. Fresh weights stay random. Under LoRA those rows are trained,
// and a masked model is refused. It replaces `model` and `weights`, so call it before anything uses
// those, and only once. After a failure, only close the model.
STC_MUST_USE stc_status stc_language_model_add_tokens(stc_language_model *language_model,
                                                      const stc_new_token *tokens, int count);

// Puts the matrices of the blocks' linear layers, and those of their LoRA, in an optimizer group.
// These are what Muon is meant for: no embedding, head, bias or gain. Call it after any tokens have
// been added, and before a trainer has the model.
STC_MUST_USE stc_status stc_language_model_group_matrices(const stc_language_model *language_model,
                                                          int group);

typedef struct stc_export_options {
    bool replace_dtype;       // the weights are rounded to `dtype`; otherwise no bit is lost
    stc_dtype dtype;          // STC_F32, STC_F16 or STC_BF16
    int64_t most_shard_bytes; // of tensors in one file, unless one alone is larger; 0 for 5 GB

    const stc_tokenizer *tokenizer; // NULL for whatever the model's own folder has
    const char *chat_template;      // for `tokenizer`, as in stc_chat_options; NULL for its own

    bool merge; // an adapter is folded into its base, and the whole model is written
} stc_export_options;

// Writes a Hugging Face folder, which it makes: the weights of a trainer of this model under the
// source's names, as f32, with the source's other heads and its licence, the config, the tokenizer,
// the chat template, and generation settings that stop at the end of a text or a turn. They
// replace those of any model that was there, and the folder has a config.json only while it is
// whole. A weight that is not finite, or is too large for the dtype, fails with STC_NOT_FINITE, and
// a failure to write leaves the folder's files as they were. `options` may be NULL.
// Under a world every rank calls this, and all but one give NULL for the folder. All get any
// error. With a NULL trainer it writes the weights that the model was opened with.
//
// A model with an adapter is written as a PEFT adapter, whose folder has its adapter_config.json
// only while it is whole.
STC_MUST_USE stc_status stc_language_model_export(const stc_language_model *language_model,
                                                  stc_trainer *trainer, const char *folder,
                                                  const stc_export_options *options);

// For stc_save_options.attach: writes all that an export needs but the weights, so that the step
// can be opened as a model. Of the options, which may be NULL, it reads the tokenizer and the chat
// template.
STC_MUST_USE stc_status stc_language_model_attach(const stc_language_model *language_model,
                                                  const char *folder,
                                                  const stc_export_options *options);

STC_END_DECLARATIONS

#endif
