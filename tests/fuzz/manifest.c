// The first part chooses a saved step, and the second is its manifest from the second line on. The
// first line is the checksum of that, unless a third part replaces it.
#include "fuzz/small_run.h"

#include "io/saved/checksum.h"
#include "io/saved/step.h"

#include <inttypes.h>
#include <stdio.h>

enum { ROWS = 2, MOST_ELEMENTS = 1024 };

static const char *const folders[] = {"plain", "sharded", "half", "sliced", "muon"};

static stc_trainer_options layout_of(int index) {
    switch (index) {
    case 0:
        return (stc_trainer_options){.ranks = 1};
    case 1:
        return (stc_trainer_options){
            .ranks = 2, .replicas = 2, .sharding.strategy = STC_SHARD_FULL};
    case 2:
        return (stc_trainer_options){
            .ranks = 1, .precision.parameters = STC_F16, .omit_frozen = true};
    case 3:
        return (stc_trainer_options){.ranks = 1, .tensor_parallel = 2};
    default:
        return (stc_trainer_options){.ranks = 1, .optimizer = stc_muon(0.01, STC_MUON_ORIGINAL)};
    }
}

static stc_path path_in(int index, const char *name) {
    stc_path path;
    REQUIRE_OK(stc_path_format(&path, "%s/step-1/%s", folders[index], name));
    return path;
}

static stc_status attach(void *context, const char *folder) {
    stc_path path;
    STC_TRY(stc_path_join(folder, "file", &path));
    return stc_file_write(path.text, context, strlen(context));
}

static void prepare(void) {
    for (int index = 0; index < STC_COUNT(folders); index++) {
        stc_trainer *trainer = NULL;
        stc_save_options options = {.notes = "row 2", .attach = attach, .context = "attached"};
        REQUIRE_OK(create_small_trainer(layout_of(index), ROWS, &trainer));
        REQUIRE_OK(stc_trainer_step(trainer, small_batch(ROWS), NULL));
        REQUIRE_OK(stc_trainer_save(trainer, folders[index], &options));
        stc_trainer_destroy(trainer);
        bytes manifest = contents(path_in(index, STC_MANIFEST).text);
        ADD_SEED(formatted_json("%d", index), text_of(manifest.data + STC_CHECKSUM_LINE_BYTES));
    }
}

static void put_with_checksum(const char *path, bytes body, const bytes *first_line) {
    char text[STC_CHECKSUM_LINE_BYTES + MOST_INPUT_BYTES];
    REQUIRE(body.size + (first_line ? first_line->size : 0) <= MOST_INPUT_BYTES);
    char *end =
        text + sprintf(text, STC_CHECKSUM_LINE_FORMAT, stc_checksum(body.data, (int64_t)body.size));
    end = mempcpy(first_line ? mempcpy(text, first_line->data, first_line->size) : end, body.data,
                  body.size);
    put_file(path, (bytes){text, (size_t)(end - text)});
}

// Whatever a step that has passed its check describes is there to be read.
static void read_everything(const stc_saved *saved) {
    for (int index = 0; index < saved->manifest.parameters.count; index++) {
        const stc_saved_parameter *parameter = &saved->manifest.parameters.items[index];
        REQUIRE(stc_saved_lookup(saved, parameter->name, parameter->replica) == parameter);
        double values[MOST_ELEMENTS];
        int64_t count = stc_type_elements(parameter->type);
        stc_shard end = {count > MOST_ELEMENTS ? count - MOST_ELEMENTS : 0, 0};
        end.count = count - end.first;
        for (stc_state state = STC_WEIGHTS; state <= STC_FOURTH_STATE; state++)
            REQUIRE(accepted(stc_saved_read(saved, parameter, state, end, values)) !=
                    parameter->omitted);
    }
}

// A manifest may put any numbers into the weights.
static bool resume(const stc_saved *saved, int index) {
    stc_trainer_options options = layout_of(index == 1 ? 3 : index == 3 ? 0 : index);
    options.resume = saved;
    stc_trainer *trainer = NULL;
    if (!accepted(create_small_trainer(options, ROWS, &trainer)))
        return false;
    stc_result result;
    stc_status status = stc_trainer_step(trainer, small_batch(ROWS), &result);
    REQUIRE(status ? stc_status_code(status) == STC_NOT_FINITE
                   : result.step == stc_saved_step(saved) + 1);
    stc_status_free(status);
    stc_trainer_destroy(trainer);
    return true;
}

static bool run(const input *in) {
    int index = in->parts[0].size ? (uint8_t)(in->parts[0].data[0] - '0') % STC_COUNT(folders) : 0;
    put_with_checksum(path_in(index, STC_MANIFEST).text, in->parts[1],
                      in->count > 2 ? &in->parts[2] : NULL);
    stc_saved *saved = NULL;
    if (!accepted(stc_saved_open(path_in(index, "").text, NULL, &saved)))
        return false;
    read_everything(saved);
    bool resumed = resume(saved, index);
    stc_saved_close(saved);
    return resumed;
}

const target manifest_target = {
    "manifest",
    "F32 F64 F16 BF16 I32 adamw sgd none nan inf -inf weights first_moment second_moment frozen "
    "replica w0 w1 gain manifest.json attached attached/ rank-00000.safetensors ../ "
    "storage bf16 f16 nf4 int8 omitted interleaved base frozen-00000.safetensors optimizer "
    "states muon momentum",
    prepare,
    run,
};
