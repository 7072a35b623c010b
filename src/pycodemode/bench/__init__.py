"""The harness that measures whether code mode pays for a model."""
