"""From photos to results: the pipeline, the estimator and the preview."""
