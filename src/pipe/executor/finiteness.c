#include "pipe/executor/finiteness.h"

#include <string.h>

enum { INSPECTION_BYTES = 1 << 20 };

// Without its sign, a number's bits grow with it, up to infinity's and then those of the NaNs.
#define DEFINE_SCAN(name, bits_type)                                                               \
    static stc_finiteness name(const char *data, int64_t count, bits_type infinity) {              \
        bits_type most = 0;                                                                        \
        for (int64_t i = 0; i < count; i++) {                                                      \
            bits_type bits = 0;                                                                    \
            memcpy(&bits, data + i * (int64_t)sizeof bits, sizeof bits);                           \
            bits &= (bits_type)-1 >> 1;                                                            \
            most = bits > most ? bits : most;                                                      \
        }                                                                                          \
        return most > infinity ? STC_HAS_NAN : most == infinity ? STC_HAS_INFINITY : STC_FINITE;   \
    }

DEFINE_SCAN(scan_16, uint16_t)
DEFINE_SCAN(scan_32, uint32_t)
DEFINE_SCAN(scan_64, uint64_t)

stc_finiteness stc_finiteness_of(const stc_tensor *tensor) {
    int64_t count = stc_type_elements(tensor->type);
    switch (tensor->type.dtype) {
    case STC_F16:
        return scan_16(tensor->data, count, 0x7c00);
    case STC_BF16:
        return scan_16(tensor->data, count, 0x7f80);
    case STC_F32:
        return scan_32(tensor->data, count, 0x7f800000);
    case STC_F64:
        return scan_64(tensor->data, count, 0x7ff0000000000000);
    default:
        return STC_FINITE;
    }
}

stc_status stc_reserve_inspection(stc_executor *executor, void *unused) {
    (void)unused;
    return executor->device->backend->accelerator
               ? stc_reserve_on_host(executor->device, &executor->inspection, INSPECTION_BYTES)
               : STC_OK;
}

stc_status stc_finiteness_on_device(stc_executor *executor, const stc_tensor *tensor,
                                    stc_finiteness *out_finiteness) {
    stc_device *device = executor->device;
    *out_finiteness = STC_FINITE;
    if (!tensor->data || !stc_dtype_is_real(tensor->type.dtype))
        return STC_OK;
    if (!device->backend->accelerator) {
        *out_finiteness = stc_finiteness_of(tensor);
        return STC_OK;
    }
    int64_t bytes = stc_type_bytes(tensor->type),
            each = stc_type_bytes(STC_SCALAR(tensor->type.dtype));
    for (int64_t at = 0; at < bytes && *out_finiteness != STC_HAS_NAN; at += INSPECTION_BYTES) {
        int64_t size = stc_min(bytes - at, INSPECTION_BYTES);
        stc_tensor piece = {STC_TYPE(tensor->type.dtype, size / each), executor->inspection.data};
        device->backend->copy(device, piece.data, (char *)tensor->data + at, size);
        STC_TRY(device->backend->accelerator->wait_for_compute(device));
        *out_finiteness = (stc_finiteness)stc_max(*out_finiteness, stc_finiteness_of(&piece));
    }
    return STC_OK;
}
