"""A GPU for a machine without one. docs/gpu.md says how to use it, and what it cannot show."""
