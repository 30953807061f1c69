"""What two or more services use."""

import os

# ONNX Runtime otherwise contacts its maker and stores a device id. It reads this once, when it is first imported, so
# it is set here, ahead of every module that might import it. Its `disable_telemetry_events()` would come too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
