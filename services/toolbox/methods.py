"""The table of segmentation methods, with the options that each takes."""

from collections.abc import Callable
from dataclasses import dataclass

from services.toolbox import adapters
from shared.errors import InputError


@dataclass(frozen=True)
class Method:
    """A segmentation method: what it does, the options that it takes, and the function that runs it."""

    summary: str
    options: tuple[str, ...]  # keys of OPTIONS, and "prior"
    run: Callable[..., adapters.Labelling]
    passes: int = 0  # roughly, over every pixel and cluster; 0 if the work is on the histogram or ignores clusters


_FUZZY = ("clusters", "m")
_GUIDED = (*_FUZZY, "alpha", "prior")
_SATISFICING = (*_GUIDED, "weights", "limits", "theta", "choose")
_CLASSIFIER = ("clusters", "prior", "features")

METHODS = {
    "sobel": Method("Edges by the size of the gradient", ("threshold",), adapters.sobel),
    "laplace": Method("Edges where the Laplacian changes sign", ("threshold",), adapters.laplace),
    "otsu": Method("Global thresholds by Otsu's criterion", ("clusters",), adapters.otsu),
    "valley": Method("Global thresholds between the histogram's peaks", ("clusters",), adapters.valley),
    "local": Method("A threshold from the window round each pixel", ("window", "k", "offset"), adapters.local),
    "dynamic": Method("Otsu's threshold per tile, interpolated", ("tile",), adapters.dynamic),
    "grow": Method("Region growing", ("prior", "start", "tolerance", "against", "connectivity"), adapters.grow),
    "merge": Method("Chang-Li region merging", ("block",), adapters.merge),
    "mutual-information": Method(
        "Thresholds that keep the most information about position", ("clusters", "regions"), adapters.mutual_information
    ),
    "bayes": Method("A Gaussian pixel classifier", _CLASSIFIER, adapters.bayes, 15),
    "neural": Method("A three-layer neural pixel classifier", (*_CLASSIFIER, "variant"), adapters.neural, 15),
    "fcm": Method("Fuzzy c-means", _FUZZY, adapters.by_level("fcm")),
    "ssfcm": Method("Semi-supervised FCM", _GUIDED, adapters.by_pixel("ssfcm"), 100),
    "esfcm": Method("Entropy-regularised semi-supervised FCM", _GUIDED, adapters.by_level("esfcm")),
    "esfcm-otsu": Method("Otsu, then FCM, then eSFCM", (*_GUIDED, "background"), adapters.by_level("esfcm_otsu")),
    "ssfc-sc": Method(
        "Semi-supervised clustering with spatial constraints", _GUIDED, adapters.by_pixel("ssfc_sc"), 100
    ),
    "ssfc-fs": Method("SSFC-SC by fuzzy satisficing", _SATISFICING, adapters.satisficing("ssfc_fs"), 300),
    "ssfc-fsai": Method("SSFC-FS with the best of 22 priors", _SATISFICING, adapters.satisficing("ssfc_fsai"), 1200),
}


def find_method(name: str) -> Method:
    """Returns the method of this name. Raises InputError with the choices if there is none."""
    if name not in METHODS:
        raise InputError(f"there is no method {name[:60]!r}; choose one of {', '.join(METHODS)}")
    return METHODS[name]
