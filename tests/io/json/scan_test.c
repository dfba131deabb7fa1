#include "io/scratch.h"

#include "io/json/scan.h"

static const stc_json_limits limits = {1000, 100, 10, "make it smaller"};

Test(json_scan, finds_the_same_end_wherever_its_input_is_divided) {
    static const char *const values[][2] = {
        {"{\"a\\\\\": [1, {\"}\\\"]\": {}}, NaN]}", "{}"},
        {"\"a,\\\"\" ", ": 1"},
        {"12", "]"},
        {"{\"a\": \"no closing quote\n", "{\"b\": 1}"},
        {"{\"no closing brace\": 1\n{", "\"b\": 1}"},
    };
    for (int index = 0; index < STC_COUNT(values); index++) {
        char text[100];
        int64_t size = stpcpy(stpcpy(text, values[index][0]), values[index][1]) - text;
        for (int64_t first = 0; first <= size; first++) {
            stc_json_scan scan = {"the value", .limits = &limits};
            must_succeed(stc_json_scan_bytes(&scan, text, first));
            must_succeed(stc_json_scan_bytes(&scan, text + first, size - first));
            cr_expect(scan.ended && scan.bytes == (int64_t)strlen(values[index][0]),
                      "%s, divided at %d", text, (int)first);
        }
    }
}
