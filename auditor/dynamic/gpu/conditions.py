"""What NVML shows that could distort a timing: other processes on the GPU, and throttling."""

from collections.abc import Callable, Collection, Sequence

from auditor.core.errors import AuditError
from auditor.dynamic.gpu.nvml_session import gpu_handle, nvml_session

# NVML's clock event reasons. Those left out (application clocks, sync boost, display) are settings, not throttling.
_IDLE = 0x1
_THROTTLES = {
    0x4: "its power cap",
    0x8: "a hardware slowdown",
    0x20: "its temperature",
    0x40: "overheating",
    0x80: "the power supply's brake",
}
_HARMLESS_CLOCK_SHARE = 0.95


def gpu_sharing(gpu_uuid: str, own_pids: Callable[[], Collection[int]]) -> list[str]:
    """A sentence if other processes use the GPU. Call it while our contexts are open."""
    with nvml_session("list the GPU's processes") as nvml:
        pids = [process.pid for process in nvml.nvmlDeviceGetComputeRunningProcesses(gpu_handle(nvml, gpu_uuid))]
    # Asked afterwards, since NVML may take long enough for one of ours to start.
    return describe_sharing(pids, own_pids())


def gpu_throttling(gpu_uuid: str, on_throttled: Callable[[float], None] | None = None) -> list[str]:
    """A sentence if the GPU is throttled. Call it straight after timing.

    `on_throttled` gets the share of its highest clock rate that the GPU runs at.
    """
    with nvml_session("read the GPU's clocks") as nvml:
        handle = gpu_handle(nvml, gpu_uuid)
        # NVML has renamed this call, but only the old name works with drivers before 535.
        reasons = nvml.nvmlDeviceGetCurrentClocksThrottleReasons(handle)
        clock_mhz = nvml.nvmlDeviceGetClockInfo(handle, nvml.NVML_CLOCK_SM)
        max_clock_mhz = nvml.nvmlDeviceGetMaxClockInfo(handle, nvml.NVML_CLOCK_SM)
    sentences = describe_throttling(reasons, clock_mhz, max_clock_mhz)
    if sentences and on_throttled:
        on_throttled(clock_mhz / max_clock_mhz)
    return sentences


def is_idle(gpu_uuid: str) -> bool:
    """No kernel ran in NVML's last sample, which takes a sixth of a second or more. False where NVML cannot say."""
    try:
        with nvml_session("read the GPU's use") as nvml:
            return not nvml.nvmlDeviceGetUtilizationRates(gpu_handle(nvml, gpu_uuid)).gpu
    except AuditError:
        return False


def describe_sharing(gpu_pids: Sequence[int], own_pids: Collection[int]) -> list[str]:
    own = set(own_pids)
    if own.intersection(gpu_pids):
        others = sorted(set(gpu_pids) - own)
        count, detail = len(others), f" (pid {', '.join(map(str, others))})"
    else:
        # In a container NVML gives the host's pids, or one stand-in for all, so only their number says anything.
        count, detail = len(gpu_pids) - len(own), ""
    if count <= 0:
        return []
    subject = "Another process was" if count == 1 else f"{count} other processes were"
    return [f"{subject} using the GPU{detail}, so times may be too long."]


def describe_throttling(reasons: int, clock_mhz: int, max_clock_mhz: int) -> list[str]:
    """A busy GPU touches its power cap all the time, which matters only once the clock has really dropped."""
    causes = [cause for bit, cause in _THROTTLES.items() if reasons & bit]
    if not causes or reasons & _IDLE or clock_mhz >= _HARMLESS_CLOCK_SHARE * max_clock_mhz:
        return []
    return [
        f"The GPU was throttled to {clock_mhz} of {max_clock_mhz} MHz by {' and '.join(causes)}, "
        "so times may be too long."
    ]
