"""Makes a text smaller for as long as a predicate holds. What the predicate asks is the caller's business."""
