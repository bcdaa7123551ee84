"""Starting TensorFlow: quietly, on the right device, with the right number of threads."""

import contextlib
import importlib.util
import logging
import math
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tfrl.core.errors import InputError
from tfrl.system.compile_cache import use_compile_cache
from tfrl.system.quick_import import quick_imports

log = logging.getLogger(__name__)

_INSTALL = "On Linux, tfrl's 'gpu' extra has the libraries: pip install 'tensorflow[and-cuda]'"
_HIDDEN = (
    "tfrl hid the GPU from this whole process when it first loaded a policy or trained on the CPU. "
    "To keep it, use TensorFlow yourself before that, or give the first run device='gpu'."
)
_CGROUP = Path("/sys/fs/cgroup")
_started = _hid_gpu = False


def cpu_count() -> int:
    """The cores that this process may run on, or a container's quota if that is less."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # Version 2 of cgroups, then version 1. With no limit, their quotas are "max" and -1.
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join((_CGROUP / x).read_text() for x in names).split())
            if quota > 0:
                return min(count or 1, math.ceil(quota / period))
    return count or 1


def gpu_ids() -> list[str]:
    """The visible GPUs, as CUDA_VISIBLE_DEVICES names them. TensorFlow would hold their memory."""
    try:
        present = _nvidia_smi("--query-gpu=uuid").split()
    except (OSError, subprocess.CalledProcessError):
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(present))
    return [x for x in visible.split(",") if x not in ("", "-1")]


def require_tensorflow() -> None:
    if importlib.util.find_spec("tensorflow") is None:
        raise InputError(
            "This needs TensorFlow, and only the tfrl client is installed. Use `tfrl play` here, "
            "or install the full tfrl in another environment."
        )


def start_tensorflow(
    threads: int | None = None,
    device: str | None = "cpu",
    gpu_memory_fraction: float | None = None,
    *,
    onednn: bool | None = None,
    has_soap: bool = False,
) -> None:
    """Import and configure TensorFlow. It can be configured once, so the first call decides."""
    global _started
    if not _started:
        require_tensorflow()
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        # oneDNN speeds up convolutions, but its set-up outweighs a small dense layer. TensorFlow
        # by itself leaves it off on processors without VNNI, where it helps too.
        if onednn is False or (onednn and platform.machine().lower() in ("x86_64", "amd64")):
            os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", str(int(onednn)))
        os.environ["KERAS_BACKEND"] = "tensorflow"
        _shorten_compiling(has_soap)
        use_compile_cache()
        with held_back_stderr(), quick_imports():
            # RuntimeError: the program has used TensorFlow already, and its settings stand.
            with contextlib.suppress(RuntimeError):
                _configure(threads or cpu_count(), device, gpu_memory_fraction)
            import tensorflow as tf

            tf.constant(0)
        _started = True
        if _hid_gpu:
            log.info("This needs no GPU, so TensorFlow will see none in this process.")
    if device == "gpu" and not has_gpu():
        raise InputError(f"TensorFlow sees no GPU. Use --device cpu. {gpu_advice()}")


def _shorten_compiling(keeps_emitters: bool) -> None:
    """These passes of XLA's for CPUs double its time, and leave an update as quick as it was.

    Only SOAP gains from the newer emitters. XLA ignores an extra option that it does not know.
    """
    passes = ["slp_vectorizer", "loop_unrolling", *["new_fusion_emitters"] * (not keeps_emitters)]
    options = ",".join(f"xla_cpu_disable_{x}=true" for x in passes)
    os.environ.setdefault("XLA_FLAGS", f"--xla_backend_extra_options={options}")


def gpu_advice() -> str:
    return _HIDDEN if _hid_gpu else _INSTALL


def has_gpu() -> bool:
    import tensorflow as tf

    return bool(tf.config.get_visible_devices("GPU"))


def _configure(threads: int, device: str | None, gpu_memory_fraction: float | None) -> None:
    global _hid_gpu
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    # At least two, so that acting never waits behind an update that overlaps it.
    tf.config.threading.set_inter_op_parallelism_threads(max(2, threads))
    if device == "cpu":
        tf.config.set_visible_devices([], "GPU")
        _hid_gpu = bool(tf.config.list_physical_devices("GPU"))
        return
    for index, gpu in enumerate(tf.config.list_physical_devices("GPU")):
        if gpu_memory_fraction is None:
            tf.config.experimental.set_memory_growth(gpu, True)
        else:
            limit = int(_gpu_megabytes(index) * gpu_memory_fraction)
            configuration = tf.config.LogicalDeviceConfiguration(memory_limit=limit)
            tf.config.set_logical_device_configuration(gpu, [configuration])


def _gpu_megabytes(index: int) -> float:
    # TensorFlow takes its limit in megabytes, and has no public way to ask for the total.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpu = visible.split(",")[index] if visible else index
    try:
        return float(_nvidia_smi(f"--id={gpu}", "--query-gpu=memory.total"))
    except (OSError, subprocess.CalledProcessError, ValueError):
        raise InputError("--gpu-memory-fraction needs nvidia-smi on the PATH.") from None


def _nvidia_smi(*query: str) -> str:
    command = ["nvidia-smi", *query, "--format=csv,noheader,nounits"]
    return subprocess.run(command, capture_output=True, check=True, text=True).stdout


@contextlib.contextmanager
def held_back_stderr(show_on_error: bool = True) -> Iterator[None]:
    """Hide what native code prints before it reads its log level; show it if the import fails."""
    if os.name == "nt":  # There, writing to the console fails once its descriptor is swapped.
        yield
        return
    sys.stderr.flush()
    with tempfile.TemporaryFile() as held:
        original = os.dup(2)
        os.dup2(held.fileno(), 2)
        try:
            yield
        except Exception:
            if show_on_error:
                held.seek(0)
                os.write(original, held.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)
