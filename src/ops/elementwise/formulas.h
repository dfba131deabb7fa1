// Each elementwise op's formula and derivatives, written once. The reference kernel compiles them
// for doubles, the CPU for vectors, and CUDA for floats and doubles.
//
// The operands are a, b and c. A gradient has dy in the place of c. p and q are the op's constants,
// which are plain numbers even among vectors. Beside arithmetic, comparisons, & and |, a formula
// uses the words that scalar.h and the CPU's generic/formula.h define:
//
//     NUMBER(p)  IF(condition, then, otherwise)  IS_NAN  ABS  SQRT  EXP  LOG  LOG1P  POW(x, p)
//
// LOG1P takes a finite number above -1, or NaN.
#ifndef STC_OPS_ELEMENTWISE_FORMULAS_H
#define STC_OPS_ELEMENTWISE_FORMULAS_H

enum {
    STC_ON_INTEGERS = 1,  // it takes them as well as reals
    STC_STAYS_FINITE = 2, // so do its gradients, wherever its operands are of a usual size
    STC_TAME = STC_ON_INTEGERS | STC_STAYS_FINITE,
};

// FORMULA(name, traits, y, da, db). With STC_NO_FORMULA there is no such gradient, or it reads
// fewer operands than the op does, and gradient_of in elementwise.c makes it of other ops. The
// comparisons come last.
// clang-format off
#define STC_FORMULAS(FORMULA)                                                                      \
    FORMULA(COPY, STC_TAME, a, STC_NO_FORMULA, STC_NO_FORMULA)                                     \
    FORMULA(ADD, STC_TAME, a + b, STC_NO_FORMULA, STC_NO_FORMULA)                                  \
    FORMULA(SUBTRACT, STC_TAME, a - b, STC_NO_FORMULA, STC_NO_FORMULA)                             \
    FORMULA(MULTIPLY, STC_TAME, (a) * (b), STC_NO_FORMULA, STC_NO_FORMULA)                         \
    FORMULA(DIVIDE, 0, a / b, STC_NO_FORMULA, -dy * (a / b / b))                                   \
    FORMULA(NEGATE, STC_TAME, -a, STC_NO_FORMULA, STC_NO_FORMULA)                                  \
    FORMULA(ABS, STC_TAME, ABS(a), STC_SIGN_OF(a) * dy, STC_NO_FORMULA)                            \
    FORMULA(SIGN, STC_TAME, STC_SIGN_OF(a), NUMBER(0), STC_NO_FORMULA)                             \
    FORMULA(EXP, 0, EXP(a), EXP(a) * dy, STC_NO_FORMULA)                                           \
    FORMULA(LOG, 0, LOG(a), dy / a, STC_NO_FORMULA)                                                \
    FORMULA(SQRT, 0, SQRT(a), dy / (2 * SQRT(a)), STC_NO_FORMULA)                                  \
    FORMULA(POWER, 0, STC_POWER_OF(a, p), /* q is p - 1 */                                         \
            p == 0 ? NUMBER(0) : dy * (p * STC_POWER_OF(a, q)), STC_NO_FORMULA)                    \
    FORMULA(LOG_SIGMOID, STC_STAYS_FINITE, IF(a < 0, a, NUMBER(0)) - LOG1P(EXP(-ABS(a))),          \
            dy * IF(a < 0, NUMBER(1), EXP(-ABS(a))) / (1 + EXP(-ABS(a))), STC_NO_FORMULA)          \
    FORMULA(CLAMP, STC_TAME, IF(IF(a < p, NUMBER(p), a) > q, NUMBER(q), IF(a < p, NUMBER(p), a)),  \
            IF((a > p) & (a < q), dy, NUMBER(0)), STC_NO_FORMULA)                                  \
    FORMULA(MAXIMUM, STC_TAME, IF((a > b) | IS_NAN(a), a, b),                                      \
            STC_SHARE_UNLESS(a < b), STC_SHARE_UNLESS(a > b))                                      \
    FORMULA(MINIMUM, STC_TAME, IF((a < b) | IS_NAN(a), a, b),                                      \
            STC_SHARE_UNLESS(a > b), STC_SHARE_UNLESS(a < b))                                      \
    FORMULA(WHERE, STC_ON_INTEGERS, IF(a != 0, b, c), STC_NO_FORMULA, STC_NO_FORMULA)              \
    FORMULA(LESS, STC_TAME, STC_TRUTH(a < b), STC_NO_FORMULA, STC_NO_FORMULA)                      \
    FORMULA(LESS_EQUAL, STC_TAME, STC_TRUTH(a <= b), STC_NO_FORMULA, STC_NO_FORMULA)               \
    FORMULA(GREATER, STC_TAME, STC_TRUTH(a > b), STC_NO_FORMULA, STC_NO_FORMULA)                   \
    FORMULA(GREATER_EQUAL, STC_TAME, STC_TRUTH(a >= b), STC_NO_FORMULA, STC_NO_FORMULA)            \
    FORMULA(EQUAL, STC_TAME, STC_TRUTH(a == b), STC_NO_FORMULA, STC_NO_FORMULA)                    \
    FORMULA(NOT_EQUAL, STC_TAME, STC_TRUTH(a != b), STC_NO_FORMULA, STC_NO_FORMULA)

#define STC_NO_FORMULA NUMBER(0)
#define STC_TRUTH(condition) IF(condition, NUMBER(1), NUMBER(0))
#define STC_SIGN_OF(x) (STC_TRUTH((x) > 0) - STC_TRUTH((x) < 0))
#define STC_SHARE_UNLESS(loses) IF(loses, NUMBER(0), IF(a == b, dy / 2, dy))

// As in PyTorch, the usual exponents take no logarithm.
#define STC_POWER_OF(x, e)                                                                         \
    ((e) == 0     ? NUMBER(1)                                                                      \
     : (e) == 1   ? (x)                                                                            \
     : (e) == 2   ? (x) * (x)                                                                      \
     : (e) == 3   ? (x) * (x) * (x)                                                                \
     : (e) == -1  ? 1 / (x)                                                                        \
     : (e) == 0.5F  ? SQRT(x)                                                                      \
     : (e) == -0.5F ? 1 / SQRT(x)                                                                  \
                  : POW(x, e))
// clang-format on

typedef enum stc_formula_name {
#define STC_NAME_FORMULA(name, ...) STC_FORMULA_##name,
    STC_FORMULAS(STC_NAME_FORMULA)
#undef STC_NAME_FORMULA
        STC_FORMULA_COUNT
} stc_formula_name;

typedef enum stc_formula_part { STC_PART_Y, STC_PART_DA, STC_PART_DB, STC_PARTS } stc_formula_part;

// What one kernel computes. Unless it does so in f64, the constants are f32 numbers.
typedef struct stc_formula {
    stc_formula_name name;
    stc_formula_part part;
    double p, q;
} stc_formula;

// A back end defines STC_COMPUTE(expression) as a statement, and this runs it for a formula.
#define STC_SWITCH_ON_FORMULA(formula)                                                             \
    switch ((int)(formula).name * STC_PARTS + (int)(formula).part) {                               \
        STC_FORMULAS(STC_FORMULA_CASES)                                                            \
    default:                                                                                       \
        break;                                                                                     \
    }

#define STC_FORMULA_CASES(name, traits, y, da, db)                                                 \
    STC_FORMULA_CASE(STC_FORMULA_##name, STC_PART_Y, y)                                            \
    STC_FORMULA_CASE(STC_FORMULA_##name, STC_PART_DA, da)                                          \
    STC_FORMULA_CASE(STC_FORMULA_##name, STC_PART_DB, db)

#define STC_FORMULA_CASE(name, part, expression)                                                   \
    case (int)(name)*STC_PARTS + (int)(part):                                                      \
        STC_COMPUTE(expression);                                                                   \
        break;

#endif
