#include "architecture.h"

const stc_architecture *const stc_architectures[] = {&stc_bert,  &stc_gpt2,  &stc_llama,
                                                     &stc_qwen2, &stc_qwen3, NULL};
