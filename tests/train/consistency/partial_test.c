// Ranks of a world that a program gives only the rows that they need.
#include "support/world.h"

#include <string.h>

TestSuite(partial, .timeout = 120);

// With micro-batches of 2 rows, replica 0 has two, replica 1 two of which one is short, and the
// others one.
enum { RANKS = 8, REPLICAS = 4, ROWS = 11, LENGTH = 5, EXTRA_TERMS = 9 };

typedef struct own_batch {
    int32_t tokens[ROWS][LENGTH], positions[ROWS][LENGTH], flags[ROWS][LENGTH], lengths[ROWS];
    int64_t targets[ROWS][LENGTH], squares[ROWS];
    bool filled[ROWS];
    stc_batch_tensor tensors[7];
} own_batch;

// Every row has two documents, of 2 and 3 tokens. Those that are not needed hold bad indices.
static stc_status fill(stc_trainer *trainer, stc_mode mode, stc_batch whole, own_batch *own,
                       stc_batch *out_batch) {
    memset(own, 0x55, sizeof *own);
    const stc_batch_tensor tensors[] = {
        {"tokens", STC_TYPE(STC_I32, ROWS, LENGTH), own->tokens, 0},
        {"targets", STC_TYPE(STC_I64, ROWS, LENGTH), own->targets, 0},
        {STC_POSITIONS, STC_TYPE(STC_I32, ROWS, LENGTH), own->positions, 0},
        {"lengths", STC_TYPE(STC_I32, ROWS), own->lengths, 0},
        {"flags", STC_TYPE(STC_I32, ROWS, LENGTH), own->flags, 0},
        {STC_SQUARED_LENGTHS, STC_TYPE(STC_I64, ROWS), own->squares, 0},
        {STC_FILLED_ROWS, STC_TYPE(STC_U8, ROWS), own->filled, 0}};
    *out_batch = (stc_batch){memcpy(own->tensors, tensors, sizeof tensors), STC_COUNT(tensors)};
    for (int row = 0; row < ROWS; row++) {
        own->lengths[row] = LENGTH;
        own->squares[row] = 13;
        own->filled[row] = true;
    }
    if (trainer)
        STC_TRY(stc_trainer_needed_rows(trainer, mode, *out_batch, own->filled));
    for (int row = 0; row < ROWS; row++) {
        for (int at = 0; own->filled[row] && at < LENGTH; at++) {
            own->tokens[row][at] = ((const int32_t *)whole.tensors[0].data)[row * LENGTH + at];
            own->targets[row][at] = ((const int64_t *)whole.tensors[1].data)[row * LENGTH + at];
            own->positions[row][at] = at < 2 ? at : at - 2;
            own->flags[row][at] = at < row % 4 ? 1 : STC_IGNORE;
        }
    }
    return STC_OK;
}

static stc_batch whole_of(stc_batch tokens) {
    stc_batch batch;
    EXPECT_OK(fill(NULL, STC_TRAIN, tokens, lasting(sizeof(own_batch)), &batch));
    return (stc_batch){batch.tensors, 5};
}

static void embed_only(net_context *c, stc_tuple *tuple) {
    *tuple = (stc_tuple){1, {stc_embedding(c->graph, net_use(c, 0), net_input(c, "tokens"))}};
}

// It has more terms that count targets than the ranks' meeting has room for.
static void score_many_times(net_context *c, stc_tuple *tuple) {
    static const char *const names[EXTRA_TERMS] = {"a", "b", "c", "d", "e", "f", "g", "h", "i"};
    stc_value logits = stc_linear(c->graph, tuple->values[0], net_use(c, 1), STC_ABSENT);
    stc_value loss = stc_cross_entropy(c->graph, logits, net_input(c, "targets"));
    for (int i = 0; i < EXTRA_TERMS; i++)
        net_loss(c, names[i], loss, STC_PER_TARGET, i == 1 ? "flags" : "targets");
}

static world_run run_of(bool padding_free) {
    net *n = net_create(STC_F32);
    net_add_layer(n, embed_only, net_add_parameter(n, VOCABULARY, WIDTH));
    net_add_layer(n, score_many_times, net_add_parameter(n, VOCABULARY, WIDTH));
    return (world_run){.net = n,
                       .batch = whole_of(token_batch(ROWS, LENGTH, 1)),
                       .options = {.ranks = RANKS / REPLICAS,
                                   .replicas = REPLICAS,
                                   .threads = 1,
                                   .micro_batch_rows = 2,
                                   .row_lengths = "lengths",
                                   .padding_free = padding_free,
                                   .optimizer = stc_sgd(0.1)}};
}

typedef struct findings {
    double figures[4];
    float weights[VOCABULARY * WIDTH];
    bool filled[ROWS];
} findings;

// A step, one of two announced batches, and an evaluation.
static stc_status take_steps(stc_trainer *trainer, stc_batch batch, findings *f) {
    stc_result result;
    STC_TRY(stc_trainer_step(trainer, batch, &result));
    f->figures[0] = result.loss;
    f->figures[1] = (double)result.terms[EXTRA_TERMS - 1].count;
    for (int i = 0; i < 4; i++)
        STC_TRY(i < 2 ? stc_trainer_announce(trainer, batch)
                      : stc_trainer_backward(trainer, batch, NULL));
    STC_TRY(stc_trainer_update(trainer, &result));
    f->figures[2] = result.gradient_norm;
    STC_TRY(stc_trainer_evaluate(trainer, batch, &result));
    f->figures[3] = result.loss;
    return stc_trainer_read_weights(trainer, (stc_parameter){1}, 0, STC_COUNT(f->weights),
                                    f->weights);
}

static stc_status train_on_own_rows(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    (void)s;
    findings *f = (findings *)run->context + rank;
    own_batch own;
    stc_batch batch;
    STC_TRY(fill(trainer, STC_TRAIN, run->batch, &own, &batch));
    memcpy(f->filled, own.filled, sizeof own.filled);
    return take_steps(trainer, batch, f);
}

Test(partial, a_rank_needs_only_its_replicas_rows_and_gets_the_bits_of_the_whole_batch) {
    for (int padding_free = 0; padding_free < 2; padding_free++) {
        world_run run = run_of(padding_free);
        findings expected = {0}, *ranks = run.context = lasting(RANKS * sizeof *ranks);
        stc_trainer *threads = net_trainer(run.net, run.batch, run.options);
        EXPECT_OK(take_steps(threads, run.batch, &expected));
        stc_trainer_destroy(threads);
        run.drive = train_on_own_rows;
        EXPECT_OK(run_world(&run, RANKS));
        for (int rank = 0; rank < RANKS; rank++) {
            cr_expect_arr_eq(ranks[rank].figures, expected.figures, sizeof expected.figures);
            cr_expect_arr_eq(ranks[rank].weights, expected.weights, sizeof expected.weights);
            for (int row = 0; row < ROWS; row++)
                cr_expect_eq(ranks[rank].filled[row], row / 2 % REPLICAS == rank % REPLICAS);
        }
    }
}

// ---- Mistakes. Row 4 is replica 2's, which has ranks 2 and 6 ----

typedef enum mistake {
    BAD_INDEX,
    BAD_POSITION,
    OTHER_ROW,
    OTHER_LENGTH,
    OTHER_SQUARES,
    FALSE_SQUARES,
    IMPOSSIBLE_SQUARES,
    NO_SQUARES,
    UNFILLED,
    WRONG_TYPE,
    WRONG_PLACE,
    WHOLE,
    MISTAKES
} mistake;

static const char *const refusals[MISTAKES] = {
    [BAD_INDEX] = "rank 2: the batch's 'tokens'[4][1] is 19, outside 0 to 18",
    [BAD_POSITION] = "rank 2: the batch's 'positions'[4][1] is 7",
    [OTHER_ROW] = "ranks 2 and 6 take the rows of replica 2, but have other values of 'tokens'",
    [OTHER_LENGTH] = "but rank 1 has \"'lengths' with values",
    [OTHER_SQUARES] = "but rank 1 has \"'squared lengths' with values",
    [FALSE_SQUARES] = "rank 2: 'squared lengths' gives row 4 the sum 25, but its 'positions' make",
    [IMPOSSIBLE_SQUARES] = "gives row 4 the sum -1, which no documents of 5 tokens in all have",
    [NO_SQUARES] = "a partial batch that has 'positions' needs 'squared lengths' too",
    [UNFILLED] = "rank 6: this rank needs row 4 of the batch, but 'filled rows' says",
    [WRONG_TYPE] = "'filled rows' must be u8[11], not u8[10]",
    [WRONG_PLACE] = "'filled rows': it must come once, after the tensors that the model reads",
    [WHOLE] = "on a partial batch of 'tokens'",
};

static void make(mistake which, int rank, stc_batch whole, own_batch *own, stc_batch *batch) {
    if (which == BAD_INDEX)
        own->tokens[4][1] = VOCABULARY;
    if (which == BAD_POSITION)
        own->positions[4][1] = 7;
    if (which == OTHER_ROW && rank == 6)
        own->tokens[4][1] = (own->tokens[4][1] + 1) % VOCABULARY;
    if (which == OTHER_LENGTH && rank == 1)
        own->lengths[4] = 4;
    if ((which == OTHER_SQUARES && rank == 1) || which == FALSE_SQUARES)
        own->squares[4] = 25;
    if (which == IMPOSSIBLE_SQUARES)
        own->squares[4] = -1;
    if (which == NO_SQUARES)
        own->tensors[5] = own->tensors[--batch->count];
    if (which == UNFILLED && rank == 6)
        own->filled[4] = false;
    if (which == WRONG_TYPE)
        own->tensors[6].type.shape[0]--;
    if (which == WRONG_PLACE)
        own->tensors[0] = own->tensors[6];
    if (which == WHOLE && rank == 3)
        *batch = whole;
}

static stc_status make_each_mistake(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    for (mistake which = 0; which < MISTAKES; which++) {
        own_batch own;
        stc_batch batch;
        STC_TRY(fill(trainer, STC_TRAIN, run->batch, &own, &batch));
        make(which, rank, run->batch, &own, &batch);
        stc_status status = stc_trainer_step(trainer, batch, NULL);
        if (stc_status_code(status) != STC_INVALID ||
            !strstr(stc_status_message(status), refusals[which]))
            return stc_status_wrap(status ? status : stc_fail(STC_FAILED, "success"), "mistake %d",
                                   (int)which);
        stc_status_free(status);
    }
    return train_on_own_rows(run, trainer, rank, s);
}

Test(partial, a_mistake_in_one_replicas_rows_is_refused_on_every_rank_and_changes_nothing) {
    world_run run = run_of(true);
    findings *expected = run.context = lasting(RANKS * sizeof *expected);
    run.drive = train_on_own_rows;
    EXPECT_OK(run_world(&run, RANKS));
    findings *actual = run.context = lasting(RANKS * sizeof *actual);
    run.drive = make_each_mistake;
    EXPECT_OK(run_world(&run, RANKS));
    for (int rank = 0; rank < RANKS; rank++)
        cr_expect_arr_eq(actual[rank].weights, expected[rank].weights, sizeof actual->weights);
}
