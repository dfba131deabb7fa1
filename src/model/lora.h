// LoRA inside a layer's graph.
#ifndef STC_MODEL_LORA_H
#define STC_MODEL_LORA_H

#include "model/scope.h"

// Takes what stc_use gives for a parameter, and gives it back. If the parameter has LoRA, products
// with that value add the low-rank term from now on.
stc_value stc_lora_note_use(stc_scope *scope, stc_parameter parameter, stc_value value);

// Once a layer is recorded, fails its graph if it has used such a value in any other way.
void stc_lora_check_uses(stc_scope *scope);

#endif
