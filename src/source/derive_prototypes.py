#!/usr/bin/env python3
"""derive_prototypes.py OUTPUT HEADER COMPILER...: writes the table of prototypes.h from what HEADER includes.

This only cuts declarations apart. What a typedef stands for is left to the compiler, so it holds for any target.
"""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

NAME_MAX = 39
PARAMETER_NAME_MAX = 19
PARAMETERS_MAX = 12
QUALIFIERS = re.compile(r"\b(__extension__|__restrict|restrict|extern|__inline|inline|volatile|_Noreturn)\b")
TYPE_WORDS = {"int", "long", "short", "char", "unsigned", "signed", "double", "float", "void", "const", "_Complex"}
# Each is an array or a transparent union, which a call passes as one pointer.
PASSED_AS_POINTER = re.compile(r"va_list|jmp_buf|SOCKADDR_ARG")


@dataclass
class Value:
    name: str
    type: str

    def is_pointer_to(self, target: str) -> bool:
        return self.type.replace("const ", "").replace(" const", "") == f"{target} *"

    def is_size(self) -> bool:
        return self.type in ("size_t", "__size_t")


def remove_groups(text: str, start: str, opener: str, closer: str, replacement: str) -> str:
    """Replaces each match of `start`, which ends with an opener, up to the closer that goes with it."""
    kept, at = [], 0
    brackets = re.compile(f"[{re.escape(opener + closer)}]")
    for match in re.finditer(start, text):
        if match.start() < at:
            continue
        kept += [text[at : match.start()], replacement]
        depth, at = 1, match.end()
        while depth and (bracket := brackets.search(text, at)):
            depth += 1 if bracket[0] == opener else -1
            at = bracket.end()
    return "".join([*kept, text[at:]])


def parse_value(text: str) -> Value:
    if pointer := re.match(r"[^(]*\(\s*\*\s*(\w*)\s*\)\s*\(", text):
        return Value(pointer[1], "function")
    text, arrays = re.subn(r"\[.*\]", "", text)
    words = text.replace("*", " * ").split()
    types = [word for word in words[:-1] if word not in ("const", "struct", "union", "enum")]
    name = words.pop() if types and words[-1] not in TYPE_WORDS | {"*"} else ""
    return Value(name, " ".join(words + ["*"] * arrays))


def parse_parameters(text: str) -> list[Value]:
    flat = remove_groups(text, r"\)\s*\(", "(", ")", ")()")
    return [parse_value(part) for part in map(str.strip, flat.split(",")) if part not in ("void", "...", "")]


def shape_of(value: Value) -> str:
    if value.type == "function":
        return "{SHAPE_OF_FUNCTION}"
    if value.is_pointer_to("char"):
        return "{SHAPE_OF_STRING}"
    if value.is_pointer_to("char *"):
        return "{SHAPE_OF_STRINGS}"
    if "*" in value.type or PASSED_AS_POINTER.search(value.type):
        return "{SHAPE_OF_POINTER}"
    return "{SHAPE_OF_VOID}" if value.type == "void" else f"SHAPE_OF({value.type})"


def use_of(parameters: list[Value], index: int, result: Value) -> str:
    """Bytes are followed by their number. Two numbers, as in fwrite(), are not one length."""
    value, following = parameters[index], parameters[index + 1 : index + 3]
    is_bytes = value.is_pointer_to("void") or value.is_pointer_to("char")
    has_length = is_bytes and [other.is_size() for other in following] in ([True], [True, False])
    is_read = "const" in value.type
    if has_length and not is_read and result.type.lstrip("_") == "ssize_t":
        return "USE_FILLED_BY_RESULT"
    if has_length and is_read and value.is_pointer_to("void") and "addr" not in value.name:
        return "USE_COUNTED_BY_NEXT"
    return "USE_FILLED" if value.is_pointer_to("char") and not is_read else "USE_PLAIN"


def declarations(source: str) -> dict[str, tuple[Value, list[Value]]]:
    """By symbol. A function's own declaration counts before one that is only redirected to its symbol."""
    source = re.sub(r"^#.*", "", source, flags=re.MULTILINE)
    source = remove_groups(source, r"\b__attribute__\s*\(", "(", ")", " ")
    source = remove_groups(remove_groups(source, r"\)\s*\{", "{", "}", ");"), r"\{", "{", "}", "{}")
    for alias in re.findall(r"\btypedef[^;(]*\(\s*\*\s*(\w+)\s*\)\s*\(", source):
        source = re.sub(rf"\b{alias}\b", "function", source)
    direct: dict[str, tuple[Value, list[Value]]] = {}
    redirected = direct.copy()
    for statement in QUALIFIERS.sub(" ", source).split(";"):
        statement, _, label = " ".join(statement.split()).partition("__asm")
        match = re.fullmatch(r"([\w\s*]+?[\s*])(\w+) ?\((.*)\) ?", statement)
        if not match or re.search(r"\b(typedef|static)\b", match[1]):
            continue
        prototype = (parse_value(match[1] + " result"), parse_parameters(match[3]))
        direct.setdefault(match[2], prototype)
        redirected.setdefault("".join(re.findall(r'"(.*?)"', label)), prototype)
    found = redirected | direct
    return {name: it for name, it in found.items() if 0 < len(name) <= NAME_MAX and len(it[1]) <= PARAMETERS_MAX}


def table(source: str, header: Path) -> str:
    functions: list[str] = []
    parameters: list[str] = []
    for name, (result, values) in sorted(declarations(source).items()):
        functions.append(f'\t{{"{name}", {shape_of(result)}, {len(values)}, {len(parameters)}}},')
        for index, value in enumerate(values):
            shown = value.name.lstrip("_")[:PARAMETER_NAME_MAX]
            parameters.append(f'\t{{"{shown}", {shape_of(value)}, {use_of(values, index, result)}}},')
    lines = [f'#include "{header.name}"', '#include "source/prototypes.h"']
    lines += ["const struct prototype prototypes[] = {", *functions, "};"]
    lines += [f"const size_t prototype_count = {len(functions)};"]
    return "\n".join([*lines, "const struct prototype_parameter prototype_parameters[] = {", *parameters, "};\n"])


if __name__ == "__main__":
    output, header, *compiler = sys.argv[1:]
    command = [*compiler, "-E", "-O1", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=2", "-xc", header]
    preprocessed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    Path(output).write_text(table(preprocessed, Path(header)))
