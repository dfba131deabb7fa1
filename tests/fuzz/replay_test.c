// Runs each fuzz target on its seeds and on mutations of them, the same in every run.
#include "fuzz/mutation.h"
#include "fuzz/target.h"
#include "io/scratch.h"

SCRATCH_SUITE(fuzz);

enum { MUTANTS = 300, MOST_CHANGES = 2 };

static void replay(const target *t) {
    int seed_count = 0, taken = 0;
    const bytes *seeds = prepare_target(t, &seed_count);
    cr_assert_gt(seed_count, 0);
    for (int index = 0; index < seed_count; index++)
        cr_expect(run_target(t, seeds[index]), "seed %d is refused", index);

    char *data = scratch_keep(malloc(MOST_INPUT_BYTES));
    for (int index = 0; index < MUTANTS; index++) {
        size_t size = seeds[index % seed_count].size;
        memcpy(data, seeds[index % seed_count].data, size);
        for (int change = 0; change <= index % MOST_CHANGES; change++)
            size = mutate(data, size, MOST_INPUT_BYTES, t->words,
                          stc_random_derive((uint64_t)index, (uint64_t)change));
        taken += run_target(t, (bytes){data, size});
    }
    cr_expect(taken > 0 && taken < MUTANTS, "%d of the mutants were accepted", taken);
}

Test(fuzz, a_config_is_refused_or_gives_a_model) {
    replay(&config_target);
}

Test(fuzz, yaml_is_refused_by_its_line_or_can_be_written_again) {
    replay(&yaml_target);
}

Test(fuzz, data_is_refused_or_gives_sound_rows) {
    replay(&data_target);
}

Test(fuzz, a_tasks_records_are_refused_or_give_sound_rows) {
    replay(&records_target);
}

Test(fuzz, an_entry_of_the_cache_is_refused_or_can_be_read) {
    replay(&cache_target);
}

Test(fuzz, an_adapter_is_refused_or_can_be_written_again) {
    replay(&adapter_target);
}

Test(fuzz, a_manifest_is_refused_or_can_be_resumed) {
    replay(&manifest_target);
}

Test(fuzz, safetensors_are_refused_or_can_be_read) {
    replay(&safetensors_target);
}

Test(fuzz, a_schedule_is_refused_or_runs_to_its_end) {
    replay(&schedule_target);
}

Test(fuzz, a_template_is_refused_or_renders_alike_twice) {
    replay(&template_target);
}

Test(fuzz, a_tokenizer_is_refused_or_encodes_alike_in_pieces) {
    replay(&tokenizer_target);
}

Test(fuzz, a_charsmap_is_refused_or_encodes_alike_in_pieces) {
    replay(&charsmap_target);
}

Test(fuzz, a_trace_is_refused_or_is_audited) {
    replay(&trace_target);
}
