"""Seeded templates, and chats for the published ones."""

import math
import struct
from collections.abc import Iterator
from random import Random
from typing import Any

VARIABLES = {
    "text": ' Héllo, <wörld> it\'s\n\n\t"ß" 😀 \x1c',
    "count": 3,
    "numbers": [3, 1.5, -2, 1, True],
    "words": ["b", "A", "a", "", "B c"],
    "schema": {"type": "array", "b": None, "A": [1, {"k": 1e-7}], "items": {}, "pop": 1},
    "turns": [
        {"role": "user", "content": "Hi\0", "n": 2},
        {"role": "assistant", "content": None, "n": 1, "call": {"name": "f"}},
        {"role": "User", "content": [], "n": 2},
    ],
}

# In a rule, a letter between < and > stands for a draw from that letter's rules, which are parted
# by a semicolon and a space. The first LEAVES[letter] rules are those that end soon.
RULES = {
    "I": """0; 1; 2; -1; -3; 7; count; 0x1f; 1_0; true; <S>|length; <L>|count; (<I> + <I>);
        <I> * <I>; (<N> // <I>); (<N> % <I>); <S>.find(<S>); <S>.rfind(<S>, <I>);
        <S>.count(<S>, <I>, <I>); <S>.index(<S>); <L>.index(<A>); <L>.count(<A>); <A>|int;
        <S>|int(5, 16); <S>|wordcount""",
    "N": """<I>; 1.5; -0.0; 2.5; 1e16; 1.25e-5; 0.1; (<N> / <N>); <N> - <N>; (<N> ** 2);
        (2 ** <I>); -<N>; +<N>; <N>|abs; <N>|round; <N>|round(1); <N>|round(<I>, 'ceil');
        (<N> // <N>); (<N> % <N>); <A>|float; <L>|sum; turns|sum(attribute='n', start=<N>)""",
    "S": r"""text; ''; 'a'; ' '; 'l'; "a'b"; 'a,b,,c'; '\n'; ' 1_2 '; '-1.5e1'; 'é\x41\101\q';
        '<&>'; 'role'; 'ΔΣ ς'; 'x\r\ny\n\nz'; (<S> + <S>); (<A> ~ <A>); (<S> * <I>); <S>[<I>];
        <S>[<I>:]; <S>[:<I>]; <S>[<I>:<I>:<I>]; <S>[::-1]; <S>.strip(); <S>.lstrip(<S>);
        <S>.rstrip(<S>); <S>.replace(<S>, <S>); <S>.replace(<S>, <S>, <I>); <S>.upper();
        <S>.title(); <S>.capitalize(); <S>.join(<L>); <S>.removeprefix(<S>);
        <S>.removesuffix(<S>); <S>.center(<I>, '*'); <S>.ljust(<I>); <S>.rjust(<I>); (<A>|trim);
        (<A>|string); (<A>|safe); (<S>|e); (<S>|forceescape); (<A>|lower); (<A>|title);
        (<A>|capitalize); (<S>|center(<I>)); (<A>|replace(<S>, <A>)); (<S>|indent);
        (<S>|indent(<I>, <B>, <B>)); (<S>|indent(<S>)); (<S>|truncate(7, <B>, leeway=<I>));
        (<L>|join); (<G>|join(<S>)); (<S>|reverse); (<A>|tojson); (<A>|tojson(indent=<I>));
        (<D>|tojson(true, sort_keys=true, separators=(',', <S>)));
        (turns|join(',', attribute=<K>)); ('%s|%5r%%' % (<A>, <A>));
        ('%-4d|%+07.2f' % (<N>, <N>)); ('%.2s' % <A>); ('%03x'|format(<I>));
        ('%(a)s'|format(a=<A>)); '{}{{{!r}}}'.format(<A>, <A>);
        '{1:*^6}{0:>4}{k}'.format(<I>, <S>, k=<A>); '{:+06.1f}{:3}'.format(<N>, <A>);
        strftime_now('%d %b %Y, %-m %A %B %H:%M:%S %j%z%%')""",
    "K": "'role'; 'n'; 'content'; 'call.name'; 'type'; 'items'; 'pop'; 'A'; 0; 'title'; 'n,role'",
    "L": """numbers; words; turns; []; (); [<A>, <A>]; (<A>,); (<I>, <S>); (<L> + <L>);
        (<L> * <I>); <L>[<I>:<I>]; <L>[<I>::<I>]; <S>.split(); <S>.split(<S>);
        <S>.rsplit(<S>, <I>); <S>.split(none, <I>); <S>.rsplit(maxsplit=<I>);
        <S>.splitlines(<B>); <S>.partition(<S>); <S>.rpartition(<S>); (<G>|list); (<A>|list);
        (<G>|sort); (<L>|sort(<B>, <B>)); (turns|sort(attribute=<K>, reverse=<B>));
        (<D>|dictsort); (<D>|dictsort(<B>, 'value', <B>))""",
    "G": """<L>; range(<I>); range(<I>, <I>, <I>); <D>.items(); <D>.keys(); <D>.values();
        (<A>|items); (<G>|select); (<G>|reject(<T>)); (<G>|select('>', <A>));
        (<G>|map('string')); (<A>|map('default', <A>, true)); (turns|map(attribute=<K>));
        (<G>|unique); (<G>|reverse); (<G>|map(attribute=<K>, default=<A>));
        (<A>|selectattr(<K>)); (<G>|batch(<I>, <A>)); (turns|rejectattr(<K>, 'equalto', <A>));
        (turns|unique(<B>, <K>)); (<G>|select('in', <L>))""",
    "D": """schema; turns[0]; turns.1; {}; {<A>: <A>, <S>: <A>}; {1: 'a', 1.0: 'b', none: 2};
        dict(<D>, b=<A>); dict(**<D>); dict(<G>); <D>.copy()""",
    "T": """'defined'; 'none'; 'string'; 'mapping'; 'sequence'; 'iterable'; 'number'; 'integer';
        'float'; 'boolean'; 'true'; 'false'; 'callable'; 'odd'; 'even'; 'lower'; 'upper';
        'escaped'""",
    "B": """true; False; (<A> == <A>); (<A> != <A>); (<N> < <N> <= <N>); (<S> >= <S>);
        (<L> > <L>); (<A> in <A>); (<S> not in <S>); (<A> in <G>); (not <A>); (<A> is <t>);
        (<A> is not <t>); (<N> is divisibleby <I>); (<A> is sameas false); <S>.startswith(<S>);
        <S>.isdigit(); <S>.endswith((<S>, <S>), <I>); <S>.startswith(<S>, <I>, <I>);
        (<G> is <t>); (not <G>)""",
    "A": """none; missing; <I>; <S>; <S>; <N>; <L>; <D>; <B>; (<A> or <A>); (<A> and <A>);
        (<A> if <A>); (<A> if <B> else <A>); <A>[<A>]; <A>[<K>]; <L>[<I>]; <D>.type; <D>.pop;
        <A>.n; (<A>.items is defined); (not <A>[<K>]); <D>.get(<K>); <D>.get(<A>, <A>);
        (<A>|default(<A>)); (<G>|first); (<A>|last); (<G>|min); (<G>|max(<B>));
        (turns|max(attribute=<K>)); namespace(<D>, v=<A>).v; (<A> + <A>); (<I> <O> <I> <O> <I>);
        (<G>|length)""",
    "O": "+; -; *; //; %; ~; ==; <; and; or; and not; if",
    # Statements, over few names so that they meet.
    "V": "a; b; count; text",
    "E": """<V>; <V>; ns.v; 1; 'x'; (<V> ~ <V>); [<V>, <E>]; (<V> is defined); (ns.v ~ <E>);
        m(<E>); m(b=<E>); m(*[1, 2]); (loop.<P> if loop); (loop.changed(<E>) if loop); g|first;
        j(); (loop.cycle(1, 2) if loop); (caller(<E>) if caller); (varargs, kwargs); g|list""",
    "P": "index; index0; first; last; length; revindex; revindex0; previtem; nextitem; depth",
    "F": "words; []; 'aé'; g; schema; range(3)",
    "X": """{{ <E> }},; {{ <V> }}.; {% set <V> = <E> %}; {% set ns.v = <E> %}; <X><X>; <X><X><X>;
        {% set <V>, <V> = <E>, <E> %}; {% if <E> %}<X>{% endif %};
        {% if <E> %}<X>{% elif <E> %}<X>{% else %}<X>{% endif %};
        {% for <V> in <F> %}<Y><X>{% endfor %}; {% for <V> in <F> if <E> %}<X><Y>{% endfor %};
        {% for <V> in <F> %}<Y>{% else %}<X>{% endfor %};
        {% for a, (b, text) in [(1, 'xy'), [2, 'zw']] if <E> %}<Y>{% endfor %};
        {% for a in [[[]], []] recursive %}<X>({{ loop(a) }}){% endfor %};
        {% set <V> %}<X>{% endset %}; {% set <V>|length %}<X>{% endset %};
        {% filter upper|replace('X', <V>) %}<X>{% endfilter %};
        {% with <V> = <E> %}<X>{% endwith %};
        {% macro n(<V>=<E>) %}<X>{% endmacro %}<X>{{ n() }}{{ n(<E>) }};
        {% call(<V>) m(<E>) %}<X>{% endcall %}""",
    "Y": """<X>; {{ loop.<P> }}; {% if <E> %}{% break %}{% endif %};
        {% if <E> %}{% continue %}{% endif %};
        {% set b %}x{% if <E> %}{% break %}{% endif %}{% endset %}; <Y><Y>""",
}
CHOICES = {
    letter: [rule.strip() for rule in rules.replace("\n", " ").split("; ")]
    for letter, rules in RULES.items()
}
CHOICES["t"] = [name.strip("'") for name in CHOICES["T"]]
LEAVES = {"I": 10, "N": 7, "S": 15, "L": 5, "G": 2, "D": 4, "B": 2, "A": 9, "E": 5, "X": 4, "Y": 4}


def expand(chance: Random, rule: str, depth: int) -> str:
    first, *rest = rule.split("<")
    for part in rest:
        letter = part[0] if part[1:2] == ">" else None
        if letter in CHOICES:
            choices = CHOICES[letter][: None if chance.random() < depth / 2 else LEAVES.get(letter)]
            first += expand(chance, chance.choice(choices), depth - 1) + part[2:]
        else:
            first += "<" + part
    return first


def expression(chance: Random) -> str:
    """In a list, which shows what is markup and what is undefined."""
    return expand(chance, f"{{{{ [<{chance.choice('INSSSLLDBAA')}>] }}}}", chance.randint(2, 3))


def program(chance: Random) -> str:
    start = (
        "{% set ns = namespace(v='') %}{% set g = words|select %}{% set j = joiner() %}"
        "{% macro m(a, b=a) %}({{ a }}{{ b }}{{ text }}{{ caller(a) if caller }}){% endmacro %}"
    )
    return expand(chance, start + "<X>{% generation %}é<X>{% endgeneration %}<X>{{ <E> }}", 3)


def spacing(chance: Random) -> str:
    def tag(opening: str, inside: str, closing: str) -> str:
        before, after = chance.choices(["", "", "", "-", "+"], k=2)
        return opening + before + inside + after + closing + text()

    def text() -> str:
        return "".join(
            chance.choices([*" \t\n\n\rx{}\xa0\x0c", "\r\n", "  "], k=chance.randint(0, 3))
        )

    def piece() -> str:
        return chance.choice(
            [
                tag("{{", " 1\n", "}}"),
                tag("{#", chance.choice(["", " {{ c "]), "#}"),
                tag("{%", " if {1: {}} ", "%}") + tag("{%", "endif", "%}"),
                tag("{%", " raw ", "%}") + "{{ }}" + text() + tag("{%", " endraw ", "%}"),
            ]
        )

    return text() + "".join(piece() for _ in range(chance.randint(1, 3)))


def floats(chance: Random) -> list[float]:
    drawn = struct.unpack("2000d", chance.randbytes(16000))
    powers = [2.0**n for n in range(-1074, 1024)] + [10.0**n for n in range(-30, 30)]
    return [*filter(math.isfinite, drawn), *powers, *(n / 100 for n in range(200))]


def chats() -> Iterator[dict[str, Any]]:
    properties = {
        "city": {"type": "string", "description": 'It\'s <"a"> & é', "enum": ["Oslo", "Köln"]},
        "days": {"type": "array", "items": {"type": "integer"}, "description": "Which."},
        "where": {
            "type": "object",
            "properties": {"x": {"type": ["number", "null"]}},
            "description": "Where.",
        },
        "scale": {"type": "number", "default": 1.5, "nullable": True, "description": "Scale."},
    }
    parameters = {"type": "object", "properties": properties, "required": ["city"]}
    tools = [
        {
            "type": "function",
            "function": {
                "name": "weather",
                "description": "Looks it up.",
                "parameters": parameters,
            },
        }
    ]
    arguments = {"city": "Köln", "days": [1, 2], "where": {"x": None}, "scale": 1e-7, "hot": True}
    call = {
        "type": "function",
        "id": "abcdefghi",
        "function": {"name": "weather", "arguments": arguments},
    }
    system = [{"role": "system", "content": "Be brief.\n"}]
    plain = [
        {"role": "user", "content": " Hi, <you> 😀\n"},
        {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nHello."},
        {"role": "user", "content": "And?"},
        {"role": "assistant", "content": "No.", "reasoning_content": "Why?", "thinking": "Why?"},
    ]
    calling = [
        plain[0],
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "name": "weather", "tool_call_id": "abcdefghi", "content": '{"c": 3}'},
        plain[3],
    ]
    parts = [{**turn, "content": [{"type": "text", "text": turn["content"]}]} for turn in plain]
    tokens = {"bos_token": "<s>", "eos_token": "</s>", "documents": None}
    for messages, given in (
        (plain, None),
        (system + plain, None),
        (system + parts, None),
        (calling, tools),
        (system + calling, tools),
    ):
        yield {**tokens, "messages": messages, "tools": given, "add_generation_prompt": False}
        yield {
            **tokens,
            "messages": messages[:-1],
            "tools": given,
            "add_generation_prompt": True,
            "enable_thinking": False,
        }
