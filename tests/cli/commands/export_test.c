// What --freeze, --export-dtype, --chat-template and --max-shard-size make of a run's model/.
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

Test(export, a_source_of_16_bits_gives_a_model_that_scores_what_the_run_did) {
    stagecoach_json(TRAIN "--steps 1 --export-dtype bf16 --out base");
    static const char *const savings[] = {"1", "never"};
    for (int index = 0; index < STC_COUNT(savings); index++) {
        stagecoach_json(TRAIN "--steps 2 --model base/model --val-data text.txt --save-every %s "
                              "--out run --overwrite",
                        savings[index]);
        double scored = NUMBER_AT(json_lines_in_file("run/metrics.jsonl"), "1.val_loss");
        json_t *again = stagecoach_json("eval --model run/model --data text.txt --batch-size 4");
        cr_expect_float_eq(NUMBER_AT(again, "loss"), scored, 2e-6);
        cr_expect_str_eq(tensor_in("run/model/model.safetensors", "transformer.wpe.weight").dtype,
                         "F32");
        json_t *config = json_in_file("run/model/config.json");
        cr_expect_str_eq(STRING_AT(config, "dtype"), "float32");
        cr_expect_str_eq(STRING_AT(config, "torch_dtype"), "float32");
    }
}

Test(export, frozen_parameters_lose_no_bit_to_the_precision_of_the_arithmetic) {
    stagecoach_json(TRAIN "--steps 1 --out base");
    stagecoach_json(TRAIN "--model base/model --steps 2 --precision bf16 --freeze *.h.0.* wpe.* "
                          "--out run");
    cr_expect_not(has_changed("transformer.wpe.weight"));
    cr_expect_not(has_changed("transformer.h.0.mlp.c_fc.weight"));
}

Test(export, the_chat_template_of_the_run_is_saved_unless_it_is_the_models_own) {
    const char *ask = "tokenize --chat --system S --text A";
    const char *path = "run/model/chat_template.jinja";
    static const char *const names[] = {"llama3", "chatml"};
    stagecoach_json(TRAIN "--steps 1 --out base");
    put_text("base/model/chat_template.jinja", "{{ unknown }}");
    for (int index = 0; index < STC_COUNT(names); index++) {
        stagecoach_json(TRAIN "--steps 1 --model base/model --chat-template %s --out run "
                              "--overwrite",
                        names[index]);
        cr_expect(
            json_equal(stagecoach_json("%s --model run/model", ask),
                       stagecoach_json("%s --model tiny --chat-template %s", ask, names[index])));
    }

    put_text(path, "%s\n", contents_of(path, NULL));
    stagecoach_json(TRAIN "--steps 1 --model run/model --chat-template chatml --out again");
    cr_expect_str_eq(contents_of("again/model/chat_template.jinja", NULL), contents_of(path, NULL));
}

Test(export, generation_settings_are_checked_first_and_lose_a_byte_order_mark) {
    const char *source = "base/model/generation_config.json";
    stagecoach_json(TRAIN "--steps 1 --out base");
    put_text(source, "{\"top_k\": ");
    must_fail(stagecoach(TRAIN "--model base/model --out run"), 2,
              "generation_config.json is not valid JSON");
    cr_expect_not(exists("run"));

    put_text(source, "\ufeff{\"top_k\": 7}");
    stagecoach_json(TRAIN "--steps 1 --model base/model --out run");
    cr_expect_eq(contents_of("run/model/generation_config.json", NULL)[0], '{');
    cr_expect_eq(NUMBER_AT(json_in_file("run/model/generation_config.json"), "top_k"), 7);
}

Test(export, a_model_in_several_files_scores_as_it_does_in_one) {
    stagecoach_json(TRAIN "--steps 1 --out one");
    stagecoach_json(TRAIN "--steps 1 --max-shard-size 30KB --out several");
    cr_expect(exists("several/model/model.safetensors.index.json"));
    cr_expect_not(exists("several/model/model.safetensors"));
    cr_expect(json_equal(stagecoach_json("eval --data text.txt --model one/model"),
                         stagecoach_json("eval --data text.txt --model several/model")));
}
