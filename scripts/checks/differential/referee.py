"""Plays each step on both sides, stops at the first difference, and counts what was covered."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TextIO

from .codec import Code, Event, EventKind, Op, Reply, Request
from .connection import Message
from .side import Claim, Handshake, Heard, Side

#: Opcodes that these servers, as configured, refuse to every client.
ALWAYS_REFUSED = (Op.RECONFIG, Op.DELETE_CONTAINER)


class Coverage:
    def __init__(self) -> None:
        self.steps = 0
        self.sent: Counter[int] = Counter()
        self.succeeded: Counter[int] = Counter()
        self.codes: Counter[int] = Counter()
        self.events: Counter[int] = Counter()
        self.claims: Counter[Claim] = Counter()

    def count(self, request: Request, reply: Reply) -> None:
        results = [(request.op, reply.error)]
        if request.steps and reply.error == Code.OK:
            items = zip(request.steps, reply.body[0], strict=True)
            # The steps before a multi's failure show as errors with the code OK.
            results += [(step.op, item.error) for step, item in items if item.op > 0 or item.error]
        for op, code in results:
            self.sent[op] += 1
            self.succeeded[op] += code == Code.OK
            self.codes[code] += 1

    def report(self) -> str:
        unknown = sum(count for op, count in self.sent.items() if not isinstance(op, Op))
        rows = {
            "opcodes (succeeded/sent)": [
                *(f"{op.name} {self.succeeded[op]}/{self.sent[op]}" for op in Op),
                f"unknown 0/{unknown}",
            ],
            "codes": [f"{code.name} {self.codes[code]}" for code in Code],
            "events": [f"{kind.name} {self.events[kind]}" for kind in EventKind],
            "handshakes": [f"{claim.name} {self.claims[claim]}" for claim in Claim],
        }
        lines = (f"  {title}: {', '.join(cells).lower()}" for title, cells in rows.items())
        return "\n".join([f"  {self.steps} steps agree", *lines])

    def gaps(self) -> list[str]:
        reached = {op: self.sent[op] if op in ALWAYS_REFUSED else self.succeeded[op] for op in Op}
        return [
            *(op.name for op in Op if not reached[op]),
            *(code.name for code in Code if not self.codes[code]),
            *(kind.name for kind in EventKind if not self.events[kind]),
            *(claim.name for claim in Claim if not self.claims[claim]),
        ]


class Referee:
    def __init__(self, subject: Side, reference: Side, coverage: Coverage, log: TextIO) -> None:
        self.sides = (subject, reference)
        self._coverage = coverage
        self._log = log
        self._seed = self._step = 0

    def begin(self, seed: int) -> None:
        self._seed, self._step = seed, 0

    def connect(self, client: int, handshake: Handshake) -> list[Message]:
        self._coverage.claims[handshake.claim] += 1
        return self._play(client, [handshake], lambda side: side.connect(client, handshake))

    def exchange(self, client: int, requests: Sequence[Request]) -> list[Message]:
        messages = self._play(client, requests, lambda side: side.exchange(client, requests))
        replies = (message for message in messages if isinstance(message, Reply))
        for request, reply in zip(requests, replies, strict=False):
            self._coverage.count(request, reply)
        return messages

    def _play(
        self, client: int, sent: Sequence[object], act: Callable[[Side], Heard]
    ) -> list[Message]:
        self._step += 1
        self._coverage.steps += 1
        title = f"seed {self._seed}, step {self._step}, client {client}"
        step = "\n".join([title, *(f"  > {_brief(part)}" for part in sent)])
        print(step, file=self._log)
        ours, theirs = map(act, self.sides)
        if ours != theirs:
            self._disagree(f"{step}\n{self._contrast(ours, theirs)}")
        for listener, messages in theirs.items():
            for message in messages:
                if isinstance(message, Event):
                    self._coverage.events[message.kind] += 1
                if isinstance(message, Event) or listener == client:
                    print(f"  {listener} < {_brief(message)}", file=self._log)
        return theirs[client]

    def _disagree(self, account: str) -> None:
        raise AssertionError(f"the servers differ at {account}\nEarlier steps: {self._log.name}")

    def _contrast(self, ours: Heard, theirs: Heard) -> str:
        lines = []
        for client in sorted(ours.keys() | theirs.keys()):
            pairs = itertools.zip_longest(ours.get(client, ()), theirs.get(client, ()))
            for position, pair in enumerate(pairs, 1):
                if pair[0] != pair[1]:
                    lines.append(f"  message {position} to client {client}:")
                    for side, message in zip(self.sides, pair, strict=True):
                        lines.append(f"    {side.name:13} {_brief(message)}")
        return "\n".join(lines)


def _brief(value: object) -> str:
    """Shortens the runs of one character that long names and data are made of."""
    return re.sub(r"(\w)\1{40,}", lambda run: f"{run[1]}*{len(run[0])}", repr(value))
