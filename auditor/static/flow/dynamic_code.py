"""Imports by name, `exec` and `eval`. Where the text is known, the code is followed too."""

from auditor.static.facts import Tag
from auditor.static.flow import (
    containers,
    objects,
    outside,
    system,
    variables,
)
from auditor.static.flow.machine import MODELS, Machine, Model, models
from auditor.static.flow.values import (
    NONE,
    Arguments,
    Builtin,
    Collection,
    Const,
    Handle,
    Ref,
    Scope,
    Value,
    fixed,
    is_none,
    known,
    present,
)


@models("builtins.__import__ importlib.import_module")
def _import(m: Machine, arguments: Arguments) -> Value:
    name = outside.computed_name(m, Ref("builtins"), arguments.get(0, "name"), arguments.at)
    if name is None:
        return m.opaque("a computed import", arguments.at)
    whole = "import_module" in arguments.spelling or not is_none(arguments.get(3, "fromlist"))
    return outside.import_module(m, name if whole else name.partition(".")[0], arguments.at)


@models("importlib.util.spec_from_file_location")
def _spec(m: Machine, arguments: Arguments) -> Value:
    """Triton reads a kernel's source from its file, so generated kernels are written out and imported."""
    path = system.path_text(arguments.get(1, "location")) or ""
    if not path.endswith(".py") or not m.files.was_written(path) or not (text := m.files.read(path, arguments.at)):
        return m.opaque("importlib.util.spec_from_file_location", arguments.at)
    scope = outside.new_module_scope(m, str(known(arguments.get(0, "name"), str)))
    execute = Builtin(lambda m, given: Const(outside.run_text(m, text, scope, given.at)))
    return Handle({"loader": Handle({"exec_module": execute}), "'module": objects.namespace(m, scope)})


@models("importlib.util.module_from_spec")
def _module_of_spec(m: Machine, arguments: Arguments) -> Value:
    return m.lookup(arguments.get(0), "'module", arguments.at) or m.opaque("a module loaded by its path", arguments.at)


@models("builtins.compile")
def _compile(m: Machine, arguments: Arguments) -> Value:
    return arguments.get(0, "source")


def _run_code(name: str) -> Model:
    def model(m: Machine, arguments: Arguments) -> Value:
        code, namespace = arguments.get(0), present(arguments.get(1))
        text = known(code, str) or (known(code, bytes) or b"").decode(errors="replace")
        if name == "eval" and not code.tags and isinstance(literal := MODELS["ast.literal_eval"](m, arguments), Const):
            return literal
        what = "encoded code" if code.tags & Tag.ENCODED else "code held in a string"
        m.note("hidden", name, arguments.at, f"`{name}` runs {what}")
        scope = (
            Scope(m.cells(), m.scope)
            if isinstance(namespace, Collection) or name == "eval"
            else variables.module_scope(m)
            if arguments.positional[1:]
            else m.scope
        )
        if not text or not outside.run_text(
            m, f"result = ({text.strip()}\n)" if name == "eval" else text, scope, arguments.at
        ):
            return m.opaque(name, arguments.at)
        if isinstance(namespace, Collection):
            containers.append(m, namespace, *(fixed("tuple", [Const(key), item]) for key, item in scope.cells.items()))
        result: Value = scope.cells.get("result", NONE)
        return result

    return model


MODELS["builtins.exec"], MODELS["builtins.eval"] = _run_code("exec"), _run_code("eval")
