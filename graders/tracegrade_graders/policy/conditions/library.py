"""The calls to the CEL library: compiling, running, and reading its errors."""

import re
from functools import cache, lru_cache
from typing import Any, NamedTuple

from cel_expr_python import cel
from cel_expr_python.ext import ext_math, ext_strings

_COMPILE_ERROR = re.compile(r"<input>:\d+:\d+: (.*?)(?: \(in container ''\))?$", re.MULTILINE)
_NO_KEY = re.compile(r'Key not found in map : ("[\w.-]{1,60}")')
_NO_OVERLOAD = re.compile(r"No matching overloads found : ([\w ,()<>=!+*/%@.-]{1,80})")
_ERROR, _BOOL = cel.Type.ERROR, cel.Type.BOOL
_AS_IN_JSON = (_BOOL, cel.Type.INT, cel.Type.DOUBLE)
_TEMPLATES = {"_[_]": "{}[{}]", "@in": "{} in {}", "!_": "!{}", "-_": "-{}"}
SEARCHES = ("since", "latest")
# Declared for the compiler alone: a condition that uses one is never run by the library.
_OWN_FUNCTIONS = [
    *(cel.FunctionDecl(name, [cel.Overload(name, parameters=[cel.Type.DYN], is_member=True)]) for name in SEARCHES),
    cel.FunctionDecl("sum", [cel.Overload("sum", parameters=[cel.Type.DYN])]),
]
_MACROS = {"math.@max": "math.greatest", "math.@min": "math.least"}


class ConditionError(ValueError):
    pass


class Failure(NamedTuple):
    """Why values that are known cannot be evaluated."""

    cause: str = "it reads a value that is missing or of another type"
    is_type_mismatch: bool = False


class Recipe(NamedTuple):
    """A value that would change on its way through Python, such as a time in nanoseconds, kept as how to compute it."""

    template: str
    """CEL text with a `{}` for each input."""
    inputs: tuple[Any, ...] = ()


@cache
def _environment(variables: tuple[str, ...]) -> cel.Env:
    extensions = [ext_strings.ExtStrings(), ext_math.ExtMath()]
    return cel.NewEnv(variables=dict.fromkeys(variables, cel.Type.DYN), extensions=extensions, functions=_OWN_FUNCTIONS)


def compile_expression(text: str, variables: tuple[str, ...]) -> cel.Expression:
    try:
        program = _environment(variables).compile(text)
    except RuntimeError as error:
        found = _COMPILE_ERROR.search(str(error))
        raise ConditionError(found[1] if found else str(error).splitlines()[0]) from None
    return program


def may_give_truth(program: cel.Expression) -> bool:
    return program.return_type() in (_BOOL, cel.Type.DYN)


def may_give_number(program: cel.Expression) -> bool:
    return program.return_type() in (cel.Type.INT, cel.Type.DOUBLE, cel.Type.DYN)


def run(program: cel.Expression, values: dict[str, Any]) -> bool | Failure:
    try:
        result = program.eval(data=values)
    except RuntimeError as error:
        return _failure(str(error))
    if isinstance(value := result.value(), bool):
        return value
    return _failure(value) if result.type() == _ERROR else Failure()


def apply(function: str, arguments: list[Any], *, is_method: bool = False) -> Any:
    """One function of CEL on values that are wholly known. Gives a value, a Recipe or a Failure."""
    inputs: list[Any] = []
    template = _template(function, [_spelled(argument, inputs) for argument in arguments], is_method)
    try:
        program, names = _program(template, len(inputs))
        result = program.eval(data=dict(zip(names, inputs, strict=True)))
    except RuntimeError as error:
        return _failure(str(error))
    kind = result.type()
    if kind == _ERROR:
        return _failure(result.value())
    if kind in _AS_IN_JSON or (kind == cel.Type.STRING and "\0" not in result.value()):
        return result.value()
    if function == "split":  # the one function that makes a list
        pieces = result.plain_value()
        return Failure() if any("\0" in piece for piece in pieces) else pieces
    return Recipe(template, tuple(inputs))


def _template(function: str, operands: list[str], is_method: bool) -> str:
    if function in _TEMPLATES:
        return _TEMPLATES[function].format(*operands)
    if function.startswith("_"):
        return f" {function.strip('_')} ".join(operands)
    if is_method:
        return f"{operands[0]}.{function}({', '.join(operands[1:])})"
    return f"{_MACROS.get(function, function)}({', '.join(operands)})"


def _spelled(value: Any, inputs: list[Any]) -> str:
    if isinstance(value, Recipe):
        inputs += value.inputs
        return f"dyn({value.template})"
    if isinstance(value, list) and any(isinstance(item, Recipe) for item in value):
        return f"dyn([{', '.join(_spelled(item, inputs) for item in value)}])"
    inputs.append(value)
    return "{}"


@lru_cache(maxsize=1024)
def _program(template: str, input_count: int) -> tuple[cel.Expression, tuple[str, ...]]:
    names = tuple(f"v{position}" for position in range(input_count))
    return _environment(names).compile(template.format(*names)), names


def _failure(error: str) -> Failure:
    """The library's errors quote span content at length, so only known ones are passed on."""
    if found := _NO_KEY.search(error):
        return Failure(f"there is no {found[1]}")
    if found := _NO_OVERLOAD.search(error):
        return Failure(f"the types do not fit {found[1].replace('_', '')}", is_type_mismatch=True)
    return Failure(is_type_mismatch="No matching overloads" in error)
