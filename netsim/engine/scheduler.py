"""Keeping SimPy's processes and the event loop on one clock.

The two take turns, each running up to the other's next event; at one instant SimPy goes first. A
send is no reason to change turns before it could have crossed the first link and mix.
Until some process listens to the network, nothing in the loop can affect SimPy, so the loop lags
behind and catches up a window of packets at a time.
"""

import math
from collections.abc import Callable
from typing import Any

from netsim.base.clock import tick
from netsim.engine.batch import Batch, Row, packing
from netsim.engine.blocks import Block
from netsim.engine.chosen_routes import ChosenRoutes
from netsim.engine.environment import MAX_AT_ONE_INSTANT, Environment
from netsim.engine.event_loop import EventLoop
from netsim.engine.kernel.tables import MAIL, NOBODY, SEND
from netsim.engine.names import Names
from netsim.errors import InputError, SimulationError
from netsim.trace.codes import REAL

MAX_REACTIONS = 10_000
MAX_UNSENT = 2_500_000
_PROGRESS_STEP = 0.002
_pack = packing({*Row._fields, "route"} - {"sent"}).pack
_pack_held = packing({"time", "step", "next", "stage"}).pack


class Scheduler:
    """Passes orders from processes to the loop, and the loop's notices to their `handlers`.

    `handlers` has a function for each stage, which is given the fields of a `Row` as a tuple.
    `horizon` is the end of the run that is under way.
    """

    def __init__(self, env: Environment, loop: EventLoop, names: Names, window: int) -> None:
        self.env, self.loop, self.window = env, loop, window
        self.handlers: dict[int, Callable[[Any], None]] = {}
        self.horizon = 0.0
        self.routes: ChosenRoutes | None = None
        self._names = names
        self._singles: list[bytes] = []
        self._blocks: list[Block] = []
        self._room, self._first_send = window, math.inf
        self._in_lockstep = False
        self._transit, self._period = loop.wiring.lookahead()
        # What is sent at the instant of the last notices belongs to the step after theirs.
        self._instant, self._step = -1.0, 0
        self._reactions = self._notices = 0
        self._reacting: set[int] = set()

    def listen(self, *, to_mail_only: bool = False) -> None:
        """From now on, hand over each notice at its exact time."""
        if not self._in_lockstep:
            self.loop.expect_feedback()
        self._in_lockstep, self.env.pause = True, -math.inf
        if not to_mail_only:
            self._transit = self._period = 0.0

    def is_idle(self) -> bool:
        """Say whether nothing more can ever happen, once `run` has caught up."""
        state = self.loop.state
        return bool(min(self.env.peek(), state.next_event, state.next_send) == math.inf)

    def step_at(self, time: float) -> int:
        """Give the step of something that a process does now, to take effect at this time."""
        return self._step if time == self._instant else 0

    def send(
        self,
        time: float,
        number: int,
        sender: int,
        receiver: int,
        size: float,
        reply_to: int = NOBODY,
        flags: int = 0,
        kind: int = REAL,
        route: int = 0,
        stage: int = SEND,
        node: int = 0,
        edge: int = 0,
    ) -> None:
        """Order one new packet."""
        if self.routes and stage == SEND and not route:
            route = self.routes.for_packet(number, sender, receiver)
        step = self._step if time == self._instant else 0
        order = _pack(
            time, number, reply_to, size, sender, receiver, step,
            route, edge, 0, node, kind, flags, stage,
        )  # fmt: skip
        self._singles.append(order)
        self._note_orders(time, 1)

    def resume(self, row: int, time: float, stage: int) -> None:
        """Give back a packet that a process holds, to go on from this stage."""
        step = self._step if time == self._instant else 0
        self._singles.append(_pack_held(time, step, row, stage))
        self._note_orders(time, 1)

    def send_block(self, block: Block) -> None:
        """Order many new packets."""
        if self.routes:
            block = block._replace(
                route=self.routes.for_block(block.id, block.sender, block.receiver)
            )
        earliest = block.time.item(block.time.argmin())
        if earliest == self._instant:
            block = block._replace(step=self._step * (block.time == earliest))
        self._blocks.append(block)
        self._note_orders(earliest, len(block.time))

    def send_rows(self, batch: Batch) -> None:
        """Order packets that are complete, none of them due before the next step."""
        self._singles += map(bytes, batch.view(f"V{batch.itemsize}"))
        self._room, self.env.pause = 0, -math.inf

    def _note_orders(self, earliest: float, count: int) -> None:
        self._room -= count
        if self._room <= 0:
            if len(self._singles) > MAX_UNSENT:
                raise InputError("millions of sends without a pause; yield a timeout between them")
            self.env.pause = -math.inf
        elif self._in_lockstep and earliest < self._first_send:
            self._first_send = earliest
            self.env.pause = min(self.env.pause, self._earliest_effect(earliest))

    def _earliest_effect(self, sent: float) -> float:
        time, period = sent + self._transit, self._period
        return (tick(time, period) + 1) * period if period and time < math.inf else time

    def run(self, until: float, progress: Callable[[float], None] | None = None) -> None:
        """Run everything that happens before `until`."""
        env, self.horizon = self.env, until
        report_at = 0.0 if progress and until else math.inf
        self.loop.draw_outages(until)
        if self._in_lockstep:
            env.pause = -math.inf
        while True:
            time = env.run_before(until)
            if env.pause >= time:
                break
            if notices := self._advance(time):
                self._hand_over(notices)
            if env.now >= report_at and progress:
                progress(env.now / until)
                report_at = env.now + _PROGRESS_STEP * until
        env.now = until
        self.catch_up()
        if progress and until:
            progress(1.0)

    def catch_up(self) -> None:
        """Bring the loop and the record up to the present instant."""
        self._advance(self.env.now)
        self.loop.settle(self.env.now)

    def _advance(self, until: float) -> list[Any]:
        """Run the loop up to `until`, or through the first step that gives notices."""
        orders = b""
        if self._room < self.window:
            orders = b"".join(self._singles)
            self._singles.clear()
            if self._blocks:
                self.loop.add_blocks(self._blocks)
                self._blocks = []
            self._room = self.window
        notices = self.loop.advance(orders, until)
        state, self.env.pause = self.loop.state, math.inf
        if self._in_lockstep:
            self._first_send = state.next_send
            self.env.pause = min(state.next_event, self._earliest_effect(state.next_send))
        return notices

    def _hand_over(self, notices: list[Any]) -> None:
        env, handlers = self.env, self.handlers
        time = env.now = notices[0][0]
        if time == self._instant:
            self._count_reactions(notices)
        else:
            self._instant, self._reactions = time, 0
        self._step = notices[0][7] + 1
        present = env.present
        for notice in notices:
            handlers[notice[-1]](notice)
            if present:
                env.run_urgent()

    def _count_reactions(self, notices: list[Any]) -> None:
        """Stop processes that set each other off for ever within one instant."""
        self._reactions += 1
        self._notices = self._notices + len(notices) if self._reactions > 2 else 0
        if self._reactions == 1:
            self._reacting.clear()
        if 2 * self._reactions > MAX_REACTIONS or 2 * self._notices > MAX_AT_ONE_INSTANT:
            self._reacting.update(r.receiver for r in map(Row._make, notices) if r.stage == MAIL)
        if self._reactions > MAX_REACTIONS or self._notices > MAX_AT_ONE_INSTANT:
            names = sorted(self._names.by_number[user] for user in self._reacting)
            who = ", ".join(map(repr, names[:10])) or "mixes or taps"
            raise SimulationError(
                f"at {self._instant:g} s, {who} keep answering each other while no time passes; "
                "add a think time, or latency to the network"
            )
