// What a language model keeps of the folder that it first came from, so that an export looks like
// that folder, however many saved steps lie in between.
#ifndef STC_MODELS_ORIGIN_H
#define STC_MODELS_ORIGIN_H

#include "models/extras.h"

#define STC_GENERATION_SETTINGS "generation_config.json"

// Each sets the model's `forms` and `stored_dtype`: the first from its open safetensors files, and
// the second from a step's attachments. Both take the extras and the other files into memory, since
// a step is removed in time, and a run may outlast a cache too.
STC_MUST_USE stc_status stc_origin_from_weights(stc_language_model *opened);
STC_MUST_USE stc_status stc_origin_from_step(stc_language_model *opened);
void stc_origin_release(stc_language_model *opened);

// For an open base. If its adapter's folder has a tokenizer, that becomes the model's `folder`, and
// its files take the place of the base's.
STC_MUST_USE stc_status stc_origin_add_adapter(stc_language_model *opened, const char *folder);

// Writes the forms as an attachment.
STC_MUST_USE stc_status stc_origin_write_forms(const stc_language_model *opened,
                                               const char *folder);

// Copies a tokenizer's file or the generation settings into `folder`, if the origin has it.
STC_MUST_USE stc_status stc_origin_copy(const stc_language_model *opened, const char *name,
                                        const char *folder);
STC_MUST_USE stc_status stc_origin_copy_licences(const stc_language_model *opened,
                                                 const char *folder);

// They live as long as the model.
stc_extras stc_origin_extras(const stc_language_model *opened);

// Whether it began as a config alone, so that no tokenizer came with the config's token ids.
bool stc_origin_is_fresh(const stc_language_model *opened);

#endif
