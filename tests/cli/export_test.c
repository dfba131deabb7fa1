// What --freeze, --export-dtype and --max-shard-size make of a run's model/.
#include "cli/command.h"

COMMAND_SUITE(export);

typedef struct stored {
    const char *dtype;
    const char *bytes;
    size_t size;
} stored;

static stored tensor_in(const char *path, const char *name) {
    const char *file = contents_of(path, NULL);
    uint64_t header_size = 0;
    memcpy(&header_size, file, sizeof header_size);
    put_bytes("header.json", file + sizeof header_size, header_size);
    const json_t *entry = json_object_get(json_in_file("header.json"), name);
    cr_assert(entry, "%s has no %s", path, name);
    size_t start = (size_t)NUMBER_AT(entry, "data_offsets.0");
    return (stored){STRING_AT(entry, "dtype"), file + sizeof header_size + header_size + start,
                    (size_t)NUMBER_AT(entry, "data_offsets.1") - start};
}

static bool has_changed(const char *name) {
    stored before = tensor_in("base/model/model.safetensors", name);
    return memcmp(before.bytes, tensor_in("run/model/model.safetensors", name).bytes,
                  before.size) != 0;
}

Test(export, frozen_parameters_keep_their_bytes_and_have_no_optimizer_state) {
    json_t *whole = stagecoach_json(TRAIN "--steps 1 --balance 3,3 --out base");
    json_t *part =
        stagecoach_json(TRAIN "--model base/model --steps 2 --weight-decay 0.1 --out run "
                              "--balance 3,3 --freeze *.h.0.* --freeze wte.* wpe.*");
    cr_expect_not(has_changed("transformer.wte.weight"));
    cr_expect_not(has_changed("transformer.h.0.mlp.c_fc.weight"));
    cr_expect(has_changed("transformer.h.1.mlp.c_fc.weight"));
    cr_expect_eq(NUMBER_AT(part, "model.frozen_parameters"),
                 (256 + 16) * 24 + 12 * 24 * 24 + 13 * 24);
    cr_expect_gt(NUMBER_AT(whole, "ranks.0.optimizer_bytes"), 0);
    cr_expect_eq(NUMBER_AT(part, "ranks.0.optimizer_bytes"), 0);
    cr_expect_eq(NUMBER_AT(part, "ranks.0.gradient_bytes"), 0);
}

Test(export, the_dtype_is_the_sources_unless_another_is_asked_for) {
    const char *name = "transformer.wpe.weight";
    stagecoach_json(TRAIN "--steps 1 --export-dtype bf16 --out base");
    stagecoach_json(TRAIN "--steps 1 --model base/model --out same");
    stagecoach_json(TRAIN "--steps 1 --model base/model --export-dtype fp32 --out wide");
    cr_expect_str_eq(tensor_in("same/model/model.safetensors", name).dtype, "BF16");
    cr_expect_str_eq(tensor_in("wide/model/model.safetensors", name).dtype, "F32");
}

Test(export, a_model_in_several_files_scores_as_it_does_in_one) {
    stagecoach_json(TRAIN "--steps 1 --out one");
    stagecoach_json(TRAIN "--steps 1 --max-shard-size 30KB --out several");
    cr_expect(exists("several/model/model.safetensors.index.json"));
    cr_expect_not(exists("several/model/model.safetensors"));
    cr_expect(json_equal(stagecoach_json("eval --data text.txt --model one/model"),
                         stagecoach_json("eval --data text.txt --model several/model")));
}
