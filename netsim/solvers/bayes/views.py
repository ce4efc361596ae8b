"""The mixture solver on several views of an observation, where one delay law does not serve."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from netsim.base.arrays import Floats
from netsim.solvers.bayes.activity import with_activity
from netsim.solvers.bayes.mixture import mixture_posterior
from netsim.solvers.bayes.posterior import Posterior
from netsim.solvers.bayes.sources import sources_of
from netsim.solvers.chance import FALSE_ALARM_RATE, OPEN, discoveries
from netsim.solvers.conservation import breaks_conservation, lacks_prompt_mail
from netsim.solvers.methods import Progress
from netsim.solvers.rounds import Counts, model_of, tally
from netsim.solvers.rounds.sharpening import pair_views, replayed, sharpened
from netsim.solvers.rounds.tracking import tracked
from netsim.trace.observed import Observed

UNKNOWN_QUEUE = (
    "the wait in a congested link or mix could not be followed closely, so this does not show that "
    "the system is safe. Raise its capacity to see what the mixing alone hides"
)


class Solved(NamedTuple):
    """A `view`, its `counts` and its `posterior`, with the deliveries expected of each sender."""

    view: Observed
    counts: Counts
    posterior: Posterior
    sent: Floats

    @property
    def links(self) -> int:
        """The pairs beyond doubt."""
        return int((self.posterior.doubt < FALSE_ALARM_RATE).sum())

    @property
    def leaking(self) -> int:
        """The likely pairs, less the decoys'. A wrong law multiplies both."""
        return int(self.posterior.diagnostics.get("leaking", 0))

    @property
    def exposes_most(self) -> bool:
        """Whether most senders have a link."""
        senders = self.posterior.cells // len(self.view.delivered.names)
        return 2 * len(np.unique(senders[discoveries(self.posterior.doubt)])) > len(self.sent)


class Mixtures(NamedTuple):
    """Solves views of one observation. They all have its senders and receivers."""

    observed: Observed
    known: csr_array
    seed: int

    def solved(
        self, view: Observed, counts: Counts | None = None, progress: Progress = lambda _: None
    ) -> Solved:
        """Solve one view, on its own counts unless others are given."""
        model, senders = model_of(view), self.known.shape[0]
        given, counts = counts, counts or model.counts()
        if not len(counts.rounds):  # the view ends before the first round does
            return Solved(view, counts, Posterior.blank(senders, {}), np.zeros(senders))
        weighed = given or with_activity(view, counts, backlogs=bool(self.observed.system.prompt))
        # A view that sets some deliveries aside is partial, though no sender is hidden.
        sources = sources_of(view, weighed, self.seed, not self.observed.system.partial)
        prompt = None if view.system.prompt else self.observed.system.prompt
        if prompt:  # a receiver may be online all the time
            sources = sources._replace(most_yield=sources.most_yield / prompt.share)
        if view.system.hidden_cover:  # all of a sender's packets may be real
            real = weighed.real.sum() / max(weighed.sent.sum(), 1)
            sources = sources._replace(most_yield=sources.most_yield / np.clip(real, 1e-9, 1))
        posterior = mixture_posterior(sources, weighed.sent, self.known, model.noticed, progress)
        solved = Solved(view, counts, posterior, sources.mass[:senders] * model.noticed)
        return self._for_all_mail(solved, prompt.share) if prompt else solved

    def _for_all_mail(self, solved: Solved, usual: float) -> Solved:
        """Correct the shares of receivers who are online for more or less than the `usual` share.

        Their prompt mail is at least what its senders explain, and at most what the view kept.
        """
        posterior, received = solved.posterior, tally(self.observed.delivered)
        sender, receiver = np.divmod(posterior.cells, len(received))
        explained = (1 - posterior.doubt) * posterior.share * solved.sent[sender]
        least = np.bincount(receiver, explained, len(received)) / received
        online = np.minimum(least.clip(usual), tally(solved.view.delivered) / received)
        factor = usual / online[receiver]
        share, mean = posterior.share * factor, _mean(posterior) * factor
        return solved._replace(posterior=replace(posterior, share=share, mean=mean))

    def best(self, progress: Progress) -> Solved:
        """Take the view with the most links, since a replay of a misstated system misleads."""
        system = self.observed.system
        found = [self.solved(sharpened(replayed(self.observed)), None, progress)]
        is_timed = system.congestion != "unknown" and found[0].exposes_most
        if system.replay and not is_timed:
            found.append(self.solved(sharpened(self.observed)))
        best = max(found, key=lambda each: (each.links, each.leaking))
        if system.hidden_cover and len(best.counts.rounds):
            # Nothing says that cover of unknown rates is steady. It may be what comes in bursts.
            weighed = with_activity(best.view, best.counts, cover_bursts=True)
            if weighed is not best.counts:
                # Its control is weaker, so it must also outdo what shared timing left open here.
                left_open = int(np.count_nonzero(best.posterior.doubt == OPEN))
                best = _clearly_better(self.solved(best.view, weighed), best, left_open)
        if is_timed or system.congestion == "none" or not (view := tracked(found[0].view)):
            return best
        return _clearly_better(self.solved(view), best)

    def is_misfit(self, solved: Solved) -> bool:
        """Say whether the totals of a view show that its deliveries are not those of its sends."""
        system, model = self.observed.system, model_of(solved.view)
        is_prompt = system.prompt and not (system.partial or model.system.prompt)
        return (lacks_prompt_mail if is_prompt else breaks_conservation)(model, solved.counts)

    def with_pair_laws(self, posterior: Posterior) -> Posterior:
        """Give each pair the verdict of the law that suits it best."""
        views = pair_views(self.observed)
        for view in views:
            other = self.solved(view).posterior
            if discoveries(other.doubt).any():
                # Each look at the same deliveries gives chance another try.
                doubt = (len(views) + 1) * other.doubt / (1 + len(views) * other.doubt)
                posterior = _surer(posterior, replace(other, doubt=doubt))
        return posterior


def _clearly_better(other: Solved, usual: Solved, margin: int = 0) -> Solved:
    """Another look also lines up some strangers' bursts, so it must gain clearly."""
    return other if other.links > 2 * (usual.links + 1) + margin else usual


def _mean(each: Posterior) -> Floats:
    return (1 - each.doubt) * each.share if each.mean is None else each.mean


def _surer(one: Posterior, other: Posterior) -> Posterior:
    """Take each pair from the posterior that doubts it less."""
    order = np.argsort(np.append(one.doubt, other.doubt), kind="stable")
    cells, first = np.unique(np.append(one.cells, other.cells)[order], return_index=True)
    fields: dict[str, Any] = {
        name: np.append(getattr(one, name), getattr(other, name))[order[first]]
        for name in ("doubt", "score", "z", "share", "deviation")
    }
    mean = np.append(_mean(one), _mean(other))[order[first]]
    return replace(one, cells=cells, mean=mean, **fields)
