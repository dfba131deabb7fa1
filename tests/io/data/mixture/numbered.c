#include "io/data/mixture/numbered.h"

#include <stdio.h>

int length_of_record(int record, int longest) {
    return 2 + record * 7 % (longest - 1);
}

void put_numbered_records(const char *path, int first, int count, int longest) {
    FILE *file = fopen(path, "we");
    cr_assert(file);
    for (int record = first; record < first + count; record++) {
        for (int at = 0; at < length_of_record(record, longest); at++)
            fprintf(file, "%s%d", at ? ", " : "{\"input_ids\": [", record * RECORD_IDS + at);
        fputs("]}\n", file);
    }
    fclose(file);
}

void put_numbered_tokens(const char *path, int first, int count) {
    uint32_t *numbers = scratch_keep(calloc((size_t)count + 256, sizeof *numbers));
    memcpy(numbers, (uint32_t[]){20240801, 7, (uint32_t)count}, 3 * sizeof *numbers);
    for (int at = 0; at < count; at++)
        numbers[256 + at] = (uint32_t)(first + at);
    put_bytes(path, numbers, ((size_t)count + 256) * sizeof *numbers);
}
