// Weights in the safetensors format, in one file or split over several that an index names. They
// move by slices, so no whole model is ever held. Transient buffers are neither read nor written.
#ifndef STAGECOACH_SAFETENSORS_H
#define STAGECOACH_SAFETENSORS_H

#include <stagecoach/trainer.h>

STC_BEGIN_DECLARATIONS

// The names that these files have in a Hugging Face folder.
#define STC_WEIGHTS_FILE "model.safetensors"
#define STC_WEIGHTS_INDEX STC_WEIGHTS_FILE ".index.json"

// The files of an adapter: PEFT's two, and ours, which tells its base by content.
#define STC_ADAPTER_CONFIG "adapter_config.json"
#define STC_ADAPTER_WEIGHTS "adapter_model.safetensors"
#define STC_ADAPTER_BASE "adapter_base.json"

typedef struct stc_safetensors stc_safetensors;

// Reads and checks the headers of a file or, if `path` ends in ".json", of those that this index
// names. Tensors are read only when they are asked for.
STC_MUST_USE stc_status stc_safetensors_open(const char *path, stc_safetensors **out_file);
void stc_safetensors_close(stc_safetensors *file);

// The other names under which a parameter may be stored. Either field may be NULL.
typedef struct stc_tensor_naming {
    const char *optional_prefix; // which a stored name may lack

    // Pairs, and then NULL. A name that ends with the first of a pair may be stored with the second
    // as its ending or as its whole name, unless that is another parameter's.
    const char *const *aliases;
} stc_tensor_naming;

// Checks that there is an F32, F16 or BF16 tensor of the right shape for each of the model's f32
// parameters that is not optional, and gives a source for them, valid while the file is open. Where
// a parameter is stored under two names, as a tied head may be, the two must be equal throughout.
STC_MUST_USE stc_status stc_safetensors_bind(stc_safetensors *file, const stc_model *model,
                                             stc_tensor_naming naming,
                                             stc_weight_source *out_source);

// The names of the tensors that the last binding had no use for, in order. NULL past the last.
const char *stc_safetensors_unused(const stc_safetensors *file, int index);

// Whether there is an F32, F16 or BF16 tensor of this name, and if so its type as it is stored.
// `out_type` may be NULL.
bool stc_safetensors_find(const stc_safetensors *file, const char *name, stc_type *out_type);

// Reads all of such a tensor, as f32.
STC_MUST_USE stc_status stc_safetensors_read(const stc_safetensors *file, const char *name,
                                             float *out_values);

// As a header gives it: "F32", "BF16" and so on.
const char *stc_safetensors_dtype_name(stc_dtype dtype);

typedef struct stc_stored_form {
    const char *name;
    stc_dtype dtype;
} stc_stored_form;

// How a parameter of the last binding is stored. For any other, and for a NULL file, that is under
// its own name and as f32.
stc_stored_form stc_safetensors_form(const stc_safetensors *file,
                                     const stc_parameter_info *parameter);

// A tensor to store that is no parameter of the model.
typedef struct stc_extra_tensor {
    const char *name;
    stc_type type; // as it is to be stored
    const float *values;
} stc_extra_tensor;

typedef struct stc_safetensors_options {
    const stc_stored_form *forms; // one for each parameter; NULL for its own name and f32
    bool replace_dtype;           // all are stored as `dtype`
    stc_dtype dtype;              // STC_F32, STC_F16 or STC_BF16
    int64_t most_shard_bytes;     // of tensors in one file, unless one alone is larger; 0: no limit

    const stc_extra_tensor *extras;
    int64_t extra_count;
} stc_safetensors_options;

// Writes the model's f32 parameters, as `source` gives them. Equal weights give equal bytes. A
// finite value that is too large for its dtype fails with STC_NOT_FINITE. `options` may be NULL.
//
// If they need several files, the path NAME.safetensors gives NAME-00001-of-0000N.safetensors and
// so on, and last NAME.safetensors.index.json. To replace older files as a set, use an stc_draft.
//
// A source may need every rank of a world to read it in step. So this reads all of it even if a
// file cannot be written, and with a NULL path it only reads and checks. If the source can
// `settle`, every rank gets any rank's error.
STC_MUST_USE stc_status stc_safetensors_write(const char *path, const stc_model *model,
                                              stc_weight_source source,
                                              const stc_safetensors_options *options);

STC_END_DECLARATIONS

#endif
