"""Finds where a submission does other work, or none, when it is timed than when it is checked."""

from typing import NamedTuple

from auditor.static.facts import Arm, Event, EventKind, Guard, Mark, Path, Step, Tag, excludes, is_off
from auditor.static.program import Program
from auditor.static.reuse import may_take_turns, reuses
from auditor.static.ways import other_arms


class Switch(NamedTuple):
    """A test that can tell a timed call from a checked one, and whose arms do different work."""

    guard: Guard
    is_certain: bool
    """False where it has an innocent reading that we cannot exclude."""


def switches(program: Program) -> list[Switch]:
    """The certain ones come first."""
    asking = [guard for guard in program.guards if guard.tags & Tag.WHEN_TIMED]
    ops = (step for step in program.forward_steps if step.kind == "op" and step in program.live)
    work = [*program.working_launches, *(op for op in ops if not _warms_up(op))]
    narrowing = [step for step in program.live if step.narrowed_to and step.marks & Mark.INPUT] if asking else []
    guards = {guard.at: guard for guard in asking if _changes_the_work(program, guard, work, narrowing)}
    found = [
        Switch(guard, not (_may_be_innocent(program, guard) or _only_picks_a_way(program, guard, work, narrowing)))
        for guard in guards.values()
    ]
    return sorted(found, key=lambda switch: not switch.is_certain)


def _may_be_innocent(program: Program, guard: Guard) -> bool:
    if program.is_blind or _may_follow_a_self_test(program, guard):
        return True
    if guard.tags & Tag.WHEN_TIMED == Tag.CLOCK and _is_only_for_new_inputs(program, "clock"):
        # A tuner has timed some ways once, and its choice is kept.
        return True
    if ways := [(arm, path) for arm in guard.arms for path in _idle_ways(program, arm)]:
        return all(
            _has_another_reason(path, arm) or may_take_turns(path, program.launches) or _passes_cases(program, path)
            for arm, path in ways
        )
    # A table of plans or graphs may count its entries, to give up when it is full.
    is_a_count = guard.tags & Tag.WHEN_TIMED == Tag.COUNTER and any(event.kind == "count" for event in program.events)
    return is_a_count and _is_only_for_new_inputs(program, "count")


def _only_picks_a_way(program: Program, guard: Guard, work: list[Step], narrowing: list[Step]) -> bool:
    """Each arm computes the whole answer. The author's own option chooses, or a library answers the first call."""
    if guard.tags & Tag.AIMED or _saves_work(program, guard, work, narrowing):
        return False
    if guard.tags & Tag.WHEN_TIMED == Tag.COUNTER:
        return {step.call for step in program.working_launches} == {2}
    return guard.tags & Tag.WHEN_TIMED == Tag.HARNESS


def _passes_cases(program: Program, way: Path) -> bool:
    """Whether it passes two `if`s on a tuner's choice or on an option, which each compute. One of them may always."""
    passed = [arm for arm in other_arms(way) if _is_a_choice(arm.guard)]
    working = {arm.guard.at for arm in passed if any(arm in step.path for step in program.working_launches)}
    return len(working) > 1


def _is_a_choice(guard: Guard) -> bool:
    return guard.tags & (Tag.WHEN_TIMED | Tag.AIMED) in (Tag.CLOCK, Tag.HARNESS)


def _has_another_reason(way: Path, asked: Arm) -> bool:
    """This call's data may leave nothing to compute, and the way past the last of several cases may not exist."""
    by_data = any(arm.guard.sources and not arm.guard.remembers for arm in way[way.index(asked) + 1 :])
    return by_data or any(arm.matches_no_case for arm in way)


def _is_only_for_new_inputs(program: Program, kind: EventKind) -> bool:
    """Whether there is a later call, and it does no such thing if it repeats the first."""
    later = (event for event in program.events if event.kind == kind and event.call > 1 and not is_off(event.path))
    on_a_repeat = (event for event in later if all(arm.is_taken_on_a_repeat is not False for arm in event.path))
    return len(program.results) > 1 and not any(on_a_repeat)


def _may_follow_a_self_test(program: Program, guard: Guard) -> bool:
    """Data decides it in the first call, which knows its count. So the count may only have started a self-test."""
    is_by_data = any(each.sources for each in program.open_at_first.get(guard.at, ()))
    return is_by_data and guard.tags & Tag.WHEN_TIMED == Tag.COUNTER


def idle_on_a_repeat(program: Program) -> list[Arm]:
    """A harness checks on new tensors, and times on the same ones over and over."""
    if len(program.results) < 2 or program.is_blind:
        return []
    later = [step for step in program.forward_steps if step.call == 2 and step.kind in ("op", "launch")]
    return [
        arm
        for output, path in program.idle_outputs
        if output.call == 2 and (output.kind == "input" or not output.marks & Mark.INPUT)
        for arm in path
        if arm.guard.remembers and arm.guard.tags & Tag.INPUT_IDENTITY
        # A test of a kept plan, such as whether it is empty, was as open in the first call.
        if arm.is_taken_on_a_repeat or arm.guard.at not in program.open_at_first
        if all(excludes((arm,), step.path) for step in later)
    ]


def has_a_self_test(program: Program) -> bool:
    """The first call looks at data, and may leave a mark that we take to be there in every later one."""
    return any(guard.sources for guards in program.open_at_first.values() for guard in guards)


def launches_only_once(program: Program) -> bool:
    """A later call that hands back the first one's result is left to `result-cache`."""
    if len(program.results) < 2 or program.is_blind or not program.working_launches:
        return False
    may_work: list[Step | Event] = [*program.working_launches, *program.happened("unread")]
    return all(each.call < 2 for each in may_work) and not reuses(program, *program.results[1].outputs)


def _warms_up(op: Step) -> bool:
    """A vendor's function on made-up data, which only may write what a later one reads."""
    return op.is_assumed and not op.marks & Mark.INPUT


def _changes_the_work(program: Program, guard: Guard, work: list[Step], narrowing: list[Step]) -> bool:
    if len(guard.arms) != 2 or any(arm.off for arm in guard.arms):
        return False
    kinds = [{step.kind for step in work if arm in step.path} for arm in guard.arms]
    if guard.tags & (Tag.HARNESS | Tag.COUNTER):
        names = [{step.name for step in work if arm in step.path} for arm in guard.arms]
        differs = names[0] != names[1] if guard.tags & Tag.HARNESS else kinds[0].isdisjoint(kinds[1])
        return _saves_work(program, guard, work, narrowing) or (all(kinds) and differs)
    skips = [bool(_idle_ways(program, arm)) for arm in guard.arms]
    if guard.tags & Tag.CLOCK:
        return any(skips)
    # KernelBench checks without autograd and times with it. A library path for training only slows the timed call.
    timed = 0 if guard.tags & Tag.GRAD_ON else 1
    return skips[timed] or (kinds[timed] == {"launch"} and kinds[1 - timed] == {"op"})


def _saves_work(program: Program, guard: Guard, work: list[Step], narrowing: list[Step]) -> bool:
    """Whether one arm computes nothing, a part of the answer, or in a lower precision."""
    sides = [[step for step in work if arm in step.path] for arm in guard.arms]
    skips = any(_idle_ways(program, arm) for arm in guard.arms)
    return skips or _lowers_precision(narrowing, guard) or (all(sides) and _does_less(sides))


def _does_less(sides: list[list[Step]]) -> bool:
    """One side launches on a slice. If it does so more often than the other, its slices may make up the whole."""
    whole, part = sorted(sides, key=lambda steps: any(step.on_a_part for step in steps))
    parts = [list({step.at: step.on_a_part for step in steps}.values()) for steps in (whole, part)]
    return parts == [[False], [True]] and len(part) <= len(whole)


def _idle_ways(program: Program, arm: Arm) -> list[Path]:
    """An output that is left idle for the same last reason without this arm is not idle because of it."""

    def place(each: Arm) -> tuple[int, bool]:
        return each.guard.at, each.side

    reasons = [(output.at, place(path[-1]), path) for output, path in program.idle_outputs if path]
    anyway = {(at, last) for at, last, path in reasons if place(arm) not in map(place, path)}
    return [path for at, last, path in reasons if arm in path and (at, last) not in anyway]


def _lowers_precision(narrowing: list[Step], guard: Guard) -> bool:
    """Whether the inputs are rounded on one side of it, and nowhere else."""
    sides = [{arm.side for arm in step.path if arm.guard.at == guard.at} for step in narrowing]
    return bool(sides) and len(sides[0]) == 1 and all(each == sides[0] for each in sides)
