"""The heads of Faster and Mask R-CNN."""
