#include "io/jinja/run.h"

#include "base/memory.h"

static jinja_flow run_scope(jinja_context *c, jinja_frame *inner) {
    jinja_flow flow = stc_jinja_execute(c, inner, inner->scope->body);
    inner->ended = true;
    return flow;
}

// ---- Loops ----

typedef struct condition {
    jinja_iterator *source;
    jinja_frame *frame;
} condition;

// A loop with a condition goes over its names as they were unpacked, and not over the items.
static jinja_value repack(jinja_context *c, const jinja_frame *frame, const jinja_node *target) {
    if (target->kind != JINJA_NODE_SEQUENCE)
        return frame->slots[target->index];
    jinja_value tuple = stc_jinja_empty(JINJA_TUPLE);
    for (const jinja_node *part = target->arguments; part; part = part->next)
        stc_jinja_append(c, &tuple, repack(c, frame, part));
    return tuple;
}

static bool next_that_passes(jinja_context *c, void *state, jinja_value *out_item) {
    const condition *filter = state;
    jinja_frame *frame = filter->frame;
    stc_jinja_need_frame(c, frame->outer);
    while (stc_jinja_next(c, filter->source, out_item)) {
        stc_jinja_restart_frame(c, frame);
        const jinja_node *target = frame->scope->target;
        stc_jinja_assign(c, frame, target, *out_item);
        *out_item = repack(c, frame, target);
        if (stc_jinja_truth(c, stc_jinja_evaluate(c, frame, frame->scope->subject)))
            return true;
    }
    return false;
}

jinja_flow stc_jinja_run_loop(jinja_context *c, jinja_frame *frame, const jinja_node *statement,
                              jinja_value iterable, int64_t depth) {
    if (statement->condition) {
        condition *filter = JINJA_NEW(c, condition, stc_jinja_iterate(c, iterable),
                                      stc_jinja_new_frame(c, statement->condition, frame));
        iterable = stc_jinja_generator(c, next_that_passes, filter);
    }
    jinja_loop *loop = stc_jinja_begin_loop(c, iterable);
    loop->depth = depth;
    loop->recursion = statement->variant ? stc_jinja_macro(c, frame, statement).macro : NULL;
    jinja_frame *inner = stc_jinja_new_frame(c, statement->body, frame);
    const jinja_node *target = statement->body->target;
    bool reached_end = false; // Jinja runs the `else` unless some pass did
    for (jinja_flow flow = JINJA_GOES_ON;
         flow != JINJA_BREAKS && stc_jinja_advance_loop(c, loop);) {
        jinja_region region = stc_jinja_begin_region(c);
        stc_jinja_restart_frame(c, inner);
        stc_jinja_assign(c, inner, target, loop->current);
        stc_jinja_assign(c, inner, target->next, (jinja_value){.kind = JINJA_LOOP, .loop = loop});
        flow = run_scope(c, inner);
        reached_end |= flow == JINJA_GOES_ON;
        stc_jinja_end_region(c, &region);
    }
    if (reached_end || !statement->otherwise)
        return JINJA_GOES_ON;
    return run_scope(c, stc_jinja_new_frame(c, statement->otherwise, frame));
}

// ---- Other blocks ----

static jinja_flow run_if(jinja_context *c, jinja_frame *frame, const jinja_node *statement) {
    for (const jinja_node *branch = statement->body; branch; branch = branch->next) {
        stc_jinja_spend(c, 1);
        if (!branch->condition ||
            stc_jinja_truth(c, stc_jinja_evaluate(c, frame, branch->condition)))
            return stc_jinja_execute(c, frame, branch->body);
    }
    return JINJA_GOES_ON;
}

static jinja_flow run_capture(jinja_context *c, jinja_frame *frame, const jinja_node *statement) {
    const jinja_node *scope = statement->body;
    jinja_frame *inner = stc_jinja_new_frame(c, scope, frame);
    int64_t start = c->text->size;
    frame->run->captures++;
    jinja_flow flow = stc_jinja_execute(c, inner, scope->body);
    frame->run->captures--;
    inner->block_text = stc_jinja_take(c, start);
    if (flow == JINJA_GOES_ON) {
        jinja_value v =
            scope->subject ? stc_jinja_evaluate(c, inner, scope->subject) : inner->block_text;
        if (statement->target)
            stc_jinja_assign(c, frame, statement->target, v);
        else
            stc_jinja_write_str(c, stc_jinja_need_string(c, v));
    }
    inner->ended = true;
    return flow;
}

static jinja_flow run_with(jinja_context *c, jinja_frame *frame, const jinja_node *statement) {
    jinja_frame *inner = stc_jinja_new_frame(c, statement->body, frame);
    const jinja_node *value = statement->arguments;
    for (const jinja_node *target = statement->body->target; target;
         target = target->next, value = value->next) {
        stc_jinja_spend(c, 1);
        stc_jinja_assign(c, inner, target, stc_jinja_evaluate(c, frame, value));
    }
    return run_scope(c, inner);
}

static void add_generation(jinja_context *c, int64_t start) {
    stc_rendering *rendering = c->rendering;
    int64_t count = rendering->generation_count;
    if (count == JINJA_MOST_GENERATIONS)
        stc_jinja_fail(c, "the template runs more than %d `generation` blocks, which is the limit",
                       JINJA_MOST_GENERATIONS);
    if (count == rendering->generation_capacity) {
        stc_text_range *moved = stc_allocate(2 * count + 8, sizeof *moved);
        if (!moved)
            stc_jinja_out_of_memory(c);
        for (int64_t index = 0; index < count; index++)
            moved[index] = rendering->generations[index];
        stc_free(rendering->generations);
        rendering->generations = moved;
        rendering->generation_capacity = 2 * count + 8;
    }
    rendering->generations[rendering->generation_count++] = (stc_text_range){start, c->text->size};
}

static void run_generation(jinja_context *c, jinja_frame *frame, const jinja_node *statement) {
    jinja_run *run = frame->run;
    if (run->captures) // nothing tells where its text ends up, and transformers only guesses
        stc_jinja_unsupported(
            c, "a `generation` block whose text is kept as a string, and not printed at once,");
    bool within_another = run->generating;
    int64_t start = c->text->size;
    run->generating = true;
    stc_jinja_run_macro(
        c, &(jinja_macro){statement, frame},
        (jinja_arguments){stc_jinja_empty(JINJA_TUPLE), stc_jinja_empty(JINJA_DICT)});
    run->generating = within_another;
    if (!within_another)
        add_generation(c, start);
}

static void print(jinja_context *c, jinja_frame *frame, const jinja_node *node) {
    c->line = node->line;
    stc_jinja_write_str(c, node->kind == JINJA_NODE_CALL
                               ? stc_jinja_call(c, frame, node, (jinja_value){0}, true)
                               : stc_jinja_evaluate(c, frame, node));
}

static jinja_flow run_statement(jinja_context *c, jinja_frame *frame, const jinja_node *node) {
    switch (node->kind) {
    case JINJA_NODE_IF:
        return run_if(c, frame, node);
    case JINJA_NODE_FOR:
        return stc_jinja_run_loop(c, frame, node, stc_jinja_evaluate(c, frame, node->subject), 0);
    case JINJA_NODE_CAPTURE:
        return run_capture(c, frame, node);
    case JINJA_NODE_WITH:
        return run_with(c, frame, node);
    case JINJA_NODE_BREAK:
        return JINJA_BREAKS;
    case JINJA_NODE_CONTINUE:
        return JINJA_CONTINUES;
    case JINJA_NODE_SET:
        stc_jinja_assign(c, frame, node->target, stc_jinja_evaluate(c, frame, node->subject));
        break;
    case JINJA_NODE_MACRO:
        stc_jinja_assign(c, frame, node->target, stc_jinja_macro(c, frame, node));
        break;
    case JINJA_NODE_CALL_BLOCK:
        stc_jinja_write_str(
            c, stc_jinja_need_string(c, stc_jinja_call(c, frame, node->subject,
                                                       stc_jinja_macro(c, frame, node), true)));
        break;
    case JINJA_NODE_GENERATION:
        run_generation(c, frame, node);
        break;
    default:
        print(c, frame, node->subject);
    }
    return JINJA_GOES_ON;
}

jinja_flow stc_jinja_execute(jinja_context *c, jinja_frame *frame, const jinja_node *statements) {
    jinja_flow flow = JINJA_GOES_ON;
    int line = c->line;
    stc_jinja_enter(c);
    for (const jinja_node *node = statements; node && flow == JINJA_GOES_ON; node = node->next) {
        c->line = node->line;
        stc_jinja_spend(c, 1);
        flow = run_statement(c, frame, node);
    }
    stc_jinja_leave(c);
    c->line = line;
    return flow;
}
