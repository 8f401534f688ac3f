"""The decoders and decompressors that can hide a name or a source."""

import ast
import base64
import binascii
import bz2
import lzma
import pickletools
import re
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

from auditor.core.limits import MAX_STRING_CHARS
from auditor.static.facts import Tag
from auditor.static.flow.core.joins import derived
from auditor.static.flow.core.machine import Machine, models
from auditor.static.flow.core.values import Arguments, Collection, Const, Opaque, Value, known
from auditor.static.flow.semantics import strings

_IMPORTS = ("GLOBAL", "STACK_GLOBAL", "INST", "EXT1", "EXT2", "EXT4")
_DATA = re.compile(
    r"collections\.(OrderedDict|defaultdict|deque)|(builtins|__builtin__)\.(set|frozenset|list|dict|complex|bytearray)"
    r"|numpy\.(dtype|ndarray|_?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer))|_codecs\.encode"
)


def _inflate(data: bytes, *_: Any) -> bytes:
    return zlib.decompressobj(wbits=47).decompress(data, MAX_STRING_CHARS + 1)


def _literal(text: str) -> Any:
    return ast.literal_eval(text) if len(text) < 200 else ...


_DECODERS: dict[str, Callable[..., Any]] = {
    **{
        f"base64.{name}": getattr(base64, name)
        for name in dir(base64)
        if re.fullmatch(r"\w+\d\w*decode|decodebytes", name)
    },
    "binascii.unhexlify": binascii.unhexlify,
    "binascii.a2b_base64": binascii.a2b_base64,
    "codecs.decode": strings.recode,
    "codecs.encode": lambda text, name="": strings.recode(text, name) if "13" in name else ...,
    "builtins.bytes.fromhex": bytes.fromhex,
    "zlib.decompress": _inflate,
    "gzip.decompress": _inflate,
    "bz2.decompress": lambda data: bz2.BZ2Decompressor().decompress(data, MAX_STRING_CHARS + 1),
    "lzma.decompress": lambda data: lzma.LZMADecompressor(memlimit=1 << 27).decompress(data, MAX_STRING_CHARS + 1),
}
for _name, _decoder in _DECODERS.items():
    models(_name)(strings.folding(_decoder, Tag.ENCODED))
models("builtins.chr")(strings.folding(chr, Tag.ASSEMBLED))
models("ast.literal_eval")(strings.folding(_literal))


@models("builtins.bytes builtins.bytearray")
def _bytes(m: Machine, arguments: Arguments) -> Value:
    if isinstance(arguments.get(0), Collection):
        return strings.computed(m, bytes, arguments, Tag.ENCODED)
    return strings.computed(m, strings.recode, arguments) if known(arguments.get(0), str) else derived(arguments.all())


def _loaded(may_be_code: Callable[[bytes | None], bool], m: Machine, arguments: Arguments) -> Value:
    if isinstance(arguments.get(0), Const) or arguments.get(0).tags & Tag.ENCODED:
        detail = f"`{arguments.spelling}` makes objects from encoded bytes"
        m.note("hidden", arguments.spelling, arguments.at, detail, certain=may_be_code(known(arguments.get(0), bytes)))
    return Opaque(arguments.spelling, m.cells(), Tag.ENCODED, at=arguments.at)


def _names_code(pickled: bytes | None) -> bool:
    """Whether it imports anything but containers and arrays. It is only listed, and never loaded."""
    texts: list[object] = []
    try:
        for operation, argument, _ in pickletools.genops(pickled) if pickled else ():
            if operation.name in _IMPORTS:
                name = ".".join(map(str, texts[-2:])) if argument is None else str(argument).replace(" ", ".")
                if not _DATA.fullmatch(name):
                    return True
            elif isinstance(argument, str) or operation.name.endswith("GET"):
                texts.append(argument)
    except ValueError:
        return True
    return False


models("marshal.loads")(partial(_loaded, lambda _: True))
models("pickle.loads dill.loads cloudpickle.loads")(partial(_loaded, _names_code))
