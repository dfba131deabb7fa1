#include "io/jinja/builtins/builtin.h"

#include <math.h>

static bool read_real(jinja_context *c, jinja_value v, double *out_real) {
    if (v.kind == JINJA_STRING)
        return stc_jinja_read_float(c, v, out_real);
    if (!stc_jinja_is_number(v) && v.kind != JINJA_UNDEFINED)
        return false;
    *out_real = stc_jinja_need_real(c, v);
    return true;
}

static jinja_value to_float(jinja_context *c, const jinja_call *call) {
    double real = 0;
    return read_real(c, call->self, &real) ? stc_jinja_float(c, real)
                                           : stc_jinja_or(call->at[0], stc_jinja_float(c, 0));
}

static jinja_value to_int(jinja_context *c, const jinja_call *call) {
    if (stc_jinja_is_whole(call->self))
        return stc_jinja_int(call->self.integer);
    if (call->self.kind == JINJA_STRING) {
        int64_t integer = 0,
                base = stc_jinja_need_int(c, stc_jinja_or(call->at[1], stc_jinja_int(10)));
        if (base < 2 || base > 36)
            stc_jinja_unsupported(c, "`int` with a base that is not from 2 to 36");
        if (stc_jinja_read_int(c, call->self, (int)base, &integer))
            return stc_jinja_int(integer);
    }
    double real = 0;
    return read_real(c, call->self, &real) ? stc_jinja_truncate(c, real)
                                           : stc_jinja_or(call->at[0], stc_jinja_int(0));
}

static jinja_value absolute(jinja_context *c, const jinja_call *call) {
    jinja_value v = call->self;
    if (stc_jinja_is_whole(v))
        return v.integer < 0 ? stc_jinja_negate(c, v) : stc_jinja_int(v.integer);
    return stc_jinja_float(c, fabs(stc_jinja_need_real(c, v)));
}

static jinja_value round_toward(jinja_context *c, jinja_value number, jinja_value precision,
                                double (*direction)(double)) {
    jinja_value scale = stc_jinja_calculate(c, JINJA_POWER, stc_jinja_int(10), precision);
    jinja_value scaled = stc_jinja_calculate(c, JINJA_MULTIPLY, number, scale);
    if (scaled.kind == JINJA_FLOAT)
        scaled = stc_jinja_truncate(c, direction(scaled.real));
    return stc_jinja_calculate(c, JINJA_DIVIDE, scaled, scale);
}

static jinja_value rounded(jinja_context *c, const jinja_call *call) {
    jinja_value precision = stc_jinja_or(call->at[0], stc_jinja_int(0)),
                method = stc_jinja_or(call->at[1], stc_jinja_text("common"));
    double real = stc_jinja_need_real(c, call->self);
    if (stc_jinja_is_text(method, "ceil") || stc_jinja_is_text(method, "floor"))
        return round_toward(c, call->self, precision,
                            stc_jinja_is_text(method, "ceil") ? ceil : floor);
    if (!stc_jinja_is_text(method, "common"))
        stc_jinja_fail(c, "the method of `round` must be common, ceil or floor");
    if (stc_jinja_need_int(c, precision) >= 0 && stc_jinja_is_whole(call->self))
        return stc_jinja_int(call->self.integer);
    stc_jinja_read_float(c, stc_jinja_fixed(c, real, precision.integer), &real);
    return stc_jinja_float(c, real);
}

static jinja_value sum(jinja_context *c, const jinja_call *call) {
    jinja_value total = stc_jinja_or(call->at[1], stc_jinja_int(0));
    if (total.kind == JINJA_STRING)
        stc_jinja_cannot(c, "start a sum with", total);
    jinja_iterator *iterator = stc_jinja_iterate(c, call->self);
    for (jinja_value item; stc_jinja_next(c, iterator, &item);)
        total = stc_jinja_calculate(c, JINJA_ADD, total,
                                    stc_jinja_follow(c, item, call->at[0], stc_jinja_none()));
    return total;
}

const jinja_builtin stc_jinja_number_filters[] = {
    {"abs", absolute, "", 0, 0},           {"float", to_float, "default", 0, 0},
    {"int", to_int, "default base", 0, 0}, {"round", rounded, "precision method", 0, 0},
    {"sum", sum, "attribute start", 0, 0}, {0},
};
