"""Serves triton.compile from kfarm's cache. A miss is compiled by Triton itself, in this process
and under a claim, so a failure raises Triton's own exception."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from collections.abc import Iterator
from typing import Any, Callable

import triton
from triton.compiler import ASTSource
from triton.errors import TritonError
from triton.runtime import driver

from .._actions import Action, Entry
from .._errors import blames_machine
from .._run import session as sessions
from .._run.session import Session, tally, tally_time, untraced
from . import _stubs
from ._compilation import COMPILER, Compilation, read_files, reason_to_stand_aside
from ._describe import Unsendable
from ._versions import forget_unfinished_hashes

# For each key of Triton's, the request whose files this process last knew to be stored under it.
_delivered: dict[str, bytes] = {}


class _Thread(threading.local):
    role = "needed"  # what a recording says of this thread's compiles


_thread = _Thread()


@contextlib.contextmanager
def trying_configs() -> Iterator[None]:
    before, _thread.role = _thread.role, "candidate"
    try:
        yield
    finally:
        _thread.role = before


def stands_aside(session: Session, target: Any) -> bool:
    reason = reason_to_stand_aside(target)
    if reason:
        session.notice("debugging", f"Triton compiles by itself, as {reason}")
    return bool(reason)


def action_of(session: Session, compilation: Compilation) -> Action | None:
    try:
        return compilation.make_action(session.is_recording)
    except Exception as error:
        why = error if isinstance(error, Unsendable) else repr(error)
        session.notice("kernel", f"Triton compiles {compilation.name} by itself, as {why}")
        return None


def deliver(compilation: Compilation, action: Action, entry: Entry) -> None:
    """Leaves the entry's files in Triton's cache, for triton.compile to find."""
    files = compilation.files()
    has_all = files.keys() >= entry.blobs.keys()
    cubins = {name: path for name, path in files.items() if name.endswith(".cubin")}
    if not has_all or not read_files(cubins).items() <= entry.blobs.items():
        compilation.write(entry.blobs)
    _delivered[compilation.key] = action.request


def adopt(session: Session, compilation: Compilation, action: Action) -> Entry | None:
    """Stores what Triton's cache has from a run without kfarm, if that is safe."""
    files = compilation.files()
    if not files or session.always_compile or not compilation.can_adopt(files):
        return None
    return session.farm.put_if_absent(action, Entry(read_files(files)))


def _find(
    session: Session, compilation: Compilation, action: Action, claims: contextlib.ExitStack
) -> Entry | None:
    """The action's entry. If there is none, it is this process's turn to compile."""
    entry = None
    if not session.always_compile:
        entry = session.farm.get(action) or adopt(session, compilation, action)
    if not entry and session.cache_only:
        raise session.refuse(action)
    if not entry and compilation.files():
        # Triton would answer from its own cache, which may be stale. A worker has an empty one.
        with session.farm.compile([action], session.pool(COMPILER)) as build:
            result = session.next_result(build, 0)
            if result and result.status == "ok":
                session.count(action, result.origin, result.compile_seconds)
                entry = build.entry(0)
    elif not entry and not session.always_compile:
        with tally_time("wait_seconds"):
            entry = claims.enter_context(session.farm.claim(action))
    return entry


def _compile_here(
    session: Session, compilation: Compilation, action: Action, compile: Callable[[], Any]
) -> Any:
    session.note_miss()
    _stubs.build_ahead(session, compilation.source)
    started = time.monotonic()
    try:
        kernel = compile()
    except TritonError as error:
        session.count(action, "failed")
        if not blames_machine(error):
            with session.guard():  # so that --cache-only lets Triton raise it again
                session.farm.put_if_absent(action, Entry(log=str(error), rejected=True))
        raise
    seconds = time.monotonic() - started
    session.count(action, "compiled", seconds)
    tally(wait_seconds=seconds)
    with session.guard():
        if kernel.hash == compilation.key and (files := compilation.files()):
            entry = Entry(read_files(files), compile_seconds=seconds)
            session.farm.put(action, entry)
            session.record(action, _thread.role, seconds)
            _delivered[compilation.key] = action.request
    return kernel


def _serve(session: Session, compilation: Compilation, compile: Callable[[], Any]) -> Any:
    action = None if session.is_broken else action_of(session, compilation)
    if not action:
        with session.guard():
            if session.cache_only and not compilation.files():
                raise session.refuse(
                    Action(COMPILER, "", compilation.key.encode(), compilation.name)
                )
        return compile()
    session.record(action, _thread.role)
    with contextlib.ExitStack() as claims:
        is_ours = False
        with session.guard():
            if _delivered.get(compilation.key) != action.request or not compilation.files():
                entry = _find(session, compilation, action, claims)
                if entry and not entry.rejected:
                    session.count(action, "cached", entry.compile_seconds)
                    session.record(action, _thread.role, entry.compile_seconds)
                    deliver(compilation, action, entry)
                else:
                    is_ours = not compilation.files()
        return _compile_here(session, compilation, action, compile) if is_ours else compile()


def install() -> None:
    original = triton.compiler.compiler.compile

    @untraced
    @functools.wraps(original)
    def compile(
        src: Any, target: Any = None, options: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        plainly = functools.partial(original, src, target, options, *args, **kwargs)
        session, compilation = sessions.current(), None
        try:
            chosen = target or driver.active.get_current_target()
            if isinstance(src, ASTSource) and not stands_aside(session, chosen):
                compilation = Compilation(src, chosen, options)
        except Exception as error:  # Triton raises it again, as its own
            forget_unfinished_hashes(error)
        try:
            return _serve(session, compilation, plainly) if compilation else plainly()
        except TritonError as error:
            session.mishaps += blames_machine(error)
            raise

    for module in (triton, triton.compiler, triton.compiler.compiler):
        if module.compile is original:
            module.compile = compile
