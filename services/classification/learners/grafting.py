"""Refining one rule of a tree by another tree, so that the other rules stay as they are. Continuous attributes only."""

from collections.abc import Mapping

from services.classification.learners.id3 import ID3, Node


def leaf_of(tree: ID3, descriptors: Mapping[str, float]) -> int:
    at = 0
    while (node := tree.nodes_[at]).children:
        at = node.children[descriptors[tree.attributes[node.attribute]] > node.threshold]
    return at


def graft(tree: ID3, leaf: int, branch: ID3) -> None:
    """`branch` may test further attributes, but has no classes that `tree` lacks."""
    tree.attributes = list(dict.fromkeys([*tree.attributes, *branch.attributes]))
    offset, nodes = len(tree.nodes_) - 1, []
    for node in branch.nodes_:
        counts = dict(zip(branch.classes_.tolist(), node.counts, strict=True))
        nodes.append(
            Node(
                [counts.get(label, 0) for label in tree.classes_.tolist()],
                tree.attributes.index(branch.attributes[node.attribute]) if node.children else -1,
                node.threshold,
                children=[offset + child for child in node.children],
            )
        )
    tree.nodes_[leaf] = nodes[0]
    tree.nodes_ += nodes[1:]
