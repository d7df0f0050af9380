"""The search behind `tune`, and behind a study's tuned models."""
