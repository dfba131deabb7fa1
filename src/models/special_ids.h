// The ids of the special tokens in an export's config.json and generation_config.json.
#ifndef STC_MODELS_SPECIAL_IDS_H
#define STC_MODELS_SPECIAL_IDS_H

#include <stagecoach/language_model.h>

// Brings them in line with the export's tokenizer, in `config` and in the generation settings that
// `folder` has or needs. Generation then stops at the end of a text and at the end of a turn.
STC_MUST_USE stc_status stc_export_special_ids(const stc_language_model *source,
                                               const stc_tokenizer *tokenizer, stc_config *config,
                                               const char *folder);

#endif
