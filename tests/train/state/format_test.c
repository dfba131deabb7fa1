// The files, read as docs/reference/checkpoint-format.md says, with none of the library's code.
#include "train/state/placed_net.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

SCRATCH_SUITE(saved_format);

static const char manifest_path[] = "steps/step-2/manifest.json";

static const char *checksum_of(const char *bytes, size_t size) {
    char *text = lasting(17);
    snprintf(text, 17, "%016" PRIx64, (uint64_t)XXH3_64bits(bytes, size));
    return text;
}

static const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static int64_t number_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static void read_slice(const json_t *manifest, const char *tensor, const json_t *slice,
                       float *values) {
    json_int_t first = 0, count = 0, index = 0, offset = 0, begin = 0, end = 0;
    cr_assert_eq(json_unpack((json_t *)slice, "[IIII!]", &first, &count, &index, &offset), 0);
    const json_t *file = json_array_get(json_object_get(manifest, "files"), (size_t)index);
    stc_path path, name;
    size_t size = 0;
    EXPECT_OK(stc_path_join("steps/step-2", text_at(file, "name"), &path));
    const char *bytes = contents_of(path.text, &size);
    cr_assert_eq((int64_t)size, number_at(file, "bytes"));
    cr_assert_str_eq(checksum_of(bytes, size), text_at(file, "xxh3"));
    memcpy(values + first, bytes + number_at(file, "header_bytes") + offset, (size_t)count * 4);

    uint64_t length = 0;
    memcpy(&length, bytes, sizeof length);
    cr_assert_eq((int64_t)length + 8, number_at(file, "header_bytes"));
    json_t *header = json_loadb(bytes + 8, length, 0, NULL);
    EXPECT_OK(stc_path_format(&name, "%s[%lld:%lld]", tensor, first, first + count));
    cr_assert_eq(json_unpack(header, "{s{s[II]}}", name.text, "data_offsets", &begin, &end), 0);
    cr_assert(begin == offset && end == offset + 4 * count);
    json_decref(header);
}

static void put_in_order(const json_t *interleaved, stc_tensor *values) {
    json_int_t parts = 0, run = 0;
    cr_assert_eq(json_unpack((json_t *)interleaved, "[II!]", &parts, &run), 0);
    stc_tensor ordered = lasting_tensor(values->type);
    int64_t turns = stc_type_elements(values->type) / parts / run;
    for (int64_t at = 0; at < parts * turns; at++)
        memcpy((float *)ordered.data + (at % turns * parts + at / turns) * run,
               (float *)values->data + at * run, 4 * (size_t)run);
    *values = ordered;
}

static int64_t tensor_bytes(const json_t *manifest) {
    const json_t *files = json_object_get(manifest, "files");
    int64_t bytes = 0;
    for (size_t i = 0; i < json_array_size(files); i++)
        bytes += number_at(json_array_get(files, i), "bytes") -
                 number_at(json_array_get(files, i), "header_bytes");
    return bytes;
}

// The net's parameters must all be trained.
static void expect_every_element_once(const net *n, stc_trainer_options options, int version) {
    static const char *const keys[] = {[STC_WEIGHTS] = "weights",
                                       [STC_FIRST_MOMENT] = "first_moment",
                                       [STC_SECOND_MOMENT] = "second_moment"};
    stc_trainer *trainer = net_trainer(n, vectors_of(1), options);
    EXPECT_OK(train_on_vectors(trainer, 1, 2));
    EXPECT_OK(stc_trainer_save(trainer, "steps", NULL));

    const char *text = contents_of(manifest_path, NULL), *rest = strchr(text, '\n') + 1;
    json_t *manifest = json_loads(text, 0, NULL);
    cr_assert_str_eq(text_at(manifest, "xxh3"), checksum_of(rest, strlen(rest)));
    cr_assert(number_at(manifest, "version") == version && number_at(manifest, "step") == 2);
    const json_t *parameters = json_object_get(manifest, "parameters");
    int count = n->parameter_count;
    cr_assert_eq(json_array_size(parameters), (size_t)count);
    int64_t bytes = 0;
    for (int at = 0; at < count * STC_COUNT(keys); at++) {
        const json_t *parameter = json_array_get(parameters, (size_t)(at % count));
        const char *key = keys[at / count];
        if (!key)
            continue;
        stc_tensor expected = trainer_state(trainer, (stc_state)(at / count), at % count);
        stc_tensor actual = lasting_tensor(expected.type);
        stc_path tensor;
        EXPECT_OK(stc_path_format(&tensor, "%s/%s", key, text_at(parameter, "name")));
        const json_t *slices = json_object_get(parameter, key);
        for (size_t i = 0; i < json_array_size(slices); i++)
            read_slice(manifest, tensor.text, json_array_get(slices, i), actual.data);
        if (json_object_get(parameter, "interleaved"))
            put_in_order(json_object_get(parameter, "interleaved"), &actual);
        expect_close(&actual, &expected, 0, tensor.text);
        bytes += stc_type_bytes(expected.type);
    }
    cr_assert(tensor_bytes(manifest) == bytes && stc_trainer_saved_bytes(trainer) == bytes);
    json_decref(manifest);
    stc_trainer_destroy(trainer);
}

Test(saved_format, the_manifest_and_the_headers_lead_to_every_element) {
    stc_trainer_options options = {
        .ranks = 2, .replicas = 4, .sharding = sharding_number(3, 4), .optimizer = stc_adamw(0.01)};
    expect_every_element_once(deep_net(2), options, 2);
}

Test(saved_format, only_tp_ranks_that_take_turns_need_version_3) {
    net *n = placed_net();
    n->parameter_count = FUSED;
    expect_every_element_once(n, mesh_number(6), 3);
    expect_every_element_once(n, mesh_number(4), 2);
}

Test(saved_format, an_omitted_weight_has_the_sum_of_its_blocks_checksums) {
    net *n = deep_net(1);
    n->options[0].frozen = true;
    stc_trainer_options options = {
        .replicas = 3, .sharding.strategy = STC_SHARD_FULL, .omit_frozen = true};
    stc_trainer *trainer = net_trainer(n, vectors_of(1), options);
    EXPECT_OK(train_on_vectors(trainer, 1, 2));
    EXPECT_OK(stc_trainer_save(trainer, "steps", NULL));
    stc_trainer_destroy(trainer);

    uint64_t sum = 0;
    for (size_t block = 0, left = (size_t)HIDDEN * WIDTH; left; block++) {
        size_t count = left < 1024 ? left : 1024;
        sum += XXH3_64bits_withSeed((float *)n->weights[0].data + 1024 * block, 4 * count, block);
        left -= count;
    }
    json_t *manifest = json_loads(contents_of(manifest_path, NULL), 0, NULL);
    const json_t *entry = json_array_get(json_object_get(manifest, "parameters"), 0);
    cr_assert_eq(strtoull(text_at(entry, "omitted"), NULL, 16), sum);
    cr_assert_null(json_object_get(entry, "weights"));
    json_decref(manifest);
}

// Replaces the first `from` in a manifest, and makes its checksum hold.
static void forge(const char *original, const char *from, const char *to) {
    const char *rest = strchr(original, '\n') + 1, *at = strstr(rest, from);
    cr_assert(at, "no %s in %s", from, original);
    size_t room = strlen(rest) + strlen(to) + 1;
    char *forged = lasting((int64_t)room);
    snprintf(forged, room, "%.*s%s%s", (int)(at - rest), rest, to, at + strlen(from));
    put_text(manifest_path, "{\"xxh3\":\"%s\",\n%s", checksum_of(forged, strlen(forged)), forged);
}

Test(saved_format, a_later_version_is_refused_and_is_no_damage) {
    save_steps("steps", 2, 0);
    forge(contents_of(manifest_path, NULL), "\"version\":2", "\"version\":5");
    stc_saved *saved = NULL;
    EXPECT_ERROR(stc_saved_find("steps", &(stc_find_options){.set_aside = true}, &saved),
                 STC_INVALID, "is in version 5 of the format");
    cr_assert_str_eq(names_in("steps"), "step-1 step-2");
}

Test(saved_format, an_interleaving_that_does_not_fit_its_parameter_is_refused) {
    static const char *const forgeries[][2] = {
        {"\"version\":3", "\"version\":2"},
        {"[4,192]", "[4,191]"},
        {"[4,192]", "[4,0]"},
        {"[4,192]", "[1,192]"},
        {"[4,192]", "[8,192]"}, // there are four files
        {"[4,192]", "[4,4611686018427387904]"},
        {"[4,192]", "[4,192,1]"},
        {"[4,192]", "4"},
        {"[4,192]", "[4,96],\"storage\":\"nf4\""},
    };
    stc_trainer *trainer = net_trainer(placed_net(), vectors_of(1), mesh_number(1));
    EXPECT_OK(train_on_vectors(trainer, 1, 2));
    EXPECT_OK(stc_trainer_save(trainer, "steps", NULL));
    stc_trainer_destroy(trainer);
    const char *original = contents_of(manifest_path, NULL);
    stc_saved *saved = NULL;
    for (int i = 0; i < STC_COUNT(forgeries); i++) {
        forge(original, forgeries[i][0], forgeries[i][1]);
        EXPECT_ERROR(stc_saved_open("steps/step-2", NULL, &saved), STC_DAMAGED, "parameters");
    }
}

Test(saved_format, a_manifest_that_we_would_not_write_is_refused) {
    static const char *const forgeries[][3] = {
        {"\"step\":2", "\"step\":-2", "settings"},
        {"\"scalars\":{}", "\"scalars\":{\"a\":\"b\"}", "scalars"},
        {"rank-00000", "../rank-00000", "files"},
        {"[[0,144,1,0]]", "[[0,143,1,0]]", "parameters"},
        {"[[0,144,1,0]]", "[[0,144,2,0]]", "parameters"},
        {"[[0,144,1,0]]", "[[0,144,1,99999]]", "parameters"},
        {"[[0,144,1,0]]", "[[0,100,1,0],[56,44,1,0]]", "parameters"},
        {"\"p1\"", "\"p0\"", "parameters"},
        {"\"p1\"", "\"p1\",\"storage\":\"fp3\"", "parameters"},
        {"\"p1\"", "\"p1\",\"omitted\":\"12\"", "parameters"},
        {"[[0,144,1,0]]", "[[0,100,1,0],[100,44,1,0]],\"storage\":\"nf4\"", "parameters"},
        {"\"replica\":0", "\"replica\":1", "parameters"},
    };
    save_steps("steps", 2, 0);
    const char *original = contents_of(manifest_path, NULL);
    stc_saved *saved = NULL;
    for (int i = 0; i < STC_COUNT(forgeries); i++) {
        forge(original, forgeries[i][0], forgeries[i][1]);
        EXPECT_ERROR(stc_saved_open("steps/step-2", NULL, &saved), STC_DAMAGED, forgeries[i][2]);
    }
    cr_assert_eq(truncate(manifest_path, INT64_C(1) << 32), 0);
    EXPECT_ERROR(stc_saved_open("steps/step-2", NULL, &saved), STC_DAMAGED, "4294967296 bytes");
}
