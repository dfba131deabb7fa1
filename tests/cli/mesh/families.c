#include "cli/mesh/families.h"

#include <stdio.h>

#define SIZES                                                                                      \
    "\"max_position_embeddings\": 24, \"hidden_size\": 32, \"num_hidden_layers\": 2, "             \
    "\"vocab_size\": 259, \"initializer_range\": 0.2, "
#define GROUPED "\"intermediate_size\": 40, \"num_attention_heads\": 16, \"num_key_value_heads\": 8"

static const struct {
    const char *name, *settings;
} families[FAMILY_COUNT] = {
    {"gpt2", "\"num_attention_heads\": 8, \"n_inner\": 40"},
    {"llama", GROUPED ", \"attention_bias\": true, \"mlp_bias\": true"},
    {"qwen2", GROUPED ", \"tie_word_embeddings\": true"},
    {"qwen3", GROUPED ", \"head_dim\": 4"},
    {"bert", "\"num_attention_heads\": 8, \"intermediate_size\": 40"},
};

const char *family_name(int family) {
    return families[family].name;
}

void put_family(int family) {
    put_text("config.json", "{\"model_type\": \"%s\", " SIZES "%s}", families[family].name,
             families[family].settings);
    static const int lengths[] = {24, 2, 7, 13, 3, 18, 5, 11, 9, 4, 22};
    FILE *file = fopen("records.jsonl", "w");
    cr_assert(file);
    for (int row = 0; row < STC_COUNT(lengths); row++) {
        for (int key = 0; key < 2; key++) {
            fputs(key ? "], \"labels\": [" : "{\"input_ids\": [", file);
            for (int at = 0; at < lengths[row]; at++)
                fprintf(file, "%s%d", at ? ", " : "",
                        key && (row + at) % 5 == 0 ? -100 : (258 + 101 * row + 37 * at) % 259);
        }
        fputs("]}\n", file);
    }
    cr_assert_eq(fclose(file), 0);
}
