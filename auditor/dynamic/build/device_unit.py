"""The device's half of a CUDA file, which nvcc compiles without torch's heavy headers.

It is the original text, with its macros and conditions, less the declarations that device code does not need.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from auditor.dynamic.build.calls import called_names
from auditor.dynamic.build.commands import Unsupported
from auditor.dynamic.build.declarations import Declaration, spaces_in
from auditor.dynamic.build.tokens import own_tokens, spelling, without_comments

_TORCH_NAMESPACES = ("at", "c10", "torch", "pybind11", "py", "caffe2")
_TORCH_INCLUDE = re.compile(r'\s*#\s*include\s*[<"]((?:torch|ATen|c10|pybind11)/.*?|Python\.h)[">]')
_LIGHT_INCLUDE = re.compile(
    r".*\.cuh|c10/(util|macros)/.*|c10/cuda/CUDAMathCompat\.h|ATen/(AccumulateType|OpMathType)\.h"
)
_HOST_LIBRARY_INCLUDE = re.compile(r'\s*#\s*include\s*[<"](cublas|cudnn|cusparse|cusolver|cufft)')
_ALWAYS = ("cassert", "cfloat", "climits", "cmath", "cstddef", "cstdint", "cstdio", "cstdlib", "cstring", "math.h")
_REDUCED = ("c10/util/Half.h", "c10/util/BFloat16.h", "c10/util/BFloat16-math.h")
_ON_MENTION = {
    r"std": ("limits", "type_traits", "utility", "algorithm"),
    r"array": ("array",),
    r"tuple|make_tuple|tie": ("tuple",),
    r"plus|multiplies|less|greater": ("functional",),
    r"complex": ("complex", "c10/util/complex.h"),
    r"\w*half\w*|__h\w+|__(low|high)\w+": ("cuda_fp16.h",),
    r"\w*bfloat16\w*": ("cuda_bf16.h",),
    r"CU[a-z]\w+|cuuint\w+": ("cuda.h",),
    r"Half|BFloat16": _REDUCED,
    r"Float8_\w+": (*_REDUCED, "c10/util/Float8_e4m3fn.h", "c10/util/Float8_e5m2.h"),
    r"opmath_type": (*_REDUCED, "ATen/OpMathType.h"),
    r"acc_type": (*_REDUCED, "ATen/AccumulateType.h"),
    r"\w*TensorAccessor\w*|\w+PtrTraits": ("ATen/core/TensorAccessor.h",),
    r"C10_\w+|CUDA_KERNEL_ASSERT\w*": ("c10/macros/Macros.h",),
}
"""Headers for device code that uses these names. Each is added only if the stock build has it too."""
_LIGHT_NAME = re.compile(r"Half|BFloat16|Float8_\w+|complex|opmath_type|acc_type|\w*TensorAccessor\w*|\w+PtrTraits")


@dataclass(frozen=True)
class DeviceUnit:
    text: str
    path: str
    names: frozenset[str]
    stock_files: Collection[str]
    expected: Sequence[str]
    """The tokens that `text` must expand to: those that the kept declarations have under all of torch's macros."""

    def with_instances(self, instances: Sequence[str]) -> str:
        """Taking a kernel's address instantiates it, as its launch did in the whole file."""
        uses = "".join(f"  (void*){instance},\n" for instance in instances)
        table = f'#line 1 "instances"\nstatic void* kbaudit_instances[] = {{\n{uses}}};\n' if uses else ""
        # Under AT_DISPATCH_* a type such as Half is named by an instance alone.
        prelude = _prelude(self.names.union(re.findall(r"\w+", uses)), self.stock_files)
        return f'{prelude}#line 1 "{self.path}"\n{self.text}\n{table}'

    def verify(self, preprocessed: str) -> None:
        if [token.text for token in own_tokens(preprocessed, self.path)] != list(self.expected):
            raise Unsupported("its device code reads differently without torch's macros")


def device_unit(
    source: str, path: str, preprocessed: str, declarations: Sequence[Declaration], stock_files: Collection[str]
) -> DeviceUnit:
    lines = without_comments(source).split("\n")
    directives = _directive_lines(lines)
    # Code under `#if __CUDA_ARCH__` is not in the host's tokens, and may need any declaration.
    seen = {token.line - 1 for each in declarations for token in each.tokens}
    unseen = "\n".join(line for index, line in enumerate(lines) if index not in seen) if "__CUDA_ARCH" in source else ""
    kept = _needed(declarations, set(re.findall(r"\w+", unseen)))
    for group, span in _line_groups(declarations, directives, len(lines)):
        if all(each in kept for each in group):
            continue
        for index in set(span) - directives:
            lines[index] = ""
        if wanted := [each for each in group if each in kept]:  # One line or macro holds both kinds.
            if any(each.shape != "scope" for each in wanted) and ("__CUDA_ARCH" in source or directives & set(span)):
                raise Unsupported("a line holds both host and device code")
            lines[span[0]] = " ".join(spelling(preprocessed, each.tokens[0], each.tokens[-1]) for each in wanted)
    expected = [word for each in declarations if each in kept for word in each.words]
    names = {*expected, *re.findall(r"\w+", unseen)}
    names.update(re.findall(r"\w+", "\n".join(line for index, line in enumerate(lines) if index not in directives)))
    for index in directives:
        if _is_heavy_include(lines[index], names):
            lines[index] = ""
    return DeviceUnit("\n".join(lines), path, frozenset(names), stock_files, expected)


def _is_heavy_include(line: str, names: Collection[str]) -> bool:
    if match := _HOST_LIBRARY_INCLUDE.match(line):
        return not any(name.lower().startswith((match[1], "cucomplex", "cufloat", "cudouble")) for name in names)
    return bool((match := _TORCH_INCLUDE.match(line)) and not _LIGHT_INCLUDE.fullmatch(match[1]))


def _prelude(names: Collection[str], stock_files: Collection[str]) -> str:
    wanted = list(_ALWAYS)
    for pattern, headers in _ON_MENTION.items():
        if any(map(re.compile(pattern).fullmatch, names)):
            wanted += headers
    present = [header for header in dict.fromkeys(wanted) if any(file.endswith(f"/{header}") for file in stock_files)]
    aliases = "namespace c10 {} namespace at { using namespace c10; } namespace torch { using namespace at; }\n"
    return "".join(f"#include <{header}>\n" for header in present) + aliases


def _directive_lines(lines: Sequence[str]) -> set[int]:
    directives: set[int] = set()
    for index, line in enumerate(lines):
        if line.lstrip().startswith("#") or (index - 1 in directives and lines[index - 1].rstrip().endswith("\\")):
            directives.add(index)
    # A pragma in a function that is left out would attach itself to the next one.
    return {index for index in directives if not re.match(r"\s*#\s*pragma\s+(unroll|omp)\b.*(?<!\\)$", lines[index])}


def _line_groups(
    declarations: Sequence[Declaration], directives: Collection[int], line_count: int
) -> Iterator[tuple[list[Declaration], range]]:
    """Declarations that share lines, and those lines. A macro's arguments can run on past its last token's line."""
    group: list[Declaration] = []
    for each, following in zip(declarations, [*declarations[1:], None], strict=False):
        group.append(each)
        end, limit = each.tokens[-1].line, following.tokens[0].line - 1 if following else line_count
        if end <= limit:
            while end < limit and end not in directives:
                end += 1
            yield group, range(group[0].tokens[0].line - 1, end)
            group = []


def _uses_torch(declaration: Declaration) -> bool:
    words = declaration.words
    for word, following, name in zip(words, words[1:], [*words[2:], ""], strict=False):
        if word in _TORCH_NAMESPACES and following == "::" and not _LIGHT_NAME.fullmatch(name):
            return True
    return "Tensor" in words or (declaration.shape == "using" and words[-2] in _TORCH_NAMESPACES)


def _is_root(declaration: Declaration) -> bool:
    """Device code, and what can change its meaning without being named in it."""
    if declaration.shape == "scope" or spaces_in(declaration.words) - {"host"}:
        return True
    is_specialization = declaration.shape == "type" and declaration.is_template
    is_operator = (
        declaration.shape == "function" and declaration.names == {"operator"} and "::" not in declaration.specifiers
    )
    return (declaration.shape == "using" or is_specialization or is_operator) and not _uses_torch(declaration)


def _needed(declarations: Sequence[Declaration], mentioned: set[str]) -> set[Declaration]:
    """A host function that device code calls by name is kept, so that nvcc resolves the call, or refuses it."""
    kept: set[Declaration] = set()
    called = set(mentioned)
    found = [each for each in declarations if _is_root(each)]
    candidates = [each for each in declarations if _can_be_kept(each)]
    while found:
        kept.update(found)
        for each in found:
            mentioned.update(each.words)
            called.update(called_names(each.words) - each.names)
            if each.is_device_only and not each.is_kernel:  # A host function of that name may redefine it.
                called.update(each.names)
        candidates = [each for each in candidates if each not in kept]
        found = [each for each in candidates if each.names & (called if each.body else mentioned)]
    return kept


def _can_be_kept(declaration: Declaration) -> bool:
    """A variable that can change must exist once, in the host's half."""
    is_state = declaration.shape == "variable" and {"const", "constexpr"}.isdisjoint(declaration.specifiers)
    return declaration.shape in ("function", "variable", "type") and not is_state and not _uses_torch(declaration)
