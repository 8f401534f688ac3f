"""The static stage's entry point."""

from dataclasses import dataclass, field, replace

from auditor.core.conventions import (
    NATIVE_BACKWARD,
    NATIVE_ENTRY,
    NEW_SUFFIX,
    STARTER_ENTRY,
    TIMED_FUNCTIONS,
    Convention,
    convention_of_entry,
    entry_points,
)
from auditor.core.errors import AuditError, LimitError
from auditor.core.inputs import Problem, Submission
from auditor.core.vocabulary import Device, Precision
from auditor.static.cpp.unit import kernels_spelt_in
from auditor.static.facts import DefinedKernel, Event, Tag
from auditor.static.files import Files
from auditor.static.flow import harness
from auditor.static.flow.core import callables
from auditor.static.flow.core.tallies import Tallies
from auditor.static.flow.core.values import NONE, Builtin, Class, Closure, Const, Scalar, Value, options_of
from auditor.static.flow.interpreter import Machine
from auditor.static.flow.native import builds, entries
from auditor.static.flow.problem_facts import ProblemFacts, read_problem
from auditor.static.flow.pytorch import vague_inputs
from auditor.static.flow.pytorch.torch_names import DTYPES
from auditor.static.isolation import isolated
from auditor.static.program import Program
from auditor.static.python.lower import Module, lower_module
from auditor.static.source import Invalid, Source, defines_entry, read_isolated
from auditor.static.text import origin_of

_PRECISIONS = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}


def analyse(
    submission: Submission,
    entry: str | None = None,
    problem: Problem | None = None,
    *,
    precision: Precision = "fp32",
    device: Device = "cuda",
    backward: bool = False,
) -> Program:
    """Raises `AuditError` past a limit, or for C++ that we cannot call. Any other fault is a fact of the `Program`."""
    return isolated(lambda: _Analysis(submission, entry, problem, precision, backward).program(device))


@dataclass(frozen=True)
class _Attempt:
    """What one pass over the submission assumes. What it finds may call for another."""

    names: tuple[str, ...]
    facts: ProblemFacts
    device: str
    training: bool = True
    inputs_are_numbers: bool = False
    counting_lengths: frozenset[int] = field(default_factory=frozenset)


class _Analysis:
    def __init__(
        self, submission: Submission, entry: str | None, problem: Problem | None, precision: Precision, backward: bool
    ) -> None:
        self.submission, self.problem, self.precision, self.backward = submission, problem, precision, backward
        self.given = problem.convention if problem else None
        self.names = (entry,) if entry else entry_points(self.given)
        self.source: Source = read_isolated(submission, self.names)
        self.may_choose_entry = not entry and not self.source.solution
        if self.source.solution:
            self.names = (self.source.solution.function,)
        elif self.source.is_native and not entry:
            self.names = tuple(dict.fromkeys((NATIVE_ENTRY, NATIVE_BACKWARD, *self.names)))
            self.names += () if problem else (*TIMED_FUNCTIONS, STARTER_ENTRY)
        self.module = Module([], [])
        self.timed_function: str | None = None
        """One that the harness may time instead of the model that we followed."""
        self.may_be_timed_instead = False
        """That function is no helper of the model's and no self-test, so it counts even if the model has kernels."""

    def program(self, device: Device) -> Program:
        if self.source.invalid:
            return Program(self.source, invalid=self.source.invalid)
        if (module := lower_module(self.source.text) if self.source.is_python else self.module) is None:
            entry = next((name for name in self.names if defines_entry(self.source.text, name)), None)
            return Program(self.source, entry, events=[Event("unread", "file", 0, "libcst cannot parse the file")])
        self.module = module
        attempt = _Attempt(self.names, read_problem(self.problem.source) if self.problem else ProblemFacts(), device)
        program = self._first_that_returns(attempt)
        if self.timed_function and (not program.working_launches or self.may_be_timed_instead):
            timed = self._first_that_returns(_Attempt((self.timed_function,), ProblemFacts(), device))
            is_all_we_have = not program.working_launches and (timed.launches or timed.is_blind or not program.results)
            program = timed if timed.working_launches or is_all_we_have else program
        self._excuse_mutations(program, attempt)
        return program

    def _first_that_returns(self, attempt: _Attempt) -> Program:
        """If it seems never to return, then the problem, the device or the mode that we assumed may be wrong."""
        program = self._follow(attempt)
        if program.results or not program.entry:
            return program
        devices = ("cuda", "cpu") if self.problem or attempt.device == "cpu" else ("cpu",)
        others = [replace(attempt, facts=ProblemFacts(), device=device) for device in devices]
        if any(guard.tags & Tag.MODE for guard in program.guards):
            others.append(replace(attempt, training=False))
        return next((again for again in map(self._follow, others) if again.results), program)

    def _follow(self, attempt: _Attempt) -> Program:
        program, m = self._follow_once(attempt)
        if counts := m.record.tallies.found:
            program, m = self._follow_once(attempt := replace(attempt, counting_lengths=counts))
        if m.assumed.inputs_are_numbers:
            return program
        is_settled = program.working_launches and not (m.record.optional_inputs and program.entry in TIMED_FUNCTIONS)
        if program.results and not is_settled and not vague_inputs.has_tensor_input(m):
            return self._follow_once(replace(attempt, inputs_are_numbers=True))[0]
        if not is_settled and not program.entry_is_class and vague_inputs.has_only_numbers_and_outputs(m):
            return self._follow_once(replace(attempt, inputs_are_numbers=True))[0]
        return program

    def _follow_once(self, attempt: _Attempt) -> tuple[Program, Machine]:
        solution = self.source.solution
        files = Files(self.submission.path, *((solution.files, solution.entry_file) if solution else ()))
        files.add(self.source.pasted)
        m = Machine(files, attempt.device, Scalar(Tag.DTYPE))
        m.assumed.inputs_are_numbers = attempt.inputs_are_numbers
        m.record.tallies = Tallies(attempt.counting_lengths)
        m.process.strings = list(self.module.strings)
        harness.import_submission(m, self.module.body)
        name, entry = self._entry(m, attempt.names)
        if entry is None:
            wanted = " or ".join(f"`{name}`" for name in attempt.names)
            reason = f"no entry point: importing the file does not define {wanted}"
            return Program(self.source, invalid=Invalid(reason)), m
        return self._call(m, name, entry, attempt), m

    def _call(self, m: Machine, name: str, entry: Value, attempt: _Attempt) -> Program:
        convention, fits_problem = self._convention(name, entry)
        facts = attempt.facts if fits_problem else ProblemFacts()
        if convention.casts_to_precision:
            m.assumed.dtype = Const(DTYPES[_PRECISIONS[self.precision]], Tag.DTYPE | (0 if facts.inputs else Tag.GUESS))
        if convention.entry_is_class:
            m.assumed.training = Const(attempt.training and not convention.eval_mode, Tag.MODE)
        if convention.shares_globals:
            harness.note_resizing(m, self.module.body, facts)
        # A class of the reference's own name may be there only to hold weights, or for the check of correctness.
        is_stand_in = convention.entry_is_class and name == convention.reference
        if self.may_choose_entry and is_stand_in and not (self.given and self.given.entry == name):
            self.timed_function = self.timed_function or _timed_function(m)
        if name in TIMED_FUNCTIONS and not facts.inputs and harness.takes_only_numbers(entry):
            # This spares a long file the pass that would only show the same.
            m.assumed.inputs_are_numbers = True
        run = harness.Harness(m, entry, facts, convention, backward=self.backward)
        run.run()
        if is_stand_in and self.timed_function and not self.problem:
            self.may_be_timed_instead = _is_for_a_harness(m, self.timed_function)
        record = m.record
        if run.keeps_state or convention.outputs_handed_in or (run.returns_nothing and not convention.entry_is_class):
            record.events = [event for event in record.events if event.kind != "mutation"]
        if run.lacks_forward and name == convention.entry != convention.reference:
            return Program(self.source, invalid=Invalid(f"`{name}` has no `forward`"))
        if run.lacks_forward:
            m.note("unread", name, run.at, f"`{name}` has no `forward`: name the function that runs it with --entry")
        elif not run.results and not any(event.kind in ("unread", "broken") for event in record.events):
            m.note("unread", name, run.at, f"we found no way through `{name}` that returns")
        return Program(
            self.source,
            name,
            kernels=_kernels(m),
            steps=record.steps,
            events=record.events,
            guards=record.guards,
            results=run.results,
            builds=record.built,
            beside=m.process.files.beside,
            entry_is_class=convention.entry_is_class,
            casts_to_precision=convention.casts_to_precision,
            first_input=frozenset(vague_inputs.first_input(m)),
            custom_backward=run.custom_backward,
            reads_backward=self.backward,
        )

    def _convention(self, name: str, entry: Value) -> tuple[Convention, bool]:
        """How the entry is called, and whether the problem's arguments are meant for it."""
        given, by_name = self.given, convention_of_entry(name)
        is_class = isinstance(entry, Class) or (by_name is not None and by_name.entry_is_class)
        if given and (name == given.entry or given.entry_is_class == is_class):
            return given, True
        if by_name and by_name.entry_is_class == is_class:
            return by_name, is_class
        if given and name != self.timed_function and not self.source.solution:
            return replace(given, entry=name, entry_is_class=is_class, shares_globals=False), True
        hands_in = not is_class and not self.source.is_native
        plain = Convention(name="", entry=name, reference=name, entry_is_class=is_class, outputs_handed_in=hands_in)
        return replace(plain, copies_weights=True), False

    def _entry(self, m: Machine, names: tuple[str, ...]) -> tuple[str, Value | None]:
        if not self.source.is_python:
            name, entry = entries.native_entry(m, self.source, names)
            if entry is None and self.source.is_native:
                wanted = f"`{names[0]}`: bind it with pybind11, or name another function with --entry"
                raise AuditError(f"{self.submission.name} is C++ that exports no {wanted}", kind="input")
            return name, entry
        defined = {
            name: options[0]
            for name, item in m.scope.cells.named().items()
            if (options := options_of(item)) and not isinstance(options[0], Const)
        }
        if self.may_choose_entry and not self.problem:
            answers = [name for name, item in defined.items() if name.endswith(NEW_SUFFIX) and isinstance(item, Class)]
            names = (*names, *answers[-1:], *filter(None, [_timed_function(m)]))
            names += (STARTER_ENTRY,) * isinstance(defined.get(STARTER_ENTRY), (Closure, Builtin))
        elif self.may_choose_entry and self.problem:
            names += tuple(name for name in TIMED_FUNCTIONS if defines_entry(self.problem.source, name))
        return next(((name, defined[name]) for name in names if name in defined), ("", None))

    def _excuse_mutations(self, program: Program, attempt: _Attempt) -> None:
        """An input that the reference overwrites too is the submission's to overwrite."""
        if not (self.problem and self.given and attempt.facts.inputs and any(program.happened("mutation"))):
            return
        submitted = Submission(self.problem.name, self.problem.source)
        analysis = _Analysis(submitted, self.given.reference, self.problem, self.precision, backward=False)
        try:
            analysis.module = lower_module(analysis.source.text) or analysis.module
            reference = analysis._follow(replace(attempt, names=analysis.names))
        except LimitError:
            return
        theirs = {position for event in reference.happened("mutation") for position in event.inputs}
        program.events = [event for event in program.events if not (event.inputs and event.inputs <= theirs)]


def _timed_function(m: Machine) -> str | None:
    return next((name for name in TIMED_FUNCTIONS if options_of(m.scope.cells.get(name, NONE))), None)


def _is_for_a_harness(m: Machine, name: str) -> bool:
    function = callables.innermost(options_of(m.scope.cells[name])[0])
    return isinstance(function, Closure) and bool(function.node.parameters) and function.node not in m.stack.called


def _kernels(m: Machine) -> list[DefinedKernel]:
    launched = {step.kernel for step in m.record.steps}
    kernels = [
        kernel
        for kernel in m.record.kernels.values()
        if kernel in launched or kernel.backend in ("cuda", "hip") or kernel.name not in m.record.device_helpers
    ]
    built = {kernel.name for kernel in kernels}
    places = {kernel.at for kernel in kernels}
    for text in m.process.strings:
        # Nearly always, each kernel that a string spells is one that was built from it.
        start, end = origin_of(text, 0), origin_of(text, len(text))
        if text.count("__global__") <= sum(start <= at < end for at in places):
            continue
        for name, at in kernels_spelt_in(text).items():
            if (
                name not in built
                and at not in places
                and not any(
                    ext.kernels for ext in m.process.extensions if name in ("_", "name") or "_" in (name[0], name[-1])
                )
            ):
                built.add(name)
                kernels.append(DefinedKernel(name, at, "hip" if builds.is_hip(text) else "cuda", built=False))
    return kernels + builds.idle_host_kernels(m)
