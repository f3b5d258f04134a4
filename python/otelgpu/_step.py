"""The steps of a serving engine, for the adapters. Nothing here raises, whatever it is given.

An adapter prepares a member once for each request, and makes a step of members for each forward pass:

    members[request.id] = _step.member(span)
    ...
    with _step.Step([members[id] for id in scheduled], tokens, prefill, model=name):
        original(...)

A step of two calls is one `Step`:

    step = _step.Step(...)
    step.resume()
    execute_model(...)
    step.suspend()
    with step:
        sample_tokens(...)

A step does no work in Python for each member. To keep it so, build its arguments with `map`,
`operator.attrgetter` and the like, and not with a loop.
"""

from __future__ import annotations

import binascii
import functools
import struct
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, NewType

from . import _attribute_sets, _batch, _follow, _library, _metric_attributes

# One request, as a struct otelgpu_hook_request. It is plain bytes: it can be copied and pickled, it
# keeps no span alive, and a process without otelgpu can unpickle it.
Member = NewType("Member", bytes)

# A struct otelgpu_hook_request begins with an identity, and the size and the hash of the set that follows.
_REQUEST_HEAD = struct.Struct("=28sII")
# The parts of an identity, and the flag of a request that prefills.
_IDS_AND_FLAGS = struct.Struct("=24sI")
_PREFILL = 1 << 4
# The key under which a member's set has its tracestate, before the attributes.
_TRACE_STATE_KEY = b"\1"
# The most bytes of a tracestate. A longer one is left out, since a part of it would be another tracestate.
_MAX_TRACE_STATE = 512
# The key under which a member's set has the name of its span, which is the operation of the member's cost.
_OPERATION_KEY = b"gpu.operation"
# The key under which a step's own set has the name of its model.
_MODEL_KEY = b"gen_ai.request.model"
# The bytes of a member's count of tokens.
_TOKENS_SIZE = 4
# The options of otelgpu_hook_step.
_COUNTS_TOKENS = 1
_UNDER_CURRENT_SCOPE = 2


class JoinedMembers(NamedTuple):
    """The members of a step, one after another."""

    number: int
    packed: bytes


def _pack_request(identity: bytes, pairs: bytes) -> Member:
    """Returns the member with a packed identity, and with a packed set that lacks its end."""
    whole_set = pairs + b"\0" if pairs else b""
    return Member(_REQUEST_HEAD.pack(identity, len(whole_set), binascii.crc32(whole_set)) + whole_set)


# The member for a request of which nothing is known. It takes its share, and its tokens are counted.
UNTRACED = _pack_request(_batch.UNTRACED, b"")


def member(source: _batch.Member, trace_state: str | None = None, *, like: Member | None = None) -> Member:
    """Prepares the member for a request.

    Args:
        source: The span that the request's shares go under: a Span, a SpanContext or a W3C traceparent.
            It is None if the request is not traced. A Span brings the attributes that --metric-attributes chooses.
        trace_state: The tracestate header, if the source is a traceparent.
        like: A member whose attributes to take, in place of the source's. With it, the shares can go under
            a span that the engine has yet to make, and still have the operation and the tenant of the caller's span.
    """
    try:
        attributes = _metric_attributes.of_member(source) if like is None else _attributes_of(like)
        return prepare(source, trace_state, attributes)
    except Exception as error:
        _library.warn("a request's span cannot be read, so the request takes its share untraced", error)
        return UNTRACED


def current_member() -> Member:
    """Prepares the member for the request that the calling thread works for, with its baggage.

    The result equals UNTRACED if there is neither a span nor a chosen attribute.
    """
    try:
        span, _ = _follow.effective_span()
        attributes = b""
        if _attribute_sets.METRIC_KEYS:
            attributes = _metric_attributes.of_work(span, _follow.baggage_context(span))
        return prepare(None if _follow.has_ended(span) else span, None, attributes)
    except Exception as error:
        _library.warn("a request's span cannot be read, so the request takes its share untraced", error)
        return UNTRACED


def prepare(source: _batch.Member, trace_state: str | None, attributes: bytes) -> Member:
    """Returns the member for a source, with packed attributes."""
    identity = _batch.identify(source)
    if identity == _batch.UNTRACED:
        return _pack_request(identity, attributes)
    attributes = _with_operation(attributes, _follow.name_of(source))
    context = source.get_span_context() if source is not None and hasattr(source, "get_span_context") else source
    state_of_context = getattr(context, "trace_state", None)
    header = _library.text(state_of_context.to_header() if state_of_context else trace_state or "")
    if header and len(header) <= _MAX_TRACE_STATE:
        attributes = _attribute_sets.pack([(_TRACE_STATE_KEY, header)]) + attributes
    return _pack_request(identity, attributes)


@functools.lru_cache(maxsize=1024)
def _with_operation(attributes: bytes, name: str) -> bytes:
    """Returns packed attributes with the name of a span, unless they have one already."""
    if not name:
        return attributes
    return _attribute_sets.merge(attributes, _attribute_sets.pack([(_OPERATION_KEY, _attribute_sets.text(name))]))


@functools.lru_cache(maxsize=1024)
def tail_of_plain_member(name: str | None) -> bytes:
    """Returns what follows the identity in the member of a span with no tracestate and no attributes."""
    return _pack_request(_batch.UNTRACED, _with_operation(b"", name or ""))[len(_batch.UNTRACED) :]


def _pairs_of(packed: bytes) -> list[tuple[bytes, bytes]]:
    """Returns the keys and values in a member's set."""
    texts = packed[_REQUEST_HEAD.size : -1].split(b"\0")
    return list(zip(texts[::2], texts[1::2]))


def _attributes_of(packed: bytes, without: bytes = b"") -> bytes:
    """Returns a member's packed attributes, without its tracestate and without one more key."""
    pairs = [pair for pair in _pairs_of(packed) if pair[0] not in (b"", _TRACE_STATE_KEY, without)]
    return _attribute_sets.pack((_attribute_sets.clip(key), _attribute_sets.clip(value)) for key, value in pairs)


def with_phase(prepared: Member, prefills: bool) -> Member:
    """Returns a member that prefills in each step whatever the step says, or one that leaves that to the step."""
    ids, flags = _IDS_AND_FLAGS.unpack_from(prepared)
    flags = flags | _PREFILL if prefills else flags & ~_PREFILL
    return Member(_IDS_AND_FLAGS.pack(ids, flags) + prepared[_IDS_AND_FLAGS.size :])


def to_text(prepared: Member) -> str:
    """Returns a member as ASCII text, such as for a header."""
    return binascii.b2a_base64(prepared, newline=False).decode()


def from_text(text: object) -> Member:
    """Returns the member that to_text gave this text for. For anything else, None too, it returns UNTRACED."""
    if not isinstance(text, str):
        return UNTRACED
    try:
        packed = binascii.a2b_base64(text)
        identity = _REQUEST_HEAD.unpack_from(packed)[0]
    except (ValueError, struct.error):
        return UNTRACED
    # The text may have come from a client, so it counts only if packing its parts again gives the same.
    header = dict(_pairs_of(packed)).get(_TRACE_STATE_KEY, b"")[:_MAX_TRACE_STATE]
    state = _attribute_sets.pack([(_TRACE_STATE_KEY, header)]) if header else b""
    repacked = _pack_request(identity, state + _attributes_of(packed))
    return repacked if repacked == packed else UNTRACED


@functools.lru_cache(maxsize=256)
def _pack_labels(name: str, model: str | None) -> tuple[bytes, bytes]:
    """Returns a step's name as a C string, and its own set."""
    pairs = [(_MODEL_KEY, _attribute_sets.text(model))] if model else []
    return _library.text(name), _attribute_sets.pack(pairs)


def _pack_tokens(tokens: Iterable[int] | dict[str, int], count: int) -> bytes:
    """Returns a uint32_t for each of count members."""
    values = tokens if isinstance(tokens, (dict, list)) else list(tokens)
    packed: bytes = _follow.native.pack_tokens(values, isinstance(values, list))
    if len(packed) != _TOKENS_SIZE * count:
        raise ValueError(f"there are {len(values)} counts of tokens for {count} members")
    return packed


def _pack_phases(prefill: bool | bytes | Iterable[bool], count: int) -> bytes:
    """Returns a byte for each of count members, which is zero for one that decodes."""
    phases = bytes([prefill]) * count if isinstance(prefill, int) else bytes(prefill)
    if len(phases) != count:
        raise ValueError(f"there are {len(phases)} phases for {count} members")
    return phases


class Step(AbstractContextManager[None]):
    """One step of an engine. The GPU work that is launched inside it is shared between its members.

    It begins when it is first entered, and its tokens are counted then, once. It holds across `await` and in
    work given to thread pools. Inside the program's own `otelgpu.batch` it does nothing. If its arguments are
    wrong it warns once, and does nothing.
    """

    # A step whose arguments are wrong keeps these values.
    _arguments: tuple[object, ...] | None = None
    _parts: Sequence[_follow.EnclosingScope] = ()
    _scope = 0
    _process: object = None

    def __init__(
        self,
        members: Collection[Member] | JoinedMembers,
        tokens: Iterable[int] | dict[str, int] | None = None,
        prefill: bool | bytes | Iterable[bool] = False,
        *,
        model: str | None = None,
        counts_tokens: bool = True,
        name: str = "step",
        under_current_span: bool = False,
    ) -> None:
        """Describes a step. It keeps none of its arguments.

        Args:
            members: The requests in the step, at most 8,192. A request may come more than once.
            tokens: For each member, the tokens that this step runs through the model, as the engine has scheduled
                them. They are its weight too. So a chunk counts its own length, a cached prefix is not counted, and
                what is computed again after a preemption is counted again. With None, the members get equal shares
                and have neither tokens nor a phase. A dict stands for its values.
            prefill: For each member, or for all at once, true for prefill and false for decode. Bytes are the
                quickest. Prefill is the prompt, with its last chunk that yields the first output, and all that
                is computed again after a preemption.
            model: The name of the model.
            counts_tokens: Whether this process counts the tokens. Of the ranks that run one step, only one may.
                The others still give the members their time, by phase.
            name: The name of the step's own span.
            under_current_span: Whether the step's own span goes under the calling thread's span. By default it
                starts a trace, and the span that is current, which may be one member's, counts for nothing.
        """
        try:
            count, requests = members if isinstance(members, JoinedMembers) else (len(members), b"".join(members))
            packed_tokens = None if tokens is None else _pack_tokens(tokens, count)
            phases = None if tokens is None else _pack_phases(prefill, count)
            options = _COUNTS_TOKENS if counts_tokens else 0
            packed_name, own_set = _pack_labels(name, model)
            if under_current_span:
                options |= _UNDER_CURRENT_SCOPE
            if under_current_span and count == 1:
                # All the work is one request's, so each metric of the operation keeps that request's attributes.
                own_set = _attribute_sets.merge(own_set, _attributes_of(requests, without=_OPERATION_KEY))
            self._arguments = packed_name, own_set, requests, count, packed_tokens, phases, options
        except Exception as error:
            _library.warn("an engine's step cannot be read, so its time is not shared", error)

    def resume(self) -> None:
        """Puts the calling thread or task into the step, and begins the step the first time."""
        if self._arguments:
            self._begin(self._arguments)
        if not self._is_open():
            return
        part = _follow.EnclosingScope(self._scope, _follow.innermost_open_scope())
        self._parts = (*self._parts, part)
        _follow.enclosing_scope.set(part)
        _follow.sync()

    def suspend(self) -> None:
        """Undoes the last resume. The step stays open."""
        if self._parts:
            self._parts[-1].scope = 0
            self._parts = self._parts[:-1]
            _follow.enclosing_scope.set(_follow.innermost_open_scope())
            _follow.sync()

    def end(self) -> None:
        """Ends the step for good. Ending it again, or entering it afterwards, does nothing."""
        self._arguments = None
        try:
            while self._parts:
                self.suspend()
        finally:
            self._close()

    def __enter__(self) -> None:
        self.resume()

    def __exit__(self, *_: object) -> None:
        self.end()

    def __del__(self) -> None:
        # An engine may fail between two calls, and the adapter then only drops the step.
        self._close()

    def _begin(self, arguments: tuple[object, ...]) -> None:
        """Opens the step's scope, unless the program's own batch takes precedence."""
        self._arguments = None
        _follow.watch_switches()
        if _batch.is_inside():
            return
        self._process = _follow.this_process()
        self._scope = _follow.native.step(*arguments)
        if not self._scope:
            _library.warn("a step's time is not shared: its members are malformed or too many, or too many are open")

    def _is_open(self) -> bool:
        """Reports whether the step has a scope. In a forked child, that scope is the parent's."""
        return bool(self._scope) and self._process is _follow.this_process()

    def _close(self) -> None:
        """Ends the step's scope, if it has one."""
        for part in self._parts:
            part.scope = 0
        if self._is_open():
            _follow.library.end(self._scope)
        self._scope = 0
