// One part is a file as it is. Two are a file's header and its tensors, so that the header's length
// stays right. Five are an index, and the headers and tensors of the two files that it names.
#include "fuzz/target.h"

#include "io/safetensors/read.h"

enum { MOST_ELEMENTS = MOST_INPUT_BYTES / 2 };

static const char *const shards[] = {"model-00001-of-00002.safetensors",
                                     "model-00002-of-00002.safetensors"};

static stc_model *model;

static stc_status count_up(void *context, const stc_parameter_info *parameter, int64_t first,
                           int64_t count, void *out_data) {
    (void)context, (void)parameter;
    for (int64_t at = 0; at < count; at++)
        ((float *)out_data)[at] = (float)(first + at);
    return STC_OK;
}

static void take_apart(bytes file, bytes out_parts[2]) {
    size_t size = 0;
    memcpy(&size, file.data, sizeof size);
    out_parts[0] = (bytes){file.data + sizeof size, size};
    out_parts[1] = (bytes){file.data + sizeof size + size, file.size - sizeof size - size};
}

static void put_together(const char *path, const bytes parts[2]) {
    char file[sizeof parts->size + MOST_INPUT_BYTES];
    REQUIRE(parts[0].size + parts[1].size <= MOST_INPUT_BYTES);
    char *end = mempcpy(file, &parts[0].size, sizeof parts->size);
    end = mempcpy(mempcpy(end, parts[0].data, parts[0].size), parts[1].data, parts[1].size);
    put_file(path, (bytes){file, (size_t)(end - file)});
}

static void prepare(void) {
    stc_parameter_options plain = {0};
    REQUIRE_OK(stc_model_create(&model));
    stc_model_add_parameter(model, STC_TYPE(STC_F32, 3, 2), plain, "model.wte.weight");
    stc_model_add_parameter(model, STC_TYPE(STC_F32, 2), plain, "model.norm.bias");
    stc_model_add_parameter(model, STC_SCALAR(STC_F32), plain, "scale");

    static const stc_dtype dtypes[] = {STC_F32, STC_F16, STC_BF16};
    stc_weight_source source = {.read = count_up};
    bytes parts[5];
    for (int index = 0; index < STC_COUNT(dtypes); index++) {
        stc_safetensors_options options = {.replace_dtype = true, .dtype = dtypes[index]};
        REQUIRE_OK(stc_safetensors_write(STC_WEIGHTS_FILE, model, source, &options));
        ADD_SEED(contents(STC_WEIGHTS_FILE));
        take_apart(contents(STC_WEIGHTS_FILE), parts);
        add_seed(parts, 2);
    }
    ADD_SEED(formatted_json("{'wte.weight':{'dtype':'F16','shape':[3,2],'data_offsets':[0,12]},"
                            "'lm_head.weight':{'dtype':'F16','shape':[3,2],'data_offsets':[0,12]},"
                            "'norm.beta':{'dtype':'F32','shape':[2],'data_offsets':[12,20]},"
                            "'scale':{'dtype':'BF16','shape':[],'data_offsets':[20,22]},"
                            "'ids':{'dtype':'I64','shape':[1,0],'data_offsets':[22,22]}}"),
             text_of("twenty-two plain bytes"));

    stc_safetensors_options split = {.most_shard_bytes = 24};
    REQUIRE_OK(stc_safetensors_write(STC_WEIGHTS_FILE, model, source, &split));
    parts[0] = contents(STC_WEIGHTS_INDEX);
    take_apart(contents(shards[0]), parts + 1);
    take_apart(contents(shards[1]), parts + 3);
    add_seed(parts, 5);
}

// Whatever a header that was accepted describes is there to be read.
static void read_everything(const stc_safetensors *file) {
    static float values[MOST_ELEMENTS];
    for (int index = 0; index < file->tensors.count; index++) {
        const stc_stored_tensor *tensor = &file->tensors.items[index];
        int64_t elements = tensor->dtype ? stc_type_elements(tensor->type) : -1;
        REQUIRE(elements <= MOST_ELEMENTS);
        if (elements >= 0)
            REQUIRE_OK(stc_stored_tensor_read(tensor, 0, elements, values));
    }
}

static bool bind_and_read(stc_safetensors *file) {
    static const char *const aliases[] = {"wte.weight", "lm_head.weight", ".bias", ".beta", NULL};
    stc_weight_source source;
    if (!accepted(
            stc_safetensors_bind(file, model, (stc_tensor_naming){"model.", aliases}, &source)))
        return false;
    for (stc_parameter each = {1}; stc_model_parameter(model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(model, each);
        int64_t last = stc_type_elements(info->type) - 1;
        float whole[6], alone = 0;
        REQUIRE_OK(source.read(source.context, info, 0, last + 1, whole));
        REQUIRE_OK(source.read(source.context, info, last, 1, &alone));
        REQUIRE(same_bytes((bytes){(char *)&alone, 4}, (bytes){(char *)&whole[last], 4}));
        REQUIRE(stc_stored_tensor_find(file, stc_safetensors_form(file, info).name));
    }
    return true;
}

static bool run(const input *in) {
    const char *path = in->count > 2 ? STC_WEIGHTS_INDEX : STC_WEIGHTS_FILE;
    if (in->count == 2)
        put_together(path, in->parts);
    else
        put_file(path, in->parts[0]);
    if (in->count > 2) {
        put_together(shards[0], in->parts + 1);
        put_together(shards[1], in->parts + 3);
    }
    stc_safetensors *file = NULL;
    if (!accepted(stc_safetensors_open(path, &file)))
        return false;
    read_everything(file);
    bool bound = bind_and_read(file);
    stc_safetensors_close(file);
    return bound;
}

const target safetensors_target = {
    "safetensors",
    "F32 F16 BF16 F64 I64 dtype shape data_offsets __metadata__ weight_map lm_head.weight "
    "wte.weight model.norm.beta model-00001-of-00002.safetensors model.safetensors.index.json .. "
    "seeds",
    prepare,
    run,
};
