#include <jansson.h>

#include <string.h>

static void write_string(const char *text, size_t size, FILE *file) {
    static const char special[] = "\"\\\b\f\n\r\t";
    fputc('"', file);
    for (const char *at = text; at < text + size; at++) {
        const char *found = *at ? strchr(special, *at) : NULL;
        if (found)
            fprintf(file, "\\%c", "\"\\bfnrt"[found - special]);
        else
            fprintf(file, (unsigned char)*at < ' ' ? "\\u%04X" : "%c", *at);
    }
    fputc('"', file);
}

// A real never reads back as an integer.
static void write_real(double real, int precision, FILE *file) {
    char digits[64];
    snprintf(digits, sizeof digits, "%.*g", precision ? precision : 17, real);
    int length = (int)strcspn(digits, "e");
    if (digits[length])
        fprintf(file, "%.*se%ld", length, digits, strtol(digits + length + 1, NULL, 10));
    else
        fprintf(file, strchr(digits, '.') ? "%s" : "%s.0", digits);
}

static int by_key(const void *a, const void *b) {
    return strcmp(((const json_member *)a)->key, ((const json_member *)b)->key);
}

static void write_value(const json_t *value, FILE *file, size_t flags, int depth);

static void write_members(const json_t *parent, FILE *file, size_t flags, int depth) {
    int indent = (int)(flags % JSON_COMPACT);
    const char *space = flags & JSON_COMPACT ? "" : " ";
    json_member *members = malloc(parent->size * sizeof *members);
    if (!members)
        abort();
    memcpy(members, parent->members, parent->size * sizeof *members);
    if (flags & JSON_SORT_KEYS && json_is_object(parent))
        qsort(members, parent->size, sizeof *members, by_key);
    for (size_t i = 0; i < parent->size; i++) {
        fprintf(file, "%s%s%*s", i ? "," : "",
                indent ? "\n"
                : i    ? space
                       : "",
                indent * (depth + 1), "");
        if (members[i].key) {
            write_string(members[i].key, strlen(members[i].key), file);
            fprintf(file, ":%s", space);
        }
        write_value(members[i].value, file, flags, depth + 1);
    }
    if (indent)
        fprintf(file, "\n%*s", indent * depth, "");
    free(members);
}

static void write_value(const json_t *value, FILE *file, size_t flags, int depth) {
    if (value->type == JSON_OBJECT || value->type == JSON_ARRAY) {
        int brackets = depth || !(flags & JSON_EMBED);
        fprintf(file, "%.*s", brackets, value->type == JSON_ARRAY ? "[" : "{");
        if (value->size)
            write_members(value, file, flags, depth);
        fprintf(file, "%.*s", brackets, value->type == JSON_ARRAY ? "]" : "}");
    } else if (value->type == JSON_STRING) {
        write_string(value->text, value->size, file);
    } else if (value->type == JSON_INTEGER) {
        fprintf(file, "%lld", value->integer);
    } else if (value->type == JSON_REAL) {
        write_real(value->real, (int)(flags / JSON_REAL_PRECISION(1)), file);
    } else {
        fputs(value->type == JSON_NULL   ? "null"
              : value->type == JSON_TRUE ? "true"
                                         : "false",
              file);
    }
}

int json_dumpf(const json_t *value, FILE *file, size_t flags) {
    if (!value || !(flags & JSON_ENCODE_ANY || json_is_object(value) || json_is_array(value)))
        return -1;
    write_value(value, file, flags, 0);
    return ferror(file) ? -1 : 0;
}

char *json_dumps(const json_t *value, size_t flags) {
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    if (!file)
        abort();
    int failed = json_dumpf(value, file, flags);
    if (fclose(file) == 0 && !failed)
        return text;
    free(text);
    return NULL;
}

size_t json_dumpb(const json_t *value, char *buffer, size_t capacity, size_t flags) {
    char *text = json_dumps(value, flags);
    size_t size = text ? strlen(text) : 0;
    if (size && size <= capacity)
        memcpy(buffer, text, size); // NOLINT(bugprone-not-null-terminated-result): as promised
    free(text);
    return size;
}

int json_dump_callback(const json_t *value, int (*take)(const char *, size_t, void *),
                       void *context, size_t flags) {
    char *text = json_dumps(value, flags);
    int failed = text ? take(text, strlen(text), context) : -1;
    free(text);
    return failed;
}
