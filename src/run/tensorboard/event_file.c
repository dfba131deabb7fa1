#include "run/tensorboard/event_file.h"

#include <pthread.h>
#include <string.h>

// A field's key is its number, and then three bits for how it is encoded.
enum {
    WALL_TIME = 1 << 3 | 1,
    STEP = 2 << 3,
    FILE_VERSION = 3 << 3 | 2,
    SUMMARY = 5 << 3 | 2,
    SESSION_LOG = 7 << 3 | 2,
    VALUE = 1 << 3 | 2,
    TAG = 1 << 3 | 2,
    SIMPLE_VALUE = 2 << 3 | 5,
    SESSION_STATUS = 1 << 3,
};

enum { SESSION_START = 1, LONGEST_VARINT = 10, LONGEST_EVENT = sizeof(stc_scalars) + 32 };

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are written as they lie");
_Static_assert(STC_LONGEST_TAG + 7 < 128, "a Value's size takes one byte");

// ---- Records ----

static uint32_t crc_table[256];

static void fill_crc_table(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78U : 0);
        crc_table[byte] = crc;
    }
}

// CRC-32C, rotated and offset as TFRecord has it.
static uint32_t checksum_of(const void *data, size_t size) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_crc_table);
    uint32_t crc = ~0U;
    for (size_t at = 0; at < size; at++)
        crc = crc >> 8 ^ crc_table[(crc ^ ((const uint8_t *)data)[at]) & 0xff];
    crc = ~crc;
    return (crc >> 15 | crc << 17) + 0xa282ead8U;
}

static void write_checked(FILE *file, const void *data, size_t size) {
    uint32_t checksum = checksum_of(data, size);
    fwrite(data, 1, size, file);
    fwrite(&checksum, sizeof checksum, 1, file);
}

static bool read_checked(FILE *file, void *out_data, size_t size) {
    uint32_t checksum = 0;
    return fread(out_data, 1, size, file) == size &&
           fread(&checksum, sizeof checksum, 1, file) == 1 &&
           checksum == checksum_of(out_data, size);
}

// ---- Writing events ----

static uint8_t *put_varint(uint8_t *end, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        *end++ = (uint8_t)(number | 0x80);
    *end++ = (uint8_t)number;
    return end;
}

static void write_event(FILE *file, double time, int64_t step, uint8_t key, const void *field,
                        size_t field_size) {
    uint8_t event[LONGEST_EVENT], *end = event;
    *end++ = WALL_TIME;
    end = mempcpy(end, &time, sizeof time);
    *end++ = STEP;
    end = put_varint(end, (uint64_t)step);
    *end++ = key;
    end = mempcpy(put_varint(end, field_size), field, field_size);
    uint64_t size = (uint64_t)(end - event);
    write_checked(file, &size, sizeof size);
    write_checked(file, event, size);
}

void stc_scalars_add(stc_scalars *scalars, const char *prefix, const char *name, float value) {
    size_t tag_size = strlen(prefix) + strlen(name);
    uint8_t *end = scalars->bytes + scalars->size;
    *end++ = VALUE;
    *end++ = (uint8_t)(2 + tag_size + 1 + sizeof value);
    *end++ = TAG;
    *end++ = (uint8_t)tag_size;
    end = mempcpy(mempcpy(end, prefix, strlen(prefix)), name, strlen(name));
    *end++ = SIMPLE_VALUE;
    end = mempcpy(end, &value, sizeof value);
    scalars->size = (size_t)(end - scalars->bytes);
}

void stc_event_file_begin(FILE *file, double time, int64_t first_step) {
    static const char version[] = "brain.Event:2";
    static const uint8_t start[] = {SESSION_STATUS, SESSION_START};
    write_event(file, time, 0, FILE_VERSION, version, strlen(version));
    write_event(file, time, first_step, SESSION_LOG, start, sizeof start);
}

void stc_event_file_write(FILE *file, double time, int64_t step, const stc_scalars *scalars) {
    write_event(file, time, step, SUMMARY, scalars->bytes, scalars->size);
}

// ---- Reading them ----

// Only for events whose fields are in the order of write_event.
static bool read_step_of_summary(const uint8_t *event, size_t size, int64_t *out_step) {
    size_t at = 1 + sizeof(double);
    if (size <= at || event[0] != WALL_TIME || event[at++] != STEP)
        return false;
    uint64_t step = 0;
    for (int index = 0; index < LONGEST_VARINT && at + 1 < size; index++) {
        step |= (uint64_t)(event[at] & 0x7f) << 7 * index;
        if (event[at++] < 0x80) {
            *out_step = (int64_t)step;
            return event[at] == SUMMARY;
        }
    }
    return false;
}

bool stc_event_file_read_step(FILE *file, int64_t *out_step) {
    uint8_t event[LONGEST_EVENT];
    uint64_t size = 0;
    while (read_checked(file, &size, sizeof size) && size <= sizeof event &&
           read_checked(file, event, size))
        if (read_step_of_summary(event, size, out_step))
            return true;
    return false;
}
