// Generation with a cache, against the same model run over each whole row on one rank.
#include "models/small.h"
#include "support/grid.h"
#include "support/samples.h"

#include <stdatomic.h>

SCRATCH_SUITE(generation);

enum { MOST_ROWS = 5, CAPACITY = 180 };

// The linker sends the library's allocations through here.
static atomic_long allocations;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
void *__real_stc_allocate(int64_t count, size_t item_size);
void *__wrap_stc_allocate(int64_t count, size_t item_size);
void *__wrap_stc_allocate(int64_t count, size_t item_size) {
    atomic_fetch_add(&allocations, 1);
    return __real_stc_allocate(count, item_size);
}
// NOLINTEND(bugprone-reserved-identifier)

typedef struct writing {
    stc_language_model model;
    stc_generation *generation;
    stc_trainer *trainer;
    int64_t rows;
    int32_t texts[MOST_ROWS][CAPACITY];
} writing;

static writing *begin(const char *family, int64_t rows, int64_t cache_rows,
                      stc_trainer_options options) {
    writing *w = lasting(sizeof *w);
    w->rows = rows;
    stc_language_model_options sizes = {.cache_rows = cache_rows, .cache_positions = CAPACITY};
    EXPECT_OK(open_small(family, "", &sizes, &w->model));
    EXPECT_OK(stc_generation_create(&w->model, rows, &w->generation));
    stc_batch example = options.purpose == STC_PREDICT ? stc_generation_example(w->generation)
                                                       : ragged_batch(2, (int32_t[]){3, 2}, 3);
    w->trainer = small_trainer(&w->model, example, options);
    memcpy(w->texts,
           random_indices(STC_TYPE(STC_I32, MOST_ROWS, CAPACITY), SMALL_VOCABULARY, 1).data,
           sizeof w->texts);
    return w;
}

static void end(writing *w) {
    stc_generation_destroy(w->generation);
    stc_trainer_destroy(w->trainer);
    stc_language_model_close(&w->model);
}

// Gives each row the next counts[row] tokens of its text.
static stc_status feed(writing *w, const int64_t *counts) {
    stc_token_run runs[MOST_ROWS];
    for (int64_t row = 0; row < w->rows; row++)
        runs[row] =
            (stc_token_run){w->texts[row] + stc_generation_length(w->generation, row), counts[row]};
    return stc_generation_feed(w->generation, runs);
}

// The logits after every token of every text, as (rows, CAPACITY, vocabulary).
static const float *uncached_logits(stc_trainer *trainer, const writing *w) {
    stc_batch_tensor ids = {STC_INPUT_IDS, STC_TYPE(STC_I32, w->rows, CAPACITY), w->texts, 0};
    stc_tensor logits = lasting_tensor(STC_TYPE(STC_F32, w->rows, CAPACITY, SMALL_VOCABULARY));
    EXPECT_OK(stc_trainer_predict(trainer, (stc_batch){&ids, 1}, &logits, 1));
    return logits.data;
}

static const float *one_rank_logits(const writing *w, stc_precision precision) {
    stc_language_model model;
    EXPECT_OK(open_small(w->model.family, "", NULL, &model));
    stc_trainer_options options = {.purpose = STC_PREDICT, .precision = precision};
    stc_trainer *trainer = small_trainer(&model, ragged_batch(1, (int32_t[]){1}, 1), options);
    const float *logits = uncached_logits(trainer, w);
    stc_trainer_destroy(trainer);
    stc_language_model_close(&model);
    return logits;
}

static void expect_logits(writing *w, const float *expected) {
    stc_type type = STC_TYPE(STC_F32, SMALL_VOCABULARY);
    for (int64_t row = 0; row < w->rows; row++) {
        int64_t length = stc_generation_length(w->generation, row);
        float *logits = stc_generation_logits(w->generation, row);
        cr_assert_eq(logits != NULL, length > 0);
        if (logits)
            expect_close(&(stc_tensor){type, logits},
                         &(stc_tensor){type, (float *)expected +
                                                 (row * CAPACITY + length - 1) * SMALL_VOCABULARY},
                         0, w->model.family);
    }
}

// Every length of chunk, rows that gain nothing, and a row that fills the cache.
static const int64_t turns[][MOST_ROWS] = {{2, 7, 0, 140, 1}, {1, 1, 0, 1, 1}, {1, 0, 20, 1, 5},
                                           {8, 3, 1, 0, 0},   {0, 0, 0, 0, 0}, {1, 60, 1, 37, 1},
                                           {1, 1, 1, 1, 0}};

Test(generation, gives_the_bits_of_the_uncached_model_in_any_layout_and_allocates_nothing) {
    static const struct {
        int64_t cache_rows;
        stc_trainer_options options;
    } layouts[] = {
        {5, {.micro_batch_rows = 5, .threads = 2}},
        {5, {.ranks = 2, .scheduler = &folded, .micro_batch_rows = 3}},
        {5, {.ranks = 3, .precision.parameters = STC_BF16}},
        {3,
         {.ranks = 2, .replicas = 2, .micro_batch_rows = 2, .sharding.strategy = STC_SHARD_FULL}},
        {2,
         {.replicas = 3,
          .sharding.strategy = STC_SHARD_GRAD_OP,
          .precision.parameters = STC_F16,
          .offload = STC_OFFLOAD_PARAMETERS}},
    };
    for (int index = 0; index < STC_COUNT(layouts) * CAUSAL_FAMILY_COUNT;
         index = grid_next(index)) {
        stc_trainer_options options = layouts[index / CAUSAL_FAMILY_COUNT].options;
        options.purpose = STC_PREDICT;
        writing *w = begin(families[index % CAUSAL_FAMILY_COUNT], MOST_ROWS,
                           layouts[index / CAUSAL_FAMILY_COUNT].cache_rows, options);
        const float *expected = one_rank_logits(w, options.precision);
        long unprepared = atomic_load(&allocations);
        EXPECT_OK(stc_generation_start(w->generation, w->trainer));
        long prepared = atomic_load(&allocations);
        for (int turn = 0; turn < STC_COUNT(turns); turn++) {
            EXPECT_OK(feed(w, turns[turn]));
            expect_logits(w, expected);
        }
        cr_assert_eq(stc_generation_length(w->generation, 3), CAPACITY);
        cr_assert_gt(prepared, unprepared, "the counter does not see the library");
        cr_assert_eq(atomic_load(&allocations), prepared);
        end(w);
    }
}

static int32_t best_of(const float *logits) {
    int32_t best = 0;
    for (int32_t token = 1; token < SMALL_VOCABULARY; token++)
        best = logits[token] > logits[best] ? token : best;
    return best;
}

// The prompts have 2 and 7 tokens, and a row that has all of its new ones is fed no more.
static void expect_greedy_tokens_of_one_rank(const int64_t *added) {
    const int64_t prompts[] = {2, 7};
    writing *w = begin("llama", 2, 2, (stc_trainer_options){.purpose = STC_PREDICT, .ranks = 2});
    EXPECT_OK(stc_generation_start(w->generation, w->trainer));
    for (int64_t step = 0; step < added[0] || step < added[1]; step++) {
        int64_t counts[MOST_ROWS] = {0};
        for (int64_t row = 0; row < 2; row++)
            counts[row] = step ? step < added[row] : prompts[row];
        EXPECT_OK(feed(w, counts));
        for (int64_t row = 0; row < 2; row++)
            if (counts[row])
                w->texts[row][prompts[row] + step] =
                    best_of(stc_generation_logits(w->generation, row));
    }
    const float *logits = one_rank_logits(w, (stc_precision){0});
    for (int64_t row = 0; row < 2; row++)
        for (int64_t at = prompts[row]; at < prompts[row] + added[row]; at++)
            cr_assert_eq(w->texts[row][at],
                         best_of(logits + (row * CAPACITY + at - 1) * SMALL_VOCABULARY));
    end(w);
}

Test(generation, rows_of_2_and_7_tokens_on_two_stages_go_on_with_the_greedy_tokens_of_one_rank) {
    expect_greedy_tokens_of_one_rank((int64_t[]){20, 20});
    expect_greedy_tokens_of_one_rank((int64_t[]){2, 7});
}

Test(generation, a_trainer_generates_between_its_steps_and_a_truncated_row_forgets) {
    writing *w = begin("qwen3", 2, 2, (stc_trainer_options){.ranks = 3, .replicas = 2});
    for (int step = 0; step < 2; step++) {
        EXPECT_OK(stc_trainer_step(w->trainer, ragged_batch(2, (int32_t[]){3, 2}, 3), NULL));
        EXPECT_OK(stc_generation_start(w->generation, w->trainer));
        EXPECT_OK(feed(w, (int64_t[MOST_ROWS]){30, 9}));
        EXPECT_OK(stc_generation_truncate(w->generation, 0, 4));
        cr_assert_null(stc_generation_logits(w->generation, 0));
        w->texts[0][4] = (w->texts[0][4] + 1) % SMALL_VOCABULARY;
        EXPECT_OK(feed(w, (int64_t[MOST_ROWS]){3, 0}));
        expect_logits(w, uncached_logits(w->trainer, w));
    }
    end(w);
}

Test(generation, refuses_what_cannot_be_and_then_goes_on) {
    writing *w = begin("gpt2", 2, 2, (stc_trainer_options){.purpose = STC_PREDICT});
    must_refuse(feed(w, (int64_t[MOST_ROWS]){1, 1}), "call stc_generation_start");
    EXPECT_OK(stc_generation_start(w->generation, w->trainer));
    must_refuse(feed(w, (int64_t[MOST_ROWS]){1, CAPACITY + 1}),
                "row 1: it has 0 tokens, and 181 more do not fit");
    must_refuse(feed(w, (int64_t[MOST_ROWS]){-1, 0}), "row 0: there are no -1 tokens");
    stc_token_run strange[] = {{(int32_t[]){1}, 1}, {(int32_t[]){1, SMALL_VOCABULARY}, 2}};
    must_refuse(stc_generation_feed(w->generation, strange), "row 1: token 1 is 14, outside");
    must_refuse(stc_generation_truncate(w->generation, 0, 1),
                "has 0 tokens, and cannot be truncated to 1");
    must_refuse(stc_generation_truncate(w->generation, 2, 0), "has no row 2");
    EXPECT_OK(feed(w, (int64_t[MOST_ROWS]){3, 1}));
    expect_logits(w, uncached_logits(w->trainer, w));
    end(w);

    w = begin("gpt2", 3, 1, (stc_trainer_options){.purpose = STC_PREDICT, .replicas = 2});
    must_refuse(stc_generation_start(w->generation, w->trainer), "a replica takes 2 of the 3 rows");
    writing *other = begin("gpt2", 3, 3, (stc_trainer_options){.purpose = STC_PREDICT});
    must_refuse(stc_generation_start(w->generation, other->trainer),
                "has no cache of 1 rows of 180 tokens");
    end(other);
    end(w);
}

Test(generation, needs_a_causal_model_with_a_cache_which_is_no_longer_than_its_positions) {
    stc_language_model model;
    stc_generation *generation = NULL;
    stc_language_model_options sizes = {.cache_rows = 1, .cache_positions = 1000};
    EXPECT_OK(open_small("bert", "", &sizes, &model));
    must_refuse(stc_generation_create(&model, 1, &generation), "cannot continue a text");
    stc_language_model_close(&model);
    EXPECT_OK(open_small("llama", "", NULL, &model));
    must_refuse(stc_generation_create(&model, 1, &generation), "no key/value cache");
    stc_language_model_close(&model);
    EXPECT_OK(open_small("llama", "", &sizes, &model));
    must_refuse(stc_generation_create(&model, 0, &generation), "cannot have 0 rows");
    EXPECT_OK(stc_generation_create(&model, 1, &generation));
    cr_assert_eq(stc_generation_capacity(generation), 200);
    stc_generation_destroy(generation);
    stc_language_model_close(&model);
}
