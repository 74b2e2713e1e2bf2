"""One folder for each feature. A feature reads transcripts, and knows nothing of pytest, workers or shards."""
