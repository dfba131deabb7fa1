// Checks that the ranks of a job were given the same work. Each is a refusal that names both sides,
// and each passes for a NULL world. Paths may differ between machines, so what they hold is
// compared.
#ifndef STC_CLI_INPUTS_CONSISTENCY_H
#define STC_CLI_INPUTS_CONSISTENCY_H

#include "cli/options/options.h"

STC_MUST_USE stc_status consistency_check_options(stc_group *world, const command *chosen,
                                                  const settings *s);

// The whole config, and every weight that is to be loaded.
STC_MUST_USE stc_status consistency_check_model(stc_group *world, const stc_language_model *model);

STC_MUST_USE stc_status consistency_check_tokens(stc_group *world, const char *what,
                                                 const stc_tokens *tokens);

// The tokens, as far as stc_dataset_fingerprint reads them, and how a sample of them lies in rows.
// It gives that fingerprint, or 0 if there is no other rank and so it needed none.
STC_MUST_USE stc_status consistency_check_data(stc_group *world, const char *flag,
                                               stc_dataset *dataset, uint64_t *out_fingerprint);

// A file counts by its content, which is the tokenizer's by now. `tokenizer` may be NULL.
STC_MUST_USE stc_status consistency_check_chat_template(stc_group *world, const settings *s,
                                                        const stc_tokenizer *tokenizer);

#endif
