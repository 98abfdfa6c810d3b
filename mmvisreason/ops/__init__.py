"""Box, RoI and mask functions on tensors, for any device. Boxes are float32 xyxy, in pixels."""
