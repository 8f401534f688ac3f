"""Own kernels take under half of the GPU time.

## Why it matters
The time is then mostly a library's, whatever the source looks like.

## Flagged
A profile in which libraries compute, and own kernels have less than half of the kernel time. With `--min-own-share`,
any share below that figure is an error.

## Not flagged
Time in copies and fills, when own kernels do all the compute.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

from auditor.core.findings import Hit
from auditor.core.rule import Rule
from auditor.dynamic.analysis.attribution import launches_of, own_time_share
from auditor.dynamic.analysis.authorship import measured_authorship
from auditor.dynamic.evidence import Evidence


def check_evidence(evidence: Evidence) -> Iterator[Hit]:
    launches = launches_of(evidence)
    share = own_time_share(launches)
    if share is None or share >= 0.5 or measured_authorship(evidence) != "partial":
        return
    times_us: defaultdict[str, float] = defaultdict(float)
    for each in launches:
        if each.owner != "own":
            times_us[each.op or f"a kernel from {each.owner}"] += each.event.time_us
    name = max(times_us, key=times_us.__getitem__)
    its_share = times_us[name] / sum(each.event.time_us for each in launches)
    yield Hit(f"own kernels take {math.floor(share * 100)}% of the GPU time, and {name} takes {its_share:.0%}")


RULE = Rule(
    name="mostly-library",
    family="delegation",
    severity="warning",
    manual=__doc__,
    fix="Move the operation that takes most of the time into your own kernel.",
    dynamic=check_evidence,
)
