#include "cli/lora/adapters.h"

void put_base(const char *family, const char *changes) {
    put_text("base.json",
             "{\"model_type\": \"%s\", \"vocab_size\": 256, \"hidden_size\": 16, "
             "\"num_attention_heads\": 2, \"num_key_value_heads\": 1, \"num_hidden_layers\": 2, "
             "\"intermediate_size\": 24, \"max_position_embeddings\": 48, "
             "\"initializer_range\": 0.3%s%s}",
             family, *changes ? ", " : "", changes);
    stagecoach_json("train --model base.json " DATA
                    "--steps 1 --pp 1 --save-every never --out base "
                    "--overwrite");
}

double loss_of(const char *options) {
    return NUMBER_AT(stagecoach_json("eval " DATA "--pp 1 %s", options), "loss");
}

void set_key(const char *path, const char *key, const char *json) {
    json_t *object = json_in_file(path);
    cr_assert_eq(json_object_set_new(object, key, json_loads(json, JSON_DECODE_ANY, NULL)), 0);
    cr_assert_eq(json_dump_file(object, path, 0), 0);
}

stc_type tensor_of(const char *run, const char *name) {
    stc_path path, stored;
    stc_safetensors *file = NULL;
    stc_type type = {0};
    must_succeed(stc_path_format(&path, "%s/model/" STC_ADAPTER_WEIGHTS, run));
    must_succeed(stc_path_format(&stored, "base_model.model.%s", name));
    must_succeed(stc_safetensors_open(path.text, &file));
    stc_safetensors_find(file, stored.text, &type);
    stc_safetensors_close(file);
    return type;
}
