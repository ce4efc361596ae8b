"""The public parameters of an anonymity system: all that an attack may know beside the traffic."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, FiniteFloat

from netsim.base.settings import PositiveSeconds, Probability, Rate, Seconds, Settings


class Rounds(Settings):
    """A delay law that is the same in every round of a regular clock.

    A send at time t falls in round floor((t + before) / period). It leaves k rounds later with
    probability F(k): `shares[k]`, and past that list, `tail` times F(k - 1). F sums to 1.

    If `timed`, round r's messages all leave at (r + 1) * period, and are delivered `after`
    seconds later. If not, rounds are only bins of a smooth delay, and a delivery at time t falls in
    round floor((t - after) / period).

    With `clock="messages"`, rounds are `period` sends long, and a delivery counts as of
    `before + after` seconds earlier. That suits networks of threshold mixes, whose delays stretch
    when traffic is thin.

    `crowding` is None if messages never hold each other up. Otherwise it is how many more of the
    other messages in view leave, on average, in a round where the law expects one more to leave.
    """

    law: Literal["rounds"] = "rounds"
    period: PositiveSeconds
    shares: tuple[Probability, ...] = (1.0,)
    tail: Probability = 0.0
    timed: bool = True
    clock: Literal["seconds", "messages"] = "seconds"
    before: FiniteFloat = 0.0
    after: FiniteFloat = 0.0
    crowding: FiniteFloat | None = None

    is_read_from_deliveries: ClassVar[bool] = False
    presumes_random_picks: ClassVar[bool] = False
    batch: ClassVar[None] = None

    @property
    def by_timer_alone(self) -> bool:
        """Whether messages leave only at multiples of `period`."""
        return self.timed

    @property
    def first_share(self) -> float | None:
        """The share that leaves at the first firing of a timer, if the law fixes it."""
        return self.shares[0] if self.timed else None

    @property
    def leaves_at_once(self) -> bool:
        """Whether no message stays for a later round."""
        return self.shares[0] == 1


class Flushes(Settings):
    """One mix whose firings show in the deliveries, and which picks from its pool at random.

    Messages delivered at one time t left together at t - after, from among those sent up to
    t - after - before. A mix with a `period` fires only at its multiples, or also on reaching its
    `threshold`, and a message arriving exactly at a multiple waits. `keeps` is how many stay behind
    at a firing; None means that it varies, and must be estimated from the counts. With a
    `fraction`, at most that share of the pool leaves, and `keeps` is the fewest that stay.
    """

    law: Literal["flushes"] = "flushes"
    threshold: int | None = None
    period: PositiveSeconds | None = None
    keeps: int | None = None
    fraction: Probability | None = None
    before: Seconds = 0.0
    after: Seconds = 0.0

    is_read_from_deliveries: ClassVar[bool] = True  # its rounds, that is
    timed: ClassVar[bool] = True
    first_share: ClassVar[None] = None

    @property
    def by_timer_alone(self) -> bool:
        """Whether messages leave only at multiples of `period`."""
        return not self.threshold

    @property
    def presumes_random_picks(self) -> bool:
        """Whether the rule has not said what stays, and so must be checked."""
        return self.keeps is None

    @property
    def leaves_at_once(self) -> bool:
        """Whether no message stays for a later round."""
        return self.keeps == 0 and self.fraction in (None, 1)

    @property
    def batch(self) -> int | None:
        """The number of messages that leave at every firing, if it is always the same."""
        if self.threshold is None or self.keeps is None or self.period:
            return None
        return self.threshold - self.keeps


class Cover(Settings):
    """What is public about dummy traffic, from `start` until the next `Cover` begins.

    `real_share` is the chance that a sender's message is real (1 for those not listed).
    `loop_share` is the chance that it is a dummy that comes back to its sender.
    `mix_dummies` is the rate, per second, of the dummies that each receiver gets from the network.
    A constant-rate sender has `pace` slots a second, which are the `slot_share` of all it sends.
    """

    start: float = 0.0
    real_share: dict[str, Probability] = Field(default_factory=dict)
    loop_share: dict[str, Probability] = Field(default_factory=dict)
    mix_dummies: dict[str, Rate] = Field(default_factory=dict)
    pace: dict[str, Rate] = Field(default_factory=dict)
    slot_share: dict[str, Probability] = Field(default_factory=dict)


class Prompt(Settings):
    """The `share` of packets that find their receiver online, and their law as in `System`."""

    share: Probability
    delay: Rounds
    delay_quantiles: tuple[FiniteFloat, ...] = Field(repr=False)


class ReplayedDelays(Settings):
    """When each send is expected to leave, from simulating the observed sends.

    A send at `sent[k]` leaves at about `left[k]`. The quantiles are those of `System` and `Prompt`,
    for the delay that remains. If `by_count`, that is on a clock which counts the batches.
    """

    sent: tuple[FiniteFloat, ...] = Field(repr=False)
    left: tuple[FiniteFloat, ...] = Field(repr=False)
    delay_quantiles: tuple[FiniteFloat, ...] = Field(repr=False)
    prompt_quantiles: tuple[FiniteFloat, ...] = Field(repr=False)
    by_count: bool = False


class System(Settings):
    """The public parameters that come with an observation.

    `delay` is the end-to-end delay law as the observer sees it, clock errors included.
    `delay_quantiles` gives it in seconds, finer than its rounds: of n + 1 values, the k-th is the
    quantile at sin(pi k / 2n)^2. `cover` lists the dummy rates in order of time; `hidden_cover`
    says that there are dummies whose rates are not public. `arrival` is the chance that a real
    message is not lost on the way, `seen_sends` and `seen_deliveries` the chances that the observer
    notices one. `partial` says that some users are not watched at all. `strays` is the share of a
    real log's rows that may have no counterpart where the law puts it. Deliveries of `ack_size` are
    acknowledgements, which attacks pass over. The inboxes in `polls` are fetched every so many
    seconds, and keep that period whoever writes to them. An unknown share of `hidden_mail` adds no
    delivery, as where it takes the place of padding in the inboxes that are `padded`. Where clients
    go offline, only some packets are `prompt`. The law may be `learnt` from real logs, and is
    `untested` if they were too weak to confirm it.
    Where the other sends decide much of a delay, as in a congested link or mix, a `replay` predicts
    that part. `congestion` says whether there is such a queue, and whether the replay tells it.
    `pair_quantiles` are the laws of pairs whose pinned route or poll sets them apart, after any
    replay. `description` is for people to read.
    """

    delay: Annotated[Rounds | Flushes, Field(discriminator="law")]
    delay_quantiles: tuple[FiniteFloat, ...] = Field(default=(), repr=False)
    cover: tuple[Cover, ...] = ()
    hidden_cover: bool = False
    arrival: Probability = 1.0
    seen_sends: Probability = 1.0
    seen_deliveries: Probability = 1.0
    partial: bool = False
    strays: Probability = 0.0
    ack_size: FiniteFloat | None = None
    polls: dict[str, Seconds] = Field(default_factory=dict, repr=False)
    hidden_mail: bool = False
    padded: tuple[str, ...] = Field(default=(), repr=False)
    prompt: Prompt | None = None
    replay: ReplayedDelays | None = None
    congestion: Literal["none", "replayed", "unknown"] = "none"
    pair_quantiles: tuple[tuple[FiniteFloat, ...], ...] = Field(default=(), repr=False)
    learnt: bool = False
    untested: bool = False
    description: dict[str, Any] = Field(default_factory=dict)

    @property
    def poll(self) -> float:
        """The longest of the `polls`, or 0."""
        return max(self.polls.values(), default=0.0)

    @property
    def shows_all_mail(self) -> bool:
        """Whether every receiver's mail adds deliveries that may be seen.

        :meta private:
        """
        return not (self.partial or self.hidden_mail)
