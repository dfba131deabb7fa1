#include "io/jinja/values/iterator.h"

#include "io/text/utf8.h"

jinja_iterator *stc_jinja_iterate(jinja_context *c, jinja_value v) {
    if (v.kind == JINJA_GENERATOR)
        return v.generator;
    if (v.kind == JINJA_LOOP)
        stc_jinja_unsupported(c, "iterating over `loop`");
    if (v.kind == JINJA_UNDEFINED)
        v = stc_jinja_empty(JINJA_LIST);
    if (v.kind < JINJA_STRING || v.kind > JINJA_DICT)
        stc_jinja_cannot(c, "iterate over", v);
    return JINJA_NEW(c, jinja_iterator, .source = v);
}

bool stc_jinja_next(jinja_context *c, jinja_iterator *iterator, jinja_value *out_item) {
    if (iterator->generate) {
        stc_jinja_enter(c);
        stc_jinja_touch(c, iterator->born);
        bool more = iterator->generate(c, iterator->state, out_item);
        stc_jinja_leave(c);
        return more;
    }
    stc_jinja_spend(c, 1);
    jinja_value source = iterator->source;
    int64_t at = iterator->at;
    if (at >= source.size)
        return false;
    if (source.kind == JINJA_STRING) {
        stc_utf8_next(source.bytes, &iterator->at);
        *out_item = stc_jinja_string(source.bytes + at, iterator->at - at);
    } else {
        *out_item = source.kind == JINJA_DICT ? *stc_jinja_pair(source, at) : source.items[at];
        iterator->at++;
    }
    return true;
}

jinja_value stc_jinja_generator(jinja_context *c, jinja_generate *generate, void *state) {
    int64_t born = c->arena.used;
    return (jinja_value){.kind = JINJA_GENERATOR,
                         .generator = JINJA_NEW(c, jinja_iterator, .generate = generate,
                                                .state = state, .born = born)};
}

static jinja_value rest_of(jinja_context *c, jinja_iterator *iterator) {
    jinja_value list = stc_jinja_empty(JINJA_LIST);
    for (jinja_value item; stc_jinja_next(c, iterator, &item);)
        stc_jinja_append(c, &list, item);
    return list;
}

jinja_value stc_jinja_list(jinja_context *c, jinja_value v) {
    return stc_jinja_has_items(v) ? stc_jinja_sequence(JINJA_LIST, v.items, v.size)
                                  : rest_of(c, stc_jinja_iterate(c, v));
}

// ---- Loops ----

jinja_loop *stc_jinja_begin_loop(jinja_context *c, jinja_value iterable) {
    int64_t born = c->arena.used;
    return JINJA_NEW(c, jinja_loop, .iterator = stc_jinja_iterate(c, iterable), .index = -1,
                     .length = -1, .born = born);
}

static bool peek(jinja_context *c, jinja_loop *loop) {
    jinja_value item;
    if (loop->next.kind == JINJA_ABSENT && stc_jinja_next(c, loop->iterator, &item))
        loop->next = item;
    return loop->next.kind != JINJA_ABSENT;
}

bool stc_jinja_advance_loop(jinja_context *c, jinja_loop *loop) {
    if (!peek(c, loop))
        return false;
    loop->previous = loop->current;
    loop->current = loop->next;
    loop->next = (jinja_value){0};
    loop->index++;
    return true;
}

int64_t stc_jinja_loop_length(jinja_context *c, jinja_loop *loop) {
    if (loop->length >= 0)
        return loop->length;
    if (loop->iterator->generate) {
        jinja_value rest = rest_of(c, loop->iterator);
        loop->iterator = stc_jinja_iterate(c, rest);
        loop->length = loop->index + 1 + (loop->next.kind != JINJA_ABSENT) + rest.size;
    } else {
        loop->length = stc_jinja_length(c, loop->iterator->source);
    }
    return loop->length;
}

jinja_value stc_jinja_loop_attribute(jinja_context *c, jinja_loop *loop, jinja_value name) {
    if (stc_jinja_is_text(name, "index0"))
        return stc_jinja_int(loop->index);
    if (stc_jinja_is_text(name, "index"))
        return stc_jinja_int(loop->index + 1);
    if (stc_jinja_is_text(name, "first"))
        return stc_jinja_bool(loop->index == 0);
    if (stc_jinja_is_text(name, "last"))
        return stc_jinja_bool(!peek(c, loop));
    if (stc_jinja_is_text(name, "previtem"))
        return stc_jinja_or(loop->previous, stc_jinja_undefined(name));
    if (stc_jinja_is_text(name, "nextitem"))
        return peek(c, loop) ? loop->next : stc_jinja_undefined(name);
    if (stc_jinja_is_text(name, "length"))
        return stc_jinja_int(stc_jinja_loop_length(c, loop));
    if (stc_jinja_is_text(name, "revindex"))
        return stc_jinja_int(stc_jinja_loop_length(c, loop) - loop->index);
    if (stc_jinja_is_text(name, "revindex0"))
        return stc_jinja_int(stc_jinja_loop_length(c, loop) - loop->index - 1);
    if (stc_jinja_is_text(name, "depth"))
        return stc_jinja_int(loop->depth + 1);
    return stc_jinja_is_text(name, "depth0") ? stc_jinja_int(loop->depth)
                                             : stc_jinja_undefined(name);
}
