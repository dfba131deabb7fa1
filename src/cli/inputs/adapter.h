// The options of LoRA and quantization, on their way to a language model and back.
#ifndef STC_CLI_INPUTS_ADAPTER_H
#define STC_CLI_INPUTS_ADAPTER_H

#include "cli/inputs/engine.h"

// That of a value of --quantize, which may be NULL.
stc_storage_format adapter_storage_format(const char *name);

// Refuses options that would do nothing, and puts the others into `options`.
STC_MUST_USE stc_status adapter_request(const engine *e, const settings *s,
                                        stc_language_model_options *options);

// Resolves the options as the open model has them, and refuses an --out that would replace its
// base.
STC_MUST_USE stc_status adapter_adopt(const stc_language_model *model, settings *s);

// Refuses to write a model into `folder`, which `--out` gives, if the base lies there.
STC_MUST_USE stc_status adapter_check_output(const stc_language_model *model, const settings *s,
                                             const char *folder);

// As "rank 16, alpha 32, 4,884,480 parameters trained", and ", linear layers in nf4" or "".
stc_short_text adapter_format(const stc_language_model *model);
stc_short_text adapter_format_storage(const stc_language_model *model);

#endif
