#include "io/jinja/values/value.h"

#include <math.h>

static _Noreturn void overflow(jinja_context *c) {
    stc_jinja_unsupported(c, "an integer of more than 64 bits");
}

static int64_t power(jinja_context *c, int64_t base, int64_t exponent) {
    int64_t result = 1;
    for (; exponent; exponent >>= 1) {
        stc_jinja_spend(c, 1);
        if ((exponent & 1) && __builtin_mul_overflow(result, base, &result))
            overflow(c);
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base))
            overflow(c);
    }
    return result;
}

// Python's quotient rounds down, so its remainder has the sign of the divisor.
static int64_t on_integers(jinja_context *c, jinja_operator op, int64_t a, int64_t b) {
    int64_t result = 0;
    if (op == JINJA_POWER)
        return power(c, a, b);
    if (op == JINJA_FLOOR_DIVIDE || op == JINJA_MODULO) {
        if (b == -1)
            return op == JINJA_MODULO ? 0 : on_integers(c, JINJA_SUBTRACT, 0, a);
        bool rounded_up = a % b && (a < 0) != (b < 0);
        return op == JINJA_MODULO ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
    }
    if (op == JINJA_ADD        ? __builtin_add_overflow(a, b, &result)
        : op == JINJA_SUBTRACT ? __builtin_sub_overflow(a, b, &result)
                               : __builtin_mul_overflow(a, b, &result))
        overflow(c);
    return result;
}

static double on_reals(jinja_context *c, jinja_operator op, double a, double b) {
    switch (op) {
    case JINJA_ADD:
        return a + b;
    case JINJA_SUBTRACT:
        return a - b;
    case JINJA_MULTIPLY:
        return a * b;
    case JINJA_DIVIDE:
        return a / b;
    case JINJA_POWER:
        stc_jinja_spend(c, 4);
        return pow(a, b);
    default:
        break;
    }
    stc_jinja_spend(c, 200); // fmod goes over the difference of the exponents
    double rest = fmod(a, b), quotient = (a - rest) / b;
    if (rest != 0 && (rest < 0) != (b < 0)) {
        rest += b;
        quotient -= 1;
    }
    if (op == JINJA_MODULO)
        return rest != 0 ? rest : copysign(0, b);
    double whole = floor(quotient); // of what is a whole number but for its rounding
    return quotient != 0 ? whole + (quotient - whole > 0.5) : copysign(0, a / b);
}

static bool fits_double(jinja_value whole) {
    return whole.integer >= -(INT64_C(1) << 53) && whole.integer <= INT64_C(1) << 53;
}

static jinja_value on_numbers(jinja_context *c, jinja_operator op, jinja_value a, jinja_value b) {
    if (op >= JINJA_DIVIDE && op <= JINJA_MODULO && !stc_jinja_truth(c, b))
        stc_jinja_fail(c, "cannot divide by zero");
    if (stc_jinja_is_whole(a) && stc_jinja_is_whole(b)) {
        if (op != JINJA_DIVIDE && (op != JINJA_POWER || b.integer >= 0))
            return stc_jinja_int(on_integers(c, op, a.integer, b.integer));
        if (op == JINJA_DIVIDE && !(fits_double(a) && fits_double(b)))
            stc_jinja_unsupported(c, "`/` of an integer of more than 53 bits");
    }
    return stc_jinja_float(c,
                           on_reals(c, op, stc_jinja_need_real(c, a), stc_jinja_need_real(c, b)));
}

static bool can_be_joined(jinja_value v) {
    return v.kind >= JINJA_STRING && v.kind <= JINJA_TUPLE;
}

jinja_value stc_jinja_calculate(jinja_context *c, jinja_operator op, jinja_value a, jinja_value b) {
    if (op == JINJA_JOIN)
        return stc_jinja_marked(stc_jinja_concatenate(c, stc_jinja_str(c, a), stc_jinja_str(c, b)),
                                false);
    if (stc_jinja_is_number(a) && stc_jinja_is_number(b))
        return on_numbers(c, op, a, b);
    if (op == JINJA_ADD && a.kind == b.kind && can_be_joined(a)) {
        if (a.markup || b.markup)
            return stc_jinja_marked(
                stc_jinja_concatenate(c, stc_jinja_escape(c, a), stc_jinja_escape(c, b)), true);
        return stc_jinja_concatenate(c, a, b);
    }
    if (op == JINJA_MULTIPLY && can_be_joined(a) && stc_jinja_is_whole(b))
        return stc_jinja_repeat(c, a, b.integer);
    if (op == JINJA_MULTIPLY && can_be_joined(b) && stc_jinja_is_whole(a))
        return stc_jinja_repeat(c, b, a.integer);
    if (op == JINJA_MODULO && a.kind == JINJA_STRING)
        return stc_jinja_percent_format(c, a, b);
    if (a.kind == JINJA_UNDEFINED || b.kind == JINJA_UNDEFINED)
        stc_jinja_cannot(c, "calculate with", a.kind == JINJA_UNDEFINED ? a : b);
    static const char *const signs[] = {"+", "-", "*", "/", "//", "%", "**"};
    stc_jinja_fail(c, "cannot apply `%s` to %s and %s", signs[op], stc_jinja_type_name(a),
                   stc_jinja_type_name(b));
}

jinja_value stc_jinja_negate(jinja_context *c, jinja_value v) {
    if (stc_jinja_is_whole(v))
        return stc_jinja_int(on_integers(c, JINJA_SUBTRACT, 0, v.integer));
    return stc_jinja_float(c, -stc_jinja_need_real(c, v));
}

jinja_value stc_jinja_truncate(jinja_context *c, double real) {
    if (!(real >= -0x1p63 && real < 0x1p63))
        overflow(c);
    return stc_jinja_int((int64_t)real);
}
