"""A real GPU, through NVIDIA's bindings of the CUDA driver."""

import collections
import contextlib
import ctypes
import weakref
from typing import Any

from cuda.bindings import driver

from pycaffe_lite.errors import CaffeError
from pycaffe_lite.kernels.cuda import compiler
from pycaffe_lite.kernels.cuda.device import Device, Launch, Pointer, converted

SMALL_COPY = 1 << 16  # bytes; the driver queues this many from any memory without waiting for the GPU
STAGE_SIZE, STAGES = 1 << 24, 4
OLDEST = 7, 5


def call(name: str, *arguments: Any) -> Any:
    """The function's first result, if it has any."""
    status, *results = getattr(driver, name)(*arguments)
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise CaffeError("the GPU is out of memory.", hint="Use a smaller batch, with iter_size to make up for it.")
    if status != driver.CUresult.CUDA_SUCCESS:
        raise CaffeError(f"the CUDA driver's {name} failed with {status.name}.")
    return results[0] if results else None


def device_count() -> int:
    hint = "Check that `nvidia-smi` lists a GPU, and that CUDA_VISIBLE_DEVICES does not hide it."
    try:
        call("cuInit", 0)
    except RuntimeError:
        raise CaffeError("the NVIDIA driver is not installed.", hint=hint) from None
    except CaffeError as error:
        raise CaffeError(error.message, hint=hint) from None
    return call("cuDeviceGetCount")


class Resource:
    """Something of the driver's that is released with this object."""

    def __init__(self, gpu: "Gpu", handle: Any, release: str) -> None:
        self.handle, self.address = handle, int(handle)
        weakref.finalize(self, gpu.release, release, handle).atexit = False


class Gpu(Device):
    """Kernels run on one stream. A second one carries batches in, and results out, while they do."""

    def __init__(self, number: int) -> None:
        from cuda.bindings import nvjitlink

        device, attributes = call("cuDeviceGet", number), driver.CUdevice_attribute
        major, minor, processors = (
            call("cuDeviceGetAttribute", getattr(attributes, f"CU_DEVICE_ATTRIBUTE_{name}"), device)
            for name in ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT")
        )
        self.capability, self.blocks, version = (major, minor), 8 * processors, call("cuDriverGetVersion")
        if self.capability < OLDEST:
            raise CaffeError("GPU {} has compute capability {}.{}, below {}.{}.".format(number, major, minor, *OLDEST))
        if version // 1000 < (needed := nvjitlink.version()[0]):
            hint = "Update the driver" + ", or install the 'cuda12' extra instead" * (needed > 12) + "."
            raise CaffeError(f"the driver is for CUDA {version // 1000}, and the packages for {needed}.", hint=hint)
        self.properties = {
            "Name": call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode(),
            "Compute capability": f"{major}.{minor}",
            "Total global memory": f"{call('cuDeviceTotalMem', device) / 2**30:.1f} GiB",
            "Number of multiprocessors": str(processors),
            "Driver's CUDA version": f"{version // 1000}.{version % 1000 // 10}",
        }
        self._context = call("cuDevicePrimaryCtxRetain", device)
        # Blocking streams take turns with the default stream, which other libraries use on exported blobs.
        self.stream, self._copies = self.call("cuStreamCreate", 0), self.call("cuStreamCreate", 0)
        self._arrived = self.event()
        self._stages: collections.deque[tuple[int, Resource, Resource]] = collections.deque()
        self._functions: dict[bytes, Any] = {}

    def call(self, name: str, *arguments: Any) -> Any:
        call("cuCtxSetCurrent", self._context)  # each thread has its own, and other libraries change it
        return call(name, *arguments)

    def release(self, name: str, handle: Any) -> None:
        with contextlib.suppress(CaffeError):  # a fault has been reported already, and fails every later call
            self.call(name, handle)

    def event(self) -> Resource:
        flags = driver.CUevent_flags.CU_EVENT_DISABLE_TIMING
        return Resource(self, self.call("cuEventCreate", flags), "cuEventDestroy")

    def allocate(self, size: int) -> Resource:
        memory = Resource(self, self.call("cuMemAlloc", size), "cuMemFree")
        self.call("cuMemsetD8Async", memory.address, 0, size, self.stream)
        return memory

    def upload(self, target: int, source: int, size: int) -> None:
        if size <= SMALL_COPY:
            self.call("cuMemcpyHtoDAsync", target, source, size, self.stream)
            return
        # The last step may still be using the target, so the bytes wait beside it on the GPU.
        for start in range(0, size, STAGE_SIZE):
            count, (pinned, waiting, free) = min(STAGE_SIZE, size - start), self._next_stage()
            self.call("cuEventSynchronize", free.handle)
            ctypes.memmove(pinned, source + start, count)
            self.call("cuMemcpyHtoDAsync", waiting.address, pinned, count, self._copies)
            self.call("cuEventRecord", self._arrived.handle, self._copies)
            self.call("cuStreamWaitEvent", self.stream, self._arrived.handle, 0)
            self.call("cuMemcpyDtoDAsync", target + start, waiting.address, count, self.stream)
            self.call("cuEventRecord", free.handle, self.stream)

    def _next_stage(self) -> tuple[int, Resource, Resource]:
        if len(self._stages) < STAGES:
            waiting = Resource(self, self.call("cuMemAlloc", STAGE_SIZE), "cuMemFree")
            self._stages.appendleft((int(self.call("cuMemHostAlloc", STAGE_SIZE, 0)), waiting, self.event()))
        self._stages.rotate(-1)
        return self._stages[-1]

    def download(self, target: int, source: int, size: int, writer: "Graph | None") -> None:
        stream = self._copies if writer else self.stream
        if writer:
            self.call("cuStreamWaitEvent", stream, writer.done.handle, 0)
        if size <= SMALL_COPY:
            self.call("cuMemcpyDtoHAsync", target, source, size, stream)
            self.call("cuStreamSynchronize", stream)
            return
        for start in range(0, size, STAGE_SIZE):
            count, (pinned, _, free) = min(STAGE_SIZE, size - start), self._next_stage()
            self.call("cuEventSynchronize", free.handle)
            self.call("cuMemcpyDtoHAsync", pinned, source + start, count, stream)
            self.call("cuStreamSynchronize", stream)
            ctypes.memmove(target + start, pinned, count)

    def function(self, launch: Launch) -> Any:
        entry, cubin = compiler.binary(launch, self.capability)
        if cubin not in self._functions:
            self._functions[cubin] = self.call("cuModuleGetFunction", self.call("cuModuleLoadData", cubin), entry)
        return self._functions[cubin]

    def graph(self, launches: list[Launch]) -> "Graph":
        return Graph(self, launches)

    def synchronize(self) -> None:
        self.call("cuStreamSynchronize", self.stream)


def parameters(arguments: tuple[Any, ...]) -> list[Any]:
    """numba gives each member of a tuple a parameter of its own."""
    flat: list[Any] = []

    def add(value: Any) -> None:
        if isinstance(value, Pointer):
            flat.append(ctypes.c_uint64(value.memory.address + value.offset))
        else:
            flat.append(ctypes.c_float(value) if isinstance(value, float) else ctypes.c_int32(value))

    converted(arguments, add)
    return flat


class Graph:
    """Built node by node: stream capture would break whenever the garbage collector freed device memory."""

    def __init__(self, gpu: Gpu, launches: list[Launch]) -> None:
        self.gpu, self.done = gpu, gpu.event()
        graph = Resource(gpu, gpu.call("cuGraphCreate", 0), "cuGraphDestroy")
        previous: list[Any] = []
        for launch in launches:
            values, node = parameters(launch.arguments), driver.CUDA_KERNEL_NODE_PARAMS()
            addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
            node.func, node.kernelParams = gpu.function(launch), ctypes.addressof(addresses)
            node.gridDimX, node.blockDimX = launch.blocks, launch.threads
            node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1
            previous = [gpu.call("cuGraphAddKernelNode", graph.handle, previous, len(previous), node)]
        self._executable = Resource(gpu, gpu.call("cuGraphInstantiate", graph.handle, 0), "cuGraphExecDestroy")

    def run(self) -> None:
        self.gpu.call("cuGraphLaunch", self._executable.handle, self.gpu.stream)
        call("cuEventRecord", self.done.handle, self.gpu.stream)
