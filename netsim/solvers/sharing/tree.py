"""A policy drawn as a tree."""

from itertools import groupby
from typing import TYPE_CHECKING

from netsim.errors import InputError
from netsim.solvers.sharing.partner import ALARM
from netsim.solvers.sharing.policy import Policy, Step

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LEAVES = 64
_LABEL = {"ha": "center", "va": "center", "fontsize": 9, "parse_math": False}


def draw_tree(policy: Policy, ax: "Axes | None" = None, epochs: int = 4) -> "Axes":
    """Draw the first `epochs` decisions from left to right, on `ax` or on a new figure.

    >>> from netsim.solvers.sharing import SharingModel, solve
    >>> model = SharingModel(epochs=4, reward=2, leak_reward=-1, detection=0.7, false_alarm=0.1,
    ...                      recipients=[{"name": "ann", "levels": 2}])
    >>> [text.get_text() for text in draw_tree(solve(model), epochs=2).texts]
    ['ann', 'quiet', 'nobody', 'alarm', 'ann']
    """
    from matplotlib.figure import Figure  # slow to import, and solving does not need it

    courses = policy.scenarios(epochs)
    if len(courses) > MAX_LEAVES:
        raise InputError(f"a tree of {len(courses):,} branches is unreadable; draw fewer epochs")
    depth = len(courses[0])
    if ax is None:
        longest = max(len(", ".join(names)) for course in courses for names, _ in course)
        width = min(max(2.1, 0.18 * longest), 12) * depth + 0.5
        ax = Figure((width, 0.45 * len(courses) + 1), layout="constrained").subplots()
    _branch(ax, courses, 0, 0)
    ax.set(xlim=(0.5, depth + 0.5), ylim=(len(courses) - 0.4, -0.6), yticks=[], xlabel="Epoch")
    ax.set_xticks(range(1, depth + 1))
    ax.spines[["left", "top", "right"]].set_visible(False)
    return ax


def _branch(ax: "Axes", courses: list[list[Step]], epoch: int, top: int) -> float:
    """Draw the decision that these courses have in common and all after it. Give its height."""
    height, chosen = top + (len(courses) - 1) / 2, courses[0][epoch][0]
    if any(names for course in courses for names, _ in course[epoch + 1 :]) or (
        chosen and epoch + 1 < len(courses[0])
    ):
        for outcomes, group in groupby(courses, lambda course: course[epoch][1]):
            some = list(group)
            end, top = _branch(ax, some, epoch + 1, top), top + len(some)
            colour = "tab:red" if ALARM in outcomes else "tab:gray"
            ax.plot([epoch + 1, epoch + 2], [height, end], color=colour, linewidth=1)
            box = {"color": "white", "pad": 1}
            middle = epoch + 1.5, (height + end) / 2
            ax.text(*middle, _outcome(chosen, outcomes), _LABEL, color=colour, bbox=box)
    face = "#dbe9f6" if chosen else "#eeeeee"
    box = {"boxstyle": "round", "facecolor": face, "edgecolor": "tab:gray"}
    ax.text(epoch + 1, height, ", ".join(chosen) or "nobody", _LABEL, bbox=box)
    return height


def _outcome(chosen: tuple[str, ...], outcomes: tuple[str, ...]) -> str:
    if len(outcomes) < 2:
        return "".join(outcomes)
    alarmed = [name for name, outcome in zip(chosen, outcomes, strict=True) if outcome == ALARM]
    return f"alarm: {', '.join(alarmed)}" if alarmed else "all quiet"
