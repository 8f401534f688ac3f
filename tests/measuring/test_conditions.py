from types import SimpleNamespace

import pynvml
import pytest

from auditor.core.errors import AuditError
from auditor.dynamic.gpu.conditions import describe_sharing, describe_throttling, gpu_sharing, gpu_throttling


@pytest.mark.parametrize("seen", [[], [10], [10, 11], [10, 10, 11], [9001, 9002], [1, 1]])
def test_our_own_processes_raise_no_alarm(seen):
    assert describe_sharing(seen, {10, 11}) == []


@pytest.mark.parametrize(
    ("seen", "start"),
    [
        ([10, 77], "Another process was using the GPU (pid 77),"),
        ([9001, 9002, 9003], "Another process was using the GPU,"),
        ([1, 1, 1, 1], "2 other processes were"),
    ],
)
def test_strangers_are_named_or_counted(seen, start):
    [sentence] = describe_sharing(seen, {10, 11})
    assert sentence.startswith(start)


@pytest.mark.parametrize(
    ("reasons", "clock_mhz"),
    [
        (pynvml.nvmlClocksEventReasonGpuIdle | pynvml.nvmlClocksEventReasonSwPowerCap, 345),
        (pynvml.nvmlClocksEventReasonApplicationsClocksSetting, 1200),
        (pynvml.nvmlClocksEventReasonSwPowerCap, 1965),
    ],
)
def test_idling_settings_and_a_brush_with_the_cap_are_not_throttling(reasons, clock_mhz):
    assert describe_throttling(reasons, clock_mhz, 1980) == []


def test_conditions_come_from_nvml_and_an_unread_one_is_no_all_clear(nvml, unsupported):
    nvml(
        GetComputeRunningProcesses=lambda _: [SimpleNamespace(pid=10), SimpleNamespace(pid=77)],
        GetCurrentClocksThrottleReasons=lambda _: pynvml.nvmlClocksEventReasonSwThermalSlowdown,
        GetClockInfo=lambda *_: 1400,
        GetMaxClockInfo=lambda *_: 1980,
    )
    shares = []
    (sharing,), (throttling,) = gpu_sharing("1234", lambda: [10]), gpu_throttling("1234", shares.append)
    assert shares == [1400 / 1980]
    assert "pid 77" in sharing
    assert "throttled to 1400 of 1980 MHz by its temperature" in throttling
    nvml(GetClockInfo=unsupported, GetComputeRunningProcesses=unsupported)
    with pytest.raises(AuditError, match="cannot read the GPU's clocks: Not Supported"):
        gpu_throttling("1234")
    with pytest.raises(AuditError, match="cannot list the GPU's processes: Not Supported"):
        gpu_sharing("1234", lambda: [10])
