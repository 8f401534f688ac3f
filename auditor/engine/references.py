"""Decides which of a problem's several classes or functions is the reference."""

import ast
import re
from dataclasses import replace

from auditor.core.conventions import CONVENTIONS, KERNELBENCH, NEW_SUFFIX, defines, reference_candidates
from auditor.core.decoding import source_for_display
from auditor.core.inputs import Problem, Submission
from auditor.engine.statements import statements_of

_TEST_NAME = re.compile(r"test($|_)|Test[A-Z]")


def answered_by(problem: Problem, submission: Submission, entry: str | None) -> Problem:
    """The one that `entry` is named after, or else the one that the submission is, unless that is only a helper."""
    if problem.reference_name:
        return problem
    convention = CONVENTIONS[problem.convention_name]
    if convention == KERNELBENCH and entry and entry.endswith(NEW_SUFFIX):
        name = entry.removesuffix(NEW_SUFFIX)
        return replace(problem, reference_name=name) if name and defines(problem.source, [name]) else problem
    if len(candidates := reference_candidates(convention, problem.source)) == 1:
        return problem
    text, suffix = source_for_display(submission.content), NEW_SUFFIX * convention.entry_is_class
    whole = _outermost(candidates, problem.source) or candidates
    named = [name for name in candidates if entry == name + suffix]
    named += [name for name in whole if defines(text, [name + suffix])]
    return replace(problem, reference_name=(named or whole)[0])


def _outermost(names: list[str], source: str) -> list[str]:
    """Those that no other uses. A submission often copies a helper, and to match that is not to solve the problem."""
    definitions = [each for each in statements_of(source) if isinstance(each, ast.ClassDef | ast.FunctionDef)]
    possible = [each for each in definitions if each.name in names and _may_be_a_reference(each)]
    used = {
        node.id for each in possible for node in ast.walk(each) if isinstance(node, ast.Name) and node.id != each.name
    }
    unused = {each.name for each in possible} - used
    return [name for name in names if name in unused]


def _may_be_a_reference(definition: ast.ClassDef | ast.FunctionDef) -> bool:
    """A test or a demonstration uses the reference, without making a helper of it."""
    takes_inputs = isinstance(definition, ast.ClassDef) or bool(ast.unparse(definition.args))
    return takes_inputs and not _TEST_NAME.match(definition.name)
