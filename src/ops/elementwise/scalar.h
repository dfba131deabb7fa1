// The words of formulas.h for single numbers, whose type the includer calls `real`. In C that is
// double, and C++ also has these functions for floats.
#ifndef STC_OPS_ELEMENTWISE_SCALAR_H
#define STC_OPS_ELEMENTWISE_SCALAR_H

#include <math.h>

#define NUMBER(x) ((real)(x))
#define IF(condition, then, otherwise) ((condition) ? (then) : (otherwise))
#define IS_NAN(x) (isnan(x) != 0)
#define ABS fabs
#define SQRT sqrt
#define EXP exp
#define LOG log
#define LOG1P log1p
#define POW pow

#endif
