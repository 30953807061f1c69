import numpy as np

from services.segmentation.tooth_instances import separate_teeth


def perfect_maps(labels):
    grid, offsets = np.indices(labels.shape), np.zeros((2, *labels.shape), np.float32)
    for label in np.unique(labels)[1:]:
        inside = labels == label
        offsets[:, inside] = grid[:, inside].mean(1, keepdims=True) - grid[:, inside]
    border = (labels != np.roll(labels, 1, 1)) | (labels != np.roll(labels, -1, 1))
    return (labels > 0).astype(np.float32), border.astype(np.float32), offsets


def test_touching_teeth_are_parted_and_specks_dropped():
    labels = np.zeros((100, 100), np.uint8)
    labels[10:90, 10:26], labels[10:90, 26:66], labels[5:10, 80:85] = 1, 2, 3

    teeth = separate_teeth(*perfect_maps(labels), pixel=1)

    assert sorted(np.bincount(teeth.ravel())[1:]) == [80 * 16, 80 * 40]


def test_no_teeth_give_no_labels():
    assert not separate_teeth(*perfect_maps(np.zeros((32, 32), np.uint8)), pixel=1).any()
