#include "ops/storage/format.h"
#include "support/expect.h"

#include <float.h>
#include <math.h>

enum { BLOCK = 64 };

// Where bitsandbytes' dQuantizeNF4 goes from one code to the next.
static const float thresholds[] = {
    -0.8480964004993439F,  -0.6106329262256622F,  -0.4599952697753906F,   -0.33967943489551544F,
    -0.23460740596055984F, -0.13791173323988914F, -0.045525018125772476F, 0.03979014977812767F,
    0.1202552504837513F,   0.2035212516784668F,   0.2920137718319893F,    0.3893125355243683F,
    0.5016634166240692F,   0.6427869200706482F,   0.8614784181118011F};

Test(storage, nf4_turns_to_the_next_code_just_past_each_threshold_of_bitsandbytes) {
    float values[BLOCK] = {0};
    for (int64_t code = 0; code < STC_COUNT(thresholds); code++) {
        values[2 * code] = 4 * thresholds[code];
        values[2 * code + 1] = 4 * nextafterf(thresholds[code], 1);
    }
    values[BLOCK - 1] = -4;
    struct {
        float absmax;
        uint8_t codes[BLOCK / 2];
    } block;
    cr_assert_eq(stc_storage_bytes(STC_STORAGE_NF4, BLOCK), sizeof block);
    EXPECT_OK(stc_storage_encode(STC_STORAGE_NF4, values, BLOCK, &block));
    cr_expect(block.absmax == 4 && block.codes[BLOCK / 2 - 1] == 0x70);
    EXPECT_OK(stc_storage_round(STC_STORAGE_NF4, values, BLOCK));
    for (int64_t code = 0; code < STC_COUNT(thresholds); code++) {
        cr_expect_eq(block.codes[code], code << 4 | (code + 1));
        cr_expect_float_eq((values[2 * code] + values[2 * code + 1]) / 8, thresholds[code],
                           fabsf(thresholds[code]) * FLT_EPSILON);
    }
}

Test(storage, sixteen_bits_are_rounded_and_widened_as_a_tensor_does_it) {
    enum { HALVES = 1 << 16 };
    for (stc_storage_format format = STC_STORAGE_BF16; format <= STC_STORAGE_F16; format++) {
        uint16_t bits = 0, actual = 0;
        stc_tensor half = {STC_SCALAR(stc_storage_traits_of(format)->dtype), &bits};
        int wrong = 0;
        for (int number = 0; number < HALVES; number++) {
            bits = (uint16_t)(number + 1);
            double next = stc_tensor_get(&half, 0);
            bits = (uint16_t)number;
            float own = (float)stc_tensor_get(&half, 0), tie = (float)((own + next) / 2), wide = 0;
            stc_storage_decode(format, &bits, 0, 1, &wide);
            wrong += isnan(own) ? !isnan(wide) : wide != own || !signbit(wide) != !signbit(own);
            const float near[] = {own, nextafterf(tie, 0), tie, nextafterf(tie, 2 * tie)};
            for (int i = 0; i < (isfinite(tie) ? STC_COUNT(near) : 1); i++) {
                stc_tensor_set(&half, 0, near[i]);
                wrong += stc_storage_encode(format, &near[i], 1, &actual) != STC_OK;
                stc_storage_decode(format, &actual, 0, 1, &wide);
                wrong += isnan(near[i]) ? !isnan(wide) : actual != bits;
            }
        }
        cr_expect_eq(wrong, 0, "%s", stc_storage_format_name(format));
    }
}

// Each block has a scale of its own, from the least normal number to the largest.
Test(storage, blocks_are_near_their_values_and_encode_to_the_same_bits_again) {
    enum { BLOCKS = 250, COUNT = BLOCKS * BLOCK - 27 };
    float *values = random_tensor(STC_TYPE(STC_F32, COUNT), 1).data;
    float largest[BLOCKS] = {0};
    for (int i = 0; i < COUNT; i++) {
        values[i] = ldexpf(values[i], i / BLOCK - 125);
        largest[i / BLOCK] = fmaxf(largest[i / BLOCK], fabsf(values[i]));
    }
    for (stc_storage_format format = STC_STORAGE_NF4; format <= STC_STORAGE_INT8; format++) {
        int64_t bytes = stc_storage_bytes(format, COUNT);
        void *stored = lasting(bytes), *again = lasting(bytes);
        float *decoded = lasting(COUNT * sizeof(float)), part[200];
        EXPECT_OK(stc_storage_encode(format, values, COUNT, stored));
        stc_storage_decode(format, stored, 0, COUNT, decoded);
        double half_gap = format == STC_STORAGE_NF4 ? 0.152 : 0.5001 / 127;
        int wrong = 0;
        for (int i = 0; i < COUNT; i++)
            wrong += fabsf(values[i]) == largest[i / BLOCK]
                         ? decoded[i] != values[i]
                         : !(fabsf(decoded[i] - values[i]) <= half_gap * largest[i / BLOCK]);
        cr_expect_eq(wrong, 0);
        EXPECT_OK(stc_storage_encode(format, decoded, COUNT, again));
        cr_expect_arr_eq(again, stored, (size_t)bytes);
        stc_storage_decode(format, stored, 1000, STC_COUNT(part), part);
        cr_expect_arr_eq(part, decoded + 1000, sizeof part);
    }
}

Test(storage, a_block_of_zeros_or_of_subnormals_gives_zeros) {
    for (stc_storage_format format = STC_STORAGE_NF4; format <= STC_STORAGE_INT8; format++) {
        float values[2 * BLOCK] = {[BLOCK] = FLT_TRUE_MIN, -FLT_MIN / 2};
        EXPECT_OK(stc_storage_round(format, values, STC_COUNT(values)));
        cr_expect_arr_eq(values, (float[2 * BLOCK]){0}, sizeof values);
    }
}

Test(storage, a_value_that_does_not_fit_is_refused) {
    EXPECT_ERROR(stc_storage_round(STC_STORAGE_NF4, (float[]){1, NAN, 2}, 3), STC_NOT_FINITE,
                 "not finite cannot be stored as nf4");
    EXPECT_ERROR(stc_storage_round(STC_STORAGE_INT8, (float[BLOCK]){-INFINITY}, BLOCK),
                 STC_NOT_FINITE, "not finite cannot be stored as int8");
    EXPECT_OK(stc_storage_round(STC_STORAGE_F16, (float[]){65519.99F}, 1));
    EXPECT_ERROR(stc_storage_round(STC_STORAGE_F16, (float[]){-65520}, 1), STC_NOT_FINITE,
                 "so large cannot be stored as f16");
    EXPECT_ERROR(stc_storage_round(STC_STORAGE_BF16, (float[]){FLT_MAX}, 1), STC_NOT_FINITE,
                 "so large cannot be stored as bf16");
    EXPECT_ERROR(stc_storage_round(STC_STORAGE_INT8 + 1, NULL, 0), STC_INVALID,
                 "no storage format");
}
