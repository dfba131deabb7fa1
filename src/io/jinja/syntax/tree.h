// A parsed template.
#ifndef STC_IO_JINJA_SYNTAX_TREE_H
#define STC_IO_JINJA_SYNTAX_TREE_H

#include "io/jinja/builtins/builtin.h"

// Each comment names the fields that a node of the kind has.
typedef enum jinja_node_kind {
    // Expressions
    JINJA_NODE_CONSTANT,   // value
    JINJA_NODE_NAME,       // value
    JINJA_NODE_SEQUENCE,   // arguments; variant is JINJA_LIST or JINJA_TUPLE
    JINJA_NODE_DICT,       // arguments: each key and then its value
    JINJA_NODE_ATTRIBUTE,  // subject.value
    JINJA_NODE_ITEM,       // subject[arguments]
    JINJA_NODE_SLICE,      // subject[arguments], of which there are three
    JINJA_NODE_NOT,        // subject
    JINJA_NODE_SIGN,       // subject; variant is JINJA_ADD or JINJA_SUBTRACT
    JINJA_NODE_AND,        // subject and arguments
    JINJA_NODE_OR,         // subject or arguments
    JINJA_NODE_ARITHMETIC, // subject and arguments; variant is the operator
    JINJA_NODE_COMPARISON, // subject, and arguments that are operands
    JINJA_NODE_OPERAND,    // subject; variant is the operator before it
    JINJA_NODE_CHOICE,     // subject if condition else otherwise
    JINJA_NODE_CALL,       // subject(arguments)
    JINJA_NODE_FILTER,     // subject | value(arguments); with no subject it takes a block's text
    JINJA_NODE_TEST,       // subject is value(arguments)
    JINJA_NODE_KEYWORD,    // value=subject
    JINJA_NODE_SPREAD,     // *subject, or **subject if variant is JINJA_DICT

    // What is assigned to. A tuple of them is a sequence.
    JINJA_NODE_VARIABLE,  // value
    JINJA_NODE_PARAMETER, // value=subject; variant is a jinja_role
    JINJA_NODE_MEMBER,    // subject.value, of a namespace

    // Statements
    JINJA_NODE_PRINT,  // subject
    JINJA_NODE_IF,     // body, of branches
    JINJA_NODE_BRANCH, // condition, unless it is the `else`, and body
    JINJA_NODE_FOR, // subject, and the scopes condition, body and otherwise; variant if recursive
    JINJA_NODE_SET, // target = subject
    JINJA_NODE_CAPTURE, // the scope body, filtered by its subject; it is set as target, or printed
    JINJA_NODE_WITH,    // the scope body, whose targets take the arguments
    JINJA_NODE_MACRO,   // target, and the scope body, whose targets are parameters
    JINJA_NODE_CALL_BLOCK, // subject, which is a call, and body as a macro's
    JINJA_NODE_GENERATION, // body as a macro's
    JINJA_NODE_BREAK,
    JINJA_NODE_CONTINUE,

    JINJA_NODE_SCOPE, // slots, target, body and subject
} jinja_node_kind;

// A macro has the last three if its body reads their names.
typedef enum jinja_role { JINJA_PLAIN, JINJA_CALLER, JINJA_VARARGS, JINJA_KWARGS } jinja_role;

// A scope has one for each name that it sets, and for each that it reads and no scope around it
// has.
typedef struct jinja_slot {
    jinja_value name;
    enum { JINJA_STARTS_UNSET, JINJA_STARTS_AS_VARIABLE, JINJA_STARTS_AS_OUTER } start;
    int hops, index; // of that outer slot, or of the template's variable
} jinja_slot;

typedef struct jinja_node {
    jinja_node_kind kind;
    int line, variant;
    jinja_value value;
    struct jinja_node *next; // in a list of statements, arguments or targets
    union {
        struct jinja_node *children[6];
        struct {
            struct jinja_node *subject, *condition, *arguments, *target, *body, *otherwise;
        };
    };
    union {
        struct {
            int hops, index; // a name's slot is in the scope that many levels out
        };
        struct {
            jinja_slot *slots;
            int slot_count;
        };
        const jinja_builtin *builtin; // of a filter or a test; NULL if we have none of the name
        jinja_attribute attribute; // of an attribute, or of an item whose key is a constant string
    };
} jinja_node;

struct stc_template {
    jinja_arena arena;
    jinja_node *root;      // a scope
    jinja_value variables; // a list of the names that it may read from outside
    bool has_generation_blocks;
};

// Fills in the root and has_generation_blocks.
void stc_jinja_parse(jinja_context *c, const char *source, int64_t size, stc_template *template);

// Gives each name its slot, and fills in the variables.
void stc_jinja_resolve(jinja_context *c, stc_template *template);

// Whether the nodes read a name before they assign to it.
bool stc_jinja_reads(jinja_context *c, const jinja_node *nodes, const char *name);

_Noreturn void stc_jinja_refuse_builtin(jinja_context *c, const jinja_node *filter_or_test);

#endif
