"""How large an image may be. Each limit is well above any real study, and is checked before memory is spent."""

GB = 1024**3

MAX_FILE_BYTES = 2 * GB  # a NIfTI file's voxels too, once unpacked
MAX_INFLATED_BYTES = GB // 2  # of a deflated DICOM file
MAX_DICOM_READS = 2_000_000  # parsing takes up to three a tag
MAX_FRAMES = 10_000
MAX_FRAME_PIXELS = 100_000_000
MAX_VOXELS = 1024**3
