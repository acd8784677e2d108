"""The settings file's YAML. It holds secrets, so no message quotes a value."""

from pathlib import Path
from typing import Any

import yaml

from tracegrade.common.errors import UserError

_TAG = "tag:yaml.org,2002:"
_GUESSED = {_TAG + kind for kind in ("bool", "int", "float", "timestamp")}
_PASSED_ON_AS_JSON = "options"


def entries_in(file: Path) -> list[tuple[str, int, Any]]:
    """Each key, its line and its value. A bare word stays text, as in a variable: YAML would make 1 of `on`."""
    try:
        loader = yaml.SafeLoader(written := file.read_bytes())
        root = loader.get_single_node()
        if root is None or root.tag == _TAG + "null":
            return []
        if not isinstance(root, yaml.MappingNode):
            raise UserError(f"{file}: expected `name: value` lines")
        _keep_as_written(file, root, set())
        return [(str(key.value), key.start_mark.line + 1, loader.construct_document(node)) for key, node in root.value]
    except OSError as error:
        raise UserError(f"cannot read the settings file {file}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = f"{file}:{line}: not valid YAML: {error.problem}"
        if "\N{NO-BREAK SPACE}".encode() in written:
            problem += "; the file holds no-break spaces, so use plain ones"
        raise UserError(problem) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"{file}: not valid YAML: {str(error).splitlines()[0]}") from None


def _keep_as_written(file: Path, node: yaml.Node, seen: set[yaml.Node]) -> None:
    if node in seen:
        return
    seen.add(node)
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _keep_as_written(file, item, seen)
    elif isinstance(node, yaml.MappingNode):
        names = set()
        for key, value in node.value:
            if (name := str(key.value)) in names:
                raise UserError(f"{file}:{key.start_mark.line + 1}: `{name}` is set twice")
            names.add(name)
            if name != _PASSED_ON_AS_JSON:
                _keep_as_written(file, key, seen)
                _keep_as_written(file, value, seen)
    elif node.tag in _GUESSED:
        node.tag = _TAG + "str"
