"""Caches the DSL's pass pipeline, which turns traced IR into host IR with the cubin inside.

The DSL still traces, and still builds the object that it returns. So a key holds what the program
really traced, whichever helper, closure or variable that came from, and the result is the DSL's."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import io
import json
import re
import time
import zlib
from typing import Any, Callable

from cutlass._mlir import ir
from cutlass.base_dsl import dsl
from cutlass.base_dsl.compiler import Compiler
from cutlass.base_dsl.dsl import BaseDSL
from cutlass.cutlass_dsl import CuTeDSL

from .._actions import Action, Entry
from .._errors import blames_machine
from .._run import session as sessions
from .._run.session import CacheOnlyError, Session, tally, tally_time
from ._dsl import COMPILER, FORMAT, digest, to_json, toolchain

BLOB = "lowered.mlirbc"
_NO_PASSES = "builtin.module()"
_READS_OR_WRITES_FILES = re.compile(r"dump-|link-libraries|apply-controls|options-file|/")
_KEEPS_LOCATIONS = re.compile(r"(preserve-line-info|enable-assertions)=true")

compile_plainly: Callable[..., Any] = inspect.unwrap(Compiler.compile)


class _Refusal(BaseException):
    """Carries a CacheOnlyError past the DSL, which reports any Exception as its own crash."""


def reason_to_stand_aside(pipeline: str, options: dict[str, Any]) -> str | None:
    if _READS_OR_WRITES_FILES.search(pipeline):
        return "its options name a file to read or write"
    asks = options.get("remark_output") or options.get("collect_compiler_diagnostics")
    if asks or "diagnostic" in pipeline or ir._GlobalDebug.flag:
        return "its options ask for the compiler's diagnostics"
    return None


def _bytecode(module: Any) -> bytes:
    file = io.BytesIO()
    module.operation.write_bytecode(file)
    return file.getvalue()


def _name(module: Any) -> str:
    names = [op.attributes["sym_name"].value for op in module.body if "sym_name" in op.attributes]
    return names[-1].removeprefix("cutlass_")[:80] if names else "a kernel"


def action_of(module: Any, pipeline: str) -> Action:
    """The IR's locations hold paths, so they are in the key only if they reach the binary."""
    located = bool(_KEEPS_LOCATIONS.search(pipeline))
    text = module.operation.get_asm(print_generic_op_form=True, enable_debug_info=located)
    request = {"format": FORMAT, "traced": digest(text), "pipeline": pipeline}
    chips = re.findall(r"cubin-chip='?(\w+)", pipeline)
    return Action(COMPILER, toolchain(), to_json(request), _name(module), "".join(chips[-1:]))


def _lower(compiler: Any, module: Any, run: Callable[[], Any]) -> Entry:
    """Runs the passes without the hook that follows them, which depends on more than the IR."""
    messages: list[str] = []

    def overhear(diagnostic: Any) -> bool:
        messages.append(str(diagnostic.message) or "a message")
        return False  # the DSL's own handler still gets it

    hook, compiler._post_compile_hook = compiler._post_compile_hook, None
    started = time.monotonic()
    try:
        with module.context.attach_diagnostic_handler(overhear):
            run()
    finally:
        compiler._post_compile_hook = hook
    seconds = time.monotonic() - started
    return Entry({BLOB: _bytecode(module)}, "\n".join(messages), compile_seconds=seconds)


def _transplant(module: Any, lowered: Any) -> None:
    """The passes work in place, and some of the DSL's callers rely on that."""
    for operation in reversed(list(module.body)):
        operation.operation.erase()
    for operation in list(lowered.body):
        module.body.append(operation)
    ours, theirs = module.operation.attributes, lowered.operation.attributes
    for name in [ours[at].name for at in range(len(ours))]:
        del ours[name]
    for at in range(len(theirs)):
        ours[theirs[at].name] = theirs[at].attr


def _serve(session: Session, compiler: Any, module: Any, pipeline: str, run: Any) -> None:
    """Leaves the module lowered. A miss is compiled here, so a failure is the DSL's own."""
    action = action_of(module, pipeline)
    if session.is_recording:
        action = dataclasses.replace(action, context=zlib.compress(_bytecode(module)))
    session.record(action, "needed")
    with contextlib.ExitStack() as claims:
        entry = None
        with session.guard():
            entry = None if session.always_compile else session.farm.get(action)
            if not entry and session.cache_only:
                raise _Refusal(session.refuse(action))
            if not entry and not session.always_compile:
                with tally_time("wait_seconds"):
                    entry = claims.enter_context(session.farm.claim(action))
        if entry and not entry.rejected and not entry.log:
            _transplant(module, ir.Module.parse(entry.blobs[BLOB], module.context))
            session.count(action, "cached", entry.compile_seconds)
        else:
            try:
                entry = _lower(compiler, module, run)
            except Exception as error:
                session.count(action, "failed")
                if blames_machine(error):
                    session.mishaps += 1
                else:
                    with session.guard():  # so that --cache-only lets the DSL raise it again
                        session.farm.put_if_absent(action, Entry(log=str(error), rejected=True))
                raise
            session.count(action, "compiled", entry.compile_seconds)
            tally(wait_seconds=entry.compile_seconds)
            if entry.log:
                why = "the compiler has messages about it"
                session.notice("cute kernel", f"CuTe DSL compiles {action.name} each time: {why}")
            with session.guard():
                session.farm.put(action, entry)
    session.record(action, "needed", entry.compile_seconds)


def install() -> None:
    if hasattr(Compiler.compile, "__kfarm__"):
        return
    signature, compile_and_cache = inspect.signature(compile_plainly), BaseDSL.compile_and_cache

    @functools.wraps(compile_plainly)
    def compile(compiler: Any, module: Any, pipeline: str, *args: Any, **kwargs: Any) -> Any:
        run = functools.partial(compile_plainly, compiler, module, pipeline, *args, **kwargs)
        session = sessions.current()
        if session.is_broken or "cubin-format" not in pipeline:
            return run()
        options = signature.bind(compiler, module, pipeline, *args, **kwargs).arguments
        if reason := reason_to_stand_aside(pipeline, options):
            # To ask the driver about occupancy, the DSL compiles an empty kernel into a file.
            if "HardwareInfo" not in (name := _name(module)):
                session.notice("cute kernel", f"CuTe DSL compiles {name} by itself, as {reason}")
            return run()
        _serve(session, compiler, module, pipeline, run)
        return compile_plainly(compiler, module, _NO_PASSES)  # for the hook

    @functools.wraps(compile_and_cache)
    def unwrap_refusal(*args: Any, **kwargs: Any) -> Any:
        try:
            return compile_and_cache(*args, **kwargs)
        except _Refusal as refusal:
            error: CacheOnlyError = refusal.args[0]
        raise error

    @functools.wraps(load_from_file := dsl.load_cache_from_path)
    def load_unless_wanted(*args: Any, **kwargs: Any) -> Any:
        """A direct call of a function looks in the DSL's own cache, where no recording sees it."""
        session = sessions.current()
        is_wanted = session.is_recording or session.always_compile
        return None if is_wanted else load_from_file(*args, **kwargs)

    dsl.load_cache_from_path = load_unless_wanted
    compile.__kfarm__ = True  # type: ignore[attr-defined]
    Compiler.compile, BaseDSL.compile_and_cache = compile, unwrap_refusal


def replay(action: Action) -> Entry:
    """Compiles a recorded action from its IR, with none of the program's code."""
    compiler = CuTeDSL._get_dsl().compiler_provider
    pipeline = json.loads(action.request)["pipeline"]
    with ir.Context() as context, ir.Location.unknown():
        context.enable_multithreading(False)
        module = ir.Module.parse(zlib.decompress(action.context))
        if action_of(module, pipeline) != action:
            raise ValueError("the recorded IR does not read back as the program traced it")
        try:
            return _lower(compiler, module, lambda: compile_plainly(compiler, module, pipeline))
        except Exception as error:
            if blames_machine(error):
                raise
            return Entry(log=str(error), rejected=True)
