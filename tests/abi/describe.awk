# Reads the preprocessed public headers, and writes a C program that prints their ABI: a line for
# each struct, field, enumerator, typedef and function. Parameters' names are no part of it.

function trim(text) {
    gsub(/[ \t]+/, " ", text)
    gsub(/^ | $/, "", text)
    return text
}

function without_parameter_names(declaration,    head) {
    match(declaration, /\([^*(][^(]*\)$/)
    if (!RSTART)
        return declaration
    head = substr(declaration, 1, RSTART - 1)
    declaration = substr(declaration, RSTART)
    sub(/^\( /, "(", declaration)
    gsub(/, \.\.\./, ",...", declaration)
    gsub(/ [a-z_0-9]+,/, ",", declaration)
    gsub(/\*[a-z_0-9]+,/, "*,", declaration)
    sub(/ [a-z_0-9]+\)/, ")", declaration)
    sub(/\*[a-z_0-9]+\)/, "*)", declaration)
    return head declaration
}

function field(type, name, declaration) {
    printf "printf(\"field %s %%zu %s\\n\", offsetof(%s, %s));\n", type, declaration, type, name
}

function fields(type, declaration,    count, each, i, base, name) {
    if (match(declaration, /\(\*[a-z_0-9]+\)/)) {
        name = substr(declaration, RSTART + 2, RLENGTH - 3)
        field(type, name, without_parameter_names(declaration))
        return
    }
    match(declaration, /\**[a-z_0-9]+(\[[^,]*\])?(,|$)/)
    base = substr(declaration, 1, RSTART - 1)
    count = split(substr(declaration, RSTART), each, /, /)
    for (i = 1; i <= count; i++) {
        match(each[i], /[a-z_0-9]+/)
        field(type, substr(each[i], RSTART, RLENGTH), base each[i])
    }
}

function describe(statement,    body, count, each, i, type) {
    if (statement ~ /^struct [a-z_0-9]+$/)
        return
    if (!match(statement, /\{.*\}/)) {
        printf "puts(\"%s%s\");\n", statement ~ /^typedef/ ? "" : "function ",
            without_parameter_names(statement)
        return
    }
    body = substr(statement, RSTART + 1, RLENGTH - 2)
    if (statement ~ /^(typedef )?enum/) {
        count = split(body, each, ",")
        for (i = 1; i <= count; i++)
            if (match(each[i], /STC_[A-Z_0-9]+/))
                printf "ENUMERATOR(%s);\n", substr(each[i], RSTART, RLENGTH)
    } else {
        match(statement, /stc_[a-z_0-9]+/)
        type = substr(statement, RSTART, RLENGTH)
        printf "printf(\"struct %s %%zu\\n\", sizeof(%s));\n", type, type
        count = split(body, each, ";")
        for (i = 1; i < count; i++)
            fields(type, trim(each[i]))
    }
}

BEGIN {
    print "#define ENUMERATOR(name) printf(\"enumerator \" #name \" %d\\n\", name)"
    print "int main(void) {"
}

/^# [0-9]+ "/ { ours = $3 ~ /\/stagecoach\/(ext\/)?[a-z_]+\.h"$/ }
/^#/ || !ours { next }

{
    statement = statement " " $0
    depth += gsub(/\{/, "{") - gsub(/\}/, "}")
    if (depth == 0 && $0 ~ /[;}] *$/) {
        sub(/; *$/, "", statement)
        if (statement !~ /^ *static inline/)
            describe(trim(statement))
        statement = ""
    }
}

END { print "}" }
