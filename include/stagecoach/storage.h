// The formats that a frozen f32 parameter can be stored in. It stays f32 to all that read and write
// it: what is written is rounded to the format, and what is read is what the layers compute with.
// A layer decodes it for each use, so no decoded copy is kept.
#ifndef STAGECOACH_STORAGE_H
#define STAGECOACH_STORAGE_H

#include <stagecoach/status.h>

#include <stdint.h>

STC_BEGIN_DECLARATIONS

// The quantized formats take a parameter's elements in blocks of 64, the last of which may be
// short. A block keeps its largest magnitude as an f32, and each element as a share of that.
typedef enum stc_storage_format {
    STC_STORAGE_DECLARED, // the parameter's own dtype
    STC_STORAGE_BF16,
    STC_STORAGE_F16,
    STC_STORAGE_NF4,  // QLoRA's 16 shares, as in bitsandbytes: 4.5 bits for each element
    STC_STORAGE_INT8, // shares from -127/127 to 127/127: 8.5 bits
} stc_storage_format;

// "declared", "bf16", "f16", "nf4" or "int8". NULL for any other number.
const char *stc_storage_format_name(stc_storage_format format);

// Replaces a parameter's elements by what they read back as once they are stored. They must begin
// at a multiple of 64, and end at one or at the parameter's end. Rounding again changes nothing. It
// fails with STC_NOT_FINITE for a value that is too large for 16 bits, or is quantized and not
// finite.
STC_MUST_USE stc_status stc_storage_round(stc_storage_format format, float *values, int64_t count);

STC_END_DECLARATIONS

#endif
