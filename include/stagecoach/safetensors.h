// Weights in the safetensors format. They move by slices, so no whole model is ever held.
#ifndef STAGECOACH_SAFETENSORS_H
#define STAGECOACH_SAFETENSORS_H

#include <stagecoach/trainer.h>

STC_BEGIN_DECLARATIONS

typedef struct stc_safetensors stc_safetensors;

// Reads and checks the header. Tensors are read only when they are asked for.
STC_MUST_USE stc_status stc_safetensors_open(const char *path, stc_safetensors **out_file);
void stc_safetensors_close(stc_safetensors *file);

// Checks that the file has an F32, F16 or BF16 tensor of the right shape for each of the model's
// f32 parameters, and gives a source for them, valid while the file is open. A name that starts
// with `optional_prefix`, which may be NULL, may be stored without it.
STC_MUST_USE stc_status stc_safetensors_bind(stc_safetensors *file, const stc_model *model,
                                             const char *optional_prefix,
                                             stc_weight_source *out_source);

// The names of the tensors that the last binding had no use for, in order. NULL past the last.
const char *stc_safetensors_unused(const stc_safetensors *file, int index);

// Writes the model's f32 parameters, as `source` gives them. Equal weights give equal bytes.
// A source may need every rank of a world to read it in step. So this reads all of it even if the
// file cannot be written, and with a NULL path it only reads.
STC_MUST_USE stc_status stc_safetensors_write(const char *path, const stc_model *model,
                                              stc_weight_source source);

STC_END_DECLARATIONS

#endif
