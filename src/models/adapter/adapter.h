// A language model as a frozen base and a PEFT adapter. The *merged* model is the one of the same
// family that computes the same without an adapter.
#ifndef STC_MODELS_ADAPTER_ADAPTER_H
#define STC_MODELS_ADAPTER_ADAPTER_H

#include "models/families/architecture.h"

#include <stagecoach/lora.h>

// After a module's name, as in PEFT.
#define STC_TRAINED_ROWS "token_adapter.trainable_tokens_delta"

typedef struct stc_name {
    char text[128];
} stc_name;

// What the adapter does to one parameter of the merged model.
typedef struct stc_adaptation {
    stc_name name;
    bool has_lora;
    bool is_whole;   // the adapter has the tensor, in place of the base's
    bool is_trained; // and trains it, as one of PEFT's modules_to_save

    // Of a table with a row for each token: the rows that are trained, as PEFT's
    // trainable_token_indices. The first `loaded_count` came with the adapter.
    int32_t *tokens;
    int token_count, loaded_count;
    float *loaded_rows;
} stc_adaptation;

typedef struct stc_adapter {
    const stc_architecture *architecture;
    bool rank_stabilized; // the scale is alpha / sqrt(rank)
    bool is_applied;      // the model is built with it
    bool unties;          // the base's head is its embedding, and the merged model's is not
    stc_adaptation *adaptations;
    int count;

    stc_config *peft;   // the adapter_config.json that it came with, or NULL
    stc_config *record; // its adapter_base.json
    int64_t base_vocabulary, vocabulary;
    uint64_t seed; // of a base with fresh weights

    stc_safetensors *file; // NULL for a new adapter, and for most steps
    bool is_in_a_step;

    // Each is zero if there are no such weights.
    stc_weight_source base;
    stc_weight_source in_file;  // by PEFT's names
    stc_weight_source trained;  // as the adapter came
    stc_weight_source unmerged; // the merged model's, but for LoRA's updates
} stc_adapter;

// ---- adapter.c ----

// Puts a new adapter on an open model that has none. `source` is what that was opened from.
STC_MUST_USE stc_status stc_adapter_create(const char *source,
                                           const stc_language_model_options *options,
                                           stc_language_model *opened);

// Opens the adapter in `folder`, and its base. `saved` is the step that it is attached to, or NULL.
STC_MUST_USE stc_status stc_adapter_open(const char *folder, const stc_saved *saved,
                                         const stc_language_model_options *options,
                                         stc_language_model *opened);
void stc_adapter_destroy(stc_adapter *adapter);

// NULL if the merged model has no such parameter. The second takes a module's weight.
stc_adaptation *stc_adaptation_of(const stc_adapter *adapter, const char *name);
stc_adaptation *stc_adaptation_of_module(const stc_adapter *adapter, const char *module);

// A parameter's name without its last part.
stc_name stc_module_of(const char *name);

// The count of rows that are trained in the table of this name, for the model as it is being built.
int stc_trained_token_count(const stc_language_model *language_model, const char *table);

// Around the adding of tokens. The first leaves the merged model and the unmerged weights in the
// language model. The second takes those as they are then, and trains the rows of `tokens` and all
// from `vocabulary` on.
STC_MUST_USE stc_status stc_adapter_remove(stc_language_model *language_model);
STC_MUST_USE stc_status stc_adapter_train_tokens(stc_language_model *language_model,
                                                 int64_t vocabulary, const stc_new_token *tokens,
                                                 int count);

// ---- targets.c ----

// Whether a parameter is the weight of a linear layer that can take LoRA.
bool stc_takes_lora(const stc_architecture *architecture, const stc_parameter_info *info);

// Gives LoRA to the layers that the options name. If the adapter has its layers already, it only
// checks that the options name no others.
STC_MUST_USE stc_status stc_choose_targets(stc_language_model *merged,
                                           const stc_language_model_options *options);

// Whether `name` is `ending`, or ends with a dot and that.
bool stc_has_ending(const char *name, const char *ending);

// ---- base.c ----

// Notes where a new adapter's base lies, and what it holds.
STC_MUST_USE stc_status stc_base_record(const char *source,
                                        const stc_language_model_options *options,
                                        stc_language_model *opened);

// Finds the base of the adapter in `folder`, opens it into `opened`, and checks that it is the
// same.
STC_MUST_USE stc_status stc_base_open(const char *folder, const stc_language_model_options *options,
                                      stc_language_model *opened);

// For PEFT's config: the base's path or hub name, and its commit or NULL.
const char *stc_base_name(const stc_adapter *adapter);
const char *stc_base_revision(const stc_adapter *adapter);

STC_MUST_USE stc_status stc_base_write_record(const stc_language_model *language_model,
                                              const char *folder);

// ---- head.c ----

// Has a new adapter train the task's head, and whatever else of it the base lacks.
void stc_train_head(const stc_language_model *merged);

// Refuses an adapter that leaves some of the head without weights.
STC_MUST_USE stc_status stc_check_head_is_whole(const stc_language_model *merged);

// The task that an adapter is for, or NULL for its base's own. It needs no base.
STC_MUST_USE stc_status stc_adapter_task(const stc_adapter *adapter, const stc_task *asked,
                                         const stc_task **out_task);

// The id2label of the classifier's head that an adapter has, for the caller to destroy, or NULL.
STC_MUST_USE stc_status stc_adapter_labels(const stc_adapter *adapter, stc_config **out_labels);

// Adds them to a record.
STC_MUST_USE stc_status stc_write_labels(const stc_language_model *language_model,
                                         stc_config *record);

// ---- peft_config.c ----

// Takes the rank, alpha and dropout, and refuses what is not implemented. It needs no base.
STC_MUST_USE stc_status stc_peft_read_settings(stc_language_model *opened);

// Whether the config gives a base's tied head weights of its own.
bool stc_peft_unties(const stc_adapter *adapter);

// The least vocabulary that holds its trainable tokens.
int64_t stc_peft_vocabulary(const stc_adapter *adapter);

// Fills in the adaptations.
STC_MUST_USE stc_status stc_peft_read_modules(stc_language_model *merged);

STC_MUST_USE stc_status stc_peft_write_config(const stc_language_model *language_model,
                                              const char *folder);

// ---- peft_tensors.c ----

// The type under which the adapter's file has all of a parameter, if it has.
bool stc_peft_find_whole(const stc_adapter *adapter, const char *name, stc_type *out_type);

// Checks that the file has just the tensors that the applied adapter needs, and sets `in_file`.
STC_MUST_USE stc_status stc_peft_bind(stc_language_model *opened);

// Reads from that file by our name. `context` is the adapter.
STC_MUST_USE stc_status stc_peft_read(void *context, const stc_parameter_info *info, int64_t first,
                                      int64_t count, void *out_data);

// Writes the adapter's tensors as stc_safetensors_write does. With no `trained` to read, as for a
// step, it writes only those that are frozen, and no file if there are none.
STC_MUST_USE stc_status stc_peft_write_tensors(const stc_language_model *language_model,
                                               stc_weight_source trained, const char *path,
                                               const stc_safetensors_options *options);

// ---- weights.c ----

// The fresh weights of a base, from the adapter's seed.
stc_weight_source stc_drawn_weights(stc_adapter *adapter);

// Whether the base has weights for a parameter, as it may not for a task's head.
bool stc_base_has(const stc_adapter *adapter, const stc_parameter_info *info);

// The base's weights, with the adapter's whole tensors and loaded rows in their places.
stc_weight_source stc_unmerged_weights(stc_adapter *adapter);

// Those of the model with the adapter applied.
stc_weight_source stc_applied_weights(stc_adapter *adapter);

// Reads the rows that the adapter came with.
STC_MUST_USE stc_status stc_load_trained_rows(stc_language_model *opened);

// The merged model's, from a source of the applied model's.
typedef struct stc_merge {
    const stc_language_model *language_model;
    stc_adapted_weights applied;
} stc_merge;

stc_weight_source stc_merged_weights(const stc_merge *merge);

#endif
