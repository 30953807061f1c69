"""Replaces one leaf of an ID3 tree by another tree, and leaves its other rules alone. Continuous attributes only."""

from collections.abc import Mapping

from services.classification.learners.id3 import ID3, Node


def leaf_of(tree: ID3, descriptors: Mapping[str, float]) -> int:
    """Returns the index in `tree.nodes_` of the leaf that a case with these descriptors reaches."""
    at = 0
    while (node := tree.nodes_[at]).children:
        at = node.children[descriptors[tree.attributes[node.attribute]] > node.threshold]
    return at


def graft(tree: ID3, leaf: int, branch: ID3) -> None:
    """Puts `branch` in the place of a leaf of `tree`.

    `branch` may test further attributes, but must have no class that `tree` lacks.
    """
    tree.attributes = list(dict.fromkeys([*tree.attributes, *branch.attributes]))
    offset = len(tree.nodes_) - 1
    nodes = []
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
