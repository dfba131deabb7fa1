// The rows that stc_language_model_add_tokens lays over a source's weights.
#ifndef STC_MODELS_NEW_TOKENS_H
#define STC_MODELS_NEW_TOKENS_H

#include <stagecoach/language_model.h>

// It may be NULL.
void stc_new_rows_destroy(struct stc_new_rows *rows);

#endif
