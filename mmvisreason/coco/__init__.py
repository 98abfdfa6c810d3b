"""COCO's file formats and scores. Nothing here loads torch, so ``score`` starts at once."""
