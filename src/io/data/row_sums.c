#include "io/data/row_sums.h"

#include "base/integer.h"

#include <math.h>

void stc_row_sums_add(stc_row_sums *sums, int64_t count, stc_row_size size) {
    int64_t length = stc_max(size.length, 1);
    sums->rows += count;
    sums->lengths += count * length;
    sums->squared_lengths += (stc_int128)count * length * length;
    sums->pairs += (stc_int128)count * stc_max(size.pairs, 1);
    sums->targets += count * size.targets;
    sums->most_documents = stc_max(sums->most_documents, count ? size.documents : 0);
}

void stc_row_sums_merge(stc_row_sums *sums, int64_t times, const stc_row_sums *more) {
    sums->rows += times * more->rows;
    sums->lengths += times * more->lengths;
    sums->squared_lengths += times * more->squared_lengths;
    sums->pairs += times * more->pairs;
    sums->targets += times * more->targets;
    sums->most_documents = stc_max(sums->most_documents, more->most_documents);
}

stc_row_statistics stc_row_sums_statistics(const stc_row_sums *all, const stc_row_sums *usual) {
    stc_int128 spread =
        usual->rows * usual->squared_lengths - (stc_int128)usual->lengths * usual->lengths;
    return (stc_row_statistics){.mean_length = (double)all->lengths / (double)all->rows,
                                .mean_targets = (double)all->targets / (double)all->rows,
                                .most_documents = all->most_documents,
                                .document_length = (double)all->pairs / (double)all->lengths,
                                .usual_length = (double)usual->lengths / (double)usual->rows,
                                .length_deviation = sqrt((double)spread) / (double)usual->rows};
}

void stc_length_classes_add(stc_length_classes *classes, int64_t length) {
    int digits = 63 - __builtin_clzll((uint64_t)length | 1);
    stc_row_sums_add(&classes->of[digits].sums, 1, (stc_row_size){.length = length});
    classes->of[digits].longest = stc_max(classes->of[digits].longest, length);
}

void stc_length_classes_merge(stc_length_classes *classes, int64_t times,
                              const stc_length_classes *more) {
    for (int index = 0; index < STC_COUNT(classes->of); index++) {
        stc_row_sums_merge(&classes->of[index].sums, times, &more->of[index].sums);
        classes->of[index].longest = stc_max(classes->of[index].longest, more->of[index].longest);
    }
}

int64_t stc_length_of_all_but(const stc_length_classes *classes, int64_t longer) {
    for (int index = STC_COUNT(classes->of) - 1; index >= 0; index--) {
        longer -= classes->of[index].sums.rows;
        if (longer < 0)
            return classes->of[index].longest;
    }
    return 0;
}

stc_row_sums stc_lengths_up_to(const stc_length_classes *classes, int64_t length) {
    stc_row_sums total = {0};
    for (int i = 0; i < STC_COUNT(classes->of) && classes->of[i].longest <= length; i++) {
        total.rows += classes->of[i].sums.rows;
        total.lengths += classes->of[i].sums.lengths;
        total.squared_lengths += classes->of[i].sums.squared_lengths;
    }
    return total;
}
