"""Times each feature beside a peer, or beside what its bytes and arithmetic explain."""

import onnxruntime

onnxruntime.disable_telemetry_events()
