"""Graphs in scenarios: a list of edges, or a file of them."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from netsim.errors import InputError
from netsim.experiments.scenario.tables import Files


def read_graph(given: Any, table: str, files: Files, *, directed: bool) -> Any:
    """Make a NetworkX graph of pairs of names, or of a GraphML file, directed or not."""
    import networkx as nx

    if isinstance(given, nx.Graph):
        return given
    if isinstance(given, list):
        for edge in given:
            if not isinstance(edge, list | tuple) or len(edge) != 2:
                raise InputError(f'graph: each edge should be a pair, as ["a", "b"], not {edge!r}')
        return (nx.DiGraph if directed else nx.Graph)([(str(a), str(b)) for a, b in given])
    path: Path = files.find(table, "graph", given)
    try:
        return nx.read_graphml(path)
    except (nx.NetworkXError, ParseError, KeyError, ValueError) as error:
        raise InputError(f"graph: {path} is not a GraphML file: {error}") from None
