// An encoder-decoder's generation with its caches, against the whole forward on one rank.
#include "models/small_t5.h"
#include "support/grid.h"
#include "support/samples.h"

SCRATCH_SUITE(t5_generation);

// Both are more than the model's positions, which do not bind it.
enum { ROWS = 3, CAPACITY = 40, SOURCE_CAPACITY = 70 };

typedef struct writing {
    stc_language_model model;
    stc_generation *generation;
    stc_trainer *trainer, *whole;
    stc_batch texts;
} writing;

static writing *begin(stc_trainer_options options) {
    static const char changes[] = AS_FLAN ", \"n_positions\": 16";
    writing *w = lasting(sizeof *w);
    w->texts =
        sourced_batch(ROWS, (int32_t[ROWS]){0}, CAPACITY, (int32_t[ROWS]){0}, SOURCE_CAPACITY);
    for (int64_t row = 0; row < ROWS; row++)
        ((int32_t *)w->texts.tensors[0].data)[row * CAPACITY] = T5_START;
    EXPECT_OK(open_t5(changes, NULL, &w->model));
    w->whole = small_trainer(&w->model, w->texts,
                             (stc_trainer_options){STC_PREDICT, .precision = options.precision,
                                                   .sharding.exact = options.sharding.exact});
    stc_language_model_close(&w->model);

    stc_language_model_options sizes = {
        .cache_rows = ROWS, .cache_positions = CAPACITY, .cache_source_positions = SOURCE_CAPACITY};
    EXPECT_OK(open_t5(changes, &sizes, &w->model));
    EXPECT_OK(stc_generation_create(&w->model, ROWS, &w->generation));
    stc_batch example =
        options.purpose == STC_PREDICT ? stc_generation_example(w->generation) : w->texts;
    w->trainer = small_trainer(&w->model, example, options);
    EXPECT_OK(stc_generation_start(w->generation, w->trainer));
    return w;
}

static void end(writing *w) {
    stc_generation_destroy(w->generation);
    stc_trainer_destroy(w->trainer);
    stc_trainer_destroy(w->whole);
    stc_language_model_close(&w->model);
}

static stc_status encode(writing *w, const int32_t *counts) {
    stc_token_run sources[ROWS];
    for (int64_t row = 0; row < ROWS; row++)
        sources[row] = (stc_token_run){
            (const int32_t *)w->texts.tensors[3].data + row * SOURCE_CAPACITY, counts[row]};
    STC_TRY(stc_generation_encode(w->generation, sources));
    for (int64_t row = 0; row < ROWS; row++)
        if (counts[row])
            ((int32_t *)w->texts.tensors[4].data)[row] = counts[row];
    return STC_OK;
}

static stc_status feed(writing *w, const int32_t *counts) {
    stc_token_run runs[ROWS];
    for (int64_t row = 0; row < ROWS; row++)
        runs[row] = (stc_token_run){(const int32_t *)w->texts.tensors[0].data + row * CAPACITY +
                                        stc_generation_length(w->generation, row),
                                    counts[row]};
    return stc_generation_feed(w->generation, runs);
}

static void expect_logits(writing *w, const char *what) {
    stc_tensor all = lasting_tensor(STC_TYPE(STC_F32, ROWS, CAPACITY, SMALL_VOCABULARY));
    EXPECT_OK(stc_trainer_predict(w->whole, w->texts, &all, 1));
    stc_type type = STC_TYPE(STC_F32, SMALL_VOCABULARY);
    for (int64_t row = 0; row < ROWS; row++) {
        int64_t length = stc_generation_length(w->generation, row);
        stc_tensor logits = {type, stc_generation_logits(w->generation, row)};
        cr_assert_eq(logits.data != NULL, length > 0);
        if (length)
            expect_close(&logits,
                         &(stc_tensor){type, (float *)all.data +
                                                 (row * CAPACITY + length - 1) * SMALL_VOCABULARY},
                         0, what);
    }
}

Test(t5_generation, gives_the_bits_of_the_whole_forward_in_any_layout) {
    static const struct {
        const char *name;
        stc_trainer_options options;
    } layouts[] = {
        {"tp and cp",
         {STC_PREDICT, .ranks = 2, .tensor_parallel = 2, .context_parallel = 2,
          .sharding.exact = true}},
        {"threads", {STC_PREDICT, .micro_batch_rows = 3, .threads = 2}},
        {"a layer each", {STC_PREDICT, .ranks = 11, .precision.parameters = STC_BF16}},
        {"folded", {STC_PREDICT, .ranks = 2, .scheduler = &folded, .micro_batch_rows = 2}},
        {"sharded", {STC_PREDICT, .ranks = 2, .replicas = 2, .sharding.strategy = STC_SHARD_FULL}},
        {"a trainer that trains", {STC_TRAIN, .ranks = 3, .replicas = 2}},
    };
    // Rows begin at different times, one begins again, and one fills each cache.
    static const struct {
        stc_status (*call)(writing *w, const int32_t *counts);
        int32_t counts[ROWS];
    } turns[] = {{encode, {5, 0, SOURCE_CAPACITY}},
                 {feed, {1, 0, 7}},
                 {encode, {0, 30, 0}},
                 {feed, {20, 1, 1}},
                 {encode, {2, 0, 0}},
                 {feed, {1, 0, 31}}};
    for (int index = 0; index < STC_COUNT(layouts); index = grid_next(index)) {
        writing *w = begin(layouts[index].options);
        for (int turn = 0; turn < STC_COUNT(turns); turn++) {
            EXPECT_OK(turns[turn].call(w, turns[turn].counts));
            expect_logits(w, layouts[index].name);
        }
        cr_assert_eq(stc_generation_length(w->generation, 0), 2);
        cr_assert_eq(stc_generation_length(w->generation, 2), CAPACITY);
        end(w);
    }
}

// Running it again would bring the spoilt weights in.
Test(t5_generation, runs_the_encoder_only_when_a_row_begins) {
    writing *w = begin((stc_trainer_options){STC_PREDICT, .ranks = 2});
    EXPECT_OK(encode(w, (int32_t[]){9, 4, 1}));
    static const char *const spoilt[] = {"encoder.final_layer_norm.weight",
                                         "decoder.block.1.layer.1.EncDecAttention.k.weight"};
    for (int i = 0; i < STC_COUNT(spoilt); i++)
        EXPECT_OK(stc_trainer_write(w->trainer, STC_WEIGHTS,
                                    stc_model_find_parameter(w->model.model, spoilt[i]), 0, 2,
                                    (float[]){100, -100}));
    EXPECT_OK(feed(w, (int32_t[]){3, 3, 3}));
    EXPECT_OK(stc_generation_truncate(w->generation, 1, 0));
    EXPECT_OK(feed(w, (int32_t[]){1, 2, 1}));
    expect_logits(w, "the logits");
    end(w);
}

Test(t5_generation, refuses_what_cannot_be_and_then_goes_on) {
    writing *w = begin((stc_trainer_options){.purpose = STC_PREDICT});
    must_refuse(feed(w, (int32_t[]){0, 1, 0}), "row 1 has no source");
    must_refuse(encode(w, (int32_t[]){1, SOURCE_CAPACITY + 1, 0}),
                "the source of row 1: it has 0 tokens, and 71 more do not fit in a cache of 70");
    EXPECT_OK(encode(w, (int32_t[]){0, 0, 0}));
    EXPECT_OK(encode(w, (int32_t[]){0, 4, 0}));
    expect_logits(w, "the logits");
    end(w);

    stc_language_model lm;
    stc_generation *generation = NULL;
    EXPECT_OK(open_small("gpt2", "", &(stc_language_model_options){.cache_rows = 1}, &lm));
    EXPECT_OK(stc_generation_create(&lm, 1, &generation));
    must_refuse(stc_generation_encode(generation, &(stc_token_run){0}), "has no encoder");
    stc_generation_destroy(generation);
    stc_language_model_close(&lm);
}
