// Loading encodes billions of elements, so the loops here have no branches, and vectorize.
#include "ops/storage/format.h"

#include "base/integer.h"
#include "base/status.h"
#include "ops/storage/blocks.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { BLOCK = STC_QUANTIZED_BLOCK, MAGNITUDE = 0x7fffffff, INFINITE = 0x7f800000 };

static inline uint32_t bits_of(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of(uint32_t bits) {
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// ---- Plain reals ----

static bool encode_f32(const float *values, int64_t count, void *out_stored) {
    memcpy(out_stored, values, (size_t)count * sizeof *values);
    return true;
}

static void decode_f32(const void *stored, int64_t count, float *out_values) {
    memcpy(out_values, stored, (size_t)count * sizeof *out_values);
}

// Adding just under half a unit, and the last bit that is kept, rounds to the nearest even.
static bool encode_bf16(const float *values, int64_t count, void *out_stored) {
    enum { TOO_LARGE = 0x7f7f8000, QUIET = 0x400000 };
    uint16_t *halves = out_stored;
    uint32_t overflows = 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = bits_of(values[i]), magnitude = bits & MAGNITUDE;
        uint32_t rounded = magnitude > INFINITE ? bits | QUIET : bits + 0x7fff + (bits >> 16 & 1);
        halves[i] = (uint16_t)(rounded >> 16);
        overflows |= magnitude - TOO_LARGE < INFINITE - TOO_LARGE;
    }
    return !overflows;
}

static void decode_bf16(const void *stored, int64_t count, float *out_values) {
    const uint16_t *halves = stored;
    for (int64_t i = 0; i < count; i++)
        out_values[i] = float_of((uint32_t)halves[i] << 16);
}

enum {
    F16_SHIFT = 13,                // of its fraction, to that of an f32
    F16_REBIAS = (127 - 15) << 23, // of its exponent
    F16_LEAST_NORMAL = 0x400,
    F16_INFINITE = 0x7c00,
};

// A subnormal is rounded by adding it to 0.5, whose last bit is worth as much as its own.
static bool encode_f16(const float *values, int64_t count, void *out_stored) {
    enum { TOO_LARGE = 0x477ff000, LEAST_NORMAL = F16_REBIAS + (F16_LEAST_NORMAL << F16_SHIFT) };
    uint16_t *halves = out_stored;
    uint32_t overflows = 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = bits_of(values[i]), magnitude = bits & MAGNITUDE;
        uint32_t normal = (magnitude - F16_REBIAS + 0xfff + (bits >> F16_SHIFT & 1)) >> F16_SHIFT;
        uint32_t subnormal = bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F);
        uint32_t half = magnitude < LEAST_NORMAL ? subnormal : normal;
        half = magnitude >= TOO_LARGE ? F16_INFINITE : half;
        half |= magnitude > INFINITE ? F16_LEAST_NORMAL / 2 : 0;
        halves[i] = (uint16_t)(half | (bits >> 16 & 0x8000));
        overflows |= magnitude - TOO_LARGE < INFINITE - TOO_LARGE;
    }
    return !overflows;
}

static void decode_f16(const void *stored, int64_t count, float *out_values) {
    const uint16_t *halves = stored;
    for (int64_t i = 0; i < count; i++) {
        uint32_t half = halves[i], magnitude = half & 0x7fff;
        uint32_t bits = (magnitude << F16_SHIFT) + F16_REBIAS;
        bits |= magnitude >= F16_INFINITE ? INFINITE : 0;
        bits = magnitude < F16_LEAST_NORMAL ? bits_of((float)magnitude * 0x1p-24F) : bits;
        out_values[i] = float_of(bits | (half ^ magnitude) << 16);
    }
}

// ---- Blocks ----

// Divides a block by its largest magnitude, and returns that. A block of subnormals counts as
// zeros, since their reciprocal may be infinite. So does one that is not finite.
static float normalize(const float *values, float *out_shares) {
    int32_t most = 0; // magnitudes are ordered as their bits are, with NaN above all
    for (int i = 0; i < BLOCK; i++) {
        int32_t magnitude = (int32_t)(bits_of(values[i]) & MAGNITUDE);
        most = magnitude > most ? magnitude : most;
    }
    float absmax = float_of((uint32_t)most);
    if (!isnormal(absmax)) {
        memset(out_shares, 0, BLOCK * sizeof *out_shares);
        return absmax < FLT_MIN ? 0 : absmax;
    }
    float reciprocal = 1 / absmax;
    for (int i = 0; i < BLOCK; i++)
        out_shares[i] = values[i] * reciprocal;
    return absmax;
}

static const float nf4_values[] = STC_NF4_VALUES;

// A share takes the nearest value, and the lower of two that are as near. These are the midpoints
// as bitsandbytes' CUDA kernel has them; computed in f32, some would be one unit off.
static const float nf4_midpoints[] = {
    -0.8480964004993439F,  -0.6106329262256622F,  -0.4599952697753906F,   -0.33967943489551544F,
    -0.23460740596055984F, -0.13791173323988914F, -0.045525018125772476F, 0.03979014977812767F,
    0.1202552504837513F,   0.2035212516784668F,   0.2920137718319893F,    0.3893125355243683F,
    0.5016634166240692F,   0.6427869200706482F,   0.8614784181118011F};

static bool encode_nf4(const float *values, int64_t blocks, void *out_stored) {
    stc_nf4_block *block = out_stored;
    for (; blocks > 0; blocks--, block++, values += BLOCK) {
        float shares[BLOCK];
        block->absmax = normalize(values, shares);
        if (!isfinite(block->absmax))
            return false;
        int32_t codes[BLOCK] = {0};
        for (int i = 0; i < BLOCK; i++)
            for (int code = 0; code < STC_COUNT(nf4_midpoints); code++)
                codes[i] += shares[i] > nf4_midpoints[code];
        for (int64_t i = 0; i < BLOCK / 2; i++)
            block->codes[i] = (uint8_t)(codes[2 * i] << 4 | codes[2 * i + 1]);
    }
    return true;
}

static void decode_nf4(const void *stored, int64_t blocks, float *out_values) {
    for (const stc_nf4_block *block = stored; blocks > 0; blocks--, block++) {
        for (int i = 0; i < BLOCK / 2; i++) {
            *out_values++ = nf4_values[block->codes[i] >> 4] * block->absmax;
            *out_values++ = nf4_values[block->codes[i] & 0xf] * block->absmax;
        }
    }
}

static bool encode_int8(const float *values, int64_t blocks, void *out_stored) {
    const float whole = 0x1.8p23F; // its last bit is worth 1, so a sum with it is rounded to that
    stc_int8_block *block = out_stored;
    for (; blocks > 0; blocks--, block++, values += BLOCK) {
        float shares[BLOCK];
        block->absmax = normalize(values, shares);
        if (!isfinite(block->absmax))
            return false;
        for (int i = 0; i < BLOCK; i++)
            block->codes[i] = (int8_t)(shares[i] * 127 + whole - whole);
    }
    return true;
}

static void decode_int8(const void *stored, int64_t blocks, float *out_values) {
    for (const stc_int8_block *block = stored; blocks > 0; blocks--, block++)
        for (int i = 0; i < BLOCK; i++)
            *out_values++ = stc_int8_value(block->codes[i], block->absmax);
}

// ---- Any format ----

static const stc_storage_traits formats[] = {
    [STC_STORAGE_DECLARED] = {"declared", STC_F32, 1, sizeof(float), encode_f32, decode_f32},
    [STC_STORAGE_BF16] = {"bf16", STC_BF16, 1, sizeof(uint16_t), encode_bf16, decode_bf16},
    [STC_STORAGE_F16] = {"f16", STC_F16, 1, sizeof(uint16_t), encode_f16, decode_f16},
    [STC_STORAGE_NF4] = {"nf4", STC_U8, BLOCK, sizeof(stc_nf4_block), encode_nf4, decode_nf4},
    [STC_STORAGE_INT8] = {"int8", STC_U8, BLOCK, sizeof(stc_int8_block), encode_int8, decode_int8},
};

const char *stc_storage_format_name(stc_storage_format format) {
    return (unsigned)format < (unsigned)STC_COUNT(formats) ? formats[format].name : NULL;
}

const stc_storage_traits *stc_storage_traits_of(stc_storage_format format) {
    return &formats[format];
}

int64_t stc_storage_bytes(stc_storage_format format, int64_t elements) {
    return stc_divide_up(elements, formats[format].block_elements) * formats[format].block_bytes;
}

stc_status stc_storage_encode(stc_storage_format format, const float *values, int64_t count,
                              void *out_stored) {
    const stc_storage_traits *traits = &formats[format];
    int64_t blocks = count / traits->block_elements, rest = count % traits->block_elements;
    bool fits = !blocks || traits->encode(values, blocks, out_stored);
    if (fits && rest) {
        float last[BLOCK] = {0};
        memcpy(last, values + count - rest, (size_t)rest * sizeof *last);
        fits = traits->encode(last, 1, (char *)out_stored + blocks * traits->block_bytes);
    }
    if (fits)
        return STC_OK;
    return stc_fail(STC_NOT_FINITE, "a value that is %s cannot be stored as %s",
                    stc_is_quantized(format) ? "not finite" : "so large", traits->name);
}

void stc_storage_decode(stc_storage_format format, const void *stored, int64_t first, int64_t count,
                        float *out_values) {
    const stc_storage_traits *traits = &formats[format];
    const int64_t size = traits->block_elements;
    for (int64_t done = 0, some = 0; done < count; done += some) {
        int64_t skipped = (first + done) % size, blocks = skipped ? 0 : (count - done) / size;
        const char *from = (const char *)stored + (first + done) / size * traits->block_bytes;
        some = blocks ? blocks * size : stc_min(size - skipped, count - done);
        float block[BLOCK];
        traits->decode(from, blocks ? blocks : 1, blocks ? out_values + done : block);
        if (!blocks)
            memcpy(out_values + done, block + skipped, (size_t)some * sizeof *block);
    }
}

stc_status stc_storage_round(stc_storage_format format, float *values, int64_t count) {
    enum { RUN = 16 * BLOCK };
    STC_REQUIRE(stc_storage_format_name(format), "%d is no storage format", (int)format);
    for (int64_t done = 0; done < count; done += RUN) {
        float stored[RUN];
        int64_t some = stc_min(RUN, count - done);
        STC_TRY(stc_storage_encode(format, values + done, some, stored));
        stc_storage_decode(format, stored, 0, some, values + done);
    }
    return STC_OK;
}
