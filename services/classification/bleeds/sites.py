"""Names a lesion's site from where its voxels lie in the standard head.

The boundaries were drawn on the mean of real scans in the frame of `cavity_frame`. They are right to about a
centimetre. Coordinates are in mm: `side` from the midline, `forward` and `up` from the cavity's centre.
"""

import numpy as np
from numpy.typing import NDArray

from services.classification.bleeds.cavity_frame import CavityFrame
from services.classification.bleeds.voxels import Voxels, thinned, voxel_ml
from shared.records.head_ct import LOBES, Site

Points = NDArray[np.float64]  # (3, points): side, forward, up

MOST_LESION_POINTS = 3000
FURTHER_LOBE_SHARE = 0.25  # of a lesion, from which a second lobe is named
FURTHER_LOBE_ML = 5.0  # or this much, so that a collection over a whole hemisphere is not named for one lobe
CENTRAL_SHARE = 0.35  # of a lesion, from which it is named for a central site: such bleeds grow outward
OFF_THE_SKULL_MM = 6.0
FALX_REACH_MM = 9.0
TENTORIUM_REACH_MM = 15.0
DEEP_NUCLEI_CENTRE_MM, DEEP_NUCLEI_RADII_MM = (19.0, 11.0, -4.0), (22.0, 30.0, 21.0)
BASAL_CISTERNS_CENTRE_MM, BASAL_CISTERNS_RADII_MM = (0.0, 4.0, -28.0), (30.0, 32.0, 24.0)
BRAINSTEM_RADIUS_MM, BRAINSTEM_TOP_MM = 16.0, -15.0


def sites_of(voxels: Voxels, label: str, frame: CavityFrame | None) -> list[Site]:
    """Returns a lesion's site, followed by any further lobes that it reaches into. Without a frame there is none."""
    if label == "intraventricular":
        return ["ventricles"]
    if frame is None:
        return []
    sample = thinned(voxels, MOST_LESION_POINTS)
    points = frame.standard_mm(sample)
    points[0] = np.abs(points[0])
    if label == "intraparenchymal":
        if _in_brainstem(points).mean() >= CENTRAL_SHARE:
            return ["brainstem"]
        if _in_ellipsoid(points, DEEP_NUCLEI_CENTRE_MM, DEEP_NUCLEI_RADII_MM).mean() >= CENTRAL_SHARE:
            return ["basal_ganglia"]
    elif label != "epidural":
        is_off_the_skull = frame.anatomy.depth_mm.at(*sample) > OFF_THE_SKULL_MM
        if site := _site_off_the_skull(points, is_off_the_skull, label):
            return [site]
    volume_ml = float(voxel_ml(voxels, frame.volume).sum())
    return _lobes(points, min(FURTHER_LOBE_SHARE, FURTHER_LOBE_ML / volume_ml))


def _site_off_the_skull(points: Points, is_off_the_skull: NDArray[np.bool_], label: str) -> Site | None:
    """Returns the cistern or fold of dura that holds most of some subdural or subarachnoid blood, if one does."""
    side, forward, up = points
    in_cisterns = _in_ellipsoid(points, BASAL_CISTERNS_CENTRE_MM, BASAL_CISTERNS_RADII_MM)
    if label == "subarachnoid" and in_cisterns.mean() >= CENTRAL_SHARE:
        return "basal_cisterns"
    above_tentorium_mm = up - _tentorium_mm(points)
    on_falx = (side < FALX_REACH_MM) & ((above_tentorium_mm > 0) | (forward > 0))
    on_tentorium = is_off_the_skull & ~on_falx & (np.abs(above_tentorium_mm) < TENTORIUM_REACH_MM) & (forward < 0)
    if np.mean(on_falx | on_tentorium) < 0.5 or is_off_the_skull.mean() < CENTRAL_SHARE:
        return None
    return "falx" if on_falx.sum() >= on_tentorium.sum() else "tentorium"


def _lobes(points: Points, least_share: float) -> list[Site]:
    """Returns the cerebellum, or the lobes that hold at least this share of the points, the largest share first."""
    side, forward, up = points
    central_sulcus_mm = np.interp(up, (8, 60), (10, -20))
    lateral_sulcus_mm = np.interp(forward, (-45, -18, 10, 35, 50), (5, 10, -5, -24, -42))
    occipital_border_mm = np.interp(up, (-25, 10, 30), (-42, -48, -72))
    behind_petrous_ridge = forward < 12 - 0.55 * side
    in_order: dict[Site, NDArray[np.bool_]] = {
        "cerebellum": behind_petrous_ridge & (up < _tentorium_mm(points)),
        "occipital": forward < occipital_border_mm,
        "temporal": (up < lateral_sulcus_mm) & (side > 18),
        "frontal": forward > central_sulcus_mm,
        "parietal": np.ones(len(side), bool),
    }
    names = list(in_order)
    shares = np.bincount(np.argmax(list(in_order.values()), 0), minlength=len(names)) / len(side)
    main, *others = np.argsort(-shares, kind="stable")
    if names[main] not in LOBES:
        return [names[main]]
    return [names[main], *(names[at] for at in others if shares[at] >= least_share and names[at] in LOBES)]


def _tentorium_mm(points: Points) -> NDArray[np.float64]:
    """Returns the tentorium's height at each point: a tent whose ridge is the straight sinus."""
    side, forward, _ = points
    rim_mm = np.interp(forward, (-75, -25, 0), (-22, -32, -42))
    ridge_mm = np.interp(forward, (-75, -28, -10, 5), (-20, -5, -14, -32))
    return np.asarray(rim_mm + (ridge_mm - rim_mm) * np.clip(1 - side / 45, 0, 1))


def _in_brainstem(points: Points) -> NDArray[np.bool_]:
    side, forward, up = points
    axis_mm = np.interp(up, (-65, -38, -16), (-22, -8, -4))
    return np.asarray((np.hypot(side, forward - axis_mm) < BRAINSTEM_RADIUS_MM) & (up < BRAINSTEM_TOP_MM))


def _in_ellipsoid(points: Points, centre_mm: tuple[float, ...], radii_mm: tuple[float, ...]) -> NDArray[np.bool_]:
    return np.asarray(np.linalg.norm((points.T - centre_mm) / radii_mm, axis=1) <= 1)
