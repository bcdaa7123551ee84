"""What a .keras file would run when it is opened, found without opening it in Keras."""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from typing import Any

_MAX_CONFIG_BYTES = 64 * 2**20
_DATA = ("__keras_tensor__", "__tensor__", "__numpy__", "__bytes__", "__ellipsis__", "__slice__")
_PLAIN = re.compile(
    r"builtins:\w+|keras\.(activations|ops|losses|metrics)[\w.]*:\w+"
    r"|keras(\.src\.(models|applications)[\w.]*)?:[A-Z]\w*"
    r"|keras(\.src)?\.(layers|ops|initializers|regularizers|constraints|random|dtype_policies"
    r"|quantizers|optimizers|losses|metrics)[\w.]*:[A-Z]\w*"
)
# Keras's own, but they load a program or read a file that the config names.
_REACHING = re.compile(r"TFSMLayer|TorchModuleWrapper|JaxLayer|FlaxLayer|\w+Lookup|TextVect\w+")


def code_in(content: bytes) -> dict[str, str]:
    """The `module:name` of each class and function that is not Keras's, by Keras's key for it.

    Raises ValueError, saying why, if the file cannot be opened safely.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, archive.open("config.json") as file:
            config = json.loads(file.read(_MAX_CONFIG_BYTES)) | {"compile_config": None}
        return dict(_code(config))
    except (zipfile.BadZipFile, json.JSONDecodeError, KeyError, TypeError, RecursionError):
        raise ValueError("it is damaged, or is no Keras 3 file") from None


def _code(config: Any) -> Iterator[tuple[str, str]]:
    if isinstance(config, dict) and "class_name" in config and config["class_name"] not in _DATA:
        is_function = config["class_name"] == "function"
        name = config["config" if is_function else "class_name"]
        key = name if is_function else config.get("registered_name") or name
        where = f"{config.get('module') or '__main__'}:{name.rpartition('>')[2]}"
        if name == "__lambda__":
            raise ValueError("it has a Python lambda, which Keras stores as bytecode")
        if ">" in key or not (where.startswith(("keras:", "keras.", "builtins:"))):
            yield key, where
        elif not _PLAIN.fullmatch(where) or _REACHING.fullmatch(name):
            raise ValueError(f"it has {name}, which can run a program or read a file")
    children = config.values() if isinstance(config, dict) else config
    for child in children if isinstance(config, dict | list) else ():
        yield from _code(child)
