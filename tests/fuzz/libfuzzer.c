// The program that scripts/fuzz runs, in a folder that it may fill:
//
//     fuzz --target=NAME [LIBFUZZER_OPTION...] [CORPUS_FOLDER | INPUT_FILE]...
//
// It first writes the target's seeds into seeds/, which can be given as a corpus.
#include "fuzz/mutation.h"
#include "fuzz/target.h"

#include <stdio.h>
#include <stdlib.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

static const target *chosen;

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    char name[32] = "";
    if (*count < 2 || sscanf((*arguments)[1], "--target=%31s", name) != 1 ||
        !(chosen = target_named(name))) {
        fprintf(stderr, "usage: fuzz --target=NAME [LIBFUZZER_OPTION...] [CORPUS | INPUT]...\n");
        exit(2);
    }
    int seed_count = 0;
    const bytes *seeds = prepare_target(chosen, &seed_count);
    REQUIRE_OK(stc_folder_create("seeds"));
    for (int index = 0; index < seed_count; index++) {
        stc_path path;
        REQUIRE_OK(stc_path_format(&path, "seeds/%d", index));
        put_file(path.text, seeds[index]);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    run_target(chosen, (bytes){(const char *)data, size});
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    return seed % 4 ? mutate((char *)data, size, room, chosen->words, seed)
                    : LLVMFuzzerMutate(data, size, room);
}
