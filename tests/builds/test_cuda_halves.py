"""Splits CUDA files with the real nvcc and g++, and no GPU. A few lines stand in for torch's headers, to be quick."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from auditor.dynamic.build import cache
from auditor.dynamic.build.commands import Commands
from auditor.dynamic.build.request import BuildRequest, SourceFile
from auditor.dynamic.build.runner import Runner, TimeLimit
from auditor.dynamic.build.unit import Rejected, Unit

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")

SAMPLES = Path(__file__).with_name("cuda")
SMALL_TORCH = """#pragma once
#include <cstdint>
#include <c10/util/Half.h>
#define TORCH_WIDTH 32
namespace torch { struct Tensor { int size; }; }
__host__ __device__ inline int torch_helper() { return 1; }
"""
HALF = "#pragma once\nnamespace c10 { struct Half { short bits; }; }\n"
WRAPPED = (
    "__cudaRegisterFunction __cudaRegisterVar __cudaGetKernel __cudaLaunchKernel cudaLaunchKernel cudaMemcpyToSymbol"
)


@pytest.fixture(scope="module")
def nvcc(tmp_path_factory):
    include = tmp_path_factory.mktemp("include")
    for name, text in {"torch/types.h": SMALL_TORCH, "c10/util/Half.h": HALF, "pybind11/pybind11.h": ""}.items():
        (include / name).parent.mkdir(parents=True)
        (include / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KBAUDIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("LIBRARY_PATH", str(include), prepend=os.pathsep)  # Lets the sandbox read it.
        yield ("nvcc", "-std=c++17", "-arch=sm_90", "-isystem", str(include), "-Xcompiler", "-fPIC")


def compile_unit(text, nvcc, folder):
    (folder / "src").mkdir()
    (folder / "src/cuda.cu").write_text(text)
    file = SourceFile("cuda.cu", text)
    runner = Runner(folder, TimeLimit(300))
    return Unit(BuildRequest("ext", (file,), with_cuda=True), file, Commands((), nvcc, (), ()), runner, "").compile()


def without_hashes(text):
    """nvcc names an anonymous namespace after the file's path and its first external symbol."""
    while match := re.search(r"(\d\d)_(GLOBAL__N_|INTERNAL)_", text):
        text = text[: match.start()] + text[match.end(1) + int(match[1]) :]
    return text


def launches(objects, program):
    wraps = [f"-Xlinker=--wrap={name}" for name in WRAPPED.split()]
    subprocess.run(["nvcc", *objects, SAMPLES / "recorder.cpp", *wraps, "-o", program], check=True)
    return without_hashes(subprocess.run([program], capture_output=True, text=True, check=True).stdout).splitlines()


def kernels(folder):
    (ptx,) = folder.glob("*.ptx")
    entries = without_hashes(ptx.read_text()).split(".entry ")[1:]
    return {re.sub(r"\$L__BB\d+", "", entry.partition("\n}")[0]) for entry in entries}


def test_the_halves_hold_and_launch_what_the_whole_file_does(nvcc, tmp_path):
    with cache.workspace() as folder:
        compiled = compile_unit((SAMPLES / "many_forms.cu").read_text(), nvcc, folder)
        assert compiled.reason is None
        subprocess.run([*nvcc, "--keep", "-c", folder / "src/cuda.cu"], cwd=tmp_path, check=True)
        expected = launches([tmp_path / "cuda.o"], tmp_path / "stock")
        assert launches(compiled.objects, tmp_path / "fast") == expected
        assert (len(expected), expected[0], expected[1]) == (14, "made once", "weights 16")
        assert kernels(compiled.objects[0].parent) == kernels(tmp_path)
        assert len(kernels(tmp_path)) == 12


KERNEL = "#include <torch/types.h>\n__global__ void kernel(int* x) { x[0] = 1; }\n"


@pytest.mark.parametrize(
    ("text", "is_certain"),
    [
        ("void run() { kernel(nullptr); }", False),
        ("void other(int*) {}\nvoid run() { other<<<1, 1>>>(nullptr); }", False),
        ("float run(float x) { return __fdividef(x, 2); }", False),
        ("__device__ int max(int, char) { return 0; }\nint run() { return max(1, 'a'); }", False),
        ("float max(float a, int) { return a; }\n__global__ void k(float* x) { *x = max(*x, 1); }", False),
        ("int state;\n__global__ void k(int* x) { *x = state; }", False),
        ("__global__ void k(int* x) { int TORCH_WIDTH = 1; *x = TORCH_WIDTH; }", False),
        ("template <class T> __global__ void k(T x) { *x = 1; }\nvoid run() { if (false) k<<<1, 1>>>(1); }", False),
        ("__constant__ float torch_helper[4];", False),
        ("struct S { __device__ int f() { return 1; } };\nint run() { return S().f(); }", False),
        ("__device__ float relu(float x) { return x; }\nfloat relu(float x) { return x; }", False),
        ("float run() { constexpr float scale = 1 / sqrtf(64); return scale; }", False),
        ("void run() { at::cuda::getCurrentCUDAStream(); }", None),
        ("void run() { kernel<<<1, 1>>>(); }", True),
        ("__global__ void k(int* x) { *x = size; }", True),
    ],
)
def test_what_nvcc_rejects_is_rejected(nvcc, text, is_certain):
    with cache.workspace() as folder, pytest.raises(Rejected) as failure:
        compile_unit(KERNEL + text, nvcc, folder)
    assert failure.value.errors[0].line >= 3
    assert is_certain in (None, failure.value.reason is None)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("__global__ void k(int* x) {\n#ifdef TORCH_WIDTH\n*x = 2;\n#endif\n}", "reads differently"),
        ("__global__ void k(int* x) { *x = torch_helper(); }", "does not compile without torch"),
        ("__device__ int f() { return 1; }\n__device__ int (*p)() = f;\nvoid* run() { return &p; }", "host code"),
        ("int run(int n) { typeof(n) m = n; return m; }", "host code"),
        ('extern "C" int elsewhere();\nint run() { return elsewhere(); }', "only nvcc may define"),
        ("__managed__ int shared_value;", "managed"),
    ],
)
def test_what_the_halves_would_change_is_compiled_whole(nvcc, text, reason):
    with cache.workspace() as folder:
        assert reason in compile_unit(KERNEL + text, nvcc, folder).reason


def test_a_type_that_only_the_host_names_reaches_the_devices_half(nvcc):
    text = """#include <torch/types.h>
template <typename T> __global__ void move(T* x) { x[0] = x[1]; }
void run(void* x) { move<<<1, 1>>>(static_cast<c10::Half*>(x)); }
"""
    with cache.workspace() as folder:
        compiled = compile_unit(text, nvcc, folder)
        assert compiled.reason is None
        assert [entry for entry in kernels(compiled.objects[0].parent) if "Half" in entry]
